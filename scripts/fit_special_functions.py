"""Fits the polynomials of the special functions, and prints src/ops/special/coefficients.h.

Each is the shortest Chebyshev series whose relative error is a small part of a rounding.
"""

from collections.abc import Callable
from typing import Any

import mpmath as mp

Real = Any  # mpmath has no annotations.

mp.mp.dps = 50
NODES = 64


def erfcx(t: Real) -> Real:
    x = 4 * (1 + t) / (1 - t)
    return (1 + 2 * x) * mp.erfc(x) * mp.exp(x**2)


def erfinv_factor(w: Real) -> Real:
    y = mp.sqrt(-mp.expm1(-w))
    log_rest = -w - mp.log1p(y)
    return mp.findroot(lambda x: mp.log(mp.erfc(x)) - log_rest, mp.sqrt(w)) / y


def erfinv_tail(log_w: Real) -> Real:
    return erfinv_factor(mp.exp(log_w)) / mp.exp(log_w / 2)


def bessel(order: int, x: Real) -> Real:
    return mp.besseli(order, x) * mp.exp(-x)


# The name, what the polynomial P is for, the function, and its range.
FITS: list[tuple[str, str, Callable[[Real], Real], float, float]] = [
    ("log_gamma", "lgamma(2 + x) = x P(x)", lambda x: mp.loggamma(2 + x) / x, -0.5, 0.5),
    ("erfcx", "erfcx(x) = P((x - 4) / (x + 4)) / (1 + 2 x)", erfcx, -1, 1),
    ("erfinv_centre", "erfinv(y) = y P(w), where w = -log(1 - y^2)", erfinv_factor, 0, 6.25),
    ("erfinv_tail", "erfinv(y) = y sqrt(w) P(log(w))", erfinv_tail, 1.75, 3.25),
    ("erfinv_far", "The same, down to the smallest 1 - y", erfinv_tail, 3.25, 6.75),
    ("i0e_near", "i0e(x) = P(x) / (1 + x)", lambda x: bessel(0, x) * (1 + x), 0, 8),
    ("i0e_far", "i0e(x) = P(1 / x) / sqrt(x)", lambda u: bessel(0, 1 / u) / mp.sqrt(u), 0, 0.125),
    ("i1e_near", "i1e(x) = x P(x) / (1 + x)^2", lambda x: bessel(1, x) * (1 + x) ** 2 / x, 0, 8),
    ("i1e_far", "i1e(x) = P(1 / x) / sqrt(x)", lambda u: bessel(1, 1 / u) / mp.sqrt(u), 0, 0.125),
]


def powers_of(series: list[Real]) -> list[Real]:
    """The coefficients of the powers of t, in a sum of Chebyshev polynomials of t."""
    total = [mp.mpf(0)] * len(series)
    before, current = [0, 1], [1]
    for weight in series:
        for power, coefficient in enumerate(current):
            total[power] += weight * coefficient
        following = [0, *(2 * coefficient for coefficient in current)]
        for power, coefficient in enumerate(before):
            following[power] -= coefficient
        before, current = current, following
    return total


def fit(function: Callable[[Real], Real], low: float, high: float) -> list[list[Real]]:
    """For float32, and for float64."""
    angles = [mp.pi * (i + mp.mpf(0.5)) / NODES for i in range(NODES)]
    values = [function((low + high + (high - low) * mp.cos(angle)) / 2) for angle in angles]
    series = [
        mp.fdot(values, [mp.cos(k * angle) for angle in angles]) * min(k + 1, 2) / NODES
        for k in range(NODES)
    ]

    def shortest(bits: int) -> list[Real]:
        allowed = min(map(abs, values)) / 2 ** (bits + 1)
        count = next(k for k in range(NODES) if mp.fsum(series[k:], absolute=True) < allowed)
        return powers_of(series[:count])

    return [shortest(24), shortest(53)]


def main() -> None:
    print("// scripts/fit_special_functions.py writes this file.\n#pragma once\n")
    print("#include <array>\n#include <cstddef>\n\nnamespace gradfuse::detail::fitting {\n")
    print("/// A polynomial in a variable that goes from -1 at `low` to 1 at `high`.")
    print("template <size_t Single, size_t Double>\nstruct Fit {\n  double low, high;")
    print("  std::array<double, Single> in_float32;\n  std::array<double, Double> in_float64;\n};")
    for name, meaning, function, low, high in FITS:
        both = fit(function, low, high)
        single, double = (
            ", ".join(mp.nstr(value, digits) for value in values)
            for values, digits in zip(both, (10, 19), strict=True)
        )
        print(f"\n/// {meaning}\ninline constexpr Fit<{len(both[0])}, {len(both[1])}> {name} = ")
        print(f"{{{low}, {high}, {{{single}}}, {{{double}}}}};")
    print("\n}  // namespace gradfuse::detail::fitting")


if __name__ == "__main__":
    main()
