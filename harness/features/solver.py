"""Targets that can be worked out exactly from the inputs, on some rows."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from harness.features.transforms import Chunk


@dataclass(frozen=True)
class Solver:
    """`solve` returns the `hints` and then the targets, as columns with NaN where it does not know."""

    solve: Callable[[Chunk], list[np.ndarray]]
    hints: tuple[str, ...] = ()  # whatever else it finds out that may help a learner on the unsolved rows


@dataclass(frozen=True)
class Solution:
    """How many of the last feature columns come from a solver: its hints, and after them the solved targets."""

    hints: int
    targets: int
