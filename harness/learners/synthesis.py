"""Synthetic training sequences, from a simulator that a task fits to the training part of a fold."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from harness.data.schema import Columns
from harness.data.sequences import Sequences
from harness.features.sets import Context, FeatureSet
from harness.learners.base import Allowance, Draw, Examples, Setup
from harness.learners.checkpoints import Checkpoints
from harness.plugins import Plugin


class Synthesiser(ABC):
    @abstractmethod
    def __init__(self, train: Sequences, allowance: Allowance, setup: Setup, checkpoints: Checkpoints) -> None:
        """Learn from these sequences how to make more. A job that resumes has little time, so keep what was dear."""

    @abstractmethod
    def draw(self, count: int, random: np.random.Generator) -> Sequences:
        """New sequences, with labels."""


@dataclass(frozen=True)
class Synthesis:
    """Joins a task's synthesiser to a trial's features. It holds no labels: they come from the learner's own data."""

    synthesiser: Plugin
    inputs: tuple[Mapping[str, np.ndarray], ...]  # of the training and the test data, whose rows the features follow
    columns: Columns
    features: FeatureSet
    context: Context

    def __call__(self, train: Examples, allowance: Allowance, setup: Setup, checkpoints: Checkpoints) -> Draw:
        inputs = {
            name: np.concatenate([part[name] for part in self.inputs])[train.source_rows] for name in self.inputs[0]
        }
        known = Sequences.unnamed(inputs, train.offsets, train.scored, train.target)
        synthesiser = self.synthesiser.load(self.context.code)(known, allowance, setup, checkpoints)

        def draw(count: int, random: np.random.Generator) -> Examples:
            data = synthesiser.draw(count, random)
            matrix = self.features.matrix(data, self.columns.time, self.context)
            return Examples.of(data, matrix, self.columns, train.solution)

        return draw
