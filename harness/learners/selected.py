"""Keeps wide inputs affordable: a learner sees only the features that small trees find useful, within one fold."""

from pathlib import Path

import numpy as np

from harness.files import read_json, write_json
from harness.learners.base import Allowance, Examples, Learner, Output

SAMPLE_CELLS, FEWEST_ROWS = 4_000_000, 2_000
ROUNDS, MOST_TARGETS = 40, 6
SHARE = 0.3  # of the time, at most


class Selected(Learner):
    def __init__(self, learner: Learner, count: int) -> None:
        super().__init__(count, learner.setup)
        self.learner = learner

    def fit(self, train: Examples, allowance: Allowance, output: Output) -> None:
        with allowance.part(SHARE, 0) as share:
            columns = np.sort(np.argsort(-self._gains(train, share), kind="stable")[: self.settings]).tolist()
        write_json(output.model / "selected.json", columns)
        self.learner.fit(train.with_features(train.columns(columns)), allowance, output.part("selected"))

    def predict(self, data: Examples, model: Path) -> np.ndarray:
        columns = read_json(model / "selected.json")
        return self.learner.predict(data.with_features(data.columns(columns)), model / "selected")

    def _gains(self, train: Examples, allowance: Allowance) -> np.ndarray:
        import lightgbm

        random, width = np.random.default_rng(self.setup.seed), train.source.shape[1]
        rows = np.sort(random.permutation(np.flatnonzero(train.scored))[: max(SAMPLE_CELLS // width, FEWEST_ROWS)])
        target = train.target[rows]
        target = (target - target.mean(axis=0)) / np.maximum(target.std(axis=0), 1e-300)
        if target.shape[1] > MOST_TARGETS:
            target = target @ random.normal(size=(target.shape[1], MOST_TARGETS))
        parameters = {
            "num_leaves": 16,
            "learning_rate": 0.2,
            "feature_fraction": 0.5,
            "max_bin": 15,
            "seed": self.setup.seed,
            "num_threads": self.setup.threads,
            "deterministic": True,
            "force_col_wise": True,
            "verbosity": -1,
        }
        data = lightgbm.Dataset(train.features(rows), target[:, 0], weight=train.weights()[rows], params=parameters)
        gains, seconds = np.zeros(width), allowance.left()
        for number, labels in enumerate(target.T, 1):
            booster = lightgbm.Booster(parameters, data.construct().set_label(labels))
            for _ in range(ROUNDS):
                booster.update()
                if allowance.left() < seconds * (1 - number / target.shape[1]):
                    break
            gains += booster.feature_importance("gain")
        return gains
