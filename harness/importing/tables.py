"""Someone's out-of-fold and test predictions, as a trial that has no model."""

import hashlib
import time
from dataclasses import replace

import numpy as np
import pyarrow as pa

from harness.data.dataset import Dataset
from harness.data.reading import encode, places
from harness.data.schema import Problem
from harness.data.sequences import Sequences
from harness.data.table import Source, Table, read_table
from harness.errors import InputError
from harness.features.sets import FeatureSet
from harness.files import atomic, digest, write_json
from harness.importing.joining import Imported, check_folds, join
from harness.learners.recipe import Recipe
from harness.plugins import Plugin
from harness.scoring import row_names
from harness.stacking.outputs import as_frame, fold_column, named_rows
from harness.sweep.identity import readable_name
from harness.sweep.records import IMPORTED, Candidate, JobResult, Sweep, Trial, write_record
from harness.sweep.store import Store

EXPORT = "`harness export --oof FILE` writes this home's rows with their folds."


def import_tables(
    store: Store,
    target: Sweep,
    oof: Source,
    test: Source | None,
    name: str,
    given: list[str],
    fold: str | None,
    fewer_folds: bool,
) -> Imported:
    """`given` are the columns of the predictions, and `fold` that of the folds, if not named as in an export."""
    dataset = store.load_dataset(target.data_id, target.folds_id)
    problem, outputs = dataset.problem, dataset.problem.columns.outputs
    if problem.columns.events:
        raise InputError("Events are stacked from each step's chances, which a table of events lacks. Import a home.")
    if len(given := given or list(outputs)) != len(outputs):
        raise InputError(f"--column: name one for each of {', '.join(outputs)}, in that order.")
    if (test is None) == bool(dataset.test.rows):
        needed = "has test data, so its predictions are needed too" if test is None else "has no test data"
        raise InputError(f"--test: sweep {target.name} {needed}.")

    fold = fold or fold_column([*problem.columns.row_names, *problem.columns.keys, *outputs])
    table = read_table(oof, (*problem.columns.row_names, *given, fold), label="the out-of-fold predictions")
    held_out = _by_fold(table, dataset, given, fold)
    check_folds(str(table.path), len(held_out), target, fewer_folds)
    tested = np.empty((0, len(outputs)), np.float32) if test is None else _test(test, dataset, given)

    content = [hashlib.sha256(each.data).hexdigest() for each in (*held_out, tested)]
    identity = digest(target.data_id, target.folds_id, name, content)
    candidate = Candidate(Recipe(Plugin("learner", IMPORTED), {}), FeatureSet(name), 1.0, None, None)
    trial = Trial(readable_name([IMPORTED, name], identity), candidate, 0, 0.0)
    for number, values in enumerate(held_out):
        with atomic(store.job(trial.id, number)) as draft:
            write_json(draft / "curves.json", {})
            write_record(draft / "result.json", JobResult("finished"))
            np.save(draft / "held_out.npy", values)
            np.save(draft / "test.npy", tested)
    like = replace(target, created=time.time(), budget=0.0, spent=0.0, origins={}, reached={}, leaks=[])
    return join(store, store.sweep(trial.id) or like, trial.id, [trial], len(held_out), target)


def _by_fold(table: Table, dataset: Dataset, given: list[str], fold: str) -> list[np.ndarray]:
    """The predictions for the first folds, as far as the table has them. It may number them otherwise."""
    train, problem = dataset.train, dataset.problem
    values, place = _matched(table, problem, train, train.validated, given, "training")
    labels, theirs = encode(table.labels(fold))
    present, ours, by_fold = train.validated & (place >= 0), dataset.folds.of_row, list[np.ndarray]()
    for number in range(dataset.fold_count):
        rows = np.flatnonzero(train.validated & (ours == number))
        if by_fold and not present[ours >= number].any():
            break
        label = theirs[place[rows[present[rows]]]]
        others = present & (ours != number) & np.isin(theirs[place], label[:1])
        if (label != label[:1]).any() or others.any():
            pair = (
                rows[present[rows]][0],
                others.argmax() if others.any() else rows[present[rows]][np.argmax(label != label[0])],
            )
            raise InputError(
                f"{table.path}: its folds are not this home's, so a stack would leak labels. "
                f"{_name(problem, train, pair[0])} and {_name(problem, train, pair[1])} are in its folds "
                f"{' and '.join(labels[theirs[place[row]]].as_py() for row in pair)}, and here in "
                f"{ours[pair[0]]} and {ours[pair[1]]}. {EXPORT}"
            )
        by_fold.append(_complete(table, values, place, rows, problem, train, f" of fold {number}"))
    truth = train.target[dataset.held_out_rows(len(by_fold))]
    if np.allclose(np.concatenate(by_fold), truth, rtol=1e-5, atol=1e-4 * truth.std()):
        raise InputError(f"{table.path}: {given[0]!r} holds the true values. Name the predictions with --column.")
    return by_fold


def _test(source: Source, dataset: Dataset, given: list[str]) -> np.ndarray:
    """It may be a submission, with the usual names whatever the out-of-fold table's are."""
    problem, test, outputs = dataset.problem, dataset.test, dataset.problem.columns.outputs
    table = read_table(source, problem.columns.row_names, (*given, *outputs), label="the test predictions")
    if not (names := next((each for each in (given, outputs) if all(name in table for name in each)), None)):
        raise InputError(f"{table.path} lacks the predictions: {', '.join(given)}. Name their columns with --column.")
    values, place = _matched(table, problem, test, test.scored, list(names), "test")
    return _complete(table, values, place, np.flatnonzero(test.scored), problem, test, "")


def _matched(
    table: Table, problem: Problem, data: Sequences, scored: np.ndarray, given: list[str], part: str
) -> tuple[np.ndarray, np.ndarray]:
    """The table's predictions, and where in it each row of `data` is: -1 if nowhere."""
    columns = problem.columns
    rows = np.arange(data.rows) if data.cuts is None else np.flatnonzero(data.per_row(data.cuts == 0))
    if columns.keep_order and not columns.id and table.rows < len(rows):
        rows = np.flatnonzero(scored)  # rows that share a time are told apart by their order among those in the table
    own = read_table(as_frame(named_rows(problem, data, rows)), columns.row_names)
    found = places(row_names(table, columns), row_names(own, columns))
    table.refuse(
        columns.row_names[-1], found < 0, f"is not in the {part} data", "Names are compared as text, so 1.0 is not 1."
    )
    place = np.full(data.rows, -1)
    place[rows[found]] = np.arange(table.rows)
    values = np.column_stack([table.numbers(name) for name in given])
    table.refuse(given[0], (np.abs(values) > np.finfo(np.float32).max).any(axis=1), "is too large", "Correct it.")
    if problem.has_classes:
        wrong = (values < 0).any(axis=1) | (np.abs(values.sum(axis=1) - 1) > 0.02)
        table.refuse(
            given[0], wrong, "and the others are not probabilities that add up to 1", "Give one for each class."
        )
    return values.astype(np.float32), place


def _complete(
    table: Table, values: np.ndarray, place: np.ndarray, rows: np.ndarray, problem: Problem, data: Sequences, of: str
) -> np.ndarray:
    found = values[place[rows]]
    if (absent := (place[rows] < 0) | np.isnan(found).any(axis=1)).any():
        example = _name(problem, data, rows[absent.argmax()])
        raise InputError(
            f"{table.path} has no prediction for {absent.sum():,} of the {len(rows):,} scored rows{of}, such as "
            f"{example}. Each needs one."
        )
    return found


def _name(problem: Problem, data: Sequences, row: int | np.integer) -> str:
    cells = named_rows(problem, data, np.array([row]))
    return ", ".join(f"{name} {pa.array(text)[0].as_py()}" for name, text in cells.items())
