import numpy as np

from .base import FLOATS, NUMBERS, SINGLE, Case, case, method, named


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
    yield case("unbind", block, -1)
    for sizes in (2, 9, [1, 0, 4], [5]):
        yield case("split", ((2, 5),), sizes, -1, dtypes=("bool", *SINGLE))
    yield case("split", ((0, 2),), 3, dtypes=SINGLE)
    yield case("flip", ((3, 1, 19),), (0, -1))
    yield case("flip", ((2, 0),), (1,), dtypes=SINGLE)
    yield case("flip", ((),), (0,), dtypes=SINGLE)
    yield case("diagonal", ((4, 3),))
    for offset in (1, -2, 4, 9):
        yield case("diagonal", ((5, 2, 3),), offset, -1, 0, dtypes=SINGLE)


def assembly():
    for name in ("concat", "stack"):
        for shapes, dim in (
            (((2, 3), (2, 3)), 0),
            (((3, 19),) * 3, -1),
            (((0, 2), (0, 2)), 1),
            (((1,),), 0),
        ):
            yield Case(name, lambda xp, *parts, n=name, d=dim: getattr(xp, n)(parts, d), shapes)
    mixed = ((2, 1, 3), (2, 0, 3), np.ones((2, 4, 3), np.int32))
    yield Case("concat", lambda xp, *parts: xp.concat(parts, -2), mixed, special=True)
    yield Case("stack", lambda xp, *parts: xp.stack(parts), ((), ()), SINGLE)
    yield case("pad", ((2, 3, 5),), (1, 2, 0, 3), value=1)
    for shape, widths in (((3, 5), (-1, 2, 1, -2)), ((0, 2), (1, 0, 2, 1)), ((4,), (-1, -3))):
        yield case("pad", (shape,), widths, dtypes=SINGLE)
    for mode in ("reflect", "replicate", "circular"):
        yield case("pad", ((2, 3, 5),), (4, 1, 0, 2), mode, dtypes=NUMBERS)
        yield case("pad", ((1, 2, 5),), (-1, 2), mode, dtypes=SINGLE, special=True)
        yield case("pad", ((0, 2, 5),), (1, 2), mode, dtypes=SINGLE)
    yield case("roll", ((3, 5),), 4)
    yield case("roll", ((3, 1, 5),), (-7, 1, 3), (-1, 1, 0), dtypes=SINGLE)
    yield case("roll", ((2, 0),), 1, 1, dtypes=SINGLE)
    yield case("repeat_interleave", ((2, 3),), 2)
    for shape, times, dim in (((2, 3), 3, -2), ((), 2, None), ((2, 3), 0, 1)):
        yield case("repeat_interleave", (shape,), times, dim, dtypes=SINGLE)
    for name in ("tril", "triu"):
        yield case(name, ((2, 3, 5),))
        for shape, diagonal in (((5, 4), 1), ((5, 4), -2), ((0, 3), 0)):
            yield case(name, (shape,), diagonal, dtypes=SINGLE, special=True)
    yield case("diag", ((3,),))
    for shape, diagonal in (((3,), 2), ((3,), -1), ((0,), 1), ((3, 4), 1), ((1,), 0)):
        yield case("diag", (shape,), diagonal, dtypes=SINGLE)


def indexing():
    index = np.array([[2, 0], [2, 2]])
    yield Case("gather", lambda xp, x, i: xp.gather(x, -1, i), ((3, 3), index))
    yield Case("index_select", lambda xp, x, i: xp.index_select(x, 0, i), ((3, 5), index[1]))
    yield Case("embedding", named("embedding"), (index, (3, 5)))
    for source in ((2, 2), (2, 3)):
        scatter = lambda xp, x, i, s: xp.scatter_add(x, 1, i, s.narrow(1, 0, 2))  # noqa: E731
        yield Case("scatter_add", scatter, ((source[1], 3), index, source))
    yield Case("index_add", lambda xp, x, i, s: x.index_add(0, i, s), ((3, 5), index[1], (2, 5)))
    yield case("embedding", (index, (3, 5)), padding_idx=-1, dtypes=FLOATS)
    yield case("one_hot", (index,), 4, dtypes=SINGLE)
    yield case("one_hot", (index[:0],), 1, dtypes=SINGLE)
    distinct = np.array([[2, 0], [1, 3]])
    yield Case("scatter", lambda xp, x, i, s: xp.scatter(x, -1, i, s), ((3, 4), distinct, (2, 2)))
    yield Case("scatter", lambda xp, x, i: x.scatter(0, i, 1), ((4, 2), distinct))
    yield Case(
        "scatter", lambda xp, x, i, s: x.scatter(0, i, s), ((4, 2), distinct[:0], (0, 2)), SINGLE
    )
    for rows, accumulate in ((index[0], False), (index[1], True), (-distinct[0], False)):
        put = lambda xp, x, i, s, a=accumulate: xp.index_put(x, (i,), s, a)  # noqa: E731
        yield Case("index_put", put, ((3, 5), rows, (5,)))
    yield Case(
        "index_put",
        lambda xp, x, i, j, s: x.index_put((i, j), s),
        ((3, 4, 2), index[0], distinct, ()),
        SINGLE,
    )
    for key in (np.s_[1:, ::2], np.s_[..., None, -3:9], np.s_[-1, 5:, 0], np.s_[:, [2, -1, 2], 1:]):
        yield Case("index", lambda xp, x, k=key: x[k], ((3, 4, 5),))
    yield Case("index", lambda xp, x, i, j: x[i, :, j], ((3, 4, 5), index, distinct[0]), SINGLE)


CASES = [*views(), *assembly(), *indexing()]
