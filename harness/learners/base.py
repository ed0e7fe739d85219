"""What a learner is given, and what it must do."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from harness.data.folds import blocks, deal
from harness.data.mapped import gathered
from harness.data.schema import Columns, Grid, Problem
from harness.data.sequences import Sequences, strata
from harness.features.sets import FeatureSet, Layout
from harness.features.solver import Solution
from harness.learners.checkpoints import Checkpoints
from harness.metrics import Loss, Weight

CHUNK_ROWS, COPY_ROWS = 500_000, 50_000
PREDICTED_CELLS = 60_000_000  # of the feature matrix, that a learner is asked to predict at a time
FEWEST_GROUPS = 3  # with fewer, setting one aside would cost too much of the data
_BY_ROW = ("source_rows", "scored", "target", "weight", "training_only", "hour")


@dataclass(frozen=True)
class Examples:
    """Whole sequences with their features. Sequence `i` is rows `offsets[i]:offsets[i + 1]`."""

    source: np.ndarray  # the feature matrix, shared between workers and never copied whole
    source_rows: np.ndarray
    offsets: np.ndarray
    scored: np.ndarray
    target: np.ndarray  # rows x targets; no columns at prediction time
    groups: np.ndarray
    constants: Mapping[str, np.ndarray]  # one value a sequence
    solution: Solution | None = None
    weight: Weight = None  # of each row
    training_only: np.ndarray | None = None  # labels too, and hidden with the others
    hour: np.ndarray | None = None  # of the day, at each row
    cuts: np.ndarray | None = None  # for clips: which cut of the recordings each is from

    @classmethod
    def of(
        cls, data: Sequences, matrix: np.ndarray, columns: Columns, solution: Solution | None, first_row: int = 0
    ) -> "Examples":
        rows, constants = first_row + np.arange(data.rows), data.first_values(columns.constants)
        further = data.weight, data.training_only, data.inputs[columns.hour] if columns.hour else None, data.cuts
        return cls(matrix, rows, data.offsets, data.scored, data.target, data.groups, constants, solution, *further)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def features(self, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """A float32 copy of those rows (positions or a mask), NaN where a value is missing."""
        return gathered(self.source, self.source_rows[rows])

    def columns(self, columns: list[int]) -> np.ndarray:
        return gathered(self.source, self.source_rows, np.array(columns, dtype=int))

    def weights(self) -> np.ndarray:
        """Each row's weight in a loss: 0 if it is not scored, and 1 on average if it is."""
        if self.weight is None:
            return self.scored.astype(np.float64)
        return self.scored * self.weight / self.weight[self.scored].mean()

    def per_row(self, per_sequence: np.ndarray) -> np.ndarray:
        return np.repeat(per_sequence, np.diff(self.offsets))

    def take(self, chosen: np.ndarray) -> "Examples":
        """The sequences where the mask is true. Labels are copied, so the others' cannot be reached."""
        rows = self.per_row(chosen)
        offsets = np.concatenate([[0], np.cumsum(np.diff(self.offsets)[chosen])])
        constants = {name: values[chosen] for name, values in self.constants.items()}
        by_row = {name: own[rows] for name in _BY_ROW if (own := getattr(self, name)) is not None}
        cuts = None if self.cuts is None else self.cuts[chosen]
        return replace(self, offsets=offsets, groups=self.groups[chosen], constants=constants, cuts=cuts, **by_row)

    def only(self, rows: np.ndarray) -> "Examples":
        """The sequences that have a row of this mask. Their other rows stay as inputs, and lose their labels."""
        chosen = np.logical_or.reduceat(rows, self.offsets[:-1])
        part, rows = self.take(chosen), rows[self.per_row(chosen)]
        part.target[~rows] = np.nan
        if part.training_only is not None:
            part.training_only[~rows] = np.nan
        return replace(part, scored=part.scored & rows)

    @property
    def cut_count(self) -> int:
        return 1 if self.cuts is None else max(len(np.unique(self.cuts[self.cuts >= 0])), 1)

    def cut(self, number: int) -> "Examples":
        """The clips of one cut, which hold each row once. The numbers go round."""
        if self.cuts is None or self.cut_count == 1:
            return self
        return self.take((self.cuts == np.unique(self.cuts[self.cuts >= 0])[number % self.cut_count]) | (self.cuts < 0))

    def sample(self, share: float, seed: int) -> "Examples":
        """That share of the sequences that have a scored row."""
        if share >= 1:
            return self
        useful, chosen = np.flatnonzero(self.has_scored_rows()), np.zeros(len(self), dtype=bool)
        chosen[np.random.default_rng(seed).permutation(useful)[: math.ceil(share * len(useful))]] = True
        return self.take(chosen)

    def chunks(self, rows: int = CHUNK_ROWS) -> Iterator["Examples"]:
        """The sequences that have a scored row, a bounded number of rows at a time."""
        chunk = np.where(self.has_scored_rows(), self.offsets[:-1] // rows, -1)
        return (self.take(chunk == number) for number in np.unique(chunk[chunk >= 0]))

    def with_features(self, matrix: np.ndarray) -> "Examples":
        return replace(self, source=matrix, source_rows=np.arange(len(matrix)))

    def with_added(self, columns: np.ndarray) -> "Examples":
        """With these columns (rows x columns) after the features."""
        width = self.source.shape[1]
        matrix = np.empty((len(columns), width + columns.shape[1]), dtype=np.float32)
        for start in range(0, len(matrix), COPY_ROWS):
            matrix[start : start + COPY_ROWS, :width] = self.features(slice(start, start + COPY_ROWS))
        matrix[:, width:] = columns
        return self.with_features(matrix)

    def plus(self, other: "Examples") -> "Examples":
        """These sequences and then the other's, which must have the same source. They belong to every cut."""
        added = (0, len(other.scored)), (0, 0)
        return replace(
            self,
            source_rows=np.concatenate([self.source_rows, other.source_rows]),
            offsets=np.concatenate([self.offsets, self.offsets[-1] + other.offsets[1:]]),
            scored=np.concatenate([self.scored, other.scored]),
            target=np.concatenate([self.target, other.target]),
            weight=None if self.weight is None else np.concatenate([self.weights(), other.weights()]),
            training_only=None if (own := self.training_only) is None else np.pad(own, added, constant_values=np.nan),
            hour=None if self.hour is None or other.hour is None else np.concatenate([self.hour, other.hour]),
            cuts=None if self.cuts is None else np.append(self.cuts, np.full(len(other), -1)),
            groups=np.concatenate([self.groups, self.groups.max() + 1 + other.groups]),
            constants={
                name: np.concatenate([values, other.constants[name]]) for name, values in self.constants.items()
            },
        )

    def solved(self) -> np.ndarray:
        """Rows x targets: what the solver worked out from the inputs, and NaN elsewhere."""
        assert self.solution
        return gathered(self.source, self.source_rows, slice(-self.solution.targets, None))

    def is_solved(self) -> np.ndarray:
        return ~np.isnan(self.solved()).any(axis=1)

    def without_labels(self) -> "Examples":
        return replace(self, target=np.empty((len(self.scored), 0)), training_only=None)

    def has_scored_rows(self) -> np.ndarray:
        return np.logical_or.reduceat(self.scored, self.offsets[:-1])

    def split(self, seed: int, parts: int = 10) -> tuple["Examples", "Examples"]:
        """Set one part aside for early stopping or a search: some of the groups or, if they are few, of the time."""
        useful = self.take(self.has_scored_rows())
        count = len(np.unique(useful.groups))
        if count >= FEWEST_GROUPS:
            aside = deal(useful.groups, strata(useful.constants, len(useful))[1], min(parts, count), seed) == 0
            return useful.take(~aside), useful.take(aside)
        # Two stretches, since one alone is often unlike the rest.
        stretches = blocks(useful.scored, useful.offsets, parts + 2, seed)
        check = stretches.held_out(0) | stretches.held_out(1)
        fit = ~(stretches.hidden(0, useful.offsets) | stretches.hidden(1, useful.offsets))
        if not (useful.scored[fit].any() and useful.scored[check].any()):
            return useful, useful
        return useful.only(fit), useful.only(check)


@dataclass
class Allowance:
    """Until when, or for how many steps, to fit. The time must also cover predicting `predict_rows` rows."""

    deadline: float = math.inf  # on the clock of time.monotonic
    steps: int | None = None
    predict_rows: int = 0
    reserve: float = 0.0  # the learner's own estimate of the seconds that saving and predicting will take

    def left(self) -> float:
        """Seconds left for fitting."""
        return float(self.deadline - self.reserve - time.monotonic())

    @contextmanager
    def part(self, share: float, predict_rows: int) -> Iterator["Allowance"]:
        """A share of the time left, for one of several models. What that reserves stays reserved."""
        part = Allowance(time.monotonic() + share * self.left(), self.steps, predict_rows)
        yield part
        self.reserve += part.reserve


@dataclass(frozen=True)
class Output:
    """Where a fit leaves its model, files for people to read, learning curves and checkpoints."""

    model: Path
    artifacts: Path
    checkpoints: Checkpoints = field(default_factory=Checkpoints)
    curves: dict[str, list[tuple[int, float]]] = field(default_factory=dict)
    prefix: str = ""
    warnings: list[str] = field(default_factory=list)  # for the user to see

    def __post_init__(self) -> None:
        self.model.mkdir(parents=True, exist_ok=True)
        self.artifacts.mkdir(parents=True, exist_ok=True)

    def record(self, curve: str, step: int, value: float) -> None:
        self.curves.setdefault(self.prefix + curve, []).append((int(step), float(value)))

    def scale_curves(self, factor: float) -> None:
        for name, curve in self.curves.items():
            if name.startswith(self.prefix):
                curve[:] = [(step, float(value * factor)) for step, value in curve]

    def part(self, name: str) -> "Output":
        folders = self.model / name, self.artifacts / name
        return Output(*folders, self.checkpoints.of(name), self.curves, f"{self.prefix}{name}/", self.warnings)


Draw = Callable[[int, np.random.Generator], Examples]  # so many synthetic sequences
FitSynthesiser = Callable[[Examples, Allowance, "Setup", Checkpoints], Draw]


@dataclass(frozen=True)
class Setup:
    loss: Loss
    seed: int = 0
    threads: int = 1
    device: str = "auto"
    probabilities: bool = False  # whether the targets are those of classes
    grid: Grid | None = None
    synthesiser: FitSynthesiser | None = None  # if the task has one
    causal: bool = False  # whether a row's prediction must not depend on later rows
    layout: Layout = field(default_factory=Layout)
    events: bool = False  # whether the last class is "no event", and nearly all rows have it
    columns: Columns | None = None
    gpu_share: float = 1.0  # of a GPU that other jobs may use too

    @classmethod
    def of(cls, problem: Problem, features: FeatureSet, loss: Loss, threads: int) -> "Setup":
        columns = problem.columns
        general = cls(loss, threads=threads, probabilities=problem.has_classes, grid=problem.grid, columns=columns)
        return replace(general, layout=features.layout(columns), events=bool(columns.events))


class OutOfTime(Exception):
    """The allowance ended before there was a model."""


@dataclass(frozen=True)
class NoSettings:
    pass


@dataclass(frozen=True)
class Appetite:
    """What a learner takes of one core and of memory, from which a sweep predicts the cost of its jobs."""

    fit_seconds: float = 10.0  # a million scored rows, to any model worth having; 0 if it bounds its own work
    predict_seconds: float = 1.0  # a million rows
    copies: float = 2.0  # of its training rows' features, that it holds at once
    reads_sequences: bool = False  # whether those are the unscored rows too, and one model serves all targets
    gpu: bool = False
    most_rows: float = math.inf  # of training sequences, beyond which it leaves some out


class Learner(ABC):
    """Keeps no state between its two methods, so every scored prediction comes from the files that are exported."""

    Settings: ClassVar[Any] = NoSettings  # a frozen dataclass
    preload: ClassVar[tuple[str, ...]] = ()  # modules that a worker imports once, before its jobs' clocks start
    libraries: ClassVar[tuple[str, ...]] = ()  # distributions whose versions identify a trial
    pickles: ClassVar[bool] = False
    appetite: ClassVar[Appetite] = Appetite()
    looks_ahead: ClassVar[bool] = True  # whether it may read later rows, unless the setup is causal

    def __init__(self, settings: Any, setup: Setup) -> None:
        self.settings = settings
        self.setup = setup

    @staticmethod
    def least_seconds(rows: int) -> float:
        """The time a fold of this many scored rows needs. A short budget drops folds rather than give less."""
        return 0.5 + rows / 100_000

    def check(self) -> None:  # noqa: B027
        """Raise InputError, before any training, if the settings do not suit the setup."""

    @abstractmethod
    def fit(self, train: Examples, allowance: Allowance, output: Output) -> None:
        """Fit the scored rows, and save the model under `output.model`."""

    @abstractmethod
    def predict(self, data: Examples, model: Path) -> np.ndarray:
        """Load the model, and predict the scored rows: scored rows x targets."""

    def solved_rows(self, data: Examples, model: Path) -> np.ndarray:
        """Which scored rows `predict` takes from a solver."""
        return np.zeros(int(data.scored.sum()), dtype=bool)


def positive(default: Any, **bounds: float) -> Any:
    """A setting above zero. The experiment file's validation reads the bounds."""
    return field(default=default, metadata={"gt": 0, **bounds})
