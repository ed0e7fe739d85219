"""How something moves, from samples of where it is or of its acceleration (samples x axes)."""

import numpy as np


def elapsed(time: np.ndarray, windows: np.ndarray, apart: int = 1) -> np.ndarray:
    """The time since the sample so many before, and NaN if that lies in another window.

    A step's values then rest on its own samples alone, and so are the same in a clip as in a whole recording.
    """
    waited = change(time, apart)
    return np.where((change(windows, apart) == 0) & (waited > 0), waited, np.nan)


def change(values: np.ndarray, apart: int = 1) -> np.ndarray:
    changed = np.full(values.shape, np.nan)
    changed[apart:] = values[apart:] - values[:-apart]
    return changed


def rate(values: np.ndarray, waited: np.ndarray, apart: int = 1) -> np.ndarray:
    """A velocity from positions, an acceleration from velocities, or a jerk from accelerations."""
    return change(values, apart) / waited[:, None]


def size(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.square(vectors).sum(axis=1))


def rotation(vectors: np.ndarray, waited: np.ndarray) -> np.ndarray:
    """Radians a unit of time, by which the vectors' direction turns."""
    directions = vectors / np.maximum(size(vectors), 1e-12)[:, None]
    return 2 * np.arcsin(np.minimum(size(change(directions)) / 2, 1)) / waited
