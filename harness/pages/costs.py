"""Sections on time: what it bought, where it went, and how each learner came along."""

from collections import Counter

import numpy as np

from harness.files import read_json
from harness.pages.charts import BLUE, GREY, ORANGE, RED, Chart, Series, span_decades
from harness.pages.page import Section, Table
from harness.pages.standings import FAMILIES, Standings
from harness.sweep.results import Results

MOST_CURVES, MOST_LINES, MOST_FAILURES = 4, 5, 50


def budget(standings: Standings) -> Section:
    results, reached, spent = standings.results, dict[str, float](), 0.0
    for sweep in results.sweeps:  # one after another
        reached |= {
            trial.id: spent + sweep.reached.get(trial.id, 0.0) for trial in sweep.trials if trial.id not in reached
        }
        spent += sweep.spent
    entries = sorted(standings.trials, key=lambda entry: reached[entry.trial])
    times, scores = np.array([reached[entry.trial] for entry in entries]), np.array([entry.score for entry in entries])
    so_far = (np.maximum if results.metric.greater_is_better else np.minimum).accumulate(scores)
    series = [Series("best so far", [*times, spent], [*so_far, so_far[-1]], "steps", GREY)]
    for family in dict.fromkeys(families := list(map(standings.family, entries))):
        own = np.array(families) == family
        titles = [entry.title for entry, chosen in zip(entries, own, strict=True) if chosen]
        series.append(Series(family, times[own], scores[own], "points", FAMILIES[family], notes=titles))
    series.append(Series("stack", [spent], [standings.stack.scores.overall], "points", ORANGE))
    progress = Chart(
        "Best score against elapsed time", series, "seconds", (results.metric.name,), logarithmic=span_decades(scores)
    )

    seconds: dict[bool, Counter[str]] = {True: Counter(), False: Counter()}
    ended = [entry for entry in standings.entries if entry.status != "pending"]
    for entry in ended:
        seconds[entry.score is not None][entry.method] += entry.seconds  # type: ignore[assignment]
    bars = [
        Series(
            name, [each for _, each in own.most_common()], [method for method, _ in own.most_common()], "bars", colour
        )
        for name, own, colour in (("finished", seconds[True], BLUE), ("lost", seconds[False], RED))
        if own
    ]
    lost = [entry for entry in ended if entry.score is None]
    failures = [
        [entry.trial, entry.status.replace("_", " "), f"{entry.seconds:.1f}", entry.reason.strip()[:400]]
        for entry in lost
    ]
    about = (
        f"{spent:.0f} s of wall clock are spent, and {len(standings.trials)} of {len(results.trials)} trials have a "
        "score."
    )
    return Section(
        "Time and failures",
        about,
        [
            progress,
            Chart("Where the budget went", bars, "seconds, summed over jobs that ran side by side", sideways=True),
        ],
        [Table(("Trial", "Status", "Seconds", "Why"), failures[:MOST_FAILURES], "<<><")] if failures else [],
    )


def curves_of(results: Results, trial: str) -> dict[str, list[dict[int, float]]]:
    """Each kind of loss, with one curve for each fold: that of its first model, helpers aside."""
    found: dict[str, list[dict[int, float]]] = {}
    for folder in results.job_folders(trial)[: min(results.folds, MOST_LINES)]:
        curves = read_json(folder / "curves.json")
        own = [name for name in curves if not name.startswith(("base/", "transfer-", "teacher/"))]
        own.sort(key=lambda name: "pooled/" in name)  # which gets little time, and predicts few rows
        for kind, name in {name.rpartition("/")[2]: name for name in reversed(own)}.items():
            found.setdefault(kind, []).append(dict(curves[name]))
    return found


def curve_chart(results: Results, trial: str, title: str) -> Chart | None:
    series = [
        Series(kind.replace("_", " "), list(curve), list(curve.values()), colour=ORANGE if "check" in kind else BLUE)
        for kind, curves in curves_of(results, trial).items()
        for curve in curves
    ]
    if not series:
        return None
    losses = np.concatenate([each.y for each in series])
    return Chart(
        title,
        series,
        "step",
        (" and ".join(dict.fromkeys(each.name for each in series)),),
        logarithmic=span_decades(losses),
    )


def learning(standings: Standings) -> Section:
    leaders = sorted({entry.method: entry for entry in reversed(standings.trials)}.values(), key=standings.trials.index)
    charts = filter(None, (curve_chart(standings.results, entry.trial, entry.title) for entry in leaders))
    about = (
        "The best trial of each learner, with a line for each fold, in the learner's own loss. The check loss is on "
        "training rows that it set aside. One that is still falling at the end would gain from more time."
    )
    return Section("Learning curves", about, list(charts)[:MOST_CURVES])
