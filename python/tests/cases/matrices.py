"""Decompositions, functions of matrices, and further products.

Vectors are fixed only up to a phase, so a case gives what does not depend on that.
"""

import numpy as np

import gradfuse as gf

from .base import DOUBLE, Case, case, each, of, real

SQUARE, TALL, WIDE_MATRIX = (2, 3, 3), (4, 3), (2, 3)


def regular(xp, x):
    """Far from singular, and with singular values far apart."""
    steps = xp.arange(x.shape[-1]).to(x.dtype) + 1
    return x / 16 + xp.eye(*x.shape[-2:], dtype=x.dtype) * steps


def matrices(name, call, shape, is_complex=False, lapack=False):
    """`call` takes the operation, the library and a regular matrix."""

    def run(f, xp, x):
        a = regular(xp, x)
        return real(xp, *call(f, xp, xp.complex(a, x.flip(-1) / 16) if is_complex else a))

    return of(f"linalg.{name}", run, shape, dtypes=DOUBLE, exports=not lapack)


def squared(x):
    return (x * x.conj()).real


def eigh(f, _, a):
    values, vectors = f(a + a.mH)
    return values, vectors[..., :1] @ vectors[..., :1].mH


def eig(f, xp, a):
    values, vectors = f(a + xp.roll(a, 1, -1).triu(1) - a.tril(-1) * 3)
    return (values**3).sum(-1), (squared(vectors) * squared(values)[..., None, :]).sum(-1)


def svd(f, _, a):
    left, values, right = f(a, full_matrices=False)
    return values, left[..., :1] @ right[..., :1, :]


def qr(f, _, a):
    q, r = f(a)
    return q[..., :1] @ r[..., :1, :], squared(r)


def decompositions():
    for is_complex in (False, True):
        kind = {"is_complex": is_complex, "lapack": is_complex}
        yield matrices("eigh", eigh, SQUARE, **kind)
        yield matrices("eigvalsh", lambda f, _, a: [f(a + a.mH, "U")], SQUARE, **kind)
        yield matrices("eig", eig, SQUARE, is_complex, lapack=True)
        for shape in (TALL, WIDE_MATRIX):
            yield matrices("svd", svd, shape, **kind)
            yield matrices("qr", qr, shape, **kind)
            yield matrices("pinv", lambda f, _, a: [f(a)], shape, **kind)
            yield matrices(
                "lu_factor", lambda f, _, a: f(a.flip(-2)), shape, is_complex, lapack=True
            )
        yield matrices("svdvals", lambda f, _, a: [f(a)], TALL, **kind)
    yield matrices("eigvals", lambda f, _, a: [(f(a) ** 2).sum(-1)], SQUARE, lapack=True)
    yield matrices("matrix_rank", lambda f, _, a: [f(a, atol=1.5)], TALL)
    yield matrices("lstsq", lambda f, _, a: f(a, a.flip(0)[:, :2].sin())[:1], TALL)


def solves():
    for is_complex in (False, True):
        yield matrices("det", lambda f, _, a: [f(a)], SQUARE, is_complex, lapack=is_complex)
        yield matrices(
            "det", lambda f, _, a: [f(a.flip(-1)) / 24], (4, 4), is_complex, lapack=is_complex
        )
        yield matrices("solve_ex", lambda f, _, a: f(a, a.sin().mT), SQUARE, is_complex)
        yield matrices("matrix_exp", lambda f, _, a: [f(-a)], SQUARE, is_complex)

        def by_cholesky(f, xp, a):
            solver = f if xp is gf else xp.cholesky_solve
            return [solver(a.sin(), xp.linalg.cholesky(a @ a.mH))]

        yield Case(
            "linalg.cholesky_solve",
            lambda xp, x, c=is_complex: real(
                xp,
                *by_cholesky(gf.linalg.cholesky_solve, xp, regular(xp, x) * (1 + 0.5j if c else 1)),
            ),
            (SQUARE,),
            DOUBLE,
        )
    for left, adjoint in ((True, False), (False, False), (True, True)):
        options = {"left": left, "adjoint": adjoint}
        yield matrices(
            "lu_solve",
            lambda f, xp, a, o=options: [f(*xp.linalg.lu_factor(a.roll(1, -2)), a.sin(), **o)],
            SQUARE,
        )
    yield matrices("inv_ex", lambda f, _, a: f(a), SQUARE)
    for power in (-2, 3):
        yield matrices("matrix_power", lambda f, _, a, n=power: [f(a, n)], SQUARE)
    yield of("logdet", lambda f, xp, x: f(regular(xp, x)), SQUARE)


def norms():
    for order in ("fro", "nuc", 2, -1, np.inf):
        yield matrices("matrix_norm", lambda f, _, a, p=order: [f(a + 0.01, p)], TALL)
    yield matrices(
        "norm", lambda f, _, a: [f(a), f(a + 0.01, 3, 0), f(a + 0.01, 1, keepdim=True)], TALL
    )
    yield matrices("cond", lambda f, _, a: [f(a)], SQUARE)
    # PyTorch's backward pass raises.
    yield of("linalg.cond", lambda f, xp, a: f(regular(xp, a), "fro"), SQUARE, gradient=False)
    yield case("norm", (SQUARE,), 3, (0, 2), dtypes=DOUBLE)
    yield of("cdist", lambda f, _, a, b: f(a, b + 0.1), (2, 4, 3), (5, 3), gradient=False)
    yield case("cosine_similarity", ((4, 3), (1, 3)), dtypes=DOUBLE)


def products():
    yield from each("dot vdot inner linalg.vecdot kron", ((4,), (4,)))
    yield from each("inner", ((2, 3), (2, 1, 3)))
    # PyTorch's needs contiguous operands.
    yield of("kron", lambda f, _, a, b: f(a.contiguous(), b.contiguous()), (2, 3), (2, 1, 3))
    yield from each("mv", ((2, 3), (3,))) + each("mm", ((2, 3), (3, 4))) + each("trace", ((3, 4),))
    yield from each("bmm", ((2, 2, 3), (2, 3, 4))) + each("tensordot", ((2, 3, 4), (3, 4, 5)))
    yield case("tensordot", ((2, 3, 4), (4, 5, 2)), ([2, 0], [0, 2]), dtypes=DOUBLE)
    for name, shapes in (
        ("addmv", ((2,), (2, 3), (3,))),
        ("addmm", ((4,), (2, 3), (3, 4))),
        ("baddbmm", ((), (2, 2, 3), (2, 3, 4))),
    ):
        yield from each(name, shapes, beta=0.5, alpha=2)


CASES = [*decompositions(), *solves(), *norms(), *products()]
