import numpy as np

from .base import ALL, FLOATS, NUMBERS, SINGLE, WIDE, Case, case, named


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


def running():
    for name in ("prod", "cumsum", "cumprod"):
        yield case(name, ((2, 3, 19),), -2)
        yield case(name, ((3, 37),), 1, dtypes=("int64", *WIDE))
        yield case(name, ((19, 3),), 1, dtypes=SINGLE, special=True)
        yield Case(name, lambda xp, x, n=name: getattr(x, n)(0, dtype=xp.float64), ((4, 3),))
        for shape in ((), (1, 4), (3, 0), (0, 3), (9,)):
            yield case(name, (shape,), 0, dtypes=SINGLE)
    yield case("prod", ((2, 3),))
    yield case("prod", ((2, 3),), 1, keepdim=True, dtypes=SINGLE)


def sorting():
    for name in ("sort", "argsort"):
        for descending in (False, True):
            options = {"descending": descending, "stable": True}
            yield case(name, ((3, 37),), **options)
            yield case(name, ((19, 2),), dim=0, dtypes=FLOATS, special=True, **options)
        for shape in ((), (1, 4), (3, 0), (0, 3)):
            yield case(name, (shape,), 0, dtypes=SINGLE)
    # PyTorch leaves the order of ties open here.
    distinct = np.random.default_rng(0).permutation(35).reshape(5, 7).astype(np.float32)
    yield case("topk", (distinct,), 3, dtypes=SINGLE)
    yield case("topk", (distinct,), 5, 0, largest=False, dtypes=SINGLE)
    yield case("topk", (distinct,), 0, dtypes=SINGLE)
    yield case("topk", ((),), 1, dtypes=SINGLE)
    yield Case("topk", lambda xp, x: x.topk(4).values, ((3, 19),), NUMBERS, special=True)


CASES = [*reductions(), *running(), *sorting()]
