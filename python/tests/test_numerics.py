"""Terms that count for nothing, cancellation, narrow dtypes and long sums."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gradfuse as gf

INF, NAN = np.inf, np.nan


def leaves(tree):
    return gf.tree.flatten(tree)[0]


@pytest.fixture(params=["eager", "compiled"])
def run(request):
    return gf.compile(fullgraph=True) if request.param == "compiled" else lambda f: f


@pytest.mark.parametrize("dtype", [gf.bfloat16, gf.float32, gf.float64])
@pytest.mark.parametrize("length", [3, 7, 1000, 100_003])
def test_a_constant_row_normalises_to_exactly_zero(run, dtype, length):
    def normalised(x):
        return [
            gf.layer_norm(x, length),
            gf.group_norm(x[:, None], 1),
            gf.batch_norm(x.T, None, None, training=True),
            gf.std(x, 1),
            gf.var(x, 1),
        ]

    x = gf.tensor([[1000.1], [-3e30], [0.1]], dtype=dtype) + gf.zeros(length, dtype=dtype)
    assert [result.any().item() for result in run(normalised)(x)] == [False] * 5


def test_running_statistics_whose_squares_do_not_fit(run):
    layer = gf.nn.BatchNorm1d(1, momentum=1.0)
    run(layer)(gf.tensor([[1.5e19], [-1.5e19]] * 50))
    assert_allclose(
        [layer.running_mean.item(), layer.running_var.item()], [0, 2.25e38 / 0.99], 1e-6
    )


@pytest.mark.parametrize("size", [1e-150, 1e130])
def test_a_float64_norm_under_a_gradient_of_its_own_size(run, size):
    x = gf.tensor([3 * size, 5 * size], dtype=gf.float64)
    assert_allclose(run(gf.grad(lambda x: gf.linalg.vector_norm(x) ** 2))(x), 2 * x, 1e-14)
    assert_allclose(run(gf.grad(lambda x: gf.std(x) ** 2))(x), [-2 * size, 2 * size], 1e-14)


def test_an_impossible_row_of_logsumexp_has_no_slope(run):
    def nested(x):
        return gf.logsumexp(gf.logsumexp(x, 1), 0)

    x = gf.tensor([[-INF, -INF], [1, 1]])
    assert run(lambda x: gf.logsumexp(x, 1))(x)[0].item() == -INF
    assert_allclose(run(gf.grad(nested))(x), [[0, 0], [0.5, 0.5]], 1e-6)
    assert_allclose(run(gf.jacfwd(nested))(x), [[0, 0], [0.5, 0.5]], 1e-6)
    assert gf.isfinite(run(gf.hessian(nested))(x)).all()


@pytest.mark.parametrize("junk", [-INF, INF, NAN])
@pytest.mark.parametrize("smoothing", [0, 0.1])
def test_an_ignored_row_may_hold_anything(run, junk, smoothing):
    def loss(logits, weight, labels):
        return gf.cross_entropy(logits, labels, weight, label_smoothing=smoothing)

    both = run(gf.value_and_grad(loss, argnums=(0, 1)))
    weight, labels = gf.tensor([1.0, 2.0]), gf.tensor([-100, 1])
    found = both(gf.tensor([[junk, junk], [1, 2]]), weight, labels)
    wanted = both(gf.tensor([[0.0, 0], [1, 2]]), weight, labels)
    for own, other in zip(leaves(found), leaves(wanted), strict=True):
        assert own.tolist() == other.tolist()


@pytest.mark.parametrize(
    ("loss", "x", "value", "slope"),
    [
        (
            lambda x: gf.cross_entropy(x, gf.tensor([[0, 0.5, 0.5]])),
            [[-INF, 0, 0]],
            np.log(2),
            [[0, 0, 0]],
        ),
        (
            lambda x: gf.nll_loss(x, gf.tensor([0, 1]), gf.tensor([0.0, 1])),
            [[-INF, 0], [0, -2]],
            2,
            [[0, 0], [0, -1]],
        ),
        (
            lambda x: gf.cross_entropy(x, gf.tensor([0, 1]), gf.tensor([0.0, 1])),
            [[-INF, NAN], [0, 0]],
            np.log(2),
            [[0, 0], [0.5, -0.5]],
        ),
        (
            lambda x: gf.cross_entropy(x, gf.tensor([[0.0, 0], [0, 2]])),
            [[-INF, -INF], [0, 0]],
            np.log(2),
            [[0, 0], [0.5, -0.5]],
        ),
        (
            lambda x: gf.mse_loss(x, gf.tensor([NAN, 1]), weight=gf.tensor([0.0, 1])),
            [5.0, 3],
            4,
            [0, 4],
        ),
        (
            lambda x: gf.binary_cross_entropy_with_logits(x, gf.tensor([1.0, 0])),
            [INF, -INF],
            0,
            [0, 0],
        ),
        (
            lambda x: gf.binary_cross_entropy_with_logits(x, gf.tensor([NAN, 1]), gf.arange(2.0)),
            [1.0, 0],
            np.log(2) / 2,
            [0, -0.25],
        ),
    ],
    ids=[
        "masked class",
        "class of no weight",
        "row of no weight",
        "row of no target",
        "missing target",
        "certainty",
        "missing label",
    ],
)
def test_a_term_of_no_weight_adds_nothing(run, loss, x, value, slope):
    found = run(gf.value_and_grad(loss))(gf.tensor(x))
    assert_allclose(found[0], value, 1e-6)
    assert_allclose(found[1], slope, 1e-6, 1e-7)


def test_the_curvature_of_softplus_is_accurate_in_both_tails(run):
    x = np.linspace(-19.9, 19.9, 1001)
    slope = gf.grad(lambda x: gf.softplus(x).sum())
    found = run(gf.grad(lambda x: slope(x).sum()))(gf.tensor(x, dtype=gf.float32))
    assert_allclose(found, 0.25 / np.cosh(x / 2) ** 2, 1e-5)


@pytest.mark.parametrize(
    ("dtype", "least", "end"),
    [(gf.float16, -24, 16), (gf.float32, -149, 128), (gf.float64, -1074, 1024)],
)
def test_log2_of_a_power_of_two_is_exact(run, dtype, least, end):
    exponents = np.arange(least, end)
    powers = gf.tensor(np.ldexp(1.0, exponents)).to(dtype)
    assert run(lambda x: gf.log2(x))(powers).tolist() == exponents.tolist()


def test_hypot_prefers_an_infinity_to_a_nan(run):
    a, b = gf.tensor([INF, NAN, NAN]), gf.tensor([NAN, -INF, 1])
    assert_allclose(run(lambda a, b: gf.hypot(a, b))(a, b), [INF, INF, NAN])


def test_hypot_of_integers_is_float32(run):
    found = run(lambda a, b: gf.hypot(a, b))(gf.tensor([5, -9]), gf.tensor(12))
    assert (found.dtype, found.tolist()) == (gf.float32, [13, 15])


@pytest.mark.parametrize("transform", [gf.jacrev, gf.jacfwd])
def test_the_derivatives_of_hypot_are_zero_at_the_origin(run, transform):
    def function(x):
        return gf.hypot(x[0], x[1])

    for _ in range(3):
        function = transform(function)
        assert not run(function)(gf.zeros(2)).any().item()


def test_hypot_has_derivatives_beyond_the_fourth(run):
    def function(x):
        return gf.hypot(x, 1)

    for _ in range(6):
        function = gf.grad(function)
    # sqrt(1 + x^2) = 1 + x^2 / 2 - x^4 / 8 + x^6 / 16 - ...
    assert_allclose(run(function)(gf.tensor(0.0, dtype=gf.float64)).item(), 720 / 16, 1e-12)


def test_activations_of_huge_values(run):
    x = gf.tensor([-1e30, 1e30])
    assert run(gf.grad(lambda x: gf.gelu(x, approximate="tanh").sum()))(x).tolist() == [0, 1]
    assert run(lambda x: gf.softplus(x, threshold=INF))(x).tolist() == [0, x[1].item()]


@pytest.mark.parametrize(
    ("function", "x", "cotangent"),
    [
        (lambda x: gf.cumprod(x, 0)[-1], [1 / 64, 1 / 64, 256, 256], 1),
        (gf.prod, [1 / 64, 1 / 64, 512, 256], 1 / 16),
        (lambda x: (1 / x)[0], [1 / 1024], 1 / 1024),
        (lambda x: (x**-2)[0], [1 / 128], 1 / 1024),
        (lambda x: gf.tan(x)[0], [1.5703125], 1 / 1024),
        (lambda x: gf.tanh(x)[0], [5.0], 1),
        (lambda x: gf.exp(x)[0], [-18.0], 8192),
        (lambda x: gf.atan2(x[0], x[1]), [2**-20, 2**-20], 1 / 1024),
    ],
    ids=["cumprod", "prod", "reciprocal", "pow", "tan", "tanh", "exp", "atan2"],
)
def test_a_float16_gradient_that_fits(run, function, x, cotangent):
    slope = run(gf.grad(lambda x: function(x) * cotangent))
    wanted = slope(gf.tensor(x, dtype=gf.float64))
    assert_allclose(slope(gf.tensor(x, dtype=gf.float16)), wanted, 2e-3)


def test_float16_beside_an_operand_that_it_does_not_hold(run):
    x = gf.tensor([2**-10], dtype=gf.float16)
    for scale in (gf.tensor(2.0**20), gf.tensor([2**20])):
        found = run(gf.mul)(x, scale)
        assert (found.dtype, found.tolist()) == (gf.float16, [1024])


@pytest.mark.parametrize(
    ("function", "bound", "wanted"),
    [
        (gf.gt, -5, [True] * 3),
        (gf.eq, 356, [False] * 3),
        (gf.maximum, -5, [0, 100, 255]),
        (gf.minimum, 300, [0, 100, 255]),
        (lambda x, bound: gf.clamp(x, -bound, bound), 300, [0, 100, 255]),
        (gf.floor_divide, 256, [0, 0, 0]),
        (gf.remainder, 300, [0, 100, 255]),
        (lambda x, power: gf.pow(x[:1], power), 256, [0]),
    ],
)
def test_a_scalar_tensor_does_not_wrap_beside_bytes(run, function, bound, wanted):
    found = run(function)(gf.tensor([0, 100, 255], dtype=gf.uint8), gf.tensor(bound))
    assert found.dtype in (gf.bool_, gf.uint8) and found.tolist() == wanted


@pytest.mark.parametrize(
    ("shape", "row", "product"),
    [
        ((), (), gf.mul),
        ((3,), (3,), gf.mul),
        ((4, 4), (4,), gf.matmul),
        ((8, 8), (8, 2), gf.matmul),
    ],
)
def test_a_gradient_that_a_long_scan_sums(run, shape, row, product):
    def total(w, xs):
        return gf.scan(lambda carry, x: (carry, product(w, x)), gf.zeros(()), xs)[1].sum()

    wanted = 0.1 * 10**6 * (2 if len(row) == 2 else 1)
    found = run(gf.grad(total))(gf.ones(shape), gf.full((10**6, *row), 0.1))
    # A matrix's gradient is one product, which adds up its blocks in float32.
    assert_allclose(found, wanted, 1e-4 if product is gf.matmul else 1e-6)


OPTIMISERS = {
    "SGD": lambda weights: gf.optim.SGD(weights, 1e-4),
    "momentum": lambda weights: gf.optim.SGD(weights, 1e-5, 0.9),
    "Adam": lambda weights: gf.optim.Adam(weights, 1e-4),
    "AdamW": lambda weights: gf.optim.AdamW(weights, 1e-4),
}


def ones(*dtypes):
    return [gf.Variable(gf.ones(3, dtype=dtype)) for dtype in dtypes]


def train(optimiser, steps, run=lambda f: f):
    step = run(lambda: optimiser.step([gf.ones_like(w) for w in optimiser.parameters()]))
    for _ in range(steps):
        step()


@pytest.mark.parametrize("make", OPTIMISERS.values(), ids=OPTIMISERS)
def test_small_updates_reach_a_16_bit_parameter(run, make):
    brain, single, half = weights = ones(gf.bfloat16, gf.float32, gf.float16)
    optimiser = make(weights)
    train(optimiser, 200, run)
    assert single[0].item() < 0.99
    assert [brain.tolist(), half.tolist()] == [single.to(w.dtype).tolist() for w in (brain, half)]

    brain.assign(gf.full((3,), 5, dtype=gf.bfloat16))
    train(optimiser, 1, run)
    assert brain.tolist() == [5] * 3


def test_small_steps_of_lbfgs_reach_a_16_bit_parameter():
    [w] = ones(gf.bfloat16)
    optimiser = gf.optim.LBFGS([w], lr=1e-3, max_iter=1, history_size=1)
    for _ in range(50):
        optimiser.step(lambda: w.to(gf.float32).sum())
    assert_allclose(w.to(gf.float32), 0.95, atol=0.004)


def test_a_checkpoint_resumes_with_the_copy_or_without_it(tmp_path):
    def start():
        weights = ones(gf.bfloat16)
        return weights, gf.optim.AdamW(weights, 1e-4)

    first, second, third = start(), start(), start()
    train(first[1], 110)
    gf.io.save(tmp_path / "run", first)
    saved = gf.io.load_safetensors(tmp_path / "run")
    gf.io.load_into(second, saved)
    released_layout = {name: x for name, x in saved.items() if "float32_copy" not in name}
    assert len(released_layout) == len(saved) - 1
    train(third[1], 5)
    gf.io.load_into(third, released_layout)
    for _, optimiser in (first, second, third):
        train(optimiser, 100)
    assert [x.tolist() for x in leaves(first)] == [x.tolist() for x in leaves(second)]
    assert_allclose(third[0][0].to(gf.float32), 0.979, atol=0.004)


def test_a_checkpoint_with_the_copy_loads_into_float32(tmp_path):
    narrow, wide = (gf.optim.Adam(ones(dtype), 0.5) for dtype in (gf.bfloat16, gf.float32))
    train(narrow, 1)
    gf.io.save(tmp_path / "run", narrow)
    gf.io.load_into(wide, tmp_path / "run")
    assert wide.parameters()[0].tolist() == [0.5] * 3


def test_an_optimiser_that_was_cast_to_16_bits_raises():
    with pytest.raises(gf.DTypeError, match="Cast only the model"):
        train(gf.nn.cast(gf.optim.Adam(ones(gf.float32)), gf.bfloat16), 1)
