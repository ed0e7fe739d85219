"""Columns of any type as the text that a CSV file would hold."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
SECONDS_PER_DAY = 86400


class BadCell(Exception):
    """A cell that cannot be parsed. The table adds the file, the column and the value."""

    def __init__(self, row: int, fault: str, remedy: str) -> None:
        self.row, self.fault, self.remedy = row, fault, remedy


def reject(bad: np.ndarray, fault: str, remedy: str) -> None:
    if bad.any():
        raise BadCell(int(bad.argmax()), fault, remedy)


def matches(text: pa.ChunkedArray, pattern: str) -> np.ndarray:
    """Which cells are that pattern from end to end, in any letter case. Nulls are not."""
    return np.asarray(pc.fill_null(pc.match_substring_regex(text, f"(?i)^(?:{pattern})$"), False))


def try_cast(column: pa.ChunkedArray, to: pa.DataType) -> pa.ChunkedArray | None:
    try:
        column[:16].cast(to)  # Arrow is slow to fail on a column that is wrong throughout
        return column.cast(to)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None


def is_numeric(type_: pa.DataType) -> bool:
    return pa.types.is_integer(type_) or pa.types.is_floating(type_) or pa.types.is_boolean(type_)


def is_temporal(type_: pa.DataType) -> bool:
    return pa.types.is_temporal(type_) and not pa.types.is_interval(type_)


def simplified(column: pa.Array | pa.ChunkedArray) -> pa.ChunkedArray:
    """The column as numbers, flags, times or, failing those, strings."""
    if isinstance(column, pa.Array):
        column = pa.chunked_array([column])
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_float16(column.type):
        return column.cast(pa.float32())
    if is_numeric(column.type) or is_temporal(column.type):
        return column
    text = None if isinstance(column.type, pa.BaseExtensionType) else try_cast(column, pa.string())
    return pa.chunked_array([_printed(column.to_pylist())]) if text is None else text


def from_objects(values: Sequence[Any]) -> pa.ChunkedArray:
    """A column from Python values, with None for an empty cell. Mixed types become text, none being coerced."""
    rows_by_type = defaultdict(list)
    for row, value in enumerate(values):
        if value is not None:
            rows_by_type[type(value), str(getattr(value, "tzinfo", None))].append(row)
    if len(rows_by_type) <= 1:
        return _from_one_type(values)
    text = np.full(len(values), "", dtype=object)
    for rows in rows_by_type.values():
        text[rows] = as_text(_from_one_type([values[row] for row in rows])).to_numpy()
    return pa.chunked_array([pa.array(text, pa.string())])


def _from_one_type(values: Sequence[Any]) -> pa.ChunkedArray:
    try:
        return simplified(pa.array(values))
    except (pa.ArrowException, OverflowError, TypeError):
        return pa.chunked_array([_printed(values)])


def _printed(values: Iterable[Any]) -> pa.Array:
    return pa.array([None if value is None else str(value) for value in values], pa.string())


def as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """A simplified column as trimmed text, with "" for null and NaN."""
    if pa.types.is_string(column.type):
        text = pc.utf8_trim_whitespace(column)
    elif pa.types.is_boolean(column.type):
        text = pc.if_else(column, "True", "False")
    elif pa.types.is_floating(column.type):
        text = _float_text(column)
    elif pa.types.is_timestamp(column.type):
        text = _timestamp_text(column)
    elif pa.types.is_duration(column.type):
        text = _duration_text(column)
    elif pa.types.is_time(column.type):
        text = _without_trailing_zeros(column.cast(pa.string()))
    else:
        text = column.cast(pa.string())
    return pc.fill_null(text, "") if text.null_count else text


def _float_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    # Arrow would write a long whole number, such as an id, with an exponent.
    whole = pc.and_(pc.equal(pc.floor(column), column), pc.less(pc.abs(column), 2.0**63))
    digits = pc.if_else(whole, column, None).cast(pa.int64(), safe=False).cast(pa.string())
    return pc.coalesce(digits, pc.if_else(pc.or_(whole, pc.is_nan(column)), None, column).cast(pa.string()))


def _timestamp_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    text = _without_trailing_zeros(column.cast(pa.string()))
    if column.type.tz:
        return pc.replace_substring_regex(pc.replace_substring(text, "Z", "+0000"), r"(\d\d)$", r":\1")
    only_dates = pc.all(pc.ends_with(text, " 00:00:00")).as_py()
    return pc.replace_substring(text, " 00:00:00", "") if only_dates else text


def _duration_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    per_second = TICKS_PER_SECOND[column.type.unit]
    days, ticks = np.divmod(pc.fill_null(column.cast(pa.int64()), 0).to_numpy(), SECONDS_PER_DAY * per_second)
    clock = pa.array(ticks * (TICKS_PER_SECOND["ns"] // per_second), pa.time64("ns")).cast(pa.string())
    text = pc.binary_join_element_wise(pa.array(days).cast(pa.string()), _without_trailing_zeros(clock), " days ")
    return pc.if_else(column.is_valid(), text, None)


def _without_trailing_zeros(times: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.replace_substring_regex(times, r"(?:(\.\d*[1-9])|\.)0*(Z|[-+]\d{4})?$", r"\1\2")
