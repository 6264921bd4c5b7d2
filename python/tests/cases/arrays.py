"""Rearranging, searching and order statistics."""

import numpy as np

import gradfuse as gf

from .base import DOUBLE, SINGLE, WIDE, Case, case, each, of

CUBE, ROWS = ((2, 3, 4),), ((3, 7),)
INDEX = np.array([[0, 2, 2, 1, 0, 2, 0], [2, 2, 0, 1, 0, 0, 0]])


def apart(xp, x):
    """No two are equal, since which of several gets the gradient is a matter of convention."""
    return x + xp.arange(x.numel()).reshape(x.shape).to(x.dtype) / 1024


def rearranging():
    for name in ("hstack", "vstack"):
        yield of(name, lambda f, _, a, b: f([a, b]), (3,), (3,), dtypes=SINGLE)
        yield of(name, lambda f, _, a, b: f([a, b]), (2, 3), (2, 3), dtypes=SINGLE)
    yield from each("block_diag broadcast_tensors", ((2, 1), (3,), ()), dtypes=SINGLE)
    yield from each("chunk tensor_split", ROWS, 3, 1, dtypes=SINGLE)
    yield from each("ravel atleast_1d atleast_2d", ((),), dtypes=SINGLE)
    for name, inputs, *args in (
        ("broadcast_to", ((3, 1),), (2, 3, 4)),
        ("tile", CUBE, (2, 3)),
        ("movedim", CUBE, (0, -1), (1, 0)),
        ("unflatten", CUBE, -1, (2, -1)),
        *(("rot90", CUBE, turns, (2, 0)) for turns in (-1, 1, 2)),
        ("diag_embed", ROWS, -1, 0, 2),
        ("diff", ROWS, 2),
    ):
        yield case(name, inputs, *args, dtypes=SINGLE)
    yield of("diff", lambda f, _, x, y: f(x, 1, 0, y, y), (3, 2), (1, 2))
    for indexing in ("ij", "xy"):
        yield case("meshgrid", ((2,), (3,), (4,)), dtypes=SINGLE, indexing=indexing)
    yield Case("logspace", lambda xp: xp.logspace(-1, 2, 5, 3, dtype=xp.float64), (), SINGLE)


def sized(name, theirs, size, *inputs, **options):
    """Where gradfuse takes a `size` that PyTorch finds by itself."""

    def call(xp, *x):
        return getattr(gf, name)(*x, size=size, **options) if xp is gf else theirs(xp, *x)

    return Case(name, call, inputs, SINGLE)


def searching():
    for right in (False, True):
        yield of(
            "searchsorted",
            lambda f, _, a, b, r=right: f(a.sort().values.contiguous(), b.contiguous(), right=r),
            (3, 7),
            (3, 4),
        )
        yield of(
            "bucketize",
            lambda f, _, a, b, r=right: f(a.contiguous(), b.sort().values, right=r),
            (3, 4),
            (8,),
        )
    yield case("isin", ((3, 7), (9,)), dtypes=("int32", *SINGLE))
    yield case("count_nonzero", CUBE, (0, 2))
    yield sized("nonzero", lambda xp, x: xp.nonzero_static(x, size=9), 9, INDEX)
    options = {"return_inverse": True, "return_counts": True}
    yield sized("unique", lambda xp, x: xp.unique(x, **options), 3, INDEX, **options)
    yield sized("unique", lambda xp, x: xp.unique(x, dim=1, **options), 5, INDEX, dim=1, **options)
    yield sized("bincount", lambda xp, x: xp.bincount(x, minlength=5), 5, INDEX[0])
    yield case("take", (*ROWS, INDEX - 1), dtypes=SINGLE)
    yield case("take_along_dim", (*ROWS, INDEX[:1]), 1, dtypes=SINGLE)
    yield of("narrow", lambda f, _, x, start: f(x, 1, start, 3), *ROWS, np.array(-5), dtypes=SINGLE)
    yield of("index_copy", lambda f, _, x, i, y: f(x, 0, i, y), *ROWS, np.array([2, 0]), (2, 7))
    yield of("index_fill", lambda f, _, x, i: f(x, 1, i, 2.5), *ROWS, np.array([2, -1]))
    for how in ("sum", "prod", "mean", "amax", "amin"):
        for own in (False, True):
            yield of(
                "scatter_reduce",
                lambda f, xp, x, i, y, how=how, own=own: f(
                    x + 0.1, 1, i, apart(xp, y) + 0.2, how, include_self=own
                ),
                (2, 4),
                INDEX,
                (2, 7),
                dtypes=DOUBLE,
            )


def statistics():
    for name in ("max", "min", "median", "cummax", "cummin"):
        yield of(name, lambda f, xp, x: f(apart(xp, x), 1), *ROWS)
        yield of(name, lambda f, _, x: f(x, 0)[0], (5, 6), dtypes=SINGLE, special=True)
    yield from each("cummax cummin max min", ROWS, 1, dtypes=("bool", "int8"))
    yield case("median", ((3, 4),), dtypes=WIDE)
    yield of("kthvalue", lambda f, xp, x: f(apart(xp, x), 2, 1, True), *ROWS)
    for how in ("linear", "lower", "higher", "midpoint", "nearest"):
        yield of(
            "quantile",
            lambda f, xp, x, how=how: f(apart(xp, x), 0.3, 1, interpolation=how),
            *ROWS,
            dtypes=DOUBLE,
        )
    for name in ("quantile", "nanquantile"):
        yield of(
            name,
            lambda f, xp, x: f(
                xp.where(x > 2.5, np.nan, x), xp.linspace(0, 1, 3, dtype=x.dtype), 1, True
            ).nan_to_num(9.0),
            *ROWS,
            gradient=False,
        )
    yield from each("logcumsumexp nansum nanmean", ROWS, 1)
    yield from each("nansum nanmean", ROWS, 1, special=True)
    yield case("trapezoid", ((3, 7), (7,)), dtypes=DOUBLE)
    yield case("trapezoid", ROWS, dtypes=SINGLE, dx=0.5, dim=0)
    yield from each("cov corrcoef", ROWS)
    yield of("cov", lambda f, _, x, w: f(x, correction=2, aweights=w.abs() + 1), (3, 7), (7,))


CASES = [*rearranging(), *searching(), *statistics()]
