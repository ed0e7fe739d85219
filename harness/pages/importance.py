"""Which features the best trial leans on: how much its held-out loss rises when one is shuffled."""

import re
from dataclasses import replace

import numpy as np

from harness.data.mapped import gathered, map_array
from harness.data.schema import weights_of
from harness.data.sequences import Sequences, rows_of_stretches
from harness.features.sets import Context
from harness.features.transforms import Chunk
from harness.files import read_json
from harness.learners.base import Examples, Setup
from harness.learners.recipe import checked_prediction
from harness.pages.charts import BLUE, Chart, Series
from harness.pages.mistakes import row_losses
from harness.pages.page import Section
from harness.sweep.identity import features_key
from harness.sweep.jobs import MATRIX
from harness.sweep.results import Entry, Results

SECONDS, MOST_CELLS, MOST_ROWS, FEWEST_ROWS = 2.5, 60_000_000, 20_000, 150
WINDOW, SHOWN = 256, 20


def importance(results: Results, ranked: list[Entry]) -> Section:
    title = "Feature importance"
    if not (entry := next((each for each in ranked if not results.lacks_model(each.trial)), None)):
        return Section(title, points=["No trial has a model in this home to measure it on."])
    try:
        names, rises, rows = _rises(results, entry)
    except Exception as error:  # a user's learner may fail in any way, and the rest of the report still stands
        return Section(title, points=[f"It could not be measured for {entry.trial}: {error}"])
    order = np.argsort(-rises, kind="stable")[:SHOWN]
    bars = Series("", 100 * rises[order], [names[each] for each in order], "bars", BLUE)
    about = (
        f"The rise in the loss of {entry.title} on {rows:,} held-out rows, when one of its {len(names):,} features is "
        "shuffled. Features that repeat each other hide each other's worth; `harness run … --ablate` drops whole "
        "groups."
    )
    return Section(
        title, about, [Chart("The features that matter most", [bars], "% more loss", sideways=True, wide=True)]
    )


def _rises(results: Results, entry: Entry) -> tuple[list[str], np.ndarray, int]:
    dataset, store, random = results.dataset, results.store, np.random.default_rng(0)
    problem, candidate, job = dataset.problem, results.trials[entry.trial].candidate, store.job(entry.trial, 0)
    features, columns = candidate.features, problem.columns
    solution, held_out = features.solution(len(columns.outputs), store.code), dataset.held_out_rows(1)
    a_row = read_json(job / "result.json")["predict_seconds"] / (len(held_out) + dataset.test.scored.sum())
    width = len(features.formulas) + 10
    wanted = int(np.clip(min(SECONDS / (a_row * width + 1e-9), MOST_CELLS / width**2), FEWEST_ROWS, MOST_ROWS))
    rows, offsets = _windows(dataset.train, held_out, wanted, random)

    sample = dataset.train.at(rows, offsets)
    sample = replace(sample, scored=sample.scored & np.isin(rows, held_out))
    matrix = _features(results, entry, rows)
    setup = replace(Setup.of(problem, features, results.metric.loss, 1), device="cpu")

    def losses_without(chosen: np.ndarray) -> np.ndarray:
        """With each of these columns shuffled in a copy of the sample; -1 stands for none."""
        shuffled, repeated = np.tile(matrix, (len(chosen), 1, 1)), Sequences.join([sample] * len(chosen))
        for copy, column in zip(shuffled, chosen, strict=True):
            copy[:, column] = random.permutation(copy[:, column]) if column >= 0 else copy[:, column]
        examples = Examples.of(repeated, shuffled.reshape(-1, matrix.shape[1]), columns, solution)
        learner = candidate.recipe.build(setup, store.code, examples)
        finished = problem.finish(checked_prediction(learner, examples, job / "model", len(columns.outputs)))
        by_row = row_losses(dataset, results.metric, repeated.target[repeated.scored], finished)
        return np.average(by_row.reshape(len(chosen), -1), 1, weights_of(sample.weight, sample.scored))

    batches = np.array_split(np.arange(-1, matrix.shape[1]), 1 + matrix.size * matrix.shape[1] // MOST_CELLS)
    losses = np.concatenate(list(map(losses_without, batches)))

    solved = (
        [*features.solver.load(store.code).hints, *(f"solved {name}" for name in columns.outputs)]
        if features.solver
        else []
    )
    chunk = Chunk({name: values.astype(float) for name, values in sample.inputs.items()}, offsets, columns.time)
    own = [name for plugin in features.functions for name in plugin.load(store.code)(chunk)]
    return (
        [*map(_readable, features.formulas), *own, *solved],
        losses[1:] / max(losses[0], 1e-12) - 1,
        int(sample.scored.sum()),
    )


def _windows(
    train: Sequences, held_out: np.ndarray, wanted: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Stretches around some held-out rows (near events, if there are any), with about so many rows in all."""
    if train.events is not None and (eventful := held_out[train.target[held_out, -1] < 0.5]).size:
        held_out = eventful
    length, centres = min(WINDOW, wanted), random.choice(held_out, min(len(held_out), wanted), replace=False)
    sequences = train.sequences_of(centres)
    first, last = train.offsets[sequences], train.offsets[sequences + 1]
    starts = first + (centres - first) // length * length
    kept = np.sort(np.unique(starts, return_index=True)[1])
    lengths = np.minimum(last - starts, length)[kept]
    count = int(np.searchsorted(np.cumsum(lengths), wanted)) + 1
    return rows_of_stretches(starts[kept][:count], lengths[:count])


def _features(results: Results, entry: Entry, rows: np.ndarray) -> np.ndarray:
    """From the cache or, if that is gone, from the whole sequences that hold these rows."""
    store, train, features = results.store, results.dataset.train, results.trials[entry.trial].candidate.features
    if (cached := store.features(features_key(results.latest.data_id, features)) / MATRIX).exists():
        return gathered(map_array(cached), rows)
    sequences = np.unique(train.sequences_of(rows))
    whole, offsets = rows_of_stretches(train.offsets[sequences], np.diff(train.offsets)[sequences])
    context = Context(store.code, read_json(store.job(entry.trial, 0) / "fitted.json"))
    return features.matrix(train.at(whole, offsets), results.dataset.problem.columns.time, context)[
        np.searchsorted(whole, rows)
    ]


def _readable(formula: str) -> str:
    return re.sub(r"""col\((['"])(.*?)\1\)""", r"\2", formula)
