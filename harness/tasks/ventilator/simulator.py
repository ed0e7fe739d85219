"""Simulated breaths: a PI controller drives a valve, which fills a lung, whose pressure a sensor reads."""

from dataclasses import dataclass

import numpy as np

from harness.tasks.ventilator.apparatus import (
    COMPLIANCES,
    GAINS,
    INTEGRAL_SECONDS,
    PRESSURE_GRID,
    RESISTANCES,
    STEPS,
    TARGETS,
)

REST_PRESSURE = 6.2
EXHALE_AT, REFILL_AT = 0.98, 1.5  # seconds into a breath


@dataclass
class Controller:
    """One for each breath, all stepped together."""

    proportional: np.ndarray
    integral_gain: np.ndarray
    target: np.ndarray
    integral: np.ndarray

    @classmethod
    def random(cls, resistance: np.ndarray, compliance: np.ndarray, random: np.random.Generator) -> "Controller":
        # Soft lungs were driven with higher gains than stiff ones, where those make the loop ring.
        typical = 1.1 * (20 / resistance) ** 0.25 * (compliance / 20) ** 0.3
        gains = np.array(GAINS)

        def near(wanted: np.ndarray) -> np.ndarray:
            return gains[np.abs(wanted[:, None] - gains).argmin(axis=1)]

        count = len(resistance)
        proportional = near(typical * random.lognormal(0, 1.0, count) * (random.random(count) > 0.1))
        integral_gain = near(1.5 * typical * random.lognormal(0, 1.0, count) * (random.random(count) > 0.15))
        return cls(proportional, integral_gain, random.choice(TARGETS, count), random.normal(0, 0.3, count))

    def step(self, pressure: np.ndarray, dt: np.ndarray) -> np.ndarray:
        error, share = self.target - pressure, dt / (dt + INTEGRAL_SECONDS)
        self.integral = (1 - share) * self.integral + share * error
        return self.proportional * error + self.integral_gain * self.integral


@dataclass
class Lung:
    """Constants are a robust least-squares fit to real inhalations, rounded."""

    resistance: np.ndarray
    compliance: np.ndarray
    rest: np.ndarray
    flow: np.ndarray
    volume: np.ndarray

    def step(self, opening: np.ndarray, exhaling: np.ndarray, dt: np.ndarray) -> np.ndarray:
        valve_flow = 0.7 * np.tanh((opening / 100) ** 0.82 / 0.7)
        self.flow = self.flow + 0.45 * (valve_flow - self.flow)
        emptied = self.volume * np.exp(-dt * (3 + 60 / self.compliance))
        self.volume = np.where(exhaling, emptied, self.volume + self.flow * dt)
        self.rest = np.where(exhaling, self.rest + 0.1 * (REST_PRESSURE - self.rest), self.rest)
        resistive = 2.5 * self.resistance * self.flow**1.3
        return self.rest + 1600 * self.volume / self.compliance + np.where(exhaling, 0.1, 1) * resistive


def _bumps(time: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """What was added to the controller's output to explore: a triangle somewhere, or a ramp at the start."""
    shape = (len(time), 1)
    height, width = random.uniform(-30, 30, shape), random.uniform(0.1, 0.5, shape)
    triangle = np.maximum(1 - np.abs(time - random.uniform(0.1, 0.9, shape)) / (width / 2), 0)
    ramp, kind = np.maximum(1 - time / width, 0), random.random(shape)
    return height * np.select([kind < 0.09, kind < 0.6], [ramp, triangle], 0)


def simulate(breaths: int, seed: int) -> dict[str, np.ndarray]:
    random = np.random.default_rng(seed)
    resistance, compliance = random.choice(RESISTANCES, breaths), random.choice(COMPLIANCES, breaths)
    pace = np.where(random.random(breaths) < 0.4, 0.0318, 0.0339) + random.uniform(-0.0003, 0.0003, breaths)
    dt = np.clip(pace[:, None] + random.normal(0, 0.0002, (breaths, STEPS)), 0.031, 0.035)
    dt[:, 0] = 0
    time = dt.cumsum(axis=1)
    exhaling = time > EXHALE_AT
    bumps, refill = _bumps(time, random), 5 * (1 - np.exp(-5.1 * np.maximum(time - REFILL_AT, 0)))

    controller = Controller.random(resistance, compliance, random)
    rest = REST_PRESSURE + 0.3 - random.exponential(0.7, breaths)
    lung = Lung(resistance, compliance, rest, np.zeros(breaths), np.zeros(breaths))
    valve_wear, ripple_phase = random.normal(1, 0.04, breaths), random.uniform(0, 2 * np.pi, breaths)
    u_in, pressure = np.zeros((breaths, STEPS)), np.zeros((breaths, STEPS))
    u_in[:, 0] = np.clip(random.exponential(25, breaths) - 10, 0, 100)  # the first step does not obey the controller
    pressure[:, 0] = PRESSURE_GRID.nearest(rest)
    for step in range(1, STEPS):
        opening = valve_wear * (0.5 * u_in[:, step - 1] + 0.5 * u_in[:, max(step - 2, 0)])  # the valve lags
        true = lung.step(opening, exhaling[:, step - 1], dt[:, step])
        ripple = 0.25 * np.sin(2 * np.pi * 11 * time[:, step] + ripple_phase)
        pressure[:, step] = PRESSURE_GRID.nearest(true + ripple + random.normal(0, 0.08, breaths))
        wanted = controller.step(pressure[:, step], dt[:, step]) + bumps[:, step]
        u_in[:, step] = np.where(exhaling[:, step], refill[:, step], np.clip(wanted, 0, 100))

    return {
        "id": np.arange(1, breaths * STEPS + 1),
        "breath_id": np.repeat(np.arange(1, breaths + 1), STEPS),
        "R": np.repeat(resistance, STEPS),
        "C": np.repeat(compliance, STEPS),
        "time_step": time.ravel(),
        "u_in": u_in.ravel(),
        "u_out": exhaling.ravel().astype(np.int64),
        "pressure": pressure.ravel(),
    }
