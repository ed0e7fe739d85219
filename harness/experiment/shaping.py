"""What an experiment file adds to the roles of a user's table: events, a step, a clock, streams and class weights."""

from dataclasses import replace

import numpy as np

from harness.data.reading import Order, class_labels, encode
from harness.data.roles import MOST_CLASSES
from harness.data.schema import Columns, Events, Step, Stream
from harness.data.sources import Source
from harness.data.streams import read_stream, studied
from harness.data.table import Table
from harness.errors import InputError, suggest
from harness.events.labels import SCORE, EventTable
from harness.events.tables import ROW
from harness.experiment.schema import ExperimentFile, StreamSection

TOLERANCES = (2, 6, 10, 15, 20, 25, 30, 40, 50, 60)  # steps


def shaped(columns: Columns, order: Order, file: ExperimentFile, streams: dict[str, Source]) -> Columns:
    waits = np.delete(np.diff(order.time), order.offsets[1:-1] - 1)
    interval = float(np.median(waits[waits > 0])) if (waits > 0).any() else 1.0
    columns = replace(columns, clock=file.clock, **_training_only(order.table, file))  # type: ignore[arg-type]
    if events := file.events:
        if events.step:
            measured = tuple(name for name in columns.signals if name not in (*columns.categories, *columns.masks))
            step, interval = Step(events.step, measured, tuple(events.statistics)), max(events.step, interval)
            columns = replace(
                columns, step=step, signals=tuple(name for name in columns.signals if name not in measured)
            )
        tolerances = tuple(events.tolerances or [interval * steps for steps in TOLERANCES])
        settings = Events((), tolerances, (events.widen[0], events.widen[1]), events.fade)
        columns = replace(columns, targets=tuple(file.target), events=settings)
    no_inputs = [
        *file.ignore,
        *file.training_only,
        *columns.masks,
        *filter(None, [columns.group, file.id, file.weight]),
    ]
    for name, section in file.streams.items():
        stream = _stream(name, section, columns, interval, file.causal)
        table = read_stream(stream, streams[name], columns, rest=not (stream.signals or stream.end))
        columns = replace(columns, streams=(*columns.streams, studied(stream, table, columns, no_inputs)))
    names = [*order.table.names, *columns.made]
    if taken := [name for name in columns.made if names.count(name) > 1]:
        raise InputError(f"{order.table.path}: the name {taken[0]!r} is needed for a new input. Rename that column.")
    return replace(columns, signals=(*columns.signals, *columns.made))


def with_kinds(columns: Columns, listed: EventTable) -> Columns:
    assert columns.events
    if taken := {ROW, SCORE} & {*columns.keys, columns.time, *columns.targets}:
        raise InputError(f"{listed.table.path}: the name {min(taken)!r} is needed for predicted events. Rename it.")
    return replace(columns, events=replace(columns.events, names=listed.names()))


def class_weights(columns: Columns, weights: dict[str, float]) -> tuple[float, ...]:
    classes = columns.classes or columns.targets
    if unknown := [name for name in weights if name not in classes]:
        raise InputError(f"class_weights: there is no class {unknown[0]!r}. {suggest(unknown[0], classes)}")
    return tuple(weights.get(name, 1.0) for name in classes) if weights else ()


def _stream(name: str, section: StreamSection, columns: Columns, interval: float, causal: bool) -> Stream:
    return Stream(
        name,
        section.start or section.time or columns.time,
        interval,
        causal,
        tuple(section.signal),
        tuple(section.statistics),
        tuple(section.parts),
        section.end,
        section.state,
    )


def _training_only(table: Table, file: ExperimentFile) -> dict[str, tuple[str, ...]]:
    names, labels = tuple(file.training_only), []
    if texts := [name for name in names if table.kind(name) in ("text", "flag")]:
        labels = encode(class_labels(table, texts[0], file.missing).drop_null())[0].to_pylist()
        if len(names) > 1 or not 2 <= len(labels) <= MOST_CLASSES:
            raise InputError(
                f"{table.path}: training_only takes columns of numbers, or one column of 2 to {MOST_CLASSES} labels; "
                f"{texts[0]!r} has {len(labels):,} labels."
            )
    return {"training_only": names, "training_only_classes": tuple(labels)}
