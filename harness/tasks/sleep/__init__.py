"""Kaggle's Detect Sleep States: the moments of falling asleep and of waking up, from a wrist's angle and movement."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from harness.data.schema import Columns, Events, Step
from harness.data.sequences import Sequences
from harness.data.task import SUFFIXES, Files, Task
from harness.tasks.sleep import simulator
from harness.tasks.sleep.features import FEATURE_SETS

FILES = ("train_series.parquet", "test_series.parquet", "train_events.csv")
TOLERANCES = (12, 36, 60, 90, 120, 150, 180, 240, 300, 360)  # in steps of 5 s
STEP = Step(6, ("anglez", "enmo"), ("mean", "std", "max"), derived=("anglez_abs", "anglez_change"))


class Sleep(Task):
    def files(self, folder: Path) -> Files:
        return Files(*(self.find(folder, name, f"{FILES[0]}, {FILES[1]} and {FILES[2]}") for name in FILES))

    def derive(self, data: Sequences) -> Mapping[str, np.ndarray]:
        angle = data.inputs["anglez"]
        change = np.abs(np.diff(angle, prepend=np.nan))
        change[data.offsets[:-1]] = np.nan
        return {"anglez_abs": np.abs(angle), "anglez_change": change}

    def watched(self) -> list[str]:
        return ["anglez_mean"]

    @property
    def simulated_names(self) -> list[str]:
        tables = [Path(name).stem + suffix for name in FILES for suffix in SUFFIXES]
        return [*tables, "sample_submission.csv", "answers.csv"]

    def simulate(self, train: int, test: int, seed: int, folder: Path) -> None:
        simulator.write(train, test, seed, folder)


TASK = Sleep(
    name="sleep",
    columns=Columns(
        id=None,
        sequence="series_id",
        time="step",
        signals=(*STEP.names, "timestamp_hour"),
        targets=("event",),
        time_is_input=False,
        events=Events(("onset", "wakeup"), TOLERANCES, widen=(2, 1), fade=2, absent_is_quiet=False),
        step=STEP,
        clock="timestamp",
    ),
    metric="event_ap",
    target_kind="events",
    feature_sets=FEATURE_SETS,
    source=(
        "Download them from https://www.kaggle.com/competitions/child-mind-institute-detect-sleep-states/data, "
        "or try `harness simulate sleep --train 5 --test 2 --out DIR`."
    ),
)
