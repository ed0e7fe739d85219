"""Stack transferring: what only training has is predicted, and the prediction serves as further features.

Training rows get theirs from models that never saw them. With the true values, a learner would trust those features
more than it can in new data.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np

from harness.data.folds import blocks, deal
from harness.data.sequences import widest_gap
from harness.features.sets import Layout
from harness.files import read_json, write_json
from harness.learners.base import FEWEST_GROUPS, Allowance, Examples, Learner, Output, Setup

PARTS, SHARE = 3, 0.3  # of the time, at most
MOST_SHIFT = 0.25  # the share of the probability that lies elsewhere


def setup_to_transfer(setup: Setup) -> Setup:
    classes = bool(setup.columns and setup.columns.training_only_classes)
    return replace(
        setup, loss="log" if classes else "l2", probabilities=classes, events=False, grid=None, layout=Layout()
    )


class Transferred(Learner):
    def __init__(self, learner: Learner, helper: Learner, unlabelled: Examples) -> None:
        super().__init__(None, learner.setup)
        self.learner, self.helper, self.unlabelled = learner, helper, unlabelled

    def fit(self, train: Examples, allowance: Allowance, output: Output) -> None:
        assert train.training_only is not None
        known = ~np.isnan(train.training_only).any(axis=1)
        asked = replace(train, target=train.training_only, scored=known, weight=None, training_only=None)
        guess, models = np.full(train.training_only.shape, np.nan), []
        with allowance.part(SHARE, 0) as whole:
            for part, (held_out, hidden) in enumerate(_parts(train, self.setup.seed)):
                if (known & ~hidden).any() and held_out.any():
                    own, rows = output.part(f"transfer-{part}"), int(held_out.sum()) + 2 * allowance.predict_rows
                    with replace(whole, reserve=0).part(1 / (PARTS - part), rows) as share:
                        self.helper.fit(asked.only(~hidden), share, own)
                    wanted = replace(asked, scored=np.ones_like(known)).only(held_out)
                    guess[held_out] = self.helper.predict(wanted.without_labels(), own.model)
                    models.append(own.model.name)
        if not models:
            raise ValueError("The training part has too few values of the training_only columns to predict them.")
        write_json(output.model / "transfer.json", models)
        if len(self.unlabelled):
            left = allowance.left()
            self._compare(guess, self._guess(self.unlabelled, output.model), output)
            if allowance.steps is None:
                allowance.reserve += (
                    1.2 * (left - allowance.left()) * allowance.predict_rows / len(self.unlabelled.scored)
                )
        self.learner.fit(train.with_added(guess), allowance, output.part("informed"))

    def predict(self, data: Examples, model: Path) -> np.ndarray:
        return self.learner.predict(data.with_added(self._guess(data, model)), model / "informed")

    def _guess(self, data: Examples, model: Path) -> np.ndarray:
        everywhere = replace(data.without_labels(), scored=np.ones_like(data.scored), weight=None)
        return np.mean(
            [self.helper.predict(everywhere, model / name) for name in read_json(model / "transfer.json")], 0
        )

    def _compare(self, in_training: np.ndarray, in_test: np.ndarray, output: Output) -> None:
        columns = self.setup.columns
        assert columns
        in_training = in_training[~np.isnan(in_training).any(axis=1)]
        if self.helper.setup.probabilities:  # tiny probabilities differ between any two models
            shift = np.abs(in_training.mean(axis=0) - in_test.mean(axis=0)).sum() / 2
        else:
            shift = max(map(widest_gap, in_training.T, in_test.T))
        if shift > MOST_SHIFT:
            names = ", ".join(map(repr, columns.training_only[:3])) + (" …" if len(columns.training_only) > 3 else "")
            output.warnings.append(
                f"The predictions of {names} are distributed differently in the test data than in training, so "
                "trials with `transfer` may do worse there than their cross-validation says."
            )


def _parts(train: Examples, seed: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """The rows that each holds out, and those whose values it hides."""
    if len(np.unique(train.groups)) >= (2 if train.cuts is not None else FEWEST_GROUPS):
        of_row = train.per_row(deal(train.groups, np.zeros_like(train.groups), PARTS, seed))
        return [(of_row == part, of_row == part) for part in range(PARTS)]
    stretches = blocks(train.scored, train.offsets, PARTS, seed)
    return [(stretches.held_out(part), stretches.hidden(part, train.offsets)) for part in range(PARTS)]
