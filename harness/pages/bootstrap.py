"""How much a score owes to the sequences that happened to be recorded. All trials are scored on the same resamples."""

import functools
from dataclasses import dataclass, replace

import numpy as np

from harness.data.folds import nights
from harness.data.schema import weights_of
from harness.data.sequences import steps_of
from harness.events.labels import true_events
from harness.events.precision import EventList
from harness.judging import Judged
from harness.metrics import Averaged
from harness.sweep.results import Results

DRAWS, SLOW_DRAWS = 1000, 200  # the latter for a metric that must be computed afresh on each
FEWEST_UNITS, BLOCKS = 8, 20
MOST_UNITS, SLOW_ROWS = 2000, 30_000
LEVEL = (0.025, 0.975)


@dataclass(frozen=True)
class Estimate:
    score: float
    draws: np.ndarray

    @property
    def interval(self) -> tuple[float, float]:
        known = self.draws[~np.isnan(self.draws)]
        return tuple(np.quantile(known, LEVEL).tolist()) if len(known) > 1 else (np.nan, np.nan)

    def __sub__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.score - other.score, self.draws - other.draws)

    @property
    def may_be_zero(self) -> bool:
        low, high = self.interval
        return not (low > 0 or high < 0)


class Bootstrap:
    def __init__(self, results: Results) -> None:
        self.results = results
        self.unit_name, units = _units(results)
        self.unit_count, random = int(units.max()) + 1, np.random.default_rng(0)
        # Very many are dealt into bundles at random, which vary together just as much.
        self.units = random.permutation(self.unit_count)[units] % MOST_UNITS
        count = min(self.unit_count, MOST_UNITS)
        self.counts = random.multinomial(count, np.full(count, 1 / count), DRAWS)  # draws x units

    def estimate(self, prediction: np.ndarray, judged: Judged) -> Estimate:
        results, problem = self.results, self.results.dataset.problem
        if judged.events is not None:
            return Estimate(judged.overall, self._of_events(judged.events))
        finished, measure = problem.finish(prediction), results.metric.measure
        if not isinstance(measure, Averaged):
            return Estimate(judged.overall, self._afresh(finished, judged.overall))
        scale, weight = problem.scale(results.metric), 1.0 if results.weight is None else results.weight
        terms = measure.terms(results.truth / scale, finished / scale)
        sums = np.column_stack([np.bincount(self.units, term * weight) for term in terms.T])
        means = self.counts @ sums / (self.counts @ np.bincount(self.units, results.weight))[:, None]
        return Estimate(judged.overall, np.array([measure.total(each) for each in means]))

    def _afresh(self, finished: np.ndarray, overall: float) -> np.ndarray:
        """On as many units as are affordable, and narrowed to what all of them would give."""
        results, count = self.results, self.counts.shape[1]
        used = int(np.clip(count * SLOW_ROWS / len(self.units), min(count, FEWEST_UNITS), count))
        rows, random = np.flatnonzero(self.units < used), np.random.default_rng(0)
        rows = rows[:: 1 + len(rows) // (2 * SLOW_ROWS)]

        def score(chosen: np.ndarray) -> float:
            weight = weights_of(results.weight, chosen)
            return results.dataset.problem.score(results.metric, results.truth[chosen], finished[chosen], weight)

        draws = random.multinomial(used, np.full(used, 1 / used), SLOW_DRAWS)
        scores = np.array([score(np.repeat(rows, counts[self.units[rows]])) for counts in draws])
        return overall + (scores - score(rows)) * (used / count) ** 0.5

    @functools.cached_property
    def _unit_of_row(self) -> np.ndarray:
        units = np.full(self.results.dataset.train.rows, -1)
        units[self.results.rows] = self.units
        return units

    def _of_events(self, found: EventList) -> np.ndarray:
        results = self.results
        truth = true_events(results.dataset.train)
        truth = truth[self._unit_of_row[truth.row] >= 0]
        found = found[np.sort(np.argsort(-found.score)[: max(10 * len(truth), 500)])]  # the rest barely move it

        def drawn(events: EventList, counts: np.ndarray) -> EventList:
            """Each copy of a unit counts as another sequence."""
            times = counts[self._unit_of_row[events.row]]
            copies = events[np.repeat(np.arange(len(events)), times)]
            return replace(copies, sequence=copies.sequence * MOST_UNITS + steps_of(np.cumsum([0, *times])))

        score = functools.partial(results.dataset.problem.score_events, results.metric)
        return np.array([score(drawn(truth, each), drawn(found, each)) for each in self.counts[:SLOW_DRAWS]])


def _units(results: Results) -> tuple[str, np.ndarray]:
    """What is resampled: the coarsest of groups, sequences, nights and blocks of time of which there are enough."""
    train, columns, rows = results.dataset.train, results.dataset.problem.columns, results.rows
    sequences = train.sequences_of(rows)
    whole = f"values of {columns.group}" if columns.group else "sequences" if train.cuts is None else "recordings"
    kinds = {whole: train.groups[sequences]}
    kinds.setdefault("sequences" if train.cuts is None else "clips", sequences)
    if columns.hour:
        kinds["nights"] = nights(train.inputs[columns.hour], train.offsets)[rows]
    for name, numbers in kinds.items():
        present = np.bincount(numbers) > 0
        if present.sum() >= FEWEST_UNITS:
            return name, (np.cumsum(present) - 1)[numbers]
    return "blocks of time", np.argsort(np.argsort(rows)) * min(BLOCKS, len(rows)) // len(rows)
