"""New breaths: the training breaths' controllers, with other settings, drive a lung that is learned from them."""

import numpy as np

from harness.data.sequences import Sequences, combinations
from harness.learners.base import Allowance, Setup
from harness.learners.checkpoints import Checkpoints
from harness.learners.neural.net import from_bytes, to_bytes
from harness.learners.synthesis import Synthesiser
from harness.tasks.ventilator import controllers
from harness.tasks.ventilator.apparatus import PRESSURE_GRID, TARGETS
from harness.tasks.ventilator.learned_lung import LearnedLung, history
from harness.tasks.ventilator.simulator import Controller

MOST_TEMPLATES = 10_000
TUNED_SHARE = 0.05  # of a lung's breaths; gains that occur so often were chosen for it, and the others at random
BREATHS_AT_ONCE = 2000


class Breaths(Synthesiser):
    def __init__(self, train: Sequences, allowance: Allowance, setup: Setup, checkpoints: Checkpoints) -> None:
        starts, lengths = train.offsets[:-1], np.diff(train.offsets)
        whole = np.append(train.scored & ~np.isnan(train.inputs["u_in"]), False)
        usable = np.flatnonzero((lengths > 1) & whole[starts] & whole[starts + 1])[:MOST_TEMPLATES]
        if len(usable) == 0:
            raise ValueError("No training breath starts with two labelled steps, so none can be synthesised.")
        # As (breaths, steps), with each breath's last row repeated to the length of the longest.
        starts, self.lengths = starts[usable], lengths[usable]
        steps = np.arange(self.lengths.max())
        rows = starts[:, None] + np.minimum(steps, self.lengths[:, None] - 1)
        self.inputs = {name: values[rows] for name, values in train.inputs.items()}
        self.lungs = np.column_stack([self.inputs[name][:, 0] for name in ("R", "C")])
        self.inhaling = np.logical_and.accumulate((self.inputs["u_out"] == 0) & (steps < self.lengths[:, None]), axis=1)
        u, pressure = self.inputs["u_in"], np.where(train.scored, train.target[:, 0], np.nan)[rows]
        # A breath teaches up to its first missing value.
        known = np.logical_and.accumulate(self.inhaling & ~np.isnan(u + pressure), axis=1)

        self.steps = int(self.inhaling.sum(axis=1).max())
        u, pressure, known = (np.nan_to_num(each[:, : self.steps]) for each in (u.clip(0, 100), pressure, known))
        self.first_u, self.first_pressure = u[:, 0], pressure[:, 0]
        self.dt = np.diff(self.inputs["time_step"], prepend=self.inputs["time_step"][:, :1])[:, : self.steps]
        self.controllers = found = controllers.identify(u, pressure, self.dt, known)
        lung = combinations(dict(zip("RC", self.lungs.T, strict=True)), len(u))[1]
        kind = combinations({"lung": lung, "kp": found.proportional, "ki": found.integral_gain}, len(u))[1]
        self.tuned = found.found & (np.bincount(kind)[kind] >= np.maximum(TUNED_SHARE * np.bincount(lung)[lung], 3))

        x = history(u, pressure, self.dt, self.lungs, np.arange(1, self.steps))
        self.lung = LearnedLung(x.shape[2], setup)
        if saved := checkpoints.load():
            self.lung.load_state_dict(from_bytes(saved))
        else:
            self.lung.fit(x, np.diff(pressure), known[:, 1:], allowance)
            checkpoints.save(to_bytes(self.lung.state_dict()))

    def draw(self, count: int, random: np.random.Generator) -> Sequences:
        # A breath takes its lung and its start from one training breath. If its gains are tuned, it takes its
        # bump, and with that its times, from another.
        own = random.integers(len(self.lengths), size=count)
        other = _swap_within(self.tuned, own, random)
        inputs = {name: values[own if name in ("R", "C") else other] for name, values in self.inputs.items()}
        pressure = np.full(inputs["u_in"].shape, np.nan)
        for part in np.array_split(np.arange(count), -(-count // BREATHS_AT_ONCE)):
            u, pressure[part, : self.steps] = self._breathe(own[part], other[part], random)
            inputs["u_in"][part, : self.steps] = np.where(
                self.inhaling[other[part], : self.steps], u, inputs["u_in"][part, : self.steps]
            )
        real = np.arange(pressure.shape[1]) < self.lengths[other, None]
        offsets, scored = np.concatenate([[0], self.lengths[other].cumsum()]), self.inhaling[other][real]
        return Sequences.unnamed(
            {name: x[real] for name, x in inputs.items()}, offsets, scored, pressure[real][:, None]
        )

    def _breathe(
        self, own: np.ndarray, other: np.ndarray, random: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        known, count = self.controllers, len(own)
        found, explored = known.found[own], known.found & ~self.tuned
        target = np.where(found, random.choice(TARGETS, count), known.target[own])
        integral = known.integral[own]  # if it is not zero, it holds some of the first step's error
        integral += controllers.FIRST_SHARE * known.risen[own] * (target - known.target[own]) * (abs(integral) > 1e-3)
        gains = [each[_swap_within(explored, own, random)] for each in (known.proportional, known.integral_gain)]
        controller = Controller(gains[0], gains[1], target, integral)
        bump = known.bump[other] * np.where(self.tuned[own], random.uniform(0.7, 1.3, count), 1)[:, None]

        u, pressure = np.zeros((2, count, self.steps))
        pressure[:, 0] = PRESSURE_GRID.nearest(random.normal(self.first_pressure[own], 0.15))
        error = controllers.REST_TARGET + known.risen[own] * (target - controllers.REST_TARGET) - pressure[:, 0]
        u[:, 0] = np.where(found, (gains[0] * error + gains[1] * integral + bump[:, 0]).clip(0, 100), self.first_u[own])
        dt, lungs, memory = self.dt[other], self.lungs[own], None
        for step in range(1, self.steps):
            change, memory = self.lung.sample(history(u, pressure, dt, lungs, np.array([step])), memory, random)
            pressure[:, step] = PRESSURE_GRID.nearest(pressure[:, step - 1] + change)
            u[:, step] = (controller.step(pressure[:, step], dt[:, step]) + bump[:, step]).clip(0, 100)
        return u, pressure


def _swap_within(family: np.ndarray, breaths: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Replace each of these breaths that is in the family (a mask) by a random member."""
    swapped, chosen = breaths.copy(), family[breaths]
    swapped[chosen] = random.choice(np.flatnonzero(family), chosen.sum())
    return swapped
