"""Scoring held-out predictions as a whole, or on some of their rows, after their post-processing."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from harness.data.dataset import Dataset
from harness.data.schema import weights_of
from harness.events.labels import true_events
from harness.events.peaks import distances, peaks
from harness.events.precision import EventList
from harness.metrics import Metric


@dataclass(frozen=True)
class Judged:
    """`score` takes the places of some rows, and how many of them are enough. It is NaN where it is undefined."""

    score: Callable[[np.ndarray | None, int | None], float]
    peak_distance: int | None = None  # for new data: the best on all rows
    events: EventList | None = None  # those that were scored

    @functools.cached_property
    def overall(self) -> float:
        return self.score(None, None)

    def by(self, codes: np.ndarray) -> dict[int, float]:
        found = {
            int(code): self.score(np.flatnonzero(codes == code), None) for code in np.flatnonzero(np.bincount(codes))
        }
        return {code: score for code, score in found.items() if not np.isnan(score)}


def judge(dataset: Dataset, metric: Metric, rows: np.ndarray, parts: np.ndarray, prediction: np.ndarray) -> Judged:
    """`prediction` is raw, for these training rows. What is tuned for one of their `parts` is tuned on the others."""
    problem, train = dataset.problem, dataset.train
    if problem.columns.events:
        return _judge_events(dataset, metric, rows, parts, problem.finish(prediction))

    def score(places: np.ndarray | None, enough: int | None) -> float:
        chosen = slice(None) if places is None else places[:: 1 + len(places) // (enough or len(rows) + 1)]
        truth, weight = train.target[rows[chosen]], weights_of(train.weight, rows[chosen])
        return problem.score(metric, truth, problem.finish(prediction[chosen]), weight)

    return Judged(score)


def _judge_events(dataset: Dataset, metric: Metric, rows: np.ndarray, parts: np.ndarray, chances: np.ndarray) -> Judged:
    problem, train = dataset.problem, dataset.train
    truth, apart = true_events(train), distances(problem)
    candidates = peaks(problem, train, rows, chances, apart)

    def mask(places: np.ndarray | None) -> np.ndarray:
        chosen = np.zeros(train.rows, dtype=bool)
        chosen[rows if places is None else rows[places]] = True
        return chosen

    def measured(found: EventList, chosen: np.ndarray) -> float:
        return problem.score_events(metric, truth[chosen[truth.row]], found[chosen[found.row]])

    def best(chosen: np.ndarray) -> int:
        ranks = [metric.rank(measured(found, chosen)) for found in candidates]
        return len(apart) // 2 if np.isnan(ranks).all() else int(np.nanargmin(ranks))

    picked = []
    for part in np.unique(parts):
        found = candidates[best(mask(parts != part))]
        picked.append(found[mask(parts == part)[found.row]])
    events = EventList.join(picked)
    return Judged(lambda places, enough: measured(events, mask(places)), apart[best(mask(None))], events)
