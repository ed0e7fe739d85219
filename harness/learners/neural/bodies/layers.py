"""Layers that several bodies use."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional


def reverse(x: Tensor, real: Tensor | None, dim: int = 1) -> Tensor:
    """Reverse each sequence within its own length. Steps are dimension `dim` of x, and sequences the other of 0, 1."""
    if real is None:
        return x.flip(dim)
    steps = real.shape[1]
    order = (real.sum(dim=1, keepdim=True) - 1 - torch.arange(steps, device=x.device)) % steps
    return x.gather(dim, order.movedim(1, dim)[:, :, None].expand_as(x))


def blank_padding(x: Tensor, real: Tensor | None) -> Tensor:
    return x if real is None else x * real[:, :, None]


class Convolution(nn.Module):
    """Over steps. It reads zeros past a sequence's end, whether the batch ends there or is padded."""

    def __init__(self, inputs: int, outputs: int, size: int, causal: bool) -> None:
        super().__init__()
        self.margins = (size - 1, 0) if causal else (size // 2, (size - 1) // 2)
        self.filters = nn.Conv1d(inputs, outputs, size)

    def forward(self, x: Tensor, real: Tensor | None) -> Tensor:
        return self.filters(functional.pad(blank_padding(x, real).mT, self.margins)).mT


class Front(nn.Module):
    """The inputs, and beside them features learned by convolutions of several sizes."""

    def __init__(self, features: int, channels: int, sizes: Sequence[int], causal: bool) -> None:
        super().__init__()
        self.branches = nn.ModuleList(Convolution(features, channels, size, causal) for size in sizes)
        self.width = features + channels * len(sizes)

    def forward(self, x: Tensor, real: Tensor | None) -> Tensor:
        if not self.branches:
            return x
        return torch.cat([x, *(functional.silu(branch(x, real)) for branch in self.branches)], dim=2)


class Gated(nn.Module):
    """A small MLP in which half of the hidden units scale the others, so that it can multiply its inputs."""

    def __init__(self, inputs: int, width: int, dropout: float) -> None:
        super().__init__()
        self.expand, self.project = nn.Linear(inputs, 2 * width), nn.Linear(width, width)
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor) -> Tensor:
        gate, value = self.expand(x).chunk(2, dim=2)
        return self.project(self.dropout(functional.silu(gate) * value))


def embedding(features: int, width: int) -> nn.Module:
    return nn.Sequential(nn.Linear(features, 2 * width), nn.SiLU(), nn.Linear(2 * width, width))
