"""Running the trials that a sweep has written down. What to write down is for a subclass to say."""

import functools
import itertools
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import ClassVar

from harness.data.dataset import Dataset
from harness.experiment.loading import Experiment
from harness.files import digest, discard, publish, write_json
from harness.learners.checkpoints import seconds_saved
from harness.sweep.clock import Clock
from harness.sweep.costs import Costs
from harness.sweep.dispatch import Dispatcher, Request
from harness.sweep.identity import make_trial
from harness.sweep.jobs import CHECKPOINTS, Job
from harness.sweep.machine import Machine
from harness.sweep.packing import Capacity, Load
from harness.sweep.planning import SHORTEST_JOB, Planner
from harness.sweep.pool import Pool
from harness.sweep.preparation import Preparation
from harness.sweep.progress import Progress
from harness.sweep.records import Candidate, JobResult, Status, Sweep, Trial, job_name
from harness.sweep.results import Results
from harness.sweep.store import Store

HEARTBEAT = 1.0  # seconds; the most of its budget that a killed sweep is not charged for
WORTH_THREADS = 2.0  # seconds of a job
LEAST_TO_REOPEN = 2.0  # seconds; with less, a finished sweep stays finished


def closing_seconds(dataset: Dataset, trials: int, budget: float) -> float:
    """The time kept for stacking and for writing the submission and MLflow's last runs."""
    problem, rows = dataset.problem, int(dataset.train.validated.sum() + dataset.test.scored.sum())
    stacking = 1.5 + 0.25 * dataset.fold_count + rows * trials * len(problem.target_scale) * 3e-7
    if problem.has_classes:  # a second layer for each fold
        stacking += (dataset.fold_count + 1) * (0.3 + min(rows, 40_000) * len(problem.target_scale) * 2.5e-6)
    return min(stacking, 0.06 * budget) + 0.3 + dataset.test.rows * 1e-6


@dataclass
class Runner(ABC):
    store: Store
    sweep: Sweep
    experiment: Experiment
    candidates: Sequence[Candidate]
    dataset: Dataset
    clock: Clock
    progress: Progress
    on_change: Callable[[], None]
    is_fair: ClassVar[bool] = True  # whether equal allowances must mean equal core time

    def __post_init__(self) -> None:
        self.dispatcher: Dispatcher | None = None

    @functools.cached_property
    def costs(self) -> Costs:
        return Costs.of(self.dataset)

    @functools.cached_property
    def preparation(self) -> Preparation:
        return Preparation(self.store, self.sweep, self.costs, self.experiment.file.cache)

    @property
    def planner(self) -> Planner:
        """For the machines that there are now."""
        file = self.experiment.file
        capacity = self.dispatcher.capacity if self.dispatcher else Capacity((Machine.here(file.cores),))
        return Planner(capacity.without_gpus() if file.device == "cpu" else capacity, self.costs, file.memory)

    def has_work(self) -> bool:
        """Also reopens failed jobs, if the conditions that they failed under have changed."""
        sweep, options = self.sweep, self.experiment.file
        if self._left() < (LEAST_TO_REOPEN if sweep.state == "finished" else SHORTEST_JOB):
            return False
        conditions = digest(options.budget, options.memory, options.device, options.cores, options.ray)
        if conditions != sweep.conditions or sweep.state == "failed":
            sweep.conditions = conditions
            for trial in sweep.trials:
                self.store.forget_failures(trial.id)
            # Those that could not be prepared were given no time, and must be planned afresh.
            if any(trial.seconds == 0 for trial in sweep.trials):
                sweep.trials, sweep.planned_budget = [trial for trial in sweep.trials if trial.seconds], 0.0
        if sweep.state == "failed" and not any(any(self._jobs(trial)) for trial in sweep.trials):
            sweep.trials, sweep.planned_budget, sweep.rounds = [], 0.0, 0
        return bool(self._pending()) or self.clock.budget > sweep.planned_budget

    def advance(self, pool: Pool) -> None:
        self.dispatcher = Dispatcher(pool, self.experiment.file.memory, self._tick)
        try:
            self._spend(self.dispatcher)
        finally:
            self.dispatcher = None  # which refers back here, and would keep the data mapped

    @abstractmethod
    def describe(self) -> list[str]:
        """What a new sweep would run."""

    @abstractmethod
    def _spend(self, dispatcher: Dispatcher) -> None:
        """Finish the plan that is written down, then plan for the time that is left."""

    def _left(self) -> float:
        trials = max(len(self.candidates), len(self.sweep.trials))
        return self.clock.left() - closing_seconds(self.dataset, trials, self.clock.budget)

    def _cutoff(self, share: float = 1.0) -> float:
        return time.monotonic() + share * self._left()

    def _tick(self, dispatcher: Dispatcher) -> None:
        if self.clock.spent() - self.sweep.spent >= HEARTBEAT:
            self.sweep.spent = self.clock.spent()
            self.store.save(self.sweep)
        now = time.monotonic()
        running = {name: now - each.start for name, each in dispatcher.running.items()}
        self.progress.show(self.clock, running, len(dispatcher.waiting))

    def _say(self, line: str) -> None:
        self.progress.say(f"[{self.clock.spent():4.0f} s] {line}")

    def _prepare(self, dispatcher: Dispatcher, candidates: Sequence[Candidate]) -> None:
        self.preparation.run(dispatcher, candidates, self._left())

    def _add_trial(self, candidate: Candidate, seed: int, seconds: float) -> Trial:
        kind = candidate.recipe.learner, candidate.features
        alike = (each for each in self.sweep.trials if (each.candidate.recipe.learner, each.candidate.features) == kind)
        # Time differs from trial to trial, but memory will be as short for all of them.
        failed = [each for each in alike if self._ended_as(each, "out_of_memory")] if self.costs.can_halve(1) else []
        failed += filter(None, [self._too_large(candidate)])
        sample = self.planner.sample(candidate, seconds, most=min((each.sample / 2 for each in failed), default=1))
        # An equal trial is reused, unless an interruption left it less time than its name stands for.
        attempts = (make_trial(self.sweep, candidate, seed, seconds, sample, attempt) for attempt in itertools.count())
        trial = next(each for each in attempts if not each.was_cut(self._jobs(each)))
        if all(trial.id != known.id for known in self.sweep.trials):
            self.sweep.trials.append(trial)
            self.store.forget_failures(trial.id)
        return trial

    def _too_large(self, candidate: Candidate) -> Trial | None:
        """Its latest trial, if that ran out of time or memory against the prediction."""
        trial = self._latest(candidate)
        return trial if trial and self._ended_as(trial, "timed_out", "out_of_memory") else None

    def _ended_as(self, trial: Trial, *statuses: Status) -> bool:
        """In its own fit, and with rows to spare."""
        spare = trial.seconds and self.costs.can_halve(trial.sample) and not self.preparation.obstacle(trial.candidate)
        return bool(spare) and self.store.status(trial, self.sweep.planned_folds) in statuses

    def _latest(self, candidate: Candidate) -> Trial | None:
        return next((trial for trial in reversed(self.sweep.trials) if trial.candidate == candidate), None)

    def _fit(self, dispatcher: Dispatcher) -> None:
        for trial, fold in self._pending():
            if fold == 0 and (obstacle := self.preparation.obstacle(trial.candidate)):
                folder = self.store.scratch / trial.id
                folder.mkdir()
                (folder / "log.txt").write_bytes(obstacle.log)
                self._record(trial, 0, obstacle.result, folder)
        pending = [job for job in self._pending() if not self.preparation.obstacle(job[0].candidate)]
        total, planner = sum(trial.seconds for trial, _ in pending), self.planner
        requests = [
            self._request(trial, fold, planner.load(trial.candidate, trial.seconds, trial.sample, total))
            for trial, fold in pending
        ]
        by_name = {request.job.name: job for request, job in zip(requests, pending, strict=True)}
        for outcome in dispatcher.run(requests, self._cutoff(), share_time=True):
            trial, fold = by_name[outcome.job.name]
            result, earlier = outcome.result, outcome.job.arguments["seconds_saved"]
            if result.status != "finished":  # a trial with a job missing is never ranked
                dispatcher.drop({name for name, (other, _) in by_name.items() if other is trial})
            result = replace(result, seconds=result.seconds + earlier, allowed_seconds=result.allowed_seconds + earlier)
            self._record(trial, fold, result, outcome.folder)
        self._score_added_folds()

    def _score_added_folds(self) -> None:
        """Only if that drops no trial that the result rests on: a larger budget must never lose the best model."""
        results = Results(self.store, [self.sweep])
        needed = results.stacks()[-1].members if results.stacks() else results.finished()
        if needed and all(self._complete(results.trials[trial], self.sweep.planned_folds) for trial in needed):
            self.sweep.scored_folds = self.sweep.planned_folds
            self.store.save(self.sweep)

    def _record(self, trial: Trial, fold: int, result: JobResult, folder: Path) -> None:
        write_json(folder / "result.json", asdict(result))
        publish(folder, self.store.job(trial.id, fold))
        if result.status == "finished" and (checkpoints := self.store.checkpoints(trial.id, fold)).exists():
            discard(checkpoints)
        if result.status != "finished":
            self._say(f"{trial.id} {result.status}: {result.reason.strip()[:300]}")
        elif self._complete(trial, self.sweep.planned_folds):
            results = Results(self.store, [self.sweep], folds=self.sweep.planned_folds)
            entry = results.entry(trial)
            self.sweep.reached.setdefault(trial.id, self.clock.spent())
            detail = entry.reason if entry.score is None else f"{entry.metric} {entry.score:#.4g}"
            self._say(f"{trial.id} {entry.status}: {detail}" + (f"\nWarning: {entry.warning}" if entry.warning else ""))
        else:
            self._say(f"{trial.id} {job_name(fold)} done in {result.seconds:.1f} s")
            return
        self.on_change()

    def _request(self, trial: Trial, fold: int, load: Load) -> Request:
        checkpoints = self.store.checkpoints(trial.id, fold)
        folders = {"features": str(self.preparation.features(trial.candidate)), CHECKPOINTS: str(checkpoints)}
        saved = seconds_saved(checkpoints)
        arguments = {
            "folds_id": self.sweep.folds_id,
            "trial": asdict(trial),
            "fold": fold,
            "loss": self.sweep.metric.load().loss,
            "device": self.experiment.file.device,
            "gpu_share": self.planner.capacity.gpu_share(load.threads),
            "seconds_saved": saved,
        }
        name, inputs = f"{trial.id} {job_name(fold)}", self.preparation.inputs | folders
        job = Job(name, "fit", trial.candidate.preload, inputs, arguments, load.threads)
        # Even a job that had all but finished must load its data and predict.
        seconds = max(trial.seconds - saved, min(trial.seconds, self.costs.least_for_one_fit(trial.candidate) / 2))
        memory = self.planner.memory(trial.candidate, trial.sample)
        timed = trial.candidate.steps is None
        elastic = timed and not self.is_fair and seconds >= WORTH_THREADS
        return Request(job, seconds, timed, memory, load.gpu, elastic=elastic)

    def _jobs(self, trial: Trial) -> list[JobResult | None]:
        return self.store.job_results(trial, self.sweep.planned_folds)

    def _complete(self, trial: Trial, folds: int) -> bool:
        return self.store.status(trial, folds) == "finished"

    def _pending(self) -> list[tuple[Trial, int]]:
        return [
            (trial, fold)
            for trial in self.sweep.trials
            if self.store.status(trial, self.sweep.planned_folds) == "pending"
            for fold, result in zip(trial.candidate.jobs(self.sweep.planned_folds), self._jobs(trial), strict=True)
            if result is None
        ]
