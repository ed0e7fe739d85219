"""How jobs fit onto cores."""

import math
from collections.abc import Callable, Sequence

JOB_OVERHEAD = 0.1  # seconds to fork, notice the end and store the result


def thread_counts(weights: Sequence[float], cores: int) -> list[int]:
    """One thread a job, since jobs side by side beat threads, unless a job's part of the work is several cores'."""
    total = sum(weights) or 1
    return [min(cores, max(1, math.floor(cores * weight / total + 0.15))) for weight in weights]


def makespan(jobs: Sequence[tuple[float, int]], busy: Sequence[float]) -> float:
    """When the last of these (seconds, threads) ends, started in order on cores that are `busy` for so long."""
    free = sorted(busy)
    for seconds, threads in jobs:
        end = free[threads - 1] + seconds + JOB_OVERHEAD
        free = sorted([*free[threads:], *[end] * threads])
    return free[-1]


def largest(fits: Callable[[float], bool], high: float) -> float:
    """The largest value from 0 to `high` that fits, by bisection."""
    if fits(high):
        return high
    low = 0.0
    for _ in range(24):
        middle = (low + high) / 2
        low, high = (middle, high) if fits(middle) else (low, middle)
    return low
