"""Times several calls in one process."""

import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

ROUNDS, SECONDS = 7, 0.15
# The peers' threads spin for a while after a call, and would slow the next engine.
PAUSE = 0.15


def _seconds_of(call: Callable[[], Any]) -> float:
    time.sleep(PAUSE)
    times: list[float] = []
    while sum(times) < SECONDS:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def medians(calls: Sequence[Callable[[], Any]], rounds: int = ROUNDS) -> list[float]:
    """The seconds of each call. They take turns, since a shared machine's speed drifts."""
    for call in calls:
        call()
    times = [[_seconds_of(call) for call in calls] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*times, strict=True)]
