"""From a table to Sequences, checking once what every later stage relies on."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from harness.data.schema import Columns
from harness.data.sequences import Sequences
from harness.data.table import Table
from harness.errors import InputError

FLOAT32_MAX = float(np.finfo(np.float32).max)


def to_sequences(table: Table, columns: Columns, *, labelled: bool) -> Sequences:
    ids = unique_labels(table, columns.id)
    keys, codes = encode(table.labels(columns.sequence))
    complete = (columns.time, *columns.constants)
    numeric = (*columns.inputs, *(columns.targets if labelled else ()))
    values = {name: table.numbers(name, complete=name in complete) for name in numeric}
    for name, column in values.items():
        table.refuse(name, np.abs(column) > FLOAT32_MAX, "is too large for a model", "Rescale the column.")
    scored = scored_rows(table, columns)

    order = _sorted_order(codes, values[columns.time])
    values = {name: column[order] for name, column in values.items()}
    codes, scored = codes[order], scored[order]
    offsets = np.concatenate([[0], np.cumsum(np.bincount(codes))])
    repeated = (np.diff(codes) == 0) & (np.diff(values[columns.time]) == 0)
    if repeated.any():
        row = int(repeated.argmax())
        raise InputError(
            f"{table.path}: {columns.sequence} {keys[codes[row]].as_py()!r} has more than one row at "
            f"{columns.time}={values[columns.time][row]:g} (data rows {order[row] + 1} and {order[row + 1] + 1}). "
            "Remove the repeats."
        )

    target = np.empty((len(order), 0))
    if labelled:
        target = np.column_stack([values[name] for name in columns.targets])
        scored &= ~np.isnan(target).any(axis=1)
    groups = np.arange(len(keys))
    if labelled and columns.group:
        groups = _per_sequence(table, columns.group, encode(table.labels(columns.group))[1][order], offsets, order)
    for name in columns.constants:
        _per_sequence(table, name, values[name], offsets, order)
    inputs = {name: values[name] for name in columns.inputs}
    return Sequences(inputs, offsets, ids.take(order), keys, order, scored, groups, target)


def scored_rows(table: Table, columns: Columns) -> np.ndarray:
    if columns.unscored is None:
        return np.ones(table.cells.num_rows, dtype=bool)
    flag = table.numbers(columns.unscored, complete=True)
    table.refuse(columns.unscored, (flag != 0) & (flag != 1), "is neither 0 nor 1", "It marks the unscored rows.")
    return flag == 0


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


def sequence_codes(table: Table, name: str, data: Sequences) -> np.ndarray:
    """A column of labels that is constant within each sequence, as one number a sequence."""
    return _per_sequence(table, name, encode(table.labels(name))[1][data.file_rows], data.offsets, data.file_rows)


def _sorted_order(codes: np.ndarray, time: np.ndarray) -> np.ndarray:
    step = np.diff(codes)
    if np.all((step > 0) | ((step == 0) & (np.diff(time) >= 0))):
        return np.arange(len(codes))
    return np.lexsort((time, codes))


def _per_sequence(table: Table, name: str, values: np.ndarray, offsets: np.ndarray, order: np.ndarray) -> np.ndarray:
    first = values[offsets[:-1]]
    differs = np.zeros(len(values), dtype=bool)
    differs[order] = values != np.repeat(first, np.diff(offsets))
    table.refuse(name, differs, "differs from the first row of its sequence", "It must be constant within a sequence.")
    return first
