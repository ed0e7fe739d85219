"""The state-space model as a learner. It imports numba only once it works."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from harness.errors import InputError
from harness.learners.base import Allowance, Appetite, Examples, Learner, Output, positive
from harness.learners.traces import MOST_ROWS


class StateSpace(Learner):
    @dataclass(frozen=True)
    class Settings:
        states: int = positive(4, le=64)
        hidden: int = positive(10, le=128)
        decay: float = positive(3.0)
        jolt: float = field(default=0.0, metadata={"ge": 0, "le": 0.9})
        free_start: bool = True

    preload = ("harness.learners.state_space.fitting",)
    libraries = ("numba", "scipy")

    appetite = Appetite(fit_seconds=12, predict_seconds=2, copies=2, reads_sequences=True, most_rows=MOST_ROWS)

    @staticmethod
    def least_seconds(rows: int) -> float:
        return 1.5 + min(rows, 1_500_000) / 60_000

    def check(self) -> None:
        if self.setup.loss == "log":
            raise InputError("it predicts numbers, and cannot train on log loss.")

    def fit(self, train: Examples, allowance: Allowance, output: Output) -> None:
        from harness.learners.state_space import fitting

        fitting.fit(train, self.settings, self.setup, allowance, output)

    def predict(self, data: Examples, model: Path) -> np.ndarray:
        from harness.learners.state_space import fitting

        return fitting.predict(data, self.setup, model)
