"""Dividing the time that is left among an experiment's candidates."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from harness.sweep.costs import ENOUGH_ROWS, Costs
from harness.sweep.packing import Capacity, Load, largest
from harness.sweep.records import Candidate, Trial

SHORTEST_JOB = 0.3  # seconds; less than this is not worth a fork


@dataclass(frozen=True)
class Planner:
    capacity: Capacity
    costs: Costs
    memory_cap: float | None = None  # of each job

    @property
    def cores(self) -> int:
        return self.capacity.cores

    @property
    def fold_count(self) -> int:
        return self.costs.fold_count

    def first_round(self, candidates: Sequence[Candidate], seconds: float) -> tuple[int, list[float]]:
        """How many folds to score, and each candidate's seconds a fold."""
        wishes = [self.wish(candidate) for candidate in candidates]
        spans = {folds: self.span(candidates, wishes, folds) for folds in range(1, self.fold_count + 1)}
        # However short the time, folds that would only fill idle cores are as good as free.
        possible = [folds for folds, span in spans.items() if span <= max(seconds, 1.15 * spans[1])]
        folds, refits = max(possible), max(candidate.refits for candidate in candidates)
        if folds < self.fold_count and (even := [count for count in possible if (count + refits) % self.cores == 0]):
            folds = max(even)  # leaves no core idle while the last job runs
        return folds, self.allowances(candidates, folds, seconds)

    def allowances(self, candidates: Sequence[Candidate], folds: int, seconds: float) -> list[float]:
        """Fill the time by shares, giving none less than it needs. If even that is too much, cut all alike."""

        def fits(times: list[float]) -> bool:
            return self.span(candidates, times, folds) <= seconds

        needs = [max(self.least(candidate), candidate.fold_seconds or 0) for candidate in candidates]
        if not fits(needs):
            needs = [self.least(candidate) for candidate in candidates]

        def filled(unit: float) -> list[float]:
            return [
                need if candidate.seconds else max(need, unit * candidate.share)
                for candidate, need in zip(candidates, needs, strict=True)
            ]

        def cut(factor: float) -> list[float]:
            return [need * factor for need in needs]

        if not fits(needs):
            times = cut(largest(lambda factor: fits(cut(factor)), 1))
        else:
            most = seconds / min(candidate.share for candidate in candidates)
            times = filled(largest(lambda unit: fits(filled(unit)), most))
        return [math.floor(time * 100 + 1e-6) / 100 for time in times]

    def added_folds(
        self, trials: Sequence[Trial], owed: Sequence[Candidate], folds: int, seconds: float
    ) -> tuple[int, float]:
        """How many more folds these trials can have while leaving `owed` their needs, and the seconds that remain."""
        times, needs = [trial.seconds for trial in trials], [self.wish(candidate) for candidate in owed]
        without_refits = [replace(trial.candidate, refits=0) for trial in trials]  # those are done
        for added in range(self.fold_count - folds, 0, -1):
            if (span := self.span(without_refits, times, added)) + self.span(owed, needs, folds + added) <= seconds:
                return added, seconds - span
        return 0, seconds

    def least(self, candidate: Candidate, most_rows: float = ENOUGH_ROWS) -> float:
        if candidate.seconds:
            return candidate.seconds / len(candidate.jobs(self.fold_count))
        rows = math.inf if candidate.steps else most_rows  # a fixed amount of work is never subsampled to save time
        return candidate.recipe.fits * self.costs.least_for_one_fit(candidate, rows)

    def wish(self, candidate: Candidate) -> float:
        """Folds are given up before rows are."""
        return max(self.least(candidate, math.inf), candidate.fold_seconds or 0)

    def sample(self, candidate: Candidate, seconds: float, most: float = 1.0) -> float:
        return self.costs.sample(candidate, seconds, self._most_memory(candidate), most)

    def memory(self, candidate: Candidate, sample: float) -> float:
        return min(self.costs.memory(candidate, sample), self._most_memory(candidate))

    def load(self, candidate: Candidate, seconds: float, sample: float, total_seconds: float) -> Load:
        """A job's, among jobs of so many seconds in all."""
        gpu, share = self.capacity.has_gpus and candidate.recipe.uses_gpu, seconds / (total_seconds or 1)
        return Load(seconds, self.capacity.threads(share, self.memory(candidate, sample), gpu), gpu)

    def span(self, candidates: Sequence[Candidate], times: Sequence[float], folds: int) -> float:
        plan = [
            (candidate, time, len(candidate.jobs(folds))) for candidate, time in zip(candidates, times, strict=True)
        ]
        total, loads = sum(time * jobs for _, time, jobs in plan), list[Load]()
        for candidate, time, jobs in plan:
            loads += [self.load(candidate, time, self.sample(candidate, time), total)] * jobs
        return self.capacity.span(loads)(1)

    def _most_memory(self, candidate: Candidate) -> float:
        return min(self.memory_cap or math.inf, self.capacity.hosts(candidate.recipe.uses_gpu).most_memory)
