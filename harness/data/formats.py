"""The wanted columns of one CSV, Parquet or Excel file, or of a DataFrame."""

import csv
import datetime
import io
import itertools
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from harness.data.cells import as_text, from_objects, simplified
from harness.data.headers import HEADER_SEARCH_ROWS, Wanted, check_header, find_header, reach, regularity
from harness.data.numerals import shows_decimal_commas
from harness.data.sources import ARROW_CODECS, EXCEL_SUFFIXES, PARQUET_SUFFIXES, is_clutter, is_table_name
from harness.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

DELIMITERS = "\t;|,"  # a tie goes to the first, since commas also occur in names and numbers
UNREADABLE = (
    *(pa.ArrowException, csv.Error, OSError, UnicodeDecodeError, EOFError),
    *(lzma.LZMAError, zipfile.BadZipFile, zlib.error),
)


@dataclass(frozen=True)
class Part:
    """What one file or DataFrame adds to a table."""

    origin: str
    rows: int
    columns: dict[str, pa.ChunkedArray]
    decimal_commas: bool = False


def read_file(path: Path, wanted: Wanted) -> Part:
    suffix = path.suffix.lower()
    read = _read_parquet if suffix in PARQUET_SUFFIXES else _read_excel if suffix in EXCEL_SUFFIXES else _read_csv
    try:
        return read(path, wanted)
    except UNREADABLE as error:
        raise unreadable(path, error) from error


def unreadable(path: Path, error: Exception) -> InputError:
    return InputError(f"{path} cannot be read ({error}). Save it as UTF-8 CSV or as Parquet.")


def _named_or_filled(
    header: Sequence[str], places: dict[str, int], wanted: Wanted, column_at: Callable[[int], pa.ChunkedArray]
) -> dict[str, pa.ChunkedArray]:
    """The located columns, less those with neither a name nor a value, which trailing delimiters leave."""
    columns = {name: column_at(place) for name, place in places.items()}
    return {
        name: column
        for name, column in columns.items()
        if header[places[name]].strip() or name in wanted.names or not _blank_rows([column], len(column)).all()
    }


def _blank_rows(columns: Iterable[pa.ChunkedArray], rows: int) -> np.ndarray:
    blank = np.ones(rows, dtype=bool)
    for column in columns:
        blank[blank] = np.asarray(pc.equal(as_text(column if blank.all() else column.filter(blank)), ""))
        if not blank.any():
            break
    return blank


def read_frame(frame: "pd.DataFrame", wanted: Wanted, label: str) -> Part:
    names = [_frame_name(name) for name in frame.columns]
    # An index level that was also kept as a column, as set_index(drop=False) does, counts once.
    levels = {
        level: _frame_name(name)
        for level, name in enumerate(frame.index.names)
        if name is not None and _frame_name(name) not in names
    }
    header = [*levels.values(), *names]

    def column_at(place: int) -> pa.ChunkedArray:
        if place < len(levels):
            return _from_pandas(frame.index.get_level_values(list(levels)[place]).to_series())
        return _from_pandas(frame.iloc[:, place - len(levels)])

    return Part(label, len(frame), _named_or_filled(header, wanted.locate(label, header), wanted, column_at))


def _frame_name(name: object) -> str:
    return " ".join(filter(None, map(str, name))) if isinstance(name, tuple) else str(name)


def _from_pandas(series: "pd.Series") -> pa.ChunkedArray:
    import pandas as pd

    if isinstance(series.dtype, pd.CategoricalDtype):
        codes = series.cat.codes.to_numpy()
        return _from_pandas(series.cat.categories.to_series()).take(pa.array(codes, mask=codes < 0))
    if isinstance(series.dtype, pd.PeriodDtype):
        series = series.dt.to_timestamp()
    elif isinstance(series.dtype, pd.SparseDtype):
        series = pd.Series(series.to_numpy())
    arrow_would_coerce = series.dtype == object and pd.api.types.infer_dtype(series) != "string"
    if arrow_would_coerce or series.dtype.kind == "c" or isinstance(series.dtype, pd.IntervalDtype):
        return from_objects(np.where(series.isna(), np.array(None), series.to_numpy(dtype=object)).tolist())
    # Arrow shares the frame's memory, which its owner may go on to change.
    return simplified(pa.array(series.copy(), from_pandas=True))


def _read_parquet(path: Path, wanted: Wanted) -> Part:
    with pyarrow.parquet.ParquetFile(path) as file:
        stored, rows = file.schema_arrow.names, file.metadata.num_rows
        # pandas keeps an evenly spaced index in the metadata alone.
        indexes = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
        ranges = [
            (str(index["name"]), span)
            for index in indexes
            if isinstance(index, dict) and index["name"] is not None and str(index["name"]) not in stored
            if len(span := range(index["start"], index["stop"], index["step"])) == rows
        ]
        header = [re.sub(r"^__index_level_\d+__$", "", name) for name in stored] + [name for name, _ in ranges]
        places = wanted.locate(str(path), header)
        cells = file.read([stored[place] for place in places.values() if place < len(stored)])

    def column_at(place: int) -> pa.ChunkedArray:
        return simplified(cells[stored[place]] if place < len(stored) else pa.array(ranges[place - len(stored)][1]))

    return Part(str(path), rows, _named_or_filled(header, places, wanted, column_at))


def _read_excel(path: Path, wanted: Wanted) -> Part:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(path) as book:
            grids = {
                name: book.get_sheet_by_name(name, load_merged_cells=False).to_python() for name in book.sheet_names
            }
    except CalamineError as error:
        raise unreadable(path, error) from error
    sheets = {name: rows for name, rows in grids.items() if any(map(_has_values, rows))}
    if not sheets:
        raise InputError(f"{path} is empty.")
    heads = {name: [list(map(_excel_text, row)) for row in rows[:HEADER_SEARCH_ROWS]] for name, rows in sheets.items()}
    numbers = {name: find_header(head, wanted) for name, head in heads.items()}
    sheet = _choose_sheet(path, {name: heads[name][number] for name, number in numbers.items()}, wanted)
    head, number = heads[sheet], numbers[sheet]
    check_header(str(path), head, number, wanted)
    header, body = head[number], list(filter(_has_values, sheets[sheet][number + 1 :]))
    places = wanted.locate(str(path), header)
    columns = _named_or_filled(
        header, places, wanted, lambda place: from_objects([_excel_value(row[place]) for row in body])
    )
    return Part(str(path), len(body), columns, shows_decimal_commas(itertools.chain(*head[number + 1 :])))


def _has_values(row: Sequence[Any]) -> bool:
    return any(str(value).strip() for value in row)


def _excel_text(value: Any) -> str:
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _excel_value(value: Any) -> Any:
    if type(value) is datetime.date:  # how a timestamp at midnight arrives
        return datetime.datetime.combine(value, datetime.time())
    return None if value == "" else value


def _choose_sheet(path: Path, headers: dict[str, list[str]], wanted: Wanted) -> str:
    fitting = [name for name, header in headers.items() if wanted.satisfied_by(header)]
    fitting = [name for name in fitting if wanted.shown_by(headers[name])] or fitting
    fitting = [name for name in fitting if sum(map(bool, headers[name])) > 1] or fitting  # one column: a read-me
    if len(headers) == 1 or len(fitting) == 1:
        return (fitting or list(headers))[0]
    if fitting:
        raise InputError(
            f"{path} has {len(fitting)} sheets that could be the table: {', '.join(map(repr, fitting))}. "
            "Save the one to use as a file of its own."
        )
    found = "; ".join(f"{name!r} has {', '.join(filter(None, header))[:150]}" for name, header in headers.items())
    raise InputError(f"{path} has no sheet with the columns {', '.join(wanted.required)[:300]}: {found}.")


@dataclass(frozen=True)
class _Layout:
    """The start of a text file, as one delimiter splits it."""

    delimiter: str
    rows: list[list[str]]
    header_row: int
    lines_before_data: int

    @property
    def body(self) -> list[list[str]]:
        return [row for row in self.rows[self.header_row + 1 :] if reach(row)]

    @property
    def header(self) -> list[str]:
        """The names, fitted to the data if only one of the two has trailing delimiters."""
        names, body = self.rows[self.header_row], self.body
        widths = {len(row) for row in body}
        if len(widths) != 1 or max(map(reach, body)) > len(names) or reach(names) > min(widths):
            return names
        return (names + [""] * min(widths))[: min(widths)]


def _read_csv(path: Path, wanted: Wanted) -> Part:
    open_stream = _opener(path)
    with io.TextIOWrapper(open_stream(), encoding="utf-8-sig") as file:
        lines = list(itertools.islice(file, HEADER_SEARCH_ROWS))
    if not any(map(str.strip, lines)):
        raise InputError(f"{path} is empty.")
    layout = _find_layout(lines, wanted)
    check_header(str(path), layout.rows, layout.header_row, wanted)
    header = layout.header
    places = wanted.locate(str(path), header)
    if len(lines) == layout.lines_before_data < HEADER_SEARCH_ROWS:
        return Part(str(path), 0, dict.fromkeys(places, pa.chunked_array([], pa.string())))

    def read(kept: Collection[int]) -> pa.Table:
        try:
            return parse(kept, None)
        except pa.ArrowInvalid:
            return parse(kept, lambda row: "error" if row.text.strip(DELIMITERS + " \r\n") else "skip")

    def parse(kept: Collection[int], on_ragged_row: Callable[[Any], str] | None) -> pa.Table:
        names = [str(place) for place in sorted(kept)]
        with open_stream() as stream:
            return pyarrow.csv.read_csv(
                stream,
                pyarrow.csv.ReadOptions(
                    skip_rows=layout.lines_before_data,
                    column_names=[str(place) for place in range(len(header))],
                    block_size=int(np.clip(1000 * len(lines[-1]), 2**20, 2**25)),  # or wide rows make tiny chunks
                    use_threads=on_ragged_row is None,  # a thread that holds a Python function can abort the exit
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=layout.delimiter,
                    newlines_in_values=True,
                    invalid_row_handler=on_ragged_row,
                ),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), include_columns=names),
            )

    cells = read({*places.values(), len(header) - 1})
    _refuse_open_quote(path, cells.columns[-1], layout)
    blank = _blank_rows(cells.columns, cells.num_rows)
    if blank.any() and cells.num_columns < len(header):  # a row with a value in any column stays
        blank = _blank_rows(read(range(len(header))).columns, cells.num_rows)
    if blank.any():
        cells = cells.filter(~blank)
    columns = _named_or_filled(header, places, wanted, lambda place: cells[str(place)])
    return Part(str(path), cells.num_rows, columns, shows_decimal_commas(itertools.chain(*layout.body)))


def _refuse_open_quote(path: Path, last_column: pa.ChunkedArray, layout: _Layout) -> None:
    """Arrow takes all that follows an unclosed quote for one cell, and in the last column does not notice."""
    first, *others = (last_column[-1].as_py().splitlines() if len(last_column) else []) or [""]
    if others and all(line.count(layout.delimiter) >= len(layout.header) - 1 for line in others if line):
        raise InputError(
            f"{path}, data row {len(last_column)}: the quote before {first[:60]!r} is never closed. Close or remove it."
        )


def _opener(path: Path) -> Callable[[], pa.NativeFile]:
    """A function that opens the file's decompressed bytes."""
    suffix = path.suffix.lower()
    if suffix not in (".xz", ".zip"):
        return lambda: pa.input_stream(path, compression=ARROW_CODECS.get(suffix))
    content = lzma.decompress(path.read_bytes()) if suffix == ".xz" else _only_table_in_zip(path)
    return lambda: pa.BufferReader(content)


def _only_table_in_zip(path: Path) -> bytes:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/") and not is_clutter(PurePosixPath(name))]
        tables = [name for name in names if is_table_name(PurePosixPath(name))] or names
        if len(tables) != 1 or tables[0].lower().endswith((*PARQUET_SUFFIXES, *EXCEL_SUFFIXES)):
            raise InputError(
                f"{path} should hold one CSV file, and holds: {', '.join(tables)[:300] or 'nothing'}. "
                "Unpack it, and name the file or the folder."
            )
        try:
            return archive.read(tables[0])
        except RuntimeError as error:  # a password, or a method that zipfile lacks
            raise InputError(f"{path} cannot be unpacked ({error}). Unpack it, and name the file.") from error


def _find_layout(lines: list[str], wanted: Wanted) -> _Layout:
    """The delimiter that shows most of the wanted names and, among equals, gives the most regular rows."""
    if declared := re.fullmatch(r'"?sep=([ -~\t])"?[,;\s]*', lines[0], re.IGNORECASE):
        return _split(["\n", *lines[1:]], declared[1], wanted)
    text = "".join(lines)
    layouts, failure = [], csv.Error()
    for delimiter in DELIMITERS:
        if delimiter in text or delimiter == ",":
            try:
                layouts.append(_split(lines, delimiter, wanted))
            except csv.Error as error:  # with the wrong delimiter, a wide row is one overlong cell
                failure = error
    if not layouts:
        raise failure

    def merit(layout: _Layout) -> tuple[int, int, bool]:
        header = layout.rows[layout.header_row]
        return wanted.shown_by(header), regularity(layout.rows), len(header) > 1 or layout.delimiter == ","

    return max(layouts, key=merit)


def _split(lines: list[str], delimiter: str, wanted: Wanted) -> _Layout:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows, ends = zip(*((row, reader.line_num) for row in reader), strict=True)
    number = find_header(rows, wanted)
    return _Layout(delimiter, list(rows), number, ends[number])
