"""The model's weights, and the sequences that it runs on."""

from dataclasses import dataclass

import numpy as np

from harness.learners.state_space import kernels
from harness.learners.traces import Traces


@dataclass(frozen=True)
class Runs(Traces):
    pace: np.ndarray  # the time to the next row, in typical steps
    cues: np.ndarray  # sequences x whatever may tell their first states


@dataclass(frozen=True)
class System:
    rates: np.ndarray  # the share of its drift that each state takes in a step; never fitted
    inner: np.ndarray
    drift: np.ndarray
    read: np.ndarray
    start: np.ndarray  # cues x states

    @property
    def vector(self) -> np.ndarray:
        return np.concatenate([each.ravel() for each in (self.inner, self.drift, self.read, self.start)])

    def with_vector(self, vector: np.ndarray) -> "System":
        shapes = self.inner, self.drift, self.read, self.start
        parts = np.split(vector, np.cumsum([each.size for each in shapes])[:-1])
        return System(self.rates, *(part.reshape(each.shape) for part, each in zip(parts, shapes, strict=True)))

    def run(
        self, runs: Runs, moved: np.ndarray | float = 0, jolts: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The states and the outputs, with the first states `moved` from where the cues put them."""
        weights = (np.ascontiguousarray(each) for each in (self.inner, self.drift, self.read))
        jolts = np.zeros((1, len(self.rates))) if jolts is None else jolts
        return kernels.run(*weights, self.rates, runs.cues @ self.start + moved, runs.u, runs.pace, runs.offsets, jolts)

    def sensitivities(
        self, runs: Runs, states: np.ndarray, rows: slice, pull: np.ndarray, emphasis: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        weights, stretch = np.vstack([self.drift, self.read]), (states[rows], runs.u[rows], runs.pace[rows])
        return kernels.sensitivities(self.inner, weights, self.rates, *stretch, pull, emphasis)
