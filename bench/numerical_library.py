"""Transforms, decompositions and special functions, beside the faster of JAX and PyTorch.

The engines take turns in one process. The exit status says whether every ratio is within its limit.
"""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import jax
import jax.scipy.special
import numpy as np
import torch
from turns import medians

import gradfuse as gf

jax.config.update("jax_enable_x64", True)


@dataclass(frozen=True)
class Task:
    label: str
    # Its name in gradfuse and in PyTorch.
    name: str
    data: np.ndarray[Any, Any]
    # The most time that it may take, over the faster peer's.
    limit: float


def tasks() -> Iterator[Task]:
    rng = np.random.default_rng(0)

    def waves(*shape: int) -> np.ndarray[Any, Any]:
        return (rng.normal(size=shape) + 1j * rng.normal(size=shape)).astype(np.complex64)

    yield Task("fft2 of 256x256", "fft.fft2", waves(256, 256), 1.2)
    yield Task("fft of 1,000 rows of 1,000", "fft.fft", waves(1000, 1000), 1.2)
    yield Task("fft of 10,007", "fft.fft", waves(10_007), 1.2)
    yield Task("fft of 100 rows of 1,009", "fft.fft", waves(100, 1009), 1.2)
    large, small = rng.normal(size=(1000, 1000)), rng.normal(size=(100_000, 3, 3))
    for name in ("eigh", "svd", "qr"):
        yield Task(f"{name} of 1,000x1,000", f"linalg.{name}", large + large.T, 1.3)
    for name in ("eigh", "svd"):
        yield Task(f"{name} of 100,000 3x3", f"linalg.{name}", small + small.mT, 0.2)
    for dtype in ("float32", "float64"):
        values = rng.normal(0, 5, 1_000_000).astype(dtype)
        yield Task(f"lgamma of a million {dtype}", "special.gammaln", np.abs(values), 1)
        yield Task(f"log_ndtr of a million {dtype}", "special.log_ndtr", values, 1)


def calls(task: Task) -> list[Callable[[], Any]]:
    find = attrgetter(task.name)
    ours, x = gf.compile(find(gf)), gf.tensor(task.data)
    jitted = jax.jit(find(jax.scipy if task.name.startswith("special") else jax.numpy))
    array, tensor = jax.numpy.asarray(task.data), torch.from_numpy(task.data)
    return [
        lambda: ours(x),
        lambda: jax.block_until_ready(jitted(array)),
        lambda: find(torch)(tensor),
    ]


def main() -> None:
    print(f"{'milliseconds':32}{'gradfuse':>10}{'JAX':>10}{'PyTorch':>10}{'ratio':>8}{'limit':>8}")
    passed = True
    for task in tasks():
        if not task.label.startswith(tuple(sys.argv[1:]) or ""):
            continue
        times = medians(calls(task))
        ratio = times[0] / min(times[1:])
        passed &= ratio <= task.limit
        figures = "".join(f"{1000 * seconds:10.3f}" for seconds in times)
        print(f"{task.label:32}{figures}{ratio:8.2f}{task.limit:8.1f}", flush=True)
    sys.exit(not passed)


if __name__ == "__main__":
    main()
