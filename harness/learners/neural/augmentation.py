"""Random changes to a training batch. Labels, and the mask of what is scored, move with their steps."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from harness.learners.base import Examples
from harness.learners.neural.batches import Batch
from harness.learners.neural.bodies.layers import reverse
from harness.learners.neural.settings import NetSettings

MIXUP_BETA = 0.4
MOST_CATEGORIES = 50  # a constant with more values is a measurement


def category_columns(train: Examples, inputs: int) -> np.ndarray:
    """(categories, inputs): which features depend on that constant alone, as its one-hot columns do."""
    first, last = (np.nan_to_num(train.features(rows)) for rows in (train.offsets[:-1], train.offsets[1:] - 1))
    masks = []
    for values in train.constants.values():
        _, example, codes = np.unique(values, return_index=True, return_inverse=True)
        if 1 < len(example) <= min(MOST_CATEGORIES, len(values) / 2):
            follows = ((first == first[example][codes]) & (first == last)).all(axis=0) & (np.ptp(first, axis=0) > 0)
            masks.append(np.pad(follows, (0, inputs - len(follows))))
    return np.array(masks, dtype=bool).reshape(-1, inputs)


class Augmentation:
    def __init__(self, settings: NetSettings, train: Examples, inputs: int) -> None:
        self.settings = settings
        self.categories = category_columns(train, inputs) if settings.mask_category else np.empty((0, inputs), bool)

    def __call__(self, batch: Batch, strata: np.ndarray, random: np.random.Generator) -> Batch:
        """`strata` numbers each sequence's combination of constants."""
        changes = (
            (self.settings.mask_category if len(self.categories) else 0, self._mask_category),
            (self.settings.mixup, _mixup),
            (self.settings.cutmix, _cutmix),
            (self.settings.shuffle, self._shuffle),
            (self.settings.reverse, _reverse),
        )
        for chance, change in changes:
            if chance:
                chosen = _on_device(random.random((len(strata), 1, 1)) < chance, batch)
                batch = _blend(batch, change(batch, strata, random), chosen)
        return batch

    def _mask_category(self, batch: Batch, strata: np.ndarray, random: np.random.Generator) -> Batch:
        masked = self.categories[random.integers(len(self.categories), size=len(strata))]
        return batch._replace(x=batch.x * _on_device(~masked[:, None], batch))

    def _shuffle(self, batch: Batch, strata: np.ndarray, random: np.random.Generator) -> Batch:
        count, steps = batch.x.shape[:2]
        # No step moves further than the setting says.
        keys = _on_device(np.arange(steps) + (self.settings.shuffle_steps + 1) * random.random((count, steps)), batch)
        order = (keys if batch.real is None else keys.masked_fill(~batch.real, torch.inf)).argsort(dim=1)
        return _each(batch, lambda values: values.take_along_dim(order[:, :, None], dim=1))


def _reverse(batch: Batch, strata: np.ndarray, random: np.random.Generator) -> Batch:
    return _each(batch, lambda values: reverse(values, batch.real))


def _mixup(batch: Batch, strata: np.ndarray, random: np.random.Generator) -> Batch:
    other, shared = _partners(batch, strata)
    share = random.beta(MIXUP_BETA, MIXUP_BETA, (len(strata), 1, 1)).astype(np.float32)
    mixed = _blend(batch, other, _on_device(np.minimum(share, 1 - share), batch) * shared)
    return mixed._replace(weight=torch.where(shared, torch.minimum(batch.weight, other.weight), batch.weight))


def _cutmix(batch: Batch, strata: np.ndarray, random: np.random.Generator) -> Batch:
    other, shared = _partners(batch, strata)
    steps = np.arange(batch.x.shape[1])[:, None]
    start, stop = np.sort(random.integers(len(steps) + 1, size=(2, len(strata), 1, 1)), axis=0)
    return _blend(batch, other, _on_device((steps >= start) & (steps < stop), batch) & shared)


def _partners(batch: Batch, strata: np.ndarray) -> tuple[Batch, Tensor]:
    """For each sequence another, with the same constants if the batch has one, and the steps that both have."""
    order = np.argsort(strata, kind="stable")
    partner = np.empty_like(order)
    partner[order] = np.roll(order, 1)
    for stratum in np.flatnonzero(np.bincount(strata) > 1):
        members = np.flatnonzero(strata == stratum)
        partner[members] = np.roll(members, 1)
    index = _on_device(partner, batch)
    real = torch.ones_like(batch.weight, dtype=torch.bool) if batch.real is None else batch.real[:, :, None]
    return _each(batch, lambda values: values[index]), real & real[index]


def _each(batch: Batch, change: Callable[[Tensor], Tensor]) -> Batch:
    guess = None if batch.guess is None else change(batch.guess)
    return Batch(change(batch.x), change(batch.y), change(batch.weight), guess, batch.real)


def _blend(batch: Batch, other: Batch, share: Tensor) -> Batch:
    def blend(own: Tensor, others: Tensor) -> Tensor:
        return own.lerp(others, share.to(own.dtype))

    guess = None if batch.guess is None or other.guess is None else blend(batch.guess, other.guess)
    return Batch(blend(batch.x, other.x), blend(batch.y, other.y), blend(batch.weight, other.weight), guess, batch.real)


def _on_device(values: np.ndarray, batch: Batch) -> Tensor:
    return torch.from_numpy(values).to(batch.x.device)
