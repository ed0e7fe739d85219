"""Choosing the device, and the precision to train in."""

import torch

from harness.learners.base import Setup


def prepare(setup: Setup) -> torch.device:
    torch.set_num_threads(setup.threads)
    if setup.device == "cpu" or (setup.device == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    return torch.device("cuda")


def training_dtype(device: torch.device) -> torch.dtype:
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
