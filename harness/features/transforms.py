"""The functions that a feature formula may call."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np


@dataclass(frozen=True)
class Chunk:
    """Some whole sequences: their input columns and offsets."""

    inputs: Mapping[str, np.ndarray]
    offsets: np.ndarray
    time: str

    @cached_property
    def dt(self) -> np.ndarray:
        return dt(self)

    def shift(self, values: np.ndarray, steps: int, fill: float) -> np.ndarray:
        from harness.features import kernels  # checking a formula should not cost an import of numba

        return kernels.shift(values, self.offsets, steps, fill)

    def recur(self, values: np.ndarray, keep: np.ndarray) -> np.ndarray:
        from harness.features import kernels

        return kernels.recur(values, self.offsets, keep)

    def reduce(self, operation: np.ufunc, values: np.ndarray) -> np.ndarray:
        return self.spread(operation.reduceat(values, self.offsets[:-1]))

    def spread(self, per_sequence: np.ndarray) -> np.ndarray:
        return np.repeat(per_sequence, np.diff(self.offsets))


def lag(chunk: Chunk, x: np.ndarray, steps: int) -> np.ndarray:
    return chunk.shift(x, steps, 0.0)


def diff(chunk: Chunk, x: np.ndarray, steps: int) -> np.ndarray:
    return x - lag(chunk, x, steps)


def dt(chunk: Chunk) -> np.ndarray:
    time = chunk.inputs[chunk.time]
    return np.nan_to_num(time - chunk.shift(time, 1, np.nan))


def step(chunk: Chunk) -> np.ndarray:
    return (np.arange(chunk.offsets[-1]) - chunk.spread(chunk.offsets[:-1])).astype(np.float64)


def cumsum(chunk: Chunk, x: np.ndarray) -> np.ndarray:
    return chunk.recur(x, np.ones_like(x))


def integral(chunk: Chunk, x: np.ndarray) -> np.ndarray:
    return cumsum(chunk, x * chunk.dt)


def smooth(chunk: Chunk, x: np.ndarray, time_constant: float) -> np.ndarray:
    share = chunk.dt / (chunk.dt + time_constant)
    return chunk.recur(share * x, 1 - share)


def first(chunk: Chunk, x: np.ndarray) -> np.ndarray:
    return chunk.spread(x[chunk.offsets[:-1]])


def seq_max(chunk: Chunk, x: np.ndarray) -> np.ndarray:
    return chunk.reduce(np.fmax, x)


def seq_min(chunk: Chunk, x: np.ndarray) -> np.ndarray:
    return chunk.reduce(np.fmin, x)


def seq_mean(chunk: Chunk, x: np.ndarray) -> np.ndarray:
    return chunk.reduce(np.add, np.nan_to_num(x)) / chunk.reduce(np.add, 1.0 - np.isnan(x))


def clip(chunk: Chunk, x: np.ndarray, low: float, high: float) -> np.ndarray:
    return np.clip(x, low, high)


def _elementwise(operation: np.ufunc) -> Callable[..., np.ndarray]:
    def transform(chunk: Chunk, x: np.ndarray) -> np.ndarray:
        return operation(x)

    return transform


_NAMED: tuple[Callable[..., np.ndarray], ...] = (
    *(lag, diff, dt, step, cumsum, integral, smooth),
    *(first, seq_max, seq_min, seq_mean, clip),
)
TRANSFORMS = {function.__name__: function for function in _NAMED} | {
    name: _elementwise(getattr(np, name)) for name in ("abs", "asinh", "exp", "log1p", "sqrt", "tanh")
}
