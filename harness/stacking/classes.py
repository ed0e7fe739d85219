"""The meta-learners for probabilities. They fit all classes at once, from predictions of rows x trials x classes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from harness.metrics import LOG_LOSS, Loss, mean_loss, softmax
from harness.stacking.methods import MOST_MEMBERS, Parameters, fit_blend, resample

BLEND_CELLS = 200_000
FLOOR = 1e-5
SLIGHT = 0.02  # an error in a probability


@dataclass(frozen=True)
class Scored:
    loss: Loss
    scale: np.ndarray  # what each class is divided by

    def __call__(self, truth: np.ndarray, chances: np.ndarray) -> float:
        if self.loss == "log":
            return LOG_LOSS.measure(truth, chances)
        return float(mean_loss(self.loss, (chances - truth) / self.scale))

    def of_logits(self, truth: np.ndarray, logits: np.ndarray) -> tuple[float, np.ndarray]:
        """The loss a row, and its slope in each logit. Any loss but `log` is taken to be the Brier score."""
        chances = softmax(logits)
        if self.loss == "log":
            return self(truth, chances), (chances - truth.astype(np.float32)) / len(truth)
        error = chances - truth.astype(np.float32)
        pull = 2 * error * (self.scale**-2.0).astype(np.float32) / len(truth)
        slope = chances * (pull - (pull * chances).sum(axis=1, keepdims=True))
        return float((pull * error).sum(dtype=np.float64) / 2), slope


def fit_mixture(predictions: np.ndarray, truth: np.ndarray, scored: Scored) -> Parameters:
    """A weighted mean of the probabilities."""
    if scored.loss == "log":
        rows, classes = np.divmod(resample(truth.ravel()), truth.shape[1])
        return fit_blend(predictions[rows, :, classes], np.ones(len(rows)), "log")
    # Cells on which all trials are nearly right cannot decide between them.
    errors = ((predictions - truth[:, None]) / scored.scale).transpose(0, 2, 1).reshape(-1, predictions.shape[1])
    errors = errors[np.abs(errors).max(axis=1) >= min(SLIGHT, np.abs(errors).max())]
    errors = errors[:: 1 + len(errors) // BLEND_CELLS]
    return fit_blend(errors, np.zeros(len(errors)), scored.loss)


def fit_product(predictions: np.ndarray, truth: np.ndarray, scored: Scored) -> Parameters:
    """A weighted sum of the logarithms, which can also make them more or less sure."""
    members = ranked(predictions, truth, scored)
    logs = logs_of(predictions[:, members]).transpose(1, 0, 2).reshape(len(members), -1)

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        value, slope = scored.of_logits(truth, (weights.astype(np.float32) @ logs).reshape(truth.shape))
        return value, logs @ slope.ravel()

    weights = minimised(loss, np.eye(len(members))[0], [(0, 3)] * len(members))
    used = np.flatnonzero(weights > 1e-3) if weights.max() > 1e-3 else [0]
    return {"members": members[used].tolist(), "weights": weights[used].tolist()}


def product(parameters: Parameters, predictions: np.ndarray) -> np.ndarray:
    return softmax(np.einsum("rtc,t->rc", logs_of(predictions), parameters["weights"]))


def mixture(parameters: Parameters, predictions: np.ndarray) -> np.ndarray:
    return np.einsum("rtc,t->rc", predictions[:, parameters["members"]], parameters["weights"])


def ranked(predictions: np.ndarray, truth: np.ndarray, scored: Scored) -> np.ndarray:
    losses = [scored(truth, predictions[:, trial]) for trial in range(predictions.shape[1])]
    return np.argsort(losses, kind="stable")[:MOST_MEMBERS]


def logs_of(chances: np.ndarray) -> np.ndarray:
    # A forest's probability of zero says no more than that it is small.
    return np.log(np.maximum(chances, 0).astype(np.float32) + np.float32(FLOOR))


def minimised(
    loss: Callable[[np.ndarray], tuple[float, np.ndarray]], start: np.ndarray, bounds: Sequence[tuple[float, float]]
) -> np.ndarray:
    from scipy.optimize import minimize

    return minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxfun": 25}).x
