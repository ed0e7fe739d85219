"""Predicted events as a table."""

import numpy as np
import pyarrow as pa

from harness.data.reading import encode
from harness.data.schema import Columns
from harness.data.sequences import Sequences
from harness.data.task import Cells
from harness.events.labels import SCORE
from harness.events.precision import EventList

ROW = "row_id"


def in_order(events: EventList, data: Sequences) -> EventList:
    """By their sequences' names, and so the same however the file was read."""
    rank = encode(next(iter(data.keys.values())))[1][events.sequence] if data.keys else events.sequence
    return events[np.lexsort((events.kind, events.row, rank))]


def event_table(columns: Columns, data: Sequences, events: EventList) -> Cells:
    """An event's time is written as the data's file wrote it."""
    assert columns.events
    kinds = pa.array(columns.events.names).take(events.kind)
    named = {columns.time: data.ids.take(events.row), columns.targets[0]: kinds, SCORE: events.score}
    return {ROW: np.arange(len(events))} | data.key_columns(events.row) | named
