"""How gradfuse's time and memory change with threads, the batch, and attention's length."""

import os

import workloads
from measure import Figures, measure

# A shared machine's speed drifts, so the settings take turns and the best of each counts.
ROUNDS = 2


def best_of(name: str, *settings: tuple[int, int]) -> list[Figures]:
    """A setting is a multiple of the batch, and a number of threads."""
    rounds = [[measure(name, "gradfuse", *setting) for setting in settings] for _ in range(ROUNDS)]
    return [min(tries, key=lambda figures: figures.step) for tries in zip(*rounds, strict=True)]


def memory(figures: Figures) -> int:
    return figures.passed_bytes + figures.arena_bytes


def main() -> None:
    crowd = 4 * len(os.sched_getaffinity(0))
    print(f"{'':12}speed over one thread's   ten times the batch")
    print(f"{'':12}{'2 threads':>10}{f'{crowd} threads':>12}{'time':>10}{'memory':>10}")
    for workload in workloads.WORKLOADS:
        name = workload.__name__
        one, two, many, large = best_of(name, (1, 1), (1, 2), (1, crowd), (10, 2))
        threads = f"{one.step / two.step:10.2f}{one.step / many.step:12.2f}"
        print(
            f"{name:12}{threads}{large.step / two.step:10.1f}{memory(large) / memory(two):10.1f}",
            flush=True,
        )
    for times in (1, 2, 4, 8, 16):
        mebibytes = measure("attention", "gradfuse", times).arena_bytes / 2**20
        print(f"the gradient of attention over {1024 * times} tokens takes {mebibytes:.1f} MiB")


if __name__ == "__main__":
    main()
