"""Metrics. Each scores whole predictions, and names the per-row loss that learners and the stack fit."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

Loss = Literal["l1", "l2"]


@dataclass(frozen=True)
class Metric:
    name: str
    loss: Loss
    measure: Callable[[np.ndarray, np.ndarray], float]  # (truth, prediction), each rows x targets
    greater_is_better: bool = False

    def rank(self, score: float) -> float:
        """A sort key: lower is better."""
        return -score if self.greater_is_better else score


def mean_loss(loss: Loss, error: np.ndarray, axis: int | None = None) -> np.ndarray:
    return (np.abs(error) if loss == "l1" else np.square(error)).mean(axis=axis)


def best_constant(loss: Loss, target: np.ndarray) -> np.ndarray:
    return np.median(target, axis=0) if loss == "l1" else target.mean(axis=0)


MAE = Metric("mae", "l1", lambda truth, guess: float(mean_loss("l1", guess - truth)))
RMSE = Metric("rmse", "l2", lambda truth, guess: float(np.sqrt(mean_loss("l2", guess - truth, axis=0)).mean()))
BRIER = Metric("brier", "l2", lambda truth, guess: float(mean_loss("l2", guess - truth, axis=0).sum()))
