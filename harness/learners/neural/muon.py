"""Muon: momentum that is orthogonalised before each step, for a net's hidden matrices.

torch.optim.Muon handles one matrix at a time, and always in bfloat16. For small nets on a CPU that costs more than
the net does, so this one batches the matrices of each shape, in a precision that the processor has.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

MOMENTUM = 0.9
NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)


class Muon(torch.optim.Optimizer):
    def __init__(self, matrices: Sequence[nn.Parameter], lr: float, weight_decay: float, dtype: torch.dtype) -> None:
        shapes = dict.fromkeys(matrix.shape for matrix in matrices)
        groups = [{"params": [matrix for matrix in matrices if matrix.shape == shape]} for shape in shapes]
        super().__init__(groups, {"lr": lr, "weight_decay": weight_decay, "momentum": 0.0})
        self.dtype = dtype

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            matrices = group["params"]
            gradient = torch.stack([matrix.grad for matrix in matrices])
            group["momentum"] = MOMENTUM * group["momentum"] + gradient
            update = orthogonalise((gradient + MOMENTUM * group["momentum"]).to(self.dtype)).float()
            size = 0.2 * max(update.shape[1:]) ** 0.5  # that of an AdamW step, so that one learning rate serves both
            torch._foreach_mul_(matrices, 1 - group["lr"] * group["weight_decay"])
            torch._foreach_add_(matrices, list(update), alpha=-group["lr"] * size)


def orthogonalise(matrices: Tensor) -> Tensor:
    """Bring the singular values of each matrix close to one."""
    tall = matrices.shape[1] > matrices.shape[2]
    x = matrices.mT if tall else matrices
    x = x / (x.norm(dim=(1, 2), keepdim=True) + 1e-7)
    linear, cubic, quintic = NEWTON_SCHULZ
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic), x, beta=linear)
    return x.mT if tall else x
