"""Wraps a learner whose features solve some rows exactly: the learner fills in the rest."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from harness.files import read_json, write_json
from harness.learners.base import Allowance, Examples, Learner, Output

MOST_WRONG = 0.02  # of the solved training rows
CLOSE = 0.01  # of the target's deviation


class Solved(Learner):
    def __init__(self, learner: Learner, unlabelled: Examples | None = None) -> None:
        """The solved rows of `unlabelled` serve as further labels."""
        super().__init__(None, learner.setup)
        self.learner, self.unlabelled = learner, unlabelled

    def fit(self, train: Examples, allowance: Allowance, output: Output) -> None:
        # The labels may be something else than what the solver solves for. Then its columns are only features.
        solved, target = train.solved()[train.scored], train.target[train.scored]
        known = train.is_solved()[train.scored]
        wrong = (np.abs(solved - target) > CLOSE * target.std(axis=0)).any(axis=1)
        trusted = bool(known.any() and wrong.sum() <= MOST_WRONG * known.sum())
        write_json(output.model / "solver.json", {"trusted": trusted})
        print(f"The solver gave {known.sum()} of {len(known)} training rows, {wrong.sum()} of them wrong.")
        if trusted and self.unlabelled is not None:
            labels = self.unlabelled.solved().astype(np.float64)
            scored = self.unlabelled.scored & self.unlabelled.is_solved()
            train = train.plus(replace(self.unlabelled, target=labels, scored=scored))
        self.learner.fit(train if trusted else replace(train, solution=None), allowance, output)

    def predict(self, data: Examples, model: Path) -> np.ndarray:
        if not _is_trusted(model):
            return self.learner.predict(replace(data, solution=None), model)
        return np.where(
            self.solved_rows(data, model)[:, None], data.solved()[data.scored], self.learner.predict(data, model)
        )

    def solved_rows(self, data: Examples, model: Path) -> np.ndarray:
        return _is_trusted(model) & data.is_solved()[data.scored]


def _is_trusted(model: Path) -> bool:
    return bool(read_json(model / "solver.json")["trusted"])
