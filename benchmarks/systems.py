"""Simulated physical systems of several kinds, as users would record them. Writes train.csv and test.csv for each.

Both files have the columns sequence_id and time, then the inputs, then the targets, which hold measurement noise.
"""

import argparse
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import signal


@dataclass(frozen=True)
class System:
    inputs: tuple[str, ...]
    targets: tuple[str, ...]
    train: int  # sequences
    test: int
    record: object  # (random, count) -> for each column, sequences x steps; NaN once a sequence has ended


def band_noise(random, shape, cutoff):
    """Random phases below a cutoff, in cycles a step. It has unit deviation, and its end runs on into its start."""
    lines = np.fft.rfftfreq(shape[-1])
    wave = np.fft.irfft(np.exp(2j * np.pi * random.random((*shape[:-1], len(lines)))) * (lines > 0) * (lines < cutoff))
    return wave / wave.std(axis=-1, keepdims=True)


def levels(random, shape, hold):
    """Values from 0 to 1, each held for about so many steps."""
    changes = (random.random(shape) < 1 / hold).cumsum(axis=-1)
    return np.take_along_axis(random.random(shape), changes % shape[-1], axis=-1)


def noisy(random, values, share):
    return values + share * np.nanstd(values) * random.normal(size=values.shape)


def mirror(random, count, steps=8192):
    """Twelve sharp resonances, driven by three actuators with hysteresis, and recorded in a periodic steady state."""
    fixed = np.random.default_rng(1)
    drive = band_noise(random, (count, 3, steps), 0.4) * random.choice([1.0, 2.0, 3.0], (count, 1, 1))
    drive, slack = np.tile(drive, 2), np.zeros((count, 3))
    force = np.empty_like(drive)
    for step in range(2 * steps):
        slack = np.clip(slack, drive[:, :, step] - 2, drive[:, :, step] + 2)
        force[:, :, step] = drive[:, :, step] + 0.3 * slack
    position = np.zeros_like(drive)
    for angle in 2 * np.pi * fixed.uniform(0.02, 0.3, 12):
        radius = np.exp(-angle * fixed.uniform(0.015, 0.05))
        mode = signal.lfilter([0, 1], [1, -2 * radius * np.cos(angle), radius**2], fixed.normal(size=3) @ force)
        position += fixed.normal(size=(3, 1)) * mode[:, None] * np.sin(angle) * np.sqrt(1 - radius)
    return [
        *drive[:, :, steps:].swapaxes(0, 1),
        *(noisy(random, each, 0.02) for each in position[:, :, steps:].swapaxes(0, 1)),
    ]


def spring(random, count, steps=4000):
    """A mass on a spring that stiffens, from rest."""
    force = band_noise(random, (count, steps), 0.2) * random.uniform(0.3, 1.2, (count, 1))
    position, speed, path = np.zeros(count), np.zeros(count), np.empty((count, steps))
    for step in range(steps):
        path[:, step] = position
        for _ in range(8):
            speed = speed + (0.25 * force[:, step] - 0.07 * speed - 0.45 * position - 0.025 * position**3) / 8
            position = position + speed / 8
    return force, noisy(random, path, 0.005)


def amplifier(random, count, steps=5000):
    """A filter, a lopsided saturation and another filter. Recording starts while it runs."""
    voltage = band_noise(random, (count, steps + 500), 0.2) * random.uniform(0.5, 1.5, (count, 1))
    inner = signal.lfilter(*signal.cheby1(3, 0.5, 0.17), voltage)
    output = signal.lfilter(*signal.cheby2(3, 40, 0.2), np.minimum(inner, 0.3 + 0.2 * np.tanh(inner)))
    return voltage[:, 500:], noisy(random, output[:, 500:], 0.01)


def battery(random, count, steps=9000):
    """A cell that is discharged until it is empty. Its resistance grows with cold, and it warms itself."""
    current = (4 * levels(random, (count, steps), 25) ** 2 - 0.5) * random.uniform(0.8, 1.6, (count, 1))
    ambient = random.choice([0.0, 10.0, 25.0, 40.0], count)
    charge, fast, slow, heat = np.ones(count), np.zeros(count), np.zeros(count), ambient.copy()
    voltage, warmth = np.empty((2, count, steps))
    for step in range(steps):
        amperes, left = current[:, step], np.maximum(charge, 0.03)
        ohms = 0.03 * np.exp((25 - heat) / 30) * (1 + 0.06 / left)
        fast, slow = fast + (ohms * amperes - fast) / 12, slow + (0.8 * ohms * amperes - slow) / 400
        drop = ohms * 2 * np.arcsinh(amperes / 2) + fast + slow
        voltage[:, step] = np.where(
            charge > 0.05, 3.4 + 0.5 * left + 0.3 * left**4 - 0.5 * np.exp(-12 * left) - drop, np.nan
        )
        warmth[:, step] = heat = heat + (ambient - heat + 25 * drop * amperes) / 600
        charge = charge - amperes / 5400
    ended = np.isnan(voltage).cumsum(axis=1) > 0
    voltage[ended] = np.nan
    return current, np.repeat(ambient[:, None], steps, 1), noisy(random, voltage, 0.01), noisy(random, warmth, 0.003)


def motor(random, count, steps=6000):
    """A winding that heats in seconds and a magnet that takes an hour. Neither starts quite at the coolant's heat."""
    speed, torque = levels(random, (count, steps), 300), 2 * levels(random, (count, steps), 120) - 1
    coolant = (
        20
        + 50
        * signal.lfilter([0.01], [1, -0.99], (plan := levels(random, (count, steps), 2500)), zi=0.99 * plan[:, :1])[0]
    )
    heat, path = coolant[:, 0] + random.uniform(0, 3, count) * np.ones((3, 1)), np.empty((3, count, steps))
    for step in range(steps):
        winding, yoke, magnet = path[:, :, step] = heat
        copper, iron = 60 * torque[:, step] ** 2 * (1 + 0.004 * winding), 25 * speed[:, step] ** 2
        flows = (
            (copper + yoke - winding) / 30,
            (iron + winding - yoke + 2.5 * (coolant[:, step] - yoke)) / 400,
            (iron + (0.5 + speed[:, step]) * (winding - magnet)) / 1800,
        )
        heat = heat + np.array(flows)
    return speed, torque, coolant, *(noisy(random, each, 0.01) for each in path)


def damper(random, count, steps=3000):
    """A mass on a mount with Bouc-Wen hysteresis, from rest."""
    force = band_noise(random, (count, steps), 0.12) * random.uniform(0.4, 1.4, (count, 1))
    (position, speed, grip), path = np.zeros((3, count)), np.empty((count, steps))
    for step in range(steps):
        path[:, step] = position
        for _ in range(10):
            speed = speed + (0.1 * force[:, step] - 0.01 * speed - 0.045 * (position + grip)) / 10
            grip = grip + (speed - 0.7 * np.abs(speed) * grip - 0.2 * speed * np.abs(grip)) / 10
            position = position + speed / 10
    return force, noisy(random, path, 0.01)


SYSTEMS = {
    "mirror": System(("u1", "u2", "u3"), ("y1", "y2", "y3"), 36, 9, mirror),
    "spring": System(("force",), ("position",), 20, 6, spring),
    "amplifier": System(("voltage",), ("output",), 20, 6, amplifier),
    "battery": System(("current", "ambient"), ("voltage", "warmth"), 24, 8, battery),
    "motor": System(("speed", "torque", "coolant"), ("winding", "yoke", "magnet"), 30, 8, motor),
    "damper": System(("force",), ("position",), 12, 4, damper),
}


def write(name, folder, seed=0):
    system = SYSTEMS[name]
    columns = system.record(np.random.default_rng(seed), system.train + system.test)
    number, step = np.indices(columns[0].shape)
    named = dict(zip(("sequence_id", "time", *system.inputs, *system.targets), (number, step, *columns), strict=True))
    table = pd.DataFrame({column: values.ravel() for column, values in named.items()}).dropna()
    folder.mkdir(parents=True, exist_ok=True)
    table[table.sequence_id < system.train].to_csv(folder / "train.csv", index=False, float_format="%.6g")
    table[table.sequence_id >= system.train].to_csv(folder / "test.csv", index=False, float_format="%.6g")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, metavar="DIR")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for each in SYSTEMS:
        write(each, arguments.out / each, arguments.seed)
