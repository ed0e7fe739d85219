"""Scaled sequences, resident on the device, and padded batches of them."""

import contextlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from harness.data.sequences import strata
from harness.learners.base import Examples
from harness.learners.neural import hiding
from harness.learners.neural.scaling import Scaling
from harness.learners.neural.windows import Windows

COMPACT_CELLS, BLOCK_CELLS = 100_000_000, 4_000_000


class Batch(NamedTuple):
    x: Tensor  # (batch, steps, features)
    y: Tensor  # (batch, steps, targets)
    weight: Tensor  # (batch, steps, 1): in the loss, and zero on padding and unscored rows
    guess: Tensor | None  # like y, from solved rows: what the net corrects
    real: Tensor | None  # (batch, steps), false on padding; None if there is none

    @classmethod
    def join(cls, parts: Sequence["Batch"]) -> "Batch":
        if len(parts) == 1:
            return parts[0]
        return cls(*(None if each[0] is None else torch.cat(each) for each in zip(*parts, strict=True)))  # type: ignore[arg-type]


class Batches:
    def __init__(
        self, data: Examples, scaling: Scaling, device: torch.device, synthetic: bool = False, compact: bool = False
    ) -> None:
        """With `compact`, many inputs are kept in 16 bits."""
        lengths, rows = scaling.reach(data)
        self.offsets, self.scored = np.concatenate([[0], np.cumsum(lengths)]), data.scored[rows]
        self.strata = strata(data.constants, len(data))[1]
        self.device, self.solution, self.synthetic = device, data.solution, synthetic
        self.solved = scaling.targets(data.solved()[rows]) if data.solution else None
        y = np.zeros((len(self.scored), len(scaling.target_centre)), dtype=np.float32)
        if data.target.size:
            y[self.scored] = scaling.targets(data.target[data.scored])
        columns = (
            _inputs(data, scaling, np.flatnonzero(rows), compact),
            y,
            data.weights()[rows, None].astype(np.float32),
        )
        self.columns = [torch.from_numpy(each) for each in columns]
        with contextlib.suppress(torch.OutOfMemoryError):  # then each batch is sent over as it is needed
            self.columns = [each.to(device) for each in self.columns]

    @property
    def inputs(self) -> int:
        return self.columns[0].shape[1] + 1 + (hiding.added_inputs(self.solution.targets) if self.solution else 0)

    def windows(self, size: int, stride: int, random: np.random.Generator | None = None) -> Windows:
        return Windows.covering(self.offsets, size, stride, random).with_any(self.scored)

    def take(self, windows: Windows, steps: int, padded: bool, random: np.random.Generator | None = None) -> Batch:
        """With `random`, a batch to train on."""
        rows, real = windows.rows(steps)
        index = torch.from_numpy(rows.ravel()).to(self.columns[0].device)
        x, y, weight = (each.index_select(0, index).unflatten(0, rows.shape).to(self.device) for each in self.columns)
        x, guess, mask = x.float(), None, torch.from_numpy(real).to(self.device) if padded else None
        if mask is not None:
            weight = weight * mask[:, :, None]
        if self.solution and self.solved is not None:
            hidden = ~real | hiding.choose_hidden(windows.lengths, steps, random) if random else ~real
            x, guess, emphasis = hiding.with_solved(x, self.solved[rows], hidden, self.solution.hints)
            weight = weight * emphasis
        # Told which sequences are synthetic, a net need not bend its view of the real ones to the simulator's faults.
        return Batch(functional.pad(x, (0, 1), value=float(self.synthetic)), y, weight, guess, mask)


def _inputs(data: Examples, scaling: Scaling, rows: np.ndarray, compact: bool) -> np.ndarray:
    width = len(scaling.centre)
    x = np.empty((len(rows), width), np.float16 if compact and len(rows) * width > COMPACT_CELLS else np.float32)
    for start in range(0, len(rows), step := BLOCK_CELLS // max(width, 1)):
        block = torch.from_numpy(scaling.inputs(data, rows[start : start + step]))
        torch.from_numpy(x[start : start + step]).copy_(block)  # NumPy is slow to round to 16 bits
    return x
