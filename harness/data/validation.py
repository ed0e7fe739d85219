"""Choosing the folds that suit the data and the user's wishes."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from harness.data.folds import Folds, Split, blocks, deal, forward, nights
from harness.data.reading import Reading, encode
from harness.data.schema import Columns
from harness.data.sequences import Sequences, combinations, strata
from harness.errors import InputError

FOLDS, MOST_FOLDS = 5, 100
MOST_IN_ONE = 0.7
IN_TIME = ("blocks", "forward", "nights")


@dataclass(frozen=True)
class Validation:
    folds: int | list[str] | None = None  # a count, or the columns whose values are the folds
    seed: int = 0
    split: Split | Literal["auto"] = "auto"
    gap: int | None = None

    @property
    def columns(self) -> list[str]:
        return self.folds if isinstance(self.folds, list) else []

    def of(self, reading: Reading, columns: Columns) -> Folds:
        train = reading.data
        useful = np.logical_or.reduceat(train.scored, train.offsets[:-1])
        units, path = len(np.unique(train.groups[useful])), reading.origin
        if self.columns and self.split in IN_TIME:
            raise InputError(f"--split {self.split} needs a number of --folds, not a column.")
        if columns.group and self.split in IN_TIME:
            raise InputError(f"--split {self.split} cuts through every value of {columns.group!r}. Add --group none.")
        if self.columns:
            return _whole(train, self._by_columns(reading, columns, useful))
        few = units < (self.folds if isinstance(self.folds, int) else FOLDS)
        if self.split == "nights" or (self.split == "auto" and few and columns.events and not columns.group):
            if folds := self._by_nights(train, columns):
                return folds
            if self.split == "nights":
                raise InputError(f"{path}: --split nights needs a clock, and a labelled night for each fold.")

        # A fold that held out a sequence with most of the labels would have little left to learn from.
        largest = np.add.reduceat(train.scored, train.offsets[:-1], dtype=int).max() / train.scored.sum()
        if self.split == "sequences" or (self.split == "auto" and (largest <= MOST_IN_ONE or columns.group)):
            count = self.folds if isinstance(self.folds, int) else int(np.clip(units, 2, FOLDS))
            if units < count:
                raise InputError(
                    f"{path}: {count} folds need as many labelled values of "
                    f"{columns.group or ', '.join(columns.keys) or 'a --sequence'!r}, and it has {units}. "
                    "Add data, lower --folds, or use --split blocks."
                )
            kinds = strata(train.first_values(columns.constants), len(train))[1]
            # Groups without labels are dealt last, so that they cannot fill a fold on their own.
            kinds = np.where(np.isin(train.groups, train.groups[useful]), kinds, kinds.max() + 1)
            return _whole(train, deal(train.groups, kinds, count, self.seed))

        count = self.folds if isinstance(self.folds, int) else FOLDS
        if self.split == "forward":
            folds = forward(train.scored, train.offsets, reading.time, count, self.gap)
        else:
            folds = blocks(train.scored, train.offsets, count, self.seed, self.gap)
        for fold in range(count):
            if not (
                (train.scored & folds.held_out(fold)).any() and train.scored[~folds.hidden(fold, train.offsets)].any()
            ):
                raise InputError(
                    f"{path} has too few labelled times for {count} folds in time with a gap of {folds.gap} steps. "
                    "Add data, or lower --folds or --gap."
                )
        return folds

    def _by_nights(self, train: Sequences, columns: Columns) -> Folds | None:
        if not columns.hour:
            return None
        night = nights(train.inputs[columns.hour], train.offsets)
        useful = np.zeros(night[-1] + 1, dtype=bool)
        useful[night[train.scored if train.events is None else train.events[:, 0].astype(int)]] = True
        count = self.folds if isinstance(self.folds, int) else int(np.clip(useful.sum(), 2, FOLDS))
        of_night = deal(np.arange(len(useful)), ~useful, count, self.seed).astype(np.int8)
        # A widened label must not reach into a night that is held out.
        gap = columns.events.reach if columns.events else 0
        return (
            Folds("nights", of_night[night], gap if self.gap is None else self.gap) if useful.sum() >= count else None
        )

    def _by_columns(self, reading: Reading, columns: Columns, useful: np.ndarray) -> np.ndarray:
        train = reading.data
        assignment = combinations({name: encode(reading.labels[name])[1] for name in self.columns}, len(train))[1]
        path, column, count = reading.origin, ",".join(self.columns), int(assignment.max()) + 1
        if not 2 <= count <= MOST_FOLDS:
            raise InputError(f"{path}: column {column!r} makes {count} folds. It must make 2 to {MOST_FOLDS}.")
        if len(np.unique(assignment[useful])) < count:
            raise InputError(f"{path}: a value of {column!r} has no scored row, so its fold cannot be scored.")
        if len(np.unique(train.groups * count + assignment)) > len(np.unique(train.groups)):
            raise InputError(f"{path}: column {column!r} splits a value of {columns.group!r} between folds.")
        return assignment


def _whole(train: Sequences, assignment: np.ndarray) -> Folds:
    return Folds("sequences", train.per_row(assignment.astype(np.int8)))
