"""One `run` command from start to end: open the sweep, advance it, stack, and write the submission."""

import contextlib
import importlib
import os
import threading
import time
from dataclasses import asdict, dataclass
from pathlib import Path

from harness.data.dataset import Dataset
from harness.data.simulation import is_simulated, write_simulation
from harness.data.task import Task
from harness.errors import HarnessError, InputError
from harness.experiment.loading import Experiment
from harness.features.sets import Context
from harness.files import atomic, check_output, digest
from harness.plugins import source_version
from harness.stacking.outputs import Winner, write_submission
from harness.stacking.selection import current_stack, mark_latest
from harness.sweep.clock import Clock
from harness.sweep.identity import sweep_name
from harness.sweep.jobs import setup_for
from harness.sweep.local_pool import LocalPool
from harness.sweep.machine import usable_cores
from harness.sweep.planning import Planner
from harness.sweep.progress import Progress
from harness.sweep.records import Stack, Sweep
from harness.sweep.results import Entry, Results
from harness.sweep.runner import Runner, closing_seconds
from harness.sweep.store import Store
from harness.tracking.mirror import Mirror, is_mirrored

# Seconds past the budget, and well inside its tolerance, that the last stages may take.
STACK_GRACE, MLFLOW_GRACE = 0.7, 1.7


@dataclass(frozen=True)
class RunResult:
    sweep: str
    description: str
    stack: Stack
    leaderboard: list[Entry]
    seconds: float  # of the budget, over all commands
    submission: Path | None


@dataclass(frozen=True)
class Launch:
    store: Store
    experiment: Experiment
    data: Path | None
    submission: Path | None
    tracking_uri: str | None
    progress: Progress
    started: float

    def run(self) -> RunResult:
        dataset, files = self._read()
        with self.store.writing():
            sweep = self._open(dataset, files)
            clock = Clock(self.experiment.file.budget, sweep.spent, self.started)
            mirror: Mirror | None = None
            runner = Runner(
                self.store,
                sweep,
                self.experiment,
                dataset,
                clock,
                self._cores(),
                self.progress,
                on_change=lambda: mirror.update() if mirror else None,
            )
            # A finished sweep only writes its outputs again, and is charged nothing for that.
            charged = (working := runner.has_work()) or sweep.state != "finished"
            if charged:
                sweep.state, sweep.budget = "running", max(clock.budget, sweep.budget)
            self.store.save(sweep)
            patience = 0.0
            try:
                if working:
                    mirror = Mirror(self.store, [sweep.name], self.tracking_uri)
                    with contextlib.closing(LocalPool(self.store.scratch)) as pool:
                        runner.advance(pool)
                results = Results(self.store, [sweep])
                if not results.finished():
                    sweep.state, patience = "failed", MLFLOW_GRACE
                    raise _no_model(results, clock)
                stack = self._conclude(results, clock)
                sweep.state, patience = "finished", MLFLOW_GRACE
            except KeyboardInterrupt:
                self.progress.say("Stopped. Finished jobs are kept, and the same command goes on from here.")
                raise
            finally:
                sweep.state = "interrupted" if sweep.state == "running" else sweep.state
                sweep.spent = clock.spent() if charged else sweep.spent
                try:
                    self.store.save(sweep)
                finally:
                    left = clock.left() if working else self.started + clock.budget - time.monotonic()
                    self._catch_up(mirror, sweep, left + patience if patience else 1.0)
        return RunResult(sweep.name, results.describe(), stack, results.leaderboard(), sweep.spent, self.submission)

    def describe(self) -> list[str]:
        """Roles, folds and planned trials, with nothing trained."""
        dataset, files = self._read()
        columns, candidates, budget = dataset.problem.columns, self.experiment.candidates, self.experiment.file.budget
        planner = Planner(self._cores(), dataset.fold_count, int(dataset.train.scored.sum()))
        folds, times = planner.first_round(candidates, budget - closing_seconds(dataset, len(candidates), budget))
        roles = (
            (role, names if isinstance(names, tuple) else (names,)) for role, names in asdict(columns).items() if names
        )
        lines = [_data_line(dataset, is_simulated(files[0])), *(f"{role}: {', '.join(names)}" for role, names in roles)]
        sizes = ", ".join(str(int((dataset.folds == fold).sum())) for fold in range(dataset.fold_count))
        lines += [f"folds: {sizes} sequences", f"On {folds} folds of a new sweep, less the time to start:"]
        for candidate, seconds in zip(candidates, times, strict=True):
            grouping = candidate.recipe.grouping
            learner = candidate.recipe.learner.name + (f" per {', '.join(grouping.by)}" if grouping else "")
            allowance = f"{candidate.steps} steps" if candidate.steps else f"{seconds:.1f} s"
            refits = f", and for each of {candidate.refits} refits" if candidate.refits else ""
            lines.append(f"  {learner} on {candidate.features.name}: {allowance} a fold{refits}")
        return lines

    def _cores(self) -> int:
        return min(self.experiment.file.cores or usable_cores(), usable_cores())

    def _read(self) -> tuple[Dataset, tuple[Path, Path]]:
        task, file = self.experiment.task.load(), self.experiment.file
        folder = self._data_folder(task)
        files = task.files(folder)
        if self.submission:
            check_output(self.submission, (*files, self.experiment.path))
        if file.device == "cuda" and not importlib.import_module("torch").cuda.is_available():
            raise InputError("--device cuda: PyTorch finds no GPU. Leave it out to use whatever there is.")

        # In a thread, so that files too large for the budget end in a message and not in an overrun.
        outcome: list[Dataset | Exception] = []

        def read() -> None:
            try:
                outcome.append(task.dataset(folder, file.folds, file.fold_seed))
            except Exception as error:
                outcome.append(error)

        reader = threading.Thread(target=read, daemon=True)
        reader.start()
        reader.join(max(self.started + file.budget - time.monotonic(), 0) + 1.5)
        if not outcome:
            raise InputError(f"A budget of {file.budget:g} s is too small even to read {folder}. Raise --budget.")
        if isinstance(outcome[0], Exception):
            raise outcome[0]
        self._check_learners(outcome[0])
        return outcome[0], files

    def _check_learners(self, dataset: Dataset) -> None:
        for candidate in self.experiment.candidates:
            setup = setup_for(candidate, dataset, self.experiment.metric.load().loss, Context())
            try:
                candidate.recipe.bare(setup, None).check()
            except InputError as error:
                raise InputError(f"{self.experiment.path}: {candidate.recipe.learner.name}: {error}") from error

    def _data_folder(self, task: Task) -> Path:
        file = self.experiment.file
        if self.data:
            return self.data
        if file.data:
            return self.experiment.path.parent / Path(file.data).expanduser()
        if not file.simulate:
            return self.store.home / "data" / task.name
        key = digest(asdict(self.experiment.task), file.simulate.model_dump(), source_version("tasks/**/*.py"))
        if not (folder := self.store.root / "simulated" / key).exists():
            with atomic(folder) as draft:
                write_simulation(task, file.simulate.train, file.simulate.test, file.simulate.seed, draft)
        return folder

    def _open(self, dataset: Dataset, files: tuple[Path, Path]) -> Sweep:
        experiment, simulated = self.experiment, is_simulated(files[0])
        dataset.save(self.store.dataset(dataset.data_id))
        learners = (plugin for candidate in experiment.candidates for plugin in candidate.plugins)
        for plugin in (experiment.task, experiment.metric, *learners):
            plugin.keep_copy(self.store.code)
        name = sweep_name(experiment, dataset.data_id, dataset.folds_id)
        known = self.store.sweep(name)
        self.progress.say(f"Sweep {name}" + (f", of which {known.spent:.0f} s are spent" if known else ""))
        self.progress.say(_data_line(dataset, simulated))
        sweep = known or Sweep(
            name=name,
            experiment=experiment.name,
            task=experiment.task,
            metric=experiment.metric,
            data_id=dataset.data_id,
            folds_id=dataset.folds_id,
            fold_count=dataset.fold_count,
            seed=experiment.file.seed,
            simulated=simulated,
        )
        paths = (experiment.path.parent, experiment.path, *files)
        sweep.experiment_folder, *sweep.input_files = (
            os.path.relpath(path.resolve(), self.store.home) for path in paths
        )
        return sweep

    def _conclude(self, results: Results, clock: Clock) -> Stack:
        writing = closing_seconds(results.dataset, 0, 0)
        stack = current_stack(results, deadline=time.monotonic() + max(clock.left() - writing + STACK_GRACE, 0.3))
        mark_latest(results, stack)
        if self.submission:
            write_submission(results, Winner.of_stack(results, stack), self.submission)
        return stack

    def _catch_up(self, mirror: Mirror | None, sweep: Sweep, seconds: float) -> None:
        if mirror is None and sweep.state == "finished" and not is_mirrored(self.store, sweep, self.tracking_uri):
            mirror = Mirror(self.store, [sweep.name], self.tracking_uri)
        if mirror and (warning := mirror.finish(max(seconds, 0))):
            self.progress.say(warning)


def _data_line(dataset: Dataset, simulated: bool) -> str:
    train = dataset.train
    line = (
        f"{'SIMULATED data: ' if simulated else ''}{len(train):,} training sequences "
        f"({int(train.scored.sum()):,} of {train.rows:,} rows scored), {len(dataset.test):,} test sequences"
    )
    unlabelled = int((train.target != train.target).any(axis=1).sum())
    return line + (f"; {unlabelled:,} training rows have no label and serve only as inputs" if unlabelled else "")


def _no_model(results: Results, clock: Clock) -> HarnessError:
    entries = results.leaderboard()
    if broken := [entry for entry in entries if entry.status in ("failed", "out_of_memory")]:
        reasons = "".join(f"\n  {entry.trial} {entry.status}: {entry.reason.strip()[:300]}" for entry in broken)
        return HarnessError(f"No trial finished, so there is no submission.{reasons}")
    return InputError(
        f"No model finished within the budget of {clock.budget:g} s ({clock.spent():.1f} s are spent), so there is no "
        "submission. Run again with a larger --budget."
    )
