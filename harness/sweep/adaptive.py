"""Spending a budget round by round, on what a scheduler proposes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from harness.experiment.candidates import Menu
from harness.experiment.portfolio import Family
from harness.experiment.schema import TrialSection
from harness.files import read_json
from harness.stacking.selection import blend_weights
from harness.sweep import tuning
from harness.sweep.dispatch import Dispatcher, Request
from harness.sweep.jobs import Job
from harness.sweep.packing import largest
from harness.sweep.planning import SHORTEST_JOB
from harness.sweep.records import Candidate
from harness.sweep.results import Results
from harness.sweep.runner import Runner
from harness.sweep.scheduler import SCREEN_EACH, Proposal, Round, Scheduler, Tried

FOLDS_SHARE = 0.35  # of added time, at most, for the folds that the trials so far lack
FEW_FOLDS = 3  # with no more, a fold's model lacks so much of the data that a refit is worth an idle core
SUGGEST_SECONDS = 20
WORTH_WARMING = 60  # seconds; a shorter sweep may never get to the libraries of its later rounds


def candidate_of(menu: Menu, proposal: Proposal, refits: int = 0) -> Candidate:
    trial = proposal.family.trial
    keys = {"settings": trial.get("settings", {}) | proposal.settings, "base_settings": proposal.base_settings}
    return menu.grid(TrialSection.model_validate({"refits": refits} | trial | keys), proposal.family.name)[0]


@dataclass
class AdaptiveRunner(Runner):
    menu: Menu
    families: Sequence[Family]
    is_fair = False

    def has_work(self) -> bool:
        return super().has_work() or (self.sweep.state != "finished" and self._left() > SHORTEST_JOB)

    def describe(self) -> list[str]:
        lines = [f"On {self._affordable_folds()} folds of a new sweep, as far as the time and the results allow:"]
        titles = [(family.stage, each.title) for family, each in zip(self.families, self.candidates, strict=True)]
        for stage in ("baseline", "screening", "follow-up"):
            lines.append(f"  {stage}: {'; '.join(title for own, title in titles if own == stage)}")
        return [*lines, "  then a search of the leader's settings, and longer trials of what the stack leans on"]

    def _spend(self, dispatcher: Dispatcher) -> None:
        sweep = self.sweep
        if not sweep.trials:
            sweep.planned_folds = sweep.scored_folds = self._affordable_folds()
        elif self.clock.budget > sweep.planned_budget:
            sound = [trial for trial in sweep.trials if self._complete(trial, sweep.planned_folds)]
            sweep.planned_folds += self.planner.added_folds(sound, [], sweep.planned_folds, FOLDS_SHARE * self._left())[
                0
            ]
        sweep.planned_budget = max(sweep.planned_budget, self.clock.budget)
        screened = (
            each for each, family in zip(self.candidates, self.families, strict=True) if family.stage == "screening"
        )
        if self._left() > WORTH_WARMING:
            dispatcher.to_warm = [*dict.fromkeys(each.preload for each in screened), tuning.PRELOAD]
        while True:
            self.store.save(sweep)
            self._prepare(dispatcher, [trial.candidate for trial, _ in self._pending()])
            self._fit(dispatcher)
            sweep.planned_folds = sweep.scored_folds  # added folds that could not all be fitted are given up
            if self._left() < SHORTEST_JOB or not (planned := self._scheduler(dispatcher).next_round()):
                return
            self._plan(planned, dispatcher)

    def _affordable_folds(self) -> int:
        """All, if screening is then still cheap; otherwise as many as keep the cores busy."""
        screening = sum(family.seconds * len(family.starts) for family in self.families if family.stage != "follow-up")
        count, cores = self.dataset.fold_count, self.planner.cores
        affordable = int(10 * SCREEN_EACH * self.clock.budget * cores / screening)
        return count if affordable >= count else min(max(affordable // cores, 1) * cores, count)

    def _scheduler(self, dispatcher: Dispatcher) -> Scheduler:
        results, families = Results(self.store, [self.sweep]), {family.name: family for family in self.families}
        finished, tried = results.finished(), []
        merits = (
            dict(zip(finished, zip(*blend_weights(results, finished), strict=True), strict=True)) if finished else {}
        )
        for trial in self.sweep.trials:
            (family, stage), jobs = self.sweep.origins[trial.id], [job for job in self._jobs(trial) if job]
            used = sum(job.seconds for job in jobs) / len(jobs) if jobs else trial.seconds
            merit = merits.get(trial.id, (math.inf, 0.0))
            tried.append(Tried(families[family], stage, trial.candidate.recipe.settings, trial.seconds, used, *merit))

        def suggest(family: Family, earlier: list[Tried], count: int) -> list[dict[str, Any]]:
            told = [{"settings": each.settings, "error": each.error, "seconds": each.used} for each in earlier]
            arguments = {"space": family.space, "tried": told, "count": count, "seed": self.sweep.seed + len(tried)}
            request = Request(Job("search", "suggest", tuning.PRELOAD, {}, arguments), SUGGEST_SECONDS, timed=False)
            for outcome in list(dispatcher.run([request], self._cutoff(0.3), share_time=False)):
                if outcome.result.status == "finished":
                    return read_json(outcome.folder / "suggested.json")
                self._say(f"The search of settings {outcome.result.status}: {outcome.result.reason.strip()[:300]}")
            return []

        lanes = self.planner.cores / (self.sweep.planned_folds + self._refits("screening"))
        return Scheduler(self.families, tried, self.clock.budget, self._left(), lanes, suggest)

    def _refits(self, stage: str) -> int:
        folds, split = self.sweep.planned_folds, self.dataset.folds.split
        wanted = split == "blocks" or self.dataset.fold_count <= FEW_FOLDS
        return int(split == "forward" or (stage == "final" and wanted and folds % self.planner.cores != 0))

    def _plan(self, planned: Round, dispatcher: Dispatcher) -> None:
        sweep, proposals = self.sweep, planned.proposals
        candidates = [candidate_of(self.menu, each, self._refits(planned.stage)) for each in proposals]
        self._prepare(dispatcher, candidates)

        def fits(factor: float) -> bool:
            times = [factor * each.seconds for each in proposals]
            return self.planner.span(candidates, times, sweep.planned_folds) <= self._left()

        factor = largest(fits, 1.0)
        self._say(f"{planned.stage}: {'; '.join(dict.fromkeys(candidate.title for candidate in candidates))}")
        for proposal, candidate in zip(proposals, candidates, strict=True):
            seed = sweep.seed + 1000 * len(sweep.trials)
            trial = self._add_trial(candidate, seed, max(round(factor * proposal.seconds, 2), 0.01))
            sweep.origins[trial.id] = proposal.family.name, planned.stage
