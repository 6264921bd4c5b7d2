"""Algebra on small tensors runs on scalars, as one kernel, and gives what eager operations do."""

import numpy as np
import pytest

import gradfuse as gf


def normal(*shape):
    return gf.randn(shape, dtype=gf.float64, generator=gf.Generator(sum(shape)))


def rotation(angle):
    c, s, zero = gf.cos(angle), gf.sin(angle), gf.zeros_like(angle)
    return gf.stack([c, s, zero, -s, c, zero, zero, zero, zero + 1]).reshape(3, 3)


def reach(x):
    point = x[3:]
    for i in range(3):
        point = rotation(x[i]) @ gf.linalg.cross(point, x[:3]) + point.sum() * x[3:]
    return point


def newton_step(x):
    a = gf.outer(x[:3], x[3:]) + rotation(x[0]) * 2
    square = a @ a.T + gf.eye(3, dtype=x.dtype)
    lower = gf.linalg.cholesky(square)
    return gf.linalg.solve(a, x[:3, None]) + gf.linalg.solve_triangular(lower, a, upper=False)


def shuffled(x):
    i = (x[0] > 0).to(gf.int64)
    table = gf.index_put(rotation(x[1]), (i, slice(1, None)), x[4:])
    return reach(gf.amax(table @ table[i]) + table[2, 1 - i] * gf.flip(x, 0))


@pytest.mark.parametrize("dtype", [gf.float32, gf.float64])
@pytest.mark.parametrize("examples", [5, 64, 203])
@pytest.mark.parametrize("f", [reach, gf.jacfwd(reach), gf.jacrev(newton_step), shuffled])
def test_a_batch_of_small_problems_is_one_kernel(f, examples, dtype):
    xs = normal(examples, 6).to(dtype)
    expected = gf.vmap(f)(xs).numpy()
    precision = 1e-10 if dtype == gf.float64 else 2e-3
    scale = np.abs(expected).reshape(examples, -1).max(1).reshape(-1, *[1] * (expected.ndim - 1))
    for dynamic in (False, True):
        compiled = gf.compile(gf.vmap(f), fullgraph=True)
        if dynamic:
            compiled(xs[1:])
        np.testing.assert_allclose(compiled(xs).numpy() / scale, expected / scale, 0, precision)
        large = [k for k in compiled.explain(xs).kernels if k.bytes > 4 * examples * 6]
        assert examples < 64 or len(large) == 1


def test_zeros_of_constants_keep_their_nans_and_signs():
    xs = normal(64, 6).numpy().copy()
    xs[0, 3], xs[1, 1], xs[2, 3:], xs[3] = np.inf, np.nan, -0.0, -0.0
    for f in (reach, gf.jacfwd(reach)):
        expected = gf.vmap(f)(gf.tensor(xs)).numpy()
        found = gf.compile(gf.vmap(f))(gf.tensor(xs)).numpy()
        np.testing.assert_allclose(found, expected, 1e-9, 1e-12)
        assert (np.signbit(found) == np.signbit(expected))[expected == 0].all()
        assert np.isnan(expected).any()


def test_lookups_and_solves_raise_as_they_do_eagerly():
    def f(table, rows):
        return gf.vmap(lambda x: gf.linalg.solve(rotation(x[0]) * x[1], reach(x)))(table[rows])

    table, compiled = normal(50, 6), gf.compile(f)
    rows = gf.arange(101) % 50
    assert len(compiled.explain(table, rows).kernels) <= 2
    np.testing.assert_allclose(compiled(table, rows).numpy(), f(table, rows).numpy(), 1e-8)
    with pytest.raises(gf.IndexError, match=r"in \[-50, 50\), but got 1000000"):
        compiled(table, gf.index_put(rows, (100,), 10**6))
    with pytest.raises(gf.LinAlgError, match="pivot 1 is zero"):
        compiled(gf.index_put(table, (7, 1), 0), rows)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n", [5, 6, 12, 63, -2, -7])
def test_whole_powers_round_once(n, dtype):
    x = np.random.default_rng(0).uniform(-2, 2, 1000).astype(dtype)
    info = np.finfo(dtype)
    x[:8] = 0, -0.0, np.inf, -np.inf, np.nan, info.max, -info.tiny, -1
    with np.errstate(all="ignore"):
        expected = (x.astype(np.longdouble) ** n).astype(dtype)
    found = gf.compile(lambda x: x**n)(gf.tensor(x)).numpy()
    np.testing.assert_allclose(found, expected, 4 * info.eps, 4 * info.smallest_subnormal * abs(n))
    assert (np.signbit(found) == np.signbit(expected))[~np.isnan(x)].all()
