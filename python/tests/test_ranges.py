"""A result that fits its dtype is right, wherever in the dtype's range the inputs lie.

The reference is `longdouble`, whose exponent holds the square of any `float64`.
"""

import numpy as np
import pytest

import gradfuse as gf

WIDE = np.longdouble
# The bits of precision, and the exponents of the least normal number and of the first too large.
FORMATS = {
    gf.float16: (11, -14, 16),
    gf.bfloat16: (8, -126, 128),
    gf.float32: (24, -126, 128),
    gf.float64: (53, -1022, 1024),
}
ROWS, COLUMNS = 4, 21
LABELS = np.array([3, 0, 20, 7])
PICKED = np.eye(COLUMNS, dtype=WIDE)[LABELS]
BITS = np.arange(ROWS * COLUMNS).reshape(ROWS, COLUMNS) % 3 == 0


def along_rows(reduce, x):
    return reduce(x, axis=1, keepdims=True)


def centred(x):
    near = x - x[:, :1]
    return near - along_rows(np.mean, near)


# Each reference takes the rows and a cotangent for each of their elements, of which it uses as many
# as it has results. It gives the results and the gradient.


def total(x, g):
    return along_rows(np.sum, abs(x)), g[:, :1] * np.sign(x)


def mean(x, g):
    return along_rows(np.mean, x), g[:, :1] / COLUMNS + 0 * x


def var(x, g):
    d = centred(x)
    return along_rows(np.sum, d * d) / (COLUMNS - 1), g[:, :1] * 2 * d / (COLUMNS - 1)


def std(x, g):
    variance, slope = var(x, g)
    return np.sqrt(variance), slope / np.where(variance == 0, np.inf, 2 * np.sqrt(variance))


def norm(order):
    def reference(x, g):
        unit = along_rows(np.max if order > 0 else np.min, abs(x))
        length = unit * along_rows(np.sum, abs(x / unit) ** order) ** (1 / WIDE(order))
        return length, g[:, :1] * np.sign(x) * (abs(x) / length) ** (order - 1)

    return reference


def normalized(eps, centre=True):
    def reference(x, g):
        d = centred(x) if centre else x
        spread = np.sqrt(along_rows(np.mean, d * d) + WIDE(eps))
        z = d / spread
        shift = along_rows(np.mean, g) if centre else 0
        return z, (g - shift - z * along_rows(np.mean, g * z)) / spread

    return reference


def probabilities(x):
    peak = along_rows(np.max, x)
    total = along_rows(np.sum, np.exp(x - peak))
    return np.exp(x - peak) / total, peak, np.log(total)


def logsumexp(x, g):
    p, peak, rest = probabilities(x)
    return peak + rest, g[:, :1] * p


def cross_entropy(x, g):
    p, peak, rest = probabilities(x)
    losses = peak - along_rows(np.sum, x * PICKED) + rest
    return losses.mean().reshape(1, 1), g[0, 0] * (p - PICKED) / ROWS


def nll(x, g):
    return (abs(x) * PICKED).sum().reshape(1, 1) / ROWS, g[0, 0] * np.sign(x) * PICKED / ROWS


def mse(x, g):
    return (x * x).mean().reshape(1, 1), g[0, 0] * 2 * x / x.size


def binary(x, g):
    losses = np.logaddexp(0, np.where(BITS, -x, x))
    return losses.mean().reshape(1, 1), g[0, 0] * (1 / (1 + np.exp(-x)) - BITS) / x.size


def angle(x, g):
    a, b = x[:, :1], x[:, 1:2]
    slope = np.zeros_like(x)
    slope[:, :2] = g[:, :1] * np.hstack([b, -a]) / (a * a + b * b)
    return np.arctan2(a, b), slope


def distance(x, g):
    length = np.hypot(x[:, :1], x[:, 1:2])
    slope = np.zeros_like(x)
    slope[:, :2] = g[:, :1] * x[:, :2] / length
    return length, slope


EPS = 2.0**-17
CASES = {
    "sum": (lambda x: gf.sum(abs(x), 1), total),
    "mean": (lambda x: gf.mean(x, 1), mean),
    "var": (lambda x: gf.var(x, 1), var),
    "std": (lambda x: gf.std(x, 1), std),
    **{
        f"norm_{order}": (lambda x, order=order: gf.linalg.vector_norm(x, order, 1), norm(order))
        for order in (1, 2, 3, 12, 0.5, -2)
    },
    "layer_norm": (lambda x: gf.layer_norm(x, COLUMNS, eps=EPS), normalized(EPS)),
    "layer_norm_without_eps": (lambda x: gf.layer_norm(x, COLUMNS, eps=0), normalized(0)),
    "rms_norm": (lambda x: gf.rms_norm(x, COLUMNS, eps=EPS), normalized(EPS, centre=False)),
    "group_norm": (lambda x: gf.group_norm(x.reshape(ROWS, 3, 7), 1, eps=EPS), normalized(EPS)),
    "batch_norm": (
        lambda x: gf.batch_norm(x.T, None, None, training=True, eps=EPS).T,
        normalized(EPS),
    ),
    "logsumexp": (lambda x: gf.logsumexp(x, 1), logsumexp),
    "cross_entropy": (lambda x: gf.cross_entropy(x, gf.tensor(LABELS)), cross_entropy),
    "nll_loss": (lambda x: gf.nll_loss(-abs(x), gf.tensor(LABELS)), nll),
    "mse_loss": (lambda x: gf.mse_loss(x, gf.zeros_like(x)), mse),
    "binary_cross_entropy": (
        lambda x: gf.binary_cross_entropy_with_logits(x, gf.tensor(BITS).to(x.dtype)),
        binary,
    ),
    "atan2": (lambda x: gf.atan2(x[:, 0], x[:, 1]), angle),
    "hypot": (lambda x: gf.hypot(x[:, 0], x[:, 1]), distance),
}


def exact(x):
    return x.to(gf.float64).numpy().astype(WIDE)


def inputs(dtype, random):
    """Two rows around zero, one that is nearly constant, and one that is."""
    digits, lowest, highest = FORMATS[dtype]
    # Nothing is wider than float64, so it loses digits where its differences are subnormal.
    least = lowest + digits if dtype == gf.float64 else lowest - 3
    edges = [least, least + 3, 0, highest - 4, highest - 1]
    edges += [end // 2 + step for end in (lowest, highest) for step in (-3, -1, 0, 1)]
    for exponent in [*edges, *random.integers(least, highest, 30)]:
        rows = random.uniform(0.1, 1.9, (ROWS, COLUMNS)) * random.choice([-1, 1], (ROWS, COLUMNS))
        rows = np.round(rows * 2**30) / 2**30  # So that no sum cancels down to its rounding.
        rows[2] = 1.3 + rows[2] * 2.0 ** (5 - digits)
        rows[3] = random.uniform(0.1, 1.9)
        yield exponent, gf.tensor(np.ldexp(rows, exponent)).to(dtype)


def check(found, wanted, dtype, what):
    """Each row that fits is within a few last places of its largest element."""
    digits, lowest, highest = FORMATS[dtype]
    size = along_rows(np.max, abs(wanted))
    fits = size[:, 0] < np.ldexp(WIDE(0.99), highest)
    tolerance = np.ldexp(size, 4 - digits) + np.ldexp(WIDE(4), lowest - digits)
    values = exact(found).reshape(wanted.shape)
    wrong = ~(abs(values - wanted) <= tolerance) & fits[:, None]
    assert not wrong.any(), (what, np.argwhere(wrong)[0], values[wrong][0], wanted[wrong][0])
    return fits.sum()


@pytest.mark.parametrize("dtype", FORMATS)
@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients_over_the_whole_range(name, dtype):
    function, reference = CASES[name]

    def both(x, cotangents):
        result, pull_back = gf.vjp(function, x)
        rows = ROWS if result.ndim > 0 else 1
        return result, pull_back(cotangents[:rows, : result.numel() // rows].reshape(result.shape))

    random = np.random.default_rng(16)
    compiled = gf.compile(both, fullgraph=True)
    checked = 0
    for exponent, x in inputs(dtype, random):
        cotangents = gf.tensor(random.uniform(0.5, 1, x.shape) * (2 * BITS - 1)).to(dtype)
        with np.errstate(all="ignore"):
            value, slope = reference(exact(x), exact(cotangents))
            if dtype == gf.float64:
                # With nothing wider, a result that overflows may take its gradient with it.
                slope = np.where(along_rows(np.max, abs(value)) < WIDE(2) ** 1024, slope, np.inf)
            for run in (both, compiled):
                result, [gradient] = run(x, cotangents)
                checked += check(result, value, dtype, f"the value at 2^{exponent}")
                checked += check(gradient, slope, dtype, f"the gradient at 2^{exponent}")
    assert checked > 300


@pytest.mark.parametrize("dtype", FORMATS)
def test_gradients_are_clipped_over_the_whole_range(dtype):
    for exponent, x in inputs(dtype, np.random.default_rng(16)):
        length = np.sqrt((exact(x) ** 2).sum())
        if check(gf.optim.grad_norm([x[:1], x[1:]]), length.reshape(1, 1), gf.float64, "the norm"):
            wanted = exact(x) * min(1, 0.001 / (length + 1e-6))
            check(gf.optim.clip_grad_norm(x, 0.001), wanted, dtype, f"clipping at 2^{exponent}")
