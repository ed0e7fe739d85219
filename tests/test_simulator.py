import itertools

import numpy as np
import pandas as pd
import pytest

import harness
from harness.tasks.ventilator.apparatus import GAINS, PRESSURE_GRID, TARGETS
from harness.tasks.ventilator.simulator import simulate


@pytest.fixture(scope="module")
def table():
    return pd.DataFrame(simulate(900, seed=0))


def test_files_have_the_competitions_layout(breaths):
    headers = {path.name: path.read_text().partition("\n")[0] for path in breaths.glob("*.csv")}
    assert headers == {
        "train.csv": "id,breath_id,R,C,time_step,u_in,u_out,pressure",
        "test.csv": "id,breath_id,R,C,time_step,u_in,u_out",
        "sample_submission.csv": "id,pressure",
        "answers.csv": "id,breath_id,u_out,pressure",
    }
    assert not set(pd.read_csv(breaths / "train.csv").breath_id) & set(pd.read_csv(breaths / "test.csv").breath_id)


def test_a_seed_repeats(breaths, tmp_path):
    for seed in (0, 1):
        harness.simulate("ventilator", train=120, test=20, out=tmp_path, seed=seed)
        assert ((tmp_path / "train.csv").read_bytes() == (breaths / "train.csv").read_bytes()) == (seed == 0)


def test_breaths_have_the_published_shape(table):
    breath, scored = table.groupby("breath_id"), table.u_out == 0
    assert (breath.size() == 80).all()
    assert breath.time_step.diff().dropna().between(0.0309, 0.0351).all()
    assert scored.mean() == pytest.approx(0.38, abs=0.01)
    assert breath.cumcount()[scored].max() < 32
    assert table.groupby(["R", "C"]).ngroups == 9
    assert table.u_in.between(0, 100).all()
    assert PRESSURE_GRID.holds(table.pressure.to_numpy())


def test_u_in_obeys_the_controller_equation_in_most_breaths(table):
    kp, ki, target = (column[:, None] for column in np.array(list(itertools.product(GAINS, GAINS, TARGETS))).T)
    explained = []
    for _, breath in table.query("u_out == 0 and breath_id <= 100").groupby("breath_id"):
        u, dt, error = breath.u_in.to_numpy(), np.diff(breath.time_step), target - breath.pressure.to_numpy()
        s = dt / (dt + 0.5)
        gap = u[1:] - (1 - s) * u[:-1] - (kp + ki * s) * error[:, 1:] + (1 - s) * kp * error[:, :-1]
        explained.append(((np.abs(gap) < 1e-9) & (u[1:] > 0)).mean(axis=1).max())
    assert 0.6 < np.mean(explained) < 0.9


def test_breaths_resemble_real_ones_lung_by_lung(table, real_data):
    real = pd.read_csv(real_data / "train.csv")
    ours, theirs = (each.query("u_out == 0").groupby(["R", "C"])[["u_in", "pressure"]].mean() for each in (table, real))
    assert (ours / theirs).stack().between(0.65, 1.35).all()
