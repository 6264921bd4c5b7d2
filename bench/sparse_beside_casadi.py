"""Sparse Jacobians beside CasADi's best form, and at ten times the unknowns.

That form is one stage's block, compiled to C and mapped over the stages. gradfuse gets the plain
function. The exit status says whether every ratio is within its limit.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import casadi
import numpy as np
from turns import medians

import gradfuse as gf

LEAST_LEAD, MOST_GROWTH = 1.5, 11
STAGES, SIDE = 400, 300
Array = np.ndarray[Any, Any]


def quadrotor(xp: Any, x: Any, u: Any) -> list[Any]:
    """Position, Euler angles, velocity and rates of turn, under four thrusts."""
    sr, cr, sp, cp, sy, cy = (f(x[i]) for i in (3, 4, 5) for f in (xp.sin, xp.cos))
    p, q, r = x[9], x[10], x[11]
    lift, turn = (u[0] + u[1] + u[2] + u[3]) / 0.9, q * sr + r * cr
    return [
        *(x[6], x[7], x[8], p + turn * sp / cp, q * cr - r * sr, turn / cp),
        lift * (cr * sp * cy + sr * sy) - 0.1 * x[6],
        lift * (cr * sp * sy - sr * cy) - 0.1 * x[7],
        lift * cr * cp - 9.81 - 0.1 * x[8],
        20 * (u[1] - u[3]) - 0.8 * q * r,
        20 * (u[2] - u[0]) + 0.8 * p * r,
        2 * (u[0] - u[1] + u[2] - u[3]),
    ]


def runge_kutta(f: Callable[[Any], Any], x: Any, h: float = 0.02) -> Any:
    a = f(x)
    b = f(x + h / 2 * a)
    c = f(x + h / 2 * b)
    return x + h / 6 * (a + 2 * b + 2 * c + f(x + h * c))


def diffusion(xp: Any, u: Any, neighbours: list[Any]) -> Any:
    """One cell of Bratu's equation, with a conductivity that grows with the temperature."""
    flux = sum((1 + (u + other) ** 2 / 4) * (other - u) for other in neighbours)
    return flux + 1e-4 * xp.exp(u)


@dataclass(frozen=True)
class Problem:
    label: str
    function: Callable[[Any], Any]
    x: Array
    # One stage's residual from its unknowns, for CasADi, and which unknowns each stage has.
    stage: Callable[[Any], Any]
    unknowns: Array


def shooting() -> Problem:
    def defects(z: Any) -> Any:
        def step(point: Any) -> Any:
            return runge_kutta(lambda x: gf.stack(quadrotor(gf, x, point[12:])), point[:12])

        points = z.reshape(-1, 16)
        return gf.vmap(step)(points[:-1]) - points[1:, :12]

    def stage(z: Any) -> Any:
        return (
            runge_kutta(lambda x: casadi.vertcat(*quadrotor(casadi, x, z[12:16])), z[:12]) - z[16:]
        )

    x = np.random.default_rng(0).normal(0, 0.3, 16 * (STAGES + 1))
    unknowns = 16 * np.arange(STAGES)[:, None] + np.arange(28)
    return Problem(f"shooting, {STAGES} stages", defects, x, stage, unknowns)


def bratu() -> Problem:
    def shifted(u: Any) -> list[Any]:
        return [u[1:-1, 1:-1], u[:-2, 1:-1], u[2:, 1:-1], u[1:-1, :-2], u[1:-1, 2:]]

    def residual(u: Any) -> Any:
        centre, *neighbours = shifted(u)
        return diffusion(gf, centre, neighbours)

    x = np.random.default_rng(0).random((SIDE, SIDE))
    unknowns = np.stack(shifted(np.arange(x.size).reshape(x.shape)), -1).reshape(-1, 5)
    label = f"a PDE, {SIDE} x {SIDE}"
    return Problem(
        label, residual, x, lambda z: diffusion(casadi, z[0], casadi.vertsplit(z[1:])), unknowns
    )


def by_casadi(
    problem: Problem, folder: Path
) -> tuple[list[Callable[[], Any]], Callable[[], Array]]:
    """Calls with one thread and with all, and what gives the blocks that they have written."""
    stages, width = problem.unknowns.shape
    z = casadi.SX.sym("z", width)
    block = casadi.Function("block", [z], [casadi.jacobian(problem.stage(z), z)], {"cse": True})
    generator = casadi.CodeGenerator("block.c")
    generator.add(block)
    source, library = generator.generate(f"{folder}/"), folder / f"block{stages}.so"
    flags = ["-O3", "-march=native", "-fno-math-errno", "-shared", "-fPIC"]
    subprocess.run(["cc", *flags, source, "-o", library, "-lm"], check=True)
    compiled = casadi.external("block", str(library))
    # Its unknowns are gathered beforehand, and its blocks are not assembled.
    given, values = (
        problem.x.ravel()[problem.unknowns].ravel(),
        np.zeros((stages, block.nnz_out(0))),
    )
    calls: list[Callable[[], Any]] = []
    for mapped in (compiled.map(stages), compiled.map(stages, "thread", gf.get_num_threads())):
        buffer, call = mapped.buffer()
        buffer.set_arg(0, given.data)
        buffer.set_res(0, values.ravel().data)
        calls.append(lambda call=call, kept=(mapped, buffer, given): call())  # type: ignore[misc]
    return calls, lambda: values


def race(problem: Problem, folder: Path) -> bool:
    x = gf.tensor(problem.x)
    start = time.perf_counter()
    jacobian = gf.sparse.jacobian(problem.function, x)
    found = jacobian(x)
    middle = time.perf_counter()
    calls, blocks = by_casadi(problem, folder)
    set_up = middle - start, time.perf_counter() - middle
    ours, *theirs = medians([lambda: jacobian(x), *calls])
    np.testing.assert_allclose(
        np.sort(found.values.numpy()), np.sort(blocks().ravel()), 1e-9, 1e-12
    )
    lead = min(theirs) / ours
    figures = f"{1e3 * ours:10.3f}{1e3 * min(theirs):10.3f}{lead:7.2f}"
    print(f"{problem.label:24}{figures}{set_up[0]:12.2f}{set_up[1]:8.2f}  {jacobian.sweeps()}")
    return lead >= LEAST_LEAD and set_up[0] <= set_up[1]


def banded(x: Any) -> Any:
    return x[:-2] * x[1:-1] - gf.sin(x[2:])


def bordered(x: Any) -> Any:
    return gf.concat([banded(x) * x[0], gf.var(x)[None]])


def peak_mebibytes() -> float:
    status = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) / 1024


def set_up_here(name: str, size: int) -> None:
    """Prints the seconds and the memory that a set-up and a first call take."""
    x = gf.tensor(np.random.default_rng(0).normal(size=size))
    before, start = peak_mebibytes(), time.perf_counter()
    gf.sparse.jacobian(globals()[name], x)(x)
    print(time.perf_counter() - start, peak_mebibytes() - before)


def grow(function: Callable[[Any], Any]) -> bool:
    costs, calls = [], []
    for size in (100_000, 1_000_000):
        command = [sys.executable, __file__, function.__name__, str(size)]
        costs.append(np.array(subprocess.check_output(command).split(), float))
        x = gf.tensor(np.random.default_rng(0).normal(size=size))
        calls.append(lambda x=x, jacobian=gf.sparse.jacobian(function, x): jacobian(x))  # noqa: B008
    small, large = (
        np.array([*cost, call]) for cost, call in zip(costs, medians(calls), strict=True)
    )
    figures = "".join(f"{a:10.3g}{a / b:6.1f}x" for a, b in zip(large, small, strict=True))
    print(f"{function.__name__:24}{figures}")
    # A call alone is bound by memory, and only the smaller problem fits in the caches.
    return bool(max((large / small)[:2]) <= MOST_GROWTH)


def main() -> None:
    if len(sys.argv) > 1:
        return set_up_here(sys.argv[1], int(sys.argv[2]))
    with tempfile.TemporaryDirectory() as folder:
        os.environ["GRADFUSE_CACHE_DIR"] = folder
        print(f"{'a call, ms':24}{'gradfuse':>10}{'CasADi':>10}{'lead':>7}{'set-up, s':>20}")
        passed = [race(problem(), Path(folder)) for problem in (shooting, bratu)]
        print(
            f"{'a million, over 100,000':24}{'first call, s':>17}{'MiB':>17}{'later ones, s':>17}"
        )
        passed += [grow(function) for function in (banded, bordered)]
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
