"""A loop over slices, with JAX's signature."""

from collections.abc import Callable
from typing import Any

from .. import _core
from .._arguments import as_tensors
from .._errors import ShapeError


def scan(
    f: Callable[[Any, Any], tuple[Any, Any]],
    init: Any,
    xs: Any = None,
    length: int | None = None,
    reverse: bool = False,
    *,
    checkpoint: bool = False,
) -> tuple[Any, Any]:
    """Applies `f(carry, x) -> (carry, y)` to each slice. Gives the last carry, and all `y`.

    With `checkpoint`, reverse mode needs memory for about twice the square root of the steps.
    """

    def step(carry: Any, x: Any) -> tuple[Any, Any]:
        both = f(carry, x)
        if not isinstance(both, tuple | list) or len(both) != 2:
            raise ShapeError(
                "scan: the function must return a pair of a carry and a y, "
                f"but returned a {type(both).__name__}"
            )
        return both[0], as_tensors(both[1])

    return _core._scan(step, init, as_tensors(xs), length, reverse, checkpoint)
