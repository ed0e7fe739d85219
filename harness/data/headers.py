"""Finding the header among a file's first rows, and the wanted columns in it."""

import itertools
import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from harness.data.numerals import NUMBER
from harness.errors import InputError

MOST_COLUMNS = 2000
HEADER_SEARCH_ROWS = 100
TYPICAL_ROWS = 20
_VALUE = re.compile(rf"{NUMBER}|\d+[-/.:]\d+[-/.:]\d[-+:.\d TZ]*")

Rows = Sequence[Sequence[str]]


def plain(name: str) -> str:
    return "_".join(name.casefold().split())


@dataclass(frozen=True)
class Wanted:
    required: tuple[str, ...]
    optional: tuple[str, ...] = ()
    rest: bool = False

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys((*self.required, *self.optional)))

    @cached_property
    def _plain_names(self) -> set[str]:
        return set(map(plain, self.names))

    def shown_by(self, row: Sequence[str]) -> int:
        """How many of the names that row holds."""
        return len(self._plain_names.intersection(map(plain, row)))

    def satisfied_by(self, header: Sequence[str]) -> bool:
        return set(map(plain, self.required)) <= set(map(plain, header))

    def locate(self, origin: str, header: Sequence[str]) -> dict[str, int]:
        """The place of each column to read, in the header's order."""
        if self.rest and len(header) > MOST_COLUMNS:
            raise InputError(
                f"{origin} has {len(header):,} columns, and at most {MOST_COLUMNS:,} are read. "
                "Keep one row for each time step and one column for each sensor, or remove columns."
            )
        header, names = [found.strip() for found in header], self.names
        alike, reserved = defaultdict(list), set(names)
        for place, found in enumerate(header):
            alike[plain(found)].append(place)
        taken: dict[int, str] = {}
        for name in names:
            free = [place for place in alike[plain(name)] if place not in taken]
            exact = [place for place in free if header[place] == name]
            places = exact or [place for place in free if header[place] not in reserved]
            if not places:
                places = [place for place in alike[""] if unnamed(place) == name]
            _refuse_repeats(origin, name, len(places))
            if places:
                taken[places[0]] = name
            elif name in self.required:
                raise InputError(
                    f"{origin} has no column {name!r}. It has: {', '.join(header)[:300]}. "
                    "Add that column, or rename one."
                )
        if self.rest:
            taken = {place: taken.get(place) or found or unnamed(place) for place, found in enumerate(header)}
            for name, count in Counter(taken.values()).items():
                _refuse_repeats(origin, name, count)
        return {name: place for place, name in sorted(taken.items())}


def unnamed(place: int) -> str:
    return f"column {place + 1}"


def _refuse_repeats(origin: str, name: str, count: int) -> None:
    if count > 1:
        raise InputError(f"{origin} has {count} columns named {name!r}. Remove or rename all but one.")


def reach(row: Sequence[str]) -> int:
    """The row's length without its trailing empty cells."""
    return next((place for place in range(len(row), 0, -1) if row[place - 1].strip()), 0)


def _typical(rows: Rows) -> Rows:
    """The last few filled rows, which are the least likely to be notes above the table."""
    filled = [row for row in rows if reach(row)]
    return (list(itertools.dropwhile(lambda row: row[0].startswith("#"), filled)) or filled)[-TYPICAL_ROWS:]


def _filled(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def regularity(rows: Rows) -> int:
    """How many rows have the table's usual number of cells, or 0 if that is one: the case for a delimiter."""
    usual = max(statistics.multimode(map(len, _typical(rows))), default=1)
    return sum(len(row) == usual for row in rows) if usual > 1 else 0


def find_header(rows: Rows, wanted: Wanted) -> int:
    """The row that shows most of the wanted names or, where they do not settle it, that is shaped like a header."""
    shaped = _header_by_shape(rows)
    if not wanted.names or (wanted.required and wanted.satisfied_by(rows[shaped])):
        return shaped
    shown = [wanted.shown_by(row) for row in rows]
    if shown[shaped] == max(shown):
        return shaped
    named = shown.index(max(shown))
    # A name can also be a value, as in a column that says which sensor a row is from.
    return shaped if named > shaped and shown[named] == 1 and _is_data(rows, named) else named


def _header_by_shape(rows: Rows) -> int:
    """The first row that spans the table, which most titles and notes above it do not."""
    if not (body := _typical(rows)):
        return 0
    span, cells = statistics.median_high(map(reach, body)), statistics.median_high(map(_filled, body))
    spanning = (number for number, row in enumerate(rows) if reach(row) >= span and 2 * _filled(row) >= cells)
    first = next(spanning)
    if _is_data(rows, first):  # a header falls short of the data if its last columns have no names
        return first - 1 if first and _filled(rows[first - 1]) >= max(2, cells / 2) else first
    # Notes as wide as the table end at an empty row, after which come names and then the first values.
    last = next((number for number in spanning if _is_data(rows, number) or _values(rows[number][:1])), 0) - 1
    if last - 1 > first and not reach(rows[last - 1]) and reach(rows[last]) >= span and not _values(rows[last]):
        return last
    return first


def _values(row: Sequence[str]) -> list[str]:
    """The cells that are numbers or times."""
    return [cell for cell in map(str.strip, row) if _VALUE.fullmatch(cell)]


def _is_data(rows: Rows, number: int) -> bool:
    """Whether a row has values, and just where the next one has."""
    row = rows[number]
    following = next((later for later in rows[number + 1 :] if reach(later)), row)
    pairs = zip(map(str.strip, row), map(str.strip, following), strict=False)
    alike = all(bool(_VALUE.fullmatch(own)) == bool(_VALUE.fullmatch(next_)) for own, next_ in pairs if own and next_)
    return alike and bool(_values(row))


def _counts_columns(row: Sequence[str]) -> bool:
    """Whether the names are 0, 1, 2 and so on, as those of a saved array are."""
    values = _values(row)
    return len(values) > 1 and any(values == [str(start + step) for step in range(len(values))] for start in (0, 1))


def check_header(origin: str, rows: Rows, number: int, wanted: Wanted) -> None:
    """Refuse a file whose first row of data would be taken for the names."""
    if wanted.required or wanted.shown_by(rows[number]):
        return
    if _is_data(rows, number) and not _counts_columns(rows[number]):
        raise InputError(
            f"{origin} seems to have no header: it starts with {', '.join(rows[number])[:100]}. "
            "Add a first row that names the columns."
        )
