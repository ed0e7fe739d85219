"""Stacks of LSTMs or GRUs, which read both ways unless causal. Inside them steps come first, as the kernels want."""

import torch
from torch import Tensor, nn

from harness.learners.neural.bodies.layers import Gated, embedding, reverse


class Recurrence(nn.Module):
    def __init__(self, cell: str, inputs: int, hidden: int, causal: bool) -> None:
        """It has `hidden` units each way, or twice as many forwards."""
        super().__init__()
        kind = nn.LSTM if cell == "lstm" else nn.GRU
        self.layer = kind(inputs, 2 * hidden) if causal else kind(inputs, hidden, bidirectional=True)

    def forward(self, x: Tensor, real: Tensor | None) -> Tensor:
        if real is None or not self.layer.bidirectional:
            return self.layer(x)[0]
        # One direction at a time, since packed sequences lose the fast CPU kernels and cannot be captured in a graph.
        weights = list(self.layer.parameters())
        future = reverse(self._one_way(reverse(x, real, dim=0), weights[4:]), real, dim=0)
        return torch.cat([self._one_way(x, weights[:4]), future], dim=2)

    def _one_way(self, x: Tensor, weights: list[nn.Parameter]) -> Tensor:
        state = x.new_zeros(1, x.shape[1], self.layer.hidden_size)
        options = (tuple(weights), True, 1, 0.0, self.training, False, False)  # with biases, one layer, one way
        if isinstance(self.layer, nn.LSTM):
            return torch.lstm(x, (state, state), *options)[0]
        return torch.gru(x, state, *options)[0]


class Plain(nn.Module):
    """Layer upon layer, with `width` units in each direction."""

    def __init__(self, cell: str, features: int, width: int, blocks: int, dropout: float, causal: bool) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            Recurrence(cell, 2 * width if depth else features, width, causal) for depth in range(blocks)
        )
        self.dropout = nn.Dropout(dropout)
        self.outlet = nn.Sequential(nn.Linear(2 * width, width), nn.SELU())

    def forward(self, x: Tensor, real: Tensor | None) -> Tensor:
        x = x.transpose(0, 1).contiguous()
        for layer in self.layers:
            x = self.dropout(layer(x, real))
        return self.outlet(x).transpose(0, 1)


class _Block(nn.Module):
    def __init__(self, cell: str, width: int, dropout: float, causal: bool) -> None:
        super().__init__()
        # Half the width each way: the recurrence is the slow part, and twice the steps are worth more.
        hidden = width // 2
        self.recurrence, self.norm = Recurrence(cell, width, hidden, causal), nn.LayerNorm(2 * hidden)
        self.mix = Gated(2 * hidden + width, width, dropout)

    def forward(self, x: Tensor, real: Tensor | None) -> Tensor:
        return x + self.mix(torch.cat([self.norm(self.recurrence(x, real)), x], dim=2))


class Residual(nn.Module):
    def __init__(self, cell: str, features: int, width: int, blocks: int, dropout: float, causal: bool) -> None:
        super().__init__()
        self.embed = embedding(features, width)
        self.blocks = nn.ModuleList(_Block(cell, width, dropout, causal) for _ in range(blocks))

    def forward(self, x: Tensor, real: Tensor | None) -> Tensor:
        x = self.embed(x.transpose(0, 1).contiguous())
        for block in self.blocks:
            x = block(x, real)
        return x.transpose(0, 1)
