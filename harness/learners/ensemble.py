"""Several models of one trial, from its folds, refits or seeds, as one prediction."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np

from harness.learners.base import Allowance, Examples, Learner, Output

Combination = Literal["mean", "median", "mean_or_median"]
STRAY = 4.5  # median absolute deviations, which is three standard deviations of a normal distribution


def combined(predictions: Sequence[np.ndarray], how: Combination) -> np.ndarray:
    stacked = np.stack(predictions).astype(np.float64)
    if how == "mean":
        return stacked.mean(axis=0)
    median = np.median(stacked, axis=0)
    if how == "median":
        return median
    # The mean is the more precise where the models agree, and the median is safe where one strays.
    distance = np.abs(stacked - median)
    return np.where(distance.max(axis=0) > STRAY * np.median(distance, axis=0), median, stacked.mean(axis=0))


class Seeds(Learner):
    """Learners that differ in their seed alone. They share the allowance equally."""

    def __init__(self, learners: Sequence[Learner], how: Combination) -> None:
        super().__init__(how, learners[0].setup)
        self.learners = {f"seed-{number}": learner for number, learner in enumerate(learners)}

    def fit(self, train: Examples, allowance: Allowance, output: Output) -> None:
        for done, (name, learner) in enumerate(self.learners.items()):
            with allowance.part(1 / (len(self.learners) - done), allowance.predict_rows) as share:
                learner.fit(train, share, output.part(name))

    def predict(self, data: Examples, model: Path) -> np.ndarray:
        return combined([learner.predict(data, model / name) for name, learner in self.learners.items()], self.settings)
