"""The baseline that any skill must beat: the constant with the least training loss."""

from pathlib import Path

import numpy as np

from harness.data.schema import weights_of
from harness.files import read_json, write_json
from harness.learners.base import Allowance, Appetite, Examples, Learner, Output
from harness.metrics import best_constant


class Constant(Learner):
    looks_ahead = False
    appetite = Appetite(fit_seconds=0, predict_seconds=0, copies=0)

    def fit(self, train: Examples, allowance: Allowance, output: Output) -> None:
        best = best_constant(self.setup.loss, train.target[train.scored], weights_of(train.weight, train.scored))
        write_json(output.model / "constant.json", best.tolist())

    def predict(self, data: Examples, model: Path) -> np.ndarray:
        return np.tile(read_json(model / "constant.json"), (int(data.scored.sum()), 1))
