"""A small vocabulary for code that is too special for general programs to come upon."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Theme:
    """Its holes name roles, as `{table}` and `{other_table}` do, and a value's axes decide those.

    Axes are positions in a list of sizes, as they are for an input.
    """

    # Draws the sizes of the two calls.
    sizes: Callable
    # Lines are tried at these sizes, which all differ, so that a shape tells its axes.
    trial_sizes: tuple
    dtypes: tuple
    # The axes that each role can have. The first role also fills `{x}`, `{y}` and `{z}`.
    roles: dict
    # The role of each input.
    inputs: tuple
    choices: dict
    exact: list
    rounded: list
    transforms: list
    # Transforms that map over the batch, which is axis 0. Their functions see no value that has it.
    maps: list
    # The least and the most lines outside any function.
    lines: tuple
    # The chance that a line is a transform, at each depth.
    nesting: tuple


# The roles that every theme has, whose values are `int64`. Nothing that rounds flows into them.
INTEGER_ROLES = ("index", "indices")
