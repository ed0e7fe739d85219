"""Timestamps, dates, times of day and durations as seconds."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from harness.data.cells import (
    SECONDS_PER_DAY,
    TICKS_PER_SECOND,
    BadCell,
    as_text,
    is_temporal,
    matches,
    reject,
    try_cast,
)

ISO_REMEDY = "Write the whole column year first, like 2024-01-31 10:00:00."
NOT_A_TIME = "is not a time in the format of the rest of its column"

WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
DAY = r"\d\d?(?:st|nd|rd|th|\.)?"
FULL_YEAR = r"(?:1[6-9]|2[01])\d\d"
YEAR = rf"(?:{FULL_YEAR}|\d\d)"
DATE = "|".join(
    [
        rf"{FULL_YEAR}[-/.](?:\d\d?|{MONTH})[-/.]\d\d?",
        rf"{FULL_YEAR}-(?:0[1-9]|1[0-2])",
        rf"{FULL_YEAR}[01]\d[0-3]\d",
        rf"\d\d?(?:[-/]|\. ?)\d\d?(?:[-/]|\. ?){YEAR}",
        rf"{DAY}[-/ ]?{MONTH},?[-/ ]?{YEAR}",
        rf"{MONTH}[-/ ]{DAY},?[-/ ]{YEAR}",
        rf"{MONTH}[- ]{FULL_YEAR}",
    ]
)
CLOCK = (
    r"(?P<sign>[-+])?(?P<hours>\d{1,9}):(?P<minutes>[0-5]\d)(?::(?P<seconds>[0-5]\d)(?:[.,](?P<fraction>\d+))?)?"
    r"(?:\pZ?(?P<half>[ap])\.?m\.?)?"
    r" ?(?P<zone>(?:z|utc|gmt)?(?:(?P<side>[-+])(?P<zone_hours>[01]?\d)(?::?(?P<zone_minutes>[0-5]\d))?)?)"
)
DAY_PART = rf"{WEEKDAY}(?P<date>{DATE})|(?P<days>-?\d{{1,9}}) days?"
MOMENT = rf"(?i)^(?:(?:{DAY_PART})(?:$|,? +|[t_]))?(?:{CLOCK})?$"

ZONED = r"(?i)(:\d\d(?:[.,]\d+)?(?: ?[ap]\.?m\.?)?) ?(?:z|(?:utc|gmt)?[-+]\d\d?(?::?\d\d)?|utc|gmt)$"

# As _plain_dates leaves them. A two-digit year comes first only where it is written as ISO is.
DATE_FORMATS = (
    *(mark.join(order) for mark in "-/." for order in (("%Y", "%m", "%d"), ("%d", "%m", "%Y"), ("%m", "%d", "%Y"))),
    *(mark.join(order) for mark in "-/." for order in (("%d", "%m", "%y"), ("%m", "%d", "%y"))),
    *("%y-%m-%d", "%Y%m%d", "%Y-%m", "%d %b %Y", "%d %b %y", "%b %d %Y", "%b %d %y", "%Y %b %d", "%b %Y"),
)


class AmbiguousDate(BadCell):
    """A column that two date formats fit, with different results."""


def are_times(text: pa.Array) -> np.ndarray:
    """Which cells are meant as times, whether or not they can be read."""
    dated = rf"{WEEKDAY}(?:{DATE})(?:[, t_]+\d\d?(?:[-:.]?\d\d.{{0,30}})?)?"
    clock = r"(?:-?\d+ days?,? )?[-+]?\d+:[0-5]\d(?:[:.,]\d.{0,20}|\pZ?[ap]\.?m\.?)?|-?\d+ days?"
    ctime = rf"{WEEKDAY}{MONTH} +\d\d? \d\d:\d\d.*"
    return matches(text, f"{dated}|{clock}|{ctime}") & ~matches(text, r"\d+")


def typed_seconds(column: pa.ChunkedArray) -> np.ndarray:
    """A temporal column without nulls."""
    if pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("ms"))
    elif pa.types.is_time(column.type):
        column = column.cast(pa.time64("ns"))
    per_second = TICKS_PER_SECOND[column.type.unit]
    whole, ticks = np.divmod(column.cast(pa.int64()).to_numpy(), per_second)  # so that the unit changes no digit
    return whole + ticks / per_second


def local_seconds(column: pa.ChunkedArray) -> np.ndarray:
    """As a clock on the spot showed them: a zone is dropped, not applied."""
    if is_temporal(column.type):
        return typed_seconds(pc.local_timestamp(column) if getattr(column.type, "tz", None) else column)
    return parse_seconds(pc.replace_substring_regex(as_text(column), ZONED, r"\1", max_replacements=1))


def parse_seconds(text: pa.ChunkedArray) -> np.ndarray:
    """A column without nulls, all in one format."""
    for iso in (pa.timestamp("ns"), pa.timestamp("ns", "UTC")):
        if (stamps := try_cast(text, iso)) is not None:
            return typed_seconds(stamps)
    pieces = pc.extract_regex(text, MOMENT)
    reject(np.asarray(pieces.is_null()), "cannot be read as a time", ISO_REMEDY)
    fields = _Fields(pieces)
    dated = fields.has("date")
    reject(_minority(dated), NOT_A_TIME, ISO_REMEDY)
    fault = "differs from the rest of its column in having a UTC offset or none"
    reject(_minority(fields.has("zone")), fault, "Give every row an offset, or no row.")
    start = _midnights(fields["date"]) if dated.any() else fields.number("days") * SECONDS_PER_DAY
    sign = np.where(fields.equals("sign", "-"), -1, 1)
    offset = fields.number("zone_hours") * 3600 + fields.number("zone_minutes") * 60
    whole = start + sign * _clock_seconds(fields, dated) - np.where(fields.equals("side", "-"), -offset, offset)
    return whole + sign * pc.binary_join_element_wise("0.", fields["fraction"], "0", "").cast(pa.float64()).to_numpy()


class _Fields:
    """The groups of MOMENT in every row, "" where one is absent."""

    def __init__(self, pieces: pa.ChunkedArray) -> None:
        self._pieces = pieces

    def __getitem__(self, name: str) -> pa.ChunkedArray:
        return pc.struct_field(self._pieces, name)

    def equals(self, name: str, value: str) -> np.ndarray:
        return np.asarray(pc.equal(pc.ascii_lower(self[name]), value))

    def has(self, name: str) -> np.ndarray:
        return ~self.equals(name, "")

    def number(self, name: str) -> np.ndarray:
        return pc.utf8_lpad(self[name], 1, "0").cast(pa.int64()).to_numpy()


def _minority(mask: np.ndarray) -> np.ndarray:
    """The rows that differ from most rows or, in a tie, from the first."""
    return ~mask if 2 * mask.sum() + mask[0] > len(mask) else mask


def _clock_seconds(fields: _Fields, dated: np.ndarray) -> np.ndarray:
    hours, twelve_hour = fields.number("hours"), fields.has("half")
    impossible = (dated & ((hours > 24) | fields.has("sign"))) | (twelve_hour & (hours > 12))
    reject(impossible, "cannot be read as a time", ISO_REMEDY)
    fault = "could be hours and minutes or minutes and seconds"
    reject((hours > 24) & ~fields.has("seconds"), fault, "Write all three, like 00:25:30.")
    hours = np.where(twelve_hour, hours % 12 + 12 * fields.equals("half", "p"), hours)
    return hours * 3600 + fields.number("minutes") * 60 + fields.number("seconds")


def _midnights(dates: pa.ChunkedArray) -> np.ndarray:
    """The start of each row's day, by the one format that fits them all."""
    import pandas as pd  # Arrow's strptime would turn 31 February into March

    encoded = dates.combine_chunks().dictionary_encode()
    distinct, rows = _plain_dates(encoded.dictionary).to_pylist(), np.asarray(encoded.indices)
    readings = [
        pd.to_datetime(distinct, format=spelling, errors="coerce").to_numpy().astype("datetime64[D]")
        for spelling in DATE_FORMATS
    ]
    best = min(readings, key=lambda days: np.isnat(days).sum())
    reject(np.isnat(best)[rows], "is not a date in the format of the rest of its column", ISO_REMEDY)
    for other in readings:
        if not np.isnat(other).any() and (other != best).any():
            row = int((other != best)[rows].argmax())
            fault = f"could be {best[rows[row]]} or {other[rows[row]]}, and no row settles whether the day comes first"
            raise AmbiguousDate(row, fault, ISO_REMEDY)
    return best.astype(np.int64)[rows] * SECONDS_PER_DAY


def _plain_dates(dates: pa.Array) -> pa.Array:
    """Dates with a month's name as '31 jan 2024', and the others without spaces."""
    dates = pc.replace_substring_regex(pc.utf8_lower(dates), r"(\d)(?:st|nd|rd|th)", r"\1")
    named = pc.replace_substring_regex(dates, r"([a-z]{3})[a-z]*", r" \1 ")
    named = pc.utf8_trim_whitespace(pc.replace_substring_regex(named, "[-/., ]+", " "))
    return pc.if_else(pc.match_substring_regex(dates, "[a-z]"), named, pc.replace_substring(dates, " ", ""))
