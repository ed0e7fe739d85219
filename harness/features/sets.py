"""Feature sets, and the matrices that they make."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from harness.data.mapped import write_blocks
from harness.data.schema import Columns
from harness.data.sequences import Sequences
from harness.errors import InputError
from harness.features.formulas import Formula, evaluated, parse
from harness.features.solver import Solution
from harness.features.transforms import Chunk, Fitted, pace
from harness.plugins import Plugin
from harness.processes import keep_freed_memory
from harness.threads import side_by_side

CHUNK_ROWS = 20_000  # keeps a chunk's intermediate columns in the processor's cache
FUSED_ROWS, MOST_FUSED = 500_000, 200  # enough to repay compiling; and few enough formulas to fit the cache
SAMPLE_SEQUENCES = 800  # for fitted transforms, whose cost can grow with the square of this


@dataclass(frozen=True)
class Context:
    code: Path = Path()  # where copies of users' modules are
    fitted: Fitted = field(default_factory=dict)
    threads: int = 1


@dataclass(frozen=True)
class Layout:
    """Which columns of a feature matrix are inputs as they came, for the learners that model dynamics themselves."""

    signals: tuple[int, ...] = ()
    constants: tuple[int, ...] = ()
    known: tuple[int, ...] = ()  # the known start of each target
    pace: int | None = None


Room = Callable[[int, tuple[int, ...]], np.ndarray]  # for a block, given its first row and its shape


def _own(chunk: Chunk) -> Chunk:
    """A user's function may write into its inputs."""
    return replace(chunk, inputs={name: values.copy() for name, values in chunk.inputs.items()})


def _apart(first_row: int, shape: tuple[int, ...]) -> np.ndarray:
    return np.empty(shape, np.float32)


def column(name: str) -> str:
    return f"col({name!r})"


@dataclass(frozen=True)
class FeatureSet:
    """Plain data, so that a trial or an exported model carries its own definition."""

    name: str
    formulas: dict[str, str] = field(default_factory=dict)
    functions: tuple[Plugin, ...] = ()  # users' own: Chunk -> {name: one value a row}
    solver: Plugin | None = None

    @classmethod
    def raw(cls, columns: Columns) -> "FeatureSet":
        return cls(
            "raw", {name: column(name) for name in columns.inputs if name != columns.time or columns.time_is_input}
        )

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
        solver = next((part.solver for part in parts if part.solver), None)
        if not (formulas or functions or solver):
            raise InputError(f"Feature set {name!r} is empty. Give it formulas, or include another.")
        return cls(name, formulas, functions, solver)

    def without(self, features: Collection[str]) -> "FeatureSet":
        return replace(self, formulas={name: text for name, text in self.formulas.items() if name not in features})

    @property
    def plugins(self) -> tuple[Plugin, ...]:
        return (*self.functions, *filter(None, [self.solver]))

    def sees_future(self, inputs: Collection[str]) -> bool:
        """A user's function may, for all that can be known."""
        return bool(self.plugins) or any(parse(text, inputs).sees_future for text in self.formulas.values())

    def causal(self, inputs: Collection[str]) -> "FeatureSet":
        if self.functions:
            raise InputError(f"--causal cannot tell whether {self.functions[0].name} sees the future. Use formulas.")
        formulas = {name: text for name, text in self.formulas.items() if not parse(text, inputs).sees_future}
        if not formulas:
            raise InputError(f"All of feature set {self.name!r} sees the future, so --causal leaves nothing of it.")
        return FeatureSet(self.name, formulas)

    def layout(self, columns: Columns) -> Layout:
        inputs = set(columns.inputs)
        formulas = [parse(text, inputs) for text in self.formulas.values()]
        plain = [formula.plain_input for formula in formulas]
        return Layout(
            tuple(place for place, name in enumerate(plain) if name in columns.signals),
            tuple(place for place, name in enumerate(plain) if name in columns.constants),
            tuple(plain.index(name) for name in columns.known) if {*columns.known} <= {*plain} else (),
            next((place for place, formula in enumerate(formulas) if formula.function is pace), None),
        )

    def fit(self, train: Sequences, time: str) -> Fitted:
        """What its transforms learn from the inputs of a bounded sample of sequences."""
        if not (formulas := [formula for formula in self._parsed(train) if formula.is_fitted]):
            return {}
        chosen = np.zeros(len(train), dtype=bool)
        chosen[np.random.default_rng(0).permutation(len(train))[:SAMPLE_SEQUENCES]] = True
        rows, offsets = train.per_row(chosen), np.cumsum([0, *np.diff(train.offsets)[chosen]])
        sample = Chunk(
            {name: values[rows].astype(float) for name, values in train.inputs.items()}, offsets, time, fitting=True
        )
        evaluated(formulas, sample)
        return sample.fitted

    def _blocks(self, data: Sequences, time: str, context: Context, room: Room) -> Iterator[np.ndarray]:
        """A few whole sequences at a time, each written into the room that it is given."""
        from harness.features.fusing import Fused  # checking a formula should not cost an import of numba

        keep_freed_memory()
        formulas = self._parsed(data)
        worth_fusing = data.rows >= FUSED_ROWS and len(formulas) <= MOST_FUSED
        fused = Fused(formulas, time) if worth_fusing and not all(each.plain_input for each in formulas) else None
        functions = [plugin.load(context.code) for plugin in self.functions]
        solver = self.solver and self.solver.load(context.code)
        spans = data.spans(CHUNK_ROWS)
        # Users' own code need not be safe in threads.
        at_once = 1 if any(plugin.version for plugin in self.plugins) else max(min(context.threads, len(spans)), 1)

        widths: set[int] = set()

        def block_of(offsets: np.ndarray) -> np.ndarray:
            inputs = {name: values[offsets[0] : offsets[-1]].astype(float) for name, values in data.inputs.items()}
            chunk = Chunk(inputs, offsets - offsets[0], time, context.threads // at_once, context.fitted)
            further = [values for function in functions for values in function(_own(chunk)).values()]
            further += solver.solve(chunk) if solver else []
            widths.add(width := len(formulas) + len(further))
            if len(widths) > 1 or any(np.shape(values) != (chunk.offsets[-1],) for values in further):
                raise ValueError(f"Feature set {self.name!r} must give one value for each row, of the same features.")
            out = room(offsets[0], (chunk.offsets[-1], width))
            if fused:
                fused.write(chunk, further, out)
            else:
                with np.errstate(over="ignore"):
                    out[:] = np.array([*evaluated(formulas, chunk), *further], dtype=np.float32).T
                out[np.isinf(out)] = np.nan
            return out

        yield from map(block_of, spans[:1])  # alone, since it imports and compiles
        yield from side_by_side(block_of, spans[1:], at_once)

    def matrix(self, data: Sequences, time: str, context: Context) -> np.ndarray:
        """Rows x features in float32. Undefined values are NaN."""
        matrix = np.empty((0, 0), np.float32)

        def room(first_row: int, shape: tuple[int, ...]) -> np.ndarray:
            nonlocal matrix
            if not first_row:  # a user's function tells its width only by running
                matrix = np.empty((data.rows, shape[1]), np.float32)
            return matrix[first_row : first_row + shape[0]]

        for _ in self._blocks(data, time, context, room):
            pass
        return matrix

    def write(self, parts: Sequence[Sequences], time: str, context: Context, path: Path) -> None:
        """The parts' rows, one after another."""
        blocks = (block for data in parts for block in self._blocks(data, time, context, _apart))
        write_blocks(path, blocks, sum(data.rows for data in parts))

    def solution(self, targets: int, code: Path) -> Solution | None:
        return Solution(len(self.solver.load(code).hints), targets) if self.solver else None

    def _parsed(self, data: Sequences) -> list[Formula]:
        return [parse(text, data.inputs) for text in self.formulas.values()]
