"""The baseline without any skill: a value drawn evenly from the range of the training targets."""

import hashlib
from pathlib import Path

import numpy as np

from harness.files import read_json, write_json
from harness.learners.base import Allowance, Appetite, Examples, Learner, Output


class Random(Learner):
    looks_ahead = False
    appetite = Appetite(fit_seconds=0, copies=0)

    def fit(self, train: Examples, allowance: Allowance, output: Output) -> None:
        target = train.target[train.scored]
        write_json(output.model / "range.json", [target.min(axis=0).tolist(), target.max(axis=0).tolist()])

    def predict(self, data: Examples, model: Path) -> np.ndarray:
        low, high = np.array(read_json(model / "range.json"))
        # Drawn from a row's features, so that it is the same in any company, and in every fold's model.
        draws = b"".join(hashlib.shake_128(row.data).digest(4 * len(low)) for row in data.features(data.scored))
        return low + (high - low) * np.frombuffer(draws, "<u4").reshape(-1, len(low)) / 2**32
