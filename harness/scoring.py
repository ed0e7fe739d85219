"""Scoring a table of predictions against a table of answers."""

import warnings
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from harness.data.dataset import Dataset
from harness.data.joining import check_clocks, check_names
from harness.data.reading import Order, places, read_input, read_targets, read_weights, scored_rows, unique_labels
from harness.data.schema import Columns, Problem, weights_of
from harness.data.sequences import steps_of, strata
from harness.data.table import Source, Table, read_table
from harness.errors import InputError, InputWarning
from harness.events.labels import EventTable
from harness.metrics import Metric


@dataclass(frozen=True)
class FileScore:
    metric: str
    score: float
    rows: int
    by_group: dict[str, float]
    unit: str = "rows"


def score_file(
    predictions: Source, answers: Source, problem: Problem, metric: Metric, dataset: Dataset | None
) -> FileScore:
    columns = problem.columns
    if columns.events:
        return _score_events(predictions, answers, problem, metric)
    # A mask that is also an input is in every file; without it, unscored rows would count.
    required = [*columns.row_names, *columns.targets, *(name for name in columns.masks if name in columns.signals)]
    required += [*columns.keys, columns.time] if columns.known_start else []
    optional = (*columns.keys, *columns.constants, *columns.masks, *filter(None, [columns.weight]))
    answered = read_table(answers, required, optional, missing=columns.missing, label="the answers")
    truth, weight = read_targets(answered, columns), read_weights(answered, columns)
    scored = scored_rows(answered, columns) & ~np.isnan(truth).any(axis=1) & (True if weight is None else weight > 0)
    if columns.known_start:
        order = Order.of(answered, columns.keys, columns.time, columns.keep_order)
        scored &= order.unsorted(steps_of(order.offsets) >= columns.known_start)
    if not scored.any():
        raise InputError(f"{answered.path} has no scored row with a value in {', '.join(columns.targets)}.")

    optional = columns.outputs if columns.classes else ()
    predicted = read_table(predictions, (*columns.row_names, *columns.targets), optional, label="the predictions")
    names = row_names(answered, columns)
    rows = places(names, row_names(predicted, columns))
    guess = _guesses(predicted, columns)[rows]
    absent = scored & ((rows < 0) | np.isnan(guess).any(axis=1))
    fault = f"has no prediction in {predicted.path}"
    answered.refuse(columns.row_names[-1], absent, fault, f"{absent.sum()} scored rows have none.")

    measured, by_group = (metric, truth[scored], guess[scored], weights_of(weight, scored)), {}
    if groups := _groups(answered, names, problem, dataset):
        by_group = {groups[0][code]: score for code, score in problem.scores_by(*measured, groups[1][scored]).items()}
    return FileScore(metric.name, problem.score(*measured), int(scored.sum()), by_group)


def _score_events(predictions: Source, answers: Source, problem: Problem, metric: Metric) -> FileScore:
    columns = problem.columns
    assert columns.events
    true = EventTable.read(answers, columns, "the answers")
    guessed = EventTable.read(predictions, columns, "the predictions", predicted=True)
    check_clocks(guessed.table, columns.time, true.table, columns.time)
    check_names(guessed.table, guessed.sequences, true.sequences)
    sequences = pc.unique(pa.concat_arrays([true.sequences, guessed.sequences]))
    sequences = sequences.filter(true.labelled(sequences, columns.events))
    truth, found = true.among(sequences, columns), guessed.among(sequences, columns)
    if not len(truth):
        raise InputError(f"{true.table.path} has no event with a value in {columns.time!r}.")
    if unmet := np.setdiff1d(truth.sequence, found.sequence).size:
        message = (
            f"{guessed.table.path}: no event is predicted for {unmet:,} of the sequences, so all theirs are missed."
        )
        warnings.warn(message, InputWarning, stacklevel=4)
    return FileScore(metric.name, problem.score_events(metric, truth, found), len(truth), {}, "events")


def row_names(table: Table, columns: Columns) -> pa.Array:
    """One text for each row: its id, or else its sequence, its time and which of the rows at that time it is."""
    if columns.id:
        return unique_labels(table, columns.id)
    order = Order.of(table, columns.keys, columns.time, columns.keep_order)
    changes = np.union1d(order.offsets, 1 + np.flatnonzero(np.diff(order.time)))
    numbers = (pa.array(order.unsorted(each)).cast(pa.string()) for each in (order.time + 0.0, steps_of(changes)))
    return pc.binary_join_element_wise(*map(table.labels, columns.keys), *numbers, "\x1f")


def _guesses(table: Table, columns: Columns) -> np.ndarray:
    if all(name in table for name in columns.outputs):
        return np.column_stack([table.numbers(name) for name in columns.outputs])
    return read_targets(table, columns)  # labels alone, each taken as certain


def _groups(
    answers: Table, ids: pa.Array, problem: Problem, dataset: Dataset | None
) -> tuple[list[str], np.ndarray] | None:
    """Each answer's constants: from its file, else from the sweep's test data if that has the same rows."""
    columns = problem.columns
    if not columns.constants:
        return None
    if all(name in answers for name in columns.constants):
        return strata(
            {name: read_input(answers, name, columns) for name in columns.constants}, len(ids), columns.categories
        )
    if dataset is None or not columns.id or (rows := places(ids, dataset.test.ids)).min() < 0:
        return None
    keys = dataset.test.key_columns(rows)
    if any(name in answers and not text.equals(answers.labels(name)) for name, text in keys.items()):
        return None
    names, codes = dataset.strata(dataset.test)
    return names, codes[rows]
