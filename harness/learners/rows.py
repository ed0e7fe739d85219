"""The base of learners that see independent rows, and fit one model for each target."""

from abc import abstractmethod
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from harness.files import read_json, write_json
from harness.learners.base import Allowance, Examples, Learner, Output

MOST_BAGS = 10


@dataclass(frozen=True)
class Rows:
    x: np.ndarray
    y: np.ndarray


class RowLearner(Learner):
    def fit(self, train: Examples, allowance: Allowance, output: Output) -> None:
        """A model that converges early is bagged: fitted again on other splits, for as long as the time allows."""
        # Standardised, because the libraries' thresholds and penalties are in the target's units.
        centre, spread = train.target[train.scored].mean(axis=0), train.target[train.scored].std(axis=0)
        for bag in range(1 if allowance.steps else MOST_BAGS):
            left = allowance.left()
            self._fit_bag(train.split(self.setup.seed + bag), centre, spread, allowance, output.part(f"bag-{bag}"))
            if allowance.left() < 0.7 * (left - allowance.left()):
                break
        write_json(
            output.model / "targets.json", {"centre": centre.tolist(), "spread": spread.tolist(), "bags": bag + 1}
        )

    def _fit_bag(
        self,
        split: tuple[Examples, Examples],
        centre: np.ndarray,
        spread: np.ndarray,
        allowance: Allowance,
        output: Output,
    ) -> None:
        parts = [Rows(part.features(part.scored), part.target[part.scored]) for part in split]
        varying = np.flatnonzero(spread > 0)
        for done, column in enumerate(varying):
            fit, check = (Rows(part.x, (part.y[:, column] - centre[column]) / spread[column]) for part in parts)
            own = output.part(f"target-{column}")
            with allowance.part(1 / (len(varying) - done), allowance.predict_rows) as share:
                self.fit_target(fit, check, share, own)
            own.scale_curves(spread[column] if self.setup.loss == "l1" else spread[column] ** 2)

    def predict(self, data: Examples, model: Path) -> np.ndarray:
        targets = read_json(model / "targets.json")
        x = data.features(data.scored)
        prediction = np.tile(targets["centre"], (len(x), 1))
        for column in np.flatnonzero(targets["spread"]):
            bags = [self.predict_target(x, model / f"bag-{bag}" / f"target-{column}") for bag in range(targets["bags"])]
            prediction[:, column] += targets["spread"][column] * np.mean(bags, axis=0)
        return prediction

    @abstractmethod
    def fit_target(self, fit: Rows, check: Rows, allowance: Allowance, output: Output) -> None:
        """Fit one standardised target. `check` holds other groups, for early stopping or a search."""

    @abstractmethod
    def predict_target(self, x: np.ndarray, model: Path) -> np.ndarray: ...
