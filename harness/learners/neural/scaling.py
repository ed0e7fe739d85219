"""What a net learns from its training data apart from its weights: units, and how far into a sequence to read."""

from dataclasses import dataclass

import numpy as np

from harness.data.sequences import steps_of
from harness.learners.base import Examples

SAMPLE_ROWS = 100_000
OUTLIER = 8.0  # standard deviations, beyond which an input is clipped


@dataclass(frozen=True)
class Scaling:
    horizon: int  # no training sequence is scored beyond this step, so the net spends no time there
    centre: list[float]
    spread: list[float]
    target_centre: list[float]
    target_spread: list[float]

    @classmethod
    def fit(cls, train: Examples, lookahead: int, scale_targets: bool) -> "Scaling":
        horizon = int(_scored_lengths(train).max()) + lookahead
        rows = np.flatnonzero(steps_of(train.offsets) < horizon)
        if len(rows) > (most := SAMPLE_ROWS // train.cut_count):
            rows = np.sort(np.random.default_rng(0).choice(rows, most, replace=False))
        x, y = np.ma.masked_invalid(_features(train, rows).astype(np.float64)), train.target[train.scored]
        centre, spread = x.mean(axis=0).filled(0), x.std(axis=0).filled(0)
        # An input that never varied has untrained weights; a spread of zero silences it.
        spread[spread <= 1e-7 * np.abs(centre)] = 0
        targets = (y.mean(axis=0), y.std(axis=0)) if scale_targets else (np.zeros(y.shape[1]), np.ones(y.shape[1]))
        return cls(horizon, centre.tolist(), spread.tolist(), *(each.tolist() for each in targets))

    def reach(self, data: Examples) -> tuple[np.ndarray, np.ndarray]:
        """How many steps of each sequence the net reads, and a mask of those rows."""
        lengths = np.minimum(np.diff(data.offsets), np.maximum(_scored_lengths(data), self.horizon))
        return lengths, steps_of(data.offsets) < data.per_row(lengths)

    def inputs(self, data: Examples, rows: np.ndarray) -> np.ndarray:
        x = _features(data, rows)
        x -= np.array(self.centre, dtype=np.float32)
        x *= _reciprocal(self.spread).astype(np.float32)
        x[np.isnan(x)] = 0
        return x.clip(-OUTLIER, OUTLIER, out=x)

    def targets(self, values: np.ndarray) -> np.ndarray:
        return ((values - self.target_centre) * _reciprocal(self.target_spread)).astype(np.float32)

    def restore(self, scaled: np.ndarray) -> np.ndarray:
        return scaled * self.target_spread + self.target_centre


def _features(data: Examples, rows: np.ndarray) -> np.ndarray:
    """Without the solved targets, which enter each batch only after some are hidden."""
    return data.features(rows)[:, : -data.solution.targets if data.solution else None]


def _reciprocal(spread: list[float]) -> np.ndarray:
    return np.array([1 / value if value else 0.0 for value in spread])


def _scored_lengths(data: Examples) -> np.ndarray:
    return np.maximum.reduceat((steps_of(data.offsets) + 1) * data.scored, data.offsets[:-1])
