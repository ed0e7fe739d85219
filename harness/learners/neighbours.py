"""What the solved rows of a sequence say about its unsolved ones."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Neighbours:
    """Columns with a value for each row, NaN where a sequence has no solved row on that side."""

    between: np.ndarray  # the solved value, else a line between the nearest on both sides, else the nearest
    differences: np.ndarray  # the nearest on each side less `between`, and the slope there
    nearness: np.ndarray  # of the nearest on each side: 1 at a solved row, falling to 0

    @classmethod
    def of(cls, solved: np.ndarray, offsets: np.ndarray) -> "Neighbours":
        rows, lengths = np.arange(len(solved)), np.diff(offsets)
        first, last = np.repeat(offsets[:-1], lengths), np.repeat(offsets[1:] - 1, lengths)
        known = ~np.isnan(solved).any(axis=1)
        before = np.maximum.accumulate(np.where(known, rows, -1))
        after = np.minimum.accumulate(np.where(known, rows, len(rows))[::-1])[::-1]

        def at(places: np.ndarray) -> np.ndarray:
            inside = ((places >= first) & (places <= last))[:, None]
            return np.where(inside, solved.take(places, axis=0, mode="clip"), np.float32(np.nan))

        left, right = at(before), at(after)
        share = ((rows - before) / np.maximum(after - before, 1)).astype(np.float32)[:, None]
        between = np.where(np.isnan(left), right, np.where(np.isnan(right), left, left + share * (right - left)))
        nearness = (before >= first) / (1 + rows - before), (after <= last) / (1 + after - rows)
        differences = left - between, right - between, left - at(before - 1), at(after + 1) - right
        return cls(between, np.column_stack(differences), np.column_stack(nearness).astype(np.float32))
