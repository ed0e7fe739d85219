"""Heads say what a net's last layer means: how to score it against labels, and which prediction it stands for."""

import math

import torch
from torch import Tensor, nn

from harness.learners.neural.batches import Batch
from harness.learners.neural.losses import Distance


class Head(nn.Module):
    outputs: int

    def estimate(self, output: Tensor, batch: Batch) -> Tensor:
        """A prediction (batch, steps, targets) that has a gradient, for the auxiliary losses."""
        raise NotImplementedError

    def decode(self, output: Tensor, batch: Batch) -> Tensor:
        return self.estimate(output, batch)

    def loss(self, output: Tensor, batch: Batch, distance: Distance) -> Tensor:
        """(batch, steps, 1)"""
        return distance(self.estimate(output, batch) - batch.y).mean(dim=2, keepdim=True)


class Values(Head):
    def __init__(self, targets: int) -> None:
        super().__init__()
        self.outputs = targets

    def estimate(self, output: Tensor, batch: Batch) -> Tensor:
        return output if batch.guess is None else output + batch.guess


class Classes(Head):
    """Each target is the probability of one class, so labels may be soft."""

    def __init__(self, classes: int, cross_entropy: bool) -> None:
        super().__init__()
        self.outputs, self.cross_entropy = classes, cross_entropy

    def estimate(self, output: Tensor, batch: Batch) -> Tensor:
        return output.softmax(dim=2)

    def loss(self, output: Tensor, batch: Batch, distance: Distance) -> Tensor:
        if not self.cross_entropy:
            return super().loss(output, batch, distance)
        return -(batch.y * output.log_softmax(dim=2)).sum(dim=2, keepdim=True)


class Distribution(Head):
    """Regression as classification: for each target, a probability for each of some ascending values."""

    values: Tensor  # (targets, classes)

    def __init__(self, values: Tensor, smoothing: float, median: bool, between: bool) -> None:
        """With `between`, each value stands for a bin around it, and the median may lie anywhere in one."""
        super().__init__()
        self.register_buffer("values", values, persistent=False)
        self.outputs, self.smoothing, self.median, self.between = values.numel(), smoothing, median, between

    def estimate(self, output: Tensor, batch: Batch) -> Tensor:
        return (self._logits(output).softmax(dim=3) * self.values).sum(dim=3)

    def decode(self, output: Tensor, batch: Batch) -> Tensor:
        if not self.median:
            return self.estimate(output, batch)
        chances = self._logits(output).softmax(dim=3)
        # The part of each class that lies in the lower half; together they give the median's place.
        lower = ((0.5 - chances.cumsum(dim=3) + chances) / chances.clamp(min=1e-12)).clamp(0, 1)
        place = (lower.sum(dim=3) - 0.5).clamp(0, self.values.shape[1] - 1)
        place, gaps = place if self.between else place.round(), self.values.diff(dim=1)
        passed = (place[..., None] - torch.arange(gaps.shape[1], device=gaps.device)).clamp(0, 1)
        return self.values[:, 0] + (passed * gaps).sum(dim=3)

    def loss(self, output: Tensor, batch: Batch, distance: Distance) -> Tensor:
        classes, y = self.values.shape[1], batch.y.flatten(0, 1).T.contiguous()  # (targets, rows)
        above = torch.searchsorted(self.values, y).clamp(1, classes - 1)
        low, high = self.values.gather(1, above - 1), self.values.gather(1, above)
        place = (above - 1 + ((y - low) / (high - low).clamp(min=1e-12)).clamp(0, 1)).T.reshape(*batch.y.shape, 1)
        # A label is shared among the classes around it, which tells the net that they are in order.
        reach = math.ceil(3 * self.smoothing) + 1
        near = place.long() + torch.arange(1 - reach, reach + 1, device=y.device)
        away = torch.where((near >= 0) & (near < classes), (near - place).abs(), torch.inf)
        label = (-0.5 * (away / self.smoothing) ** 2).softmax(dim=3) if self.smoothing else (1 - away).clamp(min=0)
        chances = self._logits(output).log_softmax(dim=3).gather(3, near.clamp(0, classes - 1))
        return -(label * chances).sum(dim=3).mean(dim=2, keepdim=True)

    def _logits(self, output: Tensor) -> Tensor:
        return output.unflatten(2, self.values.shape)
