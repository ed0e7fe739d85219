"""One `run` command from start to end: open the sweep, advance it, stack, and write the submission."""

import contextlib
import functools
import os
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from harness.cluster.pool import RayPool
from harness.data.table import write_table
from harness.errors import HarnessError, InputError, InputWarning
from harness.experiment.loading import Experiment
from harness.experiment.remembering import stored
from harness.scoring import FileScore, score_file
from harness.stacking.outputs import Winner, as_frame, out_of_fold_table, submission_table
from harness.stacking.selection import current_stack, mark_latest
from harness.sweep import cache
from harness.sweep.ablation import Change, changes
from harness.sweep.adaptive import AdaptiveRunner
from harness.sweep.briefing import Briefing, brief
from harness.sweep.clock import Clock
from harness.sweep.identity import fitting_code, libraries, sweep_name
from harness.sweep.listed import ListedRunner
from harness.sweep.local_pool import LocalPool
from harness.sweep.machine import Machine
from harness.sweep.pool import Pool
from harness.sweep.progress import Progress
from harness.sweep.records import Stack, Sweep
from harness.sweep.results import Entry, Results, with_imports
from harness.sweep.runner import Runner, closing_seconds
from harness.sweep.store import Store
from harness.sweep.submissions import is_written, record_submission
from harness.tracking.database import end_running
from harness.tracking.mirror import Mirror, is_mirrored

if TYPE_CHECKING:
    import pandas as pd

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
    test_score: FileScore | None  # if the test data has the targets
    ablation: list[Change]  # if one was asked for
    _results: Results = field(repr=False, compare=False)
    _experiment: Experiment = field(repr=False, compare=False)

    @property
    def has_test(self) -> bool:
        return self._results.dataset.test.rows > 0

    @property
    def home(self) -> Path:
        return self._results.store.home

    @functools.cached_property
    def predictions(self) -> "pd.DataFrame":
        """The submission."""
        table = submission_table(self._results, Winner.of_stack(self._results, self.stack))
        return as_frame(table, None if self._results.dataset.problem.columns.events else self._experiment.test)

    @functools.cached_property
    def out_of_fold(self) -> "pd.DataFrame":
        return as_frame(out_of_fold_table(self._results, Winner.of_stack(self._results, self.stack)))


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
        self.store.refuse_if_busy()
        briefing = self._brief()
        with self.store.writing():
            briefing = replace(briefing, inputs=stored(self.store, briefing.inputs))
            pa.default_memory_pool().release_unused()
            sweep = self._open(briefing)
            clock = Clock(self.experiment.file.budget, sweep.spent, self.started)
            mirror: Mirror | None = None
            runner = self._runner(briefing, sweep, clock, on_change=lambda: mirror.update() if mirror else None)
            # A finished sweep only writes its outputs again, and is charged nothing for that.
            charged = (working := runner.has_work()) or sweep.state != "finished"
            if charged:
                sweep.state, sweep.budget = "running", max(clock.budget, sweep.budget)
            self.store.save(sweep)
            patience = 0.0
            try:
                if working:
                    mirror = Mirror(self.store, [sweep.name], self.tracking_uri)
                    charged = False  # until there are workers: a mistyped address must not spend the budget
                    with self._pool(briefing, clock) as pool:
                        charged = True
                        runner.advance(pool)
                cache.trim(self.store, self.experiment.file.cache)
                results = Results(self.store, with_imports(self.store, [sweep]))
                if not results.finished():
                    sweep.state, patience = "failed", MLFLOW_GRACE
                    raise _no_model(results, clock)
                if results.folds < sweep.scored_folds:
                    self.progress.say(
                        f"An import has only {results.folds} of this sweep's {sweep.scored_folds} folds, so the others "
                        "go unused. `harness import --undo NAME` leaves it out."
                    )
                stack, test_score = self._conclude(results, briefing, clock)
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
        outcome = (
            stack,
            results.leaderboard(),
            sweep.spent,
            self.submission,
            test_score,
            changes(results, briefing.dropped),
        )
        return RunResult(sweep.name, results.describe(), *outcome, results, self.experiment)

    def describe(self) -> list[str]:
        """Roles, folds and planned trials, with nothing trained."""
        briefing = self._brief()
        clock = Clock(self.experiment.file.budget, 0.0, time.monotonic())
        runner = self._runner(briefing, self._new_sweep(briefing), clock, on_change=lambda: None)
        return [briefing.summary(), *briefing.roles(), briefing.folds(), *runner.describe()]

    def _brief(self) -> Briefing:
        briefing = brief(self.experiment, self.store, self.data, self.submission, self.started)
        for warning in (*briefing.inputs.leaks, *briefing.inputs.warnings):
            warnings.warn(warning, InputWarning, stacklevel=4)
        return briefing

    @contextlib.contextmanager
    def _pool(self, briefing: Briefing, clock: Clock) -> Iterator[Pool]:
        file, scratch = self.experiment.file, self.store.scratch
        if not file.ray:
            with contextlib.closing(LocalPool(scratch, Machine.here(file.cores))) as local:
                yield local
            return
        needed = libraries(briefing.candidates)
        with contextlib.closing(RayPool(file.ray, scratch, file.cores, needed, self.progress.say)) as cluster:
            cluster.wait_for_nodes(clock.left())
            if file.device == "cuda" and not any(machine.gpus for machine in cluster.machines()):
                raise InputError("--device cuda: no node of the cluster has a free GPU. Leave it out to use the CPUs.")
            yield cluster

    def _runner(self, briefing: Briefing, sweep: Sweep, clock: Clock, on_change: Callable[[], None]) -> Runner:
        shared = self.store, sweep, self.experiment, briefing.candidates, briefing.inputs.dataset, clock
        if briefing.families:
            return AdaptiveRunner(*shared, self.progress, on_change, briefing.menu, briefing.families)
        return ListedRunner(*shared, self.progress, on_change)

    def _new_sweep(self, briefing: Briefing) -> Sweep:
        experiment, dataset = self.experiment, briefing.inputs.dataset
        return Sweep(
            name=sweep_name(experiment, briefing.metric, dataset, briefing.candidates),
            experiment=experiment.name,
            task=experiment.task,
            metric=briefing.metric,
            data_id=dataset.data_id,
            folds_id=dataset.folds_id,
            fold_count=dataset.fold_count,
            seed=experiment.file.seed,
            simulated=briefing.inputs.simulated,
            code=fitting_code(),
        )

    def _open(self, briefing: Briefing) -> Sweep:
        experiment, new = self.experiment, self._new_sweep(briefing)
        learners = (plugin for candidate in briefing.candidates for plugin in candidate.plugins)
        for plugin in filter(None, (new.task, new.metric, *learners)):
            plugin.keep_copy(self.store.code)
        known = self.store.sweep(new.name)
        self.progress.say(f"Sweep {new.name}" + (f", of which {known.spent:.0f} s are spent" if known else ""))
        for line in (briefing.summary(), *((*briefing.roles(), briefing.folds()) if briefing.inputs.roles else ())):
            self.progress.say(line)
        sweep = known or new
        sweep.leaks = briefing.inputs.leaks
        paths = (experiment.folder, *filter(None, [experiment.path]), *briefing.inputs.files)
        sweep.experiment_folder, *sweep.input_files = (
            os.path.relpath(path.resolve(), self.store.home) for path in paths
        )
        return sweep

    def _conclude(self, results: Results, briefing: Briefing, clock: Clock) -> tuple[Stack, FileScore | None]:
        writing = closing_seconds(results.dataset, 0, 0)
        stack = current_stack(results, deadline=time.monotonic() + max(clock.left() - writing + STACK_GRACE, 0.3))
        mark_latest(results, stack)
        to_write = self.submission and not is_written(results, stack.id, self.submission)
        if not (to_write or briefing.inputs.answers is not None):
            return stack, None
        table = submission_table(results, winner := Winner.of_stack(results, stack))
        if self.submission and to_write:
            write_table(self.submission, table)
            record_submission(results, winner, self.submission)
        if (answers := briefing.inputs.answers) is not None:
            try:
                return stack, score_file(as_frame(table), answers, results.dataset.problem, results.metric, None)
            except InputError as error:  # a test file may hold placeholders
                self.progress.say(f"The test data is not scored. {error}")
        return stack, None

    def _catch_up(self, mirror: Mirror | None, sweep: Sweep, seconds: float) -> None:
        if mirror is None and sweep.state == "finished" and not is_mirrored(self.store, sweep, self.tracking_uri):
            mirror = Mirror(self.store, [sweep.name], self.tracking_uri)
        if mirror and (warning := mirror.finish(max(seconds, 0))):
            self.progress.say(warning)
            if not self.tracking_uri:
                end_running(self.store, sweep)


def _no_model(results: Results, clock: Clock) -> HarnessError:
    entries = results.leaderboard()
    if broken := [entry for entry in entries if entry.status in ("failed", "out_of_memory")]:
        reasons = "".join(f"\n  {entry.trial} {entry.status}: {entry.reason.strip()[:300]}" for entry in broken)
        return HarnessError(f"No trial finished, so there is no submission.{reasons}")
    return InputError(
        f"No model finished within the budget of {clock.budget:g} s ({clock.spent():.1f} s are spent), so there is no "
        "submission. Run again with a larger --budget."
    )
