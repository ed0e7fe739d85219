"""Which trials to run next, from how the earlier ones did.

A baseline comes first. Then the portfolio is screened, the leader's settings are searched, the contenders get a longer
trial each, and the rest of the time goes to those that the stack leans on. Every decision follows from the stored
trials, so a resumed sweep, or one with a larger budget, goes on from them.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from harness.experiment.portfolio import Family, Standing

# Shares of the budget's core time.
SCREEN_EACH, MOST_TO_SCREEN_ONE, MOST_TO_FOLLOW_UP, SEARCH, CONTEST = 0.025, 0.16, 0.16, 0.15, 0.18
BASELINE = 0.04  # it is allowed so much, and seldom needs it
FEWEST_SEARCHED = 4
CONTENDERS, NEAR = 3, 1.1
LEAST_WEIGHT = 0.25  # in the stack, to be given more time without being the most promising
LEAST_GAIN = 0.02  # from a trial twice as long or longer, or the family has had all the time that it can use
LONGEST = 20  # times a family's longest trial so far


@dataclass(frozen=True)
class Tried:
    family: Family
    stage: str
    settings: dict[str, Any]
    allowed: float  # seconds a fold
    used: float
    error: float  # infinite if it failed
    weight: float  # in a blend of all trials


@dataclass(frozen=True)
class Proposal:
    family: Family
    seconds: float  # a fold
    settings: dict[str, Any] = field(default_factory=dict)
    base_settings: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Round:
    stage: str
    proposals: list[Proposal]


Suggest = Callable[[Family, list[Tried], int], list[dict[str, Any]]]


@dataclass(frozen=True)
class Scheduler:
    families: Sequence[Family]
    tried: Sequence[Tried]
    budget: float  # seconds
    left: float
    lanes: float  # how many trials run side by side, with all their folds; below 1 if the folds must queue
    suggest: Suggest

    def next_round(self) -> Round | None:
        stages = {
            "baseline": lambda: self._untried("baseline"),
            "screening": lambda: self._untried("screening"),
            "follow-up": lambda: self._untried("follow-up"),
            "long shot": self._long_shot,
            "search": self._search,
            "contest": self._contest,
            "final": self._final,
        }
        return next((Round(stage, proposals) for stage, propose in stages.items() if (proposals := propose())), None)

    @property
    def _total(self) -> float:
        """Seconds a fold, summed over all the trials that the budget pays for."""
        return self.budget * self.lanes

    @property
    def _rest(self) -> float:
        return self.left * self.lanes

    def _of(self, family: Family) -> list[Tried]:
        return [each for each in self.tried if each.family is family]

    def _best(self, family: Family) -> Tried | None:
        return min(
            (each for each in self._of(family) if each.error < math.inf), key=lambda each: each.error, default=None
        )

    def _spent(self, stage: str) -> float:
        return sum(each.used for each in self.tried if each.stage == stage)

    def _propose(self, family: Family, seconds: float, settings: dict[str, Any]) -> Proposal:
        base = next((each for each in self.families if each.name == family.trial.get("residual_of")), None)
        best_base = base and self._best(base)
        return Proposal(family, min(seconds, self.left), settings, best_base.settings if best_base else {})

    def _standing(self) -> Standing:
        errors = {family.name: best.error for family in self.families if (best := self._best(family))}
        return {name: (error + 1e-12) / (min(errors.values()) + 1e-12) for name, error in errors.items()}

    def _untried(self, stage: str) -> list[Proposal]:
        standing = self._standing()
        room = (
            min(MOST_TO_FOLLOW_UP * self._total - self._spent(stage), 0.4 * self._rest)
            if stage == "follow-up"
            else 0.6 * self._rest
        )
        proposals = []
        for family in (family for family in self.families if family.stage == stage):
            slot = max(family.seconds, min(SCREEN_EACH * self._total, self.budget / 8) if family.growth else 0)
            if stage == "baseline":
                again = min(3 * max((each.allowed for each in self._of(family)), default=0), 0.2 * self._rest)
                slot = max(slot, BASELINE * self._total, again)
            # One that got no model is tried again once it can have twice the time.
            if any(each.error < math.inf or slot < 2 * each.allowed for each in self._of(family)):
                continue
            cheap_anyway = family.seconds < SCREEN_EACH * self._total / 4
            if stage == "baseline":
                proposals.append(self._propose(family, slot, {}))
            elif slot <= MOST_TO_SCREEN_ONE * self._total and (cheap_anyway or family.worth_trying(standing)):
                for settings in family.starts:
                    if (room := room - slot) >= 0:
                        proposals.append(self._propose(family, slot, settings))
        return proposals

    def _search(self) -> list[Proposal]:
        leader = next((family for family in self._contenders() if family.space), None)
        if leader is None:
            return []
        slot = max(leader.seconds, leader.search_seconds, min(SCREEN_EACH * self._total, self.budget / 8))
        room = min(SEARCH * self._total - self._spent("search"), 0.35 * self._rest)
        if FEWEST_SEARCHED * slot > SEARCH * self._total or room < slot:
            return []
        count = min(max(round(self.lanes), 2), int(room / slot))
        comparable = [each for each in self._of(leader) if each.error < math.inf and each.allowed <= 2 * slot]
        return (
            [self._propose(leader, slot, each) for each in self.suggest(leader, comparable, count)]
            if comparable
            else []
        )

    def _contest(self) -> list[Proposal]:
        """Short trials flatter quick learners, so the choice among close ones waits for longer trials."""
        contenders = self._contenders()
        room = min(CONTEST * self._total - self._spent("contest"), 0.3 * self._rest)
        if len(contenders) < 2:
            return []
        longer = [
            each
            for each in contenders[:2]
            if self._grows(each) and room / 2 >= 1.5 * max(one.allowed for one in self._of(each))
        ]
        return [self._repeat(family, room / 2) for family in longer]

    def _final(self) -> list[Proposal]:
        contenders = self._contenders()
        weights = {family.name: sum(each.weight for each in self._of(family)) for family in contenders}
        chosen = [family for family in contenders if family is contenders[0] or weights[family.name] >= LEAST_WEIGHT]
        shares = [weights[family.name] + (family is contenders[0]) for family in chosen]
        proposals = []
        for family, share in zip(chosen, shares, strict=True):
            best, seconds = self._best(family), self._rest * share / sum(shares)
            assert best
            longest = (
                LONGEST * max(each.allowed for each in self._of(family))
                if self._grows(family)
                else max(best.allowed, *(each.used for each in self._of(family)))
            )
            # Copies with other seeds fill the cores, and the time that one trial could not use.
            copies = max(math.ceil(seconds / min(longest, self.left) - 0.05), 1)
            if seconds / copies >= min(0.7 * best.allowed, family.seconds):
                proposals += [self._repeat(family, seconds / copies)] * min(copies, 2 * math.ceil(self.lanes))
        return proposals

    def _long_shot(self) -> list[Proposal]:
        """If nothing screened promises to beat the baseline, a family that was too dear to screen is the better bet."""
        if min(self._hopes().values(), default=math.inf) < NEAR * min((each.error for each in self.tried), default=0):
            return []
        rest, standing = min(self._rest, self.left), self._standing()
        untried = [
            family
            for family in self.families
            if family.growth and family.seconds / 2 <= rest and family.worth_trying(standing)
            if all(each.error == math.inf and 2 * each.allowed <= rest for each in self._of(family))
        ]
        if affordable := [family for family in untried if 2 * family.seconds <= rest]:
            dearest = max(affordable, key=lambda family: family.seconds)
            return [self._propose(dearest, max(2 * dearest.seconds, rest / 3), {})]
        return [self._propose(min(untried, key=lambda family: family.seconds), rest, {})] if untried else []

    def _repeat(self, family: Family, seconds: float) -> Proposal:
        best = self._best(family)
        return self._propose(family, seconds, best.settings if best else {})

    def _grows(self, family: Family) -> bool:
        """Whether more time may still lower its error."""
        trials = [each for each in self._of(family) if each.error < math.inf]
        longest = max(trials, key=lambda each: each.allowed)
        shorter = [
            each.error for each in trials if each.allowed <= longest.allowed / 2 and each.settings == longest.settings
        ]
        return longest.used > 0.5 * longest.allowed and longest.error <= (1 - LEAST_GAIN) * min(
            shorter, default=math.inf
        )

    def _hopes(self) -> dict[str, float]:
        """The error that the time left might bring each family down to."""
        hopes = {}
        for family in self.families:
            failures = [each.error == math.inf for each in self._of(family)[-2:]]
            if family.growth and (best := self._best(family)) and not all(failures):
                longer = max(min(0.7 * self._rest, self.left) / best.allowed, 1) if self._grows(family) else 1
                hopes[family.name] = best.error * longer**-family.growth
        return hopes

    def _contenders(self) -> list[Family]:
        """The most promising first."""
        hopes = self._hopes()
        return [
            family
            for family in sorted(
                (each for each in self.families if each.name in hopes), key=lambda each: hopes[each.name]
            )
            if hopes[family.name] <= NEAR * min(hopes.values())
            or sum(each.weight for each in self._of(family)) >= LEAST_WEIGHT
        ][:CONTENDERS]
