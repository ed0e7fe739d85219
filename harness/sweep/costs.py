"""What a job will take in seconds and in memory, and on how much of the training data it can finish."""

import math
from dataclasses import dataclass

import numpy as np

from harness.data.dataset import Dataset
from harness.learners.base import PREDICTED_CELLS, Appetite
from harness.sweep.records import Candidate

ENOUGH_ROWS = 300_000  # for a trial that tells something; the time for more is welcome, but not owed
FEWEST_ROWS, FEWEST_CELLS, FEWEST_SEQUENCES = 100_000, 5_000_000, 10  # below which nothing is subsampled
JOB_BYTES, BYTES_A_ROW, BYTES_A_LABEL = 200e6, 30, 32  # beside the features
SECONDS_TO_LOAD = 2e-7  # a row
PLUGIN_WIDTH = 10  # features, as a guess at what a function or a solver adds


@dataclass(frozen=True)
class Extent:
    """The size of some sequences, in rows."""

    scored: int = 0
    read: int = 0  # up to the last step that any of them scores, which is as far as a net reads
    all: int = 0

    @classmethod
    def of(cls, offsets: np.ndarray, scored: np.ndarray) -> "Extent":
        rows, lengths = np.flatnonzero(scored), np.diff(offsets)
        counts = np.diff(before := np.searchsorted(rows, offsets))
        horizon = (rows[before[1:][counts > 0] - 1] - offsets[:-1][counts > 0]).max(initial=-1) + 1
        return cls(len(rows), int(np.minimum(lengths, horizon).sum()), len(scored))


@dataclass(frozen=True)
class Costs:
    """Nominal, for one core: learners then keep to their deadlines by the clock."""

    train: Extent
    test: Extent = Extent()
    sequences: int = 0
    fold_count: int = 1
    cuts: int = 1
    outputs: int = 1
    models: int = 1  # that a row learner fits: one for each number, or one for all classes
    thinned: bool = False  # whether learners themselves leave out most rows, as those far from any event

    @classmethod
    def of(cls, dataset: Dataset) -> "Costs":
        train, problem, outputs = dataset.train, dataset.problem, len(dataset.problem.columns.outputs)
        extents = (Extent.of(data.offsets, data.scored) for data in (train, dataset.test))
        cuts = 1 if train.cuts is None else int(train.cuts.max()) + 1
        kinds = outputs, 1 if problem.has_classes else outputs, bool(problem.columns.events)
        return cls(next(extents), next(extents), len(train), dataset.fold_count, cuts, *kinds)

    @property
    def rows(self) -> int:
        """The scored training rows, each once."""
        return self.train.scored // self.cuts

    @property
    def trained(self) -> float:
        """The share of the training rows that a fold fits."""
        return 1 - 1 / max(self.fold_count, 2)

    def least_for_one_fit(self, candidate: Candidate, most_rows: float = ENOUGH_ROWS) -> float:
        rows = int(min(self.rows, most_rows))
        fitting = sum(part.learner.load().least_seconds(rows) for part in candidate.recipe.parts)
        return fitting + self.unavoidable(candidate)

    def unavoidable(self, candidate: Candidate) -> float:
        """The seconds to load the data and to predict the held-out and the test rows, however short the fit."""
        predicted = self.rows / self.fold_count + self.test.scored
        a_row = sum(appetite.predict_seconds for appetite in _appetites(candidate)) / 1e6
        return SECONDS_TO_LOAD * (self.train.all + self.test.all) + a_row * predicted

    def fitting(self, candidate: Candidate, sample: float) -> float:
        """The seconds without which there is no model worth having."""
        a_row = sum(each.fit_seconds * (1 if each.reads_sequences else self.models) for each in _appetites(candidate))
        rows = 0 if self.thinned else sample * self.rows * self.trained
        return candidate.recipe.fits * a_row * rows / 1e6

    def memory(self, candidate: Candidate, sample: float) -> float:
        recipe, width = candidate.recipe, features_width(candidate)
        seen = min(recipe.select or width, width)
        extents = (self.train, self.test) if recipe.solved_labels or recipe.pseudo_labels else (self.train,)
        rows = sum(extent.all for extent in extents)
        # These wrappers each hand on a matrix of their own.
        cells = float(rows * seen * sum(map(bool, (recipe.select, recipe.base, recipe.transfer, recipe.time_of_day))))
        appetite = max(_appetites(candidate), key=lambda each: each.copies)
        if appetite.reads_sequences:
            cells += appetite.copies * seen * sum(extent.read for extent in extents)
        elif not self.thinned:
            cells += appetite.copies * seen * sum(extent.scored for extent in extents) / self.cuts
        if candidate.features.solver and not appetite.reads_sequences:
            cells += rows * width
        fitting = sample * (1 if candidate.refits else self.trained) * (4 * cells + BYTES_A_LABEL * self.outputs * rows)
        predicting = (
            4 * min(max(appetite.copies, 1), 2) * min(PREDICTED_CELLS, (self.train.all + self.test.all) * width)
        )
        return JOB_BYTES + BYTES_A_ROW * (self.train.all + self.test.all) + max(fitting, predicting)

    def sample(self, candidate: Candidate, seconds: float, memory: float, most: float = 1.0) -> float:
        """The share of the training sequences with which a job keeps within these, or else comes nearest."""
        for_time = for_memory = 1.0
        if not candidate.steps and (needed := self.fitting(candidate, 1)):
            for_time = max((seconds - self.unavoidable(candidate)) / needed, FEWEST_ROWS / self.rows)
        if self.memory(candidate, 1) > memory:
            fewest = FEWEST_CELLS / max(self.train.read * features_width(candidate), 1)
            shares = np.linspace(1, 0, 201)
            for_memory = max(next((each for each in shares if self.memory(candidate, each) <= memory), 0), fewest)
        most = min(most, _appetites(candidate)[0].most_rows / max(self.train.all * self.trained, 1))
        share = max(min(for_time, for_memory, most), FEWEST_SEQUENCES / max(self.sequences, 1))
        return 1.0 if share > 0.95 and for_memory >= 1 else min(math.floor(share * 1000 + 1e-6) / 1000 or 0.001, 1.0)

    def can_halve(self, sample: float) -> bool:
        return sample / 2 * self.rows >= FEWEST_ROWS and sample / 2 * self.sequences >= FEWEST_SEQUENCES

    def matrix_bytes(self, candidate: Candidate) -> int:
        return 4 * features_width(candidate) * (self.train.all + self.test.all)


def features_width(candidate: Candidate) -> int:
    return len(candidate.features.formulas) + PLUGIN_WIDTH * len(candidate.features.plugins)


def _appetites(candidate: Candidate) -> list[Appetite]:
    return [part.learner.load().appetite for part in candidate.recipe.parts]
