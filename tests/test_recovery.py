import shutil

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import by_learner, cli, experiment, trees

import harness
import harness.display
from harness.features.transforms import Chunk
from harness.tasks.ventilator.apparatus import GAINS, PRESSURE_GRID, TARGETS
from harness.tasks.ventilator.recovery import recover
from harness.tasks.ventilator.simulator import simulate


def controlled(kp, ki, target, seed, bump=(0, 0.5, 0.3), integral_seconds=0.5, derivative_gain=0):
    """A breath whose pressure wanders below the target, with the controller written out apart from the simulator's."""
    random = np.random.default_rng(seed)
    time = np.append(0, random.uniform(0.031, 0.035, 29).cumsum())
    pressure = PRESSURE_GRID.nearest(target - 6 + random.normal(0, 0.3, 30).cumsum().clip(-3, 3))
    height, centre, width = bump
    u, integral = [random.uniform(0, 50)], random.uniform(0, 1)
    for step in range(1, 30):
        dt, error = time[step] - time[step - 1], target - pressure[step]
        integral += dt / (dt + integral_seconds) * (error - integral)
        other_terms = ki * integral - derivative_gain * (pressure[step] - pressure[step - 1])
        u.append(kp * error + other_terms + height * max(0, 1 - abs(time[step] - centre) / (width / 2)))
    return pd.DataFrame(
        {"breath_id": 1, "time_step": time, "u_in": np.clip(u, 0, 100), "u_out": 0, "pressure": pressure}
    )


def recovered(table, threads=1):
    """The recovery, which rows it solved, and which of those are wrong. It is never shown the pressure."""
    inputs = {name: table[name].to_numpy(float) for name in ("time_step", "u_in", "u_out")}
    offsets = np.append(0, table.groupby("breath_id", sort=False).size().cumsum())
    found = recover(Chunk(inputs, offsets, "time_step", threads))
    return found, ~np.isnan(found.pressure), np.abs(found.pressure - table.pressure.to_numpy()) > 1e-6


@pytest.fixture(scope="module")
def simulated():
    return pd.DataFrame(simulate(300, seed=3))


bumps = st.tuples(st.floats(-30, 30), st.floats(0.3, 0.7), st.floats(0.1, 0.4))


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.sampled_from(GAINS), st.sampled_from(GAINS[1:]), st.sampled_from(TARGETS), st.integers(0, 10**6), bumps)
def test_any_controller_is_recovered_exactly(kp, ki, target, seed, bump):
    table = controlled(kp, ki, target, seed, bump)
    found, solved, wrong = recovered(table)
    assert (found.proportional_gain[0], found.integral_gain[0], found.target[0]) == (kp, ki, target)
    assert not wrong.any()
    plain = ((table.time_step - bump[1]).abs() > bump[2] / 2) & table.u_in.between(0, 100, "neither")
    assert solved[plain & plain.shift(fill_value=False)][1:].all()
    assert (found.confidence[solved] > 0.99).all()
    assert (found.confidence[~solved] == 0).all()


@pytest.mark.parametrize("kp", [0, 0.5, 2])
def test_steps_under_a_bump_are_recovered(kp):
    _, solved, wrong = recovered(controlled(kp, 3, 20, seed=0, bump=(20, 0.5, 0.45)))
    assert solved[2:].all()
    assert not wrong.any()


@pytest.mark.parametrize("length", [1, 2, 3, 4])
def test_a_short_clipped_stretch_is_recovered(length):
    table = controlled(1, 3, 20, seed=0)
    table.loc[12 : 11 + length, "u_in"] = 0
    _, solved, wrong = recovered(table)
    assert solved[1:].all()
    assert not wrong.any()


def test_a_long_clipped_stretch_gives_only_its_mean():
    table = controlled(1, 3, 20, seed=0)
    table.loc[10:19, "u_in"] = 0
    found, solved, _ = recovered(table)
    assert not solved[10:20].any()
    assert found.gap_pressure[10:20] == pytest.approx(table.pressure[10:20].mean(), abs=0.3)


def test_most_simulated_rows_are_solved_on_any_number_of_threads(simulated):
    found, solved, wrong = recovered(simulated)
    assert solved[simulated.u_out == 0].mean() > 0.75
    assert not solved[simulated.u_out == 1].any()
    assert wrong.sum() < 0.001 * solved.sum()
    np.testing.assert_array_equal(recovered(simulated, threads=3)[0].pressure, found.pressure)


def test_ten_digits_are_enough(simulated):
    shorter = simulated.assign(**{name: simulated[name].map("{:.10g}".format) for name in ("u_in", "time_step")})
    _, solved, wrong = recovered(shorter)
    assert solved[simulated.u_out == 0].mean() > 0.65
    assert wrong.sum() < 0.001 * solved.sum()


@pytest.mark.parametrize("column", ["u_in", "time_step"])
@pytest.mark.parametrize("digits", [2, 4, 6, "float32"])
def test_rounded_inputs_give_nothing_wrong(simulated, column, digits):
    rounded = simulated[column].astype("float32") if digits == "float32" else simulated[column].round(digits)
    found, solved, wrong = recovered(simulated.assign(**{column: rounded}))
    assert not wrong.any()
    assert not solved[found.integral_gain != 0].any()  # without an integral, time plays no part


@pytest.mark.parametrize(
    "other",
    [
        {"kp": 1.5, "ki": 2.5},
        {"derivative_gain": 1},
        {"kp": 1.37},
        {"ki": 2.71},
        {"target": 22.5},
        {"integral_seconds": 0.4},
        {"kp": 12, "ki": 0.25},
    ],
    ids=str,
)
def test_another_controller_gives_nothing(other):
    options = {"kp": 1, "ki": 2, "target": 20} | other
    table = pd.concat(controlled(**options, seed=seed).assign(breath_id=seed) for seed in range(40))
    assert not recovered(table)[1].any()


@pytest.mark.parametrize(
    "damage",
    [
        lambda table: table.assign(time_step=table.groupby("breath_id").cumcount() / 30),
        lambda table: table.assign(u_in=table.groupby("breath_id").u_in.transform("mean")),
        lambda table: table[table.groupby("breath_id").cumcount() != 12],
        lambda table: table.sample(frac=0.85, random_state=0).sort_index(),
    ],
    ids=["even times", "level u_in", "one step dropped", "many steps dropped"],
)
def test_altered_inputs_give_nothing_wrong(simulated, damage):
    assert not recovered(damage(simulated))[2].any()


def test_ragged_breaths_and_missing_inputs_do_no_harm():
    whole = controlled(1, 3, 20, seed=0)
    gappy = whole.assign(u_in=whole.u_in.mask(whole.index == 7))
    parts = [whole[:1], whole[:2], gappy, whole.assign(u_out=1), whole.assign(u_in=5.0), whole[:12]]
    _, solved, wrong = recovered(pd.concat(part.assign(breath_id=number) for number, part in enumerate(parts)))
    assert not wrong.any()
    assert solved[4:33].all()
    assert solved[-11:].all()


def test_real_breaths_are_recovered(real_data):
    table = pd.read_csv(real_data / "train.csv")
    _, solved, wrong = recovered(table)
    assert solved[table.u_out == 0].mean() > 0.72
    assert wrong.sum() < 0.001 * solved.sum()


@pytest.mark.usefixtures("without_mlflow")
def test_solved_rows_are_written_over_the_stack_and_the_export_does_the_same(home, breaths):
    trials = trees(1, "recovery", "constant"), trees(30, "physical", "lstm")
    result = harness.run(experiment(*trials), data=breaths, submission="out.csv", budget="5m")
    entries = by_learner()
    assert entries["stack"].recovery == "controller"
    assert entries["stack"].solved_share > 0.7
    assert entries["lstm"].solved_share is None
    assert entries["stack"].score == pytest.approx(
        (1 - entries["stack"].solved_share) * entries["stack"].unsolved_score
    )
    assert entries["stack"].score < 0.5 * min(entries["lstm"].score, entries["constant"].score)

    answers, submission = pd.read_csv(breaths / "answers.csv"), pd.read_csv("out.csv")
    scored = answers.u_out == 0
    assert np.isclose(submission.pressure, answers.pressure)[scored].mean() > 0.7
    harness.export(model="model")
    cli("predict", "model", breaths / "test.csv", "--out", "again.csv")
    assert pd.read_csv("again.csv")[scored].equals(submission[scored])
    pd.read_csv(breaths / "test.csv").round(4).to_csv("rounded.csv", index=False)
    assert "Warning: Recovery solves 0.0%" in cli("predict", "model", "rounded.csv", "--out", "again.csv").stderr
    assert "Uses controller recovery" in harness.display.stack(result.stack)


@pytest.mark.usefixtures("without_mlflow")
def test_solved_test_rows_become_labels_only_when_asked(home, breaths):
    spy = 'learner = "mine:Spy"\nfeatures = "recovery"\nsteps = 1\nsolved_labels = '
    harness.run(experiment(spy + "false", spy + "true"), data=breaths)
    fewer, more = sorted((np.load(path)["target"] for path in home.glob("mlruns/trials/*/fold-0/*/seen.npz")), key=len)
    added, answers = more[len(fewer) :, 0], pd.read_csv(breaths / "answers.csv").pressure
    assert np.isfinite(added).sum() > 400
    np.testing.assert_allclose(added[np.isfinite(added)], answers[np.isfinite(added)], atol=1e-5)


@pytest.mark.usefixtures("without_mlflow")
def test_recovery_is_not_written_over_labels_that_are_something_else(home, breaths):
    shutil.copytree(breaths, "data")
    train = pd.read_csv("data/train.csv", dtype=str)
    train.assign(pressure=train.pressure.astype(float) * 100).to_csv("data/train.csv", index=False)
    result = harness.run(experiment(trees(100, "physical+recovery")), data="data")
    assert result.stack.recovery is None
    assert result.stack.scores.overall < 150
