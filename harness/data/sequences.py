"""Sequences: a table sorted once into flat columns and offsets."""

import hashlib
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from harness.data.mapped import map_array, write_blocks
from harness.files import digest, read_json, write_json

_ARRAYS = ("offsets", "file_rows", "scored", "groups", "target", "weight", "training_only", "cuts", "events")
_BY_ROW = ("file_rows", "scored", "target", "weight", "training_only")
MOST_STRATA = 30


@dataclass(frozen=True)
class Sequences:
    """Rows in order of sequence, then time. Sequence `i` is rows `offsets[i]:offsets[i + 1]`."""

    inputs: Mapping[str, np.ndarray]  # floats, NaN where missing
    offsets: np.ndarray
    ids: pa.Array  # the text of each row's id, or else of its time
    keys: Mapping[str, pa.Array]  # the text that names each sequence
    file_rows: np.ndarray  # where each row stood in its file
    scored: np.ndarray  # which rows are predicted, and enter losses and scores
    groups: np.ndarray  # a number for each sequence; a split never separates equal ones
    target: np.ndarray  # rows x targets; no columns if there are no labels
    weight: np.ndarray | None = None
    training_only: np.ndarray | None = None  # rows x columns, NaN where missing
    cuts: np.ndarray | None = None  # for clips: which cut of the recordings each is from. Only cut 0 is validated
    events: np.ndarray | None = None  # the nearest row, the kind and the time of each true one

    def __post_init__(self) -> None:
        for array in (*self.inputs.values(), *self._arrays().values()):
            array.flags.writeable = False

    @classmethod
    def unnamed(
        cls, inputs: Mapping[str, np.ndarray], offsets: np.ndarray, scored: np.ndarray, target: np.ndarray
    ) -> "Sequences":
        """Sequences that come from no file."""
        rows, count = len(scored), len(offsets) - 1
        return cls(inputs, offsets, pa.nulls(rows), {}, np.arange(rows), scored, np.arange(count), target)

    @classmethod
    def join(cls, parts: Sequence["Sequences"]) -> "Sequences":
        """As if their files were one, with each sequence in a group of its own."""
        if len(parts) == 1:
            return parts[0]
        first, starts = parts[0], np.cumsum([0, *(part.rows for part in parts)])
        by_row = {
            name: np.concatenate([getattr(part, name) for part in parts]) for name in _BY_ROW if name in first._arrays()
        }
        by_row["file_rows"] += np.repeat(starts[:-1], np.diff(starts))
        return cls(
            inputs={name: np.concatenate([part.inputs[name] for part in parts]) for name in first.inputs},
            offsets=np.cumsum(np.concatenate([[0], *(np.diff(part.offsets) for part in parts)])),
            ids=pa.concat_arrays([part.ids for part in parts]),
            keys={name: pa.concat_arrays([part.keys[name] for part in parts]) for name in first.keys},
            groups=np.arange(sum(map(len, parts))),
            **by_row,
        )

    def at(self, rows: np.ndarray, offsets: np.ndarray) -> "Sequences":
        """These rows as new sequences, each of which lies within one of the old."""
        sequences = self.sequences_of(rows[offsets[:-1]])
        return Sequences(
            inputs={name: values[rows] for name, values in self.inputs.items()},
            offsets=offsets,
            ids=self.ids.take(rows),
            keys={name: text.take(sequences) for name, text in self.keys.items()},
            groups=self.groups[sequences],
            **{name: values[rows] for name, values in self._arrays().items() if name in _BY_ROW},
        )

    def spans(self, rows: int) -> list[np.ndarray]:
        """The offsets of whole sequences, about so many rows at a time."""
        ends = np.unique([*np.searchsorted(self.offsets, np.arange(0, self.rows, rows)), len(self)])
        return [self.offsets[first : last + 1] for first, last in itertools.pairwise(ends)]

    def emptied(self) -> "Sequences":
        """No sequences, with these columns."""
        inputs, none = {name: values[:0] for name, values in self.inputs.items()}, np.arange(0)
        keys = {name: text[:0] for name, text in self.keys.items()}
        return Sequences(inputs, self.offsets[:1], self.ids[:0], keys, none, self.scored[:0], none, np.empty((0, 0)))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def rows(self) -> int:
        return int(self.offsets[-1])

    def per_row(self, per_sequence: np.ndarray) -> np.ndarray:
        return np.repeat(per_sequence, np.diff(self.offsets), axis=0)

    def first_values(self, names: Sequence[str]) -> dict[str, np.ndarray]:
        return {name: self.inputs[name][self.offsets[:-1]] for name in names}

    def key_columns(self, rows: np.ndarray) -> dict[str, pa.Array]:
        sequences = self.sequences_of(rows)
        return {name: text.take(sequences) for name, text in self.keys.items()}

    def name_of(self, sequence: int) -> str:
        return ", ".join(f"{name} {text[sequence].as_py()}" for name, text in self.keys.items()) or "the recording"

    def sequences_of(self, rows: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.offsets, rows, side="right") - 1

    @property
    def validated(self) -> np.ndarray:
        """The scored rows, each once however often the recordings were cut."""
        return self.scored if self.cuts is None else self.scored & self.per_row(self.cuts == 0)

    def intervals(self, time: str) -> np.ndarray:
        """The times from one row to the next that are above zero."""
        steps = np.delete(np.diff(self.inputs[time]), self.offsets[1:-1] - 1)
        return steps[steps > 0]

    def in_file_order(self, values: np.ndarray) -> np.ndarray:
        ordered = np.empty_like(values)
        ordered[self.file_rows] = values
        return ordered

    def fingerprint(self) -> str:
        """A hash of the content, whatever file format or path it came from."""
        content = hashlib.sha256()
        for array in (*self.inputs.values(), *self._arrays().values()):
            content.update(np.ascontiguousarray(array).ravel().data)
        for text in (self.ids, *self.keys.values()) if self.rows else ():
            ends = np.frombuffer(text.buffers()[1], np.int32, len(text) + 1)
            content.update(ends.data)
            content.update(text.buffers()[2][: int(ends[-1])])
        return digest(list(self.inputs), content.hexdigest())

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True)
        types = {name: values.dtype.name for name, values in self.inputs.items()}
        write_json(folder / "names.json", {"inputs": types, "keys": list(self.keys)})
        for kind in set(types.values()):  # not a file for each column: a mapped one stays open, and few may be
            columns = [values for name, values in self.inputs.items() if types[name] == kind]
            write_blocks(folder / f"inputs-{kind}.npy", (values[None] for values in columns), len(columns))
        for name, values in self._arrays().items():
            np.save(folder / f"{name}.npy", values)
        for number, text in enumerate((self.ids, *self.keys.values())):
            batch = pa.record_batch([text], names=["text"])
            with pa.ipc.new_file(folder / f"text-{number}.arrow", batch.schema) as file:
                file.write(batch)

    @classmethod
    def load(cls, folder: Path) -> "Sequences":
        """Memory-mapped, so that all workers share one copy."""

        def text(number: int) -> pa.Array:
            return pa.ipc.open_file(pa.memory_map(str(folder / f"text-{number}.arrow"))).get_batch(0)[0]

        names = read_json(folder / "names.json")
        columns = {kind: iter(map_array(folder / f"inputs-{kind}.npy")) for kind in set(names["inputs"].values())}
        return cls(
            inputs={name: next(columns[kind]) for name, kind in names["inputs"].items()},
            ids=text(0),
            keys={name: text(number) for number, name in enumerate(names["keys"], 1)},
            **{name: map_array(path) for name in _ARRAYS if (path := folder / f"{name}.npy").exists()},
        )

    def _arrays(self) -> dict[str, np.ndarray]:
        return {name: values for name in _ARRAYS if (values := getattr(self, name)) is not None}


def steps_of(offsets: np.ndarray) -> np.ndarray:
    """Each row's place in its sequence, from 0."""
    return np.arange(offsets[-1]) - np.repeat(offsets[:-1], np.diff(offsets))


def rows_of_stretches(starts: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Their rows, one stretch after another, and the offsets that make each a sequence."""
    offsets = np.cumsum([0, *lengths])
    return np.repeat(starts, lengths) + steps_of(offsets), offsets


def held(values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """With each missing value replaced by the last one before it in its sequence, if there is any."""
    if not (missing := np.isnan(values)).any():
        return values
    missing[offsets[:-1]] = False
    rows = np.arange(len(values)).reshape(-1, *[1] * (values.ndim - 1))
    return np.take_along_axis(values, np.maximum.accumulate(np.where(missing, 0, rows), axis=0), axis=0)


def widest_gap(one: np.ndarray, other: np.ndarray) -> float:
    """Between the cumulative distributions of two samples: the Kolmogorov-Smirnov distance."""
    samples = np.sort(one), np.sort(other)
    points = np.concatenate([values[:: 1 + len(values) // 200] for values in samples])
    below = [np.searchsorted(values, points, side="right") / len(values) for values in samples]
    return float(np.abs(below[0] - below[1]).max())


def combinations(
    columns: Mapping[str, np.ndarray], length: int, categories: Mapping[str, Sequence[str]] | None = None
) -> tuple[list[str], np.ndarray]:
    """The distinct combinations of values, named like 'R=5 C=10', and which of them each position holds."""
    if not columns:
        return ["all"], np.zeros(length, dtype=np.int64)
    table = np.nan_to_num(np.column_stack(list(columns.values())), nan=np.inf)  # which, unlike NaN, equals itself
    distinct, codes = np.unique(table, axis=0, return_inverse=True)

    def named(name: str, value: float) -> str:
        if value == np.inf:
            return f"{name} missing"
        return f"{name}={categories[name][int(value)]}" if categories and name in categories else f"{name}={value:.15g}"

    return [" ".join(map(named, columns, row)) for row in distinct], codes.ravel()


def strata(
    constants: Mapping[str, np.ndarray], length: int, categories: Mapping[str, Sequence[str]] | None = None
) -> tuple[list[str], np.ndarray]:
    """The combinations of as many of the constants as make few of them."""
    chosen: dict[str, np.ndarray] = {}
    for name, values in constants.items():
        if (
            len(np.unique(values)) <= MOST_STRATA
            and len(combinations(chosen | {name: values}, length)[0]) <= MOST_STRATA
        ):
            chosen[name] = values
    return combinations(chosen, length, categories)
