"""Fits a learner once for each combination of some constants, and once on all rows for the rare and the unseen."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from harness.data.sequences import combinations
from harness.files import read_json, write_json
from harness.learners.base import Allowance, Examples, Learner, Output

POOLED = "pooled"
POOLED_SHARE = 0.15  # of the time, on top of the share of the rows that only the pooled model covers


@dataclass(frozen=True)
class Grouping:
    by: tuple[str, ...]
    min_sequences: int


class PerGroup(Learner):
    def __init__(self, learner: Learner, grouping: Grouping) -> None:
        super().__init__(grouping, learner.setup)
        self.learner = learner

    def fit(self, train: Examples, allowance: Allowance, output: Output) -> None:
        names, codes = self._groups(train)
        sizes = np.bincount(codes[train.has_scored_rows()], minlength=len(names))
        large = np.flatnonzero(sizes >= self.settings.min_sequences)
        folders = {names[code]: f"group-{code}" for code in large}
        write_json(output.model / "groups.json", folders)

        shares = sizes / sizes.sum()
        parts = [(POOLED, np.ones(len(train), dtype=bool), max(1 - shares[large].sum(), 0))]
        parts += [(folders[names[code]], codes == code, shares[code]) for code in large]
        weights = np.array([rows for _, _, rows in parts]) + POOLED_SHARE * (np.arange(len(parts)) == 0)
        for number, (folder, chosen, rows) in enumerate(parts):
            with allowance.part(weights[number] / weights[number:].sum(), int(rows * allowance.predict_rows)) as share:
                self.learner.fit(train.take(chosen), share, output.part(folder))

    def predict(self, data: Examples, model: Path) -> np.ndarray:
        names, codes = self._groups(data)
        folders = read_json(model / "groups.json")
        distinct, model_of_group = np.unique([folders.get(name, POOLED) for name in names], return_inverse=True)
        model_of_row = data.per_row(model_of_group[codes])[data.scored]
        parts = [
            self.learner.predict(data.take(model_of_group[codes] == number), model / str(distinct[number]))
            for number in np.unique(model_of_row)
        ]
        prediction = np.empty((len(model_of_row), parts[0].shape[1]))
        prediction[np.argsort(model_of_row, kind="stable")] = np.concatenate(parts)
        return prediction

    def _groups(self, data: Examples) -> tuple[list[str], np.ndarray]:
        return combinations({name: data.constants[name] for name in self.settings.by}, len(data))
