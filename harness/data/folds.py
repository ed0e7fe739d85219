"""Splits that never separate the rows of a sequence, or the sequences of a group."""

import numpy as np


def deal(groups: np.ndarray, strata: np.ndarray, count: int, seed: int) -> np.ndarray:
    """A part from 0 to `count - 1` for each sequence, with every stratum spread evenly over the parts."""
    _, first, group_of = np.unique(groups, return_index=True, return_inverse=True)
    shuffled = np.random.default_rng(seed).permutation(len(first))
    order = shuffled[np.argsort(strata[first][shuffled], kind="stable")]
    parts = np.empty(len(first), dtype=np.int64)
    parts[order] = np.arange(len(first)) % count
    return parts[group_of]
