"""The part of the table for attention, convolutions, pools and normalisations, which stay whole.

Most backward operators are the gradients of the same operations.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from .. import _core as gf
from .._autodiff.transforms import vjp

Tensor = gf.Tensor
_Function = Callable[..., Any]
_Sizes = Sequence[int]


def _gradients(function: _Function, cotangent: Tensor, *primals: Tensor) -> Any:
    return vjp(function, *primals)[1](cotangent)


def _backward_of(function: _Function) -> _Function:
    """An operator that takes a cotangent, and then the function's arguments."""

    def backward(cotangent: Tensor, x: Tensor, *settings: Any) -> Any:
        return _gradients(lambda x: function(x, *settings), cotangent, x)[0]

    return backward


def _convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: _Sizes,
    padding: _Sizes,
    dilation: _Sizes,
    transposed: bool,
    output_padding: _Sizes,
    groups: int,
) -> Any:
    rank = weight.ndim - 2
    if transposed:
        transpose = getattr(gf, f"conv_transpose{rank}d")
        return transpose(x, weight, bias, stride, padding, output_padding, groups, dilation)
    return getattr(gf, f"conv{rank}d")(x, weight, bias, stride, padding, dilation, groups)


def _convolution_backward(cotangent: Tensor, x: Tensor, weight: Tensor, _: Any, *more: Any) -> Any:
    *settings, wanted = more
    found = _gradients(lambda x, w: _convolution(x, w, None, *settings), cotangent, x, weight)
    found = (*found, gf.sum(cotangent, _all_but_channels(cotangent)))
    return [
        gradient if is_wanted else None for gradient, is_wanted in zip(found, wanted, strict=True)
    ]


def _attention(
    q: Tensor, k: Tensor, v: Tensor, dropout_p: float, is_causal: bool, mask: Any, scale: Any
) -> Tensor:
    if dropout_p != 0:
        raise NotImplementedError("a backward pass could not repeat its dropout")
    is_grouped = q.shape[-3] != k.shape[-3]
    return gf.scaled_dot_product_attention(
        q, k, v, mask, is_causal=is_causal, scale=scale, enable_gqa=is_grouped
    )


def _flash_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    dropout_p: float = 0,
    is_causal: bool = False,
    *,
    attn_mask: Tensor | None = None,
    scale: float | None = None,
) -> tuple[Tensor, Callable[[], Tensor]]:
    def log_totals() -> Tensor:
        keys = gf.repeat_interleave(_wide(k), q.shape[-3] // k.shape[-3], -3)
        scores = _wide(q) @ gf.transpose(keys, -1, -2)
        scores = scores * (q.shape[-1] ** -0.5 if scale is None else scale)
        if is_causal:
            scores = gf.where(gf.tril(gf.ones(scores.shape[-2:])) != 0, scores, -math.inf)
        return gf.logsumexp(scores if attn_mask is None else scores + attn_mask, -1)

    return _attention(q, k, v, dropout_p, is_causal, attn_mask, scale), log_totals


def _attention_backward(cotangent: Tensor, q: Tensor, k: Tensor, v: Tensor, *settings: Any) -> Any:
    return _gradients(lambda q, k, v: _attention(q, k, v, *settings), cotangent, q, k, v)


def _wide(x: Tensor) -> Any:
    return x if x.dtype == gf.DType.float64 else x.to(gf.DType.float32)


def _all_but_channels(x: Tensor) -> list[int]:
    return [0, *range(2, x.ndim)]


def _statistics(x: Tensor, axes: _Sizes, eps: float) -> tuple[_Function, _Function]:
    """The mean, and one over the standard deviation, which only a backward pass uses."""
    return (
        lambda: gf.mean(_wide(x), axes),
        lambda: gf.rsqrt(gf.var(_wide(x), axes, correction=0) + eps),
    )


def _layer_norm(x: Tensor, shape: _Sizes, weight: Any, bias: Any, eps: float) -> Any:
    rows = gf.reshape(x, (*x.shape[: x.ndim - len(shape)], *[1] * len(shape), math.prod(shape)))
    return gf.layer_norm(x, shape, weight, bias, eps), *_statistics(rows, [-1], eps)


def _group_norm(x: Tensor, weight: Any, bias: Any, *settings: Any) -> Any:
    batch, channels, pixels, groups, eps = settings
    rows = gf.reshape(x, (batch, groups, channels // groups * pixels))
    return gf.group_norm(x, groups, weight, bias, eps), *_statistics(rows, [-1], eps)


def _batch_norm(x: Tensor, weight: Any, bias: Any, mean: Any, var: Any, *settings: Any) -> Any:
    """It also gives the running statistics as they are afterwards."""
    training, momentum, eps = settings
    if not training:
        y = gf.batch_norm(x, mean, var, weight, bias, training=False, eps=eps)
        return y, gf.zeros(0), gf.zeros(0), mean, var
    axes = _all_but_channels(x)
    count = math.prod(x.shape[axis] for axis in axes)

    def moved(old: Tensor, new: Tensor) -> Any:
        return (1 - momentum) * old + momentum * gf.detach(new)

    return (
        gf.batch_norm(x, None, None, weight, bias, training=True, eps=eps),
        *_statistics(x, axes, eps),
        lambda: moved(mean, gf.mean(_wide(x), axes)),
        lambda: moved(var, gf.var(_wide(x), axes, correction=0) * count / (count - 1)),
    )


def _max_pool(rank: int, x: Tensor, kernel: _Sizes, stride: _Sizes = (), *settings: Any) -> Any:
    return getattr(gf, f"max_pool{rank}d")(x, kernel, stride or None, *settings)


def _max_pool_with_indices(
    rank: int, x: Tensor, kernel: _Sizes, stride: _Sizes = (), *more: Any
) -> Any:
    with_indices = getattr(gf, f"max_pool{rank}d_with_indices")
    return _max_pool(rank, x, kernel, stride, *more), lambda: with_indices(
        x, kernel, stride or None, *more
    )[1]


def _avg_pool(rank: int, x: Tensor, kernel: _Sizes, stride: _Sizes = (), *settings: Any) -> Any:
    return getattr(gf, f"avg_pool{rank}d")(x, kernel, stride or None, *settings)


def _adaptive_avg_pool_backward(rank: int, cotangent: Tensor, x: Tensor) -> Any:
    pool = getattr(gf, f"adaptive_avg_pool{rank}d")
    return _backward_of(pool)(cotangent, x, cotangent.shape[-rank:])


def _grid_sample(x: Tensor, grid: Tensor, mode: int, padding: int, align_corners: bool) -> Tensor:
    modes, paddings = ("bilinear", "nearest", "bicubic"), ("zeros", "border", "reflection")
    return gf.grid_sample(x, grid, modes[mode], paddings[padding], align_corners)


def _grid_sample_backward(cotangent: Tensor, x: Tensor, grid: Tensor, *more: Any) -> Any:
    return _gradients(lambda x, grid: _grid_sample(x, grid, *more[:-1]), cotangent, x, grid)


def _upsample(mode: str, x: Tensor, size: Any, *settings: Any) -> Tensor:
    *align_corners, scales = settings
    return gf.interpolate(x, size, scales, mode, *align_corners)


def _embedding(
    weight: Tensor, index: Tensor, padding: int = -1, by_frequency: bool = False, _: bool = False
) -> Tensor:
    if by_frequency:
        raise NotImplementedError("scale_grad_by_freq")
    return gf.embedding(index, weight, None if padding < 0 else padding)


def _embedding_backward(cotangent: Tensor, index: Tensor, rows: int, *settings: Any) -> Any:
    table = gf.zeros((rows, cotangent.shape[-1]), dtype=cotangent.dtype)
    return _backward_of(_embedding)(cotangent, table, index, *settings)


def _embedding_bag(
    weight: Tensor,
    index: Tensor,
    offsets: Tensor,
    by_frequency: bool = False,
    mode: int = 0,
    _: bool = False,
    factors: Tensor | None = None,
    has_last_offset: bool = False,
    padding: int = -1,
) -> Any:
    def for_backward() -> Tensor:
        raise NotImplementedError("PyTorch's backward pass needs its own results")

    rows = _embedding(weight, index, padding, by_frequency)
    rows = rows if factors is None else rows * factors[:, None]
    # What belongs to no bag goes to one more, which is dropped.
    count = offsets.shape[0] - has_last_offset
    bags = gf.searchsorted(offsets, gf.arange(index.shape[0], dtype=offsets.dtype), right=True) - 1
    places = gf.expand(gf.where(index == padding, count, bags)[:, None], rows.shape)
    empty = gf.zeros((count + 1, weight.shape[1]), dtype=weight.dtype)
    combined = gf.scatter_reduce(
        empty, 0, places, rows, ("sum", "mean", "amax")[mode], include_self=False
    )
    return combined[:count], for_backward, for_backward, for_backward


def _adaptive_max_pool_backward(rank: int, cotangent: Tensor, x: Tensor, places: Tensor) -> Tensor:
    flat = [gf.flatten(each, -rank) for each in (gf.zeros_like(x), places, cotangent)]
    return gf.reshape(gf.scatter_add(flat[0], -1, flat[1], flat[2]), x.shape)


def _by_rank(rank: int) -> dict[str, _Function]:
    max_pool, avg_pool = functools.partial(_max_pool, rank), functools.partial(_avg_pool, rank)
    adaptive_max_pool = getattr(gf, f"adaptive_max_pool{rank}d")
    return {
        f"max_pool{rank}d_with_indices": functools.partial(_max_pool_with_indices, rank),
        f"gradfuse::max_pool{rank}d_backward": _backward_of(max_pool),
        f"avg_pool{rank}d": avg_pool,
        f"avg_pool{rank}d_backward": _backward_of(avg_pool),
        f"_adaptive_avg_pool{rank}d": getattr(gf, f"adaptive_avg_pool{rank}d"),
        f"_adaptive_avg_pool{rank}d_backward": functools.partial(_adaptive_avg_pool_backward, rank),
        f"adaptive_max_pool{rank}d": functools.partial(adaptive_max_pool, return_indices=True),
        f"grid_sampler_{rank}d": _grid_sample,
        f"adaptive_max_pool{rank}d_backward": functools.partial(_adaptive_max_pool_backward, rank),
        f"grid_sampler_{rank}d_backward": _grid_sample_backward,
    }


TABLE: dict[str, _Function] = {
    "convolution": _convolution,
    "convolution_backward": _convolution_backward,
    "_scaled_dot_product_flash_attention_for_cpu": _flash_attention,
    "gradfuse::attention_backward": _attention_backward,
    "native_layer_norm": _layer_norm,
    "native_group_norm": _group_norm,
    "rms_norm": gf.rms_norm,
    "_native_batch_norm_legit_functional": _batch_norm,
    "_native_batch_norm_legit.no_stats": lambda x, weight, bias, *settings: _batch_norm(
        x, weight, bias, None, None, *settings
    )[:3],
    "_native_batch_norm_legit_no_training": lambda x, weight, bias, mean, var, *settings: (
        _batch_norm(x, weight, bias, mean, var, False, *settings)[:3]
    ),
    "embedding": _embedding,
    **dict.fromkeys(["_embedding_bag", "_embedding_bag_forward_only"], _embedding_bag),
    **dict.fromkeys(
        [f"replication_pad{rank}d_backward" for rank in (1, 2, 3)],
        _backward_of(functools.partial(gf.pad, mode="replicate")),
    ),
    "embedding_dense_backward": _embedding_backward,
    "upsample_nearest2d.vec": functools.partial(_upsample, "nearest"),
    "upsample_bilinear2d.vec": functools.partial(_upsample, "bilinear"),
    **_by_rank(2),
    **_by_rank(3),
}
