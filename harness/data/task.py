"""What a task tells the core, and how its files become a Dataset."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from harness.data.coarsening import coarsened, step_numbers
from harness.data.dataset import Dataset
from harness.data.headers import Wanted
from harness.data.joining import check_clocks
from harness.data.novelty import new_labels
from harness.data.reading import Order, Reading, to_sequences, wanted_columns
from harness.data.schema import Columns, Grid, Problem, TargetKind
from harness.data.sequences import Sequences
from harness.data.series import SeriesFile
from harness.data.streams import aligned, read_stream
from harness.data.table import Source, read_table, source_files, write_table
from harness.data.validation import Validation
from harness.errors import InputError, suggest

SUFFIXES = (".csv", ".csv.gz", ".parquet")
PART_ROWS = 200_000  # steps of streamed series that are handled together

Cells = dict[str, pa.Array | np.ndarray]
Streams = Mapping[str, Source]


@dataclass(frozen=True)
class Files:
    train: Path
    test: Path
    events: Path | None = None


@dataclass(frozen=True)
class Request:
    """What to read of a source."""

    labelled: bool
    extra: Sequence[str] = ()  # columns that decide folds
    streams: Streams = field(default_factory=dict)
    sample: int | None = None  # a reader may stop at so many sequences, if `sampled` chose them


def sampled(count: int, most: int | None) -> np.ndarray:
    return np.sort(np.random.default_rng(0).permutation(count)[:most])


@dataclass(frozen=True)
class Task:
    """A kind of data. Override `files` or `parts` for another layout than a training and a test table."""

    name: str
    columns: Columns
    metric: str = "rmse"
    target_kind: TargetKind = "numbers"
    feature_sets: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    solver: str | None = None  # names a Solver, which the feature set `recovery` then runs
    synthesiser: str | None = None  # names a Synthesiser, which nets can draw further training sequences from
    grid: Grid | None = None
    filler: float | None = None
    class_weights: tuple[float, ...] = ()
    source: str = ""  # where to get the files
    simulator: Callable[[int, int], dict[str, np.ndarray]] | None = None  # (sequences, seed) -> labelled columns

    def files(self, folder: Path) -> Files:
        needs = "train.csv and test.csv"
        return Files(self.find(folder, "train.csv", needs), self.find(folder, "test.csv", needs))

    def find(self, folder: Path, name: str, needs: str) -> Path:
        """That table, in any of the usual formats."""
        for path in (folder / name, *(folder / (Path(name).stem + suffix) for suffix in SUFFIXES)):
            if path.exists():
                return path
        raise InputError(
            f"{folder / name}: no such file. The {self.name} task needs {needs} in one folder, "
            f"named with --data. {self.source}".strip()
        )

    def inputs(self, source: Source) -> list[Path]:
        """The files or folders that reading this source would open."""
        return source_files(source)

    def adapted(self, folder: Path) -> "Task":
        """With whatever the data's folder says of the task itself."""
        return self

    def derive(self, data: Sequences) -> Mapping[str, np.ndarray]:
        """The signals that `Step.derived` names, for every sample of the file."""
        return {}

    def submission(self, predictions: Cells) -> Cells:
        """In the layout that the task's hosts ask for."""
        return predictions

    def read(self, source: Source, *, labelled: bool, **options: object) -> Reading:
        parts = list(self.parts(source, Request(labelled, **options)))  # type: ignore[arg-type]
        return parts[0] if len(parts) == 1 else Reading.join(parts, parts[0].origin, self.columns.group)

    def parts(self, source: Source, request: Request) -> Iterator[Reading]:
        """Whole sequences, a few at a time if they are series that are coarsened, and otherwise all at once."""
        columns = self.columns
        required, optional = wanted_columns(columns, labelled=request.labelled)
        wanted, series = Wanted((*required, *request.extra), tuple(optional)), None
        if columns.step and len(columns.keys) == 1 and not columns.streams:
            series = SeriesFile.open(source, columns.keys[0], wanted)
        if series is None:
            table = read_table(source, wanted.required, wanted.optional, missing=columns.missing)
            yield self.reading(Order.of(table, columns.keys, columns.time, columns.keep_order), request)
            return
        held, chosen = [], sampled(len(series.names), request.sample)
        for done, table in enumerate(series.tables(chosen, columns.missing), 1):
            held.append(self.reading(Order.of(table, columns.keys, columns.time, columns.keep_order), request))
            if done == len(chosen) or sum(each.data.rows for each in held) >= PART_ROWS:
                yield Reading.join(held, str(series.path), columns.group)._replace(of_sequences=len(series.names))
                held = []

    def reading(self, order: Order, request: Request) -> Reading:
        columns, table = self.columns, order.table
        data, time = to_sequences(order, columns.in_file(), labelled=request.labelled), order.time
        if request.labelled and self.target_kind == "probabilities":
            wrong = data.scored & ((data.target < 0).any(axis=1) | (np.abs(data.target.sum(axis=1) - 1) > 0.02))
            fault = f"and the rest of {', '.join(columns.targets)} are not probabilities that add up to 1"
            table.refuse(columns.targets[0], order.unsorted(wrong), fault, "Give a column for each class.")
        if columns.step:
            data = coarsened(data, columns.step, columns.time, self.derive(data))
            time = data.inputs[columns.time]
        inputs, warnings = dict(data.inputs), list(new_labels(columns, table))
        if columns.clock and columns.hour:
            inputs[columns.hour] = table.hours(columns.clock, data.file_rows)
        self._check_streams(request.streams)
        for stream in columns.streams:
            starts = step_numbers(time, stream.width) * stream.width if columns.step else time
            own = read_stream(stream, request.streams[stream.name], columns)
            check_clocks(own, stream.time, table, columns.time)
            found, doubts = aligned(stream, own, data, starts)
            inputs, warnings = inputs | found, warnings + doubts
        if columns.made:
            data = replace(data, inputs={name: inputs[name] for name in columns.inputs})
        labels = {name: order.labels(name) for name in (*request.extra, columns.group) if name and name in table}
        return Reading(data, str(table.path), time, labels if request.labelled else {}, warnings)

    def dataset(self, train: Reading, validation: Validation) -> Dataset:
        """With no test sequences yet."""
        if not train.data.scored.any():
            raise InputError(f"{train.origin} has no scored row with a value in {', '.join(self.columns.targets)}.")
        folds = validation.of(train, self.columns)
        return Dataset(self._problem(train.data), train.data, train.data.emptied(), folds)

    @property
    def simulated_names(self) -> list[str]:
        """The files and folders that `simulate` would write, or that `files` might take in their place."""
        tables = [stem + suffix for stem in ("train", "test") for suffix in SUFFIXES]
        return [*tables, "sample_submission.csv", "answers.csv"]

    def simulate(self, train: int, test: int, seed: int, folder: Path) -> None:
        if self.simulator is None:
            raise InputError(f"The {self.name} task has no simulator.")
        columns, table = self.columns, self.simulator(train + test, seed)
        keys = table[columns.keys[0]]
        in_train = np.isin(keys, np.unique(keys)[:train])
        training, tested = ({name: values[rows] for name, values in table.items()} for rows in (in_train, ~in_train))
        answers = (*columns.row_names, *columns.keys, *columns.masks, *columns.targets)
        zeros = {name: np.zeros((~in_train).sum(), dtype=int) for name in columns.targets}
        write_table(folder / "train.csv", training)
        write_table(folder / "test.csv", {name: tested[name] for name in table if name not in columns.targets})
        write_table(folder / "sample_submission.csv", {name: tested[name] for name in columns.row_names} | zeros)
        write_table(folder / "answers.csv", {name: tested[name] for name in answers})

    def _check_streams(self, given: Streams) -> None:
        names = [stream.name for stream in self.columns.streams]
        if unknown := [name for name in given if name not in names]:
            raise InputError(f"There is no stream {unknown[0]!r}. {suggest(unknown[0], names)}")
        if lacking := [name for name in names if name not in given]:
            raise InputError(f"The stream {lacking[0]!r} is needed too. Name its file: --stream {lacking[0]}=FILE.")

    def _problem(self, train: Sequences) -> Problem:
        columns, target = self.columns, train.target[train.scored]
        scale = np.ones(target.shape[1])
        if self.target_kind == "numbers" and target.shape[1] > 1:
            scale = np.where(target.std(axis=0) > 0, target.std(axis=0), 1.0)
        # Labels off the grid come from another sensor, and rounding to it would only add error.
        grid = self.grid if self.grid and self.grid.holds(target) else None
        # A summary's extremes say little: one sample in a window gives them.
        unwatched = {*columns.categories, *(name for name in columns.made if not name.endswith("_mean"))}
        numeric = (name for name in self.watched() if name not in unwatched)
        extremes = {name: (np.fmin.reduce(train.inputs[name]), np.fmax.reduce(train.inputs[name])) for name in numeric}
        ranges = {name: (float(low), float(high)) for name, (low, high) in extremes.items() if low <= high}
        interval = float(np.median(steps)) if len(steps := train.intervals(columns.time)) else 0.0
        scales = tuple(scale.tolist())
        return Problem(columns, self.target_kind, scales, grid, self.filler, ranges, interval, self.class_weights)

    def watched(self) -> Sequence[str]:
        """The inputs for which values far outside the training range deserve a warning."""
        return (*self.columns.constants, *self.columns.signals)
