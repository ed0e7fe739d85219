"""Sections on where the winner's held-out predictions go wrong."""

import numpy as np

from harness.data.dataset import Dataset
from harness.judging import Judged
from harness.metrics import LEAST_PROBABILITY, Metric
from harness.pages.charts import BLUE, GREY, Chart, Series
from harness.pages.page import Section, number
from harness.pages.sequences import sequence_chart, telling_signals
from harness.pages.standings import Standings
from harness.sweep.results import Results

STEP_BINS, SCATTERED = 40, 1500
STRETCH, EVENT_STRETCH = 400, 16  # steps; and for events, times the largest tolerance


def row_losses(dataset: Dataset, metric: Metric, truth: np.ndarray, finished: np.ndarray) -> np.ndarray:
    if metric.loss == "log":
        return -(truth * np.log(np.maximum(finished, LEAST_PROBABILITY))).sum(axis=1)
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
        charts.append(fit_chart(results, standings.winner.held_out))
    return Section("Errors", "Of the stack, on rows that it was not fitted on.", charts)


def _by_step(results: Results, judged: Judged) -> Chart:
    train = results.dataset.train
    steps = results.rows - train.offsets[train.sequences_of(results.rows)]
    width = 1 + int(steps.max()) // STEP_BINS
    scores = judged.by(steps // width)
    bars = Series("", [width * code for code in scores], list(scores.values()), "bars", BLUE)
    return Chart("By step", [bars], "step in the sequence", (results.metric.name,))


def fit_chart(results: Results, held_out: np.ndarray) -> Chart:
    """For numbers: the first target's predictions against its truth."""
    name, rows = (
        results.dataset.problem.columns.targets[0],
        np.random.default_rng(0).integers(len(held_out), size=min(len(held_out), SCATTERED)),
    )
    truth, predicted = results.truth[rows, 0], results.dataset.problem.finish(held_out[rows])[:, 0]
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
    sequences = train.sequences_of(results.rows)
    starts = results.rows - (results.rows - train.offsets[sequences]) % length
    starts, stretch = np.unique(starts, return_inverse=True)
    losses = np.bincount(stretch, row_losses(dataset, results.metric, results.truth, finished)) / np.bincount(stretch)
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
        if score := number(standings.judged.score(own, None), "#.3g"):
            title += f", {results.metric.name} {score}"
        charts.append(sequence_chart(title, dataset, rows, signals, predicted))
    cut = (
        f" Long sequences are cut into stretches of {length:,} steps." if np.diff(train.offsets).max() > length else ""
    )
    return Section("Typical and worst", f"The two in the middle by their loss, and the two with the most.{cut}", charts)
