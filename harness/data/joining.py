"""Checks that a further table means the same sequences and times as the main one. A silent mismatch would lose rows."""

import re
import unicodedata
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from harness.data.table import Table
from harness.errors import InputError


def loosely(text: str) -> str:
    """Without what a spreadsheet or a typist may change: letter case, leading zeros and a decimal point."""
    return re.sub(r"(?<!\d)0+(?=\d)|(?<=\d)\.0+(?!\d)", "", unicodedata.normalize("NFKC", text).casefold())


def lookalikes(labels: Iterable[str]) -> tuple[str, str] | None:
    """Two that may be one label, spelt in two ways."""
    spellings: dict[str, str] = {}
    for label in labels:
        if (other := spellings.setdefault(loosely(label).rstrip("."), label)) != label:
            return other, label
    return None


def shown(name: str) -> str:
    """A sequence's joined keys, for a message."""
    return repr(name.strip("\x1f").replace("\x1f", ", "))


def check_names(table: Table, named: pa.Array, sequences: pa.Array) -> None:
    own, known = set(pc.unique(named).to_pylist()), set(sequences.to_pylist())
    unnamed = {loosely(name): name for name in known - own}
    for name in sorted(own - known):
        if match := unnamed.get(loosely(name)):
            raise InputError(
                f"{table.path} names the sequence {shown(name)}, and the recordings have {shown(match)}. "
                "Spell it the same in both."
            )


def check_clocks(table: Table, name: str, main: Table, main_name: str) -> None:
    own, other = _clock(table, name), _clock(main, main_name)
    if own and other and own != other:
        raise InputError(
            f"{table.path}: {name!r} holds {own}, and {main_name!r} of {main.path} holds {other}. Write both alike."
        )


def _clock(table: Table, name: str) -> str:
    if (kind := table.kind(name)) != "time":
        return "plain numbers" if kind == "number" else ""
    return f"times {'with' if table.has_zone(name) else 'without'} a UTC offset"
