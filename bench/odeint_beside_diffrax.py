"""The value and the gradient of a solution to an ODE, beside diffrax.

Each engine gets the loosest tolerance at which both are as close to SciPy's as is asked. The exit
status says whether gradfuse leads by enough everywhere.
"""

import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
from scipy.integrate import solve_ivp
from turns import medians

import gradfuse as gf

jax.config.update("jax_enable_x64", True)

LEAST_LEAD, MOST_ERROR, LANES, CHECKED_LANES = 3, 1e-5, 1000, 4
Array = np.ndarray[Any, Any]


@dataclass(frozen=True)
class Problem:
    label: str
    slopes: Callable[[Any, Any], list[Any]]
    y0: Array
    rates: Array
    times: Array
    # The size of each element of y, which its part of the loss is divided by.
    scale: Array
    stiff: bool


def predators(y: Any, k: Any) -> list[Any]:
    return [k[0] * y[0] - k[1] * y[0] * y[1], k[3] * y[0] * y[1] - k[2] * y[1]]


def robertson(y: Any, k: Any) -> list[Any]:
    a, b, c = 0.04 * k[0] * y[0], 3e7 * k[1] * y[1] * y[1], 1e4 * k[2] * y[1] * y[2]
    return [c - a, a - b - c, b]


PROBLEMS = (
    Problem(
        "Lotka-Volterra",
        predators,
        np.ones(2),
        np.array([1.5, 1, 3, 1]),
        np.linspace(0, 10, 11),
        np.ones(2),
        False,
    ),
    Problem(
        "Robertson",
        robertson,
        np.array([1.0, 0, 0]),
        np.ones(3),
        np.array([0, *np.logspace(-2, 4, 7)]),
        np.array([1, 1e-4, 1]),
        True,
    ),
)


def by_scipy(problem: Problem, rates: Array) -> Array:
    """The loss, and then its gradient by central differences."""

    def loss(k: Array) -> float:
        solution = solve_ivp(
            lambda _, y: problem.slopes(y, k),
            problem.times[[0, -1]],
            problem.y0,
            "LSODA" if problem.stiff else "DOP853",
            problem.times,
            rtol=1e-13,
            atol=1e-14 * problem.scale,
        )
        return float(np.sum((solution.y.T / problem.scale) ** 2))

    steps = 1e-5 * np.eye(len(rates))
    return np.array([loss(rates), *((loss(rates + h) - loss(rates - h)) / 2e-5 for h in steps)])


def by_gradfuse(problem: Problem, rates: Array, rtol: float) -> Callable[[], Any]:
    y0, times, scale, given = map(gf.tensor, (problem.y0, problem.times, problem.scale, rates))
    atol = rtol * problem.scale.min() / 100

    def loss(k: Any) -> Any:
        ys = gf.solvers.odeint(
            lambda _, y: gf.stack(problem.slopes(y, k)),
            y0,
            times,
            rtol=rtol,
            atol=atol,
            stiff=problem.stiff,
        )
        return gf.sum((ys / scale) ** 2)

    both = gf.value_and_grad(loss)
    return partial(gf.compile(gf.vmap(both) if rates.ndim == 2 else both), given)


def by_diffrax(problem: Problem, rates: Array, rtol: float) -> Callable[[], Any]:
    term = diffrax.ODETerm(lambda _, y, k: jnp.stack(problem.slopes(y, k)))

    def loss(k: Any) -> Any:
        solution = diffrax.diffeqsolve(
            term,
            diffrax.Kvaerno5() if problem.stiff else diffrax.Tsit5(),
            problem.times[0],
            problem.times[-1],
            None,
            jnp.asarray(problem.y0),
            k,
            saveat=diffrax.SaveAt(ts=problem.times),
            stepsize_controller=diffrax.PIDController(rtol, rtol * problem.scale.min() / 100),
        )
        return jnp.sum((solution.ys / problem.scale) ** 2)

    both = jax.value_and_grad(loss)
    jitted, given = jax.jit(jax.vmap(both) if rates.ndim == 2 else both), jnp.asarray(rates)
    return lambda: jax.block_until_ready(jitted(given))


def accurate(
    make: Callable[[float], Callable[[], Any]], wanted: Array
) -> tuple[Callable[[], Any], str]:
    """The call with the loosest tolerance that is right, and a note on it."""
    for digits in range(4, 13):
        start = time.perf_counter()
        call = make(10.0**-digits)
        value, gradient = map(np.asarray, call())
        first = time.perf_counter() - start
        found = np.column_stack([value.ravel(), gradient.reshape(value.size, -1)])[: len(wanted)]
        errors = [
            np.linalg.norm(found[:, part] - wanted[:, part], axis=1)
            / np.linalg.norm(wanted[:, part], axis=1)
            for part in (slice(1), slice(1, None))
        ]
        if np.max(errors) <= MOST_ERROR:
            return call, f"rtol 1e-{digits}, error {np.max(errors):.0e}, first {first:.1f} s"
    raise SystemExit("no tolerance agrees with SciPy")


def main() -> None:
    print(f"{'milliseconds':28}{'gradfuse':>10}{'diffrax':>10}{'lead':>7}")
    passed = True
    for problem in PROBLEMS:
        lanes = problem.rates * np.random.default_rng(0).uniform(
            0.8, 1.2, (LANES, len(problem.rates))
        )
        wanted = np.array([by_scipy(problem, rates) for rates in lanes[:CHECKED_LANES]])
        for rates, label, count in ((lanes[0], "", 1), (lanes, f", {LANES} lanes", CHECKED_LANES)):
            calls, notes = zip(
                *(
                    accurate(partial(engine, problem, rates), wanted[:count])
                    for engine in (by_gradfuse, by_diffrax)
                ),
                strict=True,
            )
            ours, theirs = medians(calls)
            passed &= theirs / ours >= LEAST_LEAD
            figures = f"{1e3 * ours:10.3f}{1e3 * theirs:10.3f}{theirs / ours:7.1f}"
            print(f"{problem.label + label:28}{figures}   {'; '.join(notes)}", flush=True)
    sys.exit(not passed)


if __name__ == "__main__":
    main()
