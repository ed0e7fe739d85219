"""From files to an exported model's predictions, a part at a time if the task reads them so."""

from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pyarrow as pa
from threadpoolctl import threadpool_limits

from harness.data.novelty import novelties
from harness.data.reading import Reading, encode
from harness.data.sources import Source
from harness.data.task import Cells, Request, Streams
from harness.events.tables import ROW
from harness.stacking.model import Model
from harness.stacking.outputs import prediction_table
from harness.sweep.machine import usable_cores
from harness.threads import side_by_side

MOST_WARNINGS = 10
MOST_AT_ONCE = 4  # parts, each of which holds its features in memory


@dataclass(frozen=True)
class Predicted:
    table: Cells
    warnings: list[str]
    solved_share: float | None


def predict_source(model: Model, folder: Path, source: Source, streams: Streams) -> Predicted:
    task, cores = model.reader(folder), usable_cores()

    def predict(reading: Reading, threads: int) -> Predicted:
        raw, solved_share = model.predict(reading.data, folder, threads)
        table = prediction_table(model.problem, reading.data, raw, None, model.peak_distance)
        return Predicted(task.submission(table), novelties(model.problem, reading), solved_share)

    readings = task.parts(source, Request(labelled=False, streams=streams))
    # The first goes alone: libraries are imported there, and that is not safe in threads.
    first = predict(next(readings), cores)
    second = list(islice(readings, 1))
    if not second:
        return first
    workers = min(cores, MOST_AT_ONCE)
    with threadpool_limits(cores // workers):
        parts = [first, *side_by_side(lambda each: predict(each, cores // workers), chain(second, readings), workers)]
    table: Cells = {name: pa.concat_arrays([pa.array(part.table[name]) for part in parts]) for name in first.table}
    if model.peak_distance and ROW in table:
        order = np.argsort(encode(table[model.problem.columns.keys[0]])[1], kind="stable")
        table = {name: values.take(order) for name, values in table.items()} | {ROW: np.arange(len(order))}
    warnings = list(dict.fromkeys(warning for part in parts for warning in part.warnings))
    return Predicted(table, warnings[:MOST_WARNINGS], first.solved_share)
