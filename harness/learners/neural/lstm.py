"""A residual stack of bidirectional LSTMs."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from harness.learners.base import Allowance, Examples, Learner, Output, positive


class Lstm(Learner):
    @dataclass(frozen=True)
    class Settings:
        width: int = positive(64)
        blocks: int = positive(3)
        batch_size: int = positive(32)
        learning_rate: float = positive(8e-3)
        weight_decay: float = field(default=0.1, metadata={"ge": 0})
        difference_weight: float = field(default=2.0, metadata={"ge": 0})

    preload = ("harness.learners.neural.training",)
    libraries = ("torch",)

    @staticmethod
    def least_seconds(rows: int) -> float:
        return 3 + rows / 5_000

    def fit(self, train: Examples, allowance: Allowance, output: Output) -> None:
        from harness.learners.neural import training

        training.fit(train, self.settings, self.setup, allowance, output)

    def predict(self, data: Examples, model: Path) -> np.ndarray:
        from harness.learners.neural import training

        return training.predict(data, self.settings, self.setup, model)
