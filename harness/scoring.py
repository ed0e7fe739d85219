"""Scoring a file of predictions against a file of answers."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from harness.data.dataset import Dataset
from harness.data.reading import scored_rows, unique_labels
from harness.data.schema import Problem
from harness.data.sequences import combinations
from harness.data.table import Table, read_table
from harness.errors import InputError
from harness.metrics import Metric


@dataclass(frozen=True)
class FileScore:
    metric: str
    score: float
    rows: int
    by_group: dict[str, float]


def score_file(
    predictions: Path, answers: Path, problem: Problem, metric: Metric, dataset: Dataset | None
) -> FileScore:
    columns = problem.columns
    required = (columns.id, *columns.targets)
    answered = read_table(
        answers, (*required, *filter(None, [columns.unscored])), (columns.sequence, *columns.constants)
    )
    truth = np.column_stack([answered.numbers(name) for name in columns.targets])
    scored = scored_rows(answered, columns) & ~np.isnan(truth).any(axis=1)
    if not scored.any():
        raise InputError(f"{answers} has no scored row with a value in {', '.join(columns.targets)}.")

    predicted = read_table(predictions, required)
    ids = unique_labels(answered, columns.id)
    places = _places(ids, unique_labels(predicted, columns.id))
    guess = np.column_stack([predicted.numbers(name) for name in columns.targets])[places]
    absent = scored & ((places < 0) | np.isnan(guess).any(axis=1))
    answered.refuse(columns.id, absent, f"has no prediction in {predictions}", f"{absent.sum()} scored rows have none.")

    by_group = {}
    if groups := _groups(answered, ids, problem, dataset):
        scores = problem.scores_by(metric, truth[scored], guess[scored], groups[1][scored])
        by_group = {groups[0][code]: score for code, score in scores.items()}
    return FileScore(metric.name, problem.score(metric, truth[scored], guess[scored]), int(scored.sum()), by_group)


def _places(wanted: pa.Array, among: pa.Array) -> np.ndarray:
    return np.asarray(pc.fill_null(pc.index_in(wanted, among), -1))


def _groups(
    answers: Table, ids: pa.Array, problem: Problem, dataset: Dataset | None
) -> tuple[list[str], np.ndarray] | None:
    """Each answer's constants: from its file, else from the sweep's test data if that has the same rows."""
    columns = problem.columns
    if not columns.constants:
        return None
    if all(name in answers for name in columns.constants):
        return combinations({name: answers.numbers(name, complete=True) for name in columns.constants}, len(ids))
    if dataset is None or (places := _places(ids, dataset.test.ids)).min() < 0:
        return None
    test = dataset.test
    keys = test.keys.take(test.per_row(np.arange(len(test)))[places])
    if columns.sequence in answers and not keys.equals(answers.labels(columns.sequence)):
        return None
    names, codes = dataset.strata(test)
    return names, codes[places]
