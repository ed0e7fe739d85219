"""Solved targets as a net's inputs. In training some are hidden, so that it learns to fill in from the others."""

import numpy as np
import torch
from torch import Tensor

from harness.learners.neighbours import Neighbours

HIDE_ALL, HIDE_STRETCH = 0.4, 0.8  # chances for a sequence, and for each of its two stretches
LONGEST_STRETCH = 0.5  # of a sequence; short ones are far likelier
SHOWN_WEIGHT = 0.05  # in the loss: a row whose answer is among the inputs teaches little


def choose_hidden(lengths: np.ndarray, padded_to: int, random: np.random.Generator) -> np.ndarray:
    """(batch, steps): whole sequences, or stretches that may run off either end."""
    steps, shape = np.arange(padded_to), (2, len(lengths), 1)
    width = 1 + random.random(shape) ** 2 * LONGEST_STRETCH * lengths[:, None]
    start = random.random(shape) * (lengths[:, None] + width) - width
    stretches = (steps >= start) & (steps < start + width) & (random.random(shape) < HIDE_STRETCH)
    return stretches.any(axis=0) | (random.random(shape[1:]) < HIDE_ALL)


def with_solved(x: Tensor, solved: np.ndarray, hidden: np.ndarray, hints: int) -> tuple[Tensor, Tensor, Tensor]:
    """The inputs, the guess that the net corrects, and each row's weight in the loss.

    `x` (batch, steps, features) ends in the solver's hints; `solved` is (batch, steps, targets), scaled.
    """
    batch, steps, targets = solved.shape

    def tensor(values: np.ndarray) -> Tensor:
        return torch.from_numpy(values.reshape(batch, steps, -1)).to(x).nan_to_num(0)

    shown = np.where(hidden[:, :, None], np.float32(np.nan), solved)
    neighbours = Neighbours.of(shown.reshape(-1, targets), np.arange(batch + 1) * steps)
    guess, is_shown = tensor(neighbours.between), tensor(~np.isnan(shown.sum(axis=2)))
    features, hinted = x.split([x.shape[2] - hints, hints], dim=2)
    # Neighbours differ by a small part of the target's deviation, and asinh magnifies that.
    around = (5 * tensor(neighbours.differences)).asinh(), tensor(neighbours.nearness)
    x = torch.cat([features, hinted * tensor(~hidden), guess, *around, is_shown], dim=2)
    return x, guess, 1 - (1 - SHOWN_WEIGHT) * is_shown


def added_inputs(targets: int) -> int:
    return 5 * targets + 3
