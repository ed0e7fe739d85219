"""What a task tells the core, and how its files become a Dataset."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from harness.data.dataset import Dataset
from harness.data.folds import deal
from harness.data.reading import sequence_codes, to_sequences
from harness.data.schema import Columns, Grid, Problem, TargetKind
from harness.data.sequences import Sequences, combinations
from harness.data.table import Table, read_table
from harness.errors import InputError

SUFFIXES = (".csv", ".csv.gz", ".parquet")
MOST_FOLDS = 100


@dataclass(frozen=True)
class Task:
    """A kind of data. Override `files` or `read` for another layout than a training and a test table."""

    name: str
    columns: Columns
    metric: str = "rmse"
    target_kind: TargetKind = "numbers"
    feature_sets: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    solver: str | None = None  # names a Solver, which the feature set `recovery` then runs
    synthesiser: str | None = None  # names a Synthesiser, which nets can draw further training sequences from
    grid: Grid | None = None
    filler: float | None = None
    source: str = ""  # where to get the files
    simulator: Callable[[int, int], dict[str, np.ndarray]] | None = None  # (sequences, seed) -> labelled columns

    def files(self, folder: Path) -> tuple[Path, Path]:
        def find(stem: str) -> Path:
            for suffix in SUFFIXES:
                if (path := folder / f"{stem}{suffix}").is_file():
                    return path
            raise InputError(
                f"{folder / stem}.csv: no such file. The {self.name} task needs train.csv and test.csv in one folder, "
                f"named with --data. {self.source}".strip()
            )

        return find("train"), find("test")

    def read(self, path: Path, *, labelled: bool, extra: Sequence[str] = ()) -> tuple[Sequences, Table]:
        """The file's sequences, and its cells with the `extra` columns."""
        columns = self.columns
        labels = (*columns.targets, *filter(None, [columns.group])) if labelled else ()
        table = read_table(path, (columns.id, columns.sequence, *columns.inputs, *labels, *extra))
        return to_sequences(table, columns, labelled=labelled), table

    def dataset(self, folder: Path, folds: int | list[str], fold_seed: int) -> Dataset:
        train_file, test_file = self.files(folder)
        train, table = self.read(train_file, labelled=True, extra=[] if isinstance(folds, int) else folds)
        if not train.scored.any():
            raise InputError(f"{train_file} has no scored row with a value in {', '.join(self.columns.targets)}.")
        assignment = self._folds(train, table, folds, fold_seed)
        del table
        return Dataset(self._problem(train), train, self.read(test_file, labelled=False)[0], assignment)

    def _problem(self, train: Sequences) -> Problem:
        target = train.target[train.scored]
        scale = np.ones(target.shape[1])
        if self.target_kind == "numbers" and target.shape[1] > 1:
            scale = np.where(target.std(axis=0) > 0, target.std(axis=0), 1.0)
        # Labels off the grid come from another sensor, and rounding to it would only add error.
        grid = self.grid if self.grid and self.grid.holds(target) else None
        return Problem(self.columns, self.target_kind, tuple(scale.tolist()), grid, self.filler)

    def _folds(self, train: Sequences, table: Table, folds: int | list[str], seed: int) -> np.ndarray:
        useful = np.logical_or.reduceat(train.scored, train.offsets[:-1])
        if isinstance(folds, int):
            if (units := len(np.unique(train.groups[useful]))) < folds:
                raise InputError(
                    f"{table.path}: {folds} folds need as many labelled values of "
                    f"{self.columns.group or self.columns.sequence!r}, and it has {units}. Add data or lower --folds."
                )
            strata = combinations(train.first_values(self.columns.constants), len(train))[1]
            # Groups without labels are dealt last, so that they cannot fill a fold on their own.
            useful_group = np.isin(train.groups, train.groups[useful])
            return deal(train.groups, np.where(useful_group, strata, strata.max() + 1), folds, seed)
        assignment = combinations({name: sequence_codes(table, name, train) for name in folds}, len(train))[1]
        column = ",".join(folds)
        count = int(assignment.max()) + 1
        if not 2 <= count <= MOST_FOLDS:
            raise InputError(f"{table.path}: column {column!r} makes {count} folds. It must make 2 to {MOST_FOLDS}.")
        if len(np.unique(assignment[useful])) < count:
            raise InputError(f"{table.path}: a value of {column!r} has no scored row, so its fold cannot be scored.")
        if len(np.unique(train.groups * count + assignment)) > len(np.unique(train.groups)):
            raise InputError(f"{table.path}: column {column!r} splits a value of {self.columns.group!r} between folds.")
        return assignment
