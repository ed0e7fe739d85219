"""Sections on where the winner's held-out predictions go wrong."""

from dataclasses import replace

import numpy as np

from harness.data.dataset import Dataset
from harness.judging import Judged
from harness.metrics import Metric, surprise
from harness.pages.charts import BLUE, GREY, Chart, Series
from harness.pages.page import Section, number
from harness.pages.sequences import sequence_chart, telling_signals
from harness.pages.standings import Standings
from harness.sweep.results import Results

STEP_BINS, SCATTERED, MOST_TARGETS = 40, 1500, 30
STRETCH, EVENT_STRETCH = 400, 16  # steps; and for events, times the largest tolerance


def row_losses(dataset: Dataset, metric: Metric, truth: np.ndarray, finished: np.ndarray) -> np.ndarray:
    if metric.loss == "log":
        return surprise(truth, finished)[:, 0]
    error = np.abs(finished - truth) / dataset.problem.scale(metric)
    return (error if metric.loss == "l1" else error**2).sum(axis=1)


def breakdown(standings: Standings) -> Section:
    results, scores, charts = standings.results, standings.stack.scores, []
    by_fold = {f"fold {fold}": score for fold, score in enumerate(scores.by_fold) if score is not None}
    for title, own in (("By group", scores.by_group), ("By fold", by_fold)):
        if len(own) > 1:
            charts.append(
                Chart(title, [Series("", list(own.values()), list(own), "bars", BLUE)], standings.axis, sideways=True)
            )
    if not results.dataset.problem.columns.events:
        charts.append(_by_step(results, standings.judged))
    if not results.dataset.problem.has_classes:
        charts += _by_target(results, standings.winner.held_out)
    return Section("Errors", "Of the stack, on rows that it was not fitted on.", charts)


def _by_step(results: Results, judged: Judged) -> Chart:
    train = results.dataset.train
    steps = results.rows - train.offsets[train.sequences_of(results.rows)]
    width = 1 + int(steps.max()) // STEP_BINS
    scores = judged.by(steps // width)
    bars = Series("", [width * code for code in scores], list(scores.values()), "bars", BLUE)
    return Chart("By step", [bars], "step in the sequence", (results.metric.name,))


def _by_target(results: Results, held_out: np.ndarray) -> list[Chart]:
    """Each one's score, and the fit of the worst few."""
    problem, finished = results.dataset.problem, results.dataset.problem.finish(held_out)
    if len(names := problem.columns.targets) == 1:
        return [fit_chart(results, held_out)]
    scores = [
        replace(problem, target_scale=(scale,)).score(
            results.metric, results.truth[:, [n]], finished[:, [n]], results.weight
        )
        for n, scale in enumerate(problem.target_scale)
    ]
    worst = np.argsort([-results.metric.rank(score) for score in scores])[:MOST_TARGETS]
    bars = Series("", [scores[n] for n in worst], [names[n] for n in worst], "bars", BLUE)
    chart = Chart("By target", [bars], f"{results.metric.name}, in deviations of the target", sideways=True)
    return [chart, *(fit_chart(results, held_out, column) for column in worst[:3])]


def fit_chart(results: Results, held_out: np.ndarray, column: int = 0) -> Chart:
    """For numbers: a target's predictions against its truth."""
    name, rows = (
        results.dataset.problem.columns.targets[column],
        np.random.default_rng(0).integers(len(held_out), size=min(len(held_out), SCATTERED)),
    )
    truth, predicted = results.truth[rows, column], results.dataset.problem.finish(held_out[rows])[:, column]
    ends = [truth.min(), truth.max()]
    series = [
        Series("", truth, predicted, "points", f"{BLUE}77", sizes=[4] * len(rows)),
        Series("", ends, ends, "dashes", GREY),
    ]
    return Chart("Predicted against true, on a sample", series, f"true {name}", (f"predicted {name}",))


def examples(standings: Standings) -> Section:
    results, dataset = standings.results, standings.results.dataset
    train, events = dataset.train, dataset.problem.columns.events
    finished = dataset.problem.finish(standings.winner.held_out)
    length = int(EVENT_STRETCH * max(events.tolerances) / (dataset.problem.interval or 1)) + 1 if events else STRETCH
    length = min(length, max(len(results.rows) // 6, 20)) if len(train) < 4 else length
    sequences = train.sequences_of(results.rows)
    starts = results.rows - (results.rows - train.offsets[sequences]) % length
    starts, stretch = np.unique(starts, return_inverse=True)
    weights, by_row = results.row_weights, row_losses(dataset, results.metric, results.truth, finished)
    losses = np.bincount(stretch, by_row * weights) / np.bincount(stretch, weights)
    eligible = np.bincount(stretch) >= np.median(np.bincount(stretch)) / 2  # a few rows are easily the worst
    if events and (eventful := eligible & (np.bincount(stretch, results.truth[:, -1] < 0.5) > 0)).any():
        eligible = eventful
    order = np.flatnonzero(eligible)[np.argsort(losses[eligible])]
    picks = {order[min(len(order) // 2 + n, len(order) - 1)]: "Typical" for n in (0, 1)}
    picks |= dict.fromkeys(order[::-1][: 2 if len(order) > 3 else 1], "Worst")

    signals, (names, codes), charts = telling_signals(dataset), dataset.strata(train), []
    for pick, label in picks.items():
        sequence, own = int(train.sequences_of(starts[pick])), np.flatnonzero(stretch == pick)
        rows = slice(starts[pick], min(starts[pick] + length, train.offsets[sequence + 1]))
        predicted = np.full((rows.stop - rows.start, finished.shape[1]), np.nan)
        predicted[results.rows[own] - rows.start] = finished[own]
        title = f"{label}: {train.name_of(sequence)}" + (f" ({names[codes[rows.start]]})" if len(names) > 1 else "")
        title += f", from step {rows.start - train.offsets[sequence]:,}" if rows.start > train.offsets[sequence] else ""
        if score := number(standings.judged.score(own, None), "#.3g"):
            title += f", {results.metric.name} {score}"
        charts.append(sequence_chart(title, dataset, rows, signals, predicted))
    cut = (
        f" Long sequences are cut into stretches of {length:,} steps." if np.diff(train.offsets).max() > length else ""
    )
    return Section("Typical and worst", f"Those in the middle by their loss, and those with the most.{cut}", charts)
