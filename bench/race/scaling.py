"""How gradfuse's time and memory change with threads, the batch, loops and attention's length.

The exit status says whether the loops' costs are linear.
"""

import os
import statistics
import sys
import time
from functools import partial

import science
import workloads
from engines import Gradfuse
from measure import attention
from parts import Workload
from trees import each, leaves

import gradfuse as gf

# A shared machine's speed drifts within seconds, so the settings take short turns, and a figure is
# the median of the rounds' ratios.
ROUNDS, SECONDS = 25, 0.1
# Ten times the steps of a loop, or the table that it reads, may cost this much more.
MOST_GROWTH = 11


class Step:
    """A compiled workload, at a multiple of its batch or its steps."""

    def __init__(self, workload: Workload, times: int) -> None:
        on = Gradfuse()
        plain, arrays = workload(on, times)
        self.function, self.arguments = on.prepare(plain), each(on.tensor, arrays)
        passed = leaves([self.arguments, self.function(*self.arguments)])
        self.bytes = sum(on.numpy(x).nbytes for x in passed) + self.function.stats().arena_bytes

    def seconds(self, threads: int) -> float:
        """The median of at least three calls."""
        gf.set_num_threads(threads)
        calls: list[float] = []
        end = time.perf_counter() + SECONDS
        while len(calls) < 3 or time.perf_counter() < end:
            start = time.perf_counter()
            self.function(*self.arguments)
            calls.append(time.perf_counter() - start)
        return statistics.median(calls)


def ratio(first: tuple[Step, int], second: tuple[Step, int]) -> float:
    """The first time over the second. Each is a step and its number of threads."""
    return statistics.median(
        first[0].seconds(first[1]) / second[0].seconds(second[1]) for _ in range(ROUNDS)
    )


def check_growth(label: str, small: Step, large: Step) -> bool:
    slower, larger = ratio((large, 2), (small, 2)), large.bytes / small.bytes
    linear = max(slower, larger) <= MOST_GROWTH
    remark = "" if linear else f"   more than {MOST_GROWTH}"
    print(f"{label:36}{slower:10.1f}{larger:10.1f}{remark}", flush=True)
    return linear


def check_loops() -> bool:
    """Whether each loop's time and memory grow no faster than its steps and its table."""
    loops: dict[str, Workload] = {
        # With small gains a long trajectory decays to subnormal numbers, which some processors
        # multiply far more slowly.
        "memory_kernel": partial(science.memory_kernel, mean_gain=5),
        "hidden_markov": science.hidden_markov,
        "kalman": science.kalman,
        "wave": science.wave,
    }
    print(f"{'ten times':36}{'time':>10}{'memory':>10}")
    linear = [
        check_growth(f"the steps of {name}", Step(loop, 1), Step(loop, 10))
        for name, loop in loops.items()
    ]
    tables = [Step(partial(science.hidden_markov, symbols=rows), 1) for rows in (8000, 80_000)]
    return check_growth("the table of hidden_markov", *tables) and all(linear)


def main() -> None:
    crowd = 4 * len(os.sched_getaffinity(0))
    gf.set_num_threads(2)
    steps = {workload.__name__: Step(workload, 1) for workload in workloads.WORKLOADS}
    print(f"{'':12}speed over one thread's   ten times the batch")
    print(f"{'':12}{'2 threads':>24}{'time':>10}{'memory':>10}")
    for workload, (name, step) in zip(workloads.WORKLOADS, steps.items(), strict=True):
        two, large = ratio((step, 1), (step, 2)), Step(workload, 10)
        growth = f"{ratio((large, 2), (step, 2)):10.1f}{large.bytes / step.bytes:10.1f}"
        print(f"{name:12}{two:24.2f}{growth}", flush=True)
    linear = check_loops()
    # These come last, since the further threads stay.
    print(f"{'':12}{f'{crowd} threads':>24}")
    for name, step in steps.items():
        print(f"{name:12}{ratio((step, 1), (step, crowd)):24.2f}", flush=True)
    gf.set_num_threads(2)
    for times in (1, 2, 4, 8, 16):
        mebibytes = Step(attention, times).function.stats().arena_bytes / 2**20
        print(f"the gradient of attention over {1024 * times} tokens takes {mebibytes:.1f} MiB")
    sys.exit(not linear)


if __name__ == "__main__":
    main()
