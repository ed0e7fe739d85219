"""Metrics. Each scores whole predictions, and names the per-row loss that learners and the stack fit."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from harness.events.precision import average_precision

Loss = Literal["l1", "l2", "log"]
Weight = np.ndarray | None
LEAST_PROBABILITY = 1e-7


@dataclass(frozen=True)
class Metric:
    name: str
    loss: Loss
    measure: Callable[..., float]  # (truth, prediction), each rows x targets; and `weight`, if the rows have weights
    greater_is_better: bool = False
    of_events: bool = False  # if so, `measure` gets (true events, predicted events, tolerances)

    @property
    def takes_weight(self) -> bool:
        return "weight" in inspect.signature(self.measure).parameters

    def rank(self, score: float) -> float:
        """A sort key: lower is better."""
        return -score if self.greater_is_better else score


def mean_loss(loss: Loss, error: np.ndarray, axis: int | None = None, weight: Weight = None) -> np.ndarray:
    """For `log`, an error is the probability that was given to the true class, less one."""
    if loss == "log":
        return np.average(-np.log(np.maximum(1 + error, LEAST_PROBABILITY)), axis, weight)
    return np.average(np.abs(error) if loss == "l1" else np.square(error), axis, weight)


def softmax(logits: np.ndarray) -> np.ndarray:
    raised = np.exp(logits - logits.max(axis=1, keepdims=True))
    return raised / raised.sum(axis=1, keepdims=True)


def best_constant(loss: Loss, target: np.ndarray, weight: Weight = None) -> np.ndarray:
    if loss != "l1":
        return np.average(target, 0, weight)
    if weight is None:
        return np.median(target, axis=0)
    return np.quantile(target, 0.5, axis=0, weights=weight, method="inverted_cdf")


@dataclass(frozen=True)
class Averaged:
    """A measure that follows from the means of some terms over the rows, so that resampling it is cheap."""

    terms: Callable[[np.ndarray, np.ndarray], np.ndarray]  # (truth, prediction) -> rows x terms
    total: Callable[[np.ndarray], float] = np.sum

    def __call__(self, truth: np.ndarray, guess: np.ndarray, weight: Weight = None) -> float:
        return float(self.total(np.average(self.terms(truth, guess), 0, weight)))


def _squares(truth: np.ndarray, guess: np.ndarray) -> np.ndarray:
    return np.square(guess - truth)


def surprise(truth: np.ndarray, guess: np.ndarray) -> np.ndarray:
    return -(truth * np.log(np.maximum(guess, LEAST_PROBABILITY))).sum(axis=1, keepdims=True)


def _hits(truth: np.ndarray, guess: np.ndarray) -> np.ndarray:
    return (truth.argmax(axis=1) == guess.argmax(axis=1))[:, None]


def _class_counts(truth: np.ndarray, guess: np.ndarray) -> np.ndarray:
    """For each class whether it is hit, and then for each how often it is true or chosen."""
    true, chosen = (each.argmax(axis=1)[:, None] == np.arange(truth.shape[1]) for each in (truth, guess))
    return np.hstack([true & chosen, true.view(np.int8) + chosen])


def _macro_f1(means: np.ndarray) -> float:
    """Over the classes that are true or predicted somewhere."""
    hits, both = means.reshape(2, -1)
    return (2 * hits[both > 0] / both[both > 0]).mean()


MAE = Metric("mae", "l1", Averaged(lambda truth, guess: np.abs(guess - truth), np.mean))
RMSE = Metric("rmse", "l2", Averaged(_squares, lambda means: np.sqrt(means).mean()))
BRIER, LOG_LOSS = Metric("brier", "l2", Averaged(_squares)), Metric("logloss", "log", Averaged(surprise))
ACCURACY = Metric("accuracy", "log", Averaged(_hits), greater_is_better=True)
MACRO_F1 = Metric("f1", "log", Averaged(_class_counts, _macro_f1), greater_is_better=True)
EVENT_AP = Metric("event_ap", "log", average_precision, greater_is_better=True, of_events=True)


def needs_classes(metric: Metric) -> bool:
    return not metric.of_events and (metric.loss == "log" or metric == BRIER)
