"""Per-sequence loops over flat values and offsets. None reads past its own sequence; NaN is a missing value."""

import numpy as np

from harness.features.compiling import compiled


@compiled
def shift(values: np.ndarray, offsets: np.ndarray, steps: int, fill: float) -> np.ndarray:
    out = np.empty_like(values)
    for sequence in range(len(offsets) - 1):
        start, stop = offsets[sequence], offsets[sequence + 1]
        for row in range(start, stop):
            out[row] = values[row - steps] if start <= row - steps < stop else fill
    return out


@compiled
def recur(values: np.ndarray, offsets: np.ndarray, keep: np.ndarray) -> np.ndarray:
    """state = keep * state + value, from zero. A missing value leaves the state as it was."""
    out = np.empty_like(values)
    for sequence in range(len(offsets) - 1):
        state = 0.0
        for row in range(offsets[sequence], offsets[sequence + 1]):
            following = keep[row] * state + values[row]
            if following == following:
                state = following
            out[row] = state
    return out
