"""Reading named columns from a user's files or DataFrame, with errors that point at the cell; writing predictions."""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NoReturn, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from harness.data.cells import (
    SECONDS_PER_DAY,
    BadCell,
    as_text,
    is_numeric,
    is_temporal,
    matches,
    reject,
    simplified,
    try_cast,
)
from harness.data.formats import Part, read_file, read_frame
from harness.data.headers import MOST_COLUMNS, Wanted
from harness.data.numerals import FLAGS, are_numbers, parse_numbers
from harness.data.sources import (
    ARROW_CODECS,
    COMPRESSED_SUFFIXES,
    EXCEL_SUFFIXES,
    PARQUET_SUFFIXES,
    Source,
    relative_names,
    short_names,
    source_files,
)
from harness.data.timestamps import ZONED, AmbiguousDate, are_times, local_seconds, parse_seconds, typed_seconds
from harness.errors import InputError
from harness.files import atomic

__all__ = [
    "FILE_COLUMN",
    "MOST_COLUMNS",
    "Kind",
    "Source",
    "Table",
    "check_table_name",
    "read_table",
    "source_files",
    "write_table",
]

FILE_COLUMN = "file"
MISSING = ("", "na", "n/a", "#n/a", "nan", "null")
KIND_SAMPLE = 1000
EXCEL_ROWS, EXCEL_COLUMNS, EXCEL_DIGITS = 2**20, 2**14, 15
FILL_IN = "Fill it in or remove the row."

Kind = Literal["empty", "number", "flag", "time", "text"]


@dataclass(frozen=True)
class Table:
    path: Path | str
    cells: pa.Table
    parts: tuple[Part, ...]
    missing: tuple[str, ...] = ()

    @property
    def rows(self) -> int:
        return int(self._starts[-1])

    @property
    def names(self) -> list[str]:
        return self.cells.column_names

    def __contains__(self, name: str) -> bool:
        return name in self.parts[0].columns

    def labels(self, name: str, *, complete: bool = True) -> pa.StringArray:
        """A column of identifiers, kept as text so that 007 and 7 stay apart."""
        text = as_text(self.cells[name]).combine_chunks()
        if complete:
            self.refuse(name, np.asarray(pc.equal(text, "")), "is empty", FILL_IN)
        return text

    def numbers(self, name: str, *, complete: bool = False) -> np.ndarray:
        """A column as float64, with NaN for missing values unless it must be `complete`."""
        values = self._plain_numbers(self.cells[name])
        if values is None:
            text = self._present(self.cells[name])
            values = self._plain_numbers(text)
        if values is None:
            values = self._by_file(name, text, lambda own, part: parse_numbers(own, decimal_commas=part.decimal_commas))
        values = self._without_sentinels(values, self.cells[name].type)
        self.refuse(name, np.isinf(values), "is not finite", "Correct it, or leave the cell empty.")
        if complete:
            self.refuse(name, np.isnan(values), "is missing", FILL_IN)
        return values

    def times(self, name: str, *, complete: bool = True) -> np.ndarray:
        """A column as float64: numbers as they are, and times as seconds (timestamps since 1970 UTC)."""
        if self.kind(name) not in ("time", "text"):
            return self.numbers(name, complete=complete)
        column = self.cells[name]
        if not complete and (blank := np.asarray(self._present(column).is_null())).any():
            filled = column.take(np.where(blank, blank.argmin(), np.arange(len(blank))))
            return np.where(blank, np.nan, replace(self, cells=pa.table({name: filled})).times(name))
        typed = is_temporal(column.type)
        present = column if typed and not self.missing else self._present(column)
        self.refuse(name, np.asarray(present.is_null()), "is missing", FILL_IN)
        if typed:
            return typed_seconds(column)
        with self._pointing_at(name):
            try:
                return parse_seconds(present)
            except BadCell as error:
                if len(self.parts) == 1 or isinstance(error, AmbiguousDate):
                    raise
        return self._by_file(name, present, lambda own, _: parse_seconds(own))

    def hours(self, name: str, rows: np.ndarray) -> np.ndarray:
        """The time of day that the timestamps of these rows show, in whatever zone they are."""
        column = self.cells[name].take(rows)
        try:
            reject(np.asarray(column.is_null()), "is missing", FILL_IN)
            return local_seconds(column) % SECONDS_PER_DAY / 3600
        except BadCell as bad:
            self._fail(name, int(rows[bad.row]), bad.fault, bad.remedy)

    def has_zone(self, name: str) -> bool:
        """Whether a column of times says how they relate to UTC."""
        if is_temporal((column := self.cells[name]).type):
            return bool(getattr(column.type, "tz", None))
        return bool(pc.any(pc.match_substring_regex(as_text(_sample(column)), ZONED)).as_py())

    def kind(self, name: str) -> Kind:
        """What a column is meant to hold. A few bad cells do not change that: `numbers` and `times` refuse them."""
        column = self.cells[name]
        if column.null_count == len(column):
            return "empty"
        if pa.types.is_boolean(column.type):
            return "flag"
        if is_temporal(column.type):
            return "time"
        if is_numeric(column.type):
            return "empty" if np.isnan(self._without_sentinels(_floats(column), column.type)).all() else "number"
        sample = self._present(_sample(column)).drop_null()
        if len(sample) < min(len(column), KIND_SAMPLE) / 10:
            sample = _sample(self._present(column).drop_null())
        if not len(sample):
            return "empty"
        if (numbers := try_cast(sample, pa.float64())) is not None:
            if np.isnan(self._without_sentinels(numbers.to_numpy(), numbers.type)).all():
                whole = try_cast(self._present(column), pa.float64())
                return "number" if whole is None else replace(self, cells=pa.table({name: whole})).kind(name)
            return "number"
        return _kind_of_text(sample)

    def where(self, row: int) -> str:
        """A row, counted from 0 over the whole table, as the user would look for it."""
        part, own_row = self._place(row)
        return f"data row {own_row}" if len(self.parts) == 1 else f"{self._file_names[part]}, data row {own_row}"

    def refuse(self, name: str, bad: np.ndarray, fault: str, remedy: str) -> None:
        if bad.any():
            self._fail(name, int(bad.argmax()), fault, remedy)

    def _fail(self, name: str, row: int, fault: str, remedy: str) -> NoReturn:
        part, own_row = self._place(row)
        cell = self.cells[name][row : row + 1]
        value = (cell if is_numeric(cell.type) and not cell.null_count else as_text(cell))[0].as_py()
        place = f"{self.parts[part].origin}: column {name!r}, data row {own_row}"
        raise InputError(f"{place}: {repr(value)[:200]} {fault}. {remedy}") from None

    @cached_property
    def _starts(self) -> np.ndarray:
        return np.cumsum([0, *(part.rows for part in self.parts)])

    @cached_property
    def _file_names(self) -> list[str]:
        return relative_names([Path(part.origin) for part in self.parts])

    def _place(self, row: int) -> tuple[int, int]:
        part = int(np.searchsorted(self._starts, row, side="right")) - 1
        return part, int(row - self._starts[part]) + 1

    @contextlib.contextmanager
    def _pointing_at(self, name: str, first_row: int = 0) -> Iterator[None]:
        try:
            yield
        except BadCell as bad:
            self._fail(name, first_row + bad.row, bad.fault, bad.remedy)

    def _by_file(
        self, name: str, text: pa.ChunkedArray, parse: Callable[[pa.ChunkedArray, Part], np.ndarray]
    ) -> np.ndarray:
        """Parse each file's rows apart, since each may have its own conventions."""
        values = []
        for part, start in zip(self.parts, self._starts.tolist(), strict=False):
            with self._pointing_at(name, start):
                values.append(parse(text.slice(start, part.rows), part))
        return np.concatenate(values)

    def _plain_numbers(self, column: pa.ChunkedArray) -> np.ndarray | None:
        """The fast way, for a column that needs no interpretation."""
        if is_numeric(column.type):
            return _floats(column)
        if is_temporal(column.type) or any(part.decimal_commas for part in self.parts):
            return None
        numbers = try_cast(column, pa.float64())
        return None if numbers is None else numbers.to_numpy()

    def _present(self, column: pa.ChunkedArray) -> pa.ChunkedArray:
        """The column as text, with null for every spelling of a missing value."""
        text = as_text(column)
        tokens = pc.utf8_lower(pa.array([*MISSING, *self.missing]))
        return pc.if_else(pc.is_in(pc.utf8_lower(text), tokens), None, text)

    def _without_sentinels(self, values: np.ndarray, stored_as: pa.DataType) -> np.ndarray:
        """Missing tokens that are numbers go by value, so that -999 also covers -999.0."""
        for token in self.missing:
            with contextlib.suppress(ValueError), np.errstate(over="ignore"):
                sentinel = float(np.float32(token) if pa.types.is_float32(stored_as) else token)
                values = np.where(values == sentinel, np.nan, values)
        return values


def _floats(column: pa.ChunkedArray) -> np.ndarray:
    return column.cast(pa.float64(), safe=False).to_numpy()


def _sample(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if len(column) <= KIND_SAMPLE:
        return column
    # At random, because evenly spaced rows could all be the same step of their sequences.
    return column.take(np.sort(np.random.default_rng(0).choice(len(column), KIND_SAMPLE, replace=False)))


def _kind_of_text(sample: pa.ChunkedArray) -> Kind:
    counted = pc.value_counts(sample)
    distinct, counts = counted.field("values"), np.asarray(counted.field("counts"))
    if matches(distinct, FLAGS).all():
        return "flag"

    def prevail(found: np.ndarray) -> bool:
        # A sensor that was mostly off has many readings and one word for the rest.
        return bool(counts[found].sum() > counts[~found].sum() or found.sum() >= 5 * (~found).sum())

    if prevail(are_times(distinct)):
        return "time"
    return "number" if prevail(are_numbers(distinct)) else "text"


def read_table(
    source: Source,
    required: Sequence[str],
    optional: Sequence[str] = (),
    *,
    rest: bool = False,
    missing: Sequence[str] = (),
    label: str = "the DataFrame",
    empty: bool = False,
) -> Table:
    """Read those columns, and with `rest` all others, of one or more files or of a DataFrame called `label`.

    `missing` lists further tokens that stand for a missing number or time. With `empty`, it may have no rows.
    """
    wanted = Wanted(tuple(required), tuple(optional), rest)
    files = source_files(source)
    parts = _read_files(files, wanted) if files else [read_frame(cast(Any, source), wanted, label)]
    if not empty and (bare := [part for part in parts if not part.rows]):
        raise InputError(f"{bare[0].origin} has a header and no rows.")
    cells = pa.table({name: _joined([part.columns[name] for part in parts]) for name in parts[0].columns})
    tokens = tuple(str(token).strip() for token in missing)
    return Table(_describe(source, files) if files else label, cells, tuple(parts), tokens)


def _describe(source: Source, files: list[Path]) -> Path | str:
    if len(files) == 1:
        return files[0]
    if isinstance(source, str | Path):
        return source
    return f"{files[0]} and {files[1] if len(files) == 2 else f'{len(files) - 1} more files'}"


def _read_files(files: list[Path], wanted: Wanted) -> list[Part]:
    name_files = FILE_COLUMN in wanted.names
    if name_files:
        required = tuple(name for name in wanted.required if name != FILE_COLUMN)
        wanted = Wanted(required, (*wanted.optional, FILE_COLUMN), wanted.rest)
    parts: list[Part] = []
    for file, short_name in zip(files, short_names(files), strict=True):
        part = read_file(file, wanted)
        if name_files and FILE_COLUMN not in part.columns:
            part = replace(part, columns={**part.columns, FILE_COLUMN: simplified(pa.repeat(short_name, part.rows))})
        parts.append(_named_like(parts[0], part) if parts else part)
    return parts


def _named_like(first: Part, part: Part) -> Part:
    """The part under the first one's column names, which may differ in letter case."""
    if part.columns.keys() == first.columns.keys():
        return part
    own = list(part.columns)
    places = Wanted((), tuple(first.columns)).locate(part.origin, own)
    differences = [(part, name, first) for name in first.columns if name not in places]
    differences += [(first, name, part) for place, name in enumerate(own) if place not in places.values()]
    if differences:
        lacking, name, having = differences[0]
        raise InputError(
            f"{lacking.origin} has no column {name!r}, which {having.origin} has. Give all files the same columns."
        )
    return replace(part, columns={name: part.columns[own[place]] for name, place in places.items()})


def _joined(columns: list[pa.ChunkedArray]) -> pa.ChunkedArray:
    if len({column.type for column in columns}) > 1:  # only text holds every type without loss
        columns = [as_text(column) for column in columns]
    return pa.chunked_array([chunk for column in columns for chunk in column.chunks], columns[0].type)


def check_table_name(path: Path) -> None:
    """Refuse a name that promises a format which `write_table` does not write."""
    suffix, inner = path.suffix.lower(), Path(path.stem).suffix.lower()
    unwritten = {*EXCEL_SUFFIXES, *COMPRESSED_SUFFIXES} - {".xlsx", *ARROW_CODECS}
    if suffix in unwritten or (suffix in ARROW_CODECS and inner in (*EXCEL_SUFFIXES, *PARQUET_SUFFIXES)):
        raise InputError(f"Cannot write {path} in that format. End the name in .csv, .csv.gz, .tsv, .parquet or .xlsx.")


def write_table(path: Path, columns: dict[str, pa.Array | np.ndarray]) -> None:
    """Write a CSV file (TSV, Parquet or Excel, if so named), with NaN as an empty cell."""
    check_table_name(path)
    table = pa.table({name: pa.array(values, from_pandas=True) for name, values in columns.items()})
    suffix = path.suffix.lower()
    if suffix == ".xlsx" and (table.num_rows >= EXCEL_ROWS or table.num_columns > EXCEL_COLUMNS):
        raise InputError(
            f"Cannot write {path}: {table.num_rows:,} rows of {table.num_columns:,} columns do not fit an Excel sheet. "
            "End the name in .csv or .parquet."
        )
    with atomic(path) as draft:
        if suffix in PARQUET_SUFFIXES:
            pyarrow.parquet.write_table(table, draft)
        elif suffix == ".xlsx":
            _write_excel(table, draft)
        else:
            tabs = path.name.lower().removesuffix(suffix if suffix in ARROW_CODECS else "").endswith(".tsv")
            _write_csv(table, draft, "\t" if tabs else ",", ARROW_CODECS.get(suffix))


def _write_csv(table: pa.Table, path: Path, delimiter: str, codec: str | None) -> None:
    # Arrow quotes either all text or none; ids are quoted only when one of them needs it.
    texts = [pa.array(table.column_names), *(c for c in map(simplified, table.columns) if c.type == pa.string())]
    special = any(pc.any(pc.match_substring_regex(text, f'["{delimiter}\r\n]')).as_py() for text in texts)
    style = "needed" if special else "none"
    options = pyarrow.csv.WriteOptions(delimiter=delimiter, quoting_style=style, quoting_header=style)
    with pa.output_stream(path, compression=codec) as stream:
        pyarrow.csv.write_csv(table, stream, options)


def _write_excel(table: pa.Table, path: Path) -> None:
    import xlsxwriter  # type: ignore[import-untyped]

    columns = [column if is_numeric(column.type) else as_text(column) for column in map(simplified, table.columns)]
    rows = zip(*(column.to_pylist() for column in columns), strict=True)
    with path.open("wb") as file, xlsxwriter.Workbook(file, {"constant_memory": True}) as book:
        sheet = book.add_worksheet()
        for row, values in enumerate([table.column_names, *rows]):
            for place, value in enumerate(values):
                if value is None or value == "":
                    continue
                too_long = isinstance(value, int) and abs(value) >= 10**EXCEL_DIGITS
                if isinstance(value, str) or too_long or not math.isfinite(value):
                    sheet.write_string(row, place, str(value))  # write() would make formulas and links of some
                else:
                    sheet.write(row, place, value)
