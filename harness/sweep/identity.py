"""Names for sweeps, trials and feature matrices, made from everything that their results depend on."""

import functools
import importlib.metadata
import re
from collections.abc import Sequence
from dataclasses import asdict

from harness.data.dataset import Dataset
from harness.experiment.loading import Experiment
from harness.features.sets import FeatureSet
from harness.files import digest
from harness.plugins import Plugin, source_version
from harness.sweep.records import Candidate, Sweep, Trial

_FEATURE_CODE = ("features/*.py", "data/sequences.py", "data/mapped.py", "tasks/**/*.py")
_FITTING_CODE = (*_FEATURE_CODE, "learners/**/*.py", "data/folds.py", "metrics.py", "sweep/jobs.py")


def sweep_name(experiment: Experiment, metric: Plugin, dataset: Dataset, candidates: Sequence[Candidate]) -> str:
    """`candidates` are those listed, or those that a scheduler starts from."""
    tried = [(asdict(candidate), _code(candidate)) for candidate in candidates]
    plugins = [asdict(plugin) for plugin in (experiment.task, metric) if plugin]
    return readable_name(
        [experiment.name], digest(dataset.data_id, dataset.folds_id, experiment.file.seed, plugins, tried)
    )


def make_trial(sweep: Sweep, candidate: Candidate, seed: int, seconds: float, sample: float, attempt: int) -> Trial:
    recipe, features = candidate.recipe, candidate.features
    allowance = {"steps": candidate.steps} if candidate.steps else {"seconds": seconds}
    allowance |= {"sample": sample} if sample < 1 else {}
    problem = (sweep.data_id, sweep.folds_id, asdict(sweep.metric))
    extras = candidate.refits, candidate.synthesiser and asdict(candidate.synthesiser)
    identity = digest(problem, asdict(recipe), asdict(features), seed, allowance, attempt, extras, _code(candidate))
    grouping = ["per", *recipe.grouping.by] if recipe.grouping else []
    base = ["on", recipe.base.learner.name.rpartition(":")[2]] if recipe.base else []
    words = [recipe.learner.name.rpartition(":")[2], *grouping, *base, re.sub(r"[\w.]+:", "", features.name)]
    return Trial(readable_name(words, identity), candidate, seed, seconds, sample)


def features_key(data_id: str, features: FeatureSet) -> str:
    plugins = [asdict(plugin) for plugin in features.plugins]
    return digest(data_id, list(features.formulas.values()), plugins, source_version(*_FEATURE_CODE))


def libraries(candidates: Sequence[Candidate]) -> list[str]:
    parts = (part for candidate in candidates for part in candidate.recipe.parts)
    return sorted({library for part in parts for library in part.learner.load().libraries})


def versions(names: Sequence[str]) -> dict[str, str]:
    """Of these libraries, and of all the harness's code."""
    return {"harness": source_version("**/*.py")} | {name: _version(name) for name in names}


def fitting_code() -> str:
    return source_version(*_FITTING_CODE)


def _code(candidate: Candidate) -> list[str]:
    return [fitting_code(), *map(_version, libraries([candidate]))]


@functools.cache
def _version(distribution: str) -> str:
    try:
        # Without a build tag such as +cpu: hardware is no part of a trial's identity.
        return importlib.metadata.version(distribution).partition("+")[0]
    except importlib.metadata.PackageNotFoundError:
        return "absent"  # the trial will fail, and say why


def readable_name(words: list[str], identity: str) -> str:
    readable = re.sub(r"[^A-Za-z0-9_]+", "-", "-".join(words))[:60].strip("-")
    return f"{readable or 'x'}-{identity[:8]}"
