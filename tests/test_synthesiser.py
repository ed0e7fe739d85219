"""Synthetic breaths, made from simulated ones whose controllers are known to be PI."""

from dataclasses import replace

import numpy as np
import pytest

from harness.learners.base import Allowance, Setup
from harness.learners.checkpoints import Checkpoints
from harness.tasks.ventilator import TASK
from harness.tasks.ventilator.apparatus import PRESSURE_GRID
from harness.tasks.ventilator.controllers import identify
from harness.tasks.ventilator.simulator import Controller
from harness.tasks.ventilator.synthesiser import Breaths


@pytest.fixture(scope="module")
def train(breaths):
    return TASK.read(breaths / "train.csv", labelled=True)[0]


def controllers_of(data):
    u, time, outlet = (data.inputs[name].reshape(-1, 80)[:, :30] for name in ("u_in", "time_step", "u_out"))
    return identify(u, np.nan_to_num(data.target.reshape(-1, 80)[:, :30]), np.diff(time, prepend=0), outlet == 0)


def test_a_controller_and_its_bump_are_found_from_labels():
    random = np.random.default_rng(0)
    pressure, dt = random.uniform(5, 9, (2, 30)), random.uniform(0.031, 0.035, (2, 30))
    dt[:, 0] = 0
    bump = np.maximum(6 - 2 * np.abs(np.arange(30) - 12), 0)
    controller = Controller(np.array([0.3, 2.0]), np.array([4.0, 0.1]), np.array([15, 35]), np.array([0.5, -1.0]))
    u = np.column_stack([controller.step(pressure[:, step], dt[:, step]) for step in range(30)]) + bump
    found = identify(u, pressure, dt, np.ones((2, 30), dtype=bool))
    assert found.found.all()
    settings = [found.proportional, found.integral_gain, found.target, found.integral]
    np.testing.assert_allclose(settings, [[0.3, 2], [4, 0.1], [15, 35], [0.5, -1]], atol=1e-6)
    np.testing.assert_allclose(found.bump, [bump, bump], atol=1e-6)


def test_synthetic_breaths_are_new_obey_a_controller_and_fill_a_lung_like_the_real_one(train):
    drawn = Breaths(train, Allowance(steps=300), Setup("l1", device="cpu"), Checkpoints()).draw(
        300, np.random.default_rng(0)
    )
    assert (len(drawn), drawn.rows) == (300, 24_000)
    assert PRESSURE_GRID.holds(drawn.target[drawn.scored])
    assert (drawn.scored == (drawn.inputs["u_out"] == 0)).all()
    assert len({row.tobytes() for row in drawn.target.reshape(-1, 80)[:, :29]}) == 300
    assert controllers_of(drawn).found.mean() > 0.8

    def physics(data):
        """The terms of a rough linear model of the pressure."""
        u, r, c = (data.inputs[name].reshape(-1, 80) for name in ("u_in", "R", "C"))
        terms = np.stack([u * 0 + 1, np.sqrt(u).cumsum(axis=1) / c, np.roll(np.sqrt(u), 2, axis=1) * r], axis=2)
        return terms[:, 2:29].reshape(-1, 3), data.target.reshape(-1, 80)[:, 2:29].ravel()

    model = np.linalg.lstsq(*physics(train))[0]
    real, synthetic = (np.abs(x @ model - y).mean() for x, y in map(physics, (train, drawn)))
    assert synthetic < 1.5 * real


def test_a_job_that_resumes_draws_from_the_lung_that_it_had_learned(train, tmp_path):
    fitted = [Breaths(train, Allowance(steps=steps), Setup("l1"), Checkpoints(tmp_path)) for steps in (20, 1)]
    np.testing.assert_array_equal(*(each.draw(5, np.random.default_rng(0)).target for each in fitted))


def test_breaths_with_gaps_and_other_lengths_still_give_whole_ones(train):
    random = np.random.default_rng(0)
    lengths = np.append(random.integers(1, 80, 119), 1)
    kept = (np.arange(80) < lengths[:, None]).ravel()
    inputs = {name: values[kept] for name, values in train.inputs.items()}
    inputs["u_in"][random.random(kept.sum()) < 0.01] = np.nan
    scored = train.scored[kept] & (random.random(kept.sum()) > 0.02)
    target = np.where(scored[:, None], train.target[kept], np.nan)
    ragged = replace(train, inputs=inputs, offsets=np.cumsum([0, *lengths]), scored=scored, target=target)
    drawn = Breaths(ragged, Allowance(steps=20), Setup("l1", device="cpu"), Checkpoints()).draw(200, random)
    assert np.isfinite(drawn.target[drawn.scored]).all()
    assert np.isfinite(drawn.inputs["u_in"][drawn.scored]).all()
    assert set(np.diff(drawn.offsets)) <= set(lengths)
