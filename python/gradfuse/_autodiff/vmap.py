"""Mapping a function over an axis, with JAX's signature."""

from collections.abc import Callable
from typing import Any

from .. import _core, tree
from .._arguments import as_tensors
from .._errors import ShapeError
from .._wrapper import wrap


def _leaf_axes(option: str, axes: Any, value: Any) -> list[int | None]:
    """An axis for each leaf of `value`, of whose tuples, lists and dicts `axes` is a prefix."""
    if axes is None or isinstance(axes, int):
        return [axes] * len(tree.flatten(value)[0])
    if isinstance(axes, dict) and isinstance(value, dict) and axes.keys() == value.keys():
        pairs = [(axes[key], child) for key, child in value.items()]
    elif (
        isinstance(axes, tuple | list)
        and isinstance(value, tuple | list)
        and len(axes) == len(value)
    ):
        pairs = list(zip(axes, value, strict=True))
    else:
        raise ShapeError(
            f"vmap: {option} needs an int, None or one entry for each child of "
            f"a {type(value).__name__}, "
            f"but got {axes!r}"
        )
    return [axis for part, child in pairs for axis in _leaf_axes(option, part, child)]


def vmap(
    fun: Callable[..., Any],
    in_axes: Any = 0,
    out_axes: Any = 0,
    *,
    axis_size: int | None = None,
    randomness: str = "error",
) -> Callable[..., Any]:
    """A function that applies `fun` to each slice of its arguments, all at once.

    `fun` runs once a call, on tracers. Keyword arguments are mapped along their first axis.

    in_axes, out_axes: an axis, None for what all examples share, or a tree of those.
    axis_size: the number of examples, which is needed only if no argument is mapped.
    randomness: whether draws are an "error", the "same" in each example, or "different".
    """

    def mapped(fun: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        def body(given: tuple[Any, ...]) -> tuple[Any, list[int | None]]:
            result = as_tensors(fun(*given[:-1], **given[-1]))
            return result, _leaf_axes("out_axes", out_axes, result)

        axes = _leaf_axes("in_axes", in_axes, args) + _leaf_axes("in_axes", 0, kwargs)
        return _core._vmap(body, (*args, kwargs), axes, axis_size, randomness)

    return wrap(fun, mapped, ("vmap", in_axes, out_axes, axis_size, randomness))
