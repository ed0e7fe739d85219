"""Sections for targets that are no numbers: confusion and calibration for classes, and a timeline for events."""

import numpy as np

from harness.data.folds import nights
from harness.events.labels import true_events
from harness.events.precision import average_precision
from harness.pages.charts import BLUE, GREY, PALETTE, Chart, Heatmap, Series
from harness.pages.page import Section
from harness.pages.sequences import class_names
from harness.pages.standings import Standings
from harness.sweep.results import Results

MOST_CLASSES, BINS, MOST_CELLS = 25, 10, 4_000_000
MOST_LINES, SHOWN_PER_EVENT = 30, 3


def classes(standings: Standings) -> Section:
    results = standings.results
    truth, chosen = results.truth, standings.winner.held_out.argmax(axis=1)
    confusion = np.array(
        [np.bincount(chosen, shares * results.row_weights, truth.shape[1]) for shares in truth.T]
    )  # true x predicted
    common = np.sort(np.argsort(-confusion.sum(axis=1), kind="stable")[:MOST_CLASSES])
    shares = (confusion / np.maximum(confusion.sum(axis=1, keepdims=True), 1e-9))[np.ix_(common, common)]
    names = [class_names(results.dataset.problem.columns)[each] for each in common]
    text = [[f"{100 * share:.0f}" if share >= 0.005 else "" for share in row] for row in shares]
    matrix = Heatmap(
        "Confusion: % of each true class", names, names, shares, text, "likeliest prediction", "true", len(names) > 8
    )
    return Section("Classes", charts=[matrix, calibration(results, standings.winner.held_out)])


def calibration(results: Results, held_out: np.ndarray) -> Chart:
    every, kinds = (
        slice(None, None, 1 + held_out.size // MOST_CELLS),
        slice(-1 if results.dataset.problem.columns.events else None),
    )
    chances, truth = (
        results.dataset.problem.finish(held_out[every])[:, kinds].ravel(),
        results.truth[every, kinds].ravel(),
    )
    bins = np.minimum(chances * BINS, BINS - 1).astype(int)
    counts, weights = np.bincount(bins), np.repeat(results.row_weights[every], len(bins) // len(results.rows[every]))
    total = np.bincount(bins, weights)[counts > 0]
    said, were = (np.bincount(bins, each * weights)[counts > 0] / total for each in (chances, truth))
    points = Series("", said, were, "points", BLUE, notes=[f"{count:,} predictions" for count in counts[counts > 0]])
    series = [Series("", [0, 1], [0, 1], "dashes", GREY), Series("", said, were, "line", BLUE), points]
    return Chart(
        "Calibration: on the diagonal, probabilities can be taken at their word",
        series,
        "predicted probability",
        ("share that was true",),
    )


def events(standings: Standings) -> Section:
    results, found = standings.results, standings.judged.events
    train, columns = results.dataset.train, results.dataset.problem.columns
    assert columns.events and found is not None
    truth = true_events(train)
    truth = truth[np.isin(truth.row, results.rows)]
    tolerances, time = sorted(columns.events.tolerances), train.inputs[columns.time]
    by_tolerance = [
        Series(name, tolerances, [average_precision(truth[truth.kind == kind], found, [each]) for each in tolerances])
        for kind, name in enumerate(columns.events.names)
    ]

    # A line for each night if there is a clock, and otherwise for each sequence.
    line_of = (
        nights(train.inputs[columns.hour], train.offsets) if columns.hour else train.per_row(np.arange(len(train)))
    )
    x = (train.inputs[columns.hour] + 12) % 24 if columns.hour else time - train.per_row(time[train.offsets[:-1]])
    lines, labels = np.unique(line_of[results.rows])[:MOST_LINES], {}
    for line in lines:
        sequence = int(train.sequences_of(np.searchsorted(line_of, [line]))[0])
        labels[line] = train.name_of(sequence) + (
            f", night {line - line_of[train.offsets[sequence]] + 1}" if columns.hour else ""
        )
    truth, found = (each[np.isin(line_of[each.row], lines)] for each in (truth, found))
    found = found[np.argsort(-found.score)[: SHOWN_PER_EVENT * max(len(truth), 5)]]
    series = [Series("", [np.nan] * len(labels), list(labels.values()), "points")]  # keeps every line, in order
    for kind, name in enumerate(columns.events.names[: len(PALETTE)]):
        true, own = truth[truth.kind == kind], found[found.kind == kind]
        sizes, notes = (
            3 + 11 * np.sqrt(own.score / found.score.max(initial=1e-9)),
            [f"score {each:.3f}" for each in own.score],
        )
        series.append(
            Series(
                f"predicted {name}",
                x[own.row],
                [labels[n] for n in line_of[own.row]],
                "points",
                f"{PALETTE[kind]}80",
                notes=notes,
                sizes=sizes,
            )
        )
        series.append(
            Series(f"true {name}", x[true.row], [labels[n] for n in line_of[true.row]], "ticks", PALETTE[kind])
        )
    x_title = "hours after noon" if columns.hour else f"{columns.time}, from the start"
    charts = [
        Chart("Timeline: a larger dot is a surer prediction", series, x_title, sideways=True, wide=True),
        Chart("Average precision by tolerance", by_tolerance, f"tolerance, in {columns.time}", ("average precision",)),
    ]
    return Section(
        "Events", f"The timeline shows up to {MOST_LINES} lines, and the surest of their predictions.", charts
    )
