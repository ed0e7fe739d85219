"""From a table to Sequences, checking once what every later stage relies on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from harness.data.schema import Columns
from harness.data.sequences import Sequences, rows_of_stretches, steps_of
from harness.data.table import Table
from harness.errors import InputError

FLOAT32_MAX = float(np.finfo(np.float32).max)
MOST_STEPS = 10_000_000
DAY = 86_400


@dataclass(frozen=True)
class Order:
    """A table's rows by sequence, then by time."""

    table: Table
    rows: np.ndarray
    offsets: np.ndarray
    time: np.ndarray  # in this order

    @classmethod
    def of(cls, table: Table, keys: Sequence[str], time: str, keep_order: bool) -> "Order":
        codes = np.zeros(table.rows, dtype=np.int64)
        for number, name in enumerate(keys):
            distinct, own = encode(table.labels(name))
            codes = np.unique(codes * len(distinct) + own, return_inverse=True)[1] if number else own
        if (longest := (lengths := np.bincount(codes)).max()) > MOST_STEPS:
            raise InputError(
                f"{table.path} has a sequence of {longest:,} steps; the limit is {MOST_STEPS:,}. Cut it up."
            )
        times, step = table.times(time), np.diff(codes)
        if table.kind(time) == "time" and times.max() < DAY:
            past_midnight = np.append(False, (step == 0) & (np.diff(times) < -DAY / 2))
            if 0 < past_midnight.sum() == ((step == 0) & (np.diff(times) < 0)).sum():
                table.refuse(time, past_midnight, "seems to lie past midnight", "Add the date to each time.")
        in_order = np.all((step > 0) | ((step == 0) & (np.diff(times) >= 0)))
        rows = np.arange(table.rows) if in_order else np.lexsort((times, codes))
        repeated = (np.diff(codes[rows]) == 0) & (np.diff(times[rows]) == 0)
        if repeated.any() and not keep_order:
            one, other = rows[repeated.argmax() :][:2]
            sequence = ", ".join(f"{name} {table.labels(name)[one].as_py()!r}" for name in keys) or "the recording"
            raise InputError(
                f"{table.path}: {sequence} has more than one row at {time}={table.labels(time)[one].as_py()} "
                f"({table.where(one)} and {table.where(other)}). Remove the repeats, name the column that tells them "
                "apart with --sequence, or keep them in the file's order with --keep-order (keep_order = true)."
            )
        return cls(table, rows, np.concatenate([[0], np.cumsum(lengths)]), times[rows])

    def unsorted(self, values: np.ndarray) -> np.ndarray:
        in_file = np.empty_like(values)
        in_file[self.rows] = values
        return in_file

    def constant(self, name: str, values: np.ndarray, remedy: str = "") -> np.ndarray:
        """The one value that each sequence has, of values in this order."""
        low, high = (extreme.reduceat(values, self.offsets[:-1]) for extreme in (np.fmin, np.fmax))
        if (low < high).any():
            first = np.repeat(values[self.offsets[:-1]], np.diff(self.offsets))
            first = np.where(first == first, first, np.repeat(low, np.diff(self.offsets)))
            differs = self.unsorted((values < first) | (values > first))
            fault = "differs from the first row of its sequence"
            self.table.refuse(name, differs, fault, f"It must be constant within a sequence{remedy}.")
        return low

    def labels(self, name: str) -> pa.Array:
        """Each sequence's, of a column that is constant within them."""
        distinct, codes = encode(self.table.labels(name))
        return distinct.take(self.constant(name, codes[self.rows]))


class Reading(NamedTuple):
    """Sequences, with what validation and warnings need to know of where they came from."""

    data: Sequences
    origin: str
    time: np.ndarray  # as the file gives it
    labels: Mapping[str, pa.Array]  # each sequence's, of the columns that decide folds
    warnings: Sequence[str] = ()
    of_sequences: int = 0  # that the source has, if these may be a sample of them

    @classmethod
    def join(cls, parts: Sequence["Reading"], origin: str, group: str | None = None) -> "Reading":
        data = Sequences.join([part.data for part in parts])
        labels = {name: pa.concat_arrays([part.labels[name] for part in parts]) for name in parts[0].labels}
        data = replace(data, groups=encode(labels[group])[1]) if group in labels else data
        warnings = list(dict.fromkeys(warning for part in parts for warning in part.warnings))
        return cls(data, origin, np.concatenate([part.time for part in parts]), labels, warnings, parts[0].of_sequences)

    def only(self, sequences: np.ndarray) -> "Reading":
        rows, offsets = rows_of_stretches(self.data.offsets[sequences], np.diff(self.data.offsets)[sequences])
        labels = {name: text.take(sequences) for name, text in self.labels.items()}
        return self._replace(data=self.data.at(rows, offsets), time=self.time[rows], labels=labels)


def wanted_columns(columns: Columns, *, labelled: bool) -> tuple[list[str], list[str]]:
    """Those that a file must have, and those that it may."""
    columns = columns.in_file()
    required = [*columns.row_names, *columns.keys, *columns.constants, columns.time, *columns.signals]
    required += filter(None, [columns.clock])
    if labelled:
        labels = (*columns.targets, *columns.training_only, *columns.masks)
        return [*required, *labels, *filter(None, [columns.group, columns.weight])], []
    return [*required, *(columns.targets if columns.known_start else ())], list(columns.masks)


def to_sequences(order: Order, columns: Columns, *, labelled: bool) -> Sequences:
    table, rows, offsets = order.table, order.rows, order.offsets
    ids = unique_labels(table, columns.id) if columns.id else table.labels(columns.time)
    inputs = {name: read_input(table, name, columns)[rows] for name in (*columns.constants, *columns.signals)}
    for name in columns.constants:
        order.constant(name, inputs[name], ", unless it is named as a --signal")
    scored, known = scored_rows(table, columns)[rows], steps_of(offsets) < columns.known_start

    target, weight, groups = np.empty((len(rows), 0)), None, np.arange(len(offsets) - 1)
    if columns.targets and (labelled or columns.known_start):
        labels = read_targets(table, columns, None if labelled else order.unsorted(known))[rows]
        inputs |= dict(zip(columns.known, np.where(known, labels.T, np.nan), strict=False))
    if labelled:
        target, weight = labels if columns.targets else target, read_weights(table, columns)
        scored &= ~np.isnan(target).any(axis=1)
        if weight is not None:
            weight = weight[rows]
            scored &= weight > 0
        groups = encode(order.labels(columns.group))[1] if columns.group else groups
    elif columns.known_start and np.isnan(labels).all():
        raise InputError(
            f"{table.path} has no {columns.targets[0]!r} in the first {columns.known_start} rows of any sequence, "
            "which --known-start makes inputs. Fill them in."
        )
    time = steps_of(offsets).astype(np.float64) if columns.counts_rows else order.time
    inputs = {name: inputs.get(name, time) for name in columns.inputs}
    keys = {name: table.labels(name).take(rows[offsets[:-1]]) for name in columns.keys}
    extra = _training_only(table, columns)[rows] if labelled and columns.training_only else None
    return Sequences(inputs, offsets, ids.take(rows), keys, rows, scored & ~known, groups, target, weight, extra)


def _training_only(table: Table, columns: Columns) -> np.ndarray:
    classes = columns.training_only_classes if len(columns.training_only) == 1 else ()
    return read_targets(table, replace(columns, targets=columns.training_only, classes=classes))


def read_targets(table: Table, columns: Columns, needed: np.ndarray | None = None) -> np.ndarray:
    """Rows x outputs, in the file's order; NaN where a label is missing or not `needed`."""
    if not columns.classes:
        target = np.column_stack([_numbers(table, name) for name in columns.targets])
        return target if needed is None else np.where(needed[:, None], target, np.nan)
    (name,) = columns.targets
    labels = class_labels(table, name, columns.missing)
    given, codes = (
        np.asarray(pc.is_valid(labels)) & (True if needed is None else needed),
        places(labels, columns.classes),
    )
    table.refuse(name, given & (codes < 0), "is no class of the training data", "Correct it, or leave the cell empty.")
    return np.where(given[:, None], codes[:, None] == np.arange(len(columns.classes)), np.nan)


def class_labels(table: Table, name: str, missing: Sequence[str]) -> pa.Array:
    """With null for a missing one."""
    labels = table.labels(name, complete=False)
    return pc.if_else(pc.is_in(labels, pa.array(["", *missing])), None, labels)


def read_weights(table: Table, columns: Columns) -> np.ndarray | None:
    if columns.weight is None or columns.weight not in table:
        return None
    weight = table.numbers(columns.weight, complete=True)
    table.refuse(columns.weight, weight < 0, "is a negative weight", "Use 0 to leave a row out.")
    return weight


def scored_rows(table: Table, columns: Columns) -> np.ndarray:
    scored = np.ones(table.rows, dtype=bool)
    for name in (name for name in columns.masks if name in table):
        flag, role = table.numbers(name, complete=True), "scored" if name == columns.scored else "unscored"
        table.refuse(name, (flag != 0) & (flag != 1), "is neither 0 nor 1", f"It marks the {role} rows.")
        scored &= flag == (role == "scored")
    return scored


def unique_labels(table: Table, name: str) -> pa.Array:
    labels = table.labels(name)
    codes = np.asarray(labels.dictionary_encode().indices)
    table.refuse(name, codes != np.arange(len(codes)), "occurs more than once", "Each row needs its own.")
    return labels


def encode(labels: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """The distinct labels, in an order that does not depend on the file's (2 before 10), and each row's place."""
    encoded = labels.dictionary_encode()
    distinct = pa.table({"length": pc.utf8_length(encoded.dictionary), "text": encoded.dictionary})
    order = np.asarray(pc.sort_indices(distinct, [("length", "ascending"), ("text", "ascending")]))
    return encoded.dictionary.take(order), np.argsort(order)[np.asarray(encoded.indices)]


def joined_keys(keys: Mapping[str, pa.Array], count: int) -> pa.Array:
    """One text for each sequence, however many columns name it."""
    return pc.binary_join_element_wise(pa.repeat("", count), *keys.values(), "\x1f")


def places(wanted: pa.Array, among: pa.Array | Sequence[str]) -> np.ndarray:
    """-1 for those that are not among them."""
    among = among if isinstance(among, pa.Array) else pa.array(among, pa.string())
    return np.asarray(pc.fill_null(pc.index_in(wanted, among), -1))


def read_input(table: Table, name: str, columns: Columns) -> np.ndarray:
    if name not in columns.categories:
        return _numbers(table, name)
    codes = places(table.labels(name, complete=False), columns.categories[name])
    return np.where(codes < 0, np.nan, codes)


def _numbers(table: Table, name: str) -> np.ndarray:
    values = table.numbers(name)
    table.refuse(name, np.abs(values) > FLOAT32_MAX, "is too large for a model", "Rescale the column.")
    return values
