"""Distances, and the auxiliary losses that teach a net the shape of a sequence. Unscored rows enter none of them."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from harness.learners.neural.settings import NetSettings
from harness.metrics import Loss

Distance = Callable[[Tensor], Tensor]
VARIANCE_STEPS = 5


def choose_distance(settings: NetSettings, scored: Loss) -> Distance:
    name = scored if settings.loss == "auto" else settings.loss
    if name == "huber":
        return lambda error: functional.smooth_l1_loss(
            error, torch.zeros_like(error), reduction="none", beta=settings.huber_delta
        )
    return torch.abs if name == "l1" else torch.square


def auxiliary(estimate: Tensor, y: Tensor, weight: Tensor, distance: Distance, settings: NetSettings) -> Tensor:
    """The weighted sum over rows. `estimate` and `y` are (batch, steps, targets), and `weight` (batch, steps, 1)."""
    scored = weight > 0
    error, total = (estimate - y) * scored, estimate.new_zeros(())
    for apart in range(1, settings.difference_steps + 1) if settings.difference_weight else ():
        change = error[:, apart:] - error[:, :-apart]
        pair_weight = (weight[:, apart:] * weight[:, :-apart]).sqrt()
        total = total + settings.difference_weight / settings.difference_steps * (distance(change) * pair_weight).sum()
    if settings.cumulative_weight:
        # Per step so far, or long sequences would drown every other loss.
        drift = error.cumsum(dim=1) / scored.cumsum(dim=1).clamp(min=1)
        total = total + settings.cumulative_weight * (distance(drift) * weight).sum()
    if settings.variance_weight:
        spread = _recent_deviation(estimate, scored) - _recent_deviation(y, scored)
        total = total + settings.variance_weight * (distance(spread) * weight).sum()
    return total / y.shape[2]


def _recent_deviation(values: Tensor, scored: Tensor) -> Tensor:
    """The root of the variance over the scored ones among the last few steps."""
    values, scored = (
        functional.pad(each.float(), (0, 0, VARIANCE_STEPS - 1, 0)).unfold(1, VARIANCE_STEPS, 1)
        for each in (values, scored)
    )
    share = scored / scored.sum(dim=3, keepdim=True).clamp(min=1)
    centred = values - (values * share).sum(dim=3, keepdim=True)
    return ((centred.square() * share).sum(dim=3) + 1e-6).sqrt()
