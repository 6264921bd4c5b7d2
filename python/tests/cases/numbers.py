"""Complex numbers, further arithmetic, the special functions and the samplers."""

import gradfuse as gf

from .base import DOUBLE, FLOATS, NUMBERS, SINGLE, Case, case, each, of, real

ONE, TWO = ((3, 5),), ((3, 5), (5,))


def complex_numbers():
    for name in ("real", "imag", "conj", "angle", "sgn", "isreal", "view_as_real"):
        yield of(name, lambda f, xp, a, b: real(xp, f(xp.complex(a + 0.1, b))), *TWO)
    yield of("complex", lambda f, xp, a, b: real(xp, f(a, b)), *TWO)
    yield of("polar", lambda f, xp, a, b: real(xp, f(a.abs() + 1, b)), *TWO)
    yield of("view_as_complex", lambda f, xp, a: real(xp, f(a.contiguous())), (3, 2))
    functions = (
        "abs sqrt exp expm1 log log1p sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh"
    )
    for name in functions.split():
        yield of(
            name, lambda f, xp, a, b: real(xp, f(xp.complex(a + 0.1, b + 0.1))), *TWO, dtypes=DOUBLE
        )
    for name in ("mul", "div", "pow"):
        yield of(
            name,
            lambda f, xp, a, b: real(xp, f(xp.complex(a + 0.1, b), b / 4 + 0.5j)),
            *TWO,
            dtypes=DOUBLE,
        )
    for name in ("sum", "mean", "prod", "cumsum", "cumprod", "var"):
        yield of(
            name,
            lambda f, xp, a, b: real(xp, f(xp.complex(a, b) / 3 + 0.1, 1)),
            *TWO,
            dtypes=DOUBLE,
        )
    yield of("matmul", lambda f, xp, a, b: real(xp, f(xp.complex(a, b), b * (1 + 2j))), *TWO)


def arithmetic():
    yield from each("asinh exp2 trunc frac deg2rad rad2deg sinc erfc", ONE)
    yield from each("asinh acosh atanh log10 trunc isposinf isneginf nan_to_num", ONE, special=True)
    yield case("nan_to_num", ONE, 1.0, 2.0, -3.0, dtypes=FLOATS, special=True)
    yield of("signbit", lambda f, _, x: f(x * 0), *ONE)
    yield from each("fmax fmin isclose logical_xor", TWO, special=True)
    yield from each("fmax fmin copysign clamp_min clamp_max", ((3, 5), (3, 5)), gradient=False)
    yield of("fmod", lambda f, _, a, b: f(a, b.abs() + 1), *TWO, dtypes=(*NUMBERS[:5], *DOUBLE))
    yield of(
        "nextafter",
        lambda f, _, a, b: (f(a, b) - a).detach() * 2**20,
        *TWO,
        dtypes=SINGLE,
        gradient=False,
    )
    yield case("lerp", ((3, 5), (5,), (3, 1)), dtypes=DOUBLE)
    yield case("isclose", TWO, 0.25, 0.5, True, dtypes=SINGLE, special=True)


def special_functions():
    for name in ("acosh", "log10", "lgamma"):
        yield of(name, lambda f, _, x: f(x.abs() * 3 + 1.1), *ONE)
    yield of("lgamma", lambda f, _, x: f(x / 8 - 1.5), *ONE, dtypes=DOUBLE)
    # PyTorch's derivative has ten digits, which is enough for float32 only.
    yield of("digamma", lambda f, _, x: f(x.abs() * 3 + 1.1), *ONE, dtypes=SINGLE)
    for moved in (lambda x: x.abs() * 3 + 1.1, lambda x: x / 8 - 1.5):
        yield of("digamma", lambda f, _, x, m=moved: f(m(x)), *ONE, dtypes=DOUBLE, gradient=False)
    for name in ("atanh", "erfinv"):
        yield of(name, lambda f, _, x: f(x / 3.5), *ONE)
    for name in ("logit", "special.ndtri"):
        yield of(name, lambda f, _, x: f(x / 7 + 0.5), *ONE)
    yield case("logit", ONE, 0.125, dtypes=DOUBLE)
    yield of("polygamma", lambda f, _, x: f(2, x.abs() + 1), *ONE)
    yield from each("special.ndtr special.log_ndtr", ONE)
    yield of("special.erfcx", lambda f, _, x: f(x + 2.5), *ONE, dtypes=DOUBLE)
    for name in ("special.i0e", "special.i1e"):
        yield of(name, lambda f, _, x: f(x * 4 + 0.1), *ONE, dtypes=DOUBLE)
    for name in ("xlogy", "special.xlog1py"):
        yield of(name, lambda f, _, a, b: f(a, b.abs() + 0.5), *TWO)
    for name in ("igamma", "igammac"):
        # PyTorch has no derivative in the first argument.
        yield of(
            name, lambda f, _, a, x: f(a.abs() * 2 + 0.5, x.abs() * 3 + 0.1), *TWO, gradient=False
        )


def samplers():
    """No two libraries draw the same numbers, so these show shapes, dtypes and ranges."""

    def sampler(name, arguments):
        def call(xp, x):
            sample = getattr(gf, name)(*arguments(x.abs() / 4 + 0.1)) if xp is gf else x
            return xp.where(sample.isfinite(), xp.ones_like(sample), 0).detach()

        return Case(name, call, ONE, SINGLE)

    for name in (
        "bernoulli",
        "poisson",
        "exponential",
        "gamma",
        "dirichlet",
        "rand_like",
        "randn_like",
    ):
        yield sampler(name, lambda x: (x,))
    for name in ("normal", "beta", "truncated_normal"):
        yield sampler(name, lambda x: (x, x + 1))
    yield sampler("randint_like", lambda x: (x, 2, 7))


SAMPLERS = [*samplers()]
CASES = [*complex_numbers(), *arithmetic(), *special_functions(), *SAMPLERS]
