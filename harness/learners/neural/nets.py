"""The networks. Padding lies after a sequence's last step, and never changes a prediction."""

import torch
from torch import Tensor, nn


def reverse(x: Tensor, lengths: Tensor | None) -> Tensor:
    """Reverse each sequence of x (batch, steps, width) within its own length; None means no padding."""
    if lengths is None:
        return x.flip(1)
    steps = torch.arange(x.shape[1], device=x.device)
    order = (lengths[:, None] - 1 - steps) % x.shape[1]
    return x.gather(1, order[:, :, None].expand_as(x))


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        # Two one-way LSTMs, since packed sequences would lose the fast CPU kernels.
        self.forwards = nn.LSTM(width, width, batch_first=True)
        self.backwards = nn.LSTM(width, width, batch_first=True)
        self.mix = nn.Sequential(
            nn.LayerNorm(2 * width), nn.Linear(2 * width, 2 * width), nn.SiLU(), nn.Linear(2 * width, width)
        )

    def forward(self, x: Tensor, lengths: Tensor | None) -> Tensor:
        future = reverse(self.backwards(reverse(x, lengths))[0], lengths)
        return x + self.mix(torch.cat([self.forwards(x)[0], future], dim=2))


class ResidualLstm(nn.Module):
    def __init__(self, features: int, targets: int, width: int, blocks: int) -> None:
        super().__init__()
        self.inlet = nn.Linear(features, width)
        self.embed = nn.Sequential(nn.SiLU(), nn.Linear(width, width))
        self.blocks = nn.ModuleList(Block(width) for _ in range(blocks))
        self.head = nn.Linear(width, targets)

    def hidden_matrices(self) -> list[nn.Parameter]:
        return [weight for part in (self.embed, self.blocks) for weight in part.parameters() if weight.ndim == 2]

    def forward(self, x: Tensor, lengths: Tensor | None) -> Tensor:
        x = self.embed(self.inlet(x))
        for block in self.blocks:
            x = block(x, lengths)
        with torch.autocast(x.device.type, enabled=False):  # 16 bits are too coarse for the output
            return self.head(x.float())
