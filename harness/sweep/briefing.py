"""All that a run settles before any training: its data, metric and candidates, checked and ready to describe."""

import importlib
import importlib.util
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
from filelock import FileLock

from harness.data.simulation import write_simulation
from harness.data.table import check_table_name
from harness.errors import InputError, at
from harness.experiment.candidates import Menu
from harness.experiment.inputs import Inputs, read_own, read_task
from harness.experiment.loading import Experiment, find_metric
from harness.experiment.portfolio import Family, portfolio
from harness.experiment.remembering import recall, tables_key, task_key
from harness.experiment.schema import SimulateSection
from harness.features.automatic import automatic_sets
from harness.features.sets import Context
from harness.files import atomic, check_output, digest
from harness.metrics import BRIER, MAE, RMSE, needs_classes
from harness.plugins import Plugin, source_version
from harness.sweep.ablation import ablated
from harness.sweep.adaptive import candidate_of
from harness.sweep.jobs import setup_for
from harness.sweep.records import Candidate
from harness.sweep.scheduler import Proposal
from harness.sweep.store import Store

MOST_NAMES = 20  # to print in one line


@dataclass(frozen=True)
class Briefing:
    inputs: Inputs
    metric: Plugin
    menu: Menu
    candidates: Sequence[Candidate]  # those listed, or else one of each family
    families: Sequence[Family]  # none, if trials are listed
    dropped: dict[str, str]  # in an ablation: the group that each feature set lacks

    def summary(self) -> str:
        train, test = self.inputs.dataset.train, self.inputs.dataset.test
        cuts = np.zeros(len(train), dtype=int) if train.cuts is None else train.cuts
        rows, kind = train.per_row(cuts == 0), "sequences"
        if train.cuts is not None:
            kind = f"clips in the first of {cuts.max() + 1} cuts"
        events = "" if train.events is None else f", {len(train.events):,} events"
        line = (
            f"{'SIMULATED data: ' if self.inputs.simulated else ''}{(cuts == 0).sum():,} training {kind} "
            f"({int(train.validated.sum()):,} of {rows.sum():,} rows scored{events}), {len(test):,} test sequences"
        )
        unlabelled = int((np.isnan(train.target).any(axis=1) & rows).sum())
        return line + (f"; {unlabelled:,} training rows have no label and serve only as inputs" if unlabelled else "")

    def roles(self) -> list[str]:
        problem, roles = self.inputs.dataset.problem, self.inputs.roles
        columns = problem.columns
        task = {"numbers": "regression", "classes": f"classification ({_some(columns.classes)})"}
        task |= {"events": f"events ({_some(columns.events.names)})"} if columns.events else {}
        named: dict[str, Sequence[object]] = {
            "task": [f"{task.get(problem.target_kind, problem.target_kind)}, scored by {self.metric.load().name}"],
            "id": [columns.id],
            "sequence": columns.keys or ["none, so all rows are one recording"],
            "time": [columns.time + ("" if columns.time_is_input else " (no feature)")],
            "signals": columns.signals,
            "constants": columns.constants,
            "categories": [f"{name} ({len(labels)} values)" for name, labels in columns.categories.items()],
            "targets": columns.targets,
            "known start": [columns.known_start and f"the first {columns.known_start} targets of each sequence"],
            "weight": [columns.weight],
            "scored": [columns.scored],
            "unscored": [columns.unscored],
            "clock": [columns.clock],
            "training only": columns.training_only,
            "group": [columns.group],
            "ignored": [f"{name} ({reason})" for name, reason in roles.ignored.items()] if roles else [],
        }
        if roles and roles.why_grouped:
            named["group"] = [f"{columns.group}, since {roles.why_grouped} (--group none overrides this)"]
        return [f"{role}: {_some(names)}" for role, names in named.items() if any(names)]

    def folds(self) -> str:
        dataset = self.inputs.dataset
        folds, group = dataset.folds, dataset.problem.columns.group
        if folds.split == "sequences":
            firsts, cuts = dataset.train.offsets[:-1], dataset.train.cuts
            sizes = _some(np.bincount(folds.of_row[firsts if cuts is None else firsts[cuts == 0]]).tolist())
            if cuts is not None:
                return f"folds: {sizes} clips, with all of each {group or 'recording'} in one fold"
            return f"folds: {sizes} sequences" + (f", with each {group} in one fold" if group else "")
        ways = {"blocks": "blocks of time", "nights": "sets of nights, from noon to noon"}
        how = ways.get(folds.split, "periods, each predicted from the time before it")
        return f"folds: {folds.count} {how}, with a gap of {folds.gap} steps"


def brief(experiment: Experiment, store: Store, data: Path | None, submission: Path | None, started: float) -> Briefing:
    file = experiment.file
    if file.ray and not importlib.util.find_spec("ray"):
        raise InputError("--ray needs Ray. Install the extra: pip install '.[ray]' in the harness's folder.")
    if (
        file.device == "cuda"
        and file.ray in (None, "local")
        and not importlib.import_module("torch").cuda.is_available()
    ):
        raise InputError("--device cuda: PyTorch finds no GPU. Leave it out to use whatever there is.")
    if submission:
        check_table_name(submission)
        check_output(submission)
        if experiment.task is None and experiment.test is None:
            raise InputError("--submission needs --test: the data to predict.")
    inputs = _in_time(lambda: _read(experiment, store, data), started, file.budget)
    if submission and inputs.test_left_out:
        raise InputError(f"{inputs.test_left_out} Leave out --submission.")
    if submission:
        check_output(submission, (*inputs.files, *filter(None, [experiment.path])))

    dataset, metric = inputs.dataset, experiment.metric or find_metric(inputs.task.metric)
    _check_metric(inputs, metric)
    if file.causal and dataset.problem.columns.events:
        raise InputError("--causal cannot be kept for events: a peak is known only from what follows it.")
    menu = Menu(experiment, inputs.task, automatic_sets(dataset.train, dataset.problem))
    listed, groups = menu.listed(), dict[str, str]()
    if file.ablate:
        listed, groups = ablated(menu, listed, portfolio(dataset, menu.automatic))
    families = [] if listed else portfolio(dataset, menu.automatic)
    candidates = listed or [candidate_of(menu, Proposal(family, 0)) for family in families]
    for candidate in listed:
        setup = setup_for(candidate, dataset, metric.load().loss, Context())
        with at(experiment.place.removesuffix(": ") if experiment.path else "--ablate"):
            candidate.recipe.check(setup)
    return Briefing(inputs, metric, menu, candidates, families, groups)


def _read(experiment: Experiment, store: Store, data: Path | None) -> Inputs:
    began, inputs = time.time(), _read_or_recall(experiment, store, data)
    changed = inputs.key and any(path.stat().st_ctime > began for path in inputs.files)
    return replace(inputs, key=None) if changed else inputs  # the key may be of other content than was read


def _read_or_recall(experiment: Experiment, store: Store, data: Path | None) -> Inputs:
    file = experiment.file
    if experiment.task is None:
        assert experiment.train is not None
        if data:
            raise InputError("--data names a task's folder. Name your own tables with --train and --test.")
        if known := recall(store, key := tables_key(experiment), None, experiment.test):
            return known
        return replace(read_own(experiment.train, experiment.test, file, experiment.metric, experiment.folder), key=key)
    task = experiment.task.load()
    named = experiment.folder / Path(file.data).expanduser() if file.data else store.home / "data" / task.name
    folder = data or (_simulated(experiment.task, file.simulate, store) if file.simulate else named)
    known = recall(store, key := task_key(experiment, task, folder), task.adapted(folder), None)
    return known or replace(read_task(task, folder, file), key=key)


def _simulated(task: Plugin, size: SimulateSection, store: Store) -> Path:
    folder = store.simulated / digest(asdict(task), size.model_dump(), source_version("tasks/**/*.py"))
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(store.root / "simulated.lock"):  # or a second command would replace what the first is reading
        if not folder.exists():
            with atomic(folder) as draft:
                write_simulation(task.load(), size.train, size.test, size.seed, draft)
    return folder


def _in_time(read: Callable[[], Inputs], started: float, budget: float) -> Inputs:
    """In a thread, so that files too large for the budget end in a message and not in an overrun."""
    outcome: list[Inputs | Exception] = []

    def attempt() -> None:
        try:
            outcome.append(read())
        except Exception as error:
            outcome.append(error)

    reader = threading.Thread(target=attempt, daemon=True)
    reader.start()
    reader.join(max(started + budget - time.monotonic(), 0) + 1.5)
    if not outcome:
        raise InputError(f"A budget of {budget:g} s is too small even to read the data. Raise --budget.")
    if isinstance(outcome[0], Exception):
        raise outcome[0]
    return outcome[0]


def _check_metric(inputs: Inputs, plugin: Plugin) -> None:
    problem, metric = inputs.dataset.problem, plugin.load()
    targets = ", ".join(map(repr, problem.columns.targets))
    if metric.of_events != bool(problem.columns.events):
        raise InputError(f"The metric {metric.name} does not suit {targets}: events need event_ap, and only they do.")
    if problem.class_weights and metric != BRIER and inputs.task.name == "own":
        raise InputError(f"class_weights apply to the metric brier, not to {metric.name}. Use --weight for the rows.")
    if needs_classes(metric) and not problem.has_classes:
        raise InputError(f"The metric {metric.name} scores classes, and {targets} is read as numbers. Use rmse or mae.")
    if metric in (MAE, RMSE) and problem.columns.classes:
        raise InputError(
            f"The metric {metric.name} scores numbers, and {targets} holds labels such as "
            f"{problem.columns.classes[-1]!r}. Use logloss, accuracy, f1 or brier; or, for numbers, --task regression."
        )
    if problem.columns.weight and not metric.takes_weight:
        raise InputError(f"The rows have weights, so the function of metric {metric.name} needs a `weight` parameter.")


def _some(names: Sequence[object]) -> str:
    more = f" and {len(names) - MOST_NAMES:,} more" if len(names) > MOST_NAMES else ""
    return ", ".join(map(str, names[:MOST_NAMES])) + more
