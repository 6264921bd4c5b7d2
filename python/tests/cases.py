"""One table of cases for every operation. Each runs on gradfuse, and in the oracle on PyTorch."""

from dataclasses import dataclass

import numpy as np

import gradfuse as gf

FLOATS = ("float16", "bfloat16", "float32", "float64")
NUMBERS = ("uint8", "int8", "int32", "int64", *FLOATS)
ALL = ("bool", *NUMBERS)


@dataclass(frozen=True)
class Case:
    """`call` takes a library and tensors. An input is a shape, or an array used as it is."""

    name: str
    call: object
    inputs: tuple
    dtypes: tuple = ALL
    special: bool = False

    def arrays(self, dtype):
        rng = np.random.default_rng(0)
        return [
            spec if isinstance(spec, np.ndarray) else self.draw(rng, spec, dtype)
            for spec in self.inputs
        ]

    def draw(self, rng, shape, dtype):
        # Quarters are exact in every float, and make ties and zeros common.
        values = np.asarray(rng.integers(-12, 13, shape) / 4)
        if self.special and dtype in FLOATS:
            odd = rng.choice([np.nan, np.inf, -np.inf, -0.0], shape)
            values = np.where(rng.random(shape) < 0.4, odd, values)
        values = np.asarray(np.abs(values) if dtype == "uint8" else values)
        return values.astype("float32" if dtype == "bfloat16" else dtype)

    def tensors(self, dtype, make, cast):
        """Inputs with two or more axes are column-major."""
        drawn = zip(self.inputs, self.arrays(dtype), strict=True)
        return [
            make(array) if spec is array else cast(make(array.T.copy().T), dtype)
            for spec, array in drawn
        ]


def gradfuse_dtype(name):
    return getattr(gf, "bool_" if name == "bool" else name)


def gradfuse_inputs(case, dtype):
    return case.tensors(dtype, gf.from_dlpack, lambda x, name: x.to(gradfuse_dtype(name)))


def named(name, *args, **options):
    return lambda xp, *tensors: getattr(xp, name)(*tensors, *args, **options)


def method(name, *args):
    return lambda xp, x: getattr(x, name)(*args)


def elementwise():
    unary = dict.fromkeys(("neg", "abs", "relu"), NUMBERS)
    unary |= dict.fromkeys(("sign", "square", "sqrt", "exp", "log", "tanh"), ALL)
    unary |= dict.fromkeys(("isnan", "isinf", "isfinite", "logical_not", "detach"), ALL)
    unary |= dict.fromkeys(("rsqrt", "reciprocal", "sigmoid"), ALL)
    unary |= dict.fromkeys(("silu", "leaky_relu"), FLOATS)
    for name, dtypes in unary.items():
        yield Case(name, named(name), ((3, 7),), dtypes)
        yield Case(name, named(name), ((37,),), FLOATS, special=True)
        yield Case(name, named(name), ((),), ("float32",))
        yield Case(name, named(name), ((2, 0),), ("float32",))
    with_numbers = ("add", "sub", "mul", "div", "eq", "ne", "lt", "le", "gt", "ge")
    for name in (*with_numbers, "maximum", "minimum", "logical_and", "logical_or"):
        dtypes = NUMBERS if name == "sub" else ALL
        yield Case(name, named(name), ((3, 1, 5), (2, 1)), dtypes)
        yield Case(name, named(name), ((37,), (37,)), FLOATS, special=True)
        yield Case(name, named(name), ((0, 3), ()), ("float32",))
        yield Case(name, named(name), ((3,), np.array([1, -2, 3], np.int32)), NUMBERS)
        for number in (2, 0.75) if name in with_numbers else ():
            yield Case(name, named(name, number), ((5,),), dtypes)
    yield Case("sub", lambda xp, x: (3 - x) * (2 / (x + 7)), ((5,),), NUMBERS)
    yield Case("where", lambda xp, x, y: xp.where(x > y, x, y), ((3, 1), (5,)))
    yield Case("where", lambda xp, x: xp.where(x > 1, 0.5, x), ((9,),), special=True)
    yield Case("leaky_relu", named("leaky_relu", negative_slope=-3), ((9,),), FLOATS)
    yield Case("masked_fill", named("masked_fill", 1), ((3, 2), np.array([True, False])))
    yield Case("to", lambda xp, x: x.to(xp.float64), ((5,),))


def reductions():
    for name in ("sum", "mean", "amax", "amin", "argmax", "argmin"):
        dtypes = FLOATS if name == "mean" else NUMBERS if name.startswith("arg") else ALL
        yield Case(name, named(name), ((3, 7),), dtypes)
        yield Case(name, named(name, -2, keepdim=True), ((2, 5, 3),), dtypes)
        yield Case(name, named(name, 1), ((9, 3),), ("float32",), special=True)
        for shape in ((), (1, 4), (3, 0)):
            yield Case(name, named(name, 0), (shape,), ("float32",))
        if not name.startswith("arg"):
            yield Case(name, named(name, (0, -1)), ((2, 5, 3),), ("float64",))
    yield Case("sum", lambda xp, x: xp.sum(x, 0, dtype=xp.float64), ((0, 3),))
    yield Case("mean", lambda xp, x: xp.mean(x, 0, dtype=xp.float64), ((4, 3),))
    for name in ("var", "std", "logsumexp", "any", "all"):
        dtypes = FLOATS if name in ("var", "std") else ALL
        yield Case(name, named(name, (0, -1), keepdim=True), ((2, 5, 3),), dtypes)
        yield Case(name, named(name, 1), ((19, 2),), ("float32",), special=True)
        yield Case(name, named(name, 0), ((3, 0),), ("float32",))
    for name in ("logsumexp", "any", "all"):
        yield Case(name, named(name, 0), ((0, 3),), ("float32",))
        yield Case(name, named(name, 0), ((),), ("float32",))
    for name, correction in (("var", 0), ("std", 0.5)):
        yield Case(name, named(name, 1, correction=correction), ((4, 1),), ("float64",))
        yield Case(name, named(name, correction=correction), ((3, 7),), ("float64",))
    for name in ("softmax", "log_softmax"):
        for shape, dim in (((3, 17), -1), ((5, 2, 3), 0), ((), 0), ((2, 0), 1)):
            yield Case(name, named(name, dim), (shape,), FLOATS)
        yield Case(name, named(name, 1), ((12, 2),), ("float32",), special=True)


def views():
    block = ((2, 1, 3),)
    yield Case("reshape", named("reshape", (3, -1)), block)
    yield Case("reshape", method("reshape", 1, 1), ((),))
    yield Case("flatten", named("flatten", 1), block)
    yield Case("flatten", named("flatten"), ((),))
    yield Case("squeeze", named("squeeze"), block)
    yield Case("squeeze", named("squeeze", (0, -2)), block)
    yield Case("unsqueeze", named("unsqueeze", -1), block)
    yield Case("transpose", named("transpose", 0, -1), block)
    yield Case("transpose", lambda xp, x: x.T, ((2, 3),))
    yield Case("permute", method("permute", -1, 0, 1), block)
    yield Case("expand", method("expand", 2, -1, 4, 3), block)
    yield Case("contiguous", method("contiguous"), block)
    yield Case("narrow", named("narrow", -1, -2, 2), block)
    yield Case("narrow", named("narrow", 0, 2, 0), block)
    yield Case("select", named("select", 2, -1), block)
    yield Case("select", lambda xp, x: x[-1], block)
    index = np.array([[2, 0], [2, 2]])
    yield Case("gather", lambda xp, x, i: xp.gather(x, -1, i), ((3, 3), index))
    yield Case("index_select", lambda xp, x, i: xp.index_select(x, 0, i), ((3, 5), index[1]))
    yield Case("unbind", lambda xp, x: xp.unbind(x, -1)[1], block)
    yield Case("embedding", named("embedding"), (index, (3, 5)))
    for source in ((2, 2), (2, 3)):
        scatter = lambda xp, x, i, s: xp.scatter_add(x, 1, i, s.narrow(1, 0, 2))  # noqa: E731
        yield Case("scatter_add", scatter, ((source[1], 3), index, source))
    yield Case("index_add", lambda xp, x, i, s: x.index_add(0, i, s), ((3, 5), index[1], (2, 5)))


def layers():
    for shapes in (((7, 5), (5, 3)), ((2, 1, 3, 4), (3, 4, 2)), ((4,), (2, 4, 3)), ((3, 4), (4,))):
        yield Case("matmul", lambda xp, a, b: a @ b, shapes, NUMBERS)
    for shapes in (((5,), (5,)), ((3, 0), (0, 2)), ((0, 3), (3, 2))):
        yield Case("matmul", named("matmul"), shapes, ("float32",))
    yield Case("linear", named("linear"), ((2, 3, 5), (4, 5), (4,)), FLOATS)
    yield Case("linear", named("linear"), ((5,), (4, 5)), FLOATS)
    yield Case("outer", named("outer"), ((3,), (5,)))
    for name, parameters in (("layer_norm", 2), ("rms_norm", 1)):
        for shape in ((17,), (3, 5)):
            norm = lambda xp, x, *rest, n=name, s=shape: getattr(xp, n)(x, s, *rest)  # noqa: E731
            yield Case(name, norm, ((4, *shape), *[shape] * parameters), FLOATS)
        yield Case(name, named(name, (5,), eps=0.5), ((2, 5),), ("float64",))
        yield Case(name, named(name, (5,)), ((0, 5),), ("float32",))
    for reduction in ("none", "mean", "sum"):
        loss = named("cross_entropy", reduction=reduction)
        yield Case("cross_entropy", loss, ((3, 5), np.array([4, 0, 4])), FLOATS)
        yield Case("cross_entropy", loss, ((2, 3, 2), np.array([[0, 2], [1, 1]])), ("float64",))
        yield Case("cross_entropy", loss, ((3,), np.array(1)), ("float64",))
        yield Case("mse_loss", named("mse_loss", reduction=reduction), ((3, 5), (3, 5)), FLOATS)


def factories():
    for name, args in (
        ("zeros", ((2, 3),)),
        ("ones", (0,)),
        ("full", ((2,), 7)),
        ("full", ((), 0.5)),
        ("arange", (5,)),
        ("arange", (4, -3, -2)),
        ("arange", (0, 1, 0.125)),
    ):
        yield Case(name, named(name, *args), (), ("float32",))
    for name, args in (("zeros_like", ()), ("ones_like", ()), ("full_like", (1,))):
        yield Case(name, named(name, *args), ((2, 3),))
    yield Case("rand", lambda xp: xp.rand((3, 2), dtype=xp.float64) < 1, (), ("float32",))


CASES = [*elementwise(), *reductions(), *views(), *layers(), *factories()]
RUNS = [(case, dtype) for case in CASES for dtype in case.dtypes]
RUN_NAMES = [f"{case.name}-{dtype}" for case, dtype in RUNS]

# What PyTorch refuses too: the call, its inputs' shapes, and gradfuse's message.
REFUSED = [
    (named("add"), ((2, 3), (4,)), r"add: .* broadcast, but got float32\[2, 3\] and float32\[4\]"),
    (named("matmul"), ((2, 3), (2, 3)), "matmul: the inner sizes must match"),
    (named("linear"), ((2, 3), (3, 2)), r"linear: needs an input of shape \[..., n\]"),
    (named("sum", 2), ((2, 3),), r"sum: the axis must be in \[-2, 1\], but got 2"),
    (named("sum", (0, -2)), ((2, 3),), "sum: each axis may be given once"),
    (named("amax", 1), ((2, 0),), "amax: needs at least one element along axis 1"),
    (named("reshape", (4, -1)), ((2, 3),), "reshape: the number of elements must stay"),
    (named("narrow", 1, 2, 2), ((2, 3),), "narrow: the range must lie within axis 1"),
    (named("select", 0, 2), ((2, 3),), "select: the index must lie within axis 0"),
    (method("expand", 4, 3), ((2, 3),), "expand: can only add axes"),
    (method("permute", 0), ((2, 3),), "permute: needs each axis"),
    (named("where"), ((2,), (2,), (2,)), "where: the condition must be bool"),
    (lambda xp, x: -(x > 0), ((2,),), "neg: needs numbers, but got bool"),
    (lambda xp, x: xp.mean(x > 0), ((2,),), "mean: needs a floating-point"),
    (lambda xp, x: xp.index_select(x, 0, x), ((2,),), "index_select: the index must be int32"),
    (lambda xp, x: xp.gather(x, 0, xp.arange(3)), ((2,),), r"gather: each index .* but got 2"),
    (lambda xp, x: xp.cross_entropy(x, xp.arange(3)), ((3, 2),), "each label must be in"),
    (named("mse_loss", reduction="max"), ((2,), (2,)), 'mse_loss: the reduction .* got "max"'),
    (named("layer_norm", (2,)), ((2, 3),), "layer_norm: normalized_shape must be the last sizes"),
    (lambda xp, x, w: xp.rms_norm(x, (3,), w), ((3,), (2,)), "rms_norm: the weight must have"),
    (named("outer"), ((2, 3), (2,)), "outer: needs two vectors"),
    (lambda xp, x: x.index_add(0, xp.arange(1), x), ((2,),), "index_add: the source must have"),
    (lambda xp, x, s: x.scatter_add(0, xp.arange(3), s), ((2,), (3,)), "scatter_add: each index"),
    (lambda xp, w: xp.embedding(xp.arange(3), w), ((2, 2),), "embedding: each index must be in"),
    (named("zeros", (2, -1)), (), "zeros: sizes must not be negative"),
]

TOLERANCES = {"float16": 4e-3, "bfloat16": 3e-2, "float32": 2e-6, "float64": 1e-13}


def assert_close(actual, dtype, shape, values, precision=None):
    """Compares a gradfuse tensor with a dtype's name, a shape and `float64` values."""
    assert (actual.dtype, actual.shape) == (gradfuse_dtype(dtype), tuple(shape))
    tolerance = max(TOLERANCES.get(dtype, 0), TOLERANCES.get(precision, 0))
    np.testing.assert_allclose(actual.to(gf.float64).numpy(), values, tolerance, tolerance)
