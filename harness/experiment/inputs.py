"""An experiment's data: a task's files, or the user's own tables with the roles of their columns worked out."""

import dataclasses
import functools
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from harness.data.clips import in_clips
from harness.data.dataset import Dataset
from harness.data.joining import check_clocks, lookalikes
from harness.data.leaks import leaks, unexplained
from harness.data.novelty import novelties
from harness.data.reading import Order, Reading
from harness.data.roles import NO_GROUP, Roles, Wishes, infer_roles, words
from harness.data.schema import TargetKind
from harness.data.series import parquet_rows
from harness.data.simulation import is_simulated
from harness.data.sources import is_frame
from harness.data.table import FILE_COLUMN, Source, Table, read_table, source_files
from harness.data.task import Request, Task, sampled
from harness.data.validation import IN_TIME, Validation
from harness.errors import InputError, suggest
from harness.events.labels import EventTable, with_events
from harness.experiment.schema import TARGET_KINDS, ExperimentFile
from harness.experiment.shaping import class_weights, shaped, with_kinds
from harness.metrics import needs_classes
from harness.plugins import Plugin

DEFAULT_METRICS = {"numbers": "rmse", "events": "event_ap"}
MOST_TEST_SAMPLES = 10_000_000  # of series; every fold of every trial predicts them, so more are left to `predict`


@dataclass(frozen=True)
class Inputs:
    task: Task
    dataset: Dataset
    files: list[Path]
    warnings: list[str]
    answers: Source | None  # the test data, if it has the targets too
    roles: Roles | None = None  # if they were inferred
    test_left_out: str = ""  # why, if it is
    known_leaks: list[str] | None = None
    key: str | None = None  # under which to remember them

    @functools.cached_property
    def unexplained(self) -> dict[str, np.ndarray]:
        return unexplained(self.task.columns, self.dataset.train)

    @functools.cached_property
    def leaks(self) -> list[str]:
        if self.known_leaks is not None:
            return self.known_leaks
        return leaks(self.task.columns, self.dataset.train, self.dataset.test, self.unexplained)

    @functools.cached_property
    def simulated(self) -> bool:
        return bool(self.files) and is_simulated(self.files[0])


def read_task(task: Task, folder: Path, file: ExperimentFile) -> Inputs:
    files, task = task.files(folder), task.adapted(folder)
    listed = EventTable.read(files.events, task.columns, "the events") if files.events else None
    train = task.read(files.train, labelled=True, extra=_validation(file).columns, sample=file.sample)
    paths = [files.train, files.test, *filter(None, [files.events])]
    if task.columns.step and (rows := parquet_rows(files.test)) > MOST_TEST_SAMPLES:
        reason = (
            f"{files.test} has {rows:,} rows, and a sweep predicts at most {MOST_TEST_SAMPLES:,}. After the sweep, "
            "`harness export --model DIR` and `harness predict DIR FILE --out FILE` take one series at a time."
        )
        dataset, warnings = _dataset(task, train, None, listed, file)
        return Inputs(task, dataset, paths, [*warnings, reason], None, test_left_out=reason)
    dataset, warnings = _dataset(task, train, task.read(files.test, labelled=False), listed, file)
    return Inputs(task, dataset, paths, warnings, None)


def read_own(
    train: Source, test: Source | None, file: ExperimentFile, metric: Plugin | None, folder: Path = Path()
) -> Inputs:
    """The further files that `file` names are relative to `folder`."""
    wishes, validation = wishes_of(file, train), _validation(file)
    order, test_table = read_tables(train, test, wishes, validation.columns)
    if validation.columns and wishes.group is None:  # the user has chosen the folds, and no guess may overrule that
        is_group = len(validation.columns) == 1 and validation.columns[0] not in wishes.inputs
        wishes = replace(wishes, group=validation.columns[0] if is_group else NO_GROUP)
    elif validation.split in IN_TIME and wishes.group is None:
        wishes = replace(wishes, group=NO_GROUP)
    if file.events:  # the recordings may have been given a copy of the labels
        copies = [name for name in order.table.names if words(name) == words(file.target[0])]
        if {*copies} & {*wishes.inputs}:
            raise InputError(f"Column {copies[0]!r} names the events, so it cannot be an input. Rename one of the two.")
        wishes = replace(wishes, ignore=[*wishes.ignore, *copies])
    roles = infer_roles(order, test_table, wishes, target_kind(file, metric))

    def paths(names: Any) -> Source:
        return names if is_frame(names) else [folder / Path(name).expanduser() for name in names]

    streams = {name: paths(section.train) for name, section in file.streams.items()}
    columns, listed = shaped(roles.columns, order, file, streams), None
    sources = [train, *streams.values()]
    if file.events:
        sources.append(paths(file.events.file))
        listed = EventTable.read(sources[-1], columns, "the events")
        check_clocks(listed.table, columns.time, order.table, columns.time)
        columns = with_kinds(columns, listed)
    default_metric = DEFAULT_METRICS.get(roles.target_kind, "brier" if file.class_weights else "logloss")
    weights = class_weights(columns, file.class_weights)
    task = Task("own", columns, default_metric, roles.target_kind, class_weights=weights)
    training, tested, answers = task.reading(order, Request(True, validation.columns, streams)), None, None
    if test is not None and test_table is not None:
        if lacking := [name for name, section in file.streams.items() if section.test is None]:
            raise InputError(f"streams.{lacking[0]}.test: there is test data, so name this stream's file for it too.")
        streams = {name: paths(section.test) for name, section in file.streams.items()}
        test_order = Order.of(test_table, columns.keys, columns.time, columns.keep_order)
        tested, sources = task.reading(test_order, Request(False, (), streams)), [*sources, test, *streams.values()]
        answers = test if not file.events and all(name in test_table for name in columns.targets) else None
    dataset, warnings = _dataset(task, training, tested, listed, file)
    for name, labels in (*columns.categories.items(), (columns.targets[0], columns.classes)):
        if pair := lookalikes(labels):
            both = f"{order.table.path}: {name!r} has both {pair[0]!r} and {pair[1]!r}, which count as two labels."
            warnings.append(f"{both} If they are one, spell it one way.")
    return Inputs(task, dataset, [path for each in sources for path in source_files(each)], warnings, answers, roles)


def _dataset(
    task: Task, train: Reading, test: Reading | None, listed: EventTable | None, file: ExperimentFile
) -> tuple[Dataset, list[str]]:
    warnings, available = list(train.warnings), train.of_sequences or len(train.data)
    if file.sample and available > file.sample:
        train = train.only(sampled(len(train.data), file.sample))
        warnings.append(
            f"{train.origin}: training on {file.sample:,} of its {available:,} sequences. "
            f"--sample {available} takes all."
        )
    if listed:
        labelled, left_out = with_events(train.data, listed, task.columns)
        train, warnings = train._replace(data=labelled), warnings + left_out
    dataset = task.dataset(train, _validation(file))
    if test:
        dataset, warnings = replace(dataset, test=test.data), warnings + novelties(dataset.problem, test)
    if file.clips:
        steps = file.clips.steps
        if not (steps or test):
            raise InputError("clips.steps: with no test data to take their lengths from, give [shortest, longest].")
        if listed:
            raise InputError("clips cannot be combined with events.")
        lengths = np.arange(steps[0], min(steps[1], max(train.data.rows, steps[0])) + 1) if steps else None
        lengths = np.diff(dataset.test.offsets) if lengths is None else lengths
        dataset = in_clips(dataset, lengths, file.clips.cuts, file.fold_seed)
    return dataset, warnings


def read_tables(train: Source, test: Source | None, wishes: Wishes, extra: list[str]) -> tuple[Order, Table | None]:
    wishes.check()
    files = {*map(Path.resolve, source_files(train))}
    if test is not None and len(files) > 1 and (shared := files & {*map(Path.resolve, source_files(test))}):
        raise InputError(f"{min(shared)} is both training and test data. Narrow --train so that it leaves it out.")
    named = [*wishes.others, *wishes.inputs, *extra]
    table = read_table(train, named, wishes.ignore, rest=True, missing=wishes.missing, label="the training data")
    if wishes.clock and table.kind(wishes.clock) != "time":
        raise InputError(f"{table.path}: the clock {wishes.clock!r} must hold timestamps or times of day.")
    test_table = None
    if test is not None:
        needed = [*wishes.sequence, wishes.time, *filter(None, [wishes.id, wishes.clock]), *wishes.inputs]
        needed += wishes.target if wishes.known_start else []
        test_table = read_table(test, needed, table.names, rest=True, missing=wishes.missing, label="the test data")
    for name in wishes.ignore:
        if name not in table and name not in (test_table or ()):
            raise InputError(f"{table.path} has no column {name!r} to ignore. {suggest(name, table.names)}")
    return Order.of(table, wishes.sequence, wishes.time, wishes.keep_order), test_table


def wishes_of(file: ExperimentFile, train: Source) -> Wishes:
    if not (file.time and file.target):
        raise InputError(
            f"--{'target' if file.time else 'time'} is needed: name the column of "
            f"{'the values to predict' if file.time else 'the times'}. `harness init FILE` proposes one."
        )
    names = (field.name for field in dataclasses.fields(Wishes) if hasattr(file, field.name))
    wishes = Wishes(**{name: getattr(file, name) for name in names}, has_streams=bool(file.streams))
    wishes = replace(wishes, target=[]) if file.events else wishes  # which is a column of their own table
    several_files = len(source_files(train)) > 1
    return replace(wishes, sequence=[FILE_COLUMN]) if several_files and not wishes.sequence else wishes


def target_kind(file: ExperimentFile, metric: Plugin | None) -> TargetKind | None:
    """What the user has asked for, by the task or by a metric that only classes have."""
    if file.events:
        return "events"
    if file.task:
        return TARGET_KINDS[file.task]
    if metric and needs_classes(metric.load()):
        return "classes" if len(file.target) == 1 else "probabilities"
    return None


def _validation(file: ExperimentFile) -> Validation:
    return Validation(file.folds, file.fold_seed, file.split, file.gap)
