"""How gradfuse's time and memory change with threads, the batch, and attention's length."""

import os
import statistics
import time

import workloads
from engines import Gradfuse
from measure import WORKLOADS
from trees import each, leaves

import gradfuse as gf

# A shared machine's speed drifts within seconds, so the settings take short turns, and a figure is
# the median of the rounds' ratios.
ROUNDS, SECONDS = 25, 0.1


class Step:
    """A compiled workload, at a multiple of its batch."""

    def __init__(self, name: str, times: int) -> None:
        on = Gradfuse()
        plain, arrays = WORKLOADS[name](on, times)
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


def main() -> None:
    crowd = 4 * len(os.sched_getaffinity(0))
    gf.set_num_threads(2)
    steps = {workload.__name__: Step(workload.__name__, 1) for workload in workloads.WORKLOADS}
    print(f"{'':12}speed over one thread's   ten times the batch")
    print(f"{'':12}{'2 threads':>24}{'time':>10}{'memory':>10}")
    for name, step in steps.items():
        two, large = ratio((step, 1), (step, 2)), Step(name, 10)
        growth = f"{ratio((large, 2), (step, 2)):10.1f}{large.bytes / step.bytes:10.1f}"
        print(f"{name:12}{two:24.2f}{growth}", flush=True)
    # These come last, since the further threads stay.
    print(f"{'':12}{f'{crowd} threads':>24}")
    for name, step in steps.items():
        print(f"{name:12}{ratio((step, 1), (step, crowd)):24.2f}", flush=True)
    gf.set_num_threads(2)
    for times in (1, 2, 4, 8, 16):
        mebibytes = Step("attention", times).function.stats().arena_bytes / 2**20
        print(f"the gradient of attention over {1024 * times} tokens takes {mebibytes:.1f} MiB")


if __name__ == "__main__":
    main()
