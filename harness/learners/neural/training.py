"""Training a net against the clock, and predicting with it."""

import io
import math
import time
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch
import torch._dynamo  # every optimiser imports it, which takes a second: here a worker pays that once for all jobs
from torch import Tensor

from harness.files import read_json, write_json
from harness.learners.base import Allowance, Examples, OutOfTime, Output, Setup
from harness.learners.neural import hardware
from harness.learners.neural.batches import Batch, Batches, Scaling
from harness.learners.neural.lstm import Lstm
from harness.learners.neural.muon import Muon
from harness.learners.neural.nets import ResidualLstm
from harness.metrics import Loss

WARM_UP = 0.03  # of the training
PREDICT_ROWS = 4096  # in a batch
CURVE_POINTS = 50


def fit(train: Examples, settings: Lstm.Settings, setup: Setup, allowance: Allowance, output: Output) -> None:
    began = time.monotonic()
    device = hardware.prepare(setup)
    dtype = hardware.training_dtype(device)
    torch.manual_seed(setup.seed)
    random = np.random.default_rng(setup.seed)
    train = train.take(train.has_scored_rows())
    scaling = Scaling.fit(train)
    batches = Batches(train, scaling, device)
    net = _net(batches, scaling, settings).to(device)

    matrices = net.hidden_matrices()
    rest = [weight for weight in net.parameters() if not any(weight is matrix for matrix in matrices)]
    optimisers = [
        Muon(matrices, settings.learning_rate, settings.weight_decay, dtype if device.type == "cpu" else torch.float32),
        torch.optim.AdamW(rest, settings.learning_rate, (0.9, 0.99), weight_decay=settings.weight_decay, fused=True),
    ]
    scaler = torch.amp.GradScaler(device.type, enabled=dtype == torch.float16)
    share_to_predict = allowance.predict_rows / train.scored.sum()
    allowance.reserve = 0.1 + share_to_predict * (time.monotonic() - began + 1.3 * _seconds_to_predict(net, batches))

    began, seconds = time.monotonic(), allowance.left()
    if seconds <= 0:
        raise OutOfTime("Predicting alone would take all of the allowance.")
    losses: list[Tensor] = []
    recorded = 0
    for step, sequences in enumerate(_shuffled(len(batches), settings.batch_size, random)):
        # The schedule follows the clock, so that it has annealed just as the allowance ends.
        done = step / allowance.steps if allowance.steps else (time.monotonic() - began) / seconds
        if losses and (done >= 1 or done * CURVE_POINTS > recorded):
            output.record("train_loss", step, float(torch.stack(losses).mean()))
            losses, recorded = [], recorded + 1
        if done >= 1:
            break
        rate = settings.learning_rate * min(done / WARM_UP + 0.01, 1) * (1 - done)

        batch = batches.take(sequences, random)
        with torch.autocast(device.type, dtype, enabled=dtype != torch.float32):
            prediction = batch.guess + net(batch.x, batch.lengths)  # (batch, steps, targets)
        loss = _loss(prediction, batch, setup.loss, settings.difference_weight)
        net.zero_grad()
        scaler.scale(loss).backward()
        for optimiser in optimisers:
            scaler.unscale_(optimiser)
        torch.nn.utils.clip_grad_norm_(net.parameters(), 1.0, foreach=True)
        for optimiser in optimisers:
            for group in optimiser.param_groups:
                group["lr"] = rate
            scaler.step(optimiser)
        scaler.update()
        losses.append(loss.detach())

    print(f"{step} steps on {device.type} in {dtype}")
    weights = io.BytesIO()  # written by Python, so that a full disk is an OSError
    torch.save(net.cpu().state_dict(), weights)
    (output.model / "weights.pt").write_bytes(weights.getvalue())
    write_json(output.model / "scaling.json", asdict(scaling))


def predict(data: Examples, settings: Lstm.Settings, setup: Setup, model: Path) -> np.ndarray:
    device = hardware.prepare(setup)
    scaling = Scaling(**read_json(model / "scaling.json"))
    batches = Batches(data, scaling, device)
    net = _net(batches, scaling, settings)
    net.load_state_dict(torch.load(model / "weights.pt", map_location="cpu", weights_only=True))
    scaled = _predict(net.to(device), batches, np.arange(len(batches)))[batches.scored[:, 0].bool().cpu().numpy()]
    return scaled * scaling.target_spread + scaling.target_centre


def _net(batches: Batches, scaling: Scaling, settings: Lstm.Settings) -> ResidualLstm:
    return ResidualLstm(batches.inputs, len(scaling.target_centre), settings.width, settings.blocks)


def _loss(prediction: Tensor, batch: Batch, loss: Loss, difference_weight: float) -> Tensor:
    """The scored loss, plus the same on the change from step to step, which teaches the net a sequence's shape."""
    size = torch.abs if loss == "l1" else torch.square
    error, pair_weight = prediction - batch.y, (batch.weight[:, 1:] * batch.weight[:, :-1]).sqrt()
    total = (size(error) * batch.weight).sum() + difference_weight * (size(error.diff(dim=1)) * pair_weight).sum()
    return total / (batch.weight.sum().clamp(min=1) * error.shape[2])


def _shuffled(count: int, batch_size: int, random: np.random.Generator) -> Iterator[np.ndarray]:
    size = min(batch_size, count)
    while True:
        yield from random.permutation(count)[: count - count % size].reshape(-1, size)


@torch.no_grad()
def _predict(net: ResidualLstm, batches: Batches, sequences: np.ndarray) -> np.ndarray:
    """In float32 on any device, with sequences of similar length batched together."""
    prediction = np.zeros((len(batches.x), net.head.out_features), dtype=np.float32)
    ordered = sequences[np.argsort(batches.lengths[sequences], kind="stable")]
    batch_numbers = np.cumsum(batches.lengths[ordered]) // PREDICT_ROWS
    for part in np.split(ordered, np.flatnonzero(np.diff(batch_numbers)) + 1):
        batch, (rows, real) = batches.take(part), batches.rows(part)
        prediction[rows[real]] = (batch.guess + net(batch.x, batch.lengths)).cpu().numpy()[real]
    return prediction


def _seconds_to_predict(net: ResidualLstm, batches: Batches) -> float:
    """For all these sequences, from a sample of them."""
    sample = np.arange(min(len(batches), math.ceil(PREDICT_ROWS / batches.lengths.mean())))
    _predict(net, batches, sample[:1])  # the first call also loads kernels
    began = time.monotonic()
    _predict(net, batches, sample)
    return (time.monotonic() - began) * batches.lengths.sum() / batches.lengths[sample].sum()
