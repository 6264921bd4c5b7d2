"""Times one workload on one engine, in a fresh process with empty caches."""

import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict, dataclass
from typing import Any

import ensembles
import networks
import numpy as np
import science
import untuned
import workloads
from engines import ENGINES, Engine
from parts import Task, noise
from trees import each, leaves

SECONDS = 1.5


def attention(on: Engine, times: int) -> Task:
    """Here it is the length that grows."""
    shape = (1, 2, 1024 * times, 32)
    return on.grad(lambda qkv: on.sum(on.attention(*qkv) ** 2)), (
        [noise(*shape) for _ in range(3)],
    )


WORKLOADS = {
    w.__name__: w
    for suite in (workloads, science, networks, untuned, ensembles)
    for w in suite.WORKLOADS
} | {"attention": attention}


@dataclass
class Figures:
    first: float
    step: float
    peak_mib: float
    # Two numbers for each result, on the timed arguments and then on others.
    digests: list[list[float]]
    # Only gradfuse gives these: its arithmetic, and the bytes of its arguments and results.
    operations: int = 0
    passed_bytes: int = 0

    def agrees_with(self, reference: "Figures") -> bool:
        own, wanted = np.array(self.digests), np.array(reference.digests)
        return own.shape == wanted.shape and bool(
            (abs(own - wanted) <= 5e-3 * wanted[:, :1] + 1e-6).all()
        )


def digest(values: Any) -> list[float]:
    """The length, and a sum that changes with any sign or order."""
    flat = values.astype(float).ravel()
    return [float(np.linalg.norm(flat)), float(flat @ np.cos(np.arange(flat.size)))]


def measure_here(workload: str, engine: str, device: str, times: int) -> Figures:
    on = ENGINES[engine](device)
    plain, arrays = WORKLOADS[workload](on, times)
    function, arguments = on.prepare(plain), each(on.load, arrays)

    def call(arguments: Any) -> tuple[float, list[Any]]:
        start = time.perf_counter()
        results = on.wait(function(*arguments))
        return time.perf_counter() - start, results

    first, results = call(arguments)
    digests = [digest(on.numpy(result)) for result in leaves(results)]
    passed_bytes = sum(x.nbytes for x in [*leaves(arrays), *map(on.numpy, leaves(results))])
    del results
    steps: list[float] = []
    end = time.perf_counter() + SECONDS
    while len(steps) < 6 or time.perf_counter() < end:
        steps.append(call(arguments)[0])
    peak_mib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024

    # An engine that kept anything from its arguments would now be wrong.
    others = each(lambda a: on.load(a * 0.9 if a.dtype.kind == "f" else a), arrays)
    digests += [digest(on.numpy(result)) for result in leaves(call(others)[1])]
    figures = Figures(first, statistics.median(steps[len(steps) // 3 :]), peak_mib, digests)
    if engine == "gradfuse":
        figures.operations = sum(kernel.flops for kernel in function.explain(*arguments).kernels)
        figures.passed_bytes = passed_bytes
    return figures


def measure(workload: str, engine: str, device: str = "cpu", times: int = 1) -> Figures:
    """Raises a RuntimeError with the cause if the engine cannot run the workload."""
    with tempfile.TemporaryDirectory() as cache:
        settings = os.environ | {"GRADFUSE_CACHE_DIR": cache, "TORCHINDUCTOR_CACHE_DIR": cache}
        if engine != "gradfuse":
            # The peers are up to twice as fast if malloc never gives pages back.
            settings |= dict.fromkeys(
                ["MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_"], str(2**32)
            )
        command = [sys.executable, __file__, workload, engine, device, str(times)]
        process = subprocess.run(command, env=settings, capture_output=True, text=True)
    if process.returncode != 0:
        causes = [line.strip() for line in process.stderr.splitlines() if "Error" in line]
        raise RuntimeError(causes[-1][:100] if causes else f"exit status {process.returncode}")
    return Figures(**json.loads(process.stdout.splitlines()[-1]))


if __name__ == "__main__":
    _, workload, engine, device, times = sys.argv
    print(json.dumps(asdict(measure_here(workload, engine, device, int(times)))))
