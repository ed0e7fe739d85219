"""The base of learners that see independent rows, and fit one model for each target."""

from abc import abstractmethod
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from harness.files import read_json, write_json
from harness.learners.base import Allowance, Examples, Learner, Output


@dataclass(frozen=True)
class Rows:
    x: np.ndarray
    y: np.ndarray


class RowLearner(Learner):
    def fit(self, train: Examples, allowance: Allowance, output: Output) -> None:
        parts = [Rows(part.features(part.scored), part.target[part.scored]) for part in train.split(self.setup.seed)]
        # Standardised, because the libraries' thresholds and penalties are in the target's units.
        centre, spread = parts[0].y.mean(axis=0), parts[0].y.std(axis=0)
        write_json(output.model / "targets.json", {"centre": centre.tolist(), "spread": spread.tolist()})
        varying = np.flatnonzero(spread > 0)
        for done, column in enumerate(varying):
            fit, check = (Rows(part.x, (part.y[:, column] - centre[column]) / spread[column]) for part in parts)
            own = output.part(f"target-{column}")
            with allowance.part(1 / (len(varying) - done), allowance.predict_rows) as share:
                self.fit_target(fit, check, share, own)
            for name, curve in output.curves.items():
                if name.startswith(own.prefix):
                    unit = spread[column] if self.setup.loss == "l1" else spread[column] ** 2
                    curve[:] = [(step, float(value * unit)) for step, value in curve]

    def predict(self, data: Examples, model: Path) -> np.ndarray:
        targets = read_json(model / "targets.json")
        x = data.features(data.scored)
        prediction = np.tile(targets["centre"], (len(x), 1))
        for column in np.flatnonzero(targets["spread"]):
            prediction[:, column] += targets["spread"][column] * self.predict_target(x, model / f"target-{column}")
        return prediction

    @abstractmethod
    def fit_target(self, fit: Rows, check: Rows, allowance: Allowance, output: Output) -> None:
        """Fit one standardised target. `check` holds other groups, for early stopping or a search."""

    @abstractmethod
    def predict_target(self, x: np.ndarray, model: Path) -> np.ndarray: ...
