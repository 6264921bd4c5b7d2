"""What a program is made of: lines of Python with holes, and the helpers that those call.

A line is tried on the values at hand, and dropped if the library refuses it. `{x}`, `{y}` and `{z}`
are any values, and `{f}` is a function made of further lines. `CHOICES` fills the other holes.
"""

import gradfuse as gf

INTEGERS = [f"{sign}int{bits}" for sign in ("u", "") for bits in (8, 16, 32, 64)]
DTYPES = ("bool_", *INTEGERS, "float16", "bfloat16", "float32", "float64")

CHOICES = {
    "axis": (0, -1, 0, -1, 1, 1, -2, 2),
    "other_axis": (0, -1, 1, -2),
    "axes": (None, 0, -1, 1, (0, -1), (1, 2), (-2, -1)),
    "flag": (False, True),
    "other_flag": (False, True),
    "count": (1, 2, 3),
    "other_count": (1, 2, 3, 5),
    "margin": (0, 0, 1, 2),
    "offset": (-2, -1, 0, 0, 1, 3),
    "step": (-3, -1, 2, 2, 5),
    "number": (0, 1, -1, 2, 3, 7, 0.5, -0.3, 1.7),
    "dtype": [f"gf.{name}" for name in (*DTYPES, "float32", "float64", "float32")],
    "reduction": ("'mean'", "'sum'", "'none'"),
    "padding": ("'constant'", "'reflect'", "'replicate'", "'circular'"),
    "order": (1, 2, 3, "float('inf')"),
}


def each(line, names):
    return [line.replace("NAME", name) for name in names.split()]


# These give the same bits on every backend.
EXACT = [
    *each("gf.NAME({x})", "neg abs sign floor ceil round relu isnan isinf isfinite logical_not"),
    *each("gf.NAME({x})", "detach contiguous zeros_like ones_like squeeze"),
    *each("gf.NAME({x}, {y})", "maximum minimum eq ne lt le gt ge logical_and logical_or"),
    *each("gf.bitwise_NAME({x}, {y})", "and or xor left_shift right_shift"),
    "gf.bitwise_not({x})",
    *each("gf.NAME({x}, {axes}, {flag})", "amax amin any all"),
    *each("gf.NAME({x}, {axis}, {flag})", "argmax argmin argsort"),
    *each("gf.NAME({x}, {offset})", "tril triu diag"),
    *each("gf.NAME([{x}, {y}, {x}], {axis})", "concat stack concat"),
    *each("gf.NAME({x}.shape, dtype={dtype})", "zeros ones rand"),
    *each("gf.NAME({x}, {axis}, places({x}, {axis}), {y})", "scatter"),
    *["{x}.to({dtype})"] * 4,
    "gf.full_like({x}, {number})",
    "gf.full({x}.shape[-1:], {number})",
    "gf.eye({x}.shape[{axis}], {x}.shape[-1])",
    "gf.arange({x}.shape[{axis}])",
    "gf.randint(-3, 9, {x}.shape)",
    "gf.randperm({x}.shape[{axis}])",
    "gf.multinomial(gf.ones({x}.shape[-2:]), {count}, {flag})",
    "gf.clamp({x}, -1, {number})",
    "gf.clamp({x}, {y})",
    "gf.where({x} > {number}, {y}, {z})",
    "gf.masked_fill({x}, {y} < 0, {number})",
    "gf.sort({x}, {axis}, {flag})[0]",
    "gf.topk({x}, {count}, {axis}, {flag})[{margin} % 2]",
    "gf.reshape({x}, ({x}.shape[{axis}], -1))",
    "gf.reshape({x}, (-1, {count}, {x}.shape[{axis}]))",
    "gf.flatten({x}, {axis})",
    "gf.unsqueeze({x}, {axis})",
    *["gf.transpose({x}, {axis}, {other_axis})"] * 3,
    "gf.permute({x}, [*range(1, {x}.ndim), 0])",
    "gf.expand({x}, ({other_count}, *{x}.shape))",
    "gf.narrow({x}, {axis}, {margin}, {x}.shape[{axis}] - {count})",
    "gf.select({x}, {axis}, {offset})",
    "gf.unbind({x}[:2], 0)[-1]",
    "gf.split({x}, [1, {x}.shape[{axis}] - 1], {axis})[1]",
    "gf.flip({x}, {axis})",
    "gf.diagonal({x}, {offset}, {axis}, {other_axis})",
    "gf.pad({x}, ({margin}, {count}), {padding})",
    "gf.pad({x}, ({offset}, 0, {margin}, {count}), value={number})",
    "gf.roll({x}, {offset}, {axis})",
    "gf.repeat_interleave({x}, {count}, {axis})",
    "{x}[..., ::{step}]",
    "{x}[{offset}::{step}, None]",
    "{x}[indices({y}, {x}.shape[0])]",
    "gf.gather({x}, {axis}, places({x}, {axis}))",
    "gf.index_select({x}, {axis}, indices({y}, {x}.shape[{axis}]).flatten())",
    "gf.embedding(indices({y}, {x}.shape[0]), {x})",
    "gf.one_hot(indices({x}, {other_count}), {other_count})",
    "gf.index_put({x}, (slice({offset}, None, {step}),), {y}.to({x}.dtype))",
    "gf.max_pool1d({x}, {other_count}, {count}, {margin}, ceil_mode={flag})",
    "gf.max_pool2d({x}, {other_count}, {count}, {margin}, ceil_mode={flag})",
    "gf.interpolate({x}, scale_factor={count})",
]

ROUNDED = [
    *each("gf.NAME({x})", "square sqrt rsqrt reciprocal exp expm1 log log1p sin cos tan asin acos"),
    *each("gf.NAME({x})", "atan sinh cosh tanh erf leaky_relu elu gelu softplus sigmoid silu tanh"),
    "gf.log2({x})",
    *each("gf.NAME({x}, {y})", "add sub mul div pow floor_divide remainder atan2 logaddexp hypot"),
    *each("{x} NAME {y}", "+ - * + - * + - *"),
    *each("{x} NAME {number}", "+ * / // % **"),
    *each("gf.NAME({x}, {axes}, {flag})", "sum mean logsumexp sum mean sum"),
    *each("gf.NAME({x}, {axes}, correction={margin} % 2, keepdim={flag})", "var std"),
    *each("gf.NAME({x}, {axis})", "softmax log_softmax cumsum cumprod prod"),
    *each("gf.NAME({x}, {x}.shape[-1:])", "layer_norm rms_norm"),
    *each("gf.NAME({x}, {y})", "matmul linear outer matmul"),
    *each("gf.NAME({x}, {y}, reduction={reduction})", "mse_loss binary_cross_entropy_with_logits"),
    *each("gf.NAME({x}, labels({x}), reduction={reduction})", "cross_entropy nll_loss"),
    *each(
        "gf.NAME({x}, filters({y}, {x}, {other_count}, {count}), None, 1 + {flag}, {margin})",
        "conv1d conv2d conv3d",
    ),
    *each("gf.NAME({x}, {other_count}, {count}, {margin}, {flag})", "avg_pool1d avg_pool2d"),
    "{x} / {x}.shape[{axis}]",
    "gf.linspace(-1, {number}, {x}.shape[{axis}])",
    "gf.randn({x}.shape)",
    "gf.dropout({x}, 0.25)",
    "gf.matmul({x}, gf.transpose({y}, -1, -2))",
    "gf.matmul(gf.transpose({x}, -1, -2), {y})",
    "gf.einsum('...ij,...kj->...ki', {x}, {y})",
    "gf.einsum('ij,j,i...->...j', {x}, {y}, {z})",
    "gf.scatter_add({x}, {axis}, places({x}, {axis}), {y})",
    "gf.index_add({x}, 0, indices({y}.flatten()[: {y}.shape[0]], {x}.shape[0]), {y})",
    "gf.linalg.vector_norm({x}, {order}, {axes})",
    "gf.linalg.cross({x}[..., :3], {y}[..., -3:])",
    "gf.linalg.cholesky(positive({x}), upper={flag})",
    "gf.linalg.cholesky_ex(positive({x}))[0]",
    "gf.linalg.inv(positive({x}))",
    "gf.linalg.slogdet(positive({x}))[1]",
    "gf.linalg.solve(positive({x}), {y})",
    "gf.linalg.solve_triangular(positive({x}), {y}, upper={flag})",
    "gf.conv_transpose2d({x}, filters({y}, {x}, 2, {count}).transpose(0, 1), None, 1 + {flag})",
    "gf.adaptive_avg_pool2d({x}, ({count}, {other_count}))",
    "gf.interpolate({x}, ({other_count}, 7), mode='bilinear', align_corners={flag})",
    "gf.group_norm({x}, {count})",
    "gf.batch_norm({x}, None, None)",
    "gf.scaled_dot_product_attention({x}, {y}, {z}, is_causal={flag})",
    *["assigned(w, like({x}, w))"] * 3,
    *["assigned(w, w.flip(0) - like({x}, w))"],
]

# Each has the first argument that its function is given.
TRANSFORMS = [
    *[("gf.grad(lambda a: gf.sin({f}(a)).sum())({x})", "{x}")] * 4,
    ("gf.jvp({f}, ({x},), (rounded(gf.cos({x})),))[1]", "{x}"),
    ("gf.vjp({f}, {x})[1](rounded(gf.cos({f}({x}))))[0]", "{x}"),
    ("gf.jacrev(lambda a: {f}(a).flatten()[:3])({x})", "{x}"),
    ("gf.jacfwd(lambda s: {f}({x} * s[0] + s[1]))(gf.ones(2, dtype={x}.dtype))", "{x}"),
    ("gf.vmap({f}, randomness='different')({x})", "{x}[0]"),
    ("gf.vmap({f}, -1, -1, randomness='same')({x})", "{x}[..., 0]"),
    ("gf.checkpoint({f})({x})", "{x}"),
    ("gf.compile({f})({x})", "{x}"),
    ("gf.compiler.nested_compile_region({f})({x})", "{x}"),
    ("gf.scan(lambda c, a: (like({f}(c) * a.mean(), c), None), {x}, {y}[:4])[0]", "{x}"),
    ("gf.scan(lambda c, a: (like({f}(a), c) + c, c), {y}, {x}[:5], reverse={flag})[1]", "{x}[0]"),
    ("gf.cond({y}.flatten()[0] > 0, lambda: like({f}({x}), {z}), lambda: {z})", "{x}"),
    ("repeated(lambda a: like({f}(a), a), {x}, {margin}, max_steps=3 if {flag} else None)", "{x}"),
]


def like(x, model):
    """A bounded value that depends on `x`, of the shape and dtype of `model`."""
    x = x if x.shape == model.shape else x.to(gf.float64).sum() / 8
    bounded = gf.clamp(x.to(gf.float64), -2, 2)
    if not model.dtype.is_floating_point:
        # A cast steps at whole numbers. Exact results lie there, such as the mean of a layer_norm,
        # and one rounding would decide their side. So the steps are moved away from those.
        bounded = gf.floor(bounded + 0.382)
    return gf.expand(bounded, model.shape).to(model.dtype)


def assigned(variable, value):
    variable.assign(value)
    return variable.value()


def indices(x, size):
    return gf.where(x > 0, 1, 0) * (size - 1)


def places(x, axis):
    return gf.argsort(x, axis) // 2


def labels(x):
    return gf.argmin(x, min(1, x.ndim - 1))


def filters(x, image, count, size):
    shape = (count, image.shape[1], *[size] * (image.ndim - 2))
    ramp = gf.arange(count * image.shape[1] * size ** (image.ndim - 2)).reshape(shape)
    return ((ramp % 7 - 3) / 4).to(image.dtype) * like(x, image.flatten()[0])


def positive(x):
    """A matrix that is positive definite, and far from singular."""
    x = gf.tanh(x)
    return x @ x.transpose(-1, -2) / x.shape[-1] + gf.eye(x.shape[-2], dtype=x.dtype)


def repeated(function, x, times, max_steps):
    start = (gf.tensor(0), x)
    return gf.while_loop(
        lambda c: c[0] < times, lambda c: (c[0] + 1, function(c[1])), start, max_steps=max_steps
    )[1]
