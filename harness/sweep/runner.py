"""Advancing a sweep: finish the plan that is written down, then plan for any budget that was added."""

import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from harness.data.dataset import Dataset
from harness.experiment.loading import Experiment
from harness.files import digest, publish, write_json
from harness.sweep.clock import Clock
from harness.sweep.dispatch import Dispatcher, Request
from harness.sweep.identity import features_key, make_trial
from harness.sweep.jobs import Job
from harness.sweep.packing import thread_counts
from harness.sweep.planning import SHORTEST_JOB, Planner
from harness.sweep.pool import Pool
from harness.sweep.progress import Progress
from harness.sweep.records import Candidate, JobResult, Sweep, Trial
from harness.sweep.results import Results
from harness.sweep.store import Store

HEARTBEAT = 1.0  # seconds; the most of its budget that a killed sweep is not charged for
FEATURE_PRELOAD = ("harness.features.kernels",)


def closing_seconds(dataset: Dataset, trials: int, budget: float) -> float:
    """The time kept for stacking and for writing the submission and MLflow's last runs."""
    rows = int(dataset.train.scored.sum() + dataset.test.scored.sum())
    stacking = 1.5 + 0.25 * dataset.fold_count + rows * trials * 3e-7
    return min(stacking, 0.15 * budget) + 0.5 + dataset.test.rows * 1e-6


@dataclass
class Runner:
    store: Store
    sweep: Sweep
    experiment: Experiment
    dataset: Dataset
    clock: Clock
    cores: int
    progress: Progress
    on_change: Callable[[], None]

    def __post_init__(self) -> None:
        self.planner = Planner(self.cores, self.dataset.fold_count, int(self.dataset.train.scored.sum()))
        self.unprepared: dict[str | tuple[str, ...], tuple[JobResult, Path | None]] = {}

    def has_work(self) -> bool:
        """Also reopens failed jobs, if the conditions that they failed under have changed."""
        if self._left() < SHORTEST_JOB:
            return False
        options = self.experiment.file
        conditions = digest(options.budget, options.memory, options.device)
        fruitless = not any(self._complete(trial, self.sweep.scored_folds) for trial in self.sweep.trials)
        if conditions != self.sweep.conditions or (fruitless and self.sweep.state == "failed"):
            self.sweep.conditions = conditions
            for trial in self.sweep.trials:
                self.store.forget_failures(trial.id)
        elif self.sweep.state == "finished":
            return False
        if fruitless and self.sweep.state == "failed":
            self.sweep.trials, self.sweep.planned_budget, self.sweep.rounds = [], 0.0, 0
        return bool(self._pending()) or self.clock.budget > self.sweep.planned_budget

    def advance(self, pool: Pool) -> None:
        dispatcher = Dispatcher(pool, self.cores, self.experiment.file.memory, self._tick)
        extending = self.clock.budget > self.sweep.planned_budget
        unfinished = [trial.candidate for trial, _ in self._pending()]
        self._prepare(dispatcher, self.experiment.candidates if extending else unfinished)
        self._fit(dispatcher)
        if extending:
            if self.sweep.trials:
                self._extend_plan()
            else:
                self._make_plan()
            self.sweep.planned_budget = self.clock.budget
            self.store.save(self.sweep)
            self._fit(dispatcher)

    def _left(self) -> float:
        trials = max(len(self.experiment.candidates), len(self.sweep.trials))
        return self.clock.left() - closing_seconds(self.dataset, trials, self.clock.budget)

    def _tick(self, dispatcher: Dispatcher) -> None:
        if self.clock.spent() - self.sweep.spent >= HEARTBEAT:
            self.sweep.spent = self.clock.spent()
            self.store.save(self.sweep)
        now = time.monotonic()
        running = {name: now - start for name, (_, start, _) in dispatcher.running.items()}
        self.progress.show(self.clock, running, len(dispatcher.waiting))

    def _say(self, line: str) -> None:
        self.progress.say(f"[{self.clock.spent():4.0f} s] {line}")

    def _prepare(self, dispatcher: Dispatcher, candidates: Sequence[Candidate]) -> None:
        """Build features and import libraries first, so that the plan divides time that trials really get."""
        jobs: dict[str | tuple[str, ...], Job] = {}
        for candidate in candidates:
            if not self.store.features(self._features_key(candidate)).exists():
                arguments = {"folds_id": self.sweep.folds_id, "features": asdict(candidate.features)}
                name = f"features {candidate.features.name}"
                jobs[self._features_key(candidate)] = Job(name, "features", FEATURE_PRELOAD, self._inputs(), arguments)
        for preload in map(self._preload, candidates):
            jobs[preload] = Job(f"import {' '.join(preload) or 'harness'}", "import", preload)
        left = self._left()
        seconds = max(0.3 * left, min(30, 0.7 * left))
        keys = {job.name: key for key, job in jobs.items()}
        self.unprepared = dict.fromkeys(jobs, (JobResult("timed_out", "No time was left to prepare it."), None))
        requests = [Request(job, 0.8 * seconds, timed=False) for job in jobs.values()]
        for outcome in dispatcher.run(requests, time.monotonic() + seconds, share_time=False):
            key, result = keys[outcome.job.name], outcome.result
            if result.status != "finished":
                self.unprepared[key] = replace(result, reason=f"{outcome.job.name}: {result.reason}"), outcome.folder
                continue
            del self.unprepared[key]
            if isinstance(key, str):
                publish(outcome.folder, self.store.features(key))

    def _obstacle(self, candidate: Candidate) -> tuple[JobResult, Path | None] | None:
        return self.unprepared.get(self._features_key(candidate)) or self.unprepared.get(self._preload(candidate))

    def _make_plan(self) -> None:
        sweep, candidates = self.sweep, self.experiment.candidates
        ready = [candidate for candidate in candidates if not self._obstacle(candidate)]
        folds, times = self.planner.first_round(ready, self._left()) if ready else (1, [])
        sweep.planned_folds = sweep.scored_folds = folds
        self._add_trials([(each, times[ready.index(each)] if each in ready else 0.0) for each in candidates])

    def _extend_plan(self) -> None:
        """Add the missing folds, then repeat the candidates with new seeds in whatever time is left."""
        sweep = self.sweep
        sound = [trial for trial in sweep.trials if self._complete(trial, sweep.planned_folds)]
        added, left = self.planner.added_folds(sound, sweep.planned_folds, self._left())
        sweep.planned_folds += added
        hopeless = ("failed", "out_of_memory")  # more time mends neither
        broken = [
            each.candidate for each in sweep.trials if self.store.status(each.id, sweep.planned_folds) in hopeless
        ]
        ready = [each for each in self.experiment.candidates if each not in broken and not self._obstacle(each)]
        # A fixed amount of work that has been done once is not repeated.
        ready = [each for each in ready if not any(self._fulfils(trial, each) for trial in sound)]
        if ready:
            times = self.planner.allowances(ready, sweep.planned_folds, left)
            worthwhile = [0.5 * self.planner.least(candidate) for candidate in ready]
            self._add_trials([(c, t) for c, t, least in zip(ready, times, worthwhile, strict=True) if t >= least])

    def _fulfils(self, trial: Trial, candidate: Candidate) -> bool:
        in_full = candidate.seconds is not None and trial.seconds >= self.planner.least(candidate) - 0.01
        return trial.candidate == candidate and (in_full or candidate.steps is not None)

    def _add_trials(self, plan: list[tuple[Candidate, float]]) -> None:
        sweep = self.sweep
        known = {trial.id for trial in sweep.trials}
        for candidate, seconds in plan:
            fixed = candidate.seconds or candidate.steps
            trial = make_trial(sweep, candidate, sweep.seed + (0 if fixed else 1000 * sweep.rounds), seconds)
            if trial.id not in known:
                known.add(trial.id)
                sweep.trials.append(trial)
                self.store.forget_failures(trial.id)
        sweep.rounds += 1
        short = sweep.planned_folds < sweep.fold_count
        self._say(
            f"{len(sweep.trials)} trials on {sweep.planned_folds} of {sweep.fold_count} folds"
            + ("; a larger budget adds the other folds" if short else "")
        )

    def _fit(self, dispatcher: Dispatcher) -> None:
        for trial, fold in self._pending():
            if fold == 0:
                self._fail_if_unprepared(trial)
        pending = [job for job in self._pending() if not self._obstacle(job[0].candidate)]
        threads = thread_counts([trial.seconds for trial, _ in pending], self.cores)
        requests = [self._request(trial, fold, count) for (trial, fold), count in zip(pending, threads, strict=True)]
        by_name = {request.job.name: job for request, job in zip(requests, pending, strict=True)}
        for outcome in dispatcher.run(requests, time.monotonic() + self._left(), share_time=True):
            trial, fold = by_name[outcome.job.name]
            if outcome.result.status != "finished":  # a trial with a fold missing is never ranked
                dispatcher.drop({name for name, (other, _) in by_name.items() if other is trial})
            self._record(trial, fold, outcome.result, outcome.folder)
        if not self._pending() and any(self._complete(trial, self.sweep.planned_folds) for trial in self.sweep.trials):
            self.sweep.scored_folds = self.sweep.planned_folds
            self.store.save(self.sweep)

    def _fail_if_unprepared(self, trial: Trial) -> None:
        if obstacle := self._obstacle(trial.candidate):
            result, source = obstacle
            folder = self.store.scratch / trial.id
            folder.mkdir()
            if source and (source / "log.txt").exists():
                (folder / "log.txt").write_bytes((source / "log.txt").read_bytes())
            self._record(trial, 0, result, folder)

    def _record(self, trial: Trial, fold: int, result: JobResult, folder: Path) -> None:
        write_json(folder / "result.json", asdict(result))
        publish(folder, self.store.job(trial.id, fold))
        if result.status != "finished":
            self._say(f"{trial.id} {result.status}: {result.reason.strip()[:300]}")
        elif self._complete(trial, self.sweep.planned_folds):
            results = Results(self.store, [self.sweep], folds=self.sweep.planned_folds)
            self._say(f"{trial.id} finished: {results.metric.name} {results.entry(trial).score:.4f}")
        else:
            self._say(f"{trial.id} fold {fold} done in {result.seconds:.1f} s")
            return
        self.on_change()

    def _request(self, trial: Trial, fold: int, threads: int) -> Request:
        inputs = self._inputs() | {"features": str(self.store.features(self._features_key(trial.candidate)))}
        arguments = {
            "folds_id": self.sweep.folds_id,
            "trial": asdict(trial),
            "fold": fold,
            "loss": self.experiment.metric.load().loss,
            "device": self.experiment.file.device,
        }
        job = Job(f"{trial.id} fold {fold}", "fit", self._preload(trial.candidate), inputs, arguments, threads)
        return Request(job, trial.seconds, timed=trial.candidate.steps is None)

    def _inputs(self) -> dict[str, str]:
        return {"dataset": str(self.store.dataset(self.sweep.data_id)), "code": str(self.store.code)}

    def _features_key(self, candidate: Candidate) -> str:
        return features_key(self.sweep.data_id, candidate.features)

    def _preload(self, candidate: Candidate) -> tuple[str, ...]:
        return tuple(candidate.recipe.learner.load().preload)

    def _complete(self, trial: Trial, folds: int) -> bool:
        return self.store.status(trial.id, folds) == "finished"

    def _pending(self) -> list[tuple[Trial, int]]:
        return [
            (trial, fold)
            for trial in self.sweep.trials
            if self.store.status(trial.id, self.sweep.planned_folds) == "pending"
            for fold, result in enumerate(self.store.job_results(trial.id, self.sweep.planned_folds))
            if result is None
        ]
