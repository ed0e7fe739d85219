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


def _mae(truth: np.ndarray, guess: np.ndarray, weight: Weight = None) -> float:
    return float(mean_loss("l1", guess - truth, 0, weight).mean())


def _rmse(truth: np.ndarray, guess: np.ndarray, weight: Weight = None) -> float:
    return float(np.sqrt(mean_loss("l2", guess - truth, 0, weight)).mean())


def _brier(truth: np.ndarray, guess: np.ndarray, weight: Weight = None) -> float:
    return float(mean_loss("l2", guess - truth, 0, weight).sum())


def _log_loss(truth: np.ndarray, guess: np.ndarray, weight: Weight = None) -> float:
    return float(np.average(-(truth * np.log(np.maximum(guess, LEAST_PROBABILITY))).sum(axis=1), weights=weight))


def _accuracy(truth: np.ndarray, guess: np.ndarray, weight: Weight = None) -> float:
    return float(np.average(truth.argmax(axis=1) == guess.argmax(axis=1), weights=weight))


def _macro_f1(truth: np.ndarray, guess: np.ndarray, weight: Weight = None) -> float:
    """Over the classes that are true or predicted somewhere."""
    true, chosen, classes = truth.argmax(axis=1), guess.argmax(axis=1), truth.shape[1]
    weight = np.ones(len(true)) if weight is None else weight
    hits = np.bincount(true, weight * (true == chosen), classes)
    both = np.bincount(true, weight, classes) + np.bincount(chosen, weight, classes)
    return float((2 * hits[both > 0] / both[both > 0]).mean())


MAE, RMSE = Metric("mae", "l1", _mae), Metric("rmse", "l2", _rmse)
BRIER, LOG_LOSS = Metric("brier", "l2", _brier), Metric("logloss", "log", _log_loss)
ACCURACY = Metric("accuracy", "log", _accuracy, greater_is_better=True)
MACRO_F1 = Metric("f1", "log", _macro_f1, greater_is_better=True)
EVENT_AP = Metric("event_ap", "log", average_precision, greater_is_better=True, of_events=True)


def needs_classes(metric: Metric) -> bool:
    return not metric.of_events and (metric.loss == "log" or metric == BRIER)
