"""What the standard's functions share."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, TypeVar, cast

from .. import _core
from .._core import Tensor
from .._errors import Error

Axes = int | Sequence[int] | None
T = TypeVar("T")
Where = _core.Device | str | None


def on_device(value: T, device: Where) -> T:
    """What is no tensor stays as it is, once the device has been found to exist."""
    if device is None:
        return value
    try:
        found = _core.Device(str(device))
    except Error as error:
        raise ValueError(str(error)) from None
    return cast(T, value.to(found)) if isinstance(value, Tensor | _core.Variable) else value


def promoted(*operands: Any) -> list[Any]:
    """The tensors in one dtype. Unlike in PyTorch, one with no axes counts as much as any."""
    tensors = [x for x in operands if isinstance(x, Tensor | _core.Variable)]
    if len({x.dtype for x in tensors}) < 2:
        return list(operands)
    dtype = reduce(_core.promote_types, [x.dtype for x in tensors])
    return [x.to(dtype) if isinstance(x, Tensor | _core.Variable) else x for x in operands]


def reduced(
    function: Callable[..., Tensor], x: Tensor, axis: Axes, keepdims: bool, **options: Any
) -> Tensor:
    """The axes become one, since `prod` takes no more, and an empty tuple is none and not all."""
    given = [axis] if isinstance(axis, int) else [*range(x.ndim)] if axis is None else [*axis]
    kept = x.ndim - len(given)
    rows = x.movedim(given, [*range(kept, x.ndim)]).unsqueeze(-1).flatten(kept)
    result = function(rows, dim=-1, **options)
    for place in sorted(each % x.ndim for each in given) if keepdims else ():
        result = result.unsqueeze(place)
    return result
