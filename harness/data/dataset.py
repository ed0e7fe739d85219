"""The training and test sequences of a sweep, with their folds."""

import functools
import hashlib
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from harness.data.folds import Folds
from harness.data.schema import Problem
from harness.data.sequences import Sequences, strata
from harness.files import atomic, digest, read_json, write_json


@dataclass(frozen=True)
class Dataset:
    problem: Problem
    train: Sequences
    test: Sequences  # empty, if there is no test file
    folds: Folds

    @functools.cached_property
    def fold_count(self) -> int:
        return self.folds.count

    @functools.cached_property
    def data_id(self) -> str:
        return digest(asdict(self.problem), self.train.fingerprint(), self.test.fingerprint())

    @functools.cached_property
    def folds_id(self) -> str:
        return digest(self.folds.split, self.folds.gap, hashlib.sha256(self.folds.of_row.data).hexdigest())

    def held_out_rows(self, folds: int) -> np.ndarray:
        """The training rows that the first `folds` folds score, in the order of stored predictions."""
        validated = self.train.validated
        return np.concatenate([np.flatnonzero(validated & self.folds.held_out(fold)) for fold in range(folds)])

    def strata(self, data: Sequences) -> tuple[list[str], np.ndarray]:
        """The combinations of constants, and which of them each row has."""
        columns = self.problem.columns
        names, codes = strata(data.first_values(columns.constants), len(data), columns.categories)
        return names, data.per_row(codes)

    def save(self, folder: Path) -> None:
        if not folder.exists():
            with atomic(folder) as draft:
                self.train.save(draft / "train")
                self.test.save(draft / "test")
                write_json(draft / "problem.json", asdict(self.problem))
        if not (path := folder / f"folds-{self.folds_id}").exists():
            with atomic(path) as draft:
                write_json(draft / "split.json", {"split": self.folds.split, "gap": self.folds.gap})
                np.save(draft / "of_row.npy", self.folds.of_row)

    @classmethod
    def load(cls, folder: Path, folds_id: str, data_id: str | None = None) -> "Dataset":
        from pydantic import TypeAdapter  # here, so that tasks can be imported on a bare GPU machine

        problem = TypeAdapter(Problem).validate_python(read_json(folder / "problem.json"))
        path = folder / f"folds-{folds_id}"
        folds = Folds(of_row=np.load(path / "of_row.npy"), **read_json(path / "split.json"))
        dataset = cls(problem, Sequences.load(folder / "train"), Sequences.load(folder / "test"), folds)
        vars(dataset).update({"folds_id": folds_id} | ({"data_id": data_id} if data_id else {}))  # not hashed again
        return dataset
