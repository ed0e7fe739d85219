"""The training and test sequences of a sweep, with their folds."""

import functools
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from harness.data.schema import Problem
from harness.data.sequences import Sequences, combinations
from harness.files import atomic, digest, read_json, write_json


@dataclass(frozen=True)
class Dataset:
    problem: Problem
    train: Sequences
    test: Sequences
    folds: np.ndarray  # the fold that holds out each training sequence

    @property
    def fold_count(self) -> int:
        return int(self.folds.max()) + 1

    @functools.cached_property
    def data_id(self) -> str:
        return digest(asdict(self.problem), self.train.fingerprint(), self.test.fingerprint())

    @functools.cached_property
    def folds_id(self) -> str:
        return digest(self.folds.tolist())

    @functools.cached_property
    def scored_folds(self) -> np.ndarray:
        """The fold of each scored training row."""
        return self.train.per_row(self.folds)[self.train.scored]

    def held_out_rows(self, folds: int) -> np.ndarray:
        """The training rows that the first `folds` folds score, in the order of stored predictions."""
        rows = np.flatnonzero(self.train.scored)
        return np.concatenate([rows[self.scored_folds == fold] for fold in range(folds)])

    def strata(self, data: Sequences) -> tuple[list[str], np.ndarray]:
        """The combinations of constants, and which of them each row has."""
        names, codes = combinations(data.first_values(self.problem.columns.constants), len(data))
        return names, data.per_row(codes)

    def save(self, folder: Path) -> None:
        if not folder.exists():
            with atomic(folder) as draft:
                self.train.save(draft / "train")
                self.test.save(draft / "test")
                write_json(draft / "problem.json", asdict(self.problem))
        if not (path := folder / f"folds-{self.folds_id}.json").exists():
            write_json(path, self.folds.tolist())

    @classmethod
    def load(cls, folder: Path, folds_id: str) -> "Dataset":
        from pydantic import TypeAdapter  # here, so that tasks can be imported on a bare GPU machine

        problem = TypeAdapter(Problem).validate_python(read_json(folder / "problem.json"))
        folds = np.array(read_json(folder / f"folds-{folds_id}.json"))
        return cls(problem, Sequences.load(folder / "train"), Sequences.load(folder / "test"), folds)
