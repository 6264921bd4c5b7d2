"""Trees: any nesting of tuples, lists, dicts, None, named tuples, dataclasses and modules.

Tensors and variables are the leaves. Numbers, strings, enums and functions are static, and in a
module so is any other object. A wrapper, a bound method or a partial of a module has its leaves.
"""

from collections.abc import Callable, Iterable
from typing import Any

from . import _core
from ._core import Tensor, Variable
from ._core import _Structure as Structure

__all__ = ["Structure", "flatten", "flatten_with_path", "map", "unflatten"]


def flatten(tree: Any) -> tuple[list[Tensor | Variable], Structure]:
    """The leaves in depth-first order, and what is needed to put them back."""
    return _core._flatten(tree)


def flatten_with_path(tree: Any) -> list[tuple[str, Tensor | Variable]]:
    """Each leaf with its dotted path, such as `layers.0.weight`."""
    return list(zip(_core._paths(tree), flatten(tree)[0], strict=True))


def unflatten(structure: Structure, leaves: Iterable[Tensor | Variable]) -> Any:
    """The inverse of `flatten`. No `__init__` runs."""
    return _core._unflatten(structure, list(leaves))


def map(fn: Callable[..., Tensor], tree: Any, *rest: Any) -> Any:
    """The tree of `fn(tensor, ...)` over the matching leaves of trees of one structure."""
    return _core._map(fn, tree, *rest)
