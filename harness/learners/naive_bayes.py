"""Gaussian naive Bayes on soft labels, tempered: features that repeat each other would make it far too sure."""

from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from harness.errors import InputError
from harness.files import read_json, write_json
from harness.learners.base import Allowance, Appetite, Examples, Learner, Output, positive
from harness.learners.linear import standardised_sample
from harness.learners.neural.scaling import Scaling
from harness.metrics import LOG_LOSS, softmax

TEMPERATURES = 2.0 ** np.arange(0, 10, 0.5)


class NaiveBayes(Learner):
    @dataclass(frozen=True)
    class Settings:
        smoothing: float = positive(0.1)  # added to each class's variances, as a share of the feature's own

    looks_ahead = False
    appetite = Appetite(fit_seconds=0, copies=0.5)

    def check(self) -> None:
        if not self.setup.probabilities:
            raise InputError("It predicts classes, and the target is numbers. Use linear.")

    def fit(self, train: Examples, allowance: Allowance, output: Output) -> None:
        train = train.cut(self.setup.seed)
        scaling = Scaling.fit(train, 0, scale_targets=False)
        fit, check = (standardised_sample(part, scaling, 0) for part in train.split(self.setup.seed, 4))
        trial = self._moments(*fit)
        evidence = _evidence(check[0], trial)
        losses = [
            LOG_LOSS.measure(check[1], softmax(evidence / each + trial["prior"]), check[2]) for each in TEMPERATURES
        ]
        for step, loss in enumerate(losses):
            output.record("check_loss", step, loss)
        moments = {name: each.tolist() for name, each in self._moments(*standardised_sample(train, scaling, 0)).items()}
        saved = {"scaling": asdict(scaling), "moments": moments, "temperature": TEMPERATURES[np.argmin(losses)]}
        write_json(output.model / "naive_bayes.json", saved)

    def predict(self, data: Examples, model: Path) -> np.ndarray:
        saved = read_json(model / "naive_bayes.json")
        scaling, moments = (
            Scaling(**saved["scaling"]),
            {name: np.array(each) for name, each in saved["moments"].items()},
        )
        evidence = np.concatenate([_evidence(scaling.inputs(part, part.scored), moments) for part in data.chunks()])
        return softmax(evidence / saved["temperature"] + moments["prior"])

    def _moments(self, x: np.ndarray, y: np.ndarray, weight: np.ndarray) -> dict[str, np.ndarray]:
        shares = y * weight[:, None]
        prior = shares.sum(axis=0, dtype=float) + 1e-9
        mean, square = x.T @ shares / prior, np.square(x).T @ shares / prior
        return {
            "prior": np.log(prior),
            "mean": mean,
            "variance": np.maximum(square - mean**2, 0) + self.settings.smoothing,
        }


def _evidence(x: np.ndarray, moments: dict[str, np.ndarray]) -> np.ndarray:
    """Each class's log likelihood."""
    mean, variance = moments["mean"], moments["variance"]
    constant = (mean**2 / variance + np.log(variance)).sum(axis=0)
    return x @ (mean / variance) - (np.square(x) @ (1 / variance) + constant) / 2
