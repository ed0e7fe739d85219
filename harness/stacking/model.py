"""The exported model: a folder that holds all that is needed to predict, and nothing of the home it came from."""

import os
import shutil
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from harness.data.schema import Problem
from harness.data.sequences import Sequences
from harness.data.task import Task
from harness.errors import InputError
from harness.features.sets import Context, FeatureSet
from harness.features.transforms import Fitted
from harness.files import atomic, check_format, check_output, file_digest, files_under, read_json, write_json
from harness.learners.base import Examples, Setup
from harness.learners.ensemble import combined
from harness.learners.recipe import Recipe, checked_prediction
from harness.metrics import Loss
from harness.plugins import Plugin
from harness.processes import OFFLINE
from harness.stacking.combining import combine
from harness.stacking.methods import Parameters
from harness.stacking.outputs import Winner
from harness.sweep.identity import fitting_code
from harness.sweep.records import restore
from harness.sweep.results import Results

FORMAT = 1
PART_CELLS = 50_000_000  # of a feature matrix, that are held at a time
CHECKED_ROWS = 5_000
MANIFEST = "model.json"
MLFLOW_MODEL = {"flavors": {"python_function": {"loader_module": "harness.tracking.pyfunc", "data": "."}}}


@dataclass(frozen=True)
class Member:
    trial: str
    recipe: Recipe
    features: FeatureSet
    fitted: Fitted
    pickled: bool
    models: list[str]  # the folder of each fold's, and of each refit's


@dataclass(frozen=True)
class Model:
    format: int
    name: str
    sweeps: list[str]
    simulated: bool
    metric: str
    score: float
    loss: Loss
    sees_future: bool  # whether a row's prediction may depend on later rows
    task: Plugin | None  # None for a user's own tables
    problem: Problem
    folds: int
    members: list[Member]
    method: str
    parameters: list[Parameters]
    solved_by: int | None
    solved_share: float | None
    peak_distance: int | None
    files: dict[str, str]  # the hash of each

    @classmethod
    def load(cls, folder: Path) -> "Model":
        path = folder / MANIFEST
        if not path.is_file():
            raise InputError(f"{path}: no such file. Name a folder that `harness export --model` wrote.")
        try:
            manifest = read_json(path)
            check_format(manifest["format"], FORMAT, path)
            model = restore(cls, manifest)
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{path} is damaged, or was not written by harness. Export the model again.") from error
        for name, expected in model.files.items():
            # MLflow adds to its own file when it logs a model.
            if name != "MLmodel" and not ((folder / name).is_file() and file_digest(folder / name) == expected):
                raise InputError(f"{folder / name} is missing or has changed. Export the model again.")
        return model

    def reader(self, folder: Path) -> Task:
        return (
            self.task.load(folder / "code")
            if self.task
            else Task("own", self.problem.columns, target_kind=self.problem.target_kind)
        )

    def predict(self, data: Sequences, folder: Path, threads: int) -> tuple[np.ndarray, float | None]:
        """Raw predictions for the scored rows, and the share of them that was solved, if the model has a solver."""
        rows = PART_CELLS // max(len(member.features.formulas) + 1 for member in self.members)
        if data.rows <= rows:
            return self._predict(data, folder, threads)
        cuts = data.spans(rows)
        parts = [self._predict(data.at(np.arange(each[0], each[-1]), each - each[0]), folder, threads) for each in cuts]
        stacked = np.concatenate([values for values, _ in parts])
        solved = [len(values) * share for values, share in parts if share is not None]
        return stacked, sum(solved) / len(stacked) if solved else None

    def _predict(self, data: Sequences, folder: Path, threads: int) -> tuple[np.ndarray, float | None]:
        columns, code = self.problem.columns, folder / "code"
        predictions: dict[str, np.ndarray] = {}
        solved: dict[str, np.ndarray] = {}
        for first in self.members:  # one feature matrix at a time, for all the members that use it
            if first.trial in predictions:
                continue
            matrix = first.features.matrix(data, columns.time, Context(code, first.fitted, threads))
            examples = Examples.of(data, matrix, columns, first.features.solution(len(columns.outputs), code))
            for member in (
                each for each in self.members if (each.features, each.fitted) == (first.features, first.fitted)
            ):
                learner = member.recipe.build(
                    Setup.of(self.problem, member.features, self.loss, threads), code, examples
                )
                models = [folder / "members" / member.trial / name for name in member.models]
                guesses = [checked_prediction(learner, examples, model, len(columns.outputs)) for model in models]
                predictions[member.trial] = combined(guesses, member.recipe.combine)
                solved[member.trial] = np.logical_and.reduce([learner.solved_rows(examples, model) for model in models])
        ordered = np.stack([predictions[member.trial] for member in self.members], axis=1)
        stacked = combine(self.method, self.parameters, ordered)
        if self.solved_by is None or len(stacked) == 0:
            return stacked, None
        rows = solved[self.members[self.solved_by].trial]
        stacked[rows] = ordered[rows, self.solved_by]
        return stacked, float(rows.mean())


def check_model_folder(folder: Path) -> None:
    """Only an empty folder, or an earlier export with nothing added, may be replaced."""
    check_output(folder / MANIFEST)
    present = {path.relative_to(folder).as_posix() for path in files_under(folder)}
    try:
        exported = {MANIFEST, *read_json(folder / MANIFEST)["files"]}
    except (OSError, ValueError, KeyError, TypeError):
        exported = set()
    if foreign := present - exported:
        raise InputError(f"{folder} holds {min(foreign)}, which is no part of an exported model. Name a new folder.")


def write_model(results: Results, winner: Winner, folder: Path) -> Model:
    store, sweep = results.store, results.latest
    _refuse(winner, {trial: why for trial in winner.members if (why := results.lacks_model(trial))})
    with atomic(folder.resolve()) as draft:
        members = []
        write_json(draft / "MLmodel", MLFLOW_MODEL)  # JSON is YAML
        if sweep.task:
            sweep.task.keep_copy(draft / "code", store.code)
        for trial in winner.members:
            candidate = results.trials[trial].candidate
            pickled = any(part.learner.load(store.code).pickles for part in candidate.recipe.parts)
            jobs = results.model_folders(trial)
            fitted, models = read_json(jobs[0] / "fitted.json"), [job.name for job in jobs]
            members.append(Member(trial, candidate.recipe, candidate.features, fitted, pickled, models))
            for plugin in candidate.plugins:
                plugin.keep_copy(draft / "code", store.code)
            for job in jobs:
                shutil.copytree(job / "model", draft / "members" / trial / job.name)
        model = Model(
            format=FORMAT,
            name=winner.name,
            sweeps=results.names,
            simulated=sweep.simulated,
            metric=results.metric.name,
            score=winner.score,
            loss=results.metric.loss,
            sees_future=any(map(results.sees_future, winner.members)),
            task=sweep.task,
            problem=results.dataset.problem,
            folds=results.folds,
            members=members,
            method=winner.method,
            parameters=winner.parameters,
            solved_by=winner.solved_by,
            solved_share=winner.solved_share,
            peak_distance=winner.peak_distance,
            files={path.relative_to(draft).as_posix(): file_digest(path) for path in files_under(draft)},
        )
        foreign = {trial.id for each in results.sweeps if each.code != fitting_code() for trial in each.trials}
        differing = [
            each.trial for each in members if each.trial in foreign and not _repeats(model, each, draft, results)
        ]
        _refuse(
            winner,
            dict.fromkeys(differing, "was fitted by another version of harness, and this one predicts otherwise"),
        )
        write_json(draft / MANIFEST, asdict(model))
    return model


def _repeats(model: Model, member: Member, folder: Path, results: Results) -> bool:
    """Whether it gives its stored predictions for the first test sequences, as nearly as other hardware would."""
    test = results.dataset.test
    offsets = test.offsets[: np.searchsorted(test.offsets, CHECKED_ROWS) + 1]
    if not test.scored[: offsets[-1]].any():
        return True
    alone = replace(model, members=[member], method="single", parameters=[{"members": [0]}], solved_by=None)
    os.environ.update(OFFLINE)  # its library may import MLflow
    try:
        found = alone.predict(test.at(np.arange(offsets[-1]), offsets), folder, 1)[0]
    except Exception:  # whatever the other version saved
        return False
    stored = results.test(member.trial)[: len(found)]
    return bool((np.abs(found - stored).mean(axis=0) <= 1e-3 * results.truth.std(axis=0) + 1e-6).all())


def _refuse(winner: Winner, faults: dict[str, str]) -> None:
    if faults:
        raise InputError(
            f"{winner.name} cannot be exported as a model: {'; '.join(map(' '.join, faults.items()))}. Its "
            f"--submission can be. For a model, first run: harness stack --exclude {' --exclude '.join(faults)}"
        )
