"""The nets as learners. They differ only in their bodies, and import torch only once they work."""

from pathlib import Path
from typing import ClassVar

import numpy as np

from harness.errors import InputError
from harness.learners.base import Allowance, Appetite, Examples, Learner, Output
from harness.learners.neural.settings import NetSettings, RecurrentSettings, TransformerSettings


class SequenceNet(Learner):
    body: ClassVar[str]
    preload = ("harness.learners.neural.training",)
    libraries = ("torch",)
    appetite = Appetite(fit_seconds=5, predict_seconds=6, copies=1, reads_sequences=True, gpu=True)

    @staticmethod
    def least_seconds(rows: int) -> float:
        return 3 + rows / 5_000

    def check(self) -> None:
        head, setup = self.settings.head, self.setup
        if head == "grid" and setup.grid is None:
            raise InputError('head = "grid" needs a task with a grid, and labels that lie on it. Use head = "bins".')
        if head == "classes" and not setup.probabilities:
            raise InputError('head = "classes" needs a target of classes or of probabilities.')
        if setup.loss == "log" and head not in ("auto", "classes"):
            raise InputError(f'head = "{head}" cannot train on log loss. Leave it out.')
        if self.settings.stride > 1 and setup.causal:
            raise InputError("A stride lets a step see the next few. Leave it out, or --causal.")
        if self.settings.synthetic and setup.synthesiser is None:
            raise InputError("synthetic needs a task with a synthesiser. Leave it out.")

    def fit(self, train: Examples, allowance: Allowance, output: Output) -> None:
        from harness.learners.neural.training import Training

        Training(self.body, train, self.settings, self.setup, allowance, output).run()

    def predict(self, data: Examples, model: Path) -> np.ndarray:
        from harness.learners.neural import prediction

        return prediction.predict_saved(self.body, data, self.settings, self.setup, model)


class Lstm(SequenceNet):
    body = "lstm"
    Settings = RecurrentSettings


class Gru(SequenceNet):
    body = "gru"
    Settings = RecurrentSettings


class Transformer(SequenceNet):
    body = "transformer"
    Settings = TransformerSettings


class Mlp(SequenceNet):
    body = "mlp"
    Settings = NetSettings


class UNet(SequenceNet):
    body = "unet"
    Settings = NetSettings
