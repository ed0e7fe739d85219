"""Training a net against the clock, or for a number of steps."""

import math
import time
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from harness.learners.base import Allowance, Examples, OutOfTime, Output, Setup
from harness.learners.neural import losses, prediction
from harness.learners.neural.augmentation import Augmentation
from harness.learners.neural.batches import Batch, Batches
from harness.learners.neural.feed import Feed, Stream
from harness.learners.neural.gradients import Gradients
from harness.learners.neural.hardware import Hardware
from harness.learners.neural.net import Blueprint, Net, choose_head, from_bytes, head_values, to_bytes
from harness.learners.neural.optimiser import Optimiser
from harness.learners.neural.pools import Pools
from harness.learners.neural.scaling import Scaling
from harness.learners.neural.schedules import Plateau, Progress, rate_factor
from harness.learners.neural.settings import NetSettings
from harness.learners.neural.sizing import Size
from harness.learners.neural.windows import Windows

REVIEWS = 50  # points on the learning curve, and chances for `plateau` to act
# The first timing is cold, and an error in it is multiplied by the rows of a large test set.
RETIMED_AT, WORTH_RETIMING = (2, 5, 10, 20), 2.0  # reviews, and seconds
SYNTHESISER_SHARE = 0.15  # of the time, at most, to fit it
LEAST_FILL = 0.6  # of a batch that is padded to one shape; with less, a CUDA graph costs more than it saves


class Training:
    def __init__(
        self, body: str, train: Examples, settings: NetSettings, setup: Setup, allowance: Allowance, output: Output
    ) -> None:
        self.settings, self.setup, self.allowance, self.output = settings, setup, allowance, output
        self.hardware = hardware = Hardware.choose(setup, settings.mixed_precision)
        self.saved = from_bytes(data) if (data := output.checkpoints.load()) else None
        train, aside = train.take(train.has_scored_rows()), None
        if settings.schedule == "plateau":
            train, aside = train.split(setup.seed)

        head = choose_head(settings, setup)
        scaling = Scaling.fit(train, settings.lookahead, scale_targets=head != "classes")
        batches = Batches(train, scaling, hardware.device, compact=settings.mixed_precision)
        self.check = Batches(aside, scaling, hardware.device) if aside else None
        lengths = Windows.covering(batches.offsets, settings.window, settings.window, None).lengths
        self.size = Size.choose(settings, allowance, hardware, lengths, int(train.scored.sum()) // train.cut_count)
        if self.saved:
            self.size = Size(**self.saved["size"])

        torch.manual_seed(setup.seed)
        values = head_values(train, scaling, settings, setup)
        prior = (train.target[train.scored].mean(axis=0) + 1e-6).tolist() if setup.events else []
        self.net = Net(body, Blueprint(scaling, batches.inputs, self.size.width, head, values, prior), settings, setup)
        self.net.to(hardware.device)
        hidden = self.net.body if settings.optimiser == "muon" else None
        self.optimiser = Optimiser(self.net, hidden, settings.weight_decay, hardware)
        self.distance = losses.choose_distance(settings, setup.loss)
        self.plateau = Plateau(settings.patience)
        self.kept: list[Tensor] = []  # the weights to end with, if not the last: their average, or the best so far
        self.averaged = 0
        self.batches, self.timings, self.reserved = batches, list[float](), 0.0
        if not allowance.steps:
            self._reserve()

        graph = hardware.device.type == "cuda" and settings.cuda_graphs and lengths.mean() >= LEAST_FILL * lengths.max()
        self.gradients = Gradients(self.net, self._backward, graph)
        streams = [Stream(lambda _: batches, 1, 1 - self.size.synthetic), *self._synthetic(train)]
        self.feed = Feed(streams, Augmentation(settings, train, batches.inputs), int(lengths.max()), graph, setup.seed)

    def run(self) -> None:
        settings, progress = self.settings, self._start()
        recent: list[Tensor] = []
        checkpointed = time.monotonic()
        while progress.done < 1:
            factor = rate_factor(settings.schedule, progress.done, settings.cycles) * self.plateau.factor
            recent.append(self._step(progress.step, self.size.learning_rate * factor))
            reviews = int(progress.done * REVIEWS)
            progress.advance()
            if settings.average and progress.done >= 1 - settings.average:
                self.averaged += 1
                self._keep(1 / self.averaged)
            if int(progress.done * REVIEWS) > reviews:
                self._review(progress.step, recent)
                recent = []
                if reviews in RETIMED_AT and self.reserved > WORTH_RETIMING:
                    progress.seconds -= self._reserve()
            due = time.monotonic() - checkpointed >= settings.checkpoint_seconds
            # The last one lets a job with several nets pass over those that are done.
            if due or (progress.done >= 1 and self.output.checkpoints.is_part):
                self.output.checkpoints.save(to_bytes(self._state(progress)))
                checkpointed = time.monotonic()

        print(f"{progress.step} steps on {self.hardware.device.type} in {self.hardware.dtype}, with {self.size}")
        for weight, kept in zip(self.optimiser.weights, self.kept, strict=False):
            weight.data.copy_(kept)
        self.gradients.release()
        self.net.save(self.output.model)

    def _reserve(self) -> float:
        """Keep the time that predicting will take. Returns how much more that is than was kept so far."""
        self.timings.append(prediction.seconds_a_scored_row(self.net, self.batches, self.settings.window))
        added = 0.15 + 1.3 * float(np.median(self.timings)) * self.allowance.predict_rows - self.reserved
        self.reserved += added
        self.allowance.reserve += added
        return added

    def _step(self, step: int, rate: float) -> Tensor:
        while True:
            try:
                loss = self.gradients(self.feed.batch(step, self.size.batch))
                self.optimiser.step(rate)
                return loss
            except torch.OutOfMemoryError:
                if self.size.batch == 1:
                    raise
            # Out here, the exception no longer holds on to the failed pass's memory.
            self.gradients.release()
            self.size = replace(self.size, batch=self.size.batch // 2)
            print(f"Out of GPU memory: going on with batches of {self.size.batch}.")

    def _backward(self, batch: Batch) -> Tensor:
        head = self.net.train().head
        with self.hardware.autocast():
            output = self.net(batch)  # (batch, steps, outputs)
        total = (head.loss(output, batch, self.distance) * batch.weight).sum()
        if self.settings.has_auxiliary_loss:
            estimate = head.estimate(output, batch)
            total = total + losses.auxiliary(estimate, batch.y, batch.weight, self.distance, self.settings)
        loss = total / batch.weight.sum().clamp(min=1)
        self.optimiser.backward(loss)
        return loss.detach()

    def _review(self, step: int, recent: list[Tensor]) -> None:
        self.output.record("train_loss", step, float(torch.stack(recent).mean()))
        if self.check:
            loss = prediction.sample_loss(self.net, self.check, self.settings.window, self.setup.loss)
            self.output.record("check_loss", step, loss)
            if self.plateau.is_best(loss) and not self.settings.average:
                self._keep(1)

    def _keep(self, share: float) -> None:
        """Move the kept weights this share of the way to the present ones."""
        weights = [weight.detach() for weight in self.optimiser.weights]
        self.kept = self.kept or [weight.clone() for weight in weights]
        torch._foreach_lerp_(self.kept, weights, share)

    def _synthetic(self, train: Examples) -> list[Stream]:
        if not (self.size.synthetic and self.setup.synthesiser):
            return []
        with self.allowance.part(SYNTHESISER_SHARE, 0) as part:
            draw = self.setup.synthesiser(train, part, self.setup, self.output.checkpoints.of("synthesiser"))
        count = math.ceil(self.size.pool_rows / np.diff(train.offsets).mean())
        pools = Pools(draw, count, self.net.blueprint.scaling, self.hardware.device, self.allowance, self.setup.seed)
        return [Stream(pools, self.settings.synthetic_passes, self.size.synthetic)]

    def _start(self) -> Progress:
        """From the checkpoint, if there is one. What is left of its schedule then fills the time that is left."""
        if not (saved := self.saved):
            self.feed.fill()
            if self.allowance.left() <= 0:
                raise OutOfTime("Preparing and predicting alone would take all of the allowance.")
            return Progress(self.allowance.steps, self.allowance.left())
        print(f"Going on from the checkpoint at step {saved['step']}.")
        self.net.load_state_dict(saved["net"])
        self.optimiser.restore(saved["optimiser"])
        self.feed.restore(saved["feed"])
        self.plateau, self.averaged = Plateau(**saved["plateau"]), saved["averaged"]
        self.kept = [weight.to(self.hardware.device) for weight in saved["kept"]]
        self.output.curves.update(saved["curves"])
        torch.set_rng_state(saved["random"])
        if saved["done"] < 1:
            self.feed.fill()
        seconds = min(self.allowance.left(), saved["seconds_left"])
        return Progress(self.allowance.steps, seconds, saved["step"], saved["done"])

    def _state(self, progress: Progress) -> dict[str, Any]:
        curves = self.output.curves
        return {
            "size": asdict(self.size),
            "step": progress.step,
            "done": progress.done,
            "seconds_left": progress.seconds,
            "net": self.net.state_dict(),
            "optimiser": self.optimiser.state(),
            "feed": self.feed.state(),
            "plateau": asdict(self.plateau),
            "averaged": self.averaged,
            "kept": self.kept,
            "curves": {name: curves[name] for name in curves if name.startswith(self.output.prefix)},
            "random": torch.get_rng_state(),
        }
