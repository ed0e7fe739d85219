"""Reading what sweeps have stored: scores, predictions and the leaderboard."""

import functools
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from harness.data.dataset import Dataset
from harness.data.folds import deal
from harness.data.schema import weights_of
from harness.data.task import Task
from harness.errors import InputError, suggest
from harness.files import digest, write_json
from harness.judging import Judged, judge
from harness.learners.ensemble import combined
from harness.metrics import Metric, Weight
from harness.plugins import source_version
from harness.sweep.records import IMPORTED, Scores, Stack, Status, Sweep, Trial, read_record, status_of
from harness.sweep.store import Store

_SCORING_CODE = ("metrics.py", "judging.py", "data/schema.py", "events/*.py")


@dataclass(frozen=True)
class Entry:
    """A row of the leaderboard."""

    trial: str
    learner: str
    features: str
    status: Status
    score: float | None
    seconds: float
    metric: str
    folds: int
    sweep: str
    simulated: bool
    per: list[str] = field(default_factory=list)
    residual_of: str | None = None
    refits: int = 0  # models fitted on all training data, which join the test prediction and carry the folds' score
    sample: float = 1.0  # the share of the training sequences that it was fitted on
    reason: str = ""
    warning: str = ""
    fold_scores: list[float | None] = field(default_factory=list)
    group_scores: dict[str, float] = field(default_factory=dict)
    peak_memory: int | None = None
    model_bytes: int | None = None
    predict_seconds: float | None = None
    recovery: str | None = None  # the solver that it uses
    solved_share: float | None = None
    unsolved_score: float | None = None

    @property
    def method(self) -> str:
        """The learner, with what it is wrapped in."""
        per = f" per {','.join(self.per)}" if self.per else ""
        return self.learner + per + (f" on {self.residual_of}" if self.residual_of else "")

    @property
    def description(self) -> str:
        """Its method, and the data that that was fitted on if it is not the usual."""
        sample = f" ({100 * self.sample:g}% sample)" if self.sample < 1 else ""
        return self.method + sample + (f" +{self.refits} refit" if self.refits else "")

    @property
    def title(self) -> str:
        return f"{self.method}, {self.features} [{self.trial[-8:-4]}]"


def _details(scores: Scores) -> dict[str, Any]:
    return {
        "fold_scores": scores.by_fold,
        "group_scores": scores.by_group,
        "solved_share": scores.solved_share,
        "unsolved_score": scores.unsolved,
    }


class Results:
    """The trials of some sweeps, all scored on the same rows: the folds that every one of the sweeps has."""

    def __init__(self, store: Store, sweeps: Sequence[Sweep], folds: int | None = None) -> None:
        self.store, self.sweeps, self.latest = store, list(sweeps), sweeps[-1]
        self.names = [sweep.name for sweep in sweeps]
        for sweep in sweeps:
            if (sweep.data_id, sweep.folds_id) != (self.latest.data_id, self.latest.folds_id):
                differs = "data" if sweep.data_id != self.latest.data_id else "folds"
                raise InputError(
                    f"Sweeps {sweep.name} and {self.latest.name} have different {differs}, so their scores cannot be "
                    "ranked or stacked together. Run both with the same --data and --folds."
                )
        self.folds = folds or min((sweep.scored_folds for sweep in sweeps if sweep.scored_folds), default=0)
        self.trials = {trial.id: trial for sweep in sweeps for trial in sweep.trials}
        self._sweep_of = {trial.id: sweep.name for sweep in sweeps for trial in sweep.trials}

    @functools.cached_property
    def dataset(self) -> Dataset:
        return self.store.load_dataset(self.latest.data_id, self.latest.folds_id)

    @functools.cached_property
    def metric(self) -> Metric:
        return self.latest.metric.load(self.store.code)

    @functools.cached_property
    def rows(self) -> np.ndarray:
        """The training rows that are scored, in the order of `held_out`."""
        return self.dataset.held_out_rows(self.folds)

    @functools.cached_property
    def truth(self) -> np.ndarray:
        return self.dataset.train.target[self.rows]

    @functools.cached_property
    def row_folds(self) -> np.ndarray:
        return self.dataset.folds.of_row[self.rows].astype(np.int64)

    @functools.cached_property
    def weight(self) -> Weight:
        return weights_of(self.dataset.train.weight, self.rows)

    @property
    def row_weights(self) -> np.ndarray:
        return np.ones(len(self.rows)) if self.weight is None else self.weight

    @functools.cached_property
    def parts(self) -> np.ndarray:
        """For cross-fitting: the folds; with only one of them scored, a split of that one by group or else by time."""
        if self.folds > 1:
            return self.row_folds
        groups = self.dataset.train.per_row(self.dataset.train.groups)[self.rows]
        if groups.min() == groups.max() and (
            self.dataset.folds.split != "sequences" or self.dataset.problem.columns.events
        ):
            return np.arange(len(groups)) * 3 // len(groups)
        return deal(groups, np.zeros_like(groups), 3, seed=0)

    @functools.cached_property
    def task(self) -> Task:
        return self.latest.task.load(self.store.code) if self.latest.task else Task("own", self.dataset.problem.columns)

    def describe(self) -> str:
        sweeps = f"{'Sweeps' if len(self.names) > 1 else 'Sweep'} {', '.join(self.names)}"
        simulated = ", SIMULATED data" if self.latest.simulated else ""
        return (
            f"{sweeps}: cross-validated {self.metric.name} on {self.folds} of {self.latest.fold_count} folds{simulated}"
        )

    def finished(self) -> list[str]:
        return [trial.id for trial in self.trials.values() if self.entry(trial).status == "finished"]

    def find(self, name: str) -> Trial:
        """The trial with this id, or the only one whose id begins so."""
        matches = [name] if name in self.trials else [trial for trial in self.trials if trial.startswith(name)]
        if len(matches) > 1:
            raise InputError(f"{name!r} could mean {' or '.join(matches)}. Give the whole id.")
        if not matches:
            raise InputError(f"There is no trial {name!r} in {', '.join(self.names)}. {suggest(name, self.trials)}")
        return self.trials[matches[0]]

    def held_out(self, trial_id: str) -> np.ndarray:
        return np.concatenate([np.load(self.store.job(trial_id, fold) / "held_out.npy") for fold in range(self.folds)])

    def test(self, trial_id: str) -> np.ndarray:
        predictions = [np.load(job / "test.npy") for job in self.model_folders(trial_id)]
        return combined(predictions, self.trials[trial_id].candidate.recipe.combine)

    def job_folders(self, trial_id: str) -> list[Path]:
        """Its folds, then its refits."""
        return [self.store.job(trial_id, job) for job in self.trials[trial_id].candidate.jobs(self.folds)]

    def model_folders(self, trial_id: str) -> list[Path]:
        """The jobs that predict new data. Forward folds know only the past, so just the best informed one does."""
        jobs = self.job_folders(trial_id)
        return (jobs[self.folds :] or jobs[:1]) if self.dataset.folds.split == "forward" else jobs

    def lacks_model(self, trial_id: str) -> str | None:
        """Why it cannot predict new data, if so."""
        if self.trials[trial_id].candidate.recipe.learner.name == IMPORTED:
            return "was imported as predictions alone"
        return (
            None
            if all((job / "model").is_dir() for job in self.model_folders(trial_id))
            else "has had its models removed"
        )

    def sees_future(self, trial_id: str) -> bool:
        candidate, columns = self.trials[trial_id].candidate, self.dataset.problem.columns
        if columns.events or not all(stream.before for stream in columns.streams):
            return True
        if candidate.recipe.learner.name == IMPORTED:  # it may, for all that can be known
            return True
        return candidate.features.sees_future(columns.inputs) or candidate.recipe.looks_ahead(self.store.code)

    def solved(self, trial_id: str) -> tuple[np.ndarray, np.ndarray] | None:
        """Which held-out and which test rows the trial solved from their inputs, if any."""
        if not self.trials[trial_id].candidate.features.solver:
            return None
        jobs = self.job_folders(trial_id)
        held_out = np.concatenate([np.load(job / "held_out_solved.npy") for job in jobs[: self.folds]])
        test = np.logical_and.reduce([np.load(job / "test_solved.npy") for job in self.model_folders(trial_id)])
        return (held_out, test) if held_out.any() else None

    def judged(self, held_out: np.ndarray) -> Judged:
        return judge(self.dataset, self.metric, self.rows, self.parts, held_out)

    def scores(self, judged: Judged, solved: np.ndarray | None) -> Scores:
        names, codes = self.dataset.strata(self.dataset.train)
        return Scores(
            overall=judged.overall,
            by_fold=list(map(judged.by(self.row_folds).get, range(self.folds))),
            by_group={names[code]: score for code, score in judged.by(codes[self.rows]).items()},
            solved_share=None if solved is None else float(solved.mean()),
            unsolved=None if solved is None else judged.by(solved.astype(int)).get(0),
            peak_distance=judged.peak_distance,
        )

    def trial_scores(self, trial_id: str) -> Scores:
        key = digest(asdict(self.latest.metric), self.folds, source_version(*_SCORING_CODE))
        path = self.store.trial(trial_id) / f"scores-{key}.json"
        if not path.exists():
            solved = self.solved(trial_id)
            write_json(path, asdict(self.scores(self.judged(self.held_out(trial_id)), solved[0] if solved else None)))
        return read_record(Scores, path)

    def entry(self, trial: Trial) -> Entry:
        results = self.store.job_results(trial, self.folds)
        status, jobs = status_of(results), [job for job in results if job]
        scores = self.trial_scores(trial.id) if status == "finished" else None
        reason = next((job.reason for job in jobs if job.reason), "")
        if scores and math.isnan(scores.overall):
            status, scores, reason = "failed", None, f"The metric {self.metric.name} has no value for its predictions."
        elif scores and trial.was_cut(results):
            reason = f"A fold got {min(job.allowed_seconds for job in jobs):.1f} s of the {trial.seconds:g} s planned."
        recipe, solver = trial.candidate.recipe, trial.candidate.features.solver
        return Entry(
            trial.id,
            recipe.learner.name,
            trial.candidate.features.name,
            status,
            scores.overall if scores else None,
            sum(job.seconds for job in jobs),
            self.metric.name,
            self.folds,
            self._sweep_of[trial.id],
            self.latest.simulated,
            per=list(recipe.grouping.by) if recipe.grouping else [],
            residual_of=recipe.base.learner.name if recipe.base else None,
            refits=trial.candidate.refits,
            sample=trial.sample,
            reason=reason,
            warning=next((job.warning for job in jobs if job.warning), ""),
            peak_memory=max((job.peak_memory for job in jobs), default=None),
            model_bytes=sum(job.model_bytes for job in jobs) if scores else None,
            predict_seconds=sum(job.predict_seconds for job in jobs) if scores else None,
            recovery=solver.name if solver else None,
            **(_details(scores) if scores else {}),
        )

    def stack_entry(self, stack: Stack) -> Entry:
        return Entry(
            stack.id,
            "stack",
            f"{stack.method} of {len(stack.members)}",
            "finished",
            stack.scores.overall,
            stack.seconds,
            self.metric.name,
            stack.folds,
            stack.sweeps[-1],
            self.latest.simulated,
            recovery=stack.recovery,
            **_details(stack.scores),
        )

    def stacks(self) -> list[Stack]:
        """The stacks that were made of exactly these sweeps, on these folds. The latest last."""
        return [
            stack
            for stack in self.store.all_stacks()
            if set(stack.sweeps) == set(self.names) and stack.folds == self.folds
        ]

    def leaderboard(self) -> list[Entry]:
        entries = [*map(self.stack_entry, self.stacks()[-1:]), *map(self.entry, self.trials.values())]
        return sorted(entries, key=lambda entry: np.inf if entry.score is None else self.metric.rank(entry.score))


def open_results(store: Store, names: Sequence[str]) -> Results:
    """The named sweeps. With no names, the latest, with its imports and any that its latest stack has too."""
    sweeps = store.select(names)
    if not names and (stacks := [stack for stack in store.all_stacks() if sweeps[0].name in stack.sweeps]):
        sweeps = store.select(stacks[-1].sweeps)
    return Results(store, sweeps if names else with_imports(store, sweeps))


def with_imports(store: Store, sweeps: list[Sweep]) -> list[Sweep]:
    names = dict.fromkeys(
        name for sweep in sweeps for name in sweep.imports if all(name != each.name for each in sweeps)
    )
    return [*filter(None, map(store.sweep, names)), *sweeps]
