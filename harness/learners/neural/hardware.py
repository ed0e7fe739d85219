"""The device, and the precision to train in."""

from contextlib import AbstractContextManager
from dataclasses import dataclass

import torch

from harness.learners.base import Setup

# Rows a second through a net of width 64, on one core without bfloat16; and how much faster others are taken to be.
# Nominal, so that the size of a net does not depend on what else the machine is doing.
CORE_ROWS, BFLOAT16_GAIN, GPU_GAIN = 70_000, 1.7, 50


def choose_device(setup: Setup) -> torch.device:
    torch.set_num_threads(setup.threads)
    if setup.device == "cpu" or (setup.device == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    return torch.device("cuda")


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    dtype: torch.dtype
    threads: int
    gpu_share: float = 1.0

    @classmethod
    def choose(cls, setup: Setup, mixed_precision: bool) -> "Hardware":
        device = choose_device(setup)
        return cls(
            device, _half_precision(device) if mixed_precision else torch.float32, setup.threads, setup.gpu_share
        )

    @property
    def rows_a_second(self) -> float:
        if self.device.type == "cuda":
            return CORE_ROWS * GPU_GAIN * self.gpu_share
        return CORE_ROWS * (BFLOAT16_GAIN if self.dtype == torch.bfloat16 else 1) * self.threads**0.6

    def autocast(self) -> AbstractContextManager[object]:
        # A CUDA graph cannot hold cached casts, and no weight is used twice anyway.
        return torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32, cache_enabled=False)


def _half_precision(device: torch.device) -> torch.dtype:
    if device.type == "cuda":
        return torch.float16  # what cuDNN's LSTM runs in under autocast, whatever is asked for
    capabilities: dict[str, bool] = getattr(torch.cpu, "get_capabilities", dict)()
    if not (capabilities.get("avx512_bf16") or capabilities.get("amx_bf16")):
        return torch.float32
    try:  # some processors that report bfloat16 cannot run an LSTM's backward pass in it
        with torch.autocast("cpu", torch.bfloat16):
            torch.nn.LSTM(2, 2)(torch.ones(2, 2, 2))[0].sum().backward()
    except RuntimeError:
        return torch.float32
    return torch.bfloat16
