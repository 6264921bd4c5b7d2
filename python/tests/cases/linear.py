import numpy as np

from .base import ALL, FLOATS, NUMBERS, SINGLE, WIDE, Case, case, named


def products():
    for shapes in (((7, 5), (5, 3)), ((2, 1, 3, 4), (3, 4, 2)), ((4,), (2, 4, 3)), ((3, 4), (4,))):
        yield Case("matmul", lambda xp, a, b: a @ b, shapes, NUMBERS)
    for shapes in (((5,), (5,)), ((3, 0), (0, 2)), ((0, 3), (3, 2))):
        yield Case("matmul", named("matmul"), shapes, ("float32",))
    yield Case("linear", named("linear"), ((2, 3, 5), (4, 5), (4,)), FLOATS)
    yield Case("linear", named("linear"), ((5,), (4, 5)), FLOATS)
    yield Case("outer", named("outer"), ((3,), (5,)))
    for equation, shapes, dtypes in (
        ("bij,bjk->bik", ((2, 3, 4), (2, 4, 5)), NUMBERS),
        ("ij->j", ((3, 4),), ALL),
        ("i,j", ((3,), (4,)), ALL),
        ("ii", ((3, 3),), SINGLE),
        ("iji->ji", ((3, 2, 3),), SINGLE),
        ("iii", ((2, 2, 2),), SINGLE),
        ("kA,ja", ((3, 2), (4, 1)), SINGLE),
        ("...ij, ...j -> ...i", ((2, 1, 3, 4), (5, 4)), WIDE),
        ("i...,i->", ((3, 2, 2), (3,)), SINGLE),
        ("bn,anm,bm->ba", ((2, 5), (3, 5, 4), (2, 4)), WIDE),
        ("ij,jk", ((3, 1), (4, 2)), SINGLE),
        ("ij,jk", ((3, 0), (0, 2)), SINGLE),
        (",->", ((), ()), SINGLE),
    ):
        yield Case("einsum", lambda xp, *x, e=equation: xp.einsum(e, *x), shapes, dtypes)


def norms():
    yield case("linalg.vector_norm", ((3, 7),), dtypes=FLOATS)
    for order in (2, 1, 0, 3, 0.5, -1, np.inf, -np.inf):
        yield case(
            "linalg.vector_norm",
            ((9, 2, 2),),
            order,
            (1, -1),
            True,
            dtypes=WIDE,
            gradient=order != 0,
        )
        yield case("linalg.vector_norm", ((19, 2),), order, 1, dtypes=SINGLE, special=True)
    for order in (2, 1, 3, np.inf):
        yield Case(
            "linalg.vector_norm",
            lambda xp, x, order=order: xp.linalg.vector_norm(x, order, dtype=xp.float64),
            ((3, 7),),
            SINGLE,
        )
    for shape in ((), (0,)):
        yield case("linalg.vector_norm", (shape,), dtypes=SINGLE)
    yield case("linalg.cross", ((2, 1, 3), (1, 4, 3)), dtypes=NUMBERS)
    yield case("linalg.cross", ((3, 0), (3, 0)), dim=0, dtypes=SINGLE)


def dominant(xp, a):
    return a + 12 * xp.eye(a.shape[-1])


def on_matrix(name, shapes, prepare=dominant, **options):
    def call(xp, a, *rest):
        return getattr(xp.linalg, name)(prepare(xp, a), *rest, **options)

    return Case(f"linalg.{name}", call, shapes, WIDE)


def factorizations():
    def shuffled(xp, a):
        return xp.roll(dominant(xp, a), 1, -1)

    for shape in ((5, 5), (2, 3, 3), (1, 1), (0, 0), (0, 2, 2)):
        yield on_matrix("inv", (shape,), shuffled)
        yield on_matrix("slogdet", (shape,), shuffled)
        for upper in (False, True):
            yield on_matrix("cholesky", (shape,), upper=upper)
        yield on_matrix("cholesky_ex", (shape,))
    yield Case(
        "linalg.cholesky_ex", lambda xp, a: xp.linalg.cholesky_ex(a).info, ((19, 3, 3),), WIDE
    )
    singular = np.array([[1.0, 2], [2, 4]])
    yield case("linalg.slogdet", (singular,), dtypes=SINGLE, gradient=False)
    for shapes in (
        ((4, 4), (4, 3)),
        ((2, 1, 3, 3), (4, 3, 2)),
        ((2, 3, 3), (3,)),
        ((2, 3, 3), (2, 3)),
        ((3, 3), (3, 0)),
    ):
        yield on_matrix("solve", shapes, shuffled)
    yield on_matrix("solve", ((4, 4), (3, 4)), shuffled, left=False)
    for upper in (False, True):
        yield on_matrix("solve_triangular", ((2, 4, 4), (4, 3)), upper=upper)
        yield on_matrix(
            "solve_triangular", ((3, 3), (2, 3)), upper=upper, left=False, unitriangular=True
        )


CASES = [*products(), *norms(), *factorizations()]
