"""Where new data differs so much from the training data that predictions for it are guesses."""

from collections.abc import Iterator

import numpy as np
import pyarrow.compute as pc

from harness.data.reading import Reading, class_labels, places
from harness.data.schema import Columns, Problem
from harness.data.table import Table

FAR = 0.5  # of the training range, beyond either end of it
OTHER_PACE = 1.3  # times
MOST_SHOWN = 8


def new_labels(columns: Columns, table: Table) -> Iterator[str]:
    for name, known in columns.categories.items():
        labels = class_labels(table, name, columns.missing).drop_null()
        if len(new := pc.unique(labels.filter(places(labels, known) < 0))):
            shown = ", ".join(map(repr, new[:5].to_pylist()))
            yield f"{table.path}: {name!r} has values that training did not have ({shown}). They count as missing."


def novelties(problem: Problem, reading: Reading) -> list[str]:
    found = list(_of_values(problem, reading))
    more = [f"{reading.origin}: so do {len(found) - MOST_SHOWN} more inputs."] if len(found) > MOST_SHOWN else []
    return [*found[:MOST_SHOWN], *more, *reading.warnings, *_of_pace(problem, reading)]


def _of_values(problem: Problem, reading: Reading) -> Iterator[str]:
    for name, (low, high) in problem.ranges.items():
        values = reading.data.inputs[name]
        beyond = np.nan_to_num(np.fmax(low - values, values - high))
        if far := np.count_nonzero(beyond > FAR * (high - low)):
            yield (
                f"{reading.origin}: {name!r} is far outside its training range of {low:g} to {high:g} in {far:,} "
                f"rows, reaching {values[beyond.argmax()]:g}. Predictions there cannot be trusted. "
                "Is it in another unit?"
            )
        elif np.isnan(values).all():
            yield f"{reading.origin}: {name!r} has no values, so the predictions do without it."


def _of_pace(problem: Problem, reading: Reading) -> Iterator[str]:
    columns = problem.columns
    if problem.interval and len(steps := reading.data.intervals(columns.time)):
        pace = float(np.median(steps))
        if not 1 / OTHER_PACE < pace / problem.interval < OTHER_PACE:
            yield (
                f"{reading.origin}: rows are {pace:g} apart in {columns.time!r}, and were {problem.interval:g} apart "
                "in training. Predictions cannot be trusted. Is it in another unit, or at another rate?"
            )
