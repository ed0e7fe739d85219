"""Controller recovery: exact pressures from the inputs alone, since `u_in` was computed from the pressure."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from harness.features.solver import Solver
from harness.features.transforms import Chunk
from harness.tasks.ventilator.apparatus import GAINS, INTEGRAL_SECONDS, PRESSURE_GRID, TARGETS

# Kp, Ki, target.
SETTINGS = np.array([each for each in itertools.product(GAINS, GAINS, TARGETS) if each[0] or each[1]])
BREATHS_A_TASK = 32
# With fewer than about ten digits, wrong pressures fit as well as the right ones.
COARSEST_U, COARSEST_TIME = 1e-8, 1e-9


@dataclass(frozen=True)
class Recovery:
    """One value for each row, NaN where it was not recovered."""

    pressure: np.ndarray
    confidence: np.ndarray  # one less the chance that the pressure fits by coincidence; 0 where there is none
    proportional_gain: np.ndarray
    integral_gain: np.ndarray
    target: np.ndarray
    integral_term: np.ndarray
    gap_pressure: np.ndarray  # the weighted mean over a stretch of unsolved steps, which the integral gives away


def recover(chunk: Chunk) -> Recovery:
    from harness.tasks.ventilator import lattice  # the task is imported by commands that have no need of numba

    u, time = (np.array(chunk.inputs[name], dtype=np.float64) for name in ("u_in", "time_step"))
    starts = chunk.offsets[:-1].copy()
    stops = np.minimum(_usable_until(chunk), starts + lattice.MOST_STEPS)
    numbers = np.zeros((len(starts), lattice.TOLERANCE + 1))
    numbers[:, lattice.GRID_STEP], numbers[:, lattice.GRID_SIZE] = PRESSURE_GRID.step, PRESSURE_GRID.size
    numbers[:, lattice.U_ERROR] = 10 * _rounding_error(u, (u > 0) & (u < 100), starts) + 1e-13
    numbers[:, lattice.TIME_ERROR] = _rounding_error(time, time > 0, starts)
    too_coarse = (numbers[:, lattice.U_ERROR] > COARSEST_U) | (numbers[:, lattice.TIME_ERROR] > COARSEST_TIME)
    stops[too_coarse] = starts[too_coarse]
    settings = SETTINGS - [0, 0, PRESSURE_GRID.origin]

    chosen, index = np.empty(len(starts), np.int64), np.full(len(u), lattice.UNKNOWN)
    doubt, integral, gap = np.ones(len(u)), np.full(len(u), np.nan), np.full(len(u), np.nan)

    def solve(first: int) -> None:
        part = slice(first, first + BREATHS_A_TASK)
        outputs = (chosen[part], index, doubt, integral, gap)
        lattice.solve_breaths(u, time, starts[part], stops[part], numbers[part], settings, INTEGRAL_SECONDS, *outputs)

    with ThreadPoolExecutor(chunk.threads) as threads:
        list(threads.map(solve, range(0, len(starts), BREATHS_A_TASK)))

    found = np.where(chosen[:, None] == lattice.UNKNOWN, np.nan, SETTINGS[chosen])
    pressure = np.where(index == lattice.UNKNOWN, np.nan, PRESSURE_GRID.origin + PRESSURE_GRID.step * index)
    gap_pressure = PRESSURE_GRID.origin + PRESSURE_GRID.step * gap
    kp, ki, target = map(chunk.spread, found.T)
    return Recovery(pressure, 1 - doubt, kp, ki, target, integral, gap_pressure)


def _solve(chunk: Chunk) -> list[np.ndarray]:
    found, u = recover(chunk), chunk.inputs["u_in"]
    kp, ki, unsolved = found.proportional_gain, found.integral_gain, np.isnan(found.pressure)
    with np.errstate(all="ignore"):
        # The pressure at which the controller would give this u_in: close to the truth, or a bound on it if clipped.
        implied = np.clip(found.target - (u - found.integral_term) / np.where(kp > 0, kp, np.nan), -5, 70)
        integral = found.integral_term / ki
    hints = [np.log(kp + 0.05), np.log(ki + 0.05), found.target, integral, found.confidence]
    hints += [np.where(unsolved, values, np.nan) for values in (implied, found.gap_pressure)]
    return [*hints, found.pressure]


# Exported models rely on this order.
SOLVER = Solver(
    _solve, hints=("log_kp", "log_ki", "target", "integral", "confidence", "implied_pressure", "gap_pressure")
)


def _usable_until(chunk: Chunk) -> np.ndarray:
    """The row of each breath at which the outlet opens, or a step is missing from the file."""
    starts, rows, dt = chunk.offsets[:-1], np.arange(chunk.offsets[-1]), chunk.dt
    skipped = dt > 1.5 * chunk.reduce(np.fmin, np.where(dt > 0, dt, np.nan))
    ends = np.where((chunk.inputs["u_out"] != 0) | skipped, rows, len(rows))
    stops = np.minimum(np.minimum.reduceat(ends, starts), chunk.offsets[1:])
    # Steps of equal length repeat one equation, so that a coincidence would seem to confirm itself.
    repeats = np.add.reduceat(np.abs(np.diff(dt, prepend=np.nan)) < 1e-8, starts, dtype=np.int64)
    return np.where(4 * repeats > np.diff(chunk.offsets), starts, stops)


def _rounding_error(values: np.ndarray, telling: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """For each breath, how far a value below ten may be off, judged by the digits that most of its values have."""
    mantissas = np.where(values >= 10, values / 10, values)
    count = np.add.reduceat(telling, starts, dtype=np.int64)
    error = np.full(len(starts), 2e-16)
    for decimals in range(13, -1, -1):
        short = telling & (np.abs(np.round(mantissas, decimals) - mantissas) <= 4e-16 * mantissas)
        error[2 * np.add.reduceat(short, starts, dtype=np.int64) > count] = 0.5 * 10.0**-decimals
    return error
