"""Where new data differs so much from the training data that predictions for it are guesses."""

from collections.abc import Iterator

import numpy as np
import pyarrow.compute as pc

from harness.data.reading import class_labels, places
from harness.data.schema import Problem
from harness.data.sequences import Sequences
from harness.data.table import Table

FAR = 0.5  # of the training range, beyond either end of it
OTHER_PACE = 1.3  # times


def novelties(problem: Problem, data: Sequences, table: Table) -> Iterator[str]:
    columns = problem.columns
    for name, (low, high) in problem.ranges.items():
        values = data.inputs[name]
        beyond = np.nan_to_num(np.fmax(low - values, values - high))
        if far := np.count_nonzero(beyond > FAR * (high - low)):
            yield (
                f"{table.path}: {name!r} is far outside its training range of {low:g} to {high:g} in {far:,} rows, "
                f"reaching {values[beyond.argmax()]:g}. Predictions there cannot be trusted. Is it in another unit?"
            )
        elif np.isnan(values).all():
            yield f"{table.path}: {name!r} has no values, so the predictions do without it."
    for name, known in columns.categories.items():
        labels = class_labels(table, name, columns.missing).drop_null()
        if len(new := pc.unique(labels.filter(places(labels, known) < 0))):
            shown = ", ".join(map(repr, new[:5].to_pylist()))
            yield f"{table.path}: {name!r} has values that training did not have ({shown}). They count as missing."
    if problem.interval and len(steps := data.intervals(columns.time)):
        pace = float(np.median(steps))
        if not 1 / OTHER_PACE < pace / problem.interval < OTHER_PACE:
            yield (
                f"{table.path}: rows are {pace:g} apart in {columns.time!r}, and were {problem.interval:g} apart in "
                "training. Predictions cannot be trusted. Is it in another unit, or at another rate?"
            )
