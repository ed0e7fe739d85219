"""Signs that a score will be too good: test sequences that training has too, and inputs that give the target away."""

import numpy as np

from harness.data.schema import Columns
from harness.data.sequences import Sequences

HASHED_COLUMNS, SAMPLE_ROWS, FEWEST_DIFFERENT = 12, 5_000, 20
GIVEN_AWAY = 0.05  # the share of a target's spread that an input leaves unexplained
SPARE_BITS = 10  # beyond those that tell all stretches apart, so that a chance match has odds of 1 in 1,000
_ODD = np.uint64(0x9E3779B97F4A7C15)


def leaks(columns: Columns, train: Sequences, test: Sequences) -> list[str]:
    found = []
    if len(shared := shared_sequences(columns, train, test)):
        example = test.name_of(int(shared[0]))
        found.append(
            f"{len(shared):,} of the {len(test):,} test sequences, such as {example}, repeat inputs of the training "
            "data step for step. If they are the same recordings, the test score will be too good."
        )
    for name, shares in unexplained(columns, train).items() if not columns.events else ():
        if shares.min() < GIVEN_AWAY:
            found.append(
                f"{name!r} alone gives away {columns.targets[shares.argmin()]!r}. If it is worked out from the "
                "target, or will not be known when you predict, leave it out with --ignore."
            )
    return found


def unexplained(columns: Columns, train: Sequences) -> dict[str, np.ndarray]:
    """For each input, the share of each target's spread that is left among rows where the input is alike.

    Classes count as one target. It is 1 for an input that says nothing of it, or if there is too little to tell.
    """
    random, scored = np.random.default_rng(0), np.flatnonzero(train.validated)
    if columns.events:  # as many rows near an event as far from any
        quiet = train.target[scored, -1] == 1
        scored = np.concatenate([scored[~quiet], random.permutation(scored[quiet])[: (~quiet).sum()]])
    rows = random.choice(scored, min(len(scored), SAMPLE_ROWS), replace=False)
    target = train.target[rows].astype(np.float64)
    joint = len(columns.outputs) > len(columns.targets) or (target.shape[1] > 1 and np.allclose(target.sum(axis=1), 1))

    def spread(values: np.ndarray) -> np.ndarray:
        gaps = np.abs(np.diff(values, axis=0))
        return gaps.sum(axis=1, keepdims=True) if joint else gaps

    shares = {}
    for name in (*columns.constants, *columns.signals):
        x = train.inputs[name][rows].astype(np.float64)
        x, y = x[~np.isnan(x)], target[~np.isnan(x)]
        by_chance = spread(y)
        with np.errstate(all="ignore"):
            share = spread(y[np.argsort(x, kind="stable")]).sum(axis=0) / by_chance.sum(axis=0)
            if not joint and len(x) > 1:  # on few rows, neighbours are too far apart to show even a straight line
                x, y = x - x.mean(), y - y.mean(axis=0)
                share = np.fmin(share, np.sqrt(np.maximum(1 - (x @ y) ** 2 / (x @ x) / (y * y).sum(axis=0), 0)))
        shares[name] = np.where(np.count_nonzero(by_chance, axis=0) >= FEWEST_DIFFERENT, np.fmin(share, 1), 1)
    return shares


def shared_sequences(columns: Columns, train: Sequences, test: Sequences) -> np.ndarray:
    """The test sequences of which the first half or more occurs somewhere in the training data."""
    if not (test.rows and (steps := train.intervals(columns.time)).size):
        return np.arange(0)
    known, new = (_row_hashes(columns, data, float(np.median(steps[:10_000]))) for data in (train, test))
    counts = np.unique(known[:: 1 + len(known) // SAMPLE_ROWS], return_counts=True)[1]
    bits = -np.log2(np.square(counts / counts.sum()).sum())  # that a change of value tells
    changes = np.cumsum(np.append(0, new[1:] != new[:-1]))
    # From each one's second row, whose time step is known. Lengths are powers of two, so that few are searched for.
    starts, lengths = test.offsets[:-1] + 1, 2 ** np.log2(np.maximum(np.diff(test.offsets) - 1, 1)).astype(int)
    told = bits * (
        1 + changes[starts + lengths - 1 - (np.diff(test.offsets) == 1)] - changes[np.minimum(starts, test.rows - 1)]
    )
    telling = (np.diff(test.offsets) > 2) & (told > np.log2(train.rows) + SPARE_BITS)
    shared, stretches, probes = np.zeros(len(test), dtype=bool), _Stretches(known), _Stretches(new)
    for length in np.unique(lengths[telling & (lengths <= train.rows)]):
        own = np.flatnonzero(telling & (lengths == length))
        wanted, found = probes.of(length)[starts[own]], stretches.of(length)
        sieve = np.zeros(1 << 22, dtype=bool)
        sieve[wanted >> np.uint64(42)] = True
        shared[own] = np.isin(wanted, found[sieve[found >> np.uint64(42)]])
    return np.flatnonzero(shared)


def _row_hashes(columns: Columns, data: Sequences, interval: float) -> np.ndarray:
    waits = np.round(np.diff(data.inputs[columns.time], prepend=0) / interval, 3)
    hashes = np.zeros(data.rows, dtype=np.uint64)
    for values in (waits, *(data.inputs[name] for name in (*columns.signals, *columns.constants)[:HASHED_COLUMNS])):
        hashes = (hashes + (values.astype(np.float32) + np.float32(0)).view(np.uint32)) * _ODD
        hashes ^= hashes >> np.uint64(29)
    return hashes


class _Stretches:
    """Polynomial hashes, modulo 2**64, of every stretch of some length."""

    def __init__(self, hashes: np.ndarray) -> None:
        inverse = np.uint64(pow(int(_ODD), -1, 2**64))
        self.back = np.cumprod(np.full(len(hashes), inverse))
        self.sums = np.append(np.uint64(0), np.cumsum(hashes * np.cumprod(np.full(len(hashes), _ODD))))

    def of(self, length: int) -> np.ndarray:
        return (self.sums[length:] - self.sums[:-length]) * self.back[: len(self.sums) - length]
