"""Both ways to decompose a matrix: generated code up to 8 by 8, and LAPACK beyond."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gradfuse as gf


def drawn(*shape, dtype="float64"):
    rng = np.random.default_rng(1)
    values = rng.normal(size=shape)
    return (values + 1j * rng.normal(size=shape) if "complex" in dtype else values).astype(dtype)


def hard_matrices(rows, columns, dtype):
    """Random ones, and those of low rank, with equal values, graded, huge, tiny and zero."""
    plain = drawn(200, rows, columns, dtype=dtype)
    limits = np.finfo(dtype)
    graded = plain * 10.0 ** -np.arange(columns, dtype=limits.dtype)
    ones, eye = np.ones_like(plain[:1]), np.eye(rows, columns, dtype=dtype)[None]
    low_rank = plain[:, :, :1] * plain[:, :1, :]
    extremes = [plain[:5] * (limits.max / 1000), plain[:5] * (limits.tiny * 1e4)]
    return np.concatenate(
        [plain, graded, low_rank, ones, eye, eye + plain * limits.eps, 0 * eye, *extremes]
    )


def assert_near(found, wanted, like):
    """Within a few roundings of the largest element of each matrix."""
    size = abs(like).max((-2, -1), keepdims=True) if like.ndim > 1 else 1
    assert (abs(found - wanted) <= 60 * np.finfo(like.dtype).eps * size).all()


def assert_orthonormal(columns):
    gram = columns.mT.conj() @ columns
    assert_near(gram, np.eye(columns.shape[-1]), np.ones(1, columns.dtype))


KINDS = [
    (1, "float64"),
    (2, "float32"),
    (3, "float32"),
    (3, "float64"),
    (6, "float64"),
    (8, "float32"),
    (9, "float64"),
    (3, "complex64"),
]


@pytest.mark.parametrize(("n", "dtype"), KINDS)
def test_eigh_reads_one_triangle_and_gives_its_factors(n, dtype):
    a = hard_matrices(n, n, dtype)
    a = a + a.mT.conj()
    values, vectors = (x.numpy() for x in gf.linalg.eigh(gf.tensor(a + np.triu(a, 1))))
    assert_orthonormal(vectors)
    assert_near(a @ vectors, vectors * values[:, None], a)
    assert (np.diff(values) >= 0).all()
    assert_near(gf.linalg.eigvalsh(gf.tensor(a)).numpy()[:, None], values[:, None], a)


@pytest.mark.parametrize(("n", "dtype"), KINDS)
@pytest.mark.parametrize("fewer", [0, 1, -1])
def test_svd_and_qr_give_their_factors(n, dtype, fewer):
    a = hard_matrices(max(n - max(fewer, 0), 1), max(n + min(fewer, 0), 1), dtype)
    left, values, right = (x.numpy() for x in gf.linalg.svd(gf.tensor(a)))
    rank = values.shape[-1]
    assert_near(left[..., :rank] * values[:, None] @ right[:, :rank], a, a)
    assert (np.diff(values) <= 0).all() and (values >= 0).all()
    q, r = (x.numpy() for x in gf.linalg.qr(gf.tensor(a), "complete"))
    assert_near(q @ r, a, a)
    assert (np.tril(r, -1) == 0).all()
    for basis in (left, right, q):
        assert_orthonormal(basis)


@pytest.mark.parametrize("n", [3, 12])
@pytest.mark.parametrize("name", ["eigvalsh", "eigvals", "svdvals", "pinv", "matrix_exp"])
def test_a_matrix_that_is_not_finite_spoils_only_its_own_result(name, n):
    a = drawn(3, n, n)
    a[0, -1, 0], a[2, 0, 0] = np.nan, np.inf
    found = getattr(gf.linalg, name)(gf.tensor(a)).numpy()
    assert [np.isnan(each).any() for each in found] == [True, False, True]


@pytest.mark.parametrize("n", [3, 10])
def test_a_function_of_equal_values_has_a_gradient(n):
    eye = gf.eye(n, dtype=gf.float64)
    both = gf.compile(gf.linalg.eigh)
    for values in (
        gf.linalg.eigvalsh,
        gf.linalg.svdvals,
        lambda a: both(a)[0],
        lambda a: gf.linalg.svd(a).S,
    ):
        gradient = gf.grad(lambda a, values=values: (values(a) ** 3).sum())
        for way in (gradient, gf.compile(gradient)):
            np.testing.assert_allclose(way(eye).numpy(), 3 * np.eye(n), atol=1e-13)
    gf.check_grads(gf.linalg.pinv, [eye], 2)


def test_lapack_serves_vmap_symbolic_sizes_and_higher_orders():
    def spectra(a):
        null_space = gf.linalg.svd(a).U[:, 9:]
        return gf.linalg.eigvalsh(a.T @ a), null_space @ null_space.T, gf.linalg.qr(a).R ** 2

    mapped = gf.compile(gf.vmap(spectra), dynamic=True, fullgraph=True)
    for rows in (11, 12):
        gf.check_grads(mapped, [gf.tensor(drawn(2, rows, 9))], 2, rtol=1e-4)


def test_threads_change_no_bit_of_a_large_result():
    a, before = gf.tensor(drawn(400, 400)), gf.get_num_threads()

    def results(_=None):
        return [x.numpy().tobytes() for x in (*gf.linalg.eigh(a), *gf.linalg.svd(a))]

    gf.set_num_threads(1)
    try:
        alone = results()
    finally:
        gf.set_num_threads(before)
    with ThreadPoolExecutor(3) as pool:
        assert [results(), *pool.map(results, range(3))] == [alone] * 4
    values, vectors = (x.numpy() for x in gf.linalg.eigh(a + a.T))
    np.testing.assert_allclose(vectors * values @ vectors.T, (a + a.T).numpy(), atol=1e-11)
    left, values, right = (x.numpy() for x in gf.linalg.svd(a))
    np.testing.assert_allclose(left * values @ right, a.numpy(), atol=1e-11)


def test_an_export_names_what_it_cannot_hold():
    with pytest.raises(gf.Error, match="LAPACK's eigh"):
        gf.export_program(gf.linalg.eigh, (gf.eye(9),))


def test_one_singular_matrix_fails_no_other():
    a = gf.stack([gf.eye(2) * 2, gf.ones(2, 2)])
    result, info = gf.linalg.solve_ex(a, gf.ones(2, 2))
    assert (result[0].tolist(), info.tolist()) == ([0.5, 0.5], [0, 2])


def test_a_small_determinant_has_a_gradient_where_it_is_zero():
    assert gf.grad(gf.linalg.det)(gf.tensor([[1.0, 2], [2, 4]])).tolist() == [[4, -2], [-2, 1]]


def test_least_squares_of_low_rank_takes_the_shortest_solution():
    a, b = drawn(20, 2) @ drawn(2, 4), drawn(20)
    found = gf.linalg.lstsq(gf.tensor(a), gf.tensor(b))
    np.testing.assert_allclose(found.solution.numpy(), np.linalg.lstsq(a, b)[0], 1e-9)
    assert found.rank.item() == 2


def test_each_matrix_of_a_batch_gets_the_squarings_that_it_needs():
    angles = np.array([1e-3, 1, 500])
    turns = gf.linalg.matrix_exp(gf.tensor(angles[:, None, None] * [[0, -1], [1, 0]])).numpy()
    np.testing.assert_allclose(
        turns[:, :, 0], np.stack([np.cos(angles), np.sin(angles)], 1), atol=1e-12
    )


@pytest.mark.parametrize(("dtype", "large"), [(gf.float32, 1e5), (gf.float64, 1e8)])
def test_a_determinant_keeps_its_digits_beside_one_dominant_direction(dtype, large):
    for n in (2, 3):
        found = gf.linalg.det(gf.eye(n, dtype=dtype) + large)
        assert found.item() == pytest.approx(n * large + 1, 1e-6)
    assert gf.linalg.det(gf.full((2, 2), 1e20)).item() == 0
    for sizes in ([1e200, 1e200, 1e-200], [1e-200, 1e-200, 1e200, 1e200]):
        found = gf.linalg.det(gf.diag(gf.tensor(sizes, dtype=gf.float64)))
        assert found.item() == pytest.approx(1e200 if len(sizes) == 3 else 1)
    assert gf.linalg.det(gf.diag(gf.arange(1.0, 11.0))).item() == 3628800


def test_a_matrix_that_is_not_finite_has_no_rank():
    matrices = gf.stack([gf.eye(3), gf.full((3, 3), np.nan)])
    assert gf.linalg.matrix_rank(matrices).tolist() == [3, -1]
    assert gf.linalg.lstsq(matrices, gf.ones(2, 3)).rank.tolist() == [3, -1]


def test_an_exponential_keeps_slow_rates_and_small_results():
    rates = gf.tensor([-1e8, -1, -50, 1e-3, 3])
    found = gf.linalg.matrix_exp(gf.diag(rates)).diagonal()
    np.testing.assert_allclose(found.numpy(), np.exp(rates.numpy()), 2e-5)


@pytest.mark.parametrize("backend", gf.compiler.list_backends(exclude_tags=()))
def test_every_backend_passes_complex_numbers_to_lapack(backend):
    f = gf.compile(lambda a: gf.linalg.eigvals(a).sum(-1), backend=backend)
    for n in (2, 3, 4):
        a = gf.randn(n, 3, 3)
        found = f(a)
        assert found.shape == (n,)
        assert backend == "meta" or gf.allclose(found.real, a.diagonal(0, 1, 2).sum(-1), atol=1e-5)
