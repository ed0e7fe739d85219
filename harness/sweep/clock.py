"""The budget: wall-clock time, summed over every command that has worked on a sweep."""

import time
from dataclasses import dataclass


@dataclass(frozen=True)
class Clock:
    budget: float
    spent_before: float
    started: float  # when this command began, on the clock of time.monotonic

    def spent(self) -> float:
        return self.spent_before + time.monotonic() - self.started

    def left(self) -> float:
        return self.budget - self.spent()
