"""One learner corrects another: it sees the first one's prediction, and fits what that leaves."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from harness.learners.base import Allowance, Examples, Learner, Output

BASE_SHARE = 0.45  # of the time, at most


class Residual(Learner):
    def __init__(self, learner: Learner, base: Learner) -> None:
        super().__init__(None, learner.setup)
        self.learner, self.base = learner, base

    def fit(self, train: Examples, allowance: Allowance, output: Output) -> None:
        base = output.part("base")
        with allowance.part(BASE_SHARE, allowance.predict_rows + len(train.scored)) as share:
            self.base.fit(train, share, base)
        left = allowance.left()
        extended, guess = self._with_guess(train, base.model)
        if allowance.steps is None:
            allowance.reserve = 1.3 * (left - allowance.left()) * allowance.predict_rows / train.scored.sum()
        self.learner.fit(replace(extended, target=train.target - guess), allowance, output.part("residual"))

    def predict(self, data: Examples, model: Path) -> np.ndarray:
        parts = []
        for part in data.chunks():
            extended, guess = self._with_guess(part, model / "base")
            parts.append(guess[part.scored] + self.learner.predict(extended, model / "residual"))
        return np.concatenate(parts)

    def _with_guess(self, data: Examples, model: Path) -> tuple[Examples, np.ndarray]:
        """The features, and after them the base's prediction and its change, on unscored rows too."""
        guess = self.base.predict(replace(data.without_labels(), scored=np.ones_like(data.scored), weight=None), model)
        change = np.diff(guess, axis=0, prepend=guess[:1])
        change[data.offsets[:-1]] = 0
        return data.with_added(np.hstack([guess, change])), guess
