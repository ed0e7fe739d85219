"""Reading named columns from a user's file, with errors that point at the cell; writing predictions."""

import csv
import io
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from harness.errors import InputError
from harness.files import atomic

MISSING = ("", "na", "n/a", "#n/a", "nan", "null")
DELIMITERS = ",;\t|"
HEADER_SEARCH_LINES = 50


@dataclass(frozen=True)
class Table:
    path: Path
    cells: pa.Table
    decimal_comma_possible: bool = False

    def __contains__(self, name: str) -> bool:
        return name in self.cells.column_names

    def labels(self, name: str) -> pa.Array:
        """A column of identifiers, kept as text so that 007 and 7 stay apart."""
        text = pc.fill_null(self.cells[name].cast(pa.string()), "").combine_chunks()
        self.refuse(name, np.asarray(pc.equal(text, "")), "is empty", "Fill it in or remove the row.")
        return text

    def numbers(self, name: str, *, complete: bool = False) -> np.ndarray:
        """A column as float64, with NaN for missing values unless it must be `complete`."""
        column = self.cells[name]
        if not (pa.types.is_integer(column.type) or pa.types.is_floating(column.type) or column.type == pa.bool_()):
            column = self._parse(name, column.cast(pa.string()))
        values = column.cast(pa.float64(), safe=False).to_numpy()
        self.refuse(name, np.isinf(values), "is not finite", "Correct it, or leave the cell empty.")
        if complete:
            self.refuse(name, np.isnan(values), "is missing", "Fill it in or remove the row.")
        return values

    def refuse(self, name: str, bad: np.ndarray, fault: str, remedy: str) -> None:
        if bad.any():
            self._fail(name, int(bad.argmax()), fault, remedy)

    def _fail(self, name: str, row: int, fault: str, remedy: str) -> NoReturn:
        value = self.cells[name][row].as_py()
        raise InputError(f"{self.path}: column {name!r}, data row {row + 1}: {value!r} {fault}. {remedy}")

    def _parse(self, name: str, text: pa.ChunkedArray) -> pa.ChunkedArray:
        if (numbers := _as_numbers(text)) is not None:
            return numbers
        text = pc.if_else(pc.is_in(pc.utf8_lower(text), pa.array(MISSING)), None, text)
        if self.decimal_comma_possible and not pc.any(pc.match_substring(text, ".")).as_py():
            commas = pc.fill_null(pc.match_substring(text, ","), False)
            if pc.all(pc.match_substring_regex(text.filter(commas), r"^[-+]?[1-9]\d{0,2},\d{3}$")).as_py():
                fault = "could hold a decimal comma or a thousands separator"
                self.refuse(name, np.asarray(commas), fault, "Save numbers with a decimal point and no separators.")
            text = pc.replace_substring(text, ",", ".")
        if (numbers := _as_numbers(text)) is not None:
            return numbers
        good, bad = 0, len(text)  # Arrow does not say which cell it rejected
        while bad - good > 1:
            middle = (good + bad) // 2
            good, bad = (good, middle) if _as_numbers(text[good:middle]) is None else (middle, bad)
        self._fail(name, good, "is not a number", "Write it like -1234.5, or leave the cell empty if it is missing.")


def _as_numbers(text: pa.ChunkedArray) -> pa.ChunkedArray | None:
    try:
        return text.cast(pa.float64())
    except pa.ArrowInvalid:
        return None


def read_table(path: Path, required: Sequence[str], optional: Sequence[str] = ()) -> Table:
    """Read those columns of a CSV (plain or compressed) or Parquet file."""
    if not path.is_file():
        raise InputError(f"{path}: no such file.")
    try:
        table = (_read_parquet if path.suffix == ".parquet" else _read_csv)(path, required, optional)
    except (pa.ArrowException, csv.Error, OSError, UnicodeDecodeError) as error:
        raise InputError(f"{path} cannot be read ({error}). Save it as UTF-8 CSV or as Parquet.") from error
    if table.cells.num_rows == 0:
        raise InputError(f"{path} has a header and no rows.")
    return table


def _read_parquet(path: Path, required: Sequence[str], optional: Sequence[str]) -> Table:
    header = pyarrow.parquet.read_schema(path).names
    places = _locate(path, header, required, optional)
    cells = pyarrow.parquet.read_table(path, columns=[header[place] for place in places.values()])
    return Table(path, cells.rename_columns(list(places)))


def _read_csv(path: Path, required: Sequence[str], optional: Sequence[str]) -> Table:
    with io.TextIOWrapper(pa.input_stream(path), encoding="utf-8-sig") as file:
        lines = list(itertools.islice(file, HEADER_SEARCH_LINES))
    if not lines:
        raise InputError(f"{path} is empty.")
    # The header is the line, and the delimiter the character, that shows most of the wanted names.
    wanted = {_plain(name) for name in (*required, *optional)}
    readings = [
        (number, delimiter, next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)))
        for number, line in enumerate(lines)
        for delimiter in DELIMITERS
    ]
    number, delimiter, header = max(readings, key=lambda reading: len(wanted & set(map(_plain, reading[2]))))
    places = _locate(path, header, required, optional)
    kept = [str(place) for place in places.values()]
    cells = pyarrow.csv.read_csv(
        path,
        pyarrow.csv.ReadOptions(skip_rows=number + 1, column_names=[str(place) for place in range(len(header))]),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter,
            newlines_in_values=True,
            invalid_row_handler=lambda row: "error" if row.text.strip(delimiter + " \t\r\n") else "skip",
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(kept, pa.string()), include_columns=kept),
    )
    columns = [pc.utf8_trim_whitespace(column) for column in cells.columns]
    filled = np.logical_or.reduce([np.asarray(pc.not_equal(column, "")) for column in columns])
    cells = pa.table(columns, names=list(places))
    return Table(path, cells if filled.all() else cells.filter(filled), decimal_comma_possible=delimiter != ",")


def _plain(name: str) -> str:
    return name.strip().casefold().replace(" ", "_")


def _locate(path: Path, header: list[str], required: Sequence[str], optional: Sequence[str]) -> dict[str, int]:
    wanted = list(dict.fromkeys((*required, *optional)))
    places = {}
    for name in wanted:
        exact = [place for place, found in enumerate(header) if found.strip() == name]
        similar = [place for place, found in enumerate(header) if _plain(found) == _plain(name) and found not in wanted]
        matches = exact or similar
        if len(matches) > 1:
            raise InputError(f"{path} has {len(matches)} columns named {name!r}. Remove or rename all but one.")
        if matches:
            places[name] = matches[0]
        elif name in required:
            raise InputError(
                f"{path} has no column {name!r}. It has: {', '.join(header)[:300]}. Add that column, or rename one."
            )
    return places


def write_table(path: Path, columns: dict[str, pa.Array | np.ndarray]) -> None:
    """Write a CSV file (Parquet, if so named), with NaN as an empty cell."""
    table = pa.table({name: pa.array(values, from_pandas=True) for name, values in columns.items()})
    with atomic(path) as draft:
        if path.suffix == ".parquet":
            pyarrow.parquet.write_table(table, draft)
            return
        # Arrow quotes either all text or none; ids are quoted only when one of them needs it.
        texts = [pa.array(table.column_names), *(column for column in table.columns if column.type == pa.string())]
        special = any(pc.any(pc.match_substring_regex(text, '[",\r\n]')).as_py() for text in texts)
        style = "needed" if special else "none"
        with pa.output_stream(draft, compression="gzip" if path.suffix == ".gz" else None) as stream:
            pyarrow.csv.write_csv(table, stream, pyarrow.csv.WriteOptions(quoting_style=style, quoting_header=style))
