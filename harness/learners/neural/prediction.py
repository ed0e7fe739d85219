"""Predicting with a net, always in 32 bits. The windows of a long sequence overlap, and are stitched."""

import time
from pathlib import Path

import numpy as np
import torch

from harness.learners.base import Examples, Setup
from harness.learners.neural.batches import Batches
from harness.learners.neural.hardware import choose_device
from harness.learners.neural.net import Net
from harness.learners.neural.settings import NetSettings
from harness.learners.neural.windows import Windows
from harness.metrics import LOG_LOSS, Loss, mean_loss

BATCH_ROWS = {"cpu": 4096, "cuda": 65_536}
SAMPLE_ROWS = 20_000
SECONDS_TO_SCALE = 1.5e-8  # one input value, from the matrix on disk to the device


def predict_saved(body: str, data: Examples, settings: NetSettings, setup: Setup, model: Path) -> np.ndarray:
    device = choose_device(setup)
    net = Net.load(body, model, settings, setup).to(device)
    batches, scaling = Batches(data, net.blueprint.scaling, device), net.blueprint.scaling
    return scaling.restore(predict(net, batches, overlapping(net, batches, settings.window))[batches.scored])


def overlapping(net: Net, batches: Batches, window: int) -> Windows:
    if not net.causal:
        return batches.windows(window, window // 2)
    windows = Windows.marching(batches.offsets, window, window // 2)
    # The window before a short one holds all of its rows, with a longer past.
    opening = windows.starts == batches.offsets[windows.sequences]
    return windows[(windows.lengths > window // 2) | opening].with_any(batches.scored)


def predict(net: Net, batches: Batches, windows: Windows) -> np.ndarray:
    """Scaled, for every row of `batches`; zero where no window reaches."""
    total = np.zeros((len(batches.scored), len(net.blueprint.scaling.target_centre)))
    weights = np.zeros(len(total))
    windows, batch_rows = windows[np.argsort(-windows.lengths, kind="stable")], _batch_rows(net, batches)
    while len(windows):
        steps = int(windows.lengths[0])
        part = windows[: max(batch_rows // steps, 1)]
        try:
            values = _decode(net, batches, part, steps)
        except torch.OutOfMemoryError:
            if len(part) == 1:
                raise
            batch_rows = len(part) // 2 * steps
            continue
        rows, real = part.rows(steps)
        if net.causal:  # a row's prediction is that of the window in which it has the longest past
            rows, values, past = rows[real], values[real], np.nonzero(real)[1] + 1
            np.maximum.at(weights, rows, past)
            longest = past == weights[rows]
            total[rows[longest]] = values[longest] * past[longest, None]
        else:  # a window counts most in its middle, where the net sees furthest both ways
            taper = np.minimum(np.arange(1, steps + 1), part.lengths[:, None] - np.arange(steps))[real]
            rows, values = rows[real], values[real] * taper[:, None]
            for column in range(total.shape[1]):  # NumPy is quick at this in one dimension only
                np.add.at(total[:, column], rows, values[:, column].astype(np.float64))
            np.add.at(weights, rows, taper.astype(np.float64))
        windows = windows[len(part) :]
    return total / np.maximum(weights, 1)[:, None]


def sample_loss(net: Net, batches: Batches, window: int, loss: Loss) -> float:
    """In scaled units, on the same few windows each time."""
    windows = batches.windows(window, window)
    sample = windows[:: 1 + windows.lengths.sum() // SAMPLE_ROWS]
    rows, real = sample.rows(window)
    rows = rows[real & batches.scored[rows]]
    guess, truth, weight = (
        predict(net, batches, sample)[rows],
        *(each[rows].cpu().numpy() for each in batches.columns[1:]),
    )
    if loss == "log":
        return LOG_LOSS.measure(truth, guess, weight[:, 0])
    return float(mean_loss(loss, guess - truth, 0, weight[:, 0]).mean())


def seconds_a_scored_row(net: Net, batches: Batches, window: int) -> float:
    """To prepare and predict sequences like these, from one full batch of them."""
    windows = overlapping(net, batches, window)
    sample = windows[np.arange(int(_batch_rows(net, batches) / windows.lengths.mean()) + 1) % len(windows)]
    predict(net, batches, sample[:1])  # the first call also loads kernels

    def seconds(part: Windows) -> float:
        began = time.monotonic()
        predict(net, batches, part)
        return time.monotonic() - began

    whole = seconds(sample)
    own = max(
        whole - seconds(sample[:0]), whole / 4
    )  # a call also fills an array for all rows, however few it is given
    a_row = own / sample.lengths.sum() + SECONDS_TO_SCALE * batches.inputs
    return float(a_row * windows.lengths.sum() / batches.scored.sum())


def _batch_rows(net: Net, batches: Batches) -> int:
    return BATCH_ROWS[batches.device.type] * min(2 * net.stride - 1, 32)


@torch.no_grad()
def _decode(net: Net, batches: Batches, windows: Windows, steps: int) -> np.ndarray:
    batch = batches.take(windows, steps, padded=bool(windows.lengths.min() < steps))
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):  # or a GPU would round where a CPU does not
        return net.head.decode(net.eval()(batch), batch).cpu().numpy()
