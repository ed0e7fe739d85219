"""Further tables of a user's recordings, at rates of their own, as inputs at the main table's steps."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from harness.data.alignment import coverage, summarise
from harness.data.reading import encode, joined_keys, places
from harness.data.schema import Columns, Stream
from harness.data.sequences import Sequences
from harness.data.table import Source, Table, read_table
from harness.errors import InputError


def read_stream(stream: Stream, source: Source, columns: Columns, *, rest: bool = False) -> Table:
    named = [*columns.keys, stream.time, *filter(None, [stream.end, stream.state]), *stream.signals]
    return read_table(source, named, rest=rest, missing=columns.missing, label=f"stream {stream.name!r}", empty=True)


def studied(stream: Stream, table: Table, columns: Columns) -> Stream:
    """With the states that its training table has or, unless they are named, its numeric columns."""
    if stream.end:
        states = encode(table.labels(stream.state))[0].to_pylist() if stream.state else ["on"]
        stream = replace(stream, states=tuple(states))
    elif not stream.signals:
        free = (name for name in table.names if name not in (*columns.keys, stream.time, *columns.targets))
        stream = replace(stream, signals=tuple(name for name in free if table.kind(name) in ("number", "flag")))
    if not (table.rows and stream.names):
        raise InputError(f"{table.path} has no measurements for stream {stream.name!r}. Leave that stream out.")
    return stream


def aligned(stream: Stream, table: Table, data: Sequences, starts: np.ndarray) -> dict[str, np.ndarray]:
    """Its inputs, for windows that open at `starts`, one for each row of `data`."""
    keys = {name: table.labels(name) for name in data.keys}
    sequences = places(joined_keys(keys, table.rows), joined_keys(data.keys, len(data)))
    time = table.times(stream.time)
    order = np.lexsort((time, sequences))
    bounds = np.searchsorted(sequences[order], np.arange(len(data) + 1))
    signals = {name: table.numbers(name) for name in stream.signals}
    if stream.end:
        ends = table.times(stream.end)
        table.refuse(stream.end, ends < time, f"is before its {stream.time!r}", "Correct the interval.")
        states = places(table.labels(stream.state) if stream.state else pa.repeat("on", table.rows), stream.states)

    found = np.empty((len(stream.names), data.rows), dtype=np.float32)
    for number in range(len(data)):
        own, rows = order[bounds[number] : bounds[number + 1]], slice(*data.offsets[number : number + 2])
        if stream.end:
            of_state = {name: own[states[own] == code] for code, name in enumerate(stream.states)}
            intervals = {name: (time[each], ends[each]) for name, each in of_state.items()}
            columns = coverage(intervals, starts[rows], stream.width, stream.parts)
        else:
            samples = {name: values[own] for name, values in signals.items()}
            columns = summarise(time[own], samples, starts[rows], stream.width, stream.statistics, stream.parts)
        found[:, rows] = list(columns.values())
    return dict(zip(stream.names, found, strict=True))


def is_silent(inputs: dict[str, np.ndarray]) -> bool:
    return not any(np.nan_to_num(values).any() for values in inputs.values())
