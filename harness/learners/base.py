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

from harness.data.folds import deal
from harness.data.schema import Grid, Problem
from harness.data.sequences import Sequences, combinations
from harness.features.solver import Solution
from harness.learners.checkpoints import Checkpoints
from harness.metrics import Loss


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

    @classmethod
    def of(
        cls,
        data: Sequences,
        matrix: np.ndarray,
        constants: tuple[str, ...],
        solution: Solution | None,
        first_row: int = 0,
    ) -> "Examples":
        rows, values = first_row + np.arange(data.rows), data.first_values(constants)
        return cls(matrix, rows, data.offsets, data.scored, data.target, data.groups, values, solution)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def features(self, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """A float32 copy of those rows (positions or a mask), NaN where a value is missing."""
        return self.source[self.source_rows[rows]]

    def per_row(self, per_sequence: np.ndarray) -> np.ndarray:
        return np.repeat(per_sequence, np.diff(self.offsets))

    def take(self, chosen: np.ndarray) -> "Examples":
        """The sequences where the mask is true. Labels are copied, so the others' cannot be reached."""
        rows = self.per_row(chosen)
        offsets = np.concatenate([[0], np.cumsum(np.diff(self.offsets)[chosen])])
        constants = {name: values[chosen] for name, values in self.constants.items()}
        by_row = (self.source_rows[rows], offsets, self.scored[rows], self.target[rows])
        return Examples(self.source, *by_row, self.groups[chosen], constants, self.solution)

    def plus(self, other: "Examples") -> "Examples":
        """These sequences and then the other's, which must have the same source."""
        return replace(
            self,
            source_rows=np.concatenate([self.source_rows, other.source_rows]),
            offsets=np.concatenate([self.offsets, self.offsets[-1] + other.offsets[1:]]),
            scored=np.concatenate([self.scored, other.scored]),
            target=np.concatenate([self.target, other.target]),
            groups=np.concatenate([self.groups, self.groups.max() + 1 + other.groups]),
            constants={
                name: np.concatenate([values, other.constants[name]]) for name, values in self.constants.items()
            },
        )

    def solved(self) -> np.ndarray:
        """Rows x targets: what the solver worked out from the inputs, and NaN elsewhere."""
        assert self.solution
        return self.source[self.source_rows, -self.solution.targets :]

    def is_solved(self) -> np.ndarray:
        return ~np.isnan(self.solved()).any(axis=1)

    def without_labels(self) -> "Examples":
        return replace(self, target=np.empty((len(self.scored), 0)))

    def has_scored_rows(self) -> np.ndarray:
        return np.logical_or.reduceat(self.scored, self.offsets[:-1])

    def split(self, seed: int, parts: int = 10) -> tuple["Examples", "Examples"]:
        """Set one part of the groups aside for early stopping or a search. A lone group serves as both."""
        useful = self.take(self.has_scored_rows())
        count = len(np.unique(useful.groups))
        if count < 2:
            return useful, useful
        strata = combinations(useful.constants, len(useful))[1]
        aside = deal(useful.groups, strata, min(parts, count), seed) == 0
        return useful.take(~aside), useful.take(aside)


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
        return Output(*folders, self.checkpoints.of(name), self.curves, f"{self.prefix}{name}/")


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

    @classmethod
    def of(cls, problem: Problem, loss: Loss, threads: int) -> "Setup":
        return cls(loss, threads=threads, probabilities=problem.target_kind == "probabilities", grid=problem.grid)


class OutOfTime(Exception):
    """The allowance ended before there was a model."""


@dataclass(frozen=True)
class NoSettings:
    pass


class Learner(ABC):
    """Keeps no state between its two methods, so every scored prediction comes from the files that are exported."""

    Settings: ClassVar[Any] = NoSettings  # a frozen dataclass
    preload: ClassVar[tuple[str, ...]] = ()  # modules that a worker imports once, before its jobs' clocks start
    libraries: ClassVar[tuple[str, ...]] = ()  # distributions whose versions identify a trial
    pickles: ClassVar[bool] = False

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
