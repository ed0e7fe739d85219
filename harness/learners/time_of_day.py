"""How common each target is at a row's time of day, learnt inside the fold, as further features."""

from pathlib import Path

import numpy as np

from harness.files import read_json, write_json
from harness.learners.base import Allowance, Examples, Learner, Output

MINUTES = 1440
WIDEST = 180.0  # minutes: the smoothing for a single occurrence. It narrows with the root of their number


class TimeOfDay(Learner):
    def __init__(self, learner: Learner) -> None:
        super().__init__(None, learner.setup)
        self.learner = learner

    def fit(self, train: Examples, allowance: Allowance, output: Output) -> None:
        once = train.cut(0)
        minute, target = _minutes(once)[once.scored], once.target[once.scored]
        target = target[:, :-1] if self.setup.events else target
        apart = np.minimum(np.arange(MINUTES), MINUTES - np.arange(MINUTES))
        profiles = []
        for values in target.T:
            occurrences = np.count_nonzero(np.diff(values > values.mean(), prepend=False)) / 2
            kernel = np.fft.rfft(np.exp(-0.5 * (apart * max(occurrences, 1) ** 0.5 / WIDEST) ** 2))
            # One row's worth of the mean stands in at the times that training never had.
            sums = np.bincount(minute, values, MINUTES), np.bincount(minute, minlength=MINUTES)
            total, rows = (np.fft.irfft(np.fft.rfft(each) * kernel) for each in sums)
            profiles.append((total + values.mean()) / (rows + 1))
        write_json(output.model / "time_of_day.json", np.array(profiles, dtype=np.float32).tolist())
        self.learner.fit(_extended(train, output.model), allowance, output.part("timed"))

    def predict(self, data: Examples, model: Path) -> np.ndarray:
        return self.learner.predict(_extended(data, model), model / "timed")


def _minutes(data: Examples) -> np.ndarray:
    assert data.hour is not None
    return (data.hour * 60 + 1e-6).astype(int) % MINUTES


def _extended(data: Examples, model: Path) -> Examples:
    return data.with_added(np.array(read_json(model / "time_of_day.json"), dtype=np.float32).T[_minutes(data)])
