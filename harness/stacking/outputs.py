"""The winner's predictions as tables: a submission, and out-of-fold predictions."""

import contextlib
import json
from collections.abc import Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from harness.data.schema import Problem
from harness.data.sequences import Sequences
from harness.data.sources import Source, is_frame
from harness.data.task import Cells
from harness.errors import InputError
from harness.events.peaks import peaks
from harness.events.tables import event_table, in_order
from harness.stacking.methods import Parameters
from harness.sweep.records import Stack
from harness.sweep.results import Results

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Winner:
    """A stack or one trial, with its stored predictions before post-processing."""

    name: str
    members: list[str]
    method: str
    parameters: list[Parameters]
    score: float
    held_out: np.ndarray
    test: np.ndarray
    solved_by: int | None
    solved_share: float | None  # of the rows that it was scored on
    peak_distance: int | None

    @classmethod
    def of_stack(cls, results: Results, stack: Stack) -> "Winner":
        held_out, test = (np.load(results.store.stacks / stack.id / f"{name}.npy") for name in ("held_out", "test"))
        solving = stack.solved_by, stack.scores.solved_share, stack.scores.peak_distance
        return cls(
            stack.id, stack.members, stack.method, stack.parameters, stack.scores.overall, held_out, test, *solving
        )

    @classmethod
    def of_trial(cls, results: Results, name: str) -> "Winner":
        entry = results.entry(results.find(name))
        if entry.score is None:
            raise InputError(f"Trial {entry.trial} has no model: its status is {entry.status}. {entry.reason}".strip())
        held_out, test = results.held_out(entry.trial), results.test(entry.trial)
        parameters, distance = [{"members": [0]}], results.trial_scores(entry.trial).peak_distance
        solving = 0 if entry.solved_share else None, entry.solved_share, distance
        return cls(entry.trial, [entry.trial], "single", parameters, entry.score, held_out, test, *solving)


def prediction_table(
    problem: Problem, data: Sequences, prediction: np.ndarray, filler: float | None, peak_distance: int | None
) -> Cells:
    """The names of the rows and their finished predictions, in the order of the file that `data` came from."""
    if peak_distance:
        found = peaks(problem, data, np.flatnonzero(data.scored), problem.finish(prediction), [peak_distance])[0]
        return event_table(problem.columns, data, in_order(found, data))
    values = np.full((data.rows, prediction.shape[1]), np.nan if filler is None else filler)
    if problem.columns.known:  # a known start is repeated as it was given
        values = np.column_stack([data.inputs[name] for name in problem.columns.known])
    values[data.scored] = problem.finish(prediction)
    rows = data.in_file_order(np.arange(data.rows))
    return named_rows(problem, data, rows) | _outputs(problem, values[rows])


def submission_table(results: Results, winner: Winner) -> Cells:
    problem, test = results.dataset.problem, results.dataset.test
    if not test.rows:
        raise InputError(
            f"Sweep {results.latest.name} had no test data, so it has no submission. "
            "Export a --model, and give `harness predict` the new data."
        )
    return results.task.submission(prediction_table(problem, test, winner.test, problem.filler, winner.peak_distance))


def out_of_fold_table(results: Results, winner: Winner) -> Cells:
    """One line for each row, or each predicted event, that the score was computed on."""
    problem, train = results.dataset.problem, results.dataset.train
    if (events := results.judged(winner.held_out).events) is not None:
        table = event_table(problem.columns, train, events := in_order(events, train))
        return table | {fold_column(table): results.dataset.folds.of_row[events.row]}
    order = np.argsort(train.file_rows[results.rows])
    rows, outputs = results.rows[order], _outputs(problem, problem.finish(winner.held_out)[order])
    names = named_rows(problem, train, rows) | train.key_columns(rows)
    return names | {fold_column(names | outputs): results.row_folds[order]} | outputs


def fold_column(others: Collection[str]) -> str:
    return "fold (held out)" if "fold" in others else "fold"


def as_frame(table: Cells, source: Source | None = None) -> "pd.DataFrame":
    """Predictions for a DataFrame get its index, and its own values in the columns that name the rows."""
    frame = pa.table({name: pa.array(values, from_pandas=True) for name, values in table.items()}).to_pandas()
    if source is not None and is_frame(source):
        given: Any = source
        frame.index = given.index
        for name, values in table.items():
            if isinstance(values, pa.StringArray) and name in given.columns:
                frame[name] = given[name].array
    for name in frame.select_dtypes("category"):
        if isinstance(table[name], pa.DictionaryArray):
            frame[name] = _typed_labels(frame[name])
    return frame


def _typed_labels(labels: "pd.Series") -> "pd.Series":
    """Classes are kept as text. Those that spell flags or numbers, with nothing lost, come back as such."""
    texts = labels.cat.categories.tolist()
    with contextlib.suppress(ValueError):
        values = [json.loads(text.lower() if text in ("True", "False") else text) for text in texts]
        if all(isinstance(value, int | float) for value in values) and list(map(str, values)) == texts:
            labels = labels.cat.rename_categories(values)
    return labels.astype(object).infer_objects()


def named_rows(problem: Problem, data: Sequences, rows: np.ndarray) -> Cells:
    columns = problem.columns
    return ({} if columns.id else data.key_columns(rows)) | {columns.row_names[-1]: data.ids.take(rows)}


def _outputs(problem: Problem, values: np.ndarray) -> Cells:
    """For classes, the likeliest label and then each one's probability."""
    columns = problem.columns
    outputs: Cells = dict(zip(columns.outputs, values.T, strict=True))
    if not columns.classes:
        return outputs
    likeliest = pa.array(values.argmax(axis=1), mask=np.isnan(values).any(axis=1))
    return {columns.targets[0]: pa.DictionaryArray.from_arrays(likeliest, columns.classes)} | outputs
