"""The page about what a sweep found."""

from harness.pages import costs, mistakes, outcomes
from harness.pages.charts import GREY, ORANGE, Chart, Series
from harness.pages.importance import importance
from harness.pages.page import Page, Section, Table, number
from harness.pages.standings import Standings
from harness.sweep.records import Stack
from harness.sweep.results import Results

UNEVEN = 1.5  # times the overall error, above which a group is pointed out


def report_page(results: Results, stack: Stack) -> Page:
    standings, problem = Standings(results, stack), results.dataset.problem
    low, high = standings.estimates[stack.id].interval
    facts = [
        (
            number(stack.scores.overall),
            f"{results.metric.name} of the stack; 95% interval {number(low, '#.3g')} to {number(high, '#.3g')}",
        ),
        (number(standings.trials[0].score), f"of the best trial, {standings.trials[0].title}"),
        (f"{len(standings.trials)} of {len(results.trials)}", "trials finished"),
        (f"{sum(sweep.spent for sweep in results.sweeps):.0f} s", "of wall clock"),
    ]
    outcome = outcomes.events if problem.columns.events else outcomes.classes if problem.has_classes else None
    sections = [
        standings.leaderboard(),
        Section("What to try next", points=_advice(standings)),
        standings.grid(),
        standings.stacking(),
        *([outcome(standings)] if outcome else []),
        mistakes.breakdown(standings),
        mistakes.examples(standings),
        importance(results, standings.trials[0]),
        costs.learning(standings),
        costs.budget(standings),
        _submissions(standings),
    ]
    warnings = [
        *(each for sweep in results.sweeps for each in sweep.leaks),
        *(each.warning for each in standings.entries),
    ]
    title = f"Results of {results.latest.experiment}"
    return Page(
        title,
        results.describe(),
        results.latest.simulated,
        facts,
        list(dict.fromkeys(filter(None, warnings))),
        sections,
    )


def _advice(standings: Standings) -> list[str]:
    results, scores, best, advice = standings.results, standings.stack.scores, standings.trials[0], []
    if standings.family(best) == "baseline":
        advice.append(
            "Nothing beats a baseline. Check with `harness explore` that the inputs can tell the target at all."
        )
    if results.folds < results.latest.fold_count:
        advice.append(
            f"Only {results.folds} of {results.latest.fold_count} folds are scored. A larger --budget adds the "
            "others, and narrows the intervals."
        )
    if statuses := {entry.status for entry in standings.entries} & {"failed", "out_of_memory", "timed_out"}:
        remedies = {
            "failed": "see why under Time and failures",
            "out_of_memory": "raise --memory",
            "timed_out": "raise --budget",
        }
        advice.append(f"Some trials gave no score: {'; '.join(remedies[status] for status in sorted(statuses))}.")
    if not standings.is_tied(next(entry for entry in standings.entries if entry.learner == "stack")):
        advice.append(
            "The stack scores worse than the best trial. Its score is cross-fitted, while that trial's is the "
            "best of many "
            f"and so flattered. More folds settle it; `harness export --trial {best.trial} --model DIR` takes the "
            "trial alone."
        )
    if len(tied := [entry for entry in standings.trials if standings.is_tied(entry)]) > 1:
        quickest = min(tied, key=lambda entry: entry.predict_seconds or 0)
        advice.append(
            f"{len(tied)} trials tie with the best. The quickest of them to predict: `harness export --trial "
            f"{quickest.trial} --model DIR`."
        )
    if standings.family(best) == "deep":
        advice.append(
            "A net leads, and nets often gain from time. The same command with a larger --budget builds on this sweep."
        )
    elif standings.family(best) == "tabular":
        advice.append(
            "A tabular learner leads, so features count most. Add formulas, and test them with --ablate "
            f"{best.learner}."
        )
    if len(scores.by_group) > 1 and not results.metric.greater_is_better:
        worst = max(scores.by_group, key=scores.by_group.__getitem__)
        if scores.by_group[worst] > UNEVEN * scores.overall > 0:
            advice.append(
                f"{worst} has {scores.by_group[worst] / scores.overall:.1f} times the overall error. More data of "
                "that kind, or a model of its own (`per`), may help most."
            )
    return advice


def _submissions(standings: Standings) -> Section:
    """Those of any sweep of this data and metric, since each adds a point."""
    results = standings.results
    made = [
        each
        for each in results.store.submissions()
        if (each.data_id, each.metric) == (results.latest.data_id, results.metric.name)
    ]
    rows = [[each.id, each.file, each.winner, number(each.score), number(each.public)] for each in made]
    charts, about = [], "`harness attach FILE --public SCORE` records what a leaderboard gave a submission."
    if known := [each for each in made if each.public is not None]:
        validated, public = [each.score for each in known], [each.public or 0.0 for each in known]
        ends = [min(validated + public), max(validated + public)]
        points = Series(
            "", validated, public, "points", ORANGE, notes=[f"{each.file}: {each.winner}" for each in known]
        )
        charts = [
            Chart(
                "Public score against cross-validation",
                [Series("", ends, ends, "dashes", GREY), points],
                "cross-validated",
                ("public",),
            )
        ]
        about = (
            "If the points rise together, cross-validation can be trusted to choose. On the dotted line the two are "
            "equal."
        )
    header = ("Submission", "File", "Of", "Cross-validated", "Public")
    return Section("Submissions", about, charts, [Table(header, rows, "<<<>>")] if rows else [])
