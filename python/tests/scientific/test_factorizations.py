"""Blocked factorisations beside NumPy, at sizes around each block."""

import numpy as np
import pytest

import gradfuse as gf


def normal(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape)


def well_conditioned(*shape):
    """Its large elements are off the diagonal, so that elimination has to swap rows."""
    n = shape[-1]
    return normal(*shape, n) + 4 * n**0.5 * np.roll(np.eye(n), 3, 0)


def close(found, expected):
    precision = 1e-12 if found.dtype == gf.float64 else 3e-5
    np.testing.assert_allclose(found.numpy(), expected, 0, precision * np.abs(expected).max())


@pytest.mark.parametrize("dtype", [gf.float32, gf.float64])
@pytest.mark.parametrize(
    ("shape", "columns"),
    [((1,), 1), ((5, 7), 2), ((2, 17), 9), ((48,), 1), ((49,), 33), ((3, 145), 70), ((300,), 3)],
)
@pytest.mark.parametrize("way", [lambda f: f, gf.compile])
def test_results_and_gradients_are_those_of_numpy(way, shape, columns, dtype):
    def results(a, b, square):
        solved, pull_back = gf.vjp(gf.linalg.solve, a, b)
        lower = gf.linalg.cholesky(square)
        upper = gf.linalg.solve_triangular(gf.transpose(lower, -1, -2), b, upper=True)
        return solved, *pull_back(b), lower, upper, *gf.linalg.slogdet(a)

    a, b = well_conditioned(*shape), normal(*shape, columns)
    square = a @ a.mT
    x, y, lower = np.linalg.solve(a, b), np.linalg.solve(a.mT, b), np.linalg.cholesky(square)
    expected = x, -y @ x.mT, y, lower, np.linalg.solve(lower.mT, b), *np.linalg.slogdet(a)
    unread = np.where(np.tri(shape[-1], dtype=bool), square, np.nan)
    found = way(results)(*(gf.tensor(each).to(dtype) for each in (a, b, unread)))
    for each, wanted in zip(found, expected, strict=True):
        close(each, wanted)


@pytest.mark.parametrize(("n", "row"), [(5, 2), (60, 51), (200, 0), (200, 117)])
def test_a_failure_names_its_row(n, row):
    a = np.eye(n) + 0.01 / n
    a[row, :] = a[:, row] = 0
    with pytest.raises(gf.LinAlgError, match=f"pivot {row + 1} is zero"):
        gf.linalg.inv(gf.tensor(a))
    factor, info = gf.linalg.cholesky_ex(gf.tensor(a))
    assert info.item() == row + 1
    assert np.isnan(factor.numpy()[row:]).all()
    assert np.isfinite(factor.numpy()[:row]).all()


def test_the_number_of_threads_changes_no_bit():
    a = gf.tensor(well_conditioned(400))
    before, runs = gf.get_num_threads(), []
    try:
        for threads in (1, 3):
            gf.set_num_threads(threads)
            runs.append([gf.linalg.inv(a).numpy(), gf.linalg.cholesky(a @ a.T).numpy()])
    finally:
        gf.set_num_threads(before)
    np.testing.assert_array_equal(*runs)


def test_right_hand_sides_examples_steps_and_gradients_share_one_factorisation():
    def f(a, b):
        mapped = gf.vmap(lambda column: gf.linalg.solve(a, column), 1, 1)(b)
        last = gf.scan(lambda x, _: (gf.linalg.solve(a, x), None), b, length=5)[0]
        return (mapped * last).sum() + gf.linalg.slogdet(a)[1]

    a, b = gf.tensor(well_conditioned(40)), gf.tensor(normal(40, 6))
    graph = gf.compile(gf.grad(f)).explain(a, b).graph
    assert [line[:1] for line in graph.splitlines() if " = lu " in line] == ["%"]
    gf.check_grads(f, (a[:9, :9] + 9 * gf.eye(9), b[:9]), order=2)


@pytest.mark.parametrize("columns", [1, 3, 4, 18, 31, 130])
@pytest.mark.parametrize("rows", [5, 19, 32, 601])
@pytest.mark.parametrize("dtype", [gf.float32, gf.float64])
def test_products_with_vectors_at_any_row_length(rows, columns, dtype):
    a, x, y = normal(rows, columns), normal(columns), normal(rows)
    f = gf.compile(lambda a, x, y: (gf.tanh(a @ x / 8), y @ a + x))
    right, left = f(*(gf.tensor(each).to(dtype) for each in (a, x, y)))
    close(right, np.tanh(a @ x / 8))
    close(left, y @ a + x)
