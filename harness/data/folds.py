"""Which rows each fold holds out, and whose labels it hides."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from harness.data.sequences import steps_of

Split = Literal["sequences", "blocks", "forward", "nights"]
GAP_SHARE = 0.1  # of a block


@dataclass(frozen=True)
class Folds:
    split: Split
    of_row: np.ndarray  # the fold that holds out each training row; -1 for none
    gap: int = 0  # steps on each side of a held-out stretch whose labels are hidden too

    @property
    def count(self) -> int:
        return int(self.of_row.max()) + 1

    def held_out(self, fold: int) -> np.ndarray:
        """A refit, whose number is negative, holds out nothing."""
        return self.of_row == fold if fold >= 0 else np.zeros(len(self.of_row), dtype=bool)

    def hidden(self, fold: int, offsets: np.ndarray) -> np.ndarray:
        # Forward folds are numbered from the latest, and each hides all that comes after it.
        rows = (self.of_row >= 0) & (self.of_row <= fold) if self.split == "forward" else self.held_out(fold)
        return widened(rows, offsets, self.gap)


def deal(groups: np.ndarray, strata: np.ndarray, count: int, seed: int) -> np.ndarray:
    """A part from 0 to `count - 1` for each sequence, with every stratum spread evenly over the parts."""
    _, first, group_of = np.unique(groups, return_index=True, return_inverse=True)
    shuffled = np.random.default_rng(seed).permutation(len(first))
    order = shuffled[np.argsort(strata[first][shuffled], kind="stable")]
    parts = np.empty(len(first), dtype=np.int64)
    parts[order] = np.arange(len(first)) % count
    return parts[group_of]


def blocks(scored: np.ndarray, offsets: np.ndarray, count: int, seed: int, gap: int | None = None) -> Folds:
    """Cut each sequence into stretches with equally many scored rows."""
    before = np.concatenate([[0], np.cumsum(scored)])
    first, total = (np.repeat(each, np.diff(offsets)) for each in (before[offsets[:-1]], np.diff(before[offsets])))
    block = np.minimum((before[:-1] - first) * count // np.maximum(total, 1), count - 1)
    # The opening block comes last: a model that never saw how its recording starts is the least typical.
    fold_of_block = np.array([count - 1, *np.random.default_rng(seed).permutation(count - 1)], dtype=np.int8)
    return Folds("blocks", fold_of_block[block], _gap(scored, offsets, count) if gap is None else gap)


def forward(scored: np.ndarray, offsets: np.ndarray, time: np.ndarray, count: int, gap: int | None) -> Folds:
    """Cut the later half of the scored rows into periods. Each is predicted from the times before it."""
    edges = np.quantile(time[scored], 0.5 + 0.5 * np.arange(count) / count, method="higher")
    period = np.searchsorted(edges, time, side="right")
    of_row = np.where(period > 0, count - period, -1).astype(np.int8)
    return Folds("forward", of_row, _gap(scored, offsets, 2 * count) if gap is None else gap)


def nights(hour: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Numbers the stretches from one noon to the next, on through all sequences."""
    opens = np.diff((hour + 12) % 24, prepend=0) < -2  # a clock that is put back an hour opens none
    opens[offsets[:-1]] = True
    return np.cumsum(opens) - 1


def widened(rows: np.ndarray, offsets: np.ndarray, steps: int) -> np.ndarray:
    """The rows of a mask, and those within so many steps of one in the same sequence."""
    if steps == 0:
        return rows
    place, before = np.arange(len(rows)), np.concatenate([[0], np.cumsum(rows)])
    start = place - np.minimum(steps_of(offsets), steps)
    return before[np.minimum(place + steps + 1, np.repeat(offsets[1:], np.diff(offsets)))] > before[start]


def _gap(scored: np.ndarray, offsets: np.ndarray, count: int) -> int:
    return int(GAP_SHARE * scored.sum() / (len(offsets) - 1) / count)
