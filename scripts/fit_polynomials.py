"""Fits the polynomials of the math functions, and prints src/codegen/math/coefficients.h.

Each has the lowest degree whose weighted error is a small part of a rounding. The weight turns an
error of the polynomial into a relative error of the function that uses it.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import mpmath as mp

Real = Any  # mpmath has no annotations.

mp.mp.dps = 100
SAMPLES = 120
REWEIGHTINGS = 8


@dataclass(frozen=True)
class Fit:
    name: str
    meaning: str
    function: Callable[[Real], Real]
    weight: Callable[[Real], Real]
    low: Real
    high: Real


def odd_series(name: str, function: Callable[[Real], Real], reach: Real) -> Fit:
    def rest(z: Real) -> Real:
        return (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z

    return Fit(name, f"{name}(x) = x + x^3 P(x^2)", rest, lambda z: z, 0, reach**2)


def fits(bits: int) -> Iterator[Fit]:
    # The ranges have a margin, for arguments that a rounding has pushed outside.
    half_ln2, quarter_pi, log_reach = mp.mpf("0.3467"), mp.mpf("0.7855"), mp.mpf("0.1716")
    yield Fit(
        "exp",
        "exp(x) = 1 + x + x^2 P(x)",
        lambda x: (mp.expm1(x) - x) / x**2,
        abs,
        -half_ln2,
        half_ln2,
    )
    yield odd_series("atanh", mp.atanh, log_reach)
    yield odd_series("sin", mp.sin, quarter_pi)
    yield Fit(
        "cos",
        "cos(x) = 1 + x^2 P(x^2)",
        lambda z: (mp.cos(mp.sqrt(z)) - 1) / z,
        lambda z: z,
        0,
        quarter_pi**2,
    )
    yield odd_series("asin", mp.asin, mp.mpf(0.5))
    yield odd_series("atan", mp.atan, mp.mpf(1))
    yield Fit(
        "erf",
        "erf(x) = 1 - exp(x P(x)), until it rounds to 1",
        lambda x: mp.log(mp.erfc(x)) / x,
        lambda x: x * (mp.erfc(x) + mp.mpf(2) ** (2 - bits)) / mp.erf(x),
        0,
        4 if bits == 24 else 6,
    )
    if bits == 53:
        yield Fit(
            "long_atanh",
            "atanh(x) = x + x^3 / 3 + x^5 P(x^2), with ten more bits",
            lambda z: (mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 1 - z / 3) / z**2,
            lambda z: z**2 * 2**10,
            0,
            log_reach**2,
        )


def minimax(fit: Fit, terms: int) -> tuple[list[Real], Real]:
    """Lawson's method: least squares, with more weight each time where the error was large."""
    middle, radius = (fit.low + fit.high) / mp.mpf(2), (fit.high - fit.low) / mp.mpf(2)
    points = [middle + radius * mp.cospi(mp.mpf(2 * i + 1) / (2 * SAMPLES)) for i in range(SAMPLES)]
    basis = mp.matrix([[fit.weight(x) * x**power for power in range(terms)] for x in points])
    wanted = mp.matrix([fit.weight(x) * fit.function(x) for x in points])
    emphasis = [mp.mpf(1)] * SAMPLES
    for _ in range(REWEIGHTINGS):
        stressed = mp.matrix(
            [
                [e * row[j] for j in range(terms)]
                for e, row in zip(emphasis, basis.tolist(), strict=True)
            ]
        ).T
        coefficients = mp.lu_solve(stressed * basis, stressed * wanted)
        errors = [abs(error) for error in basis * coefficients - wanted]
        emphasis = [e * error / max(errors) for e, error in zip(emphasis, errors, strict=True)]
    return list(coefficients), max(errors)


def shortest(fit: Fit, bits: int) -> list[Real]:
    terms = 2
    while (found := minimax(fit, terms))[1] > mp.mpf(2) ** -(bits + 1):
        terms += 1
    return found[0]


def main() -> None:
    print(
        "// scripts/fit_polynomials.py writes this file. Coefficients start at the constant term."
    )
    print("#pragma once\n\n#include <array>\n\nnamespace gradfuse::detail::native::coefficients {")
    for bits, width, digits in ((24, 32, 10), (53, 64, 19)):
        for fit in fits(bits):
            values = ", ".join(mp.nstr(value, digits) for value in shortest(fit, bits))
            print(f"\n/// {fit.meaning}")
            print(f"inline constexpr std::array {fit.name}_{width} = {{{values}}};")
    print("\n}  // namespace gradfuse::detail::native::coefficients")


if __name__ == "__main__":
    main()
