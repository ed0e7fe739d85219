"""What the columns of a table mean, and what a valid prediction looks like."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from harness.data.alignment import STATISTICS, Statistic, part_names, summary_names
from harness.events.precision import EventList
from harness.metrics import BRIER, LEAST_PROBABILITY, Metric, Weight

# Classes are one column of labels, probabilities a column for each class, and events a table of their own.
# Inside, all three are probabilities.
TargetKind = Literal["numbers", "classes", "probabilities", "events"]
FADES = 4  # after so many, a label is taken to be zero


@dataclass(frozen=True)
class Events:
    names: tuple[str, ...]  # of the kinds
    tolerances: tuple[float, ...]  # in the units of the time column
    widen: tuple[int, int] = (2, 1)  # the steps before and after an event that are labelled like its own
    fade: float = 2.0  # the steps beyond those, over which a label falls to 1/e
    absent_is_quiet: bool = True  # whether a sequence that the table does not name had no event, or has no labels

    @property
    def reach(self) -> int:
        """The steps from an event, within which labels tell of it."""
        return max(self.widen) + int(FADES * self.fade)

    @property
    def shape(self) -> np.ndarray:
        """An event's labels, from `reach` steps before it to as many after."""
        steps = np.arange(-self.reach, self.reach + 1)
        beyond = np.maximum(np.maximum(-self.widen[0] - steps, steps - self.widen[1]), 0)
        return np.exp(-beyond / (self.fade or 1)) * (beyond <= FADES * self.fade)


@dataclass(frozen=True)
class Step:
    """A coarser step than the file's, in the units of its time column."""

    width: float
    signals: tuple[str, ...]  # columns of the file, which their statistics replace
    statistics: tuple[Statistic, ...] = ("mean", "std")
    derived: tuple[str, ...] = ()  # further signals, which the task works out sample by sample

    @property
    def summarised(self) -> tuple[str, ...]:
        return (*self.signals, *self.derived)

    @property
    def names(self) -> list[str]:
        return summary_names(self.summarised, self.statistics)


@dataclass(frozen=True)
class Stream:
    """A further table: of samples or, if it has an `end`, of the intervals in which some states were on."""

    name: str
    time: str
    width: float  # of each step's window, which opens at the step's time
    before: bool = False  # whether the window closes at that time instead
    signals: tuple[str, ...] = ()
    statistics: tuple[Statistic, ...] = STATISTICS
    parts: tuple[int, ...] = (1, 2)
    end: str | None = None
    state: str | None = None
    states: tuple[str, ...] = ()

    @property
    def names(self) -> list[str]:
        own = (
            part_names(self.states, self.parts)
            if self.end
            else summary_names(self.signals, self.statistics, self.parts)
        )
        return [f"{self.name}_{name}" for name in own]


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
    events: Events | None = None  # if so, the one target is the column of their table that names their kind
    step: Step | None = None
    clock: str | None = None  # timestamps, which give the signal `hour`
    streams: tuple[Stream, ...] = ()
    training_only: tuple[str, ...] = ()  # what new data lacks, and a trial may predict and then use
    training_only_classes: tuple[str, ...] = ()  # if those are one column of labels, or one for each of these

    @property
    def hour(self) -> str | None:
        return self.clock and f"{self.clock}_hour"

    @property
    def made(self) -> list[str]:
        """The signals that are no column of the main table."""
        names = (name for part in (self.step, *self.streams) if part for name in part.names)
        return [*names, *filter(None, [self.hour])]

    def origins(self) -> dict[str, str]:
        """The column or stream that each of those comes from."""
        origins = {name: stream.name for stream in self.streams for name in stream.names}
        if self.step:
            origins |= {
                name: each for each in self.step.summarised for name in summary_names([each], self.step.statistics)
            }
        return origins

    def in_file(self) -> "Columns":
        """The roles of the main table's own columns."""
        made = set(self.made)
        signals = (*(name for name in self.signals if name not in made), *(self.step.signals if self.step else ()))
        return replace(self, signals=signals, targets=() if self.events else self.targets, step=None, streams=())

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
        if self.events and self.targets:
            return (*(f"{self.targets[0]}_{name}" for name in self.events.names), f"no {self.targets[0]}")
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
    class_weights: tuple[float, ...] = ()  # in the Brier score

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

    def scale(self, metric: Metric) -> np.ndarray:
        """What each target is divided by before it is scored."""
        weighted = self.class_weights and metric == BRIER
        return np.array(self.class_weights) ** -0.5 if weighted else np.array(self.target_scale)

    def score(self, metric: Metric, truth: np.ndarray, finished: np.ndarray, weight: Weight = None) -> float:
        weighted, scale = {} if weight is None else {"weight": weight}, self.scale(metric)
        return _defined(metric, lambda: metric.measure(truth / scale, finished / scale, **weighted))

    def score_events(self, metric: Metric, truth: EventList, found: EventList) -> float:
        events = self.columns.events
        assert events
        return _defined(metric, lambda: metric.measure(truth, found, events.tolerances))

    def scores_by(
        self, metric: Metric, truth: np.ndarray, finished: np.ndarray, weight: Weight, codes: np.ndarray
    ) -> dict[int, float]:
        scores = {}
        for code in np.flatnonzero(np.bincount(codes)):
            rows = codes == code
            scores[int(code)] = self.score(metric, truth[rows], finished[rows], weights_of(weight, rows))
        return {code: score for code, score in scores.items() if not math.isnan(score)}


def _defined(metric: Metric, measure: Callable[[], float]) -> float:
    """NaN where the metric is undefined, as a user's may be for a constant or for a group with one class."""
    try:
        score = float(measure())
    except Exception as error:
        warnings.warn(f"The metric {metric.name} raised {error!r}", stacklevel=1)
        return math.nan
    return score if math.isfinite(score) else math.nan


def weights_of(weight: Weight, rows: np.ndarray) -> Weight:
    return None if weight is None else weight[rows]
