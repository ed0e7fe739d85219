"""Pools of synthetic sequences, drawn one after another as a net trains."""

import time

import numpy as np
import torch

from harness.learners.base import Allowance, Draw
from harness.learners.neural.batches import Batches
from harness.learners.neural.scaling import Scaling


class Pools:
    def __init__(
        self, draw: Draw, count: int, scaling: Scaling, device: torch.device, allowance: Allowance, seed: int
    ) -> None:
        self.draw, self.count, self.scaling, self.device = draw, count, scaling, device
        self.allowance, self.seed = allowance, seed
        self.latest: Batches | None = None
        self.number, self.seconds = 0, 0.0

    def __call__(self, number: int) -> Batches:
        # Near the end, a new pool would cost more time than is left to learn from it.
        if self.latest is None or (number != self.number and self.allowance.left() > 5 * self.seconds):
            began, self.latest, self.number = time.monotonic(), None, number
            drawn = self.draw(self.count, np.random.default_rng([self.seed, number]))
            self.latest = Batches(drawn, self.scaling, self.device, synthetic=True)
            self.seconds = time.monotonic() - began
        return self.latest
