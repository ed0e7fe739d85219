"""The page about an experiment's data."""

import functools
from dataclasses import dataclass

import numpy as np

from harness.data.dataset import Dataset
from harness.data.schema import Grid
from harness.data.sequences import Sequences, widest_gap
from harness.events.labels import true_events
from harness.pages.charts import BLUE, Chart, Heatmap, Series, histogram
from harness.pages.page import Page, Section, Table, number
from harness.pages.sequences import class_names, sequence_chart, telling_signals
from harness.sweep.briefing import Briefing

SAMPLE_ROWS, SAMPLE_CELLS = 100_000, 6_000_000
SEQUENCES, MOST_STEPS, MOST_HISTOGRAMS, MOST_CLASSES = 4, 10_000, 8, 30
SHIFTED = 0.2  # the widest gap between two cumulative distributions, above which it is pointed out
GAP = 5
FEWEST_LEVELS, MOST_LEVELS = 8, 20_000


def explore_page(name: str, briefing: Briefing) -> Page:
    dataset = briefing.inputs.dataset
    data, train = _Data(dataset, briefing.inputs.unexplained), dataset.train
    rows = train.rows if train.cuts is None else int(train.per_row(train.cuts == 0).sum())
    facts = [
        (f"{len(data.sequences):,}", "training sequences" if train.cuts is None else "training clips"),
        (f"{rows:,}", "training rows"),
        (f"{train.validated.sum() / rows:.1%}", "of them are scored"),
        (f"{len(dataset.test):,}", "test sequences"),
        (f"{len(data.inputs):,}", "inputs"),
    ]
    roles = [line.split(": ", 1) for line in (*briefing.roles(), briefing.folds())]
    sections = [
        Section("Findings", points=data.findings(clean=not briefing.inputs.leaks)),
        data.samples(),
        data.target(),
        data.by_group(),
        data.shapes(),
        data.comparison(),
        Section("Roles", "What `harness run` makes of the columns.", tables=[Table(("Role", "Columns"), roles, "<<")]),
    ]
    warnings = [*briefing.inputs.leaks, *briefing.inputs.warnings]
    return Page(f"The data of {name}", briefing.summary(), briefing.inputs.simulated, facts, warnings, sections)


def find_grid(values: np.ndarray) -> Grid | None:
    """The even steps that many values share, if they do."""
    levels = np.unique(values)
    if not FEWEST_LEVELS <= len(levels) <= min(MOST_LEVELS, len(values) / 3):
        return None
    gaps = np.diff(levels)
    size = int(np.rint(gaps / np.median(gaps[gaps < 1.5 * gaps.min()])).sum())
    grid = Grid(float(levels[0]), float(levels[-1] - levels[0]) / size, size + 1)
    return grid if size <= MOST_LEVELS and grid.holds(levels) else None


@dataclass
class _Data:
    dataset: Dataset
    shares: dict[str, np.ndarray]  # of the target that each input leaves unexplained

    def __post_init__(self) -> None:
        self.train, self.columns = self.dataset.train, self.dataset.problem.columns
        self.inputs = (*self.columns.constants, *self.columns.signals)
        cuts = self.train.cuts
        self.sequences = np.arange(len(self.train)) if cuts is None else np.flatnonzero(cuts == 0)
        self.parts = {"training": self.train} | ({"test": self.dataset.test} if self.dataset.test.rows else {})
        most = min(SAMPLE_ROWS, SAMPLE_CELLS // max(len(self.inputs), 1))
        self.rows = {name: _sample(np.arange(part.rows), most) for name, part in self.parts.items()}
        self.scored = _sample(np.flatnonzero(self.train.validated), SAMPLE_ROWS)
        self.steps = {name: _steps(part, self.columns.time) for name, part in self.parts.items()}
        self.signals = telling_signals(self.dataset, self.shares)

    def values(self, name: str) -> dict[str, np.ndarray]:
        return {part: data.inputs[name][self.rows[part]] for part, data in self.parts.items()}

    @functools.cached_property
    def missing(self) -> dict[str, list[float]]:
        return {
            name: [float(np.isnan(data.inputs[name]).mean()) for data in self.parts.values()] for name in self.inputs
        }

    @functools.cached_property
    def shifts(self) -> dict[str, float]:
        shifts = {}
        for name in self.inputs if len(self.parts) > 1 else ():
            one, other = (values[~np.isnan(values)] for values in self.values(name).values())
            shifts[name] = widest_gap(one, other) if len(one) and len(other) else float(len(one) + len(other) > 0)
        return shifts

    def _by_chance(self, name: str) -> float:
        """The gap that samples of these sizes pass once in a hundred times."""
        sizes = (len(part) if name in self.columns.constants else part.rows for part in self.parts.values())
        return 1.63 * sum(1 / size for size in sizes) ** 0.5

    def findings(self, clean: bool) -> list[str]:
        found = []
        if clean and not self.columns.events and not all(np.isnan(each).all() for each in self.shares.values()):
            found.append("No input was found to give the target away.")
        if clean and len(self.parts) > 1:
            found.append("No test sequence opens with an exact copy of training data.")
        for part, steps in self.steps.items():
            if len(steps) and (gaps := np.count_nonzero(steps > GAP * np.median(steps))):
                found.append(
                    f"The {part} data has {gaps:,} gaps of over {GAP} usual steps; the longest is "
                    f"{steps.max():.6g} in {self.columns.time}."
                )
        for column, name in enumerate(() if self.dataset.problem.has_classes else self.columns.targets[:10]):
            if grid := self.dataset.problem.grid or find_grid(self.train.target[self.scored, column]):
                rounded = " Predictions are rounded to it." if self.dataset.problem.grid else ""
                found.append(f"{name} sits on a grid of {grid.size:,} values, {grid.step:.5g} apart.{rounded}")
        if gappy := sorted(
            (name for name in self.inputs if max(self.missing[name])), key=lambda name: -max(self.missing[name])
        ):
            found.append(
                f"{len(gappy):,} of the inputs have missing values; most of all {gappy[0]}, in "
                f"{max(self.missing[gappy[0]]):.1%} of its rows."
            )
        else:
            found.append("No input has a missing value.")
        if shifted := sorted(
            (name for name, gap in self.shifts.items() if gap > max(SHIFTED, self._by_chance(name))),
            key=lambda name: -self.shifts[name],
        ):
            more = f" and {len(shifted) - 5:,} more" if len(shifted) > 5 else ""
            found.append(
                f"The test data is distributed differently in {', '.join(shifted[:5])}{more}. Cross-validation "
                "may not tell how a model does there."
            )
        elif self.shifts:
            found.append("No input is clearly distributed differently in the training and the test data.")
        return found

    def samples(self) -> Section:
        names, codes = self.dataset.strata(self.train)
        offsets, charts = self.train.offsets, []
        useful = self.sequences[np.logical_or.reduceat(self.train.scored, offsets[:-1])[self.sequences]]
        useful = np.random.default_rng(0).permutation(useful)
        varied = useful[np.sort(np.unique(codes[offsets[useful]], return_index=True)[1])]
        for sequence in list(dict.fromkeys([*varied[:SEQUENCES], *useful[:SEQUENCES]]))[:SEQUENCES]:
            start, stop = offsets[sequence : sequence + 2]
            title = self.train.name_of(sequence) + (f" ({names[codes[start]]})" if len(names) > 1 else "")
            title += f", the first {MOST_STEPS:,} of {stop - start:,} steps" if stop - start > MOST_STEPS else ""
            charts.append(
                sequence_chart(title, self.dataset, slice(start, min(stop, start + MOST_STEPS)), self.signals)
            )
        return Section("Sample sequences", "The target is on top, and signals are below it. Drag to zoom.", charts)

    def target(self) -> Section:
        columns, target = self.columns, self.train.target[self.scored]
        if columns.events:
            events = true_events(self.train)
            kinds = {name: events[events.kind == kind] for kind, name in enumerate(columns.events.names)}
            counts = Series("", [len(each) for each in kinds.values()], list(kinds), "bars", BLUE)
            charts = [Chart("Events of each kind", [counts], "events", sideways=True)]
            if columns.hour:
                hours = {name: np.floor(self.train.inputs[columns.hour][each.row]) for name, each in kinds.items()}
                charts.append(histogram("When they happen", hours, "hour of the day"))
        elif self.dataset.problem.has_classes:
            order = np.argsort(-target.mean(axis=0))[:MOST_CLASSES]
            shares = Series(
                "", 100 * target.mean(axis=0)[order], [class_names(columns)[n] for n in order], "bars", BLUE
            )
            charts = [Chart("The share of each class", [shares], "% of scored rows", sideways=True)]
        else:
            named = zip(columns.targets[:MOST_HISTOGRAMS], target.T, strict=False)
            charts = [histogram(f"{name}, on scored rows", {"": values}, name) for name, values in named]
        return Section("Target", charts=charts if self.train.scored.all() else [*charts, self._scored_by_step()])

    def _scored_by_step(self) -> Chart:
        rows = self.rows["training"]
        steps = rows - self.train.offsets[self.train.sequences_of(rows)]
        width = 1 + int(steps.max()) // 100
        counts = np.bincount(steps // width)
        shares = 100 * np.bincount(steps // width, self.train.scored[rows]) / np.where(counts, counts, np.nan)
        return Chart(
            "The share of rows that are scored",
            [Series("", width * np.arange(len(shares)), shares, "bars", BLUE)],
            "step in the sequence",
            ("%",),
        )

    def by_group(self) -> Section:
        names, codes = self.dataset.strata(self.train)
        if len(names) < 2:
            names, codes = [f"fold {fold}" for fold in range(self.dataset.fold_count)], self.dataset.folds.of_row
        codes, target = codes[self.scored], self.train.target[self.scored]
        groups = {names[code]: codes == code for code in np.unique(codes[codes >= 0])[:MOST_CLASSES]}
        shown, charts = {name: self.train.inputs[name][self.scored] for name in self.signals}, list[Chart | Heatmap]()
        if not self.dataset.problem.has_classes:
            shown = dict(zip(self.columns.targets[:3], target.T, strict=False)) | shown
        elif not self.columns.events:
            order = np.argsort(-target.mean(axis=0))[:MOST_CLASSES]
            shares = np.array([target[rows].mean(axis=0)[order] for rows in groups.values()])
            text, classes = [[f"{100 * each:.0f}" for each in row] for row in shares], class_names(self.columns)
            charts.append(
                Heatmap(
                    "% of each class", list(groups), [classes[n] for n in order], shares / shares.max(), text, wide=True
                )
            )
        for name, values in shown.items():
            known = {group: own for group, rows in groups.items() if len(own := values[rows & ~np.isnan(values)])}
            if known and len(np.unique(values[:2000])) > 2:
                low, middle, high = np.array([np.quantile(own, [0.1, 0.5, 0.9]) for own in known.values()]).T
                charts.append(
                    Chart(
                        name, [Series("", middle, list(known), "points", BLUE, span=(low, high))], name, sideways=True
                    )
                )
        return Section("By group", "On scored rows: the median, and the range that holds eight in ten.", charts)

    def shapes(self) -> Section:
        lengths = {name: np.diff(part.offsets).astype(float) for name, part in self.parts.items()}
        steps = {name: _sample(values, SAMPLE_ROWS) for name, values in self.steps.items() if len(values)}
        charts = [histogram("Lengths", lengths, "steps in a sequence")]
        charts += [histogram("Step sizes", steps, self.columns.time)] if steps else []
        return Section("Lengths and steps", charts=charts)

    def comparison(self) -> Section:
        rows = []
        order = sorted(self.inputs, key=lambda name: -self.shifts.get(name, 0))
        for name in order:
            values = self.train.inputs[name]
            low, high = (
                (None, None) if name in self.columns.categories else (np.fmin.reduce(values), np.fmax.reduce(values))
            )
            missing = [f"{share:.1%}" if share else "none" for share in self.missing[name]]
            shift = [number(self.shifts[name], ".2f")] if self.shifts else []
            rows.append(
                [
                    name,
                    number(low, ".5g"),
                    number(high, ".5g"),
                    *missing,
                    *shift,
                    number(1 - np.fmin.reduce(self.shares[name]), ".0%"),
                ]
            )
        header = [
            "Input",
            "Least",
            "Most",
            *(f"Missing in {part}" for part in self.parts),
            *["Difference"] * bool(self.shifts),
            "Explains alone",
        ]
        about = (
            "'Explains alone' is the share of the target's spread that the input removes, row by row and with no "
            "history."
        )
        if self.shifts:
            about = f"The most different come first: 0 is alike in training and test, and 1 is no overlap. {about}"
        charts = [self._histogram(name) for name in order[:MOST_HISTOGRAMS]]
        return Section("Inputs", about, charts, [Table(header, rows, "<" + ">" * (len(header) - 1))])

    def _histogram(self, name: str) -> Chart:
        if (labels := self.columns.categories.get(name)) is None:
            return histogram(name, self.values(name), name)
        shares = {
            part: 100 * np.bincount(values[~np.isnan(values)].astype(int), minlength=len(labels)) / len(values)
            for part, values in self.values(name).items()
        }
        common = np.argsort(-shares["training"], kind="stable")[:MOST_CLASSES]
        return Chart(
            name,
            [Series(part, [labels[n] for n in common], own[common], "bars") for part, own in shares.items()],
            name,
            ("%",),
        )


def _steps(data: Sequences, time: str) -> np.ndarray:
    """Without the noise of subtracting large times."""
    noise = 8 * np.spacing(np.abs(data.inputs[time]).max() + 1e-9)
    return np.round(data.intervals(time), -int(np.ceil(np.log10(noise))))


def _sample(values: np.ndarray, most: int) -> np.ndarray:
    return (
        values
        if len(values) <= most
        else values[np.sort(np.random.default_rng(0).choice(len(values), most, replace=False))]
    )
