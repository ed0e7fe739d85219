"""A small causal net that gives the distribution of the next pressure, from the pressures and openings so far."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from harness.learners.base import Allowance, Setup
from harness.learners.neural.bodies.layers import Gated, embedding
from harness.learners.neural.hardware import Hardware
from harness.learners.neural.optimiser import Optimiser
from harness.learners.neural.schedules import Progress, rate_factor
from harness.tasks.ventilator.apparatus import COMPLIANCES, RESISTANCES

WIDTH, COMPONENTS, BATCH, LEARNING_RATE, WEIGHT_DECAY = 48, 3, 32, 0.01, 0.1
MOST_PASSES = 80  # beyond which it learns the training breaths by heart, and grows too sure of itself
LEAST_SCALE = 0.02  # about that of rounding to the sensor's grid


def history(u: np.ndarray, pressure: np.ndarray, dt: np.ndarray, lungs: np.ndarray, steps: np.ndarray) -> Tensor:
    """(breaths, steps, features) from before each of these steps, in units near 1. `lungs` has columns R and C."""
    before = steps[:, None] - np.arange(1, 5)
    recent_u, recent_pressure = (u[:, before.clip(0)] * (before >= 0))[:, :, :3], pressure[:, before.clip(0)]
    last, changes = recent_pressure[:, :, 0], -np.diff(recent_pressure)
    volume, dt = 0.033 * u[:, : steps[-1]].cumsum(axis=1)[:, steps - 1], dt[:, steps]
    kinds = np.column_stack([lungs[:, :1] == RESISTANCES, lungs[:, 1:] == COMPLIANCES])[:, None, :]
    several = [2 * kinds - 0.6, np.log1p(recent_u) - 2, recent_u / 25 - 0.6, recent_u == 0]
    several += [np.arcsinh(2 * changes) / 1.5, changes / 4]
    single = [(last - 17) / 9, 2 * np.log(last.clip(1)) - 5.4, np.arcsinh(recent_u[:, :, 0] - recent_u[:, :, 1]) / 2]
    single += [800 * (dt.clip(0.026, 0.04) - 0.033), 20 * (dt - 0.04).clip(0, 0.2)]
    single += [
        np.log1p(volume) - 1.5,
        3 * volume / lungs[:, 1:] - 1,
        steps / 9 - 1.6,
        3 * (steps == 1),
        3 * (steps == 2),
    ]
    parts = [*several, *(values[..., None] for values in single)]
    parts = [np.broadcast_to(part, (*last.shape, part.shape[-1])) for part in parts]
    return torch.from_numpy(np.concatenate(parts, axis=2, dtype=np.float32))


class LearnedLung(nn.Module):
    """The change in pressure is a mixture of logistic distributions."""

    def __init__(self, features: int, setup: Setup) -> None:
        super().__init__()
        torch.manual_seed(setup.seed)
        self.hardware = Hardware.choose(setup, mixed_precision=True)
        self.embed, self.last = embedding(features, WIDTH), nn.Linear(WIDTH, 3 * COMPONENTS)
        self.memory = nn.LSTM(WIDTH, WIDTH, batch_first=True)
        self.mix = Gated(2 * WIDTH, WIDTH, dropout=0)
        self.to(self.hardware.device)

    def forward(self, x: Tensor, state: Any = None) -> tuple[Tensor, Tensor, Tensor, Any]:
        """Each component's log weight, centre and scale, and the memory."""
        with self.hardware.autocast():
            x = self.embed(x)
            remembered, state = self.memory(x, state)
            x = x + self.mix(torch.cat([remembered, x], dim=2))
        weight, centre, scale = self.last(x.float()).chunk(3, dim=2)
        return weight.log_softmax(dim=2), 2 * centre, (scale - 1.5).exp() + LEAST_SCALE, state

    @torch.no_grad()
    def sample(self, x: Tensor, state: Any, random: np.random.Generator) -> tuple[np.ndarray, Any]:
        """The change in pressure over one step."""
        *mixture, state = self(x.to(self.hardware.device), state)
        weight, centre, scale = (each[:, 0].cpu().numpy() for each in mixture)
        chosen = np.arange(len(x)), (weight + random.gumbel(size=weight.shape)).argmax(axis=1)
        return centre[chosen] + scale[chosen] * random.logistic(size=len(x)).clip(-6, 6), state

    def fit(self, x: Tensor, changes: np.ndarray, labelled: np.ndarray, allowance: Allowance) -> None:
        """Learn the labelled ones of the changes (breaths, steps) that follow the histories `x`."""
        x, change, known = (torch.as_tensor(each).float().to(self.hardware.device) for each in (x, changes, labelled))
        hidden = nn.ModuleList([self.embed, self.memory, self.mix])
        optimiser = Optimiser(self, hidden, WEIGHT_DECAY, self.hardware)
        steps = max(MOST_PASSES * len(x) // BATCH, 100)
        progress = Progress(min(steps, allowance.steps or steps), allowance.left())
        while progress.done < 1:
            batch = torch.randint(len(x), (BATCH,)).to(x.device)
            weight, centre, scale, _ = self(x[batch])
            z = (change[batch][:, :, None] - centre) / scale
            likelihood = (weight - z - 2 * functional.softplus(-z) - scale.log()).logsumexp(dim=2)
            self.zero_grad()
            optimiser.backward(-(likelihood * known[batch]).mean())
            optimiser.step(LEARNING_RATE * rate_factor("linear", progress.done))
            progress.advance()
