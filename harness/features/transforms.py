"""The functions that a feature formula may call."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from harness.data.sequences import held, steps_of
from harness.features import shapes

Fitted = dict[str, list[list[float]]]  # what each fitted transform has learnt
LONGEST_PACE = 20.0


@dataclass(frozen=True)
class Chunk:
    """Some whole sequences: their input columns and offsets."""

    inputs: Mapping[str, np.ndarray]
    offsets: np.ndarray
    time: str
    threads: int = 1
    fitted: Fitted = field(default_factory=dict)
    fitting: bool = False  # true of the sample from which `fitted` is filled in

    @cached_property
    def dt(self) -> np.ndarray:
        return dt(self)

    @cached_property
    def backwards(self) -> "Chunk":
        """With its times alone."""
        return Chunk({self.time: -self.inputs[self.time][::-1]}, self.offsets[-1] - self.offsets[::-1], self.time)

    def shift(self, values: np.ndarray, steps: int, fill: float) -> np.ndarray:
        return self.kernel("shift", values, steps, fill)

    def recur(self, values: np.ndarray, keep: np.ndarray | None) -> np.ndarray:
        return self.kernel("recur", values, keep)

    def kernel(self, name: str, values: np.ndarray, *arguments: object) -> np.ndarray:
        from harness.features import kernels  # checking a formula should not cost an import of numba

        return getattr(kernels, name)(values, self.offsets, *arguments, np.empty_like(values))

    def reduce(self, operation: np.ufunc, values: np.ndarray) -> np.ndarray:
        return self.spread(operation.reduceat(values, self.offsets[:-1]))

    def spread(self, per_sequence: np.ndarray) -> np.ndarray:
        return np.repeat(per_sequence, np.diff(self.offsets))


def lag(chunk: Chunk, x: np.ndarray, steps: int) -> np.ndarray:
    return chunk.shift(x, steps, 0.0)


def diff(chunk: Chunk, x: np.ndarray, steps: int) -> np.ndarray:
    return x - lag(chunk, x, steps)


def past(chunk: Chunk, x: np.ndarray, steps: int) -> np.ndarray:
    first, last = chunk.spread(chunk.offsets[:-1]), chunk.spread(chunk.offsets[1:] - 1)
    return x[np.clip(np.arange(len(x)) - steps, first, last)]


def neighbour(chunk: Chunk, x: np.ndarray, steps: int) -> np.ndarray:
    return chunk.shift(x, steps, np.nan)


def repeated(chunk: Chunk, x: np.ndarray, period: float) -> np.ndarray:
    # Complex numbers sort by their real part first, which searches sequences and times at once.
    moments = chunk.spread(np.arange(len(chunk.offsets) - 1)) + 1j * chunk.inputs[chunk.time]
    slack = 1e-9 * abs(period)
    other = np.minimum(np.searchsorted(moments, moments - 1j * (period + slack)), len(x) - 1)
    return (np.abs(moments[other] - moments + 1j * period) <= 2 * slack) & (x[other] == x)


def missing(chunk: Chunk, x: np.ndarray) -> np.ndarray:
    return np.isnan(x)


def fill(chunk: Chunk, x: np.ndarray, value: float) -> np.ndarray:
    return np.where(np.isnan(x), value, x)


def hold(chunk: Chunk, x: np.ndarray) -> np.ndarray:
    return held(x, chunk.offsets)


def dt(chunk: Chunk) -> np.ndarray:
    return chunk.kernel("intervals", np.asarray(chunk.inputs[chunk.time], dtype=np.float64))


def pace(chunk: Chunk, interval: float) -> np.ndarray:
    return np.where(step(chunk) == 0, 1, np.minimum(chunk.dt / interval, LONGEST_PACE))


def step(chunk: Chunk) -> np.ndarray:
    return steps_of(chunk.offsets).astype(np.float64)


def cumsum(chunk: Chunk, x: np.ndarray) -> np.ndarray:
    return chunk.recur(x, None)


def integral(chunk: Chunk, x: np.ndarray) -> np.ndarray:
    return cumsum(chunk, x * chunk.dt)


def smooth(chunk: Chunk, x: np.ndarray, time_constant: float) -> np.ndarray:
    share = chunk.dt / (chunk.dt + time_constant)
    return chunk.recur(share * x, 1 - share)


def average(chunk: Chunk, x: np.ndarray, time_constant: float) -> np.ndarray:
    x = hold(chunk, x)
    opening = np.isnan(chunk.shift(x, 1, np.nan))
    share = np.where(opening, 1, chunk.dt / (chunk.dt + time_constant))
    return np.where(np.isnan(x), np.nan, chunk.recur(share * x, 1 - share))


def ahead(chunk: Chunk, x: np.ndarray, time_constant: float) -> np.ndarray:
    return average(chunk.backwards, x[::-1], time_constant)[::-1].copy()


def window_mean(chunk: Chunk, x: np.ndarray, steps: int) -> np.ndarray:
    return diff(chunk, cumsum(chunk, x), steps) / diff(chunk, cumsum(chunk, 1.0 - np.isnan(x)), steps)


def mean_ahead(chunk: Chunk, x: np.ndarray, steps: int) -> np.ndarray:
    return _mean_between(chunk, x, 0, steps - 1)


def mean_around(chunk: Chunk, x: np.ndarray, steps: int) -> np.ndarray:
    return _mean_between(chunk, x, steps, steps)


def _mean_between(chunk: Chunk, x: np.ndarray, back: int, forward: int) -> np.ndarray:
    sums = cumsum(chunk, x), cumsum(chunk, 1.0 - np.isnan(x))
    total, count = (past(chunk, each, -forward) - lag(chunk, each, back + 1) for each in sums)
    return total / count


def window_std(chunk: Chunk, x: np.ndarray, steps: int) -> np.ndarray:
    x = x - np.nan_to_num(first(chunk, x))  # or a large offset would round the variance away
    return np.sqrt(np.maximum(window_mean(chunk, x**2, steps) - window_mean(chunk, x, steps) ** 2, 0))


def window_max(chunk: Chunk, x: np.ndarray, steps: int) -> np.ndarray:
    covered = 1
    while covered < steps:
        added = min(covered, steps - covered)
        x, covered = np.fmax(x, chunk.shift(x, added, np.nan)), covered + added
    return x


def window_min(chunk: Chunk, x: np.ndarray, steps: int) -> np.ndarray:
    return -window_max(chunk, -x, steps)


def first(chunk: Chunk, x: np.ndarray) -> np.ndarray:
    if not np.isnan(opening := x[chunk.offsets[:-1]]).any():
        return chunk.spread(opening)
    return hold(chunk, np.where(cumsum(chunk, 1.0 - np.isnan(x)) == 1, x, np.nan))


def seq_max(chunk: Chunk, x: np.ndarray) -> np.ndarray:
    return chunk.kernel("summarise", x, False)


def seq_min(chunk: Chunk, x: np.ndarray) -> np.ndarray:
    return chunk.reduce(np.fmin, x)


def seq_mean(chunk: Chunk, x: np.ndarray) -> np.ndarray:
    return chunk.kernel("summarise", x, True)


def seq_std(chunk: Chunk, x: np.ndarray) -> np.ndarray:
    return np.sqrt(seq_mean(chunk, (x - seq_mean(chunk, x)) ** 2))


def polarity(chunk: Chunk, x: np.ndarray) -> np.ndarray:
    return np.where(seq_mean(chunk, x) < 0, -1, 1)


def clip(chunk: Chunk, x: np.ndarray, low: float, high: float) -> np.ndarray:
    return np.clip(x, low, high)


def normalise(chunk: Chunk, x: np.ndarray) -> np.ndarray:
    largest = seq_max(chunk, np.abs(x))
    return x / np.where(largest > 0, largest, 1)


def trend(chunk: Chunk, x: np.ndarray, steps: int) -> np.ndarray:
    time = chunk.inputs[chunk.time]
    elapsed = time - chunk.shift(time, steps, np.nan)
    return np.where(np.abs(elapsed) > 0, diff(chunk, x, steps) / elapsed, 0)


def since(chunk: Chunk, x: np.ndarray) -> np.ndarray:
    on = (x > 0).astype(np.float64)
    still_on = on * lag(chunk, on, 1)
    return chunk.recur(still_on * chunk.dt, still_on)


def until(chunk: Chunk, x: np.ndarray) -> np.ndarray:
    return since(chunk.backwards, x[::-1])[::-1].copy()


def onset_regime(chunk: Chunk, x: np.ndarray) -> np.ndarray:
    time = chunk.inputs[chunk.time]
    start, end = first(chunk, time), seq_max(chunk, time)
    pivot = seq_min(chunk, np.where(x > 0, time, end))
    span = np.where(time < pivot, pivot - start, end - pivot)
    return (time - pivot) / np.where(span > 0, span, 1)


def peak_regime(chunk: Chunk, x: np.ndarray) -> np.ndarray:
    return onset_regime(chunk, x == seq_max(chunk, x))


def euclidean_shape(chunk: Chunk, x: np.ndarray, key: str) -> np.ndarray:
    return _nearest_shape(chunk, x, key, "euclidean")


def dtw_shape(chunk: Chunk, x: np.ndarray, key: str) -> np.ndarray:
    return _nearest_shape(chunk, x, key, "dtw")


def _nearest_shape(chunk: Chunk, x: np.ndarray, key: str, distance: shapes.Distance) -> np.ndarray:
    curves = shapes.resample(x, chunk.offsets)
    if chunk.fitting:
        chunk.fitted[key] = shapes.mean_curves(curves, distance).tolist()
    return chunk.spread(shapes.distances(curves, np.array(chunk.fitted[key]), distance).argmin(axis=1))


def _elementwise(operation: np.ufunc) -> Callable[..., np.ndarray]:
    def transform(chunk: Chunk, x: np.ndarray) -> np.ndarray:
        return operation(x)

    return transform


FITTED = (euclidean_shape, dtw_shape)
SHIFTS = (lag, past, neighbour, diff, trend, repeated)  # which see the future when their steps are negative
WINDOWS = (window_mean, window_std, window_min, window_max, mean_ahead, mean_around)
SEE_THE_END = (
    *(ahead, mean_ahead, mean_around, seq_max, seq_min, seq_mean, seq_std),
    *(normalise, polarity, until, onset_regime, peak_regime, *FITTED),
)
_NAMED: tuple[Callable[..., np.ndarray], ...] = (
    *(dt, pace, step, cumsum, integral, smooth, average, hold, first, clip, since, missing, fill),
    *(*WINDOWS, *SHIFTS, *SEE_THE_END),
)
TRANSFORMS = {function.__name__: function for function in _NAMED} | {
    name: _elementwise(getattr(np, name)) for name in ("abs", "asinh", "cos", "exp", "log1p", "sin", "sqrt", "tanh")
}
