"""From an experiment's name or file to its task, metric and candidates."""

import dataclasses
import sys
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from harness.data.task import Task
from harness.errors import InputError, suggest
from harness.experiment.schema import FORMAT, ExperimentFile, FeatureSection, Options, TrialSection, explain, validate
from harness.features.formulas import parse
from harness.features.sets import FeatureSet
from harness.files import check_format
from harness.learners.base import Learner
from harness.learners.per_group import Grouping
from harness.learners.recipe import Recipe
from harness.metrics import Metric
from harness.plugins import Plugin
from harness.sweep.records import Candidate

RECOVERY = "recovery"
_PACKAGE = Path(__file__).parents[1]
# A checkout keeps them at its top; a wheel carries them inside the package.
BUNDLED = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parent / "experiments"


@dataclass(frozen=True)
class Experiment:
    path: Path
    file: ExperimentFile  # with the caller's overrides
    task: Plugin
    metric: Plugin
    candidates: tuple[Candidate, ...]

    @property
    def name(self) -> str:
        return self.path.stem


def locate(name: str | Path) -> Path:
    if Path(name).is_file():
        return Path(name)
    bundled = {path.stem: path for path in sorted(BUNDLED.glob("*.toml"))}
    if str(name) not in bundled:
        raise InputError(f"{name} is neither a file nor a bundled experiment. {suggest(Path(name).stem, bundled)}")
    return bundled[str(name)]


@contextmanager
def modules_from(*folders: Path) -> Iterator[None]:
    """Let `module:object` names find the files in those folders."""
    added = [str(folder.resolve()) for folder in folders]
    sys.path.extend(added)  # last, so that a user's file cannot take the place of a library
    try:
        yield
    finally:
        for folder in added:
            sys.path.remove(folder)


def load_experiment(path: Path, overrides: dict[str, Any]) -> Experiment:
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not TOML in UTF-8: {error}.") from error
    check_format(values.get("format", FORMAT), FORMAT, path)
    given = {key: value for key, value in overrides.items() if value is not None}
    validate(Options, given, "--")
    file = validate(ExperimentFile, values | given, f"{path}: ")

    with _at(f"{path}: task"):
        task_plugin = find_task(file.task)
        task = task_plugin.load()
        synthesiser = Plugin.find("synthesiser", task.synthesiser) if task.synthesiser else None
    with _at(f"{path}: metric"):
        metric = Plugin.find("metric", file.metric or task.metric)
        if not isinstance(metric.load(), Metric):
            raise InputError(f"{metric.name!r} is not a harness.metrics.Metric.")
    for name, section in file.features.items():
        if name in _built_in_sets(task):
            raise InputError(f"{path}: features.{name}: a built-in feature set has this name. Choose another.")
        for feature, formula in section.formulas.items():
            with _at(f"{path}: features.{name}.formulas.{feature}"):
                parse(formula, task.columns.inputs)

    candidates: list[Candidate] = []
    for number, trials in enumerate(file.trials, 1):
        key = f"{path}: trials[{number}]"
        with _at(f"{key}.features"):
            sets = [_feature_set(name, task, file.features) for name in trials.features]
        if trials.solved_labels and not all(features.solver for features in sets):
            raise InputError(f"{key}.solved_labels: needs features that include {RECOVERY!r}.")
        for learner in trials.learner:
            recipe = _recipe(learner, trials, task, key)
            for features in sets:
                allowance = trials.share, trials.seconds, trials.steps, trials.fold_seconds
                candidate = Candidate(recipe, features, *allowance, trials.refits, synthesiser)
                if candidate not in candidates:
                    candidates.append(candidate)
    return Experiment(path, file, task_plugin, metric, tuple(candidates))


def find_task(name: str) -> Plugin:
    plugin = Plugin.find("task", name)
    if not isinstance(plugin.load(), Task):
        raise InputError(f"{name!r} is not a harness.data.task.Task.")
    return plugin


@contextmanager
def _at(key: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{key}: {error}") from error


def _recipe(name: str, trials: TrialSection, task: Task, key: str) -> Recipe:
    with _at(f"{key}.learner"):
        plugin = Plugin.find("learner", name)
        kind = plugin.load()
        if not (isinstance(kind, type) and issubclass(kind, Learner)):
            raise InputError(f"{name!r} is not a subclass of harness.learners.base.Learner.")
    valid = [setting.name for setting in dataclasses.fields(kind.Settings)]
    for setting in trials.settings:
        if setting not in valid:
            raise InputError(f"{key}.settings.{setting}: {name} has no such setting. {suggest(setting, valid)}")
    adapter = TypeAdapter(kind.Settings)
    try:
        settings = adapter.dump_python(adapter.validate_python(trials.settings), mode="json")
    except ValidationError as error:
        raise explain(error, f"{key}.settings.") from None
    for column in trials.per:
        if column not in task.columns.constants:
            hint = suggest(column, task.columns.constants)
            raise InputError(f"{key}.per: {column!r} is not one of the task's constants. {hint}")
    return Recipe(
        plugin,
        settings,
        Grouping(tuple(trials.per), trials.min_sequences) if trials.per else None,
        trials.solved_labels,
        trials.pseudo_labels,
        trials.seeds,
        trials.combine,
    )


def _built_in_sets(task: Task) -> list[str]:
    return ["raw", *task.feature_sets, *([RECOVERY] if task.solver else [])]


def _feature_set(name: str, task: Task, own: dict[str, FeatureSection], within: tuple[str, ...] = ()) -> FeatureSet:
    if name in within:
        raise InputError(f"feature set {name!r} includes itself.")
    if name == "raw":
        return FeatureSet.raw(task.columns)
    if name == RECOVERY and task.solver:
        return FeatureSet(name, solver=Plugin.find("solver", task.solver))
    if name in task.feature_sets:
        return FeatureSet(name, dict(task.feature_sets[name]))
    if name in own:
        parts = [_feature_set(part, task, own, (*within, name)) for part in own[name].include]
        parts.append(FeatureSet(name, own[name].formulas))
    elif "+" in name:
        parts = [_feature_set(part.strip(), task, own, within) for part in name.split("+")]
    elif ":" in name:
        return FeatureSet(name, functions=(Plugin.find("feature function", name),))
    else:
        raise InputError(f"Unknown feature set {name!r}. {suggest(name, [*_built_in_sets(task), *own])}")
    return FeatureSet.join(name, parts, task.columns.inputs)
