"""When to stop adding trees: at the step count, at the deadline, or when the check rows stop improving."""

import math
import time
from collections.abc import Callable

import numpy as np

from harness.learners.base import Allowance, Output
from harness.learners.rows import Rows

MOST_ROUNDS = 100_000
LEAST_ROUNDS = 200
LEAST_GAIN = 0.01  # of the check loss, over the second half of the rounds so far
SAMPLE_ROWS = 2_000
SAVE_AND_LOAD_SECONDS_PER_TREE = 2e-4


class Rounds:
    def __init__(self, allowance: Allowance, output: Output, fit: Rows, most: int = MOST_ROUNDS) -> None:
        self.allowance, self.output = allowance, output
        self.sample = fit.x[:SAMPLE_ROWS]
        self.trees_a_round = fit.classes if fit.classes > 2 else 1
        self.most = allowance.steps or most
        self.count = self.best_count = 0
        self.best_loss = math.inf
        self.best_losses: list[float] = []
        self.seconds_a_round = 0.0

    def enough(self, check_loss: float, predict: Callable[[np.ndarray], object]) -> bool:
        """Call after each round."""
        self.count += 1
        self.output.record("check_loss", self.count, check_loss)
        if check_loss < self.best_loss:
            self.best_loss, self.best_count = check_loss, self.count
        self.best_losses.append(self.best_loss)
        # Predicting a large test set can cost as much as fitting. Time it whenever the model has grown fourfold.
        if self.count in (4, 16, 64, 256, 1024, 4096, 16384):
            began = time.monotonic()
            predict(self.sample)
            seconds = (time.monotonic() - began) * self.allowance.predict_rows / len(self.sample)
            self.seconds_a_round = 1.1 * seconds / self.count + SAVE_AND_LOAD_SECONDS_PER_TREE * self.trees_a_round
        self.allowance.reserve = self.seconds_a_round * self.best_count
        # The long tail of tiny gains makes huge models; the time does more good in a model on another split.
        stalled = self.count >= LEAST_ROUNDS and self.best_loss > (1 - LEAST_GAIN) * self.best_losses[self.count // 2]
        return self.count >= self.most or stalled or self.allowance.left() <= 0
