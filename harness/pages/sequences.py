"""A stretch of one sequence as a chart: its target, any prediction, and below them a few signals."""

from collections.abc import Sequence

import numpy as np

from harness.data.dataset import Dataset
from harness.data.leaks import unexplained
from harness.data.schema import Columns
from harness.pages.charts import BLACK, BLUE, GREY, ORANGE, PALETTE, Chart, Series, envelope

MOST_SIGNALS, MOST_TARGETS = 3, 3
EPOCH = 1e8  # times above this are taken for timestamps, and counted from the stretch's start


def class_names(columns: Columns) -> Sequence[str]:
    return (*columns.events.names, "none") if columns.events else columns.classes or columns.targets


def telling_signals(dataset: Dataset, known: dict[str, np.ndarray] | None = None) -> list[str]:
    """All of a few, or those that say most of the target and are seldom flat or missing. `known` spares "
    "`unexplained`."""
    columns = dataset.problem.columns
    if len(columns.signals) <= MOST_SIGNALS:
        return list(columns.signals)
    shares, origins, chosen = known or unexplained(columns, dataset.train), columns.origins(), dict[str, str]()

    def dullness(name: str) -> float:
        moves = np.abs(np.diff(dataset.train.inputs[name][:: 1 + dataset.train.rows // 2000])) > 0
        return float(np.fmin(shares[name], 1).mean() + max(0.5 - moves.mean(), 0))

    for name in sorted(columns.signals, key=dullness):
        if name != columns.hour:
            chosen.setdefault(origins.get(name, name.partition("_")[0]), name)  # one of each source
    return list(chosen.values())[:MOST_SIGNALS]


def sequence_chart(
    title: str, dataset: Dataset, rows: slice, signals: Sequence[str], predicted: np.ndarray | None = None
) -> Chart:
    """`predicted` is finished, for those training rows, and NaN where there is none."""
    problem, train = dataset.problem, dataset.train
    columns, time = problem.columns, train.inputs[problem.columns.time][rows]
    time, x_title = (time - time[0], f"{columns.time}, from the start") if time[0] > EPOCH else (time, columns.time)
    truth, series, labels = np.where(train.scored[rows, None], train.target[rows], np.nan), [], []
    if columns.events:
        # With no prediction to show, the events are drawn over the first signal.
        titles, top = ["probability"], np.array([0.0, 1.0])
        if predicted is None and signals:
            top = train.inputs[signals[0]][rows]
            series.append(Series("", *envelope(time, top), colour=GREY))
            titles, signals = [signals[0]], signals[1:]
        for kind, name in enumerate(columns.events.names[: len(PALETTE)]):
            assert train.events is not None
            own = train.events[
                (train.events[:, 1] == kind) & (train.events[:, 0] >= rows.start) & (train.events[:, 0] < rows.stop)
            ]
            at = time[own[:, 0].astype(int) - rows.start]
            x, y = np.repeat(at, 3), np.tile([np.fmin.reduce(top), np.fmax.reduce(top), np.nan], len(at))
            series.append(Series(f"true {name}", x, y, "line" if predicted is None else "dashes", PALETTE[kind]))
            if predicted is not None:
                series.append(Series(f"predicted {name}", *envelope(time, predicted[:, kind]), colour=PALETTE[kind]))
    elif problem.has_classes:
        titles, every = [""], slice(None, None, 1 + len(time) // 2000)
        shown = {"true": truth} | ({} if predicted is None else {"predicted": predicted})
        likeliest = {
            name: np.where(np.isnan(each[:, 0]), -1, each.argmax(axis=1))[every] for name, each in shown.items()
        }
        present = np.setdiff1d(np.concatenate(list(likeliest.values())), [-1])
        labels = [class_names(columns)[code] for code in present]
        for (name, codes), style, colour in zip(likeliest.items(), ("steps", "points"), (BLACK, ORANGE), strict=False):
            places = np.where(codes < 0, np.nan, np.searchsorted(present, codes))
            series.append(Series(name, time[every], places, style, colour, sizes=[6] * len(places)))  # type: ignore[arg-type]
    else:
        titles = list(columns.targets[:MOST_TARGETS])
        for panel in range(len(titles)):
            if not train.scored[rows].all():
                series.append(
                    Series("not scored", *envelope(time, train.target[rows, panel]), colour=GREY, panel=panel)
                )
            series.append(Series("true", *envelope(time, truth[:, panel]), colour=BLACK, panel=panel))
            if predicted is not None:
                series.append(Series("predicted", *envelope(time, predicted[:, panel]), colour=ORANGE, panel=panel))
    for panel, name in enumerate(signals, len(titles)):
        series.append(Series("", *envelope(time, train.inputs[name][rows]), colour=BLUE, panel=panel))
    return Chart(title, series, x_title, [*titles, *signals], y_labels=labels)
