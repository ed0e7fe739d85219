"""What to try next, as far as the results themselves say."""

import shlex
from collections.abc import Iterator

from harness.pages.standings import Standings
from harness.sweep.results import Entry

UNEVEN = 1.5  # times the overall error, above which a group is pointed out
REMEDIES = {
    "failed": "see why under Time and failures",
    "out_of_memory": "raise --memory",
    "timed_out": "raise --budget",
}


def advice(standings: Standings) -> Iterator[str]:
    results, scores = standings.results, standings.stack.scores
    if any(standings.family(entry) == "baseline" and standings.is_tied(entry) for entry in standings.trials):
        yield "Nothing beats a baseline. Check with `harness explore` that the inputs can tell the target at all."
    else:
        yield from _on_the_leaders(standings)
    if (folds := results.folds) < (count := results.latest.fold_count):
        yield f"Only {folds} of {count} folds are scored. A larger --budget adds the others, and narrows the intervals."
    if statuses := {entry.status for entry in standings.entries} & REMEDIES.keys():
        yield f"Some trials gave no score: {'; '.join(REMEDIES[status] for status in sorted(statuses))}."
    if len(scores.by_group) > 1 and not results.metric.greater_is_better:
        worst = max(scores.by_group, key=scores.by_group.__getitem__)
        if scores.by_group[worst] > UNEVEN * scores.overall > 0:
            yield (
                f"{worst} has {scores.by_group[worst] / scores.overall:.1f} times the overall error. More data of "
                "that kind, or a model of its own (the key per), may help most."
            )


def _on_the_leaders(standings: Standings) -> Iterator[str]:
    def export(entry: Entry) -> str:
        return f"`harness export --sweep {shlex.quote(entry.sweep)} --trial {entry.trial} --model DIR`"

    best, families = standings.trials[0], set(map(standings.family, standings.trials))
    if not standings.is_tied(next(entry for entry in standings.entries if entry.learner == "stack")):
        yield (
            "The stack scores worse than the best trial. Its score is cross-fitted, while that trial's is the best of "
            f"many, and so flattered. More folds settle it; {export(best)} takes the trial alone."
        )
    if len(tied := [entry for entry in standings.trials if standings.is_tied(entry)]) > 1:
        quickest = min(tied, key=lambda entry: entry.predict_seconds or 0)
        yield f"{len(tied)} trials tie with the best. The quickest of them to predict: {export(quickest)}."
    if "deep" not in families:
        yield "No net has a score yet. Add a trial of lstm, or raise --budget."
    elif standings.family(best) == "deep":
        yield "A net leads, and nets often gain from time. A larger --budget builds on this sweep."
    elif standings.family(best) == "tabular":
        yield f"A tabular learner leads, so features count most. Add some, and test them with --ablate {best.learner}."
