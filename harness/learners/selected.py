"""Keeps wide inputs affordable: a learner sees only some features, which small trees find useful or chance picks."""

from pathlib import Path
from typing import Literal

import numpy as np

from harness.files import read_json, write_json
from harness.learners.base import Allowance, Examples, Learner, Output
from harness.learners.rows import thinned

Choice = Literal["gain", "random"]
SAMPLE_CELLS, FEWEST_ROWS = 4_000_000, 2_000
ROUNDS, MOST_TARGETS = 40, 6
SHARE = 0.3  # of the time, at most


class Selected(Learner):
    def __init__(self, learner: Learner, count: int, by: Choice = "gain") -> None:
        super().__init__(count, learner.setup)
        self.learner, self.by = learner, by

    def fit(self, train: Examples, allowance: Allowance, output: Output) -> None:
        with allowance.part(SHARE, 0) as share:
            chance = np.random.default_rng(self.setup.seed).random(train.source.shape[1])
            merits = self._gains(train.cut(0), share) if self.by == "gain" else chance
        columns = np.sort(np.argsort(-merits, kind="stable")[: self.settings]).tolist()
        write_json(output.model / "selected.json", columns)
        self.learner.fit(train.with_features(train.columns(columns)), allowance, output.part("selected"))

    def predict(self, data: Examples, model: Path) -> np.ndarray:
        columns = read_json(model / "selected.json")
        return self.learner.predict(data.with_features(data.columns(columns)), model / "selected")

    def _gains(self, train: Examples, allowance: Allowance) -> np.ndarray:
        import lightgbm

        train = thinned(train, self.setup.seed) if self.setup.events else train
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
