"""Dividing the time that is left among an experiment's candidates."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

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

        needs = [self.wish(candidate) for candidate in candidates]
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

    def least(self, candidate: Candidate) -> float:
        if candidate.seconds:
            return candidate.seconds / len(candidate.jobs(self.fold_count))
        return candidate.recipe.fits * self.least_for_one_fit(candidate)

    def least_for_one_fit(self, candidate: Candidate) -> float:
        return sum(part.learner.load().least_seconds(self.rows) for part in candidate.recipe.parts)

    def wish(self, candidate: Candidate) -> float:
        return max(self.least(candidate), candidate.fold_seconds or 0)

    def span(self, candidates: Sequence[Candidate], times: Sequence[float], folds: int) -> float:
        jobs = [time for candidate, time in zip(candidates, times, strict=True) for _ in candidate.jobs(folds)]
        return makespan(list(zip(jobs, thread_counts(jobs, self.cores), strict=True)), [0.0] * self.cores)
