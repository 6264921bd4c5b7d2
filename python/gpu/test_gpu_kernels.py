"""Each way in which a kernel shares out its work, at sizes that leave some threads idle."""

import mpmath
import numpy as np
import pytest
from on_gpu import assert_follows_the_cpu, assert_same, values

import gradfuse as gf


@pytest.mark.parametrize("shape", [(300, 7), (37, 100), (3, 2500), (2, 40_000), (9, 3, 45)])
@pytest.mark.parametrize("dtype", [gf.float32, gf.float64, gf.int32, gf.uint8])
def test_reductions_along_and_across_rows(shape, dtype):
    def reductions(x):
        rows = x - x.amax(-1, keepdim=True)
        return rows, x.sum(-1), x.amin(0), x.sum(), x.transpose(0, -1).sum(-1), (x > 1).any(-1)

    assert_follows_the_cpu(reductions, (4 * gf.rand(shape)).to(dtype))


def test_a_layer_norm_and_its_gradient_take_several_passes():
    def loss(x, w):
        return (gf.softmax(gf.layer_norm(x, 2100, weight=w), -1) * x).sum()

    assert_follows_the_cpu(gf.grad(loss, (0, 1)), gf.randn(5, 2100), gf.randn(2100), tolerance=2e-5)


@pytest.mark.parametrize(("shape", "axis"), [((5, 333), 1), ((333, 5), 0), ((40_001,), 0)])
def test_scans(shape, axis):
    def scans(x):
        return x.cumsum(axis), (x > 0).cumsum(axis), (1 + x / 1000).cumprod(axis)

    assert_follows_the_cpu(scans, gf.randn(shape))


@pytest.mark.parametrize("length", [1, 63, 64, 65, 200, 1025])
@pytest.mark.parametrize("dtype", [gf.float32, gf.int8, gf.uint64])
def test_sorts_are_stable(length, dtype):
    x = gf.randint(20, (3, length)).to(dtype)
    if dtype == gf.float32:
        x = gf.where(x == 3, gf.nan, gf.where(x == 4, -0.0, x))

    def sorts(x):
        return gf.argsort(x), gf.argsort(x, descending=True), gf.topk(x, 1 + length // 9).indices

    assert_follows_the_cpu(sorts, x, tolerance=0)


@pytest.mark.parametrize(("slots", "count"), [(50, 30), (50, 700), (3, 5000)])
def test_scatters_with_equal_indices(slots, count):
    def scatters(table, index, rows):
        return table.index_add(0, index, rows), gf.index_put(table, (index,), rows)

    arguments = gf.randn(slots, 5), gf.randint(slots, (count,)), gf.randn(count, 5)
    assert_follows_the_cpu(scatters, *arguments, tolerance=1e-5)


@pytest.mark.parametrize(
    "sizes", [(70, 45, 83), (5, 9, 4), (20, 1100, 30), (3, 1100, 4), (64, 64, 64)]
)
@pytest.mark.parametrize(
    ("dtype", "tolerance"),
    [
        (gf.float32, 2e-6),
        (gf.float64, 1e-13),
        (gf.float16, 2e-3),
        (gf.bfloat16, 1e-2),
        (gf.int32, 0),
    ],
)
def test_products_in_any_layout(sizes, dtype, tolerance):
    rows, depth, columns = sizes

    def products(a, b, c, d):
        return gf.relu(a @ b + b[:1]), c.mT @ d.T

    shapes = (rows, depth), (depth, columns), (2, depth, rows), (columns, depth)
    operands = [(3 * gf.randn(shape)).to(dtype) for shape in shapes]
    assert_follows_the_cpu(products, *operands, tolerance=tolerance)


def test_a_product_with_large_tiles(gpu):
    a, b = gf.randn(64, 130, 9), gf.randn(64, 9, 65)
    assert_same(a.to(gpu) @ b.to(gpu), a @ b, 2e-6)


@pytest.mark.parametrize(("dtype", "tolerance"), [(gf.float32, 1e-5), (gf.bfloat16, 2e-2)])
@pytest.mark.parametrize(("stride", "groups"), [(1, 1), (2, 2), (2, 16)])
def test_convolutions_and_their_gradients(stride, groups, dtype, tolerance):
    def loss(x, w):
        return gf.conv2d(x, w, stride=stride, padding=1, groups=groups).square().sum()

    x, w = gf.randn(2, 16, 7, 6).to(dtype), gf.randn(16, 16 // groups, 3, 3).to(dtype)
    assert_follows_the_cpu(gf.grad(loss, (0, 1)), x, w, tolerance=tolerance)


def test_attention_and_its_gradients():
    def loss(q, k, v):
        return gf.scaled_dot_product_attention(q, k, v, is_causal=True).square().sum()

    arguments = [gf.randn(1, 2, 70, 16) for _ in range(3)]
    assert_follows_the_cpu(gf.grad(loss, (0, 1, 2)), *arguments, tolerance=1e-5)


@pytest.mark.parametrize("name", ["sin", "cos", "tan"])
def test_huge_angles_are_within_four_ulp(name, gpu):
    rng = np.random.default_rng(0)
    x = np.ldexp(rng.uniform(-1, 1, 4000), rng.integers(20, 1025, 4000))
    # The first is the double that is nearest to a multiple of a quarter turn.
    x[:4] = np.ldexp(6381956970095103.0, 797), np.inf, -np.inf, np.nan
    found = values(getattr(gf, name)(gf.tensor(x, device=gpu)))
    assert np.isnan(found[1:4]).all()
    finite = np.isfinite(x)
    with mpmath.workprec(1200):
        wanted = [float(getattr(mpmath, name)(each)) for each in x[finite]]
    np.testing.assert_array_max_ulp(found[finite], wanted, 4)


def test_remainders_of_huge_quotients_are_exact():
    rng = np.random.default_rng(0)
    a, b = np.ldexp(rng.uniform(-1, 1, (2, 3000)), rng.integers(-1074, 1025, (2, 3000)))
    a[:4], b[:4] = (np.inf, 1, 1, np.nan), (1, np.inf, 0, 1)
    assert_follows_the_cpu(gf.remainder, gf.tensor(a), gf.tensor(b), tolerance=0)


def test_elementwise_functions_have_the_bits_of_the_cpu(gpu):
    x = 5 * gf.randn(1000)
    for function in (gf.sqrt, gf.reciprocal, gf.floor, lambda x: x.to(gf.float16), gf.square):
        assert_same(function(x.to(gpu)), function(x))


def test_small_factorisations_run_in_lanes_and_large_ones_on_the_cpu(gpu):
    def names(side):
        a, b = gf.randn(50, side, side, dtype=gf.float64), gf.ones(50, side, 1, dtype=gf.float64)
        assert_follows_the_cpu(gf.linalg.solve, a, b, tolerance=1e-9)
        kernels = gf.compile(gf.linalg.solve).explain(a.to(gpu), b.to(gpu)).kernels
        return {kernel.operations[0].split(":")[0] for kernel in kernels}

    assert names(4) == {"lanes"}
    assert names(20) == {"on the CPU"}


def test_explain_says_that_a_large_eigenproblem_runs_on_the_cpu(gpu):
    a = gf.randn(20, 20)
    assert_follows_the_cpu(lambda a: gf.linalg.eigvalsh(a + a.T), a, tolerance=1e-5)
    assert "on the CPU: " in str(gf.compile(gf.linalg.eigvalsh).explain(a.to(gpu)))


def test_a_kernel_may_have_more_arguments_than_the_driver_takes(gpu):
    def total(*parts):
        return sum(parts[1:], parts[0])

    wholes = [gf.rand(3, 3 + i % 5, 3 + i % 7, 3 + i % 4, 3, 3, 3) for i in range(90)]
    corner = (slice(2),) * 7
    found = gf.compile(total)(*(whole.to(gpu)[corner] for whole in wholes))
    assert_same(found, total(*(whole[corner] for whole in wholes)))
