"""Scaled sequences, resident on the device, and padded batches of them."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from harness.learners.base import Examples
from harness.learners.neural import hiding

SAMPLE_ROWS = 200_000
OUTLIER = 8.0  # standard deviations, beyond which an input is clipped
LOOKAHEAD = 2  # steps that the net reads past the last scored one


@dataclass(frozen=True)
class Scaling:
    """What a net learns from its training data, apart from its weights."""

    horizon: int  # no training sequence is scored beyond this step, so the net spends no time there
    centre: list[float]
    spread: list[float]
    target_centre: list[float]
    target_spread: list[float]

    @classmethod
    def fit(cls, train: Examples) -> "Scaling":
        horizon = int(_scored_lengths(train).max()) + LOOKAHEAD
        rows = np.flatnonzero(_steps(train) < horizon)
        if len(rows) > SAMPLE_ROWS:
            rows = np.sort(np.random.default_rng(0).choice(rows, SAMPLE_ROWS, replace=False))
        x, y = np.ma.masked_invalid(_features(train, rows).astype(np.float64)), train.target[train.scored]
        spread = x.std(axis=0).filled(0)
        centre = x.mean(axis=0).filled(0)
        # An input that never varied has untrained weights; a spread of zero silences it.
        spread[spread <= 1e-7 * np.abs(centre)] = 0
        return cls(horizon, centre.tolist(), spread.tolist(), y.mean(axis=0).tolist(), y.std(axis=0).tolist())


@dataclass(frozen=True)
class Batch:
    x: Tensor  # (batch, steps, features)
    y: Tensor  # (batch, steps, targets)
    weight: Tensor  # (batch, steps, 1): in the loss, and zero on padding and unscored rows
    lengths: Tensor | None  # None if nothing is padded
    guess: Tensor | float = 0.0  # what the net's output is added to


class Batches:
    def __init__(self, data: Examples, scaling: Scaling, device: torch.device) -> None:
        lengths = np.minimum(np.diff(data.offsets), np.maximum(_scored_lengths(data), scaling.horizon))
        rows = _steps(data) < data.per_row(lengths)
        x = torch.from_numpy(_features(data, rows))
        x.sub_(torch.tensor(scaling.centre)).mul_(_reciprocal(scaling.spread)).nan_to_num_(0).clamp_(-OUTLIER, OUTLIER)
        y = torch.from_numpy(np.where(data.scored[rows, None], data.target[rows], 0))
        if y.shape[1]:
            y = (y - torch.tensor(scaling.target_centre, dtype=y.dtype)) * _reciprocal(scaling.target_spread)
        self.x, self.y = x.to(device), y.float().to(device)
        self.scored = torch.from_numpy(data.scored[rows, None]).float().to(device)
        self.lengths, self.starts = lengths, np.cumsum(lengths) - lengths
        self.solution = data.solution
        if data.solution:
            solved = (data.solved()[rows] - scaling.target_centre) * _reciprocal(scaling.target_spread).numpy()
            self.solved = solved.astype(np.float32)

    @property
    def inputs(self) -> int:
        return self.x.shape[1] + (hiding.added_inputs(self.solution.targets) if self.solution else 0)

    def __len__(self) -> int:
        return len(self.lengths)

    def rows(self, sequences: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The row behind each place of a padded batch, and which places are not padding."""
        lengths = self.lengths[sequences, None]
        steps = np.arange(lengths.max())
        return self.starts[sequences, None] + np.minimum(steps, lengths - 1), steps < lengths

    def take(self, sequences: np.ndarray, random: np.random.Generator | None = None) -> Batch:
        """With `random`, a batch to train on."""
        rows, real = self.rows(sequences)
        index = torch.from_numpy(rows).to(self.x.device)
        batch = Batch(self.x[index], self.y[index], self.scored[index], None)
        if not real.all():
            mask = torch.from_numpy(real).to(self.x.device)
            batch = replace(batch, weight=batch.weight * mask[:, :, None], lengths=mask.sum(dim=1))
        if self.solution:
            hidden = ~real | hiding.choose_hidden(self.lengths[sequences], random) if random else ~real
            x, guess, weight = hiding.with_solved(batch.x, self.solved[rows], hidden, self.solution.hints)
            batch = replace(batch, x=x, guess=guess, weight=batch.weight * weight)
        return batch


def _features(data: Examples, rows: np.ndarray) -> np.ndarray:
    """Without the solved targets, which enter each batch only after some are hidden."""
    return data.features(rows)[:, : -data.solution.targets if data.solution else None]


def _reciprocal(spread: list[float]) -> Tensor:
    return torch.tensor([1 / value if value else 0.0 for value in spread])


def _steps(data: Examples) -> np.ndarray:
    return np.arange(len(data.scored)) - data.per_row(data.offsets[:-1])


def _scored_lengths(data: Examples) -> np.ndarray:
    return np.maximum.reduceat((_steps(data) + 1) * data.scored, data.offsets[:-1])
