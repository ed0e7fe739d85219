"""Least squares on thousands of lags, without ever forming the table of lags."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import fft
from scipy.linalg import cho_factor, cho_solve

from harness.learners.traces import Padding, Traces

PROBE_LAGS, PROBE_ROWS, PROBE_SIGNALS = 96, 40_000, 4
CHUNK_CELLS = 4_000_000


def correlations(a: np.ndarray, b: np.ndarray, lags: int) -> np.ndarray:
    """(lag, column of a, column of b): the sum over t of a[t] * b[t - lag]."""
    size = fft.next_fast_len(max(4 * lags, 512), real=True)
    hop = size - lags + 1
    total = np.zeros((size // 2 + 1, a.shape[1], b.shape[1]), dtype=complex)
    at_once = hop * max(CHUNK_CELLS // (size * (a.shape[1] + b.shape[1])), 1)
    for start in range(0, len(a), at_once):
        own, missing = a[start : start + at_once], max(lags - 1 - start, 0)
        tail = -len(own) % hop
        own = np.pad(own, ((0, tail), (0, 0))).reshape(-1, hop, a.shape[1])
        other = np.pad(b[start - lags + 1 + missing : start + at_once], ((missing, tail), (0, 0)))
        other = np.lib.stride_tricks.sliding_window_view(other, size, axis=0)[::hop]  # (block, column, step)
        total += fft.rfft(own, size, axis=1).conj().transpose(1, 2, 0) @ fft.rfft(other, axis=2).transpose(2, 0, 1)
    return fft.irfft(total, size, axis=0)[lags - 1 :: -1]


@dataclass(frozen=True)
class Design:
    """The columns: the static inputs, a one, and then all lagged inputs at each lag, from the furthest lead on."""

    traces: Traces  # with the lagged inputs first, and padded by lags and leads before and by leads after
    signals: int
    lags: int
    leads: int

    @property
    def static(self) -> int:
        return self.traces.u.shape[1] - self.signals + 1

    def gram(self, weight: np.ndarray) -> np.ndarray:
        x, span, signals = self._shifted(), self.lags + self.leads, self.signals
        still = np.column_stack([self.traces.u[:, signals:], np.ones(len(x))])
        weighted = still * weight[:, None]
        edge = correlations(np.column_stack([weighted, x * weight[:, None]]), x, span).transpose(1, 0, 2)
        edge = edge.reshape(len(edge), -1)
        # One lag further on both sides, a sum differs only where the weights change.
        change, size = np.diff(weight, append=0), span * signals
        square, rows = np.zeros((size, size)), np.flatnonzero(change)
        for part in np.array_split(rows, 1 + len(rows) * size // CHUNK_CELLS):
            table = x[part[:, None] - np.arange(span - 1)].reshape(len(part), size - signals)
            square[signals:, signals:] += (table.T * change[part]) @ table
        square[:signals], square[:, :signals] = edge[self.static :], edge[self.static :].T
        for start in range(signals, size, max(signals, 1)):
            square[start : start + signals, signals:] += square[start - signals : start, :-signals]
        return np.block([[weighted.T @ still, edge[: self.static]], [edge[: self.static].T, square]])

    def moments(self, values: np.ndarray) -> np.ndarray:
        """Each column's product with each column of these."""
        lagged = correlations(values, self._shifted(), self.lags + self.leads).transpose(0, 2, 1)
        static = self.traces.u[:, self.signals :].T @ values
        return np.vstack([static, values.sum(axis=0), lagged.reshape(-1, values.shape[1])])

    def apply(self, coefficients: np.ndarray) -> np.ndarray:
        u, static = self.traces.u, self.static
        size = fft.next_fast_len(len(u) + self.lags + self.leads, real=True)
        responses = coefficients[static:].reshape(self.lags + self.leads, self.signals, coefficients.shape[1])
        spectrum = np.zeros((size // 2 + 1, coefficients.shape[1]), dtype=complex)
        for signal, x in enumerate(self._shifted().T):
            spectrum += fft.rfft(x, size)[:, None] * fft.rfft(responses[:, signal], size, axis=0)
        lagged = fft.irfft(spectrum, size, axis=0)[: len(u)]
        return lagged + u[:, self.signals :] @ coefficients[: static - 1] + coefficients[static - 1]

    def _shifted(self) -> np.ndarray:
        return np.roll(self.traces.u[:, : self.signals], -self.leads, axis=0)


def strongest(traces: Traces, among: Sequence[int], count: int) -> list[int]:
    """The inputs that, or whose squares, best follow a target at some lag."""
    if len(among) <= count:
        return list(among)
    rows = slice(start := int(traces.weight.argmax()), start + 200_000_000 // (PROBE_LAGS * len(among)) + PROBE_ROWS)
    u, y = traces.u[rows][:, among], (traces.y * traces.weight[:, None])[rows]
    squares = (squares := u**2 - (u**2).mean(axis=0)) / np.maximum(squares.std(axis=0), 1e-9)
    strength = np.maximum(*(np.abs(correlations(y, x, PROBE_LAGS)).max(axis=(0, 1)) for x in (u, squares)))
    return sorted(among[place] for place in np.argsort(-strength, kind="stable")[:count])


def best_padding(traces: Traces, zero: np.ndarray, causal: bool) -> Padding:
    """What the inputs seem to have been before each recording began. A periodic one's were its own last rows."""
    kept = strongest(traces, range(traces.u.shape[1]), PROBE_SIGNALS)
    lags, losses = int(min(PROBE_LAGS, np.diff(traces.offsets).max())), {}
    traces = traces.with_inputs(np.array(kept, dtype=int))
    opening = max(PROBE_ROWS // (len(traces.offsets) - 1), 2 * lags)
    if not kept or not traces.weight[traces.opening(lags)].any():
        return "first"
    paddings: tuple[Padding, ...] = ("first", "zero", "mean", "wrapped")
    for padding in paddings[: 3 if causal else 4]:
        padded = traces.padded(lags, 0, padding, zero[kept])[0]
        rows = np.flatnonzero(padded.opening(lags + opening))[: 4 * PROBE_ROWS]
        padded = replace(padded, u=padded.u[rows], y=padded.y[rows])
        design, weight = Design(padded, len(kept), lags, 0), 1.0 * (padded.weight[rows] > 0)
        gram, moments = design.gram(weight), design.moments(padded.y * weight[:, None])
        solved = cho_solve(cho_factor(gram + 1e-6 * len(rows) * np.eye(len(gram))), moments)
        # Wrapping is right for few recordings, and must win clearly.
        losses[padding] = (np.square(padded.y[weight > 0]).sum() - (solved * moments).sum()) * (
            1.02 if padding == "wrapped" else 1
        )
    return min(losses, key=losses.__getitem__)
