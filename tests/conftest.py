import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import harness
from harness.processes import OFFLINE

os.environ.update(OFFLINE)
os.environ.pop("MLFLOW_TRACKING_URI", None)


@pytest.fixture(scope="session")
def breaths(tmp_path_factory):
    folder = tmp_path_factory.mktemp("breaths")
    harness.simulate("ventilator", train=120, test=20, out=folder)
    return folder


@pytest.fixture
def home(tmp_path, monkeypatch):
    """The working folder, with the stub learners in it."""
    folder = tmp_path / "home"
    folder.mkdir()
    shutil.copy(Path(__file__).with_name("stubs.py"), folder / "mine.py")
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def without_mlflow(monkeypatch):
    """Starting MLflow takes seconds, which tests of other things need not pay."""

    class Absent:
        def __init__(self, *arguments):
            pass

        def update(self):
            pass

        def finish(self, timeout):
            pass

    monkeypatch.setattr("harness.sweep.launch.Mirror", Absent)
    monkeypatch.setattr("harness.api.Mirror", Absent)


@pytest.fixture(scope="session")
def real_data():
    """Real breaths: a folder with train.csv, test.csv and answers.csv."""
    folder = os.environ.get("VENTILATOR_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("set VENTILATOR_DATA to a folder of real breaths")
    return Path(folder)


@pytest.fixture
def recordings(home):
    """Ragged sequences in groups, with two numeric targets and two classes."""
    random = np.random.default_rng(0)
    lengths = np.append(random.integers(10, 60, 39), 1)
    run = np.repeat(np.arange(40), lengths)
    table = pd.DataFrame({"row": np.arange(len(run)), "run": run, "unit": run // 4, "x": random.normal(size=len(run))})
    table = table.assign(t=table.groupby("run").cumcount(), speed=1000 * table.x, heat=table.x**2 / 1000)
    table = table.assign(sit=(table.x > 0) * 1, stand=(table.x <= 0) * 1)
    table[table.run < 32].to_csv("train.csv", index=False)
    table[table.run >= 32][["row", "run", "t", "x"]].to_csv("test.csv", index=False)
    table[table.run >= 32].to_csv("answers.csv", index=False)
    return table
