"""Feature sets, and the matrices that they make."""

import itertools
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from harness.data.schema import Columns
from harness.data.sequences import Sequences
from harness.errors import InputError
from harness.features.formulas import Formula, parse
from harness.features.transforms import Chunk
from harness.plugins import Plugin

CHUNK_ROWS = 20_000  # keeps a chunk's intermediate columns in the processor's cache


@dataclass(frozen=True)
class FeatureSet:
    """Plain data, so that a trial or an exported model carries its own definition."""

    name: str
    formulas: dict[str, str] = field(default_factory=dict)
    functions: tuple[Plugin, ...] = ()  # users' own: Chunk -> {name: one value a row}

    @classmethod
    def raw(cls, columns: Columns) -> "FeatureSet":
        return cls("raw", {name: f"col({name!r})" for name in columns.inputs})

    @classmethod
    def join(cls, name: str, parts: Sequence["FeatureSet"], inputs: Collection[str]) -> "FeatureSet":
        """Every feature of the parts, once."""
        formulas: dict[str, str] = {}
        seen = set()
        for part in parts:
            for feature, text in part.formulas.items():
                if (formula := parse(text, inputs)) not in seen:
                    seen.add(formula)
                    formulas[f"{feature} ({len(formulas)})" if feature in formulas else feature] = text
        functions = tuple(dict.fromkeys(function for part in parts for function in part.functions))
        if not formulas and not functions:
            raise InputError(f"Feature set {name!r} is empty. Give it formulas, or include another.")
        return cls(name, formulas, functions)

    def blocks(self, data: Sequences, time: str, code: Path) -> Iterator[np.ndarray]:
        """The float32 matrix (rows x features), a few whole sequences at a time. Undefined values are NaN."""
        formulas = [parse(text, data.inputs) for text in self.formulas.values()]
        functions = [plugin.load(code) for plugin in self.functions]
        starts = np.searchsorted(data.offsets, np.arange(0, data.rows, CHUNK_ROWS))
        for first, last in itertools.pairwise(np.unique([*starts, len(data)])):
            offsets = data.offsets[first : last + 1]
            inputs = {name: values[offsets[0] : offsets[-1]].copy() for name, values in data.inputs.items()}
            chunk = Chunk(inputs, offsets - offsets[0], time)
            known: dict[Formula, np.ndarray] = {}
            with np.errstate(all="ignore"):
                features = [formula.evaluate(chunk, known) for formula in formulas]
                features += [values for function in functions for values in function(chunk).values()]
                block = np.array(features, dtype=np.float32)
            if block.shape[1:] != (chunk.offsets[-1],):
                raise ValueError(f"Feature set {self.name!r} must give one value for each row.")
            block[np.isinf(block)] = np.nan
            yield np.ascontiguousarray(block.T)

    def matrix(self, data: Sequences, time: str, code: Path) -> np.ndarray:
        return np.concatenate(list(self.blocks(data, time, code)))

    def write(self, data: Sequences, time: str, code: Path, path: Path) -> None:
        """Stream the matrix to an .npy file. (Through a memory map, a full disk would kill the process.)"""
        with path.open("wb") as file:
            for number, block in enumerate(self.blocks(data, time, code)):
                if number == 0:
                    header = {"descr": block.dtype.str, "fortran_order": False, "shape": (data.rows, block.shape[1])}
                    np.lib.format.write_array_header_1_0(file, header)
                file.write(block.data)
