"""The page about what a sweep found."""

from harness.pages import costs, mistakes, outcomes
from harness.pages.advice import advice
from harness.pages.charts import GREY, ORANGE, Chart, Series
from harness.pages.importance import importance
from harness.pages.page import Page, Section, Table, number
from harness.pages.standings import Standings
from harness.sweep.records import Stack
from harness.sweep.results import Results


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
        Section("What to try next", points=list(advice(standings))),
        standings.grid(),
        standings.stacking(),
        *([outcome(standings)] if outcome else []),
        mistakes.breakdown(standings),
        mistakes.examples(standings),
        importance(results, standings.trials),
        costs.learning(standings),
        costs.budget(standings),
        _submissions(standings),
    ]
    unfinished = [sweep.name for sweep in results.sweeps if sweep.state in ("running", "interrupted")]
    warnings = [
        *(
            f"Sweep {name} has not finished. Unless it is still running, the same command goes on with it."
            for name in unfinished
        ),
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
