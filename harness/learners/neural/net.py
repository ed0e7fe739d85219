"""A whole net: an optional front of convolutions, a body and a head. And the files that it is saved as."""

import io
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from harness.files import read_json, write_json
from harness.learners.base import Examples, Setup
from harness.learners.neural import heads
from harness.learners.neural.batches import Batch
from harness.learners.neural.bodies import layers, recurrent, transformer, unet
from harness.learners.neural.scaling import Scaling
from harness.learners.neural.settings import NetSettings


@dataclass(frozen=True)
class Blueprint:
    """What shapes a net beyond its settings."""

    scaling: Scaling
    inputs: int
    width: int
    head: str
    values: list[list[float]]  # for a grid or bins: each target's, scaled
    prior: list[float] = field(default_factory=list)  # for events: how common each class is, which the net starts from


def choose_head(settings: NetSettings, setup: Setup) -> str:
    if settings.head != "auto":
        return settings.head
    return "classes" if setup.probabilities else "values"


def head_values(train: Examples, scaling: Scaling, settings: NetSettings, setup: Setup) -> list[list[float]]:
    if settings.head == "grid" and setup.grid:
        values = setup.grid.values[:, None]
    elif settings.head == "bins":  # of equal counts, so that outliers take up few of them
        values = np.quantile(train.target[train.scored], np.linspace(0, 1, settings.bins), axis=0)
    else:
        return []
    return scaling.targets(values).T.tolist()


class Net(nn.Module):
    def __init__(self, body: str, blueprint: Blueprint, settings: NetSettings, setup: Setup) -> None:
        super().__init__()
        self.blueprint, self.causal = blueprint, setup.causal
        self.front = layers.Front(blueprint.inputs, blueprint.width // 4, settings.kernels, setup.causal)
        self.blind = nn.Dropout(settings.input_dropout)
        features, width, self.stride = self.front.width, blueprint.width, settings.stride
        self.body = _body(body, features if self.stride == 1 else width // 2, width, settings, setup.causal)
        if self.stride > 1:
            self.body = layers.Strided(self.body, features, width, self.stride)
        self.head = _head(blueprint, settings, setup)
        self.last = nn.Linear(blueprint.width, self.head.outputs)
        if blueprint.prior:
            self.last.bias.data = torch.tensor(blueprint.prior).log()

    def forward(self, batch: Batch) -> Tensor:
        # An input is dropped for a whole window, or its neighbours would give it away.
        x = batch.x * self.blind(torch.ones_like(batch.x[:, :1])) if self.training and self.blind.p else batch.x
        state = self.body(self.front(x, batch.real), batch.real)
        if not isinstance(self.head, heads.Values):
            return self.last(state).float()
        with torch.autocast(state.device.type, enabled=False):  # 16 bits are too coarse for a value
            return self.last(state.float())

    def save(self, folder: Path) -> None:
        weights = {name: weight.cpu().clone() for name, weight in self.state_dict().items()}
        (folder / "weights.pt").write_bytes(to_bytes(weights))
        write_json(folder / "net.json", asdict(self.blueprint))

    @classmethod
    def load(cls, body: str, folder: Path, settings: NetSettings, setup: Setup) -> "Net":
        saved = read_json(folder / "net.json")
        net = cls(body, Blueprint(**saved | {"scaling": Scaling(**saved["scaling"])}), settings, setup)
        net.load_state_dict(from_bytes((folder / "weights.pt").read_bytes()))
        return net


def to_bytes(state: dict[str, Any]) -> bytes:
    """For Python to write, so that a full disk is an OSError."""
    buffer = io.BytesIO()
    torch.save(state, buffer)
    return buffer.getvalue()


def from_bytes(data: bytes) -> dict[str, Any]:
    return torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)


def _body(name: str, features: int, width: int, settings: Any, causal: bool) -> nn.Module:
    if name == "transformer":
        return transformer.Encoder(features, width, settings.blocks, settings.attention_heads, settings.dropout, causal)
    if name == "mlp":
        return layers.Perceptron(features, width, settings.blocks, settings.dropout)
    if name == "unet":
        return unet.UNet(features, width, settings.blocks, settings.dropout, causal)
    stack = recurrent.Residual if settings.residual else recurrent.Plain
    return stack(name, features, width, settings.blocks, settings.dropout, causal)


def _head(blueprint: Blueprint, settings: NetSettings, setup: Setup) -> heads.Head:
    targets = len(blueprint.scaling.target_centre)
    if blueprint.head == "values":
        return heads.Values(targets)
    if blueprint.head == "classes":
        return heads.Classes(targets, cross_entropy=settings.loss == "auto" and setup.loss == "log")
    median = settings.loss != "l2" and (settings.loss != "auto" or setup.loss == "l1")
    smoothing = settings.smoothing if median else 0  # among uneven bins it would move the mean
    return heads.Distribution(torch.tensor(blueprint.values), smoothing, median, blueprint.head == "bins")
