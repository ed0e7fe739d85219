"""Levenberg-Marquardt on the error of the free run.

Steps are found on a sample of windows and kept only if they help on all the data. Whenever that stops working, the
sample and its windows double, until it is all the data.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from harness.data.sequences import steps_of
from harness.learners.state_space.system import Runs, System
from harness.metrics import Loss

FIRST_WINDOW, FIRST_ROWS, FEWEST_WINDOWS = 512, 8_000, 8
FIRST_DAMPING = 0.01
CURVATURE_ROWS = 12  # for each weight
PATIENCE = 15
TRIES = 6
INNER_DECAY, LINEAR_DECAY = 0.3, 0.05  # as shares of that of the weights through which the nonlinear units act
SCARCE_ROWS = 10  # over the rows: an error that a model is taken to have, however well it fits so few
JOLT_ROWS = 20_011


@dataclass(frozen=True)
class Aim:
    loss: Loss
    decay: float
    jolt: float  # noise on the states, as a share of the error, which teaches a model to recover from being wrong


@dataclass(frozen=True)
class Point:
    system: System
    states: np.ndarray
    error: np.ndarray
    loss: float


class Descent:
    def __init__(self, system: System, runs: Runs, aim: Aim, random: np.random.Generator) -> None:
        self.runs, self.aim, self.random = runs, aim, random
        self.share, self.labels = runs.weight / runs.weight.sum(), np.count_nonzero(runs.weight)
        self.jolts: np.ndarray | None = None
        self.point = self._visit(system)

        by_column = np.where(np.arange(system.drift.shape[1]) < system.inner.shape[1], LINEAR_DECAY, 1.0)
        shares = (INNER_DECAY + 0 * system.inner, by_column + 0 * system.drift, by_column + 0 * system.read)
        self.decay = np.concatenate([*(aim.decay * each.ravel() for each in shares), np.ones(system.start.size)])
        self.anchor = replace(system, inner=0 * system.inner).vector
        self.damping, self.window = FIRST_DAMPING, int(max(FIRST_WINDOW, 20 / system.rates.min()))
        self.rows = max(FIRST_ROWS, FEWEST_WINDOWS * min(self.window, np.diff(runs.offsets).mean()))
        self.losses, self.steps, self.done = [self.expected], 0, False

    @property
    def squared(self) -> float:
        """The loss, as a mean squared error."""
        return self.point.loss**2 if self.aim.loss == "l1" else self.point.loss

    @property
    def expected(self) -> float:
        """The squared error to expect on new rows: fitting a few ever closer is no longer a gain."""
        return self.squared + SCARCE_ROWS / self.labels

    def step(self) -> None:
        if self.aim.jolt:
            rates = self.point.system.rates
            noise = self.random.normal(size=(min(len(self.share), JOLT_ROWS), len(rates)))
            self.jolts = noise * self.aim.jolt * np.sqrt(rates * min(self.squared, 1))
            self.point = self._visit(self.point.system)
        exact = self.rows >= len(self.share) and self.window >= np.diff(self.runs.offsets).max()
        with np.errstate(all="ignore"):  # an unstable model's sensitivities overflow, and its step is then refused
            moved = self._move(TRIES if exact else 2)
        self.steps += 1
        self.losses.append(self.expected)
        if not exact and not (moved and self._gained(4, 0.02)):
            self.window, self.rows, self.losses = 2 * self.window, 2 * self.rows, self.losses[-1:]
        # The longer it has run, the more it must gain to be worth more than a fresh start.
        stalled = exact and not self._gained(PATIENCE, 0.01 + 2e-4 * self.steps)
        self.done = stalled or self.damping > 1e12 or self.squared < 1e-12

    def _gained(self, steps: int, share: float) -> bool:
        return len(self.losses) <= steps or min(self.losses[:-steps]) > (1 + share) * min(self.losses[-steps:])

    def _move(self, tries: int) -> bool:
        point, squared, vector = self.point, self.squared, self.point.system.vector
        # Errors that last many steps hold less evidence than their number says, so the weights must earn more.
        penalty = self.decay * self.expected * self._lasting() / self.labels / point.error.shape[1]

        def objective(at: Point) -> float:
            own = 2 * point.loss * at.loss if self.aim.loss == "l1" else at.loss
            return float(own + penalty @ np.square(at.system.vector - self.anchor))

        gradient, curvature = self._slopes()
        gradient -= penalty * (vector - self.anchor)
        for attempt in range(tries):
            damping = self.damping * squared
            try:
                move = cho_solve(cho_factor(curvature + np.diag(penalty + damping)), gradient)
            except (np.linalg.LinAlgError, ValueError):
                self.damping *= 10
                continue
            trial = self._visit(point.system.with_vector(vector + move))
            if (earned := (objective(point) - objective(trial)) / (move @ (gradient + damping * move))) > 0:
                self.point = trial
                self.damping *= max(1 / 3, 1 - (2 * min(earned, 1) - 1) ** 3)
                return True
            self.damping *= 2 ** (attempt + 1)
        return False

    def _visit(self, system: System) -> Point:
        states, y = system.run(self.runs, jolts=self.jolts)
        error = self.runs.y - y
        loss = float((self.share @ (np.abs(error) if self.aim.loss == "l1" else np.square(error))).mean())
        return Point(system, states, error, loss if math.isfinite(loss) else math.inf)

    def _lasting(self) -> float:
        """For about how many steps an error persists."""
        first = int((self.share > 0).argmax())
        error = (self.point.error[first:][:100_000].T * (self.share[first:][:100_000] > 0)).copy()
        spans = [span for span in (4, 16, 64, 256, 1024) if span <= error.shape[1] / 8]
        total, power = np.cumsum(error, axis=1), np.square(error).sum() + 1e-300
        return max([1.0, *(np.square(np.diff(total[:, ::span])).sum() / power for span in spans)])

    def _slopes(self) -> tuple[np.ndarray, np.ndarray]:
        """Half the descending gradient of the loss, and half its Gauss-Newton curvature."""
        point, runs, system = self.point, self.runs, self.point.system
        size, targets, weight = len(system.rates), point.error.shape[1], self.share
        if self.aim.loss == "l1":  # as weighted squares
            weight = weight * point.loss / np.maximum(np.abs(point.error).mean(axis=1), 0.2 * point.loss + 1e-12)
        windows = self._windows()
        covered = sum(self.share[rows].sum() for _, rows in windows)
        chance = CURVATURE_ROWS * len(self.decay) / targets / sum(np.count_nonzero(weight[rows]) for _, rows in windows)
        gradients, jacobians, cues = [], [], []
        for sequence, rows in windows:
            opening, own = rows.start == runs.offsets[sequence], weight[rows] / covered / targets
            # Only a sequence's first rows tell of its first state, so with few sequences these are not passed over.
            early = 8 / (1 + np.arange(len(own))) if opening and len(windows) < 100 else 0
            chances = np.clip(early, min(chance, 1), 1)
            emphasis = np.sqrt(own / chances) * (self.random.random(len(own)) < chances)
            gradient, jacobian = system.sensitivities(
                runs, point.states, rows, point.error[rows] * own[:, None], emphasis
            )
            gradients.append(gradient)
            jacobians.append(jacobian)
            cues.append(runs.cues[sequence] * opening)

        def by_weight(table: np.ndarray, cue: np.ndarray) -> np.ndarray:
            start = cue.astype(table.dtype)[:, :, None] * table[:, None, :size]
            return np.column_stack([table[:, size:], start.reshape(len(table), -1)])

        jacobian = by_weight(np.concatenate(jacobians), np.repeat(cues, [len(each) for each in jacobians], axis=0))
        curvature = (jacobian.T @ jacobian).astype(np.float64)
        curvature[np.diag_indices_from(curvature)] *= 1 + 1e-6  # for what 32 bits have rounded away
        return by_weight(np.array(gradients), np.array(cues)).sum(axis=0), curvature

    def _windows(self) -> list[tuple[int, slice]]:
        offsets = self.runs.offsets
        counts = -(-np.diff(offsets) // self.window)
        sequences = np.repeat(np.arange(len(counts)), counts)
        starts = offsets[sequences] + self.window * steps_of(np.cumsum([0, *counts]))
        stops = np.minimum(starts + self.window, offsets[sequences + 1])
        order = self.random.permutation(np.flatnonzero(np.add.reduceat(self.share, starts) > 0))
        chosen = order[: np.searchsorted(np.cumsum((stops - starts)[order]), self.rows) + 1]
        return [(int(sequences[each]), slice(starts[each], stops[each])) for each in chosen]
