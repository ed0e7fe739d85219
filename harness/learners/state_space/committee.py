"""Many descents from different guesses. Each alone may run away on new inputs; the middle of them rarely does."""

import itertools
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from harness.learners.base import Allowance, Output
from harness.learners.state_space import guesses
from harness.learners.state_space.descent import Aim, Descent
from harness.learners.state_space.system import Runs, System

MOST_MEMBERS = 100
RACE_STEPS, RACE_SHARE = 20, 0.2  # that each kind of guess gets before the best goes on
WORST_MEMBER = 2.5  # times the squared error of a good one
STEPS_TO_CATCH_UP = 25


@dataclass(frozen=True)
class Member:
    system: System
    squared: float
    expected: float
    kind: int


def fit_committee(
    runs: Runs, states: int, hidden: int, aim: Aim, seed: int, allowance: Allowance, output: Output
) -> list[Member]:
    random, steps, members = np.random.default_rng(seed), itertools.count(1), []
    steps_taken, step_seconds, run_seconds = 0, 0.0, 0.0

    def has_room(count: int = 1) -> bool:
        return (
            steps_taken + count <= allowance.steps if allowance.steps else allowance.left() > 1.5 * count * step_seconds
        )

    def begin(kind: int) -> Descent:
        guess = guesses.subspace(runs, states, hidden, random) if kind == 0 else None
        return Descent(guess or guesses.lags(runs, states, hidden, random), runs, aim, random)

    def descend(descent: Descent, go_on: Callable[[], bool] = lambda: True) -> None:
        nonlocal steps_taken, step_seconds
        while not descent.done and has_room() and go_on():
            began = time.monotonic()
            descent.step()
            steps_taken, step_seconds = next(steps), time.monotonic() - began
            output.record("train_loss", steps_taken, descent.point.loss)

    def keep(descent: Descent, kind: int) -> None:
        members.append(Member(descent.point.system, descent.squared, descent.expected, kind))
        allowance.reserve += run_seconds

    racers = [begin(0), begin(1)]
    began = time.monotonic()
    racers[0].point.system.run(runs)
    run_seconds = 1.5 * (time.monotonic() - began) * (1 + allowance.predict_rows / np.count_nonzero(runs.weight))
    allowance.reserve += 0.1 + 4 * run_seconds
    most_steps = min(RACE_STEPS, RACE_SHARE * allowance.steps) if allowance.steps else RACE_STEPS
    for share, racer in zip((RACE_SHARE, RACE_SHARE / (1 - RACE_SHARE)), racers, strict=True):
        until = time.monotonic() + share * allowance.left()
        descend(racer, lambda racer=racer, until=until: racer.steps < most_steps and time.monotonic() < until)  # type: ignore[misc]
    for kind in np.argsort([racer.squared for racer in racers]).tolist():
        descend(racers[kind])
        keep(racers[kind], kind)

    while len(members) < MOST_MEMBERS and has_room(STEPS_TO_CATCH_UP) and min(each.squared for each in members) > 1e-12:
        kinds = sorted({member.kind for member in _good(members)})
        kind = kinds[len(members) % len(kinds)] if len(members) % 5 else 1 - kinds[0]
        descend(descent := begin(kind))
        keep(descent, kind)
    print(f"{len(_good(members))} of {len(members)} members kept, after {steps_taken} steps")
    return _good(members)


def _good(members: list[Member]) -> list[Member]:
    bar = np.quantile([member.expected for member in members], 0.2, method="lower")
    return [member for member in members if member.expected <= WORST_MEMBER * bar]


def middle(predictions: list[np.ndarray]) -> np.ndarray:
    """The mean of the middle half."""
    cut = (len(predictions) + 1) // 4
    return np.sort(predictions, axis=0)[cut : len(predictions) - cut].mean(axis=0)
