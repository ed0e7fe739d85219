"""What a sweep writes down, as plain data."""

import functools
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import TypeAdapter

from harness.features.sets import FeatureSet
from harness.files import write_text
from harness.learners.recipe import Recipe
from harness.plugins import Plugin

Status = Literal["finished", "timed_out", "out_of_memory", "failed", "pending"]
IMPORTED = "imported"  # stands for the learner of predictions that came as files


@dataclass(frozen=True)
class Candidate:
    """What an experiment asks for. The plan turns it into a trial by fixing its time."""

    recipe: Recipe
    features: FeatureSet
    share: float
    seconds: float | None  # for all folds and refits together
    steps: int | None
    fold_seconds: float | None = None  # fewer folds are scored sooner than each getting less
    refits: int = 0
    synthesiser: Plugin | None = None  # the task's

    @property
    def plugins(self) -> tuple[Plugin, ...]:
        return (
            *(part.learner for part in self.recipe.parts),
            *self.features.plugins,
            *filter(None, [self.synthesiser]),
        )

    @property
    def title(self) -> str:
        recipe = self.recipe
        per = f" per {', '.join(recipe.grouping.by)}" if recipe.grouping else ""
        base = f", correcting {recipe.base.learner.name}" if recipe.base else ""
        return f"{recipe.learner.name}{per} on {self.features.name}{base}"

    def jobs(self, folds: int) -> list[int]:
        """A job is numbered by the fold that it holds out. Refits hold out none, and count down from -1."""
        return [*range(folds), *range(-1, -1 - self.refits, -1)]

    @property
    def preload(self) -> tuple[str, ...]:
        return self.recipe.preload


def job_name(job: int) -> str:
    return f"fold-{job}" if job >= 0 else f"refit-{-1 - job}"


@dataclass(frozen=True)
class Trial:
    id: str
    candidate: Candidate
    seed: int
    seconds: float  # for each job
    sample: float = 1.0  # the share of its training sequences that each job fits

    def was_cut(self, jobs: Sequence["JobResult | None"]) -> bool:
        """Whether a fold was fitted in much less time than was planned, as after an interruption."""
        finished = (job for job in jobs if job and job.status == "finished" and not self.candidate.steps)
        return any(job.allowed_seconds < 0.8 * self.seconds for job in finished)


@dataclass(frozen=True)
class JobResult:
    status: Status
    reason: str = ""
    seconds: float = 0.0
    allowed_seconds: float = 0.0
    predict_seconds: float = 0.0
    threads: int = 1
    peak_memory: int = 0
    model_bytes: int = 0
    ended: float = field(default_factory=time.time)
    warning: str = ""
    machine: str = ""  # on a cluster


def status_of(jobs: list[JobResult | None]) -> Status:
    """A trial's status, from the results of its jobs."""
    unfinished = (job.status for job in jobs if job and job.status != "finished")
    return next(unfinished, "finished" if jobs and all(jobs) else "pending")


@dataclass
class Sweep:
    """One experiment, data and seed. Its budget is a total over all the commands that work on it."""

    name: str
    experiment: str
    task: Plugin | None  # None for a user's own tables
    metric: Plugin
    data_id: str
    folds_id: str
    fold_count: int
    seed: int
    simulated: bool
    code: str = ""  # a hash of the harness's that fits its models
    # Relative to the home. They only find users' modules and protect their files, and may no longer exist.
    experiment_folder: str = "."
    input_files: list[str] = field(default_factory=list)
    state: Literal["running", "interrupted", "finished", "failed"] = "running"
    created: float = field(default_factory=time.time)
    touched: float = 0.0
    budget: float = 0.0
    spent: float = 0.0
    conditions: str = ""  # the budget, memory cap and device under which its failures are final
    trials: list[Trial] = field(default_factory=list)
    planned_budget: float = 0.0
    planned_folds: int = 0
    scored_folds: int = 0  # lags behind planned_folds while added folds are being fitted
    rounds: int = 0
    origins: dict[str, tuple[str, str]] = field(default_factory=dict)  # the family and stage of a scheduler's trials
    reached: dict[str, float] = field(default_factory=dict)  # the seconds spent when each trial first had a score
    leaks: list[str] = field(default_factory=list)  # the warnings about its data that its report repeats
    imports: list[str] = field(default_factory=list)  # sweeps from elsewhere, which are ranked and stacked with it


@dataclass(frozen=True)
class Scores:
    overall: float
    by_fold: list[float | None]
    by_group: dict[str, float]
    solved_share: float | None = None  # of the rows, if any were solved from the inputs
    unsolved: float | None = None  # the score on the other rows
    peak_distance: int | None = None  # for events: the steps within which only the highest peak counts


@dataclass(frozen=True)
class Stack:
    id: str
    sweeps: list[str]  # the latest last
    folds: int
    available: list[str]  # the trials that had finished when it was made
    members: list[str]  # those that it uses
    method: str
    parameters: list[dict[str, Any]]  # the fitted meta-learner of each target
    solved_by: int | None  # the member whose solved rows are written over the meta-learner's output
    recovery: str | None  # the name of that member's solver
    test_solved_share: float | None
    sees_future: bool  # whether a row's prediction may depend on later rows
    scores: Scores
    method_scores: dict[str, float]  # cross-fitted, of every method that was tried
    seconds: float
    made: float = field(default_factory=time.time)


@dataclass(frozen=True)
class Submission:
    id: str
    file: str  # its name, without the folder
    content: str  # the file's hash
    winner: str  # a stack or a trial
    sweep: str
    data_id: str
    metric: str
    score: float  # cross-validated
    public: float | None = None
    made: float = field(default_factory=time.time)


T = TypeVar("T")
_adapter = functools.cache(TypeAdapter)


def restore(kind: type[T], value: Any) -> T:
    """The inverse of dataclasses.asdict."""
    return _adapter(kind).validate_python(value)  # type: ignore[arg-type]


def write_record(path: Path, record: Any) -> None:
    write_text(path, _adapter(type(record)).dump_json(record, indent=1).decode())  # type: ignore[arg-type]


def read_record(kind: type[T], path: Path) -> T:
    return _adapter(kind).validate_json(path.read_bytes())  # type: ignore[arg-type]
