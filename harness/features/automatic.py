"""Feature sets for data that nobody has studied, at the time scales of its own inputs. They never see labels.

`signals` is the inputs alone. `slow` adds the memory that a window cannot hold, and `auto` what trees need to see a
sequence. Each kind of feature is listed by its usual worth, so that wide inputs get the first few of every kind.
"""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from harness.data.schema import Problem
from harness.data.sequences import Sequences
from harness.features.sets import FeatureSet, column

NAMES = ("signals", "slow", "auto")
SAMPLE_ROWS = 100_000
MOST_LEVELS = 32  # of a category, that get a column each
FEW_VALUES = 8  # a numeric constant with no more is also treated as a category
EVENT_CONTEXT = 5  # times the largest tolerance
MANY_SEQUENCES = 60  # with fewer, a summary of a whole sequence mostly tells which one it is
CELLS = 6e7  # that the features of a set may add to its matrix, within:
FEWEST_ADDED, MOST_ADDED = 40, 2000


@dataclass(frozen=True)
class _Signal:
    x: str  # its formula
    offset: bool  # whether zero lies far from its values, and so cannot be its state of rest
    memory: int  # the steps after which it has half forgotten a value
    ripple: float  # a small change from one step to the next
    positive: bool


@dataclass(frozen=True)
class _Scales:
    interval: float
    length: int  # of a long sequence, in steps
    sequences: int

    def ladder(self, first: float, factor: float, last: float) -> list[int]:
        count = int(np.log(max(last / first, 1)) / np.log(factor)) + 1
        return list(dict.fromkeys(round(first * factor**rung) for rung in range(count)))

    def times(self, factor: float) -> list[str]:
        """Time constants, from the middle of their range outwards."""
        steps = self.ladder(1.5, factor, self.length / 2)
        return [f"{each * self.interval:.3g}" for each in _spread_out(steps)]


def automatic_sets(train: Sequences, problem: Problem) -> dict[str, FeatureSet]:
    columns, lengths = problem.columns, np.diff(train.offsets)
    scales = _Scales(problem.interval or 1.0, int(np.quantile(lengths, 0.75)), len(train))
    plain, signals, made = [], [], set(columns.made)
    for name in (*columns.constants, *columns.signals):
        if name == columns.hour:
            plain += [f"{wave}({column(name)} * {np.pi / 12:.6f})" for wave in ("sin", "cos")]
            continue
        values = train.inputs[name]
        levels = _levels(values, name in columns.categories, name in columns.constants)
        plain += [f"{column(name)} == {level!r}" for level in levels]
        if name not in columns.categories or len(columns.categories[name]) > MOST_LEVELS:
            plain.append(column(name))
        # Of the many summaries of a stream, those of whole windows get a history.
        if name in columns.signals and not (name in made and re.search(r"_(min|max|median|\d+of\d+)$", name)):
            varying = [(f"({column(name)} == {level!r})", values == level) for level in levels[:FEW_VALUES]]
            signals += [_study(x, each, train, scales) for x, each in varying or [(column(name), values)]]
    plain += [column(columns.time)] if columns.time_is_input else []
    steps = train.intervals(columns.time)
    if len(steps) and np.quantile(steps, 0.99) > 1.02 * np.quantile(steps, 0.01):
        plain.append(f"pace({scales.interval!r})")
    plain += map(column, columns.known)
    starts = [formula for name in columns.known for formula in _after_start(column(name), columns.known_start, scales)]

    room = int(np.clip(CELLS / train.rows, FEWEST_ADDED, MOST_ADDED))
    slow = _taken([_slow(each, scales) for each in signals] + [_products(signals, scales)], room // 2)
    quick = _taken([_quick(each, scales) for each in signals], max(room - len(slow), len(signals)))
    if columns.events:
        reach = int(EVENT_CONTEXT * max(columns.events.tolerances) / scales.interval)
        slow, quick = [], _taken([_around(each, scales, reach) for each in signals], room)
    sets = {"signals": plain, "slow": plain + starts + slow, "auto": plain + starts + slow + quick}
    return {name: FeatureSet(name, {formula: formula for formula in formulas}) for name, formulas in sets.items()}


def _levels(values: np.ndarray, is_category: bool, is_constant: bool) -> list[float]:
    """Those that get a column of their own, the commonest first."""
    if not (is_category or is_constant):
        return []
    levels, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    few = is_category or 2 < len(levels) <= FEW_VALUES
    return levels[np.argsort(-counts, kind="stable")][:MOST_LEVELS].tolist() if few else []


def _study(x: str, values: np.ndarray, train: Sequences, scales: _Scales) -> _Signal:
    rows = np.arange(0, train.rows, 1 + train.rows // SAMPLE_ROWS)
    left = train.offsets[np.searchsorted(train.offsets, rows, side="right")] - rows

    def changes(steps: int) -> np.ndarray:
        inside = rows[left > steps]
        return _finite(values[inside + steps].astype(float) - values[inside])

    sample = _finite(values[rows].astype(float))
    lags = scales.ladder(1, 2, scales.length / 4)
    memory = next((lag for lag in lags if np.square(changes(lag)).mean() > sample.var()), lags[-1])
    moves = np.abs(changes(1))
    ripple = float(np.quantile(moves[moves > 0], 0.25)) if moves.any() else 1.0
    low, high = sample.min(), sample.max()
    return _Signal(x, max(low, -high) > 0.2 * (high - low), memory, ripple, low >= 0)


def _finite(values: np.ndarray) -> np.ndarray:
    known = values[np.isfinite(values)]
    return known if len(known) else np.zeros(1)


def _slow(signal: _Signal, scales: _Scales) -> Iterator[str]:
    x, mean = signal.x, "average" if signal.offset else "smooth"
    averages = [f"{mean}({x}, {time})" for time in scales.times(3)]
    # The integral of a signal that never nears zero would be a clock.
    area = f"integral({x} - first({x}))" if signal.offset else f"integral({x})"
    powers = [] if signal.offset else [f"smooth({x} ** 2, {time})" for time in scales.times(7)]
    return _in_turn([averages[:2], [area], [f"{x} - past({x}, 1)"], averages[2:], powers])


def _products(signals: Sequence[_Signal], scales: _Scales) -> Iterator[str]:
    """Current times voltage is power, and so is torque times speed."""
    pairs = list(itertools.combinations([each.x for each in signals if not each.offset], 2)) if len(signals) < 6 else []
    return (f"smooth({a} * {b}, {time})" for time in scales.times(10) for a, b in pairs)


def _quick(signal: _Signal, scales: _Scales) -> Iterator[str]:
    x, reach = signal.x, min(max(8 * signal.memory, 32), scales.length / 4)
    shift = "past" if signal.offset else "lag"
    lags = [f"{shift}({x}, {steps})" for steps in dict.fromkeys([1, 2, *scales.ladder(3, 1.4, reach)])]
    leads = [f"past({x}, {-steps}) - {x}" for steps in scales.ladder(1, 2.5, reach / 2)]
    change = f"({x} - past({x}, 1))"
    # asinh keeps small changes apart from large ones.
    ripples = [change, f"({x} - past({x}, 2))", f"({change} - past({change}, 1))", f"(past({x}, -1) - {x})"]
    differences = [f"asinh({each} / {signal.ripple:.3g})" for each in ripples]
    differences += [f"{x} - past({x}, {steps})" for steps in scales.ladder(3, 3, reach)]
    sizes = _spread_out(scales.ladder(max(signal.memory, 5), 5, scales.length / 3))
    windows = [f"window_{kind}({x}, {size})" for size in sizes for kind in ("std", "mean", "max", "min")]
    coming = [f"ahead({x}, {time})" for time in scales.times(8)]
    shapes = [f"sqrt({x})", f"integral(sqrt({x}))", f"{x} == 0"] if signal.positive and not signal.offset else []
    summaries = [f"{kind}({x})" for kind in ("seq_mean", "seq_max", "first", "seq_min", "seq_std")]
    enough = scales.sequences >= MANY_SEQUENCES
    return _in_turn([lags[::2], windows, differences, lags[1::2], leads, coming, shapes, summaries if enough else []])


def _around(signal: _Signal, scales: _Scales, reach: int) -> Iterator[str]:
    """An event shows as a difference between what came before it and what comes after."""
    x = f"asinh({signal.x} / {signal.ripple:.3g})" if signal.positive and not signal.offset else signal.x
    for steps in _spread_out(scales.ladder(2, 2.7, min(reach, scales.length / 2))):
        before, after = f"window_mean({x}, {steps})", f"mean_ahead({x}, {steps})"
        yield from (f"{after} - {before}", before, after)


def _after_start(known: str, count: int, scales: _Scales) -> list[str]:
    """Where the known start ended, how it was moving, and how much of that would be left at several rates of decay."""
    last = f"hold({known})"
    slope = [f"hold({known} - past({known}, {max(count // 2, 1)}))"] if count > 1 else []
    return [last, *slope, *(f"{last} - smooth({last}, {time})" for time in scales.times(4))]


def _spread_out(rungs: list[int]) -> list[int]:
    """In an order whose every beginning covers their whole range."""
    places = (np.arange(len(rungs)) + 0.5) / len(rungs)
    wanted = (0.4 + np.arange(8 * len(rungs)) * 0.618) % 1
    return [rungs[each] for each in dict.fromkeys(np.abs(places - wanted[:, None]).argmin(axis=1))]


def _in_turn(lists: Sequence[Sequence[str] | Iterator[str]]) -> Iterator[str]:
    return (each for turn in itertools.zip_longest(*lists) for each in turn if each)


def _taken(lists: Sequence[Iterator[str]], most: int) -> list[str]:
    return list(itertools.islice(_in_turn(lists), max(most, len(lists))))
