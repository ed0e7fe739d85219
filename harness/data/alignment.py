"""Samples at any rate, and on/off intervals, brought to the steps that are predicted."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, get_args

import numpy as np

Statistic = Literal["mean", "min", "max", "median", "std"]
STATISTICS: tuple[Statistic, ...] = get_args(Statistic)


def part_names(names: Iterable[str], parts: Sequence[int]) -> list[str]:
    """`x` for a whole window, and `x_1of2` for the first of its halves."""
    suffixes = [f"_{number + 1}of{count}" if count > 1 else "" for count in parts for number in range(count)]
    return [name + suffix for name in names for suffix in suffixes]


def summary_names(signals: Iterable[str], statistics: Sequence[Statistic], parts: Sequence[int] = (1,)) -> list[str]:
    return part_names((f"{signal}_{statistic}" for signal in signals for statistic in statistics), parts)


def summarise(
    time: np.ndarray,
    signals: Mapping[str, np.ndarray],
    starts: np.ndarray,
    width: float,
    statistics: Sequence[Statistic] = STATISTICS,
    parts: Sequence[int] = (1,),
    *,
    with_end: bool = False,
) -> dict[str, np.ndarray]:
    """Each statistic of the samples from each start until `width` later, and of that window's equal parts.

    `time` ascends. Missing samples are skipped, and a window without any gives NaN. A window holds the samples at its
    start or, `with_end`, those at its end instead.
    """
    # A sample on a border must not cross it by rounding, as 0.3 falls short of 0.2 + 0.1.
    slack = (1e-9 * width + 4 * np.spacing(np.abs(starts).max(initial=0) + width)) * (1 if with_end else -1)
    first, last = (np.searchsorted(time, edge + slack) for edge in _edges(starts, width, parts))
    found = statistics_of(np.array(list(signals.values()), dtype=np.float64), first, last, statistics)
    columns = found.reshape(len(signals) * len(statistics) * sum(parts), len(starts))
    return dict(zip(summary_names(signals, statistics, parts), columns, strict=True))


def coverage(
    intervals: Mapping[str, tuple[np.ndarray, np.ndarray]],
    starts: np.ndarray,
    width: float,
    parts: Sequence[int] = (1,),
) -> dict[str, np.ndarray]:
    """The share of each window for which a state was on. Its intervals (begins, ends) may overlap."""
    low, high = _edges(starts, width, parts)
    columns = []
    for begins, ends in intervals.values():
        order = np.argsort(begins, kind="stable")
        ends = np.maximum.accumulate(ends[order])
        begins = np.maximum(begins[order], np.append(-np.inf, ends[:-1]))
        on_so_far = np.repeat(np.append(0, np.cumsum(ends - begins)), 2)[1:-1]
        knots = np.column_stack([begins, ends]).ravel()
        on = np.interp(high, knots, on_so_far) - np.interp(low, knots, on_so_far) if len(knots) else 0 * low
        columns += list((on / (high - low)).clip(0, 1).astype(np.float32).reshape(sum(parts), len(starts)))
    return dict(zip(part_names(intervals, parts), columns, strict=True))


def statistics_of(
    values: np.ndarray, first: np.ndarray, last: np.ndarray, statistics: Sequence[Statistic]
) -> np.ndarray:
    """Signals x statistics x windows, of `values` (signals x samples) from each `first` sample until its `last`."""
    found = np.full((len(values), len(statistics), len(first)), np.nan, dtype=np.float32)
    counts = last - first
    # Windows of about one size are padded into a block, so that a burst of samples costs the others nothing.
    sizes = np.frexp(counts)[1]
    for size in np.unique(sizes[counts > 0]):
        windows = np.flatnonzero(sizes == size)
        places = np.arange(counts[windows].max())[:, None]
        block = values[:, np.minimum(first[windows] + places, values.shape[1] - 1)]  # signals x places x windows
        block[:, places >= counts[windows]] = np.nan
        found[:, :, windows] = _of_block(np.ascontiguousarray(block), statistics)
    return found


def _of_block(block: np.ndarray, statistics: Sequence[Statistic]) -> np.ndarray:
    present = ~np.isnan(block)
    count = present.sum(axis=1, keepdims=True)

    def mean(values: np.ndarray) -> np.ndarray:
        return np.where(present, values, 0).sum(axis=1, keepdims=True) / np.where(count, count, np.nan)

    def median() -> np.ndarray:
        middle = np.concatenate([np.maximum(count - 1, 0) // 2, count // 2], axis=1)
        return np.take_along_axis(np.sort(block, axis=1), middle, axis=1).mean(axis=1, keepdims=True)

    centre = mean(block)
    ways = {
        "mean": lambda: centre,
        "min": lambda: np.fmin.reduce(block, axis=1, keepdims=True),
        "max": lambda: np.fmax.reduce(block, axis=1, keepdims=True),
        "median": median,
        "std": lambda: np.sqrt(mean((block - centre) ** 2)),
    }
    return np.concatenate([ways[statistic]() for statistic in statistics], axis=1)


def _edges(starts: np.ndarray, width: float, parts: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    shares = np.array([(number / count, (number + 1) / count) for count in parts for number in range(count)])
    edges = starts + width * shares[:, :, None]
    return edges[:, 0].ravel(), edges[:, 1].ravel()
