"""Finished trials from another home, with their models. That home is only read."""

import re
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from harness.data.dataset import Dataset
from harness.errors import InputError
from harness.files import atomic, digest, file_digest
from harness.importing.joining import Imported, check_folds, join
from harness.sweep.records import Sweep, Trial
from harness.sweep.results import Results
from harness.sweep.store import Store

PREDICTIONS = ("held_out.npy", "test.npy")


def import_home(
    store: Store, target: Sweep | None, folder: Path, sweeps: Sequence[str], trials: Sequence[str], fewer_folds: bool
) -> list[Imported]:
    source = Store(folder.parent if folder.name == "mlruns" and not (folder / "mlruns").exists() else folder)
    if source.home == store.home:
        raise InputError(f"{folder} is this home. Name another, or stack its own sweeps with --sweep.")
    try:
        plans = _plans(source, store, target, sweeps, trials)
    except (FileNotFoundError, EOFError, ValueError) as error:
        fault = str(error).splitlines()[0]
        raise InputError(f"{source.root} is incomplete or damaged ({fault}). Copy all of it again.") from error
    for sweep, _ in plans:
        check_folds(f"Sweep {sweep.name}", sweep.scored_folds, target, fewer_folds)

    imported = []
    for sweep, found in plans:
        found = _copy(source, sweep, found, store)
        name = f"{_plain(sweep.name).rpartition('-')[0]}-imported-{digest(sweep.name, sweep.created)[:8]}"
        earlier = [each for each in getattr(store.sweep(name), "trials", []) if each not in found]
        imported.append(join(store, sweep, name, [*earlier, *found], sweep.scored_folds, target))
        target = store.sweep(target.name if target else name)
    return imported


def _plans(
    source: Store, store: Store, target: Sweep | None, sweeps: Sequence[str], trials: Sequence[str]
) -> list[tuple[Sweep, list[Trial]]]:
    folder = source.home
    if not source.sweeps():
        raise InputError(f"{folder} holds no sweep. Name the folder that has mlruns/ in it.")
    fitting = [each for each in source.sweeps() if target and _problem(each) == _problem(target)]
    chosen = source.select(sweeps) if sweeps or not fitting else fitting[-1:]
    for sweep in chosen if target else ():
        _check_same_rows(source, sweep, store, target or sweep)
    named = {Results(source, chosen).find(name).id for name in trials}
    plans = [(sweep, _finished(source, sweep, named)) for sweep in chosen]
    if unfinished := named - {trial.id for _, found in plans for trial in found}:
        raise InputError(f"Trial {min(unfinished)} has not finished, so it has no predictions to import.")
    if not (plans := [(sweep, found) for sweep, found in plans if found]):
        raise InputError(f"{folder}: sweep {chosen[-1].name} has no finished trial yet.")
    return plans


def _problem(sweep: Sweep) -> tuple[str, str]:
    return sweep.data_id, sweep.folds_id


def _check_same_rows(source: Store, theirs: Sweep, store: Store, ours: Sweep) -> None:
    if _problem(theirs) == _problem(ours):
        return
    other, own = source.load_dataset(*_problem(theirs)), store.load_dataset(*_problem(ours))
    fault = "has the same ids, but other values or roles of the columns. Run both on the same files"
    if theirs.data_id == ours.data_id:
        fault = (
            f"has other folds ({theirs.fold_count}, against {ours.fold_count} here), so a stack would leak labels. "
            "Run both with the same --folds and fold_seed"
        )
    for part, one, another in (("test", other.test, own.test), ("training", other.train, own.train)):
        if not one.ids.equals(another.ids):
            fault = (
                f"has other {part} ids ({one.rows:,} rows, against {another.rows:,} here). Run both on the same files"
            )
    raise InputError(f"{source.home}: sweep {theirs.name} cannot be stacked with {ours.name}: it {fault}.")


def _finished(source: Store, sweep: Sweep, named: set[str]) -> list[Trial]:
    wanted = [trial for trial in sweep.trials if _plain(trial.id) in named or not named]
    found = [trial for trial in wanted if sweep.scored_folds and source.status(trial, sweep.scored_folds) == "finished"]
    dataset = source.load_dataset(*map(_plain, _problem(sweep)))
    for trial in found:
        for job in trial.candidate.jobs(sweep.scored_folds):
            _check_predictions(source.job(trial.id, job), dataset, job)
    return found


def _check_predictions(folder: Path, dataset: Dataset, fold: int) -> None:
    """A download may have been cut short."""
    scored = {"held_out": dataset.folds.held_out(fold) & dataset.train.validated, "test": dataset.test.scored}
    for name, rows in scored.items():
        try:
            values = np.load(folder / f"{name}.npy")
        except (OSError, ValueError, EOFError):
            values = np.empty(0)
        if values.shape != (rows.sum(), len(dataset.problem.columns.outputs)) or not np.isfinite(values).all():
            raise InputError(f"{folder / name}.npy is missing or damaged. Copy that home again.")


def _copy(source: Store, sweep: Sweep, trials: list[Trial], store: Store) -> list[Trial]:
    source.load_dataset(*_problem(sweep)).save(store.dataset(sweep.data_id))
    for plugin in filter(None, (sweep.task, sweep.metric, *(each for one in trials for each in one.candidate.plugins))):
        plugin.keep_copy(store.code, source.code)
    return [_copy_trial(source, sweep, trial, store) for trial in trials]


def _copy_trial(source: Store, sweep: Sweep, trial: Trial, store: Store) -> Trial:
    """Against the clock or on a GPU, a trial of the same id can be another model. Then both are kept."""
    jobs, own = trial.candidate.jobs(sweep.scored_folds), trial
    files = [
        (source.job(trial.id, job) / name, store.job(trial.id, job) / name) for job in jobs for name in PREDICTIONS
    ]
    if any(ours.exists() and file_digest(ours) != file_digest(theirs) for theirs, ours in files):
        own = replace(trial, id=trial.id[:-8] + digest(trial.id, sweep.created)[:8])
    for job, result in zip(jobs, store.job_results(own, sweep.scored_folds), strict=True):
        if not (result and result.status == "finished" and (store.job(own.id, job) / "model").exists()):
            with atomic(store.job(own.id, job)) as draft:
                shutil.copytree(source.job(trial.id, job), draft, copy_function=shutil.copyfile)
    return own


def _plain(name: str) -> str:
    """These become the names of folders."""
    if not re.fullmatch(r"[\w-]+", name):
        raise InputError(f"{name!r} is no name that harness gives. That home is damaged.")
    return name
