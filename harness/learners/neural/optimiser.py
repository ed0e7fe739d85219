"""From a loss to new weights: loss scaling, clipping, and Muon beside a fused AdamW."""

from typing import Any

import torch
import torch._dynamo  # every optimiser imports it, which takes a second: here a worker pays that once for all jobs
from torch import Tensor, nn

from harness.learners.neural.hardware import Hardware
from harness.learners.neural.muon import Muon


class Optimiser:
    def __init__(self, net: nn.Module, hidden: nn.Module | None, weight_decay: float, hardware: Hardware) -> None:
        """Muon takes the matrices of `hidden`, a part of the net, and AdamW all other weights."""
        self.weights = list(net.parameters())
        matrices = [weight for weight in hidden.parameters() if weight.ndim > 1] if hidden else []
        rest = [weight for weight in self.weights if not any(weight is matrix for matrix in matrices)]
        adam = torch.optim.AdamW(rest, 0.0, (0.9, 0.99), weight_decay=weight_decay, fused=True)
        self.parts = [adam, Muon(matrices, 0.0, weight_decay, hardware.dtype)] if matrices else [adam]
        self.scaler = torch.amp.GradScaler(hardware.device.type, 1024.0, enabled=hardware.dtype == torch.float16)

    def backward(self, loss: Tensor) -> None:
        self.scaler.scale(loss).backward()

    def step(self, rate: float) -> None:
        for part in self.parts:
            self.scaler.unscale_(part)
        self.scaler.update()
        # Gradients overflow now and then in 16 bits. The scaler has then lowered its scale, and the step is skipped.
        if torch.nn.utils.clip_grad_norm_(self.weights, 1.0, foreach=True).isfinite():
            for part in self.parts:
                for group in part.param_groups:
                    group["lr"] = rate
                part.step()

    def state(self) -> list[dict[str, Any]]:
        return [part.state_dict() for part in self.parts]

    def restore(self, states: list[dict[str, Any]]) -> None:
        for part, state in zip(self.parts, states, strict=True):
            part.load_state_dict(state)
