"""The commands, as Python functions."""

import contextlib
import errno
import os
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from harness import display
from harness.data.schema import Problem
from harness.data.simulation import write_simulation
from harness.data.table import write_table
from harness.errors import HarnessError, InputError
from harness.experiment.loading import find_task, load_experiment, locate, modules_from
from harness.files import check_output
from harness.plugins import Plugin
from harness.processes import OFFLINE
from harness.scoring import FileScore, score_file
from harness.stacking.model import Model, check_model_folder, write_model
from harness.stacking.outputs import Winner, prediction_columns, write_out_of_fold, write_submission
from harness.stacking.selection import current_stack, make_stack
from harness.sweep.launch import Launch, RunResult
from harness.sweep.machine import usable_cores
from harness.sweep.progress import Progress, open_progress
from harness.sweep.records import Stack
from harness.sweep.results import Entry, Results, open_results
from harness.sweep.store import Store
from harness.tracking import ui as mlflow_ui
from harness.tracking.mirror import URI_VARIABLE, Mirror

if TYPE_CHECKING:
    import pandas as pd

PathLike = str | Path


def run(
    experiment: PathLike,
    *,
    data: PathLike | None = None,
    budget: str | float | None = None,
    submission: PathLike | None = None,
    seed: int | None = None,
    folds: int | str | list[str] | None = None,
    cores: int | None = None,
    memory: str | None = None,
    device: str | None = None,
    tracking_uri: str | None = None,
    dry_run: bool = False,
    home: PathLike = ".",
    quiet: bool = False,
    started: float | None = None,
) -> RunResult | None:
    """Sweep, stack and write the submission; or, for a dry run, print the plan and return None.

    The budget counts from `started`, a reading of time.monotonic: by default, from this call.
    """
    started = started or time.monotonic()
    store, path = Store(home), locate(experiment)
    overrides = {"budget": budget, "seed": seed, "folds": folds, "cores": cores, "memory": memory, "device": device}
    with _disk_errors(store.root), modules_from(path.parent, Path()), open_progress(quiet=quiet or dry_run) as progress:
        loaded = load_experiment(path, overrides)
        launch = Launch(store, loaded, _path(data), _path(submission), _tracking(tracking_uri), progress, started)
        if dry_run:
            print("\n".join(launch.describe()))
            return None
        return launch.run()


def leaderboard(*, sweeps: Sequence[str] = (), home: PathLike = ".", quiet: bool = False) -> list[Entry]:
    """The trials and the stack, best first."""
    with _results(Store(home), sweeps, quiet) as results:
        return results.leaderboard()


def stack(
    *,
    include: Sequence[str] = (),
    exclude: Sequence[str] = (),
    sweeps: Sequence[str] = (),
    tracking_uri: str | None = None,
    home: PathLike = ".",
    quiet: bool = False,
) -> Stack:
    """Stack again from stored predictions, training no base model. `export` then takes this stack."""
    store = Store(home)
    with _results(store, sweeps, quiet) as results, store.writing():
        made = make_stack(results, include, exclude)
        store.save(store.sweep(results.latest.name) or results.latest)  # makes it the latest sweep
    if warning := Mirror(store, [results.latest.name], _tracking(tracking_uri)).finish(60):
        Progress(quiet=quiet).say(warning)
    return made


def export(
    *,
    submission: PathLike | None = None,
    model: PathLike | None = None,
    oof: PathLike | None = None,
    trial: str | None = None,
    sweeps: Sequence[str] = (),
    home: PathLike = ".",
    quiet: bool = False,
) -> Winner:
    """Write the winning stack, or one trial, as a submission, a model folder or out-of-fold predictions."""
    if not (submission or model or oof):
        raise InputError("Nothing to export. Give --submission, --model or --oof.")
    files = [(Path(path), write) for path, write in ((submission, write_submission), (oof, write_out_of_fold)) if path]
    if len({Path(path).resolve() for path in (submission, model, oof) if path}) < len(files) + bool(model):
        raise InputError("--submission, --model and --oof must name different paths.")
    if model:
        check_model_folder(Path(model))
    store, progress = Store(home), Progress(quiet=quiet)
    for path, _ in files:
        check_output(path, tuple(store.home / name for sweep in store.sweeps() for name in sweep.input_files))
    with _results(store, sweeps, quiet) as results:
        named_stack = next((each for each in results.stacks() if each.id == trial), None)
        if trial and not named_stack:
            winner = Winner.of_trial(results, trial)
        else:
            winner = Winner.of_stack(results, named_stack or current_stack(results))
        if model:  # first, since it replaces its folder, and the files may be meant to lie in there
            for member in write_model(results, winner, Path(model)).members:
                if member.pickled:
                    progress.say(f"{member.trial} is saved with pickle. Load this model only where it is trusted.")
        for path, write in files:
            write(results, winner, path)
    return winner


def predict(model: PathLike, data: PathLike, *, out: PathLike | None = None, quiet: bool = False) -> "pd.DataFrame":
    """Predict a file with an exported model. Rows that the model was never trained for are left blank."""
    import pyarrow as pa

    os.environ.update(OFFLINE)  # a member's library may import MLflow
    folder = Path(model)
    loaded = Model.load(folder)
    if loaded.simulated:
        Progress(quiet=quiet).say("This model was trained on SIMULATED data.")
    with _disk_errors(Path.cwd()), modules_from(Path()):
        sequences, _ = loaded.task.load(folder / "code").read(Path(data), labelled=False)
        if out:
            check_output(Path(out), (Path(data),))
        prediction, solved_share = loaded.predict(sequences, folder, usable_cores())
        if solved_share is not None and loaded.solved_share:
            Progress(quiet=quiet).say(display.solved_in_new_data(solved_share, loaded.solved_share))
        columns = prediction_columns(loaded.problem, sequences, prediction, filler=None)
        if out:
            write_table(Path(out), columns)
    return pa.table(columns).to_pandas()


def score(
    predictions: PathLike,
    answers: PathLike,
    *,
    task: str | None = None,
    sweeps: Sequence[str] = (),
    home: PathLike = ".",
    quiet: bool = False,
) -> FileScore:
    """Score a file with the sweep's metric, overall and by group. With `task`, no sweep is needed."""
    files, store = (Path(predictions), Path(answers)), Store(home)
    if task:
        with modules_from(Path()):
            found = find_task(task).load()
            problem = Problem(found.columns, found.target_kind, (1.0,) * len(found.columns.targets), None, None)
            return score_file(*files, problem, Plugin.find("metric", found.metric).load(), None)
    if not store.sweeps():
        raise InputError(f"There is no sweep in {store.root} to take the metric from. Give its --home, or a --task.")
    with _results(store, sweeps, quiet) as results:
        return score_file(*files, results.dataset.problem, results.metric, results.dataset)


def ui(*, port: int = 5000, home: PathLike = ".") -> None:
    """Serve the MLflow UI on loopback, until interrupted."""
    store = Store(home)
    with modules_from(*store.module_folders()):
        mlflow_ui.serve(store, port, Progress())


def simulate(task: str, *, train: int, test: int, out: PathLike, seed: int = 0) -> None:
    """Write simulated data in the layout of the task's real files, with answers.csv."""
    check_output(Path(out) / "train.csv")
    with _disk_errors(Path(out)), modules_from(Path()):
        write_simulation(find_task(task).load(), train, test, seed, Path(out))


@contextlib.contextmanager
def _results(store: Store, sweeps: Sequence[str], quiet: bool) -> Iterator[Results]:
    with _disk_errors(store.root), modules_from(*store.module_folders(), Path()):
        results = open_results(store, sweeps)
        Progress(quiet=quiet).say(results.describe())
        yield results


def _path(path: PathLike | None) -> Path | None:
    return Path(path).expanduser() if path else None


def _tracking(uri: str | None) -> str | None:
    return uri or os.environ.get(URI_VARIABLE) or None


@contextlib.contextmanager
def _disk_errors(folder: Path) -> Iterator[None]:
    """The machine's faults are not a model's: stop with one message."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            place = Path(error.filename).parent if error.filename else folder
            raise HarnessError(
                f"The disk that holds {place} is full. Free some space and run the same command."
            ) from error
        if error.errno in (errno.EACCES, errno.EROFS, errno.ENOTDIR):
            raise HarnessError(f"Cannot use {error.filename or folder}: {error.strerror}.") from error
        raise
