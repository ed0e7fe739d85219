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


class Perceptron(nn.Module):
    """A body that sees one step at a time."""

    def __init__(self, features: int, width: int, blocks: int, dropout: float) -> None:
        super().__init__()
        self.embed = embedding(features, width)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(width), Gated(width, width, dropout)) for _ in range(blocks)
        )

    def forward(self, x: Tensor, real: Tensor | None) -> Tensor:
        x = self.embed(x)
        for block in self.blocks:
            x = x + block(x)
        return x


class Strided(nn.Module):
    """Runs a body on the means of several steps, which is that much cheaper. Convolutions supply the detail."""

    def __init__(self, body: nn.Module, features: int, width: int, stride: int) -> None:
        """The body takes `width // 2` features."""
        super().__init__()
        self.body, self.stride, self.embed = body, stride, nn.Linear(features, width // 2)
        self.detail = Convolution(width // 2, width // 2, 2 * (stride // 2) + 1, causal=False)
        self.widen = nn.Linear(width // 2, width)

    def forward(self, x: Tensor, real: Tensor | None) -> Tensor:
        steps, x = x.shape[1], functional.silu(self.embed(x))
        x = x + functional.silu(self.detail(x, real))
        padded = functional.pad(blank_padding(x, real), (0, 0, 0, -steps % self.stride))
        means = padded.unflatten(1, (-1, self.stride)).mean(dim=2)
        state = self.body(means, None if real is None else real[:, :: self.stride])
        spread = state[:, :, None].expand(-1, -1, self.stride, -1).flatten(1, 2)[:, :steps]
        return functional.silu(spread + self.widen(x))


def embedding(features: int, width: int) -> nn.Module:
    return nn.Sequential(nn.Linear(features, 2 * width), nn.SiLU(), nn.Linear(2 * width, width))
