import numpy as np

from .base import ALL, FLOATS, INTEGERS, NUMBERS, SINGLE, WIDE, Case, case, named


def elementwise():
    unary = dict.fromkeys(("neg", "abs", "relu", "floor", "ceil", "round"), NUMBERS)
    unary |= dict.fromkeys(("sign", "square", "sqrt", "exp", "log", "tanh"), ALL)
    unary |= dict.fromkeys(("isnan", "isinf", "isfinite", "logical_not", "detach"), ALL)
    unary |= dict.fromkeys(("rsqrt", "reciprocal", "sigmoid"), ALL)
    unary |= dict.fromkeys(("silu", "leaky_relu", "elu", "gelu", "softplus"), FLOATS)
    unary |= dict.fromkeys(("expm1", "log1p", "sin", "cos", "tan", "asin", "acos", "atan"), ALL)
    unary |= dict.fromkeys(("sinh", "cosh", "erf", "log2"), ALL)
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
    yield Case("bitwise_and", lambda xp, x, y: ~(x > 0) & (y > 0) | (x > y), ((9,), (9,)), SINGLE)


def powers_and_quotients():
    for name, dtypes in (
        ("pow", NUMBERS),
        ("atan2", ALL),
        ("logaddexp", FLOATS),
        ("remainder", FLOATS),
        ("floor_divide", FLOATS),
    ):
        gradient = name != "floor_divide"
        yield case(name, ((3, 1, 5), (7, 1)), dtypes=dtypes, gradient=gradient)
        yield case(name, ((17, 1), (19,)), dtypes=WIDE, special=True)
        yield case(name, ((0, 3), ()), dtypes=SINGLE, gradient=gradient)
    # The eighth avoids the origin, where a / hypot(a, b) is NaN and our gradient is 0.
    for shapes in (((3, 1, 5), (7, 1)), ((), ())):
        yield Case("hypot", lambda xp, x, y: xp.hypot(x, y + 0.125), shapes, FLOATS)
    yield case("hypot", ((17, 1), (19,)), dtypes=FLOATS, special=True)
    yield case("hypot", ((0, 3), ()), dtypes=SINGLE)
    for exponent in (0, 1, 2, 3, 4, 7):
        yield Case("pow", lambda xp, x, n=exponent: x**n, ((19,),), NUMBERS)
    for exponent in (0.5, -0.5, -1, -2, 1.25):
        yield case("pow", ((19,),), exponent, dtypes=FLOATS)
    yield Case("pow", lambda xp, x: 2**x + 0.5**x, ((9,),), NUMBERS)
    for name in ("remainder", "floor_divide"):
        gradient = name == "remainder"
        yield case(
            name, ((7, 3), np.array([2, -3, -1], np.int32)), dtypes=NUMBERS, gradient=gradient
        )
        yield case(name, ((19,),), 2, dtypes=NUMBERS, gradient=gradient)
        yield case(name, ((19,),), -0.75, dtypes=NUMBERS, gradient=gradient)
    yield Case(
        "remainder", lambda xp, x: x % 2 + 7 % (abs(x) + 1), ((9,),), NUMBERS, gradient=False
    )
    yield Case(
        "floor_divide", lambda xp, x: x // 2 + 7 // (abs(x) + 1), ((9,),), NUMBERS, gradient=False
    )


def bitwise():
    for name in ("bitwise_and", "bitwise_or", "bitwise_xor"):
        yield case(name, ((3, 1, 5), (7, 1)), dtypes=("bool", *INTEGERS))
        yield case(name, ((19,),), 5, dtypes=INTEGERS)
    yield case("bitwise_not", ((37,),), dtypes=("bool", *INTEGERS))
    for name in ("bitwise_left_shift", "bitwise_right_shift"):
        yield case(name, ((3, 1, 5), (7, 1)), dtypes=INTEGERS)
        for count in (0, 5, 70):
            yield case(name, ((19,),), count, dtypes=INTEGERS)
    yield Case("bitwise_xor", lambda xp, x, y: (x << 2 ^ ~y) >> 1 | x & y, ((9,), (9,)), INTEGERS)


def with_options():
    for bounds in ({"min": 0, "max": 2}, {"min": 1}, {"max": 0.5}, {"min": 2, "max": 1}):
        yield case("clamp", ((37,),), **bounds)
        yield case("clamp", ((37,),), dtypes=SINGLE, special=True, **bounds)
    yield case("clamp", ((37, 9), (9,), (37, 1)), dtypes=NUMBERS)
    yield case("clamp", ((37,), (37,), (37,)), dtypes=SINGLE, special=True)
    yield case("clamp", ((0, 2), ()), dtypes=SINGLE)
    yield case("elu", ((37,),), alpha=2.5, dtypes=FLOATS)
    yield case("gelu", ((37,),), approximate="tanh", dtypes=FLOATS)
    yield case("softplus", ((37,),), beta=2, threshold=3, dtypes=FLOATS)
    for p, training in ((0, True), (1, True), (0.5, False)):
        yield case("dropout", ((3, 5),), p, training, dtypes=FLOATS)


CASES = [*elementwise(), *powers_and_quotients(), *bitwise(), *with_options()]
