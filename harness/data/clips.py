"""Training recordings cut into clips, so that features and validation see no more context than test clips have."""

from dataclasses import replace

import numpy as np

from harness.data.dataset import Dataset
from harness.data.sequences import rows_of_stretches
from harness.errors import InputError


def in_clips(dataset: Dataset, lengths: np.ndarray, cuts: int, seed: int) -> Dataset:
    """Each cut covers every row once, with clips whose lengths are drawn from `lengths`."""
    if dataset.folds.split != "sequences":
        raise InputError(
            "clips need folds that leave whole recordings out. Add recordings, or set split = 'sequences'."
        )
    train, random = dataset.train, np.random.default_rng(seed)
    opens = np.zeros((cuts, train.rows), dtype=bool)
    for cut in opens:
        for start, stop in zip(train.offsets[:-1], train.offsets[1:], strict=True):
            borders = start + np.cumsum(random.choice(lengths, (stop - start) // lengths.min() + 1))
            cut[start] = cut[borders[borders < stop]] = True
    first = np.flatnonzero(opens)
    sizes = np.diff(first, append=opens.size)
    labelled = np.logical_or.reduceat(np.tile(train.scored, cuts), first)
    first = first[labelled]
    rows, offsets = rows_of_stretches(first % train.rows, sizes[labelled])
    clips = replace(train.at(rows, offsets), cuts=first // train.rows)
    return replace(dataset, train=clips, folds=replace(dataset.folds, of_row=dataset.folds.of_row[rows]))
