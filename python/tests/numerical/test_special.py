"""The derivatives of the special functions, and what the sweep of their values leaves out."""

import mpmath
import numpy as np
import pytest

import gradfuse as gf

EXACT = {
    "gammaln": (lambda x: mpmath.loggamma(x).real, [1e-3, 1, 2, 2.5, 8, 1e4, -2.3]),
    "erfc": (mpmath.erfc, [-3, 1e-9, 0.7, 20]),
    "erfcx": (lambda x: mpmath.erfc(x) * mpmath.exp(x * x), [-3, 0, 4, 1e3]),
    "erfinv": (mpmath.erfinv, [-0.9999, 0, 0.5]),
    "log_ndtr": (lambda x: mpmath.log(mpmath.ncdf(x)), [-300, -9, 0, 3]),
    "ndtri": (lambda p: mpmath.sqrt(2) * mpmath.erfinv(2 * p - 1), [1e-9, 0.5, 0.9]),
    "i1e": (lambda x: mpmath.besseli(1, x) * mpmath.exp(-abs(x)), [-3, 0.1, 8, 200]),
    "sinc": (mpmath.sincpi, [0, 1e-5, 0.25, 3]),
}


@pytest.mark.parametrize("name", EXACT)
def test_two_derivatives_are_right_in_the_tails_and_at_the_joins(name):
    exact, points = EXACT[name]
    derivative = getattr(gf.special, name)
    for order in (1, 2):
        derivative = gf.grad(derivative)
        found = gf.compile(gf.vmap(derivative))(gf.tensor(points, dtype=gf.float64))
        with mpmath.workdps(50):
            wanted = [float(mpmath.diff(exact, mpmath.mpf(x), order)) for x in points]
        np.testing.assert_allclose(found.numpy(), wanted, 1e-10, 1e-14 * (name != "erfc"))


def test_both_tails_of_the_incomplete_gamma_function_keep_their_digits():
    pairs = [(a, a * r) for a in (0.3, 2, 5, 30, 1e4) for r in (0.75, 0.99, 1, 1.01, 1.3)]
    pairs += [(3, 1e-20), (0.5, 600), (200, 10), (5, 4.99), (1e-3, 2)]
    a, x = (gf.tensor(column, dtype=gf.float64) for column in zip(*pairs, strict=True))
    with mpmath.workdps(400):
        upper = [mpmath.gammainc(*pair, regularized=True) for pair in pairs]
        np.testing.assert_allclose(gf.igamma(a, x).numpy(), [float(1 - q) for q in upper], 1e-12)
    np.testing.assert_allclose(gf.igammac(a, x).numpy(), [float(q) for q in upper], 1e-12)
    edges = gf.igamma(gf.tensor([1, 0, 1, 0, -1]), gf.tensor([0, 1, np.inf, 0, 1]))
    np.testing.assert_array_equal(edges.numpy(), [0, 1, 1, np.nan, np.nan])


@pytest.mark.parametrize("order", [2, 3, 7, 30])
def test_polygamma_of_a_high_order(order):
    points = [0.01, 1, 9.5, 300, -0.3, -4.75]
    wanted = [float(mpmath.polygamma(order, x)) for x in points]
    np.testing.assert_allclose(
        gf.polygamma(order, gf.tensor(points, dtype=gf.float64)), wanted, 1e-12
    )


def test_a_zero_weight_hides_a_pole_but_no_nan():
    found = gf.xlogy(gf.tensor([0, 0, 0, 1.0]), gf.tensor([0, np.inf, np.nan, 0]))
    np.testing.assert_array_equal(found.numpy(), [0, 0, np.nan, -np.inf])


def test_the_incomplete_gamma_function_has_its_slopes_at_zero():
    a, x = gf.tensor([0.5, 1, 2, 3]), gf.zeros(4)
    slope = gf.grad(gf.igamma, 1)
    np.testing.assert_allclose(gf.vmap(slope)(a, x).numpy(), [np.inf, 1, 0, 0], 1e-6)
    np.testing.assert_allclose(gf.vmap(gf.grad(slope, 1))(a, x)[1:].numpy(), [-1, 1, 0], 1e-6)
    assert gf.vmap(gf.grad(gf.igamma))(a, x).tolist() == [0] * 4
