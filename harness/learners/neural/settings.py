"""What an experiment file can set for a net. docs/nets.md says what each setting does."""

from dataclasses import dataclass, field
from typing import Any, Literal

from harness.learners.base import positive


def _at_least_zero(default: float, **bounds: float) -> Any:
    return field(default=default, metadata={"ge": 0, **bounds})


@dataclass(frozen=True)
class NetSettings:
    # The body. None follows from the data and the allowance.
    width: int | None = field(default=None, metadata={"ge": 4})
    blocks: int = positive(3)
    kernels: tuple[int, ...] = ()
    dropout: float = _at_least_zero(0.0, lt=1)
    input_dropout: float = _at_least_zero(0.0, lt=1)
    stride: int = positive(1, le=256)
    window: int = field(default=256, metadata={"ge": 4})
    lookahead: int = _at_least_zero(2)

    head: Literal["auto", "values", "classes", "grid", "bins"] = "auto"
    bins: int = field(default=128, metadata={"ge": 2, "le": 10_000})
    smoothing: float = _at_least_zero(0.75, le=100)

    loss: Literal["auto", "l1", "huber", "l2"] = "auto"
    huber_delta: float = positive(0.1)
    difference_weight: float = _at_least_zero(2.0)
    difference_steps: int = positive(1, le=4)
    cumulative_weight: float = _at_least_zero(0.0)
    variance_weight: float = _at_least_zero(0.0)

    # Augmentations, each as the chance that a sequence gets it.
    shuffle: float = _at_least_zero(0.0, le=1)
    shuffle_steps: int = positive(2)
    mask_category: float = _at_least_zero(0.0, le=1)
    mixup: float = _at_least_zero(0.0, le=1)
    cutmix: float = _at_least_zero(0.0, le=1)
    reverse: float = _at_least_zero(0.0, le=1)

    synthetic: float = _at_least_zero(0.0, lt=1)
    synthetic_passes: int = positive(4)

    optimiser: Literal["muon", "adamw"] = "muon"
    batch_size: int | None = positive(None)
    learning_rate: float | None = positive(None)
    weight_decay: float = _at_least_zero(0.1)
    schedule: Literal["linear", "cosine", "restarts", "plateau"] = "linear"
    cycles: int = positive(3, le=20)
    patience: int = positive(3)
    average: float = _at_least_zero(0.0, le=1)
    checkpoint_seconds: float = positive(30.0)
    mixed_precision: bool = True
    cuda_graphs: bool = True

    @property
    def has_auxiliary_loss(self) -> bool:
        return bool(self.difference_weight or self.cumulative_weight or self.variance_weight)

    def __post_init__(self) -> None:
        if not all(0 < size < 1000 for size in self.kernels):
            raise ValueError("kernels: each size must be from 1 to 999")


@dataclass(frozen=True)
class RecurrentSettings(NetSettings):
    residual: bool = True


@dataclass(frozen=True)
class TransformerSettings(NetSettings):
    attention_heads: int = positive(4)
