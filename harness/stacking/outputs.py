"""The winner's predictions as files: a submission, and out-of-fold predictions."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from harness.data.schema import Problem
from harness.data.sequences import Sequences
from harness.data.table import write_table
from harness.errors import InputError
from harness.stacking.methods import Parameters
from harness.sweep.records import Stack
from harness.sweep.results import Results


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

    @classmethod
    def of_stack(cls, results: Results, stack: Stack) -> "Winner":
        held_out, test = (np.load(results.store.stacks / stack.id / f"{name}.npy") for name in ("held_out", "test"))
        solving = stack.solved_by, stack.scores.solved_share
        return cls(
            stack.id, stack.members, stack.method, stack.parameters, stack.scores.overall, held_out, test, *solving
        )

    @classmethod
    def of_trial(cls, results: Results, name: str) -> "Winner":
        entry = results.entry(results.find(name))
        if entry.score is None:
            raise InputError(f"Trial {entry.trial} has no model: its status is {entry.status}. {entry.reason}".strip())
        held_out, test = results.held_out(entry.trial), results.test(entry.trial)
        parameters, solving = (
            [{"members": [0]}] * test.shape[1],
            (0 if entry.solved_share else None, entry.solved_share),
        )
        return cls(entry.trial, [entry.trial], "single", parameters, entry.score, held_out, test, *solving)


def prediction_columns(
    problem: Problem, data: Sequences, prediction: np.ndarray, filler: float | None
) -> dict[str, np.ndarray]:
    """The ids and finished predictions, in the order of the file that `data` came from."""
    values = np.full((data.rows, prediction.shape[1]), np.nan if filler is None else filler)
    values[data.scored] = problem.finish(prediction)
    ids = data.ids.take(data.in_file_order(np.arange(data.rows)))
    return {problem.columns.id: ids} | dict(zip(problem.columns.targets, data.in_file_order(values).T, strict=True))


def write_submission(results: Results, winner: Winner, path: Path) -> None:
    problem = results.dataset.problem
    write_table(path, prediction_columns(problem, results.dataset.test, winner.test, problem.filler))


def write_out_of_fold(results: Results, winner: Winner, path: Path) -> None:
    """One line for each row that the score was computed on."""
    problem, train = results.dataset.problem, results.dataset.train
    order = np.argsort(train.file_rows[results.rows])
    rows = results.rows[order]
    labels = {
        problem.columns.id: train.ids.take(rows),
        problem.columns.sequence: train.keys.take(train.per_row(np.arange(len(train)))[rows]),
        "fold": results.row_folds[order],
    }
    write_table(
        path, labels | dict(zip(problem.columns.targets, problem.finish(winner.held_out)[order].T, strict=True))
    )
