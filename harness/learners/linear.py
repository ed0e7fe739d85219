"""A linear model of each row's own features: multinomial logistic regression for classes, and ridge for numbers."""

from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from harness.files import read_json, write_json
from harness.learners.base import Allowance, Appetite, Examples, Learner, Output, positive
from harness.learners.neural.scaling import Scaling
from harness.learners.rows import thinned
from harness.metrics import softmax

MOST_CELLS, MOST_ITERATIONS = 50_000_000, 150
HUBER = 0.05  # deviations of the target, within which the absolute error is rounded off


def standardised_sample(train: Examples, scaling: Scaling, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Features, targets and weights that add up to 1, of as many scored rows as fit in memory."""
    rows = np.flatnonzero(train.scored)
    rows = np.sort(np.random.default_rng(seed).permutation(rows)[: MOST_CELLS // train.source.shape[1]])
    weight = train.weights()[rows].astype(np.float32)
    return scaling.inputs(train, rows), scaling.targets(train.target[rows]), weight / weight.sum()


class Linear(Learner):
    @dataclass(frozen=True)
    class Settings:
        penalty: float = positive(0.003)

    preload = ("scipy.optimize",)
    libraries = ("scipy",)
    looks_ahead = False
    appetite = Appetite(fit_seconds=0, copies=0.5)

    @staticmethod
    def least_seconds(rows: int) -> float:
        return 0.5 + rows / 10_000

    def fit(self, train: Examples, allowance: Allowance, output: Output) -> None:
        from scipy.optimize import minimize

        train = train.cut(self.setup.seed)
        scaling = Scaling.fit(train, 0, scale_targets=not self.setup.probabilities)
        x, y, weight = standardised_sample(thinned(train, self.setup.seed) if self.setup.events else train, scaling, 0)
        losses: list[float] = []

        def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
            weights = values.reshape(-1, y.shape[1]).astype(np.float32)
            by_row, slope = self._loss(x @ weights[:-1] + weights[-1], y)
            slope, pull = slope * weight[:, None], self.settings.penalty * weights[:-1]
            losses.append(float(weight @ by_row.astype(float) + (pull * weights[:-1]).sum() / 2))
            return losses[-1], np.append(x.T @ slope + pull, slope.sum(axis=0)).astype(float)

        def review(_: np.ndarray) -> None:
            output.record("train_loss", len(losses), losses[-1])
            if allowance.left() <= 0:
                raise StopIteration

        start = np.zeros((x.shape[1] + 1, y.shape[1]))
        start[-1] = np.log(weight @ y + 1e-6) if self.setup.probabilities else 0
        allowance.reserve += 0.05 + 2e-8 * x.shape[1] * allowance.predict_rows
        options = {"maxiter": allowance.steps or MOST_ITERATIONS, "ftol": 1e-6}
        found = minimize(loss, start.ravel(), jac=True, method="L-BFGS-B", callback=review, options=options).x
        saved = {"scaling": asdict(scaling), "weights": found.reshape(start.shape).tolist()}
        write_json(output.model / "linear.json", saved)

    def predict(self, data: Examples, model: Path) -> np.ndarray:
        saved = read_json(model / "linear.json")
        scaling, weights = Scaling(**saved["scaling"]), np.array(saved["weights"], dtype=np.float32)
        output = (
            np.concatenate([scaling.inputs(part, part.scored) @ weights[:-1] for part in data.chunks()]) + weights[-1]
        )
        return softmax(output) if self.setup.probabilities else scaling.restore(output)

    def _loss(self, output: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's loss, and its slope in the output."""
        if self.setup.probabilities:
            chances = softmax(output)
            return -(y * np.log(chances + 1e-30)).sum(axis=1), chances - y
        error = output - y
        if self.setup.loss == "l1":
            rounded = np.hypot(error, HUBER)
            return rounded.sum(axis=1), error / rounded
        return np.square(error).sum(axis=1) / 2, error
