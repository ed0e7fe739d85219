"""The endless supply of training batches. It follows from the seed alone, so a checkpoint need only say where it is."""

from collections.abc import Callable

import numpy as np

from harness.learners.neural.augmentation import Augmentation
from harness.learners.neural.batches import Batch, Batches
from harness.learners.neural.windows import Windows


class Stream:
    """Pass after pass over sequences. `source` gives them, and is asked for new ones after so many `passes`."""

    def __init__(self, source: Callable[[int], Batches], passes: int, share: float) -> None:
        self.source, self.passes, self.share = source, passes, share
        self.epoch = self.taken = 0
        self.order: list[Windows] = []

    def batches(self) -> Batches:
        return self.source(self.epoch // self.passes)

    def next(self, count: int, window: int, seed: list[int]) -> tuple[Batches, Windows]:
        if self.order and (self.taken >= len(self.order) or len(self.order[0]) != count):
            self.epoch, self.taken, self.order = self.epoch + 1, 0, []
        batches = self.batches()
        if not self.order:
            random = np.random.default_rng([*seed, self.epoch])
            self.order = batches.windows(window, window, random).shuffled(count, random)
            return self.next(count, window, seed)  # a restored stream may stand at the end of its pass
        self.taken += 1
        return batches, self.order[self.taken - 1]


class Feed:
    def __init__(self, streams: list[Stream], augment: Augmentation, window: int, one_shape: bool, seed: int) -> None:
        """With `one_shape`, every batch is padded to the window, as a CUDA graph needs."""
        self.streams, self.augment, self.window, self.one_shape, self.seed = streams, augment, window, one_shape, seed
        self.was_padded = False

    def batch(self, step: int, size: int) -> Batch:
        parts = [
            stream.next(count, self.window, [self.seed, number + 1])
            for number, stream in enumerate(self.streams)
            if (count := round(size * stream.share) if number else max(round(size * stream.share), 1))
        ]
        lengths = np.concatenate([windows.lengths for _, windows in parts])
        steps = self.window if self.one_shape else int(lengths.max())
        padded = self.was_padded = bool(lengths.min() < steps or (self.one_shape and self.was_padded))
        random = np.random.default_rng([self.seed, 0, step])
        batch = Batch.join([batches.take(windows, steps, padded, random) for batches, windows in parts])
        return self.augment(batch, np.concatenate([each.strata[windows.sequences] for each, windows in parts]), random)

    def fill(self) -> None:
        """Have the first sequences ready, so that drawing them takes no part of the schedule."""
        for stream in self.streams:
            stream.batches()

    def state(self) -> list[tuple[int, int]]:
        return [(stream.epoch, stream.taken) for stream in self.streams]

    def restore(self, places: list[tuple[int, int]]) -> None:
        for stream, (epoch, taken) in zip(self.streams, places, strict=True):
            stream.epoch, stream.taken = epoch, taken
