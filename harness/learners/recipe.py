"""A learner as plain data, from which a worker or an exported model builds it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from harness.learners.base import Examples, Learner, Setup
from harness.learners.per_group import Grouping, PerGroup
from harness.learners.solved import Solved
from harness.plugins import Plugin


@dataclass(frozen=True)
class Recipe:
    learner: Plugin
    settings: dict[str, Any]  # complete, so that changed defaults never change a stored model
    grouping: Grouping | None = None
    solved_labels: bool = False

    def build(self, setup: Setup, code: Path, test: Examples | None = None) -> Learner:
        kind = self.learner.load(code)
        learner = kind(TypeAdapter(kind.Settings).validate_python(self.settings), setup)
        learner = PerGroup(learner, self.grouping) if self.grouping else learner
        return Solved(learner, test if self.solved_labels else None) if test and test.solution else learner


def checked_prediction(learner: Learner, data: Examples, model: Path, targets: int) -> np.ndarray:
    """The one way from a saved model to stored or exported numbers."""
    shape = (int(data.scored.sum()), targets)
    if shape[0] == 0:
        return np.empty(shape, dtype=np.float32)
    prediction = np.asarray(learner.predict(data.without_labels(), model), dtype=np.float32)
    if prediction.shape != shape:
        raise ValueError(f"predict returned shape {prediction.shape}; scored rows x targets is {shape}.")
    if not np.isfinite(prediction).all():
        raise ValueError(f"predict returned {np.count_nonzero(~np.isfinite(prediction))} values that are not finite.")
    return prediction


def mean_of_folds(predictions: list[np.ndarray]) -> np.ndarray:
    return np.stack(predictions).mean(axis=0, dtype=np.float64)
