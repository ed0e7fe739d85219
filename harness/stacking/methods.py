"""The meta-learners. Each fits one target from trials' predictions (rows x trials), and returns plain JSON.

All of them fit the scored loss. `members` in the result lists the trials that it needs.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from harness.metrics import Loss, best_constant, mean_loss

Parameters = dict[str, Any]
FIT_ROWS = 40_000  # a meta-learner has few parameters, and more rows than this only cost time
BLEND_ROUNDS = 40
MOST_MEMBERS = 16  # for the methods whose cost or variance grows with each
REPEATABLE = {"num_threads": 1, "deterministic": True, "force_col_wise": True, "verbosity": -1}  # for LightGBM


def fit_blend(predictions: np.ndarray, truth: np.ndarray, loss: Loss) -> Parameters:
    """Greedy selection with replacement: a trial's weight is how often adding it helped most."""
    errors = np.ascontiguousarray((predictions - truth[:, None]).T, dtype=np.float32)
    total, counts = np.zeros_like(errors[0]), np.zeros(len(errors))
    best_loss, weights = np.inf, counts
    for size in range(1, BLEND_ROUNDS + 1):
        losses = mean_loss(loss, (errors + total) / size, axis=1)
        pick = losses.argmin()
        total += errors[pick]
        counts[pick] += 1
        if losses[pick] < best_loss:
            best_loss, weights = losses[pick], counts / size
    members = np.flatnonzero(weights)
    return {"members": members.tolist(), "weights": weights[members].tolist()}


def fit_median(predictions: np.ndarray, truth: np.ndarray, loss: Loss) -> Parameters:
    """The median of the best few trials."""
    ranked = _best_trials(predictions, truth, loss)
    sizes = [size for size in (1, 2, 3, 4, 5, 7, 10, MOST_MEMBERS) if size < len(ranked)] + [len(ranked)]
    size = min(sizes, key=lambda size: float(mean_loss(loss, np.median(predictions[:, ranked[:size]], axis=1) - truth)))
    return {"members": ranked[:size].tolist()}


def fit_linear(predictions: np.ndarray, truth: np.ndarray, loss: Loss) -> Parameters:
    """Regression with weights of at least zero; for absolute error, by iteratively reweighted least squares.

    A fold's predictions sink as its labels rise, since they come from the other folds. A negative weight would
    turn that into skill that no test set has.
    """
    from scipy.optimize import nnls

    members = _best_trials(predictions, truth, loss)
    table, emphasis = np.column_stack([predictions[:, members], truth]), np.ones(len(truth))
    for _ in range(20 if loss == "l1" else 1):
        centre = emphasis @ table / emphasis.sum()
        triangle = np.asarray(np.linalg.qr((table - centre) * np.sqrt(emphasis)[:, None], mode="r"))
        weights = nnls(triangle[:, :-1], triangle[:, -1])[0]
        intercept = centre[-1] - centre[:-1] @ weights
        residual = np.abs(table[:, :-1] @ weights + intercept - truth)
        emphasis = 1 / np.maximum(residual, 0.01 * residual.mean() + 1e-12)
    used = np.flatnonzero(weights) if weights.any() else [0]
    return {"members": members[used].tolist(), "weights": weights[used].tolist(), "intercept": float(intercept)}


def fit_boosted(predictions: np.ndarray, truth: np.ndarray, loss: Loss) -> Parameters:
    """Small trees that correct the blend, from where the trials disagree with it.

    Trials without skill are left out: all that trees could read from them is which fold a row is in.
    """
    import lightgbm

    losses = mean_loss(loss, predictions - truth[:, None], axis=0)
    skilled = np.flatnonzero(losses < 0.95 * mean_loss(loss, best_constant(loss, truth) - truth))
    if len(skilled) == 0:
        return fit_blend(predictions, truth, loss)
    blend = fit_blend(predictions[:, skilled], truth, loss)
    blend["members"] = skilled[blend["members"]]
    members = np.union1d(blend["members"], skilled[np.argsort(losses[skilled])[:6]])
    weights = np.zeros(len(members))
    weights[np.searchsorted(members, blend["members"])] = blend["weights"]
    base, features = _disagreement(predictions[:, members], weights)
    scale = float((truth - base).std()) or 1.0
    settings = {"objective": loss, "num_leaves": 8, "min_data_in_leaf": 300, "max_bin": 63} | REPEATABLE
    booster = lightgbm.train(settings, lightgbm.Dataset(features, (truth - base) / scale), num_boost_round=40)
    return {
        "members": members.tolist(),
        "weights": weights.tolist(),
        "scale": scale,
        "trees": booster.model_to_string(),
    }


METHODS: dict[str, Callable[[np.ndarray, np.ndarray, Loss], Parameters]] = {
    "blend": fit_blend,
    "median": fit_median,
    "linear": fit_linear,
    "boosted": fit_boosted,
}


def resample(weight: np.ndarray) -> np.ndarray:
    """Rows that each come about as often as their weight says, so that no meta-learner needs to know of weights."""
    ends = np.cumsum(weight)
    return np.searchsorted(
        ends, (np.arange(FIT_ROWS) + np.random.default_rng(0).random(FIT_ROWS)) * ends[-1] / FIT_ROWS
    )


def apply(method: str, parameters: Parameters, predictions: np.ndarray) -> np.ndarray:
    """A fitted method, on one target's predictions."""
    chosen = predictions[:, parameters["members"]].astype(np.float64)
    if method in ("single", "median"):
        return np.median(chosen, axis=1)
    if "trees" not in parameters:
        return (chosen * parameters["weights"]).sum(axis=1) + parameters.get("intercept", 0.0)
    import lightgbm

    base, features = _disagreement(chosen, np.array(parameters["weights"]))
    correction = lightgbm.Booster(model_str=parameters["trees"]).predict(features, num_threads=1)
    return base + parameters["scale"] * np.asarray(correction)


def _best_trials(predictions: np.ndarray, truth: np.ndarray, loss: Loss) -> np.ndarray:
    return np.argsort(mean_loss(loss, predictions - truth[:, None], axis=0), kind="stable")[:MOST_MEMBERS]


def _disagreement(predictions: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    base = (predictions * weights).sum(axis=1)
    return base, np.column_stack([base, predictions.std(axis=1), predictions - base[:, None]])
