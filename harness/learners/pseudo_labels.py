"""Self-training: a first model labels the test sequences, and a second one learns from those labels too.

Both are fitted inside one fold. Labels from the ensemble of all folds would carry each fold's answers into the model
that is scored on it.
"""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np

from harness.learners.base import Allowance, Examples, Learner, Output

TEACHER_SHARE = 0.4  # of the time


class PseudoLabels(Learner):
    def __init__(self, learner: Learner, unlabelled: Examples) -> None:
        super().__init__(None, learner.setup)
        self.learner, self.unlabelled = learner, unlabelled

    def fit(self, train: Examples, allowance: Allowance, output: Output) -> None:
        unlabelled = replace(self.unlabelled.without_labels(), solution=train.solution)
        if rows := int(unlabelled.scored.sum()):
            teacher, reserved = output.part("teacher"), allowance.reserve
            with allowance.part(TEACHER_SHARE, rows) as share:
                self.learner.fit(train, share, teacher)
            labels = np.full((len(unlabelled.scored), train.target.shape[1]), np.nan)
            labels[unlabelled.scored] = self.learner.predict(unlabelled, teacher.model)
            allowance.reserve = reserved  # the teacher has made its only prediction
            shutil.rmtree(teacher.model)
            train = train.plus(replace(unlabelled, target=labels))
        self.learner.fit(train, allowance, output.part("student"))

    def predict(self, data: Examples, model: Path) -> np.ndarray:
        return self.learner.predict(data, model / "student")
