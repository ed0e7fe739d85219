"""From a table of events to a target at each step: a probability for each kind of event, and the rest for none."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from harness.data.joining import check_names, lookalikes
from harness.data.reading import class_labels, encode, joined_keys, places
from harness.data.schema import Columns, Events
from harness.data.sequences import Sequences
from harness.data.table import Source, Table, read_table
from harness.errors import InputError
from harness.events.precision import EventList

SCORE = "score"
MOST_KINDS = 50


@dataclass(frozen=True)
class EventTable:
    """A row without a time says that its sequence was looked at, and could not be labelled there."""

    table: Table
    sequences: pa.Array
    kinds: pa.Array
    times: np.ndarray

    @classmethod
    def read(cls, source: Source, columns: Columns, label: str, *, predicted: bool = False) -> "EventTable":
        named = [*columns.keys, columns.time, *columns.targets, *([SCORE] if predicted else [])]
        table = read_table(source, named, missing=columns.missing, label=label, empty=predicted)
        times, kinds = table.times(columns.time, complete=predicted), class_labels(table, columns.targets[0], ())
        table.refuse(columns.targets[0], ~np.isnan(times) & np.asarray(kinds.is_null()), "is empty", "Name the event.")
        return cls(table, joined_keys({name: table.labels(name) for name in columns.keys}, table.rows), kinds, times)

    def names(self) -> tuple[str, ...]:
        names = encode(self.kinds.filter(~np.isnan(self.times)))[0].to_pylist()
        if not 1 <= len(names) <= MOST_KINDS:
            raise InputError(f"{self.table.path} has {len(names)} kinds of event; there must be 1 to {MOST_KINDS}.")
        if pair := lookalikes(names):
            raise InputError(f"{self.table.path} has the events {pair[0]!r} and {pair[1]!r}. Spell each kind one way.")
        return tuple(names)

    def among(self, sequences: pa.Array, columns: Columns) -> EventList:
        """Those of these sequences that have a time. Their rows are the table's."""
        assert columns.events
        check_names(self.table, self.sequences, sequences)
        sequence, kind = places(self.sequences, sequences), places(self.kinds, columns.events.names)
        timed = ~np.isnan(self.times)
        remedy = f"Use one of: {', '.join(columns.events.names)}."
        self.table.refuse(columns.targets[0], timed & (kind < 0), "is no kind of event", remedy)
        score = self.table.numbers(SCORE, complete=True) if SCORE in self.table else np.ones(len(kind))
        return EventList(sequence, kind, self.times, score, np.arange(len(kind)))[timed & (sequence >= 0)]

    def labelled(self, sequences: pa.Array, events: Events) -> np.ndarray:
        has_events = places(sequences, self.sequences.filter(~np.isnan(self.times))) >= 0
        return has_events | (events.absent_is_quiet & (places(sequences, self.sequences) < 0))


def with_events(data: Sequences, listed: EventTable, columns: Columns) -> tuple[Sequences, list[str]]:
    """Labelled sequences, and warnings."""
    assert columns.events
    names, time = joined_keys(data.keys, len(data)), data.inputs[columns.time]
    events = listed.among(names, columns)
    events = events[
        np.unique(np.column_stack([events.sequence, events.time, events.kind]), axis=0, return_index=True)[1]
    ]
    events = replace(events, row=_nearest_rows(events, time, data.offsets))
    # One may lie in a gap, and still be found from its edge. One beyond the ends belongs to another part.
    slack = float(np.median(steps)) if len(steps := data.intervals(columns.time)) else 0.0
    first, last = time[data.offsets[:-1]][events.sequence], time[data.offsets[1:] - 1][events.sequence]
    inside = (first - slack <= events.time) & (events.time <= last + slack)
    inside &= data.scored[events.row] & (
        np.abs(time[events.row] - events.time) < max(slack, *columns.events.tolerances)
    )
    if not inside.any():
        raise InputError(
            f"{listed.table.path}: no event lies within a recording. It needs the recordings' own values in "
            f"{', '.join(map(repr, (*columns.keys, columns.time)))}."
        )
    warnings = []
    if outside := int((~inside).sum()):
        warnings.append(f"{listed.table.path}: {outside:,} events lie outside what was recorded, and are left out.")
    unknown, unnamed = places(listed.sequences, names) < 0, places(names, listed.sequences) < 0
    if unknown.any() and unnamed.any() and columns.events.absent_is_quiet:
        warnings.append(
            f"{listed.table.path} names sequences that are not in the training data, and none of "
            f"{unnamed.sum():,} that "
            f"are, such as {data.name_of(int(unnamed.argmax()))}. Those are taken to have had no event."
        )
    events, labelled = events[inside], data.per_row(listed.labelled(names, columns.events))
    target = _target(events, data.offsets, columns.events)
    target[~labelled] = np.nan
    stored = np.column_stack([events.row, events.kind, events.time])
    return replace(data, target=target, scored=data.scored & labelled, events=stored), warnings


def true_events(data: Sequences) -> EventList:
    assert data.events is not None
    row, kind = data.events[:, :2].astype(np.int64).T
    return EventList(data.sequences_of(row), kind, data.events[:, 2], np.ones(len(row)), row)


def _nearest_rows(events: EventList, time: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """The later of two that are as near."""
    rows = np.empty(len(events), dtype=np.int64)
    for sequence in np.unique(events.sequence):
        own, times = events.sequence == sequence, time[offsets[sequence] : offsets[sequence + 1]]
        rows[own] = offsets[sequence] + np.searchsorted((times[1:] + times[:-1]) / 2, events.time[own], side="right")
    return rows


def _target(events: EventList, offsets: np.ndarray, settings: Events) -> np.ndarray:
    rows, shape = events.row[:, None] + np.arange(-settings.reach, settings.reach + 1), settings.shape
    event, step = np.nonzero((rows >= offsets[events.sequence, None]) & (rows < offsets[events.sequence + 1, None]))
    target = np.zeros((offsets[-1], len(settings.names) + 1), dtype=np.float32)
    np.maximum.at(target, (rows[event, step], events.kind[event]), shape[step])
    target[:, -1] = np.maximum(1 - target.sum(axis=1), 0)
    return target / target.sum(axis=1, keepdims=True)
