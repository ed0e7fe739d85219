"""Further tables of a user's recordings, at rates of their own, as inputs at the main table's steps."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pyarrow as pa

from harness.data.alignment import coverage, summarise
from harness.data.joining import check_names
from harness.data.reading import encode, joined_keys, places
from harness.data.roles import is_named_like_an_id, names_a_subject, words
from harness.data.schema import Columns, Stream
from harness.data.sequences import Sequences
from harness.data.table import Source, Table, read_table
from harness.errors import InputError


def read_stream(stream: Stream, source: Source, columns: Columns, *, rest: bool = False) -> Table:
    named = [*columns.keys, stream.time, *filter(None, [stream.end, stream.state]), *stream.signals]
    return read_table(source, named, rest=rest, missing=columns.missing, label=f"stream {stream.name!r}", empty=True)


def studied(stream: Stream, table: Table, columns: Columns, no_inputs: Collection[str]) -> Stream:
    """With the states that its training table has or, unless they are named, its numeric measurements."""
    if stream.end:
        states = encode(table.labels(stream.state))[0].to_pylist() if stream.state else ["on"]
        stream = replace(stream, states=tuple(states))
    elif not stream.signals:
        taken = set(map(words, (*no_inputs, *columns.keys, stream.time, *columns.targets)))
        free = (
            name
            for name in table.names
            if words(name) not in taken and not (is_named_like_an_id(name) or names_a_subject(name))
        )
        stream = replace(stream, signals=tuple(name for name in free if table.kind(name) in ("number", "flag")))
    if not (table.rows and stream.names):
        raise InputError(f"{table.path} has no measurements for stream {stream.name!r}. Leave that stream out.")
    return stream


def aligned(
    stream: Stream, table: Table, data: Sequences, times: np.ndarray
) -> tuple[dict[str, np.ndarray], list[str]]:
    """Its inputs at these times, one for each row of `data`; and warnings."""
    named, known = (
        joined_keys({name: table.labels(name) for name in data.keys}, table.rows),
        joined_keys(data.keys, len(data)),
    )
    check_names(table, named, known)
    sequences, starts, warnings = places(named, known), times - stream.before * stream.width, []
    time = table.times(stream.time)
    order = np.lexsort((time, sequences))
    bounds = np.searchsorted(sequences[order], np.arange(len(data) + 1))
    signals = {name: table.numbers(name) for name in stream.signals}
    if stream.end:
        ends = table.times(stream.end)
        table.refuse(stream.end, ends < time, f"is before its {stream.time!r}", "Correct the interval.")
        states = places(table.labels(stream.state) if stream.state else pa.repeat("on", table.rows), stream.states)
        if stream.state and (new := np.flatnonzero((states < 0) & (sequences >= 0))).size:
            example = table.labels(stream.state)[new[0]].as_py()
            warnings.append(
                f"{table.path}: {stream.state!r} has values that training did not have, such as {example!r}. They "
                "are left out."
            )

    found = np.empty((len(stream.names), data.rows), dtype=np.float32)
    for number in range(len(data)):
        own, rows = order[bounds[number] : bounds[number + 1]], slice(*data.offsets[number : number + 2])
        if stream.end:
            of_state = {name: own[states[own] == code] for code, name in enumerate(stream.states)}
            intervals = {name: (time[each], ends[each]) for name, each in of_state.items()}
            columns = coverage(intervals, starts[rows], stream.width, stream.parts)
        else:
            samples = {name: values[own] for name, values in signals.items()}
            columns = summarise(
                time[own], samples, starts[rows], stream.width, stream.statistics, stream.parts, with_end=stream.before
            )
        found[:, rows] = list(columns.values())
    # A state may well stay off throughout a sequence, but a sensor should have samples in each.
    heard = np.logical_or.reduceat((found > 0 if stream.end else ~np.isnan(found)).any(axis=0), data.offsets[:-1])
    if not (heard.any() if stream.end else heard.all()):
        warnings.append(
            f"{table.path} has nothing at the times of {(~heard).sum():,} of the {len(data):,} sequences, such as "
            f"{data.name_of(int(heard.argmin()))}. Do their names and times match?"
        )
    return dict(zip(stream.names, found, strict=True)), warnings
