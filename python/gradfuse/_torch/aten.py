"""The table from ATen's operators to gradfuse's operations.

A key is an operator's name, for all its overloads, or one overload, such as "max.dim". A function
takes the operator's arguments, with gradfuse's tensors and dtypes, and without those that choose a
device or a layout. Its results are converted to the dtypes that PyTorch gives. For arguments that
it does not serve, it raises.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from .. import _core as gf
from .. import fft, linalg, special
from . import layers
from .layers import Tensor

Function = Callable[..., Any]

# These take the same arguments under the same name.
_SAME = """
    abs acos acosh addmm amax amin angle argmax argmin asin asinh atan atan2 atanh baddbmm
    bitwise_and bitwise_left_shift bitwise_not bitwise_or bitwise_right_shift bitwise_xor bmm
    bucketize ceil clamp clamp_max clamp_min complex copysign cos cosh cummax cummin cumprod cumsum
    detach diagonal digamma div dot eq erf erfc erfinv exp exp2 expm1 flip floor floor_divide fmax
    fmin fmod ge gt hypot igamma igammac index_add index_copy index_select isfinite isinf isnan
    kthvalue le lerp lgamma log log10 log1p log2 logaddexp logcumsumexp logical_and logical_not
    logical_or logical_xor logsumexp lt masked_fill masked_select matmul maximum mean median minimum
    mm mul mv nan_to_num ne neg nextafter nonzero permute pixel_shuffle pixel_unshuffle polar
    polygamma pow prod reciprocal remainder round rsqrt scatter_add scatter_reduce searchsorted
    select sigmoid sign signbit sin sinh sqrt stack sum tan tanh topk transpose tril triu trunc
    unbind unsqueeze view_as_complex view_as_real xlogy
    full full_like ones ones_like zeros zeros_like
    celu gelu glu hardsigmoid hardswish hardtanh leaky_relu linear logit mish relu silu sinc
    softplus scaled_dot_product_attention
""".split()  # noqa: SIM905


def _scaled(function: Function) -> Function:
    return lambda a, b, alpha=1: function(a, b) if alpha == 1 else function(a, b, alpha=alpha)


def _along(dim: int, index: Any) -> tuple[Any, ...]:
    return (*[slice(None)] * dim, index) if dim >= 0 else (..., index, *[slice(None)] * (-1 - dim))


def _range(start: Any, end: Any, step: int) -> slice:
    """PyTorch writes the largest integer for "to the end"."""
    return slice(start, None if type(end) is int and end >= 2**62 else end, step)


def _slice(x: Tensor, dim: int = 0, start: Any = None, end: Any = None, step: int = 1) -> Tensor:
    return x[_along(dim, _range(start, end, step))]


def _slice_scatter(
    x: Tensor, part: Tensor, dim: int = 0, start: Any = None, end: Any = None, step: int = 1
) -> Tensor:
    return gf.index_put(x, _along(dim, _range(start, end, step)), part.to(x.dtype))


def _indices(indices: Sequence[Tensor | None]) -> tuple[Any, ...]:
    return tuple(slice(None) if index is None else index for index in indices)


def _index_put(x: Tensor, indices: Any, values: Tensor, accumulate: bool = False) -> Tensor:
    *whole, last = indices
    is_mask = last is not None and last.dtype == gf.DType.bool_
    if is_mask and values.ndim == 0 and all(i is None for i in whole):
        # One value under a mask needs no count of the places, which would end a capture.
        mask = gf.reshape(last, (*last.shape, *[1] * (x.ndim - last.ndim - len(whole))))
        return gf.where(mask, x + values if accumulate else values, x)
    return gf.index_put(x, _indices(indices), values.to(x.dtype), accumulate)


def _masked_scatter(x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    x, mask = gf.broadcast_tensors(x, mask)
    if source.numel() == 0:
        return x
    places = gf.clamp_min(gf.cumsum(gf.ravel(mask), 0) - 1, 0)
    return gf.where(mask, gf.reshape(gf.ravel(source)[places], x.shape), x)


def _cat(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """PyTorch skips an empty vector, whatever the rank of the others."""
    return gf.concat([x for x in tensors if x.ndim != 1 or x.shape[0] != 0] or tensors[:1], dim)


def _over_listed(reduce: Function) -> Function:
    """For the overloads in which no axes mean none, and not all."""
    return lambda x, dim=None, keepdim=False: x != 0 if dim == [] else reduce(x, dim, keepdim)


def _spread(function: Function) -> Function:
    def spread(x: Tensor, dim: Any = None, *, correction: Any = None, keepdim: bool = False) -> Any:
        return function(x, dim, correction=1 if correction is None else correction, keepdim=keepdim)

    return spread


def _sort(x: Tensor, dim: int = -1, descending: bool = False, stable: bool | None = None) -> Any:
    return gf.sort(x, dim, descending)


def _elu(x: Tensor, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Tensor:
    if scale == input_scale == 1:
        return gf.elu(x, alpha)
    return scale * gf.where(x > 0, x, gf.elu(x * input_scale, alpha))


def _softmax(function: Function) -> Function:
    return lambda x, dim, to_float: function(x.to(gf.DType.float32) if to_float else x, dim)


def _safe_softmax(x: Tensor, dim: int, dtype: Any = None) -> Tensor:
    """A row with nothing to choose gives zeros."""
    is_empty = gf.all(gf.isneginf(x), dim, keepdim=True)
    return gf.where(is_empty, 0, gf.softmax(gf.where(is_empty, 0, x).to(dtype or x.dtype), dim))


def _fourier(
    function: Function, is_forward: bool, x: Tensor, dim: Any, scaling: int, **more: Any
) -> Any:
    """`scaling` divides by nothing, by the root of the length, or by the length."""
    names = ("backward", "ortho", "forward") if is_forward else ("forward", "ortho", "backward")
    return function(x, dim=dim, norm=names[scaling], **more) if dim else x


def _real_fourier(x: Tensor, dim: Any, scaling: int, is_one_sided: bool) -> Any:
    return _fourier(fft.rfftn if is_one_sided else fft.fftn, True, x, dim, scaling)


def _check(holds: Any, message: str = "a check of sizes fails") -> None:
    if not holds:
        raise ValueError(message)


def _check_value(holds: Tensor, message: str = "") -> None:
    """A graph can raise only through an operation, such as a lookup that is out of range."""
    gf.index_select(gf.zeros(1), 0, gf.ravel(holds == 0).to(gf.DType.int64))


def _pdist(x: Tensor, p: float = 2) -> Tensor:
    count = x.shape[0]
    pairs = gf.nonzero(gf.triu(gf.ones(count, count), 1), size=count * (count - 1) // 2)
    return linalg.vector_norm(x[pairs[:, 0]] - x[pairs[:, 1]], p, 1)


def _while_loop(condition: Function, body: Function, carried: Any, others: Any) -> Any:
    return gf.while_loop(
        lambda state: condition(*state, *others)[0],
        lambda state: tuple(body(*state, *others)),
        tuple(carried),
    )


def _cond(predicate: Any, if_true: Function, if_false: Function, operands: Any) -> Any:
    if not isinstance(predicate, Tensor):
        return (if_true if predicate else if_false)(*operands)
    holds = gf.reshape(predicate, ()) != 0
    return gf.cond(holds, lambda: if_true(*operands), lambda: if_false(*operands))


def _dropout(x: Tensor, p: float, train: bool | None, *, generator: Any) -> tuple[Tensor, Tensor]:
    if train is False:
        return x, gf.ones_like(x, dtype=gf.DType.bool_)
    kept = gf.rand(x.shape, dtype=gf.DType.float32, generator=generator) >= p
    return gf.where(kept, x * (0 if p == 1 else 1 / (1 - p)), 0), kept


def _bernoulli(x: Tensor, p: Any = None, *, generator: Any) -> Tensor:
    wide = gf.DType.float64 if x.dtype == gf.DType.float64 else gf.DType.float32
    return gf.rand(x.shape, dtype=wide, generator=generator) < (x if p is None else p)


def _uniform(x: Tensor, low: float = 0, high: float = 1, *, generator: Any) -> Tensor:
    return low + (high - low) * gf.rand_like(x, generator=generator)


# These take a `generator` too.
DRAWS: dict[str, Function] = {
    "bernoulli": _bernoulli,
    "exponential": lambda x, rate=1, *, generator: gf.exponential(
        gf.full_like(x, rate), generator=generator
    ),
    "normal": gf.normal,
    "multinomial": gf.multinomial,
    "native_dropout": _dropout,
    "normal_functional": lambda x, mean=0, std=1, *, generator: (
        mean + std * gf.randn_like(x, generator=generator)
    ),
    "rand": gf.rand,
    "rand_like": gf.rand_like,
    "randint": gf.randint,
    "randint_like": gf.randint_like,
    "randn": gf.randn,
    "randn_like": gf.randn_like,
    "randperm": gf.randperm,
    "uniform": _uniform,
}

_SHAPES: dict[str, Function] = {
    **dict.fromkeys(
        ["alias", "clone", "lift_fresh", "lift_fresh_copy", "_to_copy"], lambda x, **_: x
    ),
    **dict.fromkeys(["view.default", "_unsafe_view"], gf.reshape),
    "cat": _cat,
    "copy": lambda x, source, *_: gf.expand(source, x.shape),
    "expand": lambda x, size, implicit=False: gf.expand(x, size),
    "repeat": gf.tile,
    "unfold": Tensor.unfold,
    "slice": _slice,
    "split_with_sizes": lambda x, sizes, dim=0: gf.split(x, sizes, dim) if len(sizes) > 1 else [x],
    "squeeze": lambda x, dim=None: x if dim == [] else gf.squeeze(x, dim),
    "t": lambda x: gf.transpose(x, 0, -1),
    "constant_pad_nd": lambda x, widths, value=0: gf.pad(x, widths, value=value),
    **{f"reflection_pad{n}d": functools.partial(gf.pad, mode="reflect") for n in (1, 2, 3)},
    **{f"replication_pad{n}d": functools.partial(gf.pad, mode="replicate") for n in (1, 2, 3)},
    "index.Tensor": lambda x, indices: x[_indices(indices)],
    "_unsafe_index": lambda x, indices: x[_indices(indices)],
    "index_put": _index_put,
    "_unsafe_index_put": _index_put,
    "gather": lambda x, dim, index, sparse_grad=False: gf.gather(x, dim, index),
    "scatter.src": gf.scatter,
    "scatter.value": gf.scatter,
    "masked_scatter": _masked_scatter,
    "slice_scatter": _slice_scatter,
    "select_scatter": lambda x, part, dim, index: gf.index_put(
        x, _along(dim, index), part.to(x.dtype)
    ),
}

_FACTORIES: dict[str, Function] = {
    "arange": gf.arange,
    "empty": gf.zeros,
    "_efficientzerotensor": gf.zeros,
    "empty_like": gf.zeros_like,
    "empty_permuted": lambda size, _, *, dtype: gf.zeros(size, dtype=dtype),
    "empty_strided": lambda size, _, *, dtype: gf.zeros(size, dtype=dtype),
    "fill": gf.full_like,
    "scalar_tensor": lambda value, *, dtype: gf.full((), value, dtype=dtype),
}

_MATH: dict[str, Function] = {
    "add": _scaled(gf.add),
    "sub": _scaled(gf.sub),
    "true_divide": gf.div,
    "prims::convert_element_type": lambda x, dtype: x,
    "where.self": gf.where,
    "any": _over_listed(gf.any),
    "all": _over_listed(gf.all),
    **{f"max.{overload}": gf.max for overload in ("default", "dim")},
    **{f"min.{overload}": gf.min for overload in ("default", "dim")},
    "var.correction": _spread(gf.var),
    "std.correction": _spread(gf.std),
    "var_mean.correction": lambda x, dim=None, **options: (
        _spread(gf.var)(x, dim, **options),
        gf.mean(x, dim, options.get("keepdim", False)),
    ),
    "sort": _sort,
    "elu": _elu,
    "_softmax": _softmax(gf.softmax),
    "_log_softmax": _softmax(gf.log_softmax),
    "_safe_softmax": _safe_softmax,
    "_cdist_forward": lambda a, b, p, mode: gf.cdist(a, b, p),
    "_conj": gf.conj,
    "_pdist_forward": _pdist,
    "_conj_physical": gf.conj,
    "_neg_view": gf.neg,
    "_fft_r2c": _real_fourier,
    "_fft_c2c": lambda x, dim, scaling, is_forward: _fourier(
        fft.fftn if is_forward else fft.ifftn, is_forward, x, dim, scaling
    ),
    "_fft_c2r": lambda x, dim, scaling, length: _fourier(
        fft.irfftn, False, x, dim, scaling, s=[*[-1] * (len(dim) - 1), length]
    ),
    **{f"special_{n}": getattr(special, n) for n in ("erfcx", "i0e", "i1e", "log_ndtr", "ndtri")},
    "linalg_vector_norm": linalg.vector_norm,
    "linalg_cross": linalg.cross,
    "linalg_solve_triangular": linalg.solve_triangular,
    "linalg_matrix_exp": linalg.matrix_exp,
    "cholesky_solve": linalg.cholesky_solve,
}

_REDUCTIONS = ("none", "mean", "sum")


def _loss(function: Function, *names: str) -> Function:
    """`names` are those of the arguments after the target. A reduction comes as a number."""

    def loss(x: Tensor, target: Tensor, *more: Any) -> Any:
        options = dict(zip(names, more, strict=False))
        options["reduction"] = _REDUCTIONS[options.get("reduction", 1)]
        return function(
            *gf.broadcast_tensors(x, target) if "ignore_index" not in names else (x, target),
            **options,
        )

    return loss


# The derivatives of their decompositions are NaN where a prediction is certain, or exact.
_LOSSES: dict[str, Function] = {
    "binary_cross_entropy": _loss(gf.binary_cross_entropy, "weight", "reduction"),
    "binary_cross_entropy_with_logits": _loss(
        gf.binary_cross_entropy_with_logits, "weight", "pos_weight", "reduction"
    ),
    "cross_entropy_loss": _loss(
        gf.cross_entropy, "weight", "reduction", "ignore_index", "label_smoothing"
    ),
    "smooth_l1_loss": _loss(gf.smooth_l1_loss, "reduction", "beta"),
    "log_sigmoid": gf.logsigmoid,
}

# `torch.export` can leave these whole, which a graph with a backward pass has taken apart.
_WHOLE: dict[str, Function] = {
    "einsum": lambda equation, tensors, path=None: gf.einsum(equation, *tensors),
    **{
        f"linalg_{name}": getattr(linalg, name)
        for name in ("cholesky", "det", "eigh", "eigvalsh", "inv", "qr", "slogdet", "solve")
    },
    "linalg_svd": lambda a, full_matrices=True, driver=None: linalg.svd(a, full_matrices),
    "linalg_svdvals": lambda a, driver=None: linalg.svdvals(a),
}

_SIZES_AND_CHECKS: dict[str, Function] = {
    "sym_size": lambda x, dim: x.shape[dim],
    "sym_numel": lambda x: math.prod(x.shape),
    "sym_max": max,
    "sym_min": min,
    "sym_not": lambda holds: not holds,
    "sym_ite": lambda holds, a, b: a if holds else b,
    "sym_float": lambda size: size * 1.0,
    "sym_int": int,
    "sym_sum": sum,
    "_sym_sqrt": lambda size: size**0.5,
    "_local_scalar_dense": lambda x: x.item(),
    "_assert_scalar": _check,
    "_assert_async": _check_value,
    **dict.fromkeys(
        ["_assert_tensor_metadata", "sym_constrain_range", "sym_constrain_range_for_size"],
        lambda *_, **__: None,
    ),
    "cond": _cond,
    "while_loop": _while_loop,
}

TABLE: dict[str, Function] = {
    **{name: getattr(gf, name) for name in _SAME},
    **_SHAPES,
    **_FACTORIES,
    **_MATH,
    **_WHOLE,
    **_LOSSES,
    **_SIZES_AND_CHECKS,
    **layers.TABLE,
    **DRAWS,
}
