"""Sequences: a table sorted once into flat columns and offsets."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from harness.files import digest, read_json, write_json

_ARRAYS = ("offsets", "file_rows", "scored", "groups", "target")


@dataclass(frozen=True)
class Sequences:
    """Rows in order of sequence, then time. Sequence `i` is rows `offsets[i]:offsets[i + 1]`."""

    inputs: Mapping[str, np.ndarray]  # float64, NaN where missing
    offsets: np.ndarray
    ids: pa.Array  # the text that names each row
    keys: pa.Array  # the text that names each sequence
    file_rows: np.ndarray  # where each row stood in its file
    scored: np.ndarray  # which rows are predicted, and enter losses and scores
    groups: np.ndarray  # a number for each sequence; a split never separates equal ones
    target: np.ndarray  # rows x targets; no columns if there are no labels

    def __post_init__(self) -> None:
        for array in (*self.inputs.values(), *(getattr(self, name) for name in _ARRAYS)):
            array.flags.writeable = False

    @classmethod
    def unnamed(
        cls, inputs: Mapping[str, np.ndarray], offsets: np.ndarray, scored: np.ndarray, target: np.ndarray
    ) -> "Sequences":
        """Sequences that come from no file."""
        rows, count = len(scored), len(offsets) - 1
        return cls(inputs, offsets, pa.nulls(rows), pa.nulls(count), np.arange(rows), scored, np.arange(count), target)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def rows(self) -> int:
        return int(self.offsets[-1])

    def per_row(self, per_sequence: np.ndarray) -> np.ndarray:
        return np.repeat(per_sequence, np.diff(self.offsets), axis=0)

    def first_values(self, names: Sequence[str]) -> dict[str, np.ndarray]:
        return {name: self.inputs[name][self.offsets[:-1]] for name in names}

    def in_file_order(self, values: np.ndarray) -> np.ndarray:
        ordered = np.empty_like(values)
        ordered[self.file_rows] = values
        return ordered

    def fingerprint(self) -> str:
        """A hash of the content, whatever file format or path it came from."""
        content = hashlib.sha256()
        for array in (*self.inputs.values(), *(getattr(self, name) for name in _ARRAYS)):
            content.update(np.ascontiguousarray(array).ravel().data)
        for text in (self.ids, self.keys):
            ends = np.frombuffer(text.buffers()[1], np.int32, len(text) + 1)
            content.update(ends.data)
            content.update(text.buffers()[2][: int(ends[-1])])
        return digest(list(self.inputs), content.hexdigest())

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True)
        write_json(folder / "inputs.json", list(self.inputs))
        for number, values in enumerate(self.inputs.values()):
            np.save(folder / f"input-{number}.npy", values)
        for name in _ARRAYS:
            np.save(folder / f"{name}.npy", getattr(self, name))
        for name in ("ids", "keys"):
            batch = pa.record_batch([getattr(self, name)], names=[name])
            with pa.ipc.new_file(folder / f"{name}.arrow", batch.schema) as file:
                file.write(batch)

    @classmethod
    def load(cls, folder: Path) -> "Sequences":
        """Memory-mapped, so that all workers share one copy."""

        def text(name: str) -> pa.Array:
            return pa.ipc.open_file(pa.memory_map(str(folder / f"{name}.arrow"))).get_batch(0)[0]

        names = read_json(folder / "inputs.json")
        return cls(
            inputs={name: map_array(folder / f"input-{number}.npy") for number, name in enumerate(names)},
            ids=text("ids"),
            keys=text("keys"),
            **{name: map_array(folder / f"{name}.npy") for name in _ARRAYS},
        )


def map_array(path: Path) -> np.ndarray:
    return np.asarray(np.load(path, mmap_mode="r"))


def combinations(columns: Mapping[str, np.ndarray], length: int) -> tuple[list[str], np.ndarray]:
    """The distinct combinations of values, named like 'R=5 C=10', and which of them each position holds."""
    if not columns:
        return ["all"], np.zeros(length, dtype=np.int64)
    distinct, codes = np.unique(np.column_stack(list(columns.values())), axis=0, return_inverse=True)
    names = [" ".join(f"{name}={value:.15g}" for name, value in zip(columns, row, strict=True)) for row in distinct]
    return names, codes.ravel()
