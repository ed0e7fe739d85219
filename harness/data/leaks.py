"""Signs that a score will be too good: test sequences that training has too, and inputs that give the target away."""

import numpy as np

from harness.data.schema import Columns
from harness.data.sequences import Sequences

HASHED_COLUMNS, SAMPLE_ROWS, FEWEST_DIFFERENT = 12, 5_000, 20
FEWEST_ON_A_LINE = 10  # values, for a straight line through them to mean something
GIVEN_AWAY = 0.05  # the share of a target's spread that an input leaves unexplained
SPARE_BITS = 10  # beyond those that tell all stretches apart, so that a chance match has odds of 1 in 1,000
_ODD = np.uint64(0x9E3779B97F4A7C15)


def leaks(columns: Columns, train: Sequences, test: Sequences, left: dict[str, np.ndarray]) -> list[str]:
    """`left` is what each input leaves `unexplained`."""
    found = []
    if len(shared := shared_sequences(columns, train, test)):
        example = test.name_of(int(shared[0]))
        found.append(
            f"{len(shared):,} of the {len(test):,} test sequences, such as {example}, repeat inputs of the training "
            "data step for step. If they are the same recordings, the test score will be too good."
        )
    for name, shares in left.items() if not columns.events else ():
        if (shares < GIVEN_AWAY).any():
            found.append(
                f"{name!r} alone gives away {columns.targets[np.nanargmin(shares)]!r}. If it is worked out from the "
                "target, or will not be known when you predict, leave it out with --ignore."
            )
    return found


def unexplained(columns: Columns, train: Sequences) -> dict[str, np.ndarray]:
    """For each input, the share of each target's spread that is left among rows where the input is alike.

    Classes count as one target. It is 1 for an input that says nothing of it, and NaN if there is too little to tell.
    """
    rows = np.random.default_rng(0).permutation(np.flatnonzero(train.validated))
    first = train.target[rows[:SAMPLE_ROWS]]
    joint = len(columns.outputs) > len(columns.targets) or (first.shape[1] > 1 and np.allclose(first.sum(axis=1), 1))
    if joint:  # as many of each class, or a rare one would go unseen
        likeliest = train.target.argmax(axis=1)[rows]
        kept = (np.flatnonzero(likeliest == code)[: SAMPLE_ROWS // first.shape[1]] for code in range(first.shape[1]))
        rows = np.random.default_rng(1).permutation(rows[np.concatenate(list(kept))])
    rows = rows[:SAMPLE_ROWS]
    target, groups = train.target[rows].astype(np.float64), train.groups[train.sequences_of(rows)]
    few_groups = len(np.unique(groups)) < FEWEST_DIFFERENT

    def gaps(chosen: np.ndarray) -> np.ndarray:
        each = np.abs(np.diff(target[chosen], axis=0))
        return each.sum(axis=1, keepdims=True) if joint else each

    def left(x: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        order, by_chance = chosen[np.argsort(x[chosen], kind="stable")], gaps(chosen)
        # Rows of one place are alike in everything, so an input that only names the place proves nothing by them.
        apart = np.diff(groups[order]) != 0
        if few_groups:
            apart |= np.abs(np.diff(train.file_rows[rows[order]])) > train.file_rows[rows].max() / FEWEST_DIFFERENT
        share = gaps(order)[apart].sum(axis=0) / apart.sum() / (by_chance.sum(axis=0) / len(by_chance))
        enough = apart.sum() * np.count_nonzero(by_chance, axis=0) >= FEWEST_DIFFERENT * max(len(by_chance), 1)
        return np.where(enough, share, np.nan)

    shares = {}
    for name in (*columns.constants, *columns.signals):
        x = train.inputs[name][rows].astype(np.float64)
        known = np.flatnonzero(~np.isnan(x))
        with np.errstate(all="ignore"):
            share = left(x, known)
            if len(known) < len(x):  # that it is missing may be what tells
                share = np.fmin(share, left(x, np.arange(len(x))))
            if not joint and len(np.unique(x[known])) >= FEWEST_ON_A_LINE:
                x, y = x[known] - x[known].mean(), target[known] - target[known].mean(axis=0)
                share = np.fmin(share, np.sqrt(np.maximum(1 - (x @ y) ** 2 / (x @ x) / (y * y).sum(axis=0), 0)))
        shares[name] = np.minimum(share, 1)
    return shares


def shared_sequences(columns: Columns, train: Sequences, test: Sequences) -> np.ndarray:
    """The test sequences whose opening, a quarter to a half of their length, occurs somewhere in the training data."""
    if not (test.rows and (steps := train.intervals(columns.time)).size):
        return np.arange(0)
    known, new = (_row_hashes(columns, data, float(np.median(steps[:10_000]))) for data in (train, test))
    counts = np.unique(known[:: 1 + len(known) // SAMPLE_ROWS], return_counts=True)[1]
    bits = -np.log2(np.square(counts / counts.sum()).sum())  # that a change of value tells
    changes = np.cumsum(np.append(0, new[1:] != new[:-1]))
    # From each one's second row, whose time step is known. Lengths are powers of two, so that few are searched for.
    starts, lengths = test.offsets[:-1] + 1, 2 ** np.log2(np.maximum(np.diff(test.offsets) // 2, 1)).astype(int)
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
