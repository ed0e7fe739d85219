"""An ablation: one trial with all of its features, and once without each group of them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

import numpy as np

from harness.errors import InputError, suggest
from harness.experiment.candidates import Menu
from harness.experiment.portfolio import Family
from harness.experiment.schema import TrialSection
from harness.features.formulas import parse
from harness.features.sets import FeatureSet
from harness.sweep.records import Candidate, Scores
from harness.sweep.results import Results

MOST_GROUPS = 40
TIME_OF_DAY, TRANSFER = "time_of_day", "transfer"


@dataclass(frozen=True)
class Change:
    group: str  # that was dropped; empty for none
    features: int  # formulas that were left
    score: float | None
    change: float | None  # from the score with all features
    error: float | None  # the standard error of that change, from the folds


def ablated(
    menu: Menu, listed: Sequence[Candidate], families: Sequence[Family]
) -> tuple[tuple[Candidate, ...], dict[str, str]]:
    """The candidates, and the group that each one's feature set is without."""
    whole = replace(_subject(menu, listed, families), refits=0, seconds=None, fold_seconds=None)
    features, recipe = whole.features, whole.recipe
    variants = {group: replace(whole, features=rest) for group, rest in _remainders(menu, features).items()}
    if not menu.experiment.file.drop:
        if recipe.time_of_day:
            variants[TIME_OF_DAY] = replace(whole, recipe=replace(recipe, time_of_day=False))
        if recipe.transfer:
            variants[TRANSFER] = replace(whole, recipe=replace(recipe, transfer=None))
    if not 1 <= len(variants) <= MOST_GROUPS:
        raise InputError(
            f"--ablate: feature set {features.name!r} has {len(variants)} groups that can be dropped, and there must "
            f"be 1 to {MOST_GROUPS}. Name them with --drop PATTERN."
        )
    names = {f"{features.name} without {group}": group for group in variants}
    candidates = [whole]
    for name, each in zip(names, variants.values(), strict=True):
        own = each.recipe if each.features.solver else replace(each.recipe, solved_labels=False)
        candidates.append(replace(each, features=replace(each.features, name=name), recipe=own))
    return tuple(candidates), {features.name: ""} | names


def changes(results: Results, dropped: Mapping[str, str]) -> list[Change]:
    """The most harmful first. Trials are compared with those of the same seed."""
    scores: dict[str, dict[int, Scores]] = {name: {} for name in dropped}
    sizes = {trial.candidate.features.name: len(trial.candidate.features.formulas) for trial in results.trials.values()}
    for trial in map(results.trials.__getitem__, results.finished() if dropped else ()):
        if trial not in results.latest.trials:  # an imported one is no part of the comparison
            continue
        scores[trial.candidate.features.name][trial.seed] = results.trial_scores(trial.id)
    whole, found = next(iter(scores.values()), {}), []
    for name, group in dropped.items():
        own = scores[name]
        score = float(np.mean([each.overall for each in own.values()])) if own else None
        if not (group and (seeds := own.keys() & whole.keys())):
            found.append(Change(group, sizes.get(name, 0), score, None, None))
            continue
        by_fold = np.mean(
            [np.array(own[seed].by_fold, float) - np.array(whole[seed].by_fold, float) for seed in seeds], 0
        )
        by_fold = by_fold[~np.isnan(by_fold)]
        error = float(by_fold.std(ddof=1) / len(by_fold) ** 0.5) if len(by_fold) > 1 else None
        change = float(np.mean([own[seed].overall - whole[seed].overall for seed in seeds]))
        found.append(Change(group, sizes[name], score, change, error))
    return found[:1] + sorted(
        found[1:], key=lambda each: math.inf if each.change is None else -results.metric.rank(each.change)
    )


def _subject(menu: Menu, listed: Sequence[Candidate], families: Sequence[Family]) -> Candidate:
    learner = menu.experiment.file.ablate
    if not listed:
        known = {family.name: family.trial for family in families}
        trial = known.get(str(learner), {"learner": learner, "features": "auto"})
        return menu.grid(TrialSection.model_validate(trial), "--ablate")[0]
    names = [candidate.recipe.learner.name for candidate in listed]
    if learner not in names:
        raise InputError(f"--ablate: the experiment lists no trial of {learner!r}. {suggest(str(learner), names)}")
    return listed[names.index(str(learner))]


def _remainders(menu: Menu, features: FeatureSet) -> dict[str, FeatureSet]:
    """What is left without each group: the patterns asked for, else the sets joined, else the columns read."""
    columns, patterns = menu.task.columns, menu.experiment.file.drop
    inputs = set(columns.inputs)
    formulas = {name: parse(text, inputs) for name, text in features.formulas.items()}
    parts, left = menu.parts(features.name), {}
    if len(parts) > 1 and not patterns:
        for part in parts:
            own = {parse(text, inputs) for text in part.formulas.values()}
            functions = tuple(function for function in features.functions if function not in part.functions)
            rest = features.without({name for name, formula in formulas.items() if formula in own})
            left[part.name] = replace(rest, functions=functions, solver=None if part.solver else rest.solver)
    else:
        origin = columns.origins()
        read = {name: {*each.inputs, *(origin.get(one, one) for one in each.inputs)} for name, each in formulas.items()}
        for pattern in patterns:
            matching = {
                name
                for name in formulas
                if any(each == pattern or fnmatchcase(each, pattern) for each in (name, *read[name]))
            }
            if not 0 < len(matching) < len(formulas) + len(features.plugins):
                how_many = "all" if matching else "none"
                raise InputError(
                    f"--drop {pattern}: it matches {how_many} of the features and of the columns they read."
                )
            left[pattern] = features.without(matching)
        for column in () if patterns else dict.fromkeys(origin.get(name, name) for name in columns.inputs):
            left[column] = features.without({name for name in formulas if column in read[name]})
    return {group: rest for group, rest in left.items() if rest != features and (rest.formulas or rest.plugins)}
