"""The controller behind each training breath, found by comparing its `u_in` with its labelled pressure."""

import itertools
from dataclasses import dataclass

import numpy as np

from harness.tasks.ventilator.apparatus import GAINS, INTEGRAL_SECONDS, TARGETS

SETTINGS = np.array(list(itertools.product(GAINS, GAINS, TARGETS)))
REST_TARGET = 5.0  # between breaths; at the first step the target is still on its way up from this
FIRST_SHARE = 0.07  # of the first step's error that is in the first integral
EXACT = 0.01  # of u_in
LEAST_EXACT_STEPS = 3


@dataclass(frozen=True)
class Controllers:
    """One value for each breath, but `bump` is (breaths, steps)."""

    proportional: np.ndarray
    integral_gain: np.ndarray
    target: np.ndarray
    integral: np.ndarray  # at the first step
    risen: np.ndarray  # how far the target has risen by the first step, from 0 to 1
    bump: np.ndarray  # whatever else is in u_in
    found: np.ndarray  # whether these explain some steps exactly


def identify(u: np.ndarray, pressure: np.ndarray, dt: np.ndarray, inhaling: np.ndarray) -> Controllers:
    """All arguments are (breaths, steps)."""
    share, steps = dt / (dt + INTEGRAL_SECONDS), np.arange(u.shape[1])
    free = inhaling & (u > 0) & (u < 100) & (steps > 0)
    proportional, integral_gain, target = _best_settings(u, pressure, share, free).T

    error, integral = target[:, None] - pressure, np.zeros_like(u)
    for step in steps[1:]:
        integral[:, step] = integral[:, step - 1] + share[:, step] * (error[:, step] - integral[:, step - 1])
    rest = u - proportional[:, None] * error - integral_gain[:, None] * integral
    # What the first integral adds dies away at a known rate. Its size is the one that most steps agree on.
    decay = np.cumprod(1 - share, axis=1)
    sizes = rest / decay
    discord = (_misfit(sizes[:, :, None] - sizes[:, None, :]) * free[:, None, :]).sum(axis=2)
    first = sizes[np.arange(len(u)), np.where(free, discord, np.inf).argmin(axis=1)] * free.any(axis=1)
    first = np.divide(first, integral_gain, out=np.zeros_like(first), where=integral_gain > 0)
    rest -= (integral_gain * first)[:, None] * decay

    # A clipped step only bounds the bump, which otherwise goes straight on between its neighbours.
    lines = [
        np.interp(steps, steps[mask], row[mask]) if mask.any() else 0 * row
        for row, mask in zip(rest, free, strict=True)
    ]
    bump = np.clip(lines, np.where(inhaling & (u >= 100), rest, -np.inf), np.where(inhaling & (u <= 0), rest, np.inf))
    bump[:, 0] = bump[:, 1]

    with np.errstate(all="ignore"):
        first_target = pressure[:, 0] + (u[:, 0] - integral_gain * first - bump[:, 0]) / proportional
    risen = (first_target - REST_TARGET) / (target - REST_TARGET)
    risen = np.where(proportional > 0, np.where(u[:, 0] > 0, risen, np.minimum(risen, 0.05)), 1).clip(0, 1)
    found = (free & (np.abs(rest) < EXACT)).sum(axis=1) >= LEAST_EXACT_STEPS
    return Controllers(proportional, integral_gain, target, first, risen, bump, found)


def _best_settings(u: np.ndarray, pressure: np.ndarray, share: np.ndarray, free: np.ndarray) -> np.ndarray:
    """The integral cancels between two unclipped steps, which leaves an equation that is linear in four terms."""
    share = share[:, 1:]
    changes = [values[:, 1:] - (1 - share) * values[:, :-1] for values in (u, pressure)]
    terms = np.stack([*changes, share * pressure[:, 1:], share], axis=2) * (free[:, 1:] & free[:, :-1])[:, :, None]
    kp, ki, target = SETTINGS.T
    factors = np.array([np.ones_like(kp), kp, ki, -(kp + ki) * target], dtype=np.float32)
    return SETTINGS[[_misfit(breath @ factors).sum(axis=0).argmin() for breath in terms.astype(np.float32)]]


def _misfit(residual: np.ndarray) -> np.ndarray:
    """A few steps that fit exactly outweigh many that a bump has moved."""
    return np.log(np.abs(residual) + 1e-3)
