"""A U-Net over steps. Each level halves them, and so doubles how far the net sees."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from harness.learners.neural.bodies.layers import Convolution, blank_padding, embedding

SIZE = 3


class _Stage(nn.Module):
    def __init__(self, inputs: int, width: int, dropout: float, causal: bool) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(inputs)  # of each step alone: statistics over steps would see the padding
        self.first, self.second = Convolution(inputs, width, SIZE, causal), Convolution(width, width, SIZE, causal)
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor, real: Tensor | None) -> Tensor:
        return self.second(self.dropout(functional.silu(self.first(self.norm(x), real))), real)


def _halve(x: Tensor, real: Tensor | None, causal: bool) -> tuple[Tensor, Tensor | None]:
    """The mean of each two steps. An odd last step is paired with zeros."""
    if causal:  # each even step is paired with the one before it
        return (x + functional.pad(x, (0, 0, 1, -1)))[:, ::2] / 2, None
    x = functional.pad(blank_padding(x, real), (0, 0, 0, x.shape[1] % 2))
    return x.unflatten(1, (-1, 2)).mean(dim=2), None if real is None else real[:, ::2]


class UNet(nn.Module):
    def __init__(self, features: int, width: int, levels: int, dropout: float, causal: bool) -> None:
        super().__init__()
        self.causal = causal
        self.embed = embedding(features, width)
        self.down = nn.ModuleList(_Stage(width, width, dropout, causal) for _ in range(levels))
        self.bottom = _Stage(width, width, dropout, causal)
        self.up = nn.ModuleList(_Stage(2 * width, width, dropout, causal) for _ in range(levels))

    def forward(self, x: Tensor, real: Tensor | None) -> Tensor:
        x, skips = self.embed(x), []
        for stage in self.down:
            x = x + stage(x, real)
            skips.append((x, real))
            x, real = _halve(x, real, self.causal)
        x = x + self.bottom(x, real)
        for stage in self.up:
            skip, real = skips.pop()
            doubled = x[:, :, None].expand(-1, -1, 2, -1).flatten(1, 2)[:, : skip.shape[1]]
            x = skip + stage(torch.cat([skip, doubled], dim=2), real)
        return x
