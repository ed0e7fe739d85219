"""Sequences as scaled arrays without gaps, for the learners that model dynamics themselves."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from harness.data.sequences import held, steps_of
from harness.learners.base import Examples

Padding = Literal["zero", "first", "mean", "wrapped"]
MOST_ROWS = 1_500_000  # to fit on; these models have few weights


@dataclass(frozen=True)
class Units:
    centre: list[float]
    spread: list[float]

    @classmethod
    def of(cls, values: np.ndarray) -> "Units":
        sample = np.ma.masked_invalid(values[:: 1 + len(values) // 100_003].astype(np.float64))
        centre, spread = sample.mean(axis=0).filled(0), sample.std(axis=0).filled(0)
        return cls(centre.tolist(), np.where(spread > 1e-7 * np.abs(centre), spread, 0).tolist())

    def scaled(self, values: np.ndarray) -> np.ndarray:
        """A column that never varied is silenced, and a missing value is the mean."""
        factor = np.array([1 / spread if spread else 0.0 for spread in self.spread])
        return np.nan_to_num((values - self.centre) * factor, copy=False)

    def restored(self, scaled: np.ndarray) -> np.ndarray:
        return scaled * self.spread + self.centre


@dataclass(frozen=True)
class Traces:
    u: np.ndarray  # rows x inputs
    y: np.ndarray  # rows x targets, zero where there is no label
    weight: np.ndarray  # of each row in the loss
    offsets: np.ndarray

    @classmethod
    def of(cls, data: Examples, columns: list[int], inputs: Units, targets: Units) -> "Traces":
        u, y = (
            inputs.scaled(held(data.columns(columns), data.offsets)),
            np.zeros((len(data.scored), len(targets.centre))),
        )
        if data.target.size:
            y[data.scored] = targets.scaled(data.target[data.scored])
        return cls(np.ascontiguousarray(u), y, data.weights(), data.offsets)

    def with_inputs(self, columns: np.ndarray | slice) -> "Traces":
        return replace(self, u=np.ascontiguousarray(self.u[:, columns]))

    def opening(self, steps: int) -> np.ndarray:
        return steps_of(self.offsets) < steps

    def padded(self, before: int, after: int, padding: Padding, zero: np.ndarray) -> tuple["Traces", np.ndarray]:
        """With unlabelled rows around each sequence, and which rows are its own. `zero` is that of the raw inputs."""
        lengths = np.diff(self.offsets)
        offsets = np.concatenate([[0], np.cumsum(lengths + before + after)])
        step = steps_of(offsets) - before
        first, length = (np.repeat(each, np.diff(offsets)) for each in (self.offsets[:-1], lengths))
        rows = first + (step % length if padding == "wrapped" else np.clip(step, 0, length - 1))
        u, own = self.u[rows], (step >= 0) & (step < length)
        if padding in ("zero", "mean"):
            u[step < 0] = zero if padding == "zero" else 0
        return Traces(u, self.y[rows], self.weight[rows] * own, offsets), own


def affordable(train: Examples, seed: int) -> Examples:
    """The sequences that have labels, or as many of them as are worth the time."""
    train = train.take(train.has_scored_rows())
    order = np.random.default_rng(seed).permutation(len(train))
    chosen = order[: np.searchsorted(np.cumsum(np.diff(train.offsets)[order]), MOST_ROWS) + 1]
    return train.take(np.isin(np.arange(len(train)), chosen))
