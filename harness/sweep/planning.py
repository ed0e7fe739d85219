"""Dividing the time that is left among an experiment's candidates."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from harness.sweep.packing import largest, makespan, thread_counts
from harness.sweep.records import Candidate, Trial

SHORTEST_JOB = 0.3  # seconds; less than this is not worth a fork


@dataclass(frozen=True)
class Planner:
    cores: int
    fold_count: int
    rows: int  # scored training rows

    def first_round(self, candidates: Sequence[Candidate], seconds: float) -> tuple[int, list[float]]:
        """How many folds to score, and each candidate's seconds a fold."""
        needs = [self.least(candidate) for candidate in candidates]
        # However short the time, folds that would only fill idle cores are as good as free.
        limit = max(seconds, 1.15 * self._span(needs, 1))
        possible = [folds for folds in range(1, self.fold_count + 1) if self._span(needs, folds) <= limit]
        folds = max(possible)
        if folds < self.fold_count and (even := [count for count in possible if count % self.cores == 0]):
            folds = max(even)  # leaves no core idle while the last fold is fitted
        return folds, self.allowances(candidates, folds, seconds)

    def allowances(self, candidates: Sequence[Candidate], folds: int, seconds: float) -> list[float]:
        """Fill the time by shares, giving none less than it needs. If even that is too much, cut all alike."""
        needs = [self.least(candidate) for candidate in candidates]

        def filled(unit: float) -> list[float]:
            return [
                need if candidate.seconds else max(need, unit * candidate.share)
                for candidate, need in zip(candidates, needs, strict=True)
            ]

        def cut(factor: float) -> list[float]:
            return [need * factor for need in needs]

        if self._span(needs, folds) > seconds:
            times = cut(largest(lambda factor: self._span(cut(factor), folds) <= seconds, 1))
        else:
            most = seconds / min(candidate.share for candidate in candidates)
            times = filled(largest(lambda unit: self._span(filled(unit), folds) <= seconds, most))
        return [math.floor(time * 100 + 1e-6) / 100 for time in times]

    def added_folds(
        self, trials: Sequence[Trial], owed: Sequence[Candidate], folds: int, seconds: float
    ) -> tuple[int, float]:
        """How many more folds these trials can have while leaving `owed` their needs, and the seconds that remain."""
        times, needs = [trial.seconds for trial in trials], [self.least(candidate) for candidate in owed]
        for added in range(self.fold_count - folds, 0, -1):
            if (span := self._span(times, added)) + self._span(needs, folds + added) <= seconds:
                return added, seconds - span
        return 0, seconds

    def least(self, candidate: Candidate) -> float:
        if candidate.seconds:
            return candidate.seconds / self.fold_count
        need = candidate.recipe.learner.load().least_seconds(self.rows)
        return 2 * need if candidate.recipe.grouping else need

    def _span(self, times: Sequence[float], folds: int) -> float:
        jobs = [time for time in times for _ in range(folds)]
        return makespan(list(zip(jobs, thread_counts(jobs, self.cores), strict=True)), [0.0] * self.cores)
