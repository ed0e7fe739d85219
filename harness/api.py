"""The commands, as Python functions."""

import contextlib
import errno
import os
import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness import display
from harness.data.schema import Problem
from harness.data.simulation import write_simulation
from harness.data.sources import is_frame, source_files
from harness.data.table import Source, check_table_name, write_table
from harness.errors import HarnessError, InputError, InputWarning
from harness.experiment.loading import find_task, load_experiment, locate, modules_from
from harness.experiment.proposal import propose
from harness.files import check_output, write_text
from harness.importing.homes import import_home
from harness.importing.joining import Imported, leave
from harness.importing.tables import import_tables
from harness.plugins import Plugin
from harness.processes import OFFLINE
from harness.scoring import FileScore, score_file
from harness.stacking.model import Model, check_model_folder, write_model
from harness.stacking.outputs import Winner, as_frame, out_of_fold_table, submission_table
from harness.stacking.predicting import predict_source
from harness.stacking.selection import current_stack, make_stack
from harness.sweep import cleaning
from harness.sweep.briefing import brief
from harness.sweep.launch import Launch, RunResult
from harness.sweep.progress import Progress, open_progress
from harness.sweep.records import Stack, Submission, Sweep
from harness.sweep.results import Entry, Results, open_results
from harness.sweep.store import Store
from harness.sweep.submissions import attach_score, record_submission
from harness.tracking import ui as mlflow_ui
from harness.tracking.mirror import URI_VARIABLE, Mirror

if TYPE_CHECKING:
    import pandas as pd

PathLike = str | Path


def run(
    experiment: PathLike | None = None,
    *,
    train: Source | None = None,
    test: Source | None = None,
    data: PathLike | None = None,
    submission: PathLike | None = None,
    tracking_uri: str | None = None,
    dry_run: bool = False,
    home: PathLike = ".",
    quiet: bool = False,
    started: float | None = None,
    **options: Any,
) -> RunResult | None:
    """Sweep, stack and write the submission, and return a RunResult; or, for a dry run, print the plan.

    Name an experiment, or give `train` (files or a DataFrame) with `time` and `target`. `options` are the keys of an
    experiment file, such as `sequence`, `budget` and `causal`. The budget counts from `started`, a reading of
    time.monotonic: by default, from this call.
    """
    started = started or time.monotonic()
    store, path = Store(home), None if experiment is None else locate(experiment)
    folders = [path.parent, Path()] if path else [Path()]
    with _disk_errors(store.root), modules_from(*folders), open_progress(quiet=quiet or dry_run) as progress:
        loaded = load_experiment(path, options, train, test)
        launch = Launch(store, loaded, _path(data), _path(submission), _tracking(tracking_uri), progress, started)
        if dry_run:
            print("\n".join(launch.describe()))
            return None
        return launch.run()


def init(
    train: PathLike | Sequence[PathLike],
    *,
    test: PathLike | Sequence[PathLike] | None = None,
    out: PathLike = "experiment.toml",
    **options: Any,
) -> Path:
    """Write a commented experiment file with the roles proposed for this data. `options` are as for `run`."""
    path = Path(out).expanduser()
    if is_frame(train) or is_frame(test):
        raise InputError("An experiment file names files. Save the DataFrame, or use run(..., dry_run=True).")
    if any(file.suffix == ".toml" for file in map(Path, [train] if isinstance(train, str | Path) else train)):
        raise InputError("init takes the training data. Name the experiment file to write with --out.")
    if path.exists():
        raise InputError(f"{path} exists. Remove it, or name another file with --out.")
    check_output(path)
    with _disk_errors(path.parent), modules_from(Path()):
        write_text(path, propose(load_experiment(None, options, train, test), path))
    return path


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
    _wait_for(Mirror(store, [results.latest.name], _tracking(tracking_uri)), quiet)
    return made


def export(
    *,
    submission: PathLike | None = None,
    model: PathLike | None = None,
    oof: PathLike | None = None,
    trial: str | None = None,
    sweeps: Sequence[str] = (),
    tracking_uri: str | None = None,
    home: PathLike = ".",
    quiet: bool = False,
) -> Winner:
    """Write the winning stack, or one trial, as a submission, a model folder or out-of-fold predictions."""
    if not (submission or model or oof):
        raise InputError("Nothing to export. Give --submission, --model or --oof.")
    files = [(Path(path), make) for path, make in ((submission, submission_table), (oof, out_of_fold_table)) if path]
    if len({Path(path).resolve() for path in (submission, model, oof) if path}) < len(files) + bool(model):
        raise InputError("--submission, --model and --oof must name different paths.")
    if model:
        check_model_folder(Path(model))
    store, progress = Store(home), Progress(quiet=quiet)
    for path, _ in files:
        _check_table(path, [store.home / name for sweep in store.sweeps() for name in sweep.input_files])
    with _results(store, sweeps, quiet) as results:
        named_stack = next((each for each in results.stacks() if each.id == trial), None)
        if trial and not named_stack:
            winner = Winner.of_trial(results, trial)
        else:
            winner = Winner.of_stack(results, named_stack or current_stack(results))
        tables = [(path, make(results, winner)) for path, make in files]
        if model:  # first, since it replaces its folder, and the files may be meant to lie in there
            for member in write_model(results, winner, Path(model)).members:
                if member.pickled:
                    progress.say(f"{member.trial} is saved with pickle. Load this model only where it is trusted.")
        for path, table in tables:
            write_table(path, table)
        if submission and record_submission(results, winner, Path(submission)):
            _wait_for(Mirror(store, results.names, _tracking(tracking_uri)), quiet)
    return winner


def import_trials(
    source: PathLike | None = None,
    *,
    sweeps: Sequence[str] = (),
    trials: Sequence[str] = (),
    oof: Source | None = None,
    test: Source | None = None,
    name: str | None = None,
    columns: Sequence[str] = (),
    fold_column: str | None = None,
    fewer_folds: bool = False,
    undo: str | None = None,
    into: str | None = None,
    tracking_uri: str | None = None,
    home: PathLike = ".",
    quiet: bool = False,
) -> list[Imported]:
    """Bring in the trials of another home, or someone's `oof` and `test` predictions, to be stacked with a "
    "sweep here."""
    if sum(each is not None for each in (source, oof, undo)) != 1:
        raise InputError("Name either another home, or --oof FILE with --test FILE, or an import to --undo.")
    if oof is None and (test is not None or name or columns or fold_column):
        raise InputError("--test, --name, --column and --fold-column go with --oof.")
    if source is None and (sweeps or trials):
        raise InputError("--sweep and --trial choose from another home. Name the sweep here with --into.")
    store = Store(home)

    def target() -> Sweep:
        return store.select([into] if into else ())[0]

    if source is None:
        target()  # before a folder is made for a mistyped home
    with _disk_errors(store.root), store.writing():
        if source is not None:
            joined = target() if into or store.sweeps() else None
            done = import_home(store, joined, Path(source).expanduser(), sweeps, trials, fewer_folds)
        elif oof is not None:
            name = name or next((file.name.partition(".")[0] for file in source_files(oof)), "predictions")
            done = [import_tables(store, target(), oof, test, name, list(columns), fold_column, fewer_folds)]
        else:
            return [leave(store, target(), str(undo))]
    _wait_for(Mirror(store, [each.sweep for each in done], _tracking(tracking_uri)), quiet)
    return done


def clean(*, models: bool = False, dry_run: bool = False, home: PathLike = ".") -> dict[str, int]:
    """Remove what can be made again and, with `models`, those that no stack uses. Returns the bytes of each kind."""
    store = Store(home)
    if not store.root.is_dir():
        raise InputError(f"There is no {store.root}. Give the --home that holds it.")
    with _disk_errors(store.root), modules_from(*store.module_folders(), Path()), store.writing():
        return cleaning.clean(store, models=models, dry_run=dry_run)


def attach(
    submission: PathLike, *, public: float, tracking_uri: str | None = None, home: PathLike = ".", quiet: bool = False
) -> Submission:
    """Record the public score of a submission, named by its file or its id."""
    store = Store(home)
    with _disk_errors(store.root):
        attached = attach_score(store, submission, public)
    _wait_for(
        Mirror(
            store,
            sorted({each.sweep for each in store.submissions() if each.content == attached.content}),
            _tracking(tracking_uri),
        ),
        quiet,
    )
    return attached


def explore(
    experiment: PathLike | None = None,
    *,
    out: PathLike = "explore.html",
    train: Source | None = None,
    test: Source | None = None,
    data: PathLike | None = None,
    home: PathLike = ".",
    **options: Any,
) -> Path:
    """Write a page about the data, with nothing trained. The arguments are as for `run`."""
    from harness.pages.explore import explore_page

    store, path, page = Store(home), None if experiment is None else locate(experiment), Path(out).expanduser()
    _check_page(page)
    with _disk_errors(page.parent), modules_from(*([path.parent] if path else []), Path()):
        loaded = load_experiment(path, options | {"budget": "100h"}, train, test)  # reading is not hurried here
        briefing = brief(loaded, store, _path(data), None, time.monotonic())
        write_text(page, explore_page(loaded.name, briefing).html())
    return page


def report(
    *,
    out: PathLike = "report.html",
    sweeps: Sequence[str] = (),
    tracking_uri: str | None = None,
    home: PathLike = ".",
    quiet: bool = False,
) -> Path:
    """Write a page about what the sweep found, and log it to the sweep's MLflow run."""
    from harness.pages.findings import report_page

    os.environ.update(OFFLINE)  # a trial's library may import MLflow
    store, page = Store(home), Path(out).expanduser()
    _check_page(page)
    with _results(store, sweeps, quiet) as results:
        made = current_stack(results)
        mirror = Mirror(store, [results.latest.name], _tracking(tracking_uri))  # now, since it is slow to start
        try:
            text = report_page(results, made).html()
            for path in (page, store.report(results.latest.name)):
                write_text(path, text)
        finally:
            _wait_for(mirror, quiet)
    return page


def predict(
    model: PathLike,
    data: Source,
    *,
    streams: Mapping[str, Source] | None = None,
    out: PathLike | None = None,
    quiet: bool = False,
) -> "pd.DataFrame":
    """Predict files or a DataFrame with an exported model. Rows that it was never trained for are left blank."""
    os.environ.update(OFFLINE)  # a member's library may import MLflow
    folder = Path(model).expanduser()
    loaded = Model.load(folder)
    if loaded.simulated:
        Progress(quiet=quiet).say("This model was trained on SIMULATED data.")
    with _disk_errors(Path.cwd()), modules_from(Path()):
        if out:
            sources = (data, *(streams or {}).values())
            _check_table(Path(out), [path for each in sources for path in loaded.reader(folder).inputs(each)])
        predicted = predict_source(loaded, folder, data, streams or {})
        for warning in predicted.warnings:
            warnings.warn(warning, InputWarning, stacklevel=2)
        if predicted.solved_share is not None and loaded.solved_share:
            Progress(quiet=quiet).say(display.solved_in_new_data(predicted.solved_share, loaded.solved_share))
        if out:
            write_table(Path(out), predicted.table)
    return as_frame(predicted.table, None if loaded.problem.columns.events else data)


def score(
    predictions: Source,
    answers: Source,
    *,
    task: str | None = None,
    sweeps: Sequence[str] = (),
    home: PathLike = ".",
    quiet: bool = False,
) -> FileScore:
    """Score a file with the sweep's metric, overall and by group. With `task`, no sweep is needed."""
    files, store = (predictions, answers), Store(home)
    if task:
        with modules_from(Path()):
            found = find_task(task).load()
            scale = (1.0,) * len(found.columns.outputs)
            problem = Problem(found.columns, found.target_kind, scale, None, None, class_weights=found.class_weights)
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


def _wait_for(mirror: Mirror, quiet: bool) -> None:
    if warning := mirror.finish(60):
        Progress(quiet=quiet).say(warning)


def _check_page(path: Path) -> None:
    if path.suffix.lower() not in (".html", ".htm"):  # which also keeps it from replacing a table
        raise InputError(f"--out {path}: a page's name must end in .html.")
    check_output(path)


def _check_table(path: Path, inputs: Sequence[Path]) -> None:
    check_table_name(path)
    check_output(path, tuple(inputs))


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
