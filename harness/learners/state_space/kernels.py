"""Running the model, and carrying along how its state depends on each weight."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from harness.features.compiling import compiled

LARGEST_STATE = 50.0  # states start with unit deviation; an unstable run stops here and stays finite
NOT_ZERO = np.float32(1e-15)  # keeps fading sensitivities away from subnormal numbers, which are slow
FAST = {"contract", "reassoc", "arcp", "nsz"}


_MATRIX = "f8[:, ::1]"
_inlined = functools.partial(compiled, fastmath=FAST, inline="always", _nrt=False)


def _kernel(signature: str) -> Callable[..., Any]:
    """Compiled on import, which a worker does once, before the clock of any job starts."""
    return functools.partial(compiled, signature=signature, fastmath=FAST)


@_inlined
def _activate(inner: np.ndarray, v: np.ndarray, slope: np.ndarray) -> None:
    """Fill in the end of v. Units are shaped like tanh and like softplus in turn, and both need only a root."""
    hidden, direct = inner.shape
    for unit in range(hidden):
        total = 0.0
        for k in range(direct):
            total += inner[unit, k] * v[k]
        slope[unit] = total
    for unit in range(hidden):
        total = slope[unit]
        inverse = 1 / np.sqrt(1 + total * total)
        bounded = unit % 2 == 0
        v[direct + unit] = total * inverse if bounded else (total + (1 + total * total) * inverse) / 2
        slope[unit] = inverse**3 if bounded else (1 + total * inverse) / 2


@_inlined
def _dot(matrix: np.ndarray, row: int, v: np.ndarray) -> float:
    total = 0.0
    for k in range(len(v)):
        total += matrix[row, k] * v[k]
    return total


@_inlined
def _gain(rate: float, pace: float) -> float:
    """A slow state moves in proportion to the time that passes; a fast one cannot overshoot."""
    return rate * pace / (1 + rate * (pace - 1))


@_kernel(f"({_MATRIX}, {_MATRIX}, {_MATRIX}, f8[::1], {_MATRIX}, {_MATRIX}, f8[::1], i8[::1], {_MATRIX})")
def run(
    inner: np.ndarray,
    drift: np.ndarray,
    read: np.ndarray,
    rates: np.ndarray,
    first: np.ndarray,
    u: np.ndarray,
    pace: np.ndarray,
    offsets: np.ndarray,
    jolts: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The states and the outputs of every row, from each sequence's `first` state. `jolts` are added, in a cycle."""
    size, inputs = len(rates), u.shape[1]
    states, y = np.empty((len(u) + 1, size)), np.empty((len(u), len(read)))
    v, slope = np.ones(drift.shape[1]), np.empty(len(inner))
    for sequence in range(len(offsets) - 1):
        for i in range(size):
            states[offsets[sequence], i] = first[sequence, i]
        for row in range(offsets[sequence], offsets[sequence + 1]):
            jolt = row % len(jolts)
            for i in range(size):
                v[i] = states[row, i]
            for k in range(inputs):
                v[size + k] = u[row, k]
            _activate(inner, v, slope)
            for target in range(len(read)):
                y[row, target] = _dot(read, target, v)
            for i in range(size):
                following = v[i] + _gain(rates[i], pace[row]) * _dot(drift, i, v) + jolts[jolt, i]
                states[row + 1, i] = min(max(following, -LARGEST_STATE), LARGEST_STATE)
    return states[:-1], y


@_kernel(f"({_MATRIX}, {_MATRIX}, f8[::1], {_MATRIX}, {_MATRIX}, f8[::1], {_MATRIX}, f8[::1])")
def sensitivities(
    inner: np.ndarray,
    weights: np.ndarray,
    rates: np.ndarray,
    states: np.ndarray,
    u: np.ndarray,
    pace: np.ndarray,
    pull: np.ndarray,
    emphasis: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """For one stretch of a run: the Jacobian of the outputs times `pull`, and its rows times a positive `emphasis`.

    `weights` is drift above read. Columns follow the stretch's first state, inner, drift and read.
    """
    (hidden, direct), (size, inputs), width = inner.shape, (len(rates), u.shape[1]), weights.shape[1]
    targets, first_drift = len(weights) - size, size + inner.size
    carried = first_drift + size * width  # what the state depends on
    gradient = np.zeros(first_drift + weights.size)
    jacobian = np.zeros((np.count_nonzero(emphasis) * targets, len(gradient)), dtype=np.float32)
    padded = (size + 3) // 4 * 4
    # Rows: the state's sensitivities. `change` has the drift's, then the outputs'.
    now, change = np.zeros((padded, carried), dtype=np.float32), np.zeros((len(weights), carried), dtype=np.float32)
    by_state, v, slope = np.zeros(padded, dtype=np.float32), np.ones(width), np.empty(hidden)
    for i in range(size):
        now[i, i] = 1
    kept = 0
    for row in range(len(u)):
        for i in range(size):
            v[i] = states[row, i]
        for k in range(inputs):
            v[size + k] = u[row, k]
        _activate(inner, v, slope)
        for out in range(len(weights)):
            for p in range(carried):
                change[out, p] = NOT_ZERO
            for j in range(size):
                by_state[j] = weights[out, j]
            for unit in range(hidden):
                through = weights[out, direct + unit] * slope[unit]
                for j in range(size):
                    by_state[j] += through * inner[unit, j]
                for k in range(direct):
                    change[out, np.uint64(size + unit * direct + k)] += through * v[k]
            for j in range(0, padded, 4):  # four at a time, or storing the sum would cost more than making it
                a, b, c, d = by_state[j], by_state[j + 1], by_state[j + 2], by_state[j + 3]
                for p in range(carried):
                    change[out, p] += a * now[j, p] + b * now[j + 1, p] + c * now[j + 2, p] + d * now[j + 3, p]
        for target in range(targets):
            own, force, scale = np.uint64(carried + target * width), pull[row, target], emphasis[row]
            for p in range(carried):
                gradient[p] += force * change[size + target, p]
            for k in range(width):
                gradient[own + np.uint64(k)] += force * v[k]
            if scale:
                for p in range(carried):
                    jacobian[kept, p] = scale * change[size + target, p]
                for k in range(width):
                    jacobian[kept, own + np.uint64(k)] = scale * v[k]
                kept += 1
        for i in range(size):
            for k in range(width):
                change[i, np.uint64(first_drift + i * width + k)] += v[k]
            gain = np.float32(_gain(rates[i], pace[row]))
            stuck = row + 1 < len(u) and abs(states[row + 1, i]) >= LARGEST_STATE
            keep = np.float32(0 if stuck else 1)
            for p in range(carried):
                now[i, p] = keep * (now[i, p] + gain * change[i, p])
    return gradient, jacobian
