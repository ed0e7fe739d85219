"""An experiment's data: a task's files, or the user's own tables with the roles of their columns worked out."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path

from harness.data.dataset import Dataset
from harness.data.novelty import novelties
from harness.data.reading import Order, to_sequences
from harness.data.roles import NO_GROUP, Roles, Wishes, infer_roles
from harness.data.schema import TargetKind
from harness.data.simulation import is_simulated
from harness.data.table import FILE_COLUMN, Source, Table, read_table, source_files
from harness.data.task import Task
from harness.data.validation import Validation
from harness.errors import InputError, suggest
from harness.experiment.schema import TARGET_KINDS, ExperimentFile
from harness.metrics import needs_classes
from harness.plugins import Plugin


@dataclass(frozen=True)
class Inputs:
    task: Task
    dataset: Dataset
    files: list[Path]
    warnings: list[str]
    answers: Source | None  # the test data, if it has the targets too
    roles: Roles | None = None  # if they were inferred

    @property
    def simulated(self) -> bool:
        return bool(self.files) and is_simulated(self.files[0])


def read_task(task: Task, folder: Path, file: ExperimentFile) -> Inputs:
    files, validation = task.files(folder), _validation(file)
    train, order = task.read(files[0], labelled=True, extra=validation.columns)
    dataset = task.dataset(train, order, None, validation)
    del order
    test, order = task.read(files[1], labelled=False)
    dataset = dataclasses.replace(dataset, test=test)
    return Inputs(task, dataset, list(files), list(novelties(dataset.problem, test, order.table)), None)


def read_own(train: Source, test: Source | None, file: ExperimentFile, metric: Plugin | None) -> Inputs:
    wishes, validation = wishes_of(file, train), _validation(file)
    order, test_table = read_tables(train, test, wishes, validation.columns)
    if validation.columns and wishes.group is None:  # the user has chosen the folds, and no guess may overrule that
        is_group = len(validation.columns) == 1 and validation.columns[0] not in wishes.inputs
        wishes = dataclasses.replace(wishes, group=validation.columns[0] if is_group else NO_GROUP)
    elif validation.split in ("blocks", "forward") and wishes.group is None:
        wishes = dataclasses.replace(wishes, group=NO_GROUP)
    roles = infer_roles(order, test_table, wishes, target_kind(file, metric))
    columns, default_metric = roles.columns, "rmse" if roles.target_kind == "numbers" else "logloss"
    task = Task("own", columns, default_metric, roles.target_kind)
    dataset = task.dataset(to_sequences(order, columns, labelled=True), order, None, validation)
    if test is None or test_table is None:
        return Inputs(task, dataset, source_files(train), [], None, roles)

    test_order = Order.of(test_table, columns.keys, columns.time, columns.keep_order)
    dataset = dataclasses.replace(dataset, test=to_sequences(test_order, columns, labelled=False))
    warnings = list(novelties(dataset.problem, dataset.test, test_table))
    answers = test if all(name in test_table for name in columns.targets) else None
    return Inputs(task, dataset, [*source_files(train), *source_files(test)], warnings, answers, roles)


def read_tables(train: Source, test: Source | None, wishes: Wishes, extra: list[str]) -> tuple[Order, Table | None]:
    wishes.check()
    files = {*map(Path.resolve, source_files(train))}
    if test is not None and len(files) > 1 and (shared := files & {*map(Path.resolve, source_files(test))}):
        raise InputError(f"{min(shared)} is both training and test data. Narrow --train so that it leaves it out.")
    named = [*wishes.others, *wishes.inputs, *extra]
    table = read_table(train, named, wishes.ignore, rest=True, missing=wishes.missing, label="the training data")
    test_table = None
    if test is not None:
        needed = [*wishes.sequence, wishes.time, *filter(None, [wishes.id]), *wishes.inputs]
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
    wishes = Wishes(**{field.name: getattr(file, field.name) for field in dataclasses.fields(Wishes)})
    several_files = len(source_files(train)) > 1
    return dataclasses.replace(wishes, sequence=[FILE_COLUMN]) if several_files and not wishes.sequence else wishes


def target_kind(file: ExperimentFile, metric: Plugin | None) -> TargetKind | None:
    """What the user has asked for, by the task or by a metric that only classes have."""
    if file.task:
        return TARGET_KINDS[file.task]
    if metric and needs_classes(metric.load()):
        return "classes" if len(file.target) == 1 else "probabilities"
    return None


def _validation(file: ExperimentFile) -> Validation:
    return Validation(file.folds, file.fold_seed, file.split, file.gap)
