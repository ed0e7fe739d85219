"""The meta-learners for log loss. They fit all classes at once, from predictions of rows x trials x classes."""

from collections.abc import Callable

import numpy as np

from harness.metrics import LEAST_PROBABILITY
from harness.stacking.methods import MOST_MEMBERS, Parameters, fit_blend, resample


def fit_mixture(predictions: np.ndarray, truth: np.ndarray) -> list[Parameters]:
    """A weighted mean of the probabilities."""
    rows, classes = np.divmod(resample(truth.ravel()), truth.shape[1])
    return [fit_blend(predictions[rows, :, classes], np.ones(len(rows)), "log")] * truth.shape[1]


def fit_product(predictions: np.ndarray, truth: np.ndarray) -> list[Parameters]:
    """A weighted sum of the logarithms, which can also make them more or less sure."""
    from scipy.optimize import minimize
    from scipy.special import log_softmax

    logs = np.log(np.maximum(predictions, LEAST_PROBABILITY))
    members = np.argsort(-np.einsum("rtc,rc->t", logs, truth), kind="stable")[:MOST_MEMBERS]
    logs = logs[:, members].transpose(1, 0, 2).reshape(len(members), -1)

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        chances = log_softmax((weights @ logs).reshape(truth.shape), axis=1)
        return -(truth * chances).sum() / len(truth), logs @ (np.exp(chances) - truth).ravel() / len(truth)

    start, bounds = np.eye(len(members))[0], [(0, 3)] * len(members)
    weights = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": 25}).x
    used = np.flatnonzero(weights > 1e-3) if weights.max() > 1e-3 else [0]
    return [{"members": members[used].tolist(), "weights": weights[used].tolist()}] * truth.shape[1]


CLASS_METHODS: dict[str, Callable[[np.ndarray, np.ndarray], list[Parameters]]] = {
    "blend": fit_mixture,
    "product": fit_product,
}
