"""What a task tells the core, and how its files become a Dataset."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from harness.data.dataset import Dataset
from harness.data.reading import Order, to_sequences, wanted_columns
from harness.data.schema import Columns, Grid, Problem, TargetKind
from harness.data.sequences import Sequences
from harness.data.table import Source, read_table
from harness.data.validation import Validation
from harness.errors import InputError

SUFFIXES = (".csv", ".csv.gz", ".parquet")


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

    def read(self, source: Source, *, labelled: bool, extra: Sequence[str] = ()) -> tuple[Sequences, Order]:
        """The sequences, and the cells that they came from, with the `extra` columns."""
        columns = self.columns
        required, optional = wanted_columns(columns, labelled=labelled)
        table = read_table(source, [*required, *extra], optional, missing=columns.missing)
        order = Order.of(table, columns.keys, columns.time, columns.keep_order)
        return to_sequences(order, columns, labelled=labelled), order

    def dataset(self, train: Sequences, order: Order, test: Sequences | None, validation: Validation) -> Dataset:
        if not train.scored.any():
            raise InputError(f"{order.table.path} has no scored row with a value in {', '.join(self.columns.targets)}.")
        if self.target_kind == "probabilities":
            wrong = train.scored & ((train.target < 0).any(axis=1) | (np.abs(train.target.sum(axis=1) - 1) > 0.02))
            fault = f"and the rest of {', '.join(self.columns.targets)} are not probabilities that add up to 1"
            order.table.refuse(self.columns.targets[0], order.unsorted(wrong), fault, "Give a column for each class.")
        folds = validation.of(train, order, self.columns)
        return Dataset(self._problem(train), train, train.emptied() if test is None else test, folds)

    def _problem(self, train: Sequences) -> Problem:
        columns, target = self.columns, train.target[train.scored]
        scale = np.ones(target.shape[1])
        if self.target_kind == "numbers" and target.shape[1] > 1:
            scale = np.where(target.std(axis=0) > 0, target.std(axis=0), 1.0)
        # Labels off the grid come from another sensor, and rounding to it would only add error.
        grid = self.grid if self.grid and self.grid.holds(target) else None
        numeric = (name for name in (*columns.constants, *columns.signals) if name not in columns.categories)
        extremes = {name: (np.fmin.reduce(train.inputs[name]), np.fmax.reduce(train.inputs[name])) for name in numeric}
        ranges = {name: (float(low), float(high)) for name, (low, high) in extremes.items() if low <= high}
        interval = float(np.median(steps)) if len(steps := train.intervals(columns.time)) else 0.0
        return Problem(columns, self.target_kind, tuple(scale.tolist()), grid, self.filler, ranges, interval)
