"""Linear systems to start a descent from. Their nonlinear units are drawn at random, and as yet have no effect."""

from dataclasses import replace

import numpy as np

from harness.learners.state_space.system import Runs, System

SAMPLE_ROWS = 12_000
MOST_PAST_COLUMNS = 240


def lags(runs: Runs, size: int, hidden: int, random: np.random.Generator) -> System:
    """First-order lags, with time constants from a few steps to the length of a sequence."""
    # A state as slow as the whole of the data could only serve as a clock, to learn the labels by heart.
    longest = max(min(np.diff(runs.offsets).mean() / 3, len(runs.u) / 20), 4)
    rates = 0.5 * (2 / longest) ** ((np.arange(size) + random.random(size)) / size)
    return _completed(np.diag(1 - rates), random.normal(size=(size, runs.u.shape[1])), runs, hidden, random)


def subspace(runs: Runs, size: int, hidden: int, random: np.random.Generator) -> System | None:
    """The states are the combinations of the past that best predict the future. This finds resonances.

    None if too few rows have labels all around them.
    """
    inputs, targets = runs.u.shape[1], runs.y.shape[1]
    span = max(min(int(random.integers(3, 6)) * size, MOST_PAST_COLUMNS // (inputs + targets)), -(-size // targets) + 1)
    span = min(span, int(np.diff(runs.offsets).max()) // 4)
    if span * targets < size:
        return None
    broken = runs.weight == 0
    broken[runs.offsets[:-1]] = True
    breaks = np.cumsum(broken)
    rows = span + np.flatnonzero(breaks[2 * span :] == breaks[: len(breaks) - 2 * span])
    if len(rows) < 3 * span * (2 * inputs + targets):
        return None
    rows = random.permutation(rows)[:SAMPLE_ROWS]
    both, steps = np.column_stack([runs.u, runs.y]), np.arange(span)

    def around(values: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        return values[rows[:, None] + shifts].reshape(len(rows), -1)

    past, one = around(both, -1 - steps), np.ones(len(rows))
    effect = _least_squares(np.column_stack([past, around(runs.u, steps), one]), around(runs.y, steps))[: past.shape[1]]
    expected = past @ effect
    strengths, directions = np.linalg.eigh(np.atleast_2d(np.cov(expected.T)))
    basis = effect @ directions[:, -size:] / np.sqrt(np.maximum(strengths[-size:], 1e-12))
    step = _least_squares(np.column_stack([past @ basis, runs.u[rows], one]), around(both, -steps) @ basis).T
    poles, modes = np.linalg.eig(step[:, :size])
    poles /= np.maximum(np.abs(poles), 1) ** 2 * (1 + 1e-5)  # mirrored into the unit circle
    return _completed((modes * poles @ np.linalg.pinv(modes)).real, step[:, size:-1], runs, hidden, random)


def _completed(a: np.ndarray, b: np.ndarray, runs: Runs, hidden: int, random: np.random.Generator) -> System:
    """From x = a @ x + b @ u: states of unit deviation, and the linear reading that fits the labels best."""
    size, direct = len(a), len(a) + b.shape[1] + 1
    drift = np.column_stack([a - np.eye(size), b, np.zeros((size, 1 + hidden))])
    inner = random.normal(size=(hidden, direct)) / np.sqrt(direct - 1)
    inner[:, -1] = random.normal(size=hidden)
    read, start = np.zeros((runs.y.shape[1], direct + hidden)), np.zeros((runs.cues.shape[1], size))
    system = System(np.ones(size), inner, drift, read, start)
    steady = replace(runs, pace=np.ones_like(runs.pace))
    drift[:, size:direct] *= 1e-6  # a linear run scales with its inputs, and this one stays below the states' limit
    states = system.run(steady)[0]
    spread = np.sqrt(np.square(states).mean(axis=0)) + 1e-30
    states = states / spread
    drift[:, :size] *= spread
    drift /= spread[:, None]
    moves = np.delete(np.diff(states, axis=0), runs.offsets[1:-1] - 1, axis=0)
    rates = np.clip(np.sqrt(np.square(moves).sum(axis=0) / max(len(moves), 1)), 1e-5, 1)
    rows = random.permutation(np.flatnonzero(runs.weight))[:SAMPLE_ROWS]
    seen = np.column_stack([states[rows], runs.u[rows], np.ones(len(rows))])
    read[:, :direct] = _least_squares(seen, runs.y[rows], 1e-4).T
    return System(rates, inner, drift / rates[:, None], read, start)


def _least_squares(x: np.ndarray, y: np.ndarray, penalty: float = 1e-9) -> np.ndarray:
    return np.linalg.solve(x.T @ x + penalty * len(x) * np.eye(x.shape[1]), x.T @ y)
