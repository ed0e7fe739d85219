"""The baseline that any skill must beat: the constant with the least training loss."""

from pathlib import Path

import numpy as np

from harness.files import read_json, write_json
from harness.learners.base import Allowance, Examples, Learner, Output
from harness.metrics import best_constant


class Constant(Learner):
    def fit(self, train: Examples, allowance: Allowance, output: Output) -> None:
        write_json(output.model / "constant.json", best_constant(self.setup.loss, train.target[train.scored]).tolist())

    def predict(self, data: Examples, model: Path) -> np.ndarray:
        return np.tile(read_json(model / "constant.json"), (int(data.scored.sum()), 1))
