"""Long recordings read from Parquet one at a time, so that memory holds one of them and not the file."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from harness.data.cells import as_text, simplified
from harness.data.formats import UNREADABLE, Part, unreadable
from harness.data.headers import Wanted
from harness.data.sources import PARQUET_SUFFIXES, Source, source_files
from harness.data.table import Table
from harness.errors import InputError

BATCH_ROWS = 1 << 17


@dataclass(frozen=True)
class SeriesFile:
    path: Path
    stored: dict[str, str]  # the file's own spelling of each column
    names: list[str]  # of the series
    bounds: np.ndarray  # series `i` is rows `bounds[i]:bounds[i + 1]`

    @classmethod
    def open(cls, source: Source, key: str, wanted: Wanted) -> "SeriesFile | None":
        """None unless it is one Parquet file with each series' rows together. Any other must be read whole."""
        files = source_files(source)
        if len(files) != 1 or files[0].suffix.lower() not in PARQUET_SUFFIXES:
            return None
        try:
            header = pyarrow.parquet.read_schema(files[0]).names
            if not wanted.satisfied_by(header):
                return None
            stored = {name: header[place] for name, place in wanted.locate(str(files[0]), header).items()}
            runs = _runs(files[0], stored[key])
        except UNREADABLE as error:
            raise unreadable(files[0], error) from error
        return cls(files[0], stored, *runs) if runs else None

    def tables(self, chosen: np.ndarray, missing: tuple[str, ...]) -> Iterator[Table]:
        """Those with these numbers, which ascend."""
        batches, reached = self._batches(chosen), 0
        held: list[tuple[int, pa.RecordBatch]] = []
        for number in chosen:
            start, stop = self.bounds[number : number + 2]
            while reached < stop:
                place, batch = next(batches)
                held, reached = [*held, (place, batch)] if place > start else [(place, batch)], place + len(batch)
            held = [(place, batch) for place, batch in held if place + len(batch) > start]
            cells = pa.Table.from_batches(batch for _, batch in held).slice(start - held[0][0], stop - start)
            columns = {name: simplified(cells[stored]) for name, stored in self.stored.items()}
            origin = f"{self.path}, series {self.names[number]!r}"
            yield Table(origin, pa.table(columns), (Part(origin, len(cells), columns),), missing)

    def _batches(self, chosen: np.ndarray) -> Iterator[tuple[int, pa.RecordBatch]]:
        """With their first rows. Row groups that hold none of the series are skipped."""
        try:
            with pyarrow.parquet.ParquetFile(self.path, buffer_size=1 << 20, pre_buffer=False) as file:
                end = 0
                for group in range(file.num_row_groups):
                    place, end = end, end + file.metadata.row_group(group).num_rows
                    if ((self.bounds[chosen] < end) & (self.bounds[chosen + 1] > place)).any():
                        for batch in file.iter_batches(BATCH_ROWS, [group], [*self.stored.values()], use_threads=False):
                            yield place, batch
                            place += len(batch)
        except UNREADABLE as error:
            raise unreadable(self.path, error) from error


def parquet_rows(path: Path) -> int:
    """0 for a file of another format."""
    try:
        return pyarrow.parquet.read_metadata(path).num_rows if path.suffix.lower() in PARQUET_SUFFIXES else 0
    except UNREADABLE as error:
        raise unreadable(path, error) from error


def _runs(path: Path, key: str) -> tuple[list[str], np.ndarray] | None:
    starts: dict[str, int] = {}
    rows, latest = 0, None
    with pyarrow.parquet.ParquetFile(path, read_dictionary=[key], pre_buffer=False) as file:
        groups = (file.iter_batches(8 * BATCH_ROWS, [group], [key]) for group in range(file.num_row_groups))
        for keys in (batch[0] for group in groups for batch in group if len(batch)):
            codes = np.asarray(pc.fill_null(keys.dictionary_encode().indices, -1))
            changes = np.flatnonzero(np.diff(codes, prepend=-2))
            for row, name in zip(changes, as_text(simplified(keys.take(changes))).to_pylist(), strict=True):
                if name != latest:
                    if name in starts:
                        return None
                    starts[name], latest = rows + int(row), name
            rows += len(keys)
    if not rows:
        raise InputError(f"{path} has a header and no rows.")
    return list(starts), np.array([*starts.values(), rows])
