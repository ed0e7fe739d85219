"""From the trials that an experiment lists, or a scheduler asks for, to candidates."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import TypeAdapter, ValidationError

from harness.data.task import Task
from harness.errors import InputError, at, suggest
from harness.experiment.loading import Experiment
from harness.experiment.schema import TrialSection, explain
from harness.features.formulas import parse
from harness.features.sets import FeatureSet
from harness.learners.base import Learner
from harness.learners.per_group import Grouping
from harness.learners.recipe import Recipe
from harness.plugins import Plugin
from harness.sweep.records import Candidate

RECOVERY = "recovery"


@dataclass(frozen=True)
class Menu:
    """What the names in an experiment's trials stand for."""

    experiment: Experiment
    task: Task
    automatic: Mapping[str, FeatureSet]

    def listed(self) -> tuple[Candidate, ...]:
        file, place = self.experiment.file, self.experiment.place
        for name, section in file.features.items():
            if name in self._built_in_sets():
                raise InputError(f"{place}features.{name}: a built-in feature set has this name. Choose another.")
            for feature, formula in section.formulas.items():
                with at(f"{place}features.{name}.formulas.{feature}"):
                    parse(formula, self.task.columns.inputs)
        candidates: list[Candidate] = []
        for number, trials in enumerate(file.trials, 1):
            candidates += [each for each in self.grid(trials, f"{place}trials[{number}]") if each not in candidates]
        return tuple(candidates)

    def grid(self, trials: TrialSection, key: str) -> list[Candidate]:
        with at(f"{key}.features"):
            sets = [self._feature_set(name) for name in dict.fromkeys(trials.features)]
            if self.experiment.file.causal:
                sets = [features.causal(self.task.columns.inputs) for features in sets]
        if trials.solved_labels and not all(features.solver for features in sets):
            raise InputError(f"{key}.solved_labels: needs features that include {RECOVERY!r}.")
        moving = [name for name in ("residual_of", "select", "transfer", "time_of_day") if getattr(trials, name)]
        if moving and any(features.solver for features in sets):
            raise InputError(f"{key}: {moving[0]} cannot be combined with {RECOVERY!r}.")
        if trials.transfer and not self.task.columns.training_only:
            raise InputError(f"{key}.transfer: name the column to predict with training_only.")
        if trials.time_of_day and not self.task.columns.clock:
            raise InputError(f"{key}.time_of_day: name a column of timestamps with clock.")
        if trials.loss == "log" and self.task.target_kind == "numbers":
            raise InputError(f"{key}.loss: log is for classes. Use l1 or l2.")
        if trials.residual_of and self.task.target_kind != "numbers":
            raise InputError(f"{key}.residual_of: classes have no residual. Leave it out.")
        with at(f"{self.experiment.place}task"):
            synthesiser = Plugin.find("synthesiser", self.task.synthesiser) if self.task.synthesiser else None
        allowance = trials.share, trials.seconds, trials.steps, trials.fold_seconds
        recipes = [self._recipe(learner, trials, key) for learner in dict.fromkeys(trials.learner)]
        return [Candidate(recipe, each, *allowance, trials.refits, synthesiser) for recipe in recipes for each in sets]

    def _recipe(self, name: str, trials: TrialSection, key: str) -> Recipe:
        causal, constants = self.experiment.file.causal, self.task.columns.constants
        for column in trials.per:
            if column not in constants:
                raise InputError(
                    f"{key}.per: {column!r} is not one of the task's constants. {suggest(column, constants)}"
                )
        base = transfer = None
        if trials.transfer:
            learner = _learner(trials.transfer, trials.transfer_settings, f"{key}.transfer", f"{key}.transfer_settings")
            transfer = Recipe(*learner, causal=causal)
        if trials.residual_of:
            learner = _learner(trials.residual_of, trials.base_settings, f"{key}.residual_of", f"{key}.base_settings")
            base = Recipe(*learner, causal=causal)
        return Recipe(
            *_learner(name, trials.settings, f"{key}.learner", f"{key}.settings"),
            Grouping(tuple(trials.per), trials.min_sequences) if trials.per else None,
            trials.solved_labels,
            trials.pseudo_labels,
            trials.seeds,
            trials.combine,
            causal,
            trials.select,
            base,
            trials.select_by,
            transfer,
            trials.time_of_day,
            trials.loss,
        )

    def _built_in_sets(self) -> list[str]:
        return ["raw", *self.automatic, *self.task.feature_sets, *([RECOVERY] if self.task.solver else [])]

    def parts(self, name: str) -> list[FeatureSet]:
        """The sets that this one is joined from."""
        if section := self.experiment.file.features.get(name):
            own = [FeatureSet(name, section.formulas)] if section.formulas else []
            return [*map(self._feature_set, section.include), *own]
        return [self._feature_set(part.strip()) for part in name.split("+")]

    def _feature_set(self, name: str, within: tuple[str, ...] = ()) -> FeatureSet:
        task, own = self.task, self.experiment.file.features
        if name in within:
            raise InputError(f"feature set {name!r} includes itself.")
        if name == "raw":
            return FeatureSet.raw(task.columns)
        if name == RECOVERY and task.solver:
            return FeatureSet(name, solver=Plugin.find("solver", task.solver))
        if name in task.feature_sets:
            return FeatureSet(name, dict(task.feature_sets[name]))
        if name in self.automatic:
            return self.automatic[name]
        if name in own:
            parts = [self._feature_set(part, (*within, name)) for part in own[name].include]
            parts.append(FeatureSet(name, own[name].formulas))
        elif "+" in name:
            parts = [self._feature_set(part.strip(), within) for part in name.split("+")]
        elif ":" in name:
            return FeatureSet(name, functions=(Plugin.find("feature function", name),))
        else:
            raise InputError(f"Unknown feature set {name!r}. {suggest(name, [*self._built_in_sets(), *own])}")
        return FeatureSet.join(name, parts, task.columns.inputs)


def _learner(name: str, settings: dict[str, Any], key: str, settings_key: str) -> tuple[Plugin, dict[str, Any]]:
    """The learner, and its complete settings."""
    with at(key):
        plugin = Plugin.find("learner", name)
        kind = plugin.load()
        if not (isinstance(kind, type) and issubclass(kind, Learner)):
            raise InputError(f"{name!r} is not a subclass of harness.learners.base.Learner.")
    valid = [setting.name for setting in dataclasses.fields(kind.Settings)]
    for setting in settings:
        if setting not in valid:
            raise InputError(f"{settings_key}.{setting}: {name} has no such setting. {suggest(setting, valid)}")
    adapter = TypeAdapter(kind.Settings)
    try:
        return plugin, adapter.dump_python(adapter.validate_python(settings), mode="json")
    except ValidationError as error:
        raise explain(error, f"{settings_key}.") from None
