"""What the columns of a table mean, and what a valid prediction looks like."""

import math
import warnings
from dataclasses import dataclass
from typing import Literal

import numpy as np

from harness.metrics import Metric

TargetKind = Literal["numbers", "probabilities"]


@dataclass(frozen=True)
class Columns:
    id: str  # names each row in a submission
    sequence: str
    time: str
    signals: tuple[str, ...]  # inputs that vary within a sequence
    targets: tuple[str, ...]
    constants: tuple[str, ...] = ()  # inputs fixed within a sequence; they stratify folds and break down scores
    unscored: str | None = None  # a 0/1 signal: rows where it is 1 enter no loss and no score
    group: str | None = None  # sequences that share its value stay in one fold

    @property
    def inputs(self) -> tuple[str, ...]:
        return (*self.constants, self.time, *self.signals)


@dataclass(frozen=True)
class Grid:
    """The evenly spaced values that a sensor can report."""

    origin: float
    step: float
    size: int

    @property
    def values(self) -> np.ndarray:
        return self.origin + self.step * np.arange(self.size)

    def nearest(self, values: np.ndarray) -> np.ndarray:
        return self.origin + self.step * np.clip(np.rint((values - self.origin) / self.step), 0, self.size - 1)

    def holds(self, values: np.ndarray) -> bool:
        # The tolerance admits files saved with three decimals.
        return bool(np.all(np.abs(self.nearest(values) - values) < 0.01 * self.step))


@dataclass(frozen=True)
class Problem:
    """All that is needed, beside the models, to finish, score and write predictions."""

    columns: Columns
    target_kind: TargetKind
    target_scale: tuple[float, ...]  # makes several targets count equally
    grid: Grid | None
    filler: float | None  # what a submission holds in unscored rows

    def finish(self, prediction: np.ndarray) -> np.ndarray:
        """Post-process raw predictions (rows x targets) into the ones that are scored and written."""
        prediction = prediction.astype(np.float64)
        if self.target_kind == "probabilities":
            positive = np.maximum(prediction, 1e-9)
            return positive / positive.sum(axis=1, keepdims=True)
        return self.grid.nearest(prediction) if self.grid else prediction

    def score(self, metric: Metric, truth: np.ndarray, finished: np.ndarray) -> float:
        """NaN where the metric is undefined, as a user's may be for a constant or for a group with one class."""
        try:
            score = float(metric.measure(truth / self.target_scale, finished / self.target_scale))
        except Exception as error:
            warnings.warn(f"The metric {metric.name} raised {error!r}", stacklevel=1)
            return math.nan
        return score if math.isfinite(score) else math.nan

    def scores_by(self, metric: Metric, truth: np.ndarray, finished: np.ndarray, codes: np.ndarray) -> dict[int, float]:
        present = np.flatnonzero(np.bincount(codes))
        scores = {int(code): self.score(metric, truth[codes == code], finished[codes == code]) for code in present}
        return {code: score for code, score in scores.items() if not math.isnan(score)}
