"""Spending a budget on the trials that an experiment lists, each with its share: the fair comparison."""

from harness.sweep.dispatch import Dispatcher
from harness.sweep.planning import SHORTEST_JOB
from harness.sweep.records import Candidate, status_of
from harness.sweep.runner import Runner

SPARE_SHARE = 0.15  # of the budget; with more than this left, the sweep looks for more to do


class ListedRunner(Runner):
    def describe(self) -> list[str]:
        planner = self.planner
        folds, times = planner.first_round(self.candidates, self._left())
        lines = [f"On {folds} folds of a new sweep, less the time to start:"]
        for candidate, seconds in zip(self.candidates, times, strict=True):
            allowance = f"{candidate.steps} steps" if candidate.steps else f"{seconds:.1f} s"
            refits = f", and for each of {candidate.refits} refits" if candidate.refits else ""
            sample = planner.sample(candidate, seconds)
            memory = f"about {planner.memory(candidate, sample) / 1e9:.1f} GB"
            part = f", on {sample:.1%} of the training sequences" if sample < 1 else ""
            lines.append(f"  {candidate.title}: {allowance} a fold{refits}, in {memory}{part}")
        return lines

    def _spend(self, dispatcher: Dispatcher) -> None:
        sweep = self.sweep
        added_budget = self.clock.budget > sweep.planned_budget
        unfinished = [trial.candidate for trial, _ in self._pending()]
        self._prepare(dispatcher, self.candidates if added_budget else unfinished)
        self._fit(dispatcher)
        # Time is also left over when trials fail or converge early.
        while added_budget or self.clock.left() > SPARE_SHARE * self.clock.budget:
            before = len(sweep.trials), sweep.planned_folds
            if sweep.trials:
                self._extend_plan(added_budget)
            else:
                self._make_plan()
            sweep.planned_budget, added_budget = max(sweep.planned_budget, self.clock.budget), False
            self.store.save(sweep)
            if (len(sweep.trials), sweep.planned_folds) == before:
                break
            short = "; a larger budget adds the others" if sweep.planned_folds < sweep.fold_count else ""
            self._say(f"{len(sweep.trials)} trials on {sweep.planned_folds} of {sweep.fold_count} folds{short}")
            self._prepare(dispatcher, [trial.candidate for trial, _ in self._pending()])
            self._fit(dispatcher)

    def _make_plan(self) -> None:
        sweep, candidates = self.sweep, self.candidates
        ready = [candidate for candidate in candidates if not self.preparation.obstacle(candidate)]
        folds, times = self.planner.first_round(ready, self._left()) if ready else (1, [])
        sweep.planned_folds = sweep.scored_folds = folds
        self._add_trials([(each, times[ready.index(each)] if each in ready else 0.0) for each in candidates])

    def _extend_plan(self, added_budget: bool) -> None:
        """Add the missing folds, then repeat the candidates that can use more time, with new seeds."""
        sweep = self.sweep
        sound = [trial for trial in sweep.trials if self._complete(trial, sweep.planned_folds)]
        ready = [each for each in self.candidates if self._wants_more(each, added_budget)]
        if not (sound or added_budget or ready):
            return
        # A candidate with no model yet, or none with the time that it asks for, comes before more folds for the others.
        served = [trial.candidate for trial in sound if trial.seconds >= (trial.candidate.fold_seconds or 0)]
        owed = [each for each in ready if each not in served]
        added, left = self.planner.added_folds(sound, owed, sweep.planned_folds, self._left())
        sweep.planned_folds += added
        if ready:
            plan = zip(ready, self.planner.allowances(ready, sweep.planned_folds, left), strict=True)
            self._add_trials([(each, span) for each, span in plan if span >= self._worth_running(each, added_budget)])

    def _worth_running(self, candidate: Candidate, added_budget: bool) -> float:
        """The least seconds a fold for which to repeat a candidate."""
        trial = self._latest(candidate)
        if trial is None or not self._complete(trial, self.sweep.scored_folds):
            return SHORTEST_JOB
        # Scraps of time would only add a weaker copy of each trial to a fair comparison.
        return 0.5 * (self.planner.least(candidate) if added_budget else trial.seconds)

    def _wants_more(self, candidate: Candidate, added_budget: bool) -> bool:
        trial = self._latest(candidate)
        if trial is None:
            return not self.preparation.obstacle(candidate)
        jobs = self._jobs(trial)
        if self._too_large(candidate):
            return True
        if (status := status_of(jobs)) != "finished":
            return added_budget and status in ("timed_out", "pending") and not self.preparation.obstacle(candidate)
        if candidate.steps:
            return False
        if candidate.seconds:
            return added_budget and (trial.seconds < self.planner.least(candidate) - 0.01 or trial.was_cut(jobs))
        return any(job and job.seconds > 0.3 * job.allowed_seconds for job in jobs)

    def _add_trials(self, plan: list[tuple[Candidate, float]]) -> None:
        sweep = self.sweep
        for candidate, seconds in plan:
            fixed = candidate.seconds or candidate.steps
            self._add_trial(candidate, sweep.seed + (0 if fixed else 1000 * sweep.rounds), seconds)
        sweep.rounds += 1
