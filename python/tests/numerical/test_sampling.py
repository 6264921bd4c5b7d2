"""Each sampler against its distribution function, and its gradient against that of its mean."""

import mpmath
import numpy as np
import pytest

import gradfuse as gf

COUNT = 40_000


def double(value):
    return gf.tensor(value, dtype=gf.float64)


def truncated(low, high):
    # The side of 0 on which mpmath keeps its digits.
    sign = -1 if low > 0 else 1
    share = lambda x: mpmath.ncdf(sign * x) - mpmath.ncdf(sign * low)  # noqa: E731
    return gf.truncated_normal, (low, high), lambda x: share(x) / share(high)


DISTRIBUTIONS = [
    (gf.bernoulli, (0.3,), lambda x: 0.7 if x < 1 else 1),
    (gf.exponential, (2.5,), lambda x: -mpmath.expm1(-2.5 * x)),
    (gf.normal, (1.0, 3.0), lambda x: mpmath.ncdf(x, 1, 3)),
    *(
        (gf.gamma, (a,), lambda x, a=a: mpmath.gammainc(a, 0, x, regularized=True))
        for a in (0.05, 0.9, 1.0, 4.5, 3000.0)
    ),
    *(
        (gf.poisson, (m,), lambda k, m=m: mpmath.gammainc(k + 1, m, regularized=True))
        for m in (0.2, 9.9, 10.0, 700.0)
    ),
    (gf.beta, (0.4, 2.0), lambda x: mpmath.betainc(0.4, 2, 0, x, regularized=True)),
    *(truncated(*ends) for ends in ((-1.0, 2.0), (0.0, np.inf), (8.0, 8.5), (-np.inf, -50.0))),
]


@pytest.mark.parametrize(("sampler", "arguments", "share"), DISTRIBUTIONS)
def test_samples_follow_their_distribution(sampler, arguments, share):
    samples = sampler(*map(double, arguments), size=COUNT, generator=gf.Generator(3)).numpy()
    for point in np.quantile(samples, [0.002, 0.1, 0.3, 0.5, 0.8, 0.998], method="lower"):
        wanted = float(share(float(point)))
        deviation = np.sqrt(wanted * (1 - wanted) / COUNT)
        assert abs((samples <= point).mean() - wanted) <= 4 * deviation + 1 / COUNT


@pytest.mark.parametrize("a", [0.01, 0.7, 3.0, 40.0, 1e5])
def test_a_gamma_sample_moves_with_its_quantile_to_any_order(a):
    def sample(a):
        return gf.gamma(a, size=6, generator=gf.Generator(1))

    def quantile(a):
        return gf.igamma(a, sample(a))

    for derivative in (gf.jacfwd(quantile), gf.jacrev(gf.jacfwd(quantile))):
        assert abs(derivative(double(a)).numpy()).max() < 1e-10 / a**2 + 1e-13


def test_the_gradient_of_a_mean_is_right():
    def share(concentration):
        return gf.dirichlet(concentration, size=(COUNT, 2), generator=gf.Generator(2))[:, 0].mean()

    def tail(low):
        return gf.truncated_normal(low, np.inf, size=COUNT, generator=gf.Generator(2)).mean()

    np.testing.assert_allclose(gf.grad(share)(double([1.0, 3.0])).numpy(), [3 / 16, -1 / 16], 0.03)
    assert gf.grad(tail)(double(0.0)).item() == pytest.approx(2 / np.pi, 0.02)


def test_compiled_mapped_and_exported_draws_are_the_eager_ones():
    def draw(x):
        return [gf.gamma(x), gf.poisson(x * 8), gf.beta(x, 2), gf.truncated_normal(x, 9)]

    x = gf.linspace(0.1, 4, 50)
    gf.manual_seed(5)
    wanted = draw(x)
    for way in (
        gf.compile(draw, fullgraph=True, dynamic=True),
        gf.export_program(draw, (x,), phase=gf.Phase.Train),
    ):
        gf.manual_seed(5)
        assert all(gf.allclose(a, b) for a, b in zip(way(x), wanted, strict=True))
    for samples in gf.vmap(draw, randomness="different")(gf.full((4, 50), 2.0)):
        assert samples.unique(dim=0).shape == (4, 50)


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda: gf.bernoulli(1.5), "probability"),
        (lambda: gf.gamma(0.0), "concentration"),
        (lambda: gf.gamma(np.nan), "concentration"),
        (lambda: gf.poisson(-1.0), "mean count"),
        (lambda: gf.poisson(np.inf), "mean count"),
        (lambda: gf.exponential(0.0), "rate"),
        (lambda: gf.normal(0.0, -1.0), "deviation"),
        (lambda: gf.truncated_normal(1.0, 1.0), "lower bound"),
    ],
)
def test_an_argument_outside_its_range_raises(call, name):
    for way in (call, gf.compile(call)):
        with pytest.raises(gf.Error, match=f"each {name} .*, but got one that is not"):
            way()
