"""How far a training has got, and the learning rate that goes with that."""

import math
import time
from dataclasses import dataclass, field

WARM_UP = 0.03  # of the training
PLATEAU_CUT = 0.5


@dataclass
class Progress:
    """It follows the steps, the clock, or whichever of the two ends first."""

    steps: int | None
    seconds: float  # from now until the end
    step: int = 0
    done: float = 0.0  # from 0 to 1
    _time: float = field(default_factory=time.monotonic)

    def advance(self) -> None:
        now = time.monotonic()
        took, self._time = now - self._time, now
        self.step += 1
        # If another step like this one would overrun, this was the last.
        self.done += (1 - self.done) * (took / self.seconds if self.seconds > 2 * took else 1)
        self.seconds -= took
        if self.seconds <= took:
            self.done = 1.0
        elif self.steps:
            self.done = max(self.done, self.step / self.steps)


def rate_factor(schedule: str, done: float, cycles: int = 1) -> float:
    """The share of the peak learning rate. All but `plateau` reach zero as the training ends."""
    warmed = min(done / WARM_UP + 0.01, 1)
    if schedule == "linear":
        return warmed * (1 - done)
    if schedule == "plateau":
        return warmed
    if schedule == "restarts":  # each cycle is twice as long as the one before
        done = 2 ** (math.log2(1 + done * (2**cycles - 1)) % 1) - 1
    return warmed * (1 + math.cos(math.pi * done)) / 2


@dataclass
class Plateau:
    """Cuts the learning rate whenever the loss on sequences set aside has stopped falling."""

    patience: int
    factor: float = 1.0
    best: float = math.inf
    waited: int = 0

    def is_best(self, loss: float) -> bool:
        if loss < self.best:
            self.best, self.waited = loss, 0
            return True
        self.waited += 1
        if self.waited >= self.patience:
            self.factor, self.waited = self.factor * PLATEAU_CUT, 0
        return False
