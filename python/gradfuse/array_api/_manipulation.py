"""The functions that rearrange elements."""

from collections.abc import Sequence

from .. import _core
from .._core import DType, Tensor
from ._shared import Axes

__all__ = [
    "broadcast_arrays",
    "broadcast_to",
    "concat",
    "expand_dims",
    "flip",
    "moveaxis",
    "permute_dims",
    "repeat",
    "reshape",
    "roll",
    "squeeze",
    "stack",
    "take",
    "take_along_axis",
    "tile",
    "unstack",
]


def broadcast_arrays(*arrays: Tensor) -> list[Tensor]:
    return _core.broadcast_tensors(*arrays)


def broadcast_to(x: Tensor, /, shape: Sequence[int]) -> Tensor:
    return _core.expand(x, shape)


def concat(arrays: Sequence[Tensor], /, *, axis: int | None = 0) -> Tensor:
    return _core.concat([x.flatten() for x in arrays] if axis is None else arrays, axis or 0)


def expand_dims(x: Tensor, /, axis: int = 0) -> Tensor:
    return x.unsqueeze(axis)


def flip(x: Tensor, /, *, axis: Axes = None) -> Tensor:
    return _core.flip(x, [*range(x.ndim)] if axis is None else axis)


def moveaxis(x: Tensor, source: int | Sequence[int], destination: int | Sequence[int], /) -> Tensor:
    return x.movedim(source, destination)


def permute_dims(x: Tensor, /, axes: Sequence[int]) -> Tensor:
    return _core.permute(x, axes)


def repeat(x: Tensor, repeats: int | Tensor, /, *, axis: int | None = None) -> Tensor:
    return x.repeat_interleave(
        repeats.to(DType.int64) if isinstance(repeats, Tensor) else repeats, axis
    )


def reshape(x: Tensor, /, shape: Sequence[int], *, copy: bool | None = None) -> Tensor:
    """A tensor never changes, so no caller can tell a view from a copy."""
    return _core.reshape(x, shape)


def roll(x: Tensor, /, shift: int | Sequence[int], *, axis: Axes = None) -> Tensor:
    if axis is None:
        return x.roll(shift)
    return x.roll(
        [shift] * len(axis) if isinstance(axis, Sequence) and isinstance(shift, int) else shift,
        axis,
    )


def squeeze(x: Tensor, /, axis: int | Sequence[int]) -> Tensor:
    if any(x.size(each) != 1 for each in (axis if isinstance(axis, Sequence) else [axis])):
        raise ValueError(f"squeeze: the axes {axis} must have size 1, but got {x.shape}")
    return x.squeeze(axis)


def stack(arrays: Sequence[Tensor], /, *, axis: int = 0) -> Tensor:
    return _core.stack(arrays, axis)


def tile(x: Tensor, repetitions: Sequence[int], /) -> Tensor:
    return _core.tile(x, repetitions)


def unstack(x: Tensor, /, *, axis: int = 0) -> tuple[Tensor, ...]:
    return tuple(x.unbind(axis))


def take(x: Tensor, indices: Tensor, /, *, axis: int | None = None) -> Tensor:
    if axis is None and x.ndim != 1:
        raise ValueError(f"take: needs an axis, since the shape is {x.shape}")
    return x.movedim(axis or 0, 0)[indices.to(DType.int64)].movedim(0, axis or 0)


def take_along_axis(x: Tensor, indices: Tensor, /, *, axis: int = -1) -> Tensor:
    return x.take_along_dim(indices.to(DType.int64), axis)
