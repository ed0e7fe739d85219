"""What the columns of a table mean, and what a valid prediction looks like."""

import math
import warnings
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from harness.metrics import LEAST_PROBABILITY, Metric, Weight

# Classes are one column of labels; probabilities are a column for each class. Inside, both are probabilities.
TargetKind = Literal["numbers", "classes", "probabilities"]


@dataclass(frozen=True)
class Columns:
    id: str | None  # names each row in a submission; without it, the sequence and the time do
    sequence: str | tuple[str, ...]  # with no column, all rows are one recording
    time: str
    signals: tuple[str, ...]  # inputs that vary within a sequence
    targets: tuple[str, ...]
    constants: tuple[str, ...] = ()  # inputs fixed within a sequence; they stratify folds and break down scores
    unscored: str | None = None  # a 0/1 column: rows where it is 1 enter no loss and no score
    group: str | None = None  # sequences that share its value stay in one fold
    scored: str | None = None  # the opposite of `unscored`
    weight: str | None = None  # how much each row counts in losses and scores
    categories: dict[str, tuple[str, ...]] = field(default_factory=dict)  # inputs of labels, read as their places here
    classes: tuple[str, ...] = ()  # the labels of a target of classes
    known_start: int = 0  # so many first targets of each sequence are inputs
    time_is_input: bool = True
    keep_order: bool = False  # whether rows may share a time
    counts_rows: bool = False  # whether the times only order the rows, and features take each step to last 1
    missing: tuple[str, ...] = ()  # further ways to write a missing value

    @property
    def keys(self) -> tuple[str, ...]:
        return (self.sequence,) if isinstance(self.sequence, str) else self.sequence

    @property
    def row_names(self) -> tuple[str, ...]:
        return (self.id,) if self.id else (*self.keys, self.time)

    @property
    def masks(self) -> tuple[str, ...]:
        return tuple(filter(None, [self.scored, self.unscored]))

    @property
    def outputs(self) -> tuple[str, ...]:
        """A name for each column of a prediction."""
        return tuple(f"{self.targets[0]}_{label}" for label in self.classes) or self.targets

    @property
    def known(self) -> tuple[str, ...]:
        """The inputs that hold the known start, and are missing after it."""
        return tuple(f"{name} (known)" for name in self.outputs) if self.known_start else ()

    @property
    def inputs(self) -> tuple[str, ...]:
        """All that a formula may read."""
        return (*self.constants, self.time, *self.signals, *self.known)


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
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)  # of the numeric inputs in training
    interval: float = 0.0  # the typical time from one training row to the next

    @property
    def has_classes(self) -> bool:
        return self.target_kind != "numbers"

    def finish(self, prediction: np.ndarray) -> np.ndarray:
        """Post-process raw predictions (rows x targets) into the ones that are scored and written."""
        prediction = prediction.astype(np.float64)
        if self.has_classes:
            positive = np.maximum(prediction, LEAST_PROBABILITY)
            return positive / positive.sum(axis=1, keepdims=True)
        return self.grid.nearest(prediction) if self.grid else prediction

    def score(self, metric: Metric, truth: np.ndarray, finished: np.ndarray, weight: Weight = None) -> float:
        """NaN where the metric is undefined, as a user's may be for a constant or for a group with one class."""
        weighted = {} if weight is None else {"weight": weight}
        try:
            score = float(metric.measure(truth / self.target_scale, finished / self.target_scale, **weighted))
        except Exception as error:
            warnings.warn(f"The metric {metric.name} raised {error!r}", stacklevel=1)
            return math.nan
        return score if math.isfinite(score) else math.nan

    def scores_by(
        self, metric: Metric, truth: np.ndarray, finished: np.ndarray, weight: Weight, codes: np.ndarray
    ) -> dict[int, float]:
        scores = {}
        for code in np.flatnonzero(np.bincount(codes)):
            rows = codes == code
            scores[int(code)] = self.score(metric, truth[rows], finished[rows], weights_of(weight, rows))
        return {code: score for code, score in scores.items() if not math.isnan(score)}


def weights_of(weight: Weight, rows: np.ndarray) -> Weight:
    return None if weight is None else weight[rows]
