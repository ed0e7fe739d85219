"""A transformer encoder. It has no positional encoding: convolutions in front, and the features, tell it the order."""

from torch import Tensor, nn
from torch.nn import functional

from harness.learners.neural.bodies.layers import Convolution, Gated, embedding

FRONT_SIZES = (5, 3)


class _Block(nn.Module):
    def __init__(self, width: int, heads: int, dropout: float, causal: bool) -> None:
        super().__init__()
        self.causal = causal
        self.heads, inner = heads, heads * max(width // heads, 1)
        self.ask = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * inner))
        self.answer = nn.Sequential(nn.Linear(inner, width), nn.Dropout(dropout))
        self.mix = nn.Sequential(nn.LayerNorm(width), Gated(width, width, dropout))

    def forward(self, x: Tensor, real: Tensor | None) -> Tensor:
        # Each is (batch, heads, steps, width of a head).
        query, key, value = self.ask(x).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        mask = None if real is None or self.causal else real[:, None, None, :]  # padding lies in the future
        attended = functional.scaled_dot_product_attention(query, key, value, attn_mask=mask, is_causal=self.causal)
        x = x + self.answer(attended.transpose(1, 2).flatten(2))
        return x + self.mix(x)


class Encoder(nn.Module):
    def __init__(self, features: int, width: int, blocks: int, heads: int, dropout: float, causal: bool) -> None:
        super().__init__()
        self.embed = embedding(features, width)
        self.front = nn.ModuleList(Convolution(width, width, size, causal) for size in FRONT_SIZES)
        self.blocks = nn.ModuleList(_Block(width, heads, dropout, causal) for _ in range(blocks))

    def forward(self, x: Tensor, real: Tensor | None) -> Tensor:
        x = self.embed(x)
        for convolution in self.front:
            x = x + functional.silu(convolution(x, real))
        for block in self.blocks:
            x = block(x, real)
        return x
