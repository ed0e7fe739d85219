"""A second layer of models over subsets of the trials' probabilities, with a weighted average on top."""

from collections.abc import Callable

import numpy as np

from harness.metrics import softmax
from harness.stacking.classes import SLIGHT, Scored, fit_mixture, logs_of, minimised, mixture, ranked
from harness.stacking.methods import REPEATABLE, Parameters

MOST_CELLS = 400_000  # rows x classes
PULL = 10.0  # in rows: draws each class's own weights towards those that all share
TREES = {"objective": "l2", "num_leaves": 8, "min_data_in_leaf": 200, "learning_rate": 0.15, "max_bin": 31}


def fit_layers(predictions: np.ndarray, truth: np.ndarray, scored: Scored) -> Parameters:
    """Each model is fitted on either half of the rows, so that the average is weighted on rows that it did not see."""
    step = 1 + truth.size // MOST_CELLS
    members = ranked(predictions[::step], truth[::step], scored)
    predictions, truth, random = predictions[::step, members], truth[::step], np.random.default_rng(0)
    everyone, half = np.arange(len(members)), max(len(members) // 2, 2)
    blended = np.array(fit_mixture(predictions, truth, scored)["members"])
    by_chance = np.union1d([0], random.permutation(everyone)[:half])
    plans = [("mixture", blended), ("by_class", everyone), ("by_class", by_chance), ("trees", blended)]

    first, models, guesses = np.arange(len(truth)) < len(truth) // 2, [], []
    for kind, subset in plans:
        fit, apply = _SECOND_LAYER[kind]
        halves = [fit(predictions[rows][:, subset], truth[rows], scored) for rows in (~first, first)]
        guesses.append(
            np.concatenate(
                [apply(own, predictions[rows][:, subset]) for own, rows in zip(halves, (first, ~first), strict=True)]
            )
        )
        models.append({"kind": kind, "subset": subset.tolist(), "halves": halves})
    top = fit_mixture(np.stack(guesses, axis=1), truth, scored)
    models = [
        models[number] | {"weight": weight} for number, weight in zip(top["members"], top["weights"], strict=True)
    ]
    used = sorted({member for model in models for member in model["subset"]})
    models = [model | {"subset": [used.index(member) for member in model["subset"]]} for model in models]
    return {"members": members[used].tolist(), "models": models}


def layers(parameters: Parameters, predictions: np.ndarray) -> np.ndarray:
    guesses = (
        model["weight"] / 2 * _SECOND_LAYER[model["kind"]][1](half, predictions[:, model["subset"]])
        for model in parameters["models"]
        for half in model["halves"]
    )
    return sum(guesses, np.zeros_like(predictions[:, 0]))


def _fit_by_class(predictions: np.ndarray, truth: np.ndarray, scored: Scored) -> Parameters:
    """Multinomial regression on the logarithms, with each class's own weight for each trial, and its own bias."""
    logs, (_, trials, classes) = logs_of(predictions), predictions.shape
    logs = np.concatenate([logs, np.ones_like(logs[:, :1])], axis=1)

    def weights_of(values: np.ndarray) -> np.ndarray:
        return (values[: trials + 1, None] + values[trials + 1 :].reshape(trials + 1, classes)).astype(np.float32)

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        value, slope = scored.of_logits(truth, np.einsum("rtc,tc->rc", logs, weights_of(values)))
        slopes, own = np.einsum("rtc,rc->tc", logs, slope), values[trials + 1 :]
        penalty = PULL / len(truth) * own
        return value + penalty @ own, np.concatenate([slopes.sum(axis=1), slopes.ravel() + 2 * penalty])

    start = np.concatenate([np.full(trials, 1 / trials), np.zeros(1 + (trials + 1) * classes)])
    bounds = [(0, 3)] * trials + [(-3, 3)] * (len(start) - trials)
    return {"weights": weights_of(minimised(loss, start, bounds)).tolist()}


def _by_class(parameters: Parameters, predictions: np.ndarray) -> np.ndarray:
    weights = np.array(parameters["weights"])
    return softmax(np.einsum("rtc,tc->rc", logs_of(predictions), weights[:-1]) + weights[-1])


def _fit_trees(predictions: np.ndarray, truth: np.ndarray, scored: Scored) -> Parameters:
    """Small trees that correct a mixture, one row and class at a time."""
    import lightgbm

    base = mixture(blend := fit_mixture(predictions, truth, scored), predictions)
    cells, features = _cells(predictions, base)
    if not len(features):
        return {"blend": blend, "trees": ""}
    data = lightgbm.Dataset(features, (truth - base)[cells], weight=scored.scale[cells[1]] ** -2.0)
    return {"blend": blend, "trees": lightgbm.train(TREES | REPEATABLE, data, 25).model_to_string()}


def _trees(parameters: Parameters, predictions: np.ndarray) -> np.ndarray:
    import lightgbm

    chances = mixture(parameters["blend"], predictions)
    cells, features = _cells(predictions, chances)
    if parameters["trees"] and len(features):
        corrected = chances[cells] + lightgbm.Booster(model_str=parameters["trees"]).predict(features, num_threads=1)
        chances[cells] = np.maximum(corrected, chances[cells] / 10)
    return chances / np.maximum(chances.sum(axis=1, keepdims=True), 1e-12)


def _cells(predictions: np.ndarray, base: np.ndarray) -> tuple[tuple[np.ndarray, np.ndarray], np.ndarray]:
    """Those that are in doubt, and what trees see of each."""
    rows, classes = np.nonzero((base > SLIGHT) & (base < 1 - SLIGHT))
    own = base[rows, classes]
    features = [own, base.max(axis=1)[rows], classes, predictions[rows, :, classes] - own[:, None]]
    return (rows, classes), np.column_stack(features)


Fit = Callable[[np.ndarray, np.ndarray, Scored], Parameters]
_SECOND_LAYER: dict[str, tuple[Fit, Callable[[Parameters, np.ndarray], np.ndarray]]] = {
    "mixture": (fit_mixture, mixture),
    "by_class": (_fit_by_class, _by_class),
    "trees": (_fit_trees, _trees),
}
