"""Muon: momentum that is orthogonalised before each step, for a net's hidden matrices.

torch.optim.Muon handles one matrix at a time, and always in bfloat16. For small nets on a CPU that costs more than
the net does, so this one batches the matrices of each shape, in a precision that the processor has.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

MOMENTUM = 0.9
# Each quintic maps the range of singular values that the one before leaves, from 0.006 to 1, as near to 1 as can be.
NEWTON_SCHULZ = (
    (8.0997, -22.884, 16.2799),
    (3.7948, -2.7256, 0.5043),
    (3.0316, -2.1919, 0.4481),
    (2.1131, -1.4596, 0.3752),
)


class Muon(torch.optim.Optimizer):
    def __init__(self, matrices: Sequence[nn.Parameter], lr: float, weight_decay: float, dtype: torch.dtype) -> None:
        """A convolution's filters count as one matrix, with a row for each."""
        shapes = dict.fromkeys(matrix.shape for matrix in matrices)
        groups = [{"params": [matrix for matrix in matrices if matrix.shape == shape]} for shape in shapes]
        super().__init__(groups, {"lr": lr, "weight_decay": weight_decay})
        self.dtype = dtype

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            matrices, state = group["params"], self.state[group["params"][0]]
            gradient = torch.stack([matrix.grad for matrix in matrices])
            state["momentum"] = gradient.add(state.get("momentum", 0), alpha=MOMENTUM)
            update = orthogonalise(gradient.add_(state["momentum"], alpha=MOMENTUM).flatten(2), self.dtype)
            size = 0.2 * max(update.shape[1:]) ** 0.5  # that of an AdamW step, so that one learning rate serves both
            update = gradient.copy_(update.unflatten(2, gradient.shape[2:]))
            torch._foreach_mul_(matrices, 1 - group["lr"] * group["weight_decay"])
            torch._foreach_add_(matrices, list(update), alpha=-group["lr"] * size)


def orthogonalise(matrices: Tensor, dtype: torch.dtype) -> Tensor:
    """Bring the singular values of each matrix close to one."""
    tall = matrices.shape[1] > matrices.shape[2]
    x = (matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-7)).to(dtype)
    x = x.mT if tall else x
    for linear, cubic, quintic in NEWTON_SCHULZ:
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic), x, beta=linear)
    return x.mT if tall else x
