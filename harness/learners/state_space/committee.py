"""Many descents from different guesses. Each alone may run away on new inputs; the middle of them rarely does."""

import math
import time
from dataclasses import dataclass, field

import numpy as np

from harness.learners.base import Allowance, Output
from harness.learners.state_space import guesses
from harness.learners.state_space.descent import Aim, Descent
from harness.learners.state_space.system import Runs, System

SUBSPACE, LAGS = 0, 1  # the kinds of guess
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


@dataclass
class Committee:
    runs: Runs
    states: int
    hidden: int
    aim: Aim
    random: np.random.Generator
    allowance: Allowance
    output: Output
    members: list[Member] = field(default_factory=list)
    steps: int = 0
    step_seconds: float = 0.0

    def fit(self) -> list[Member]:
        allowance, racers = self.allowance, [self._begin(SUBSPACE), self._begin(LAGS)]
        began = time.monotonic()
        racers[0].point.system.run(self.runs)
        to_predict = 1.5 * (time.monotonic() - began) * (1 + allowance.predict_rows / racers[0].labels)
        allowance.reserve += 0.1 + 4 * to_predict

        def finish(descent: Descent, kind: int) -> None:
            self._descend(descent)
            self.members.append(Member(descent.point.system, descent.squared, descent.expected, kind))
            allowance.reserve += to_predict

        most_steps = min(RACE_STEPS, RACE_SHARE * allowance.steps) if allowance.steps else RACE_STEPS
        for share, racer in zip((RACE_SHARE, RACE_SHARE / (1 - RACE_SHARE)), racers, strict=True):
            self._descend(racer, most_steps, time.monotonic() + share * allowance.left())
        for kind in np.argsort([racer.squared for racer in racers]).tolist():
            finish(racers[kind], kind)

        while (count := len(self.members)) < MOST_MEMBERS and self._has_room(STEPS_TO_CATCH_UP):
            if min(member.squared for member in self.members) <= 1e-12:
                break
            # The kinds of guess that have done well, and now and then the other.
            kinds = sorted({member.kind for member in _good(self.members)})
            kind = kinds[count % len(kinds)] if count % 5 else 1 - kinds[0]
            finish(self._begin(kind), kind)
        print(f"{len(_good(self.members))} of {len(self.members)} members kept, after {self.steps} steps")
        return _good(self.members)

    def _begin(self, kind: int) -> Descent:
        shape = self.runs, self.states, self.hidden, self.random
        guess = guesses.subspace(*shape) if kind == SUBSPACE else None
        return Descent(guess or guesses.lags(*shape), self.runs, self.aim, self.random)

    def _descend(self, descent: Descent, most_steps: float = math.inf, until: float = math.inf) -> None:
        while not descent.done and self._has_room(1) and descent.steps < most_steps and time.monotonic() < until:
            began = time.monotonic()
            descent.step()
            self.steps, self.step_seconds = self.steps + 1, time.monotonic() - began
            self.output.record("train_loss", self.steps, descent.point.loss)

    def _has_room(self, steps: int) -> bool:
        if self.allowance.steps:
            return self.steps + steps <= self.allowance.steps
        return self.allowance.left() > 1.5 * steps * self.step_seconds


def _good(members: list[Member]) -> list[Member]:
    bar = np.quantile([member.expected for member in members], 0.2, method="lower")
    return [member for member in members if member.expected <= WORST_MEMBER * bar]


def middle(predictions: list[np.ndarray]) -> np.ndarray:
    """The mean of the middle half."""
    cut = (len(predictions) + 1) // 4
    return np.sort(predictions, axis=0)[cut : len(predictions) - cut].mean(axis=0)
