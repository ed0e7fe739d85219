import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import cli, experiment, trees

import harness
from harness.tasks.ventilator.apparatus import PRESSURE_GRID

pytestmark = pytest.mark.usefixtures("without_mlflow")


def test_an_exported_model_reproduces_the_submission_in_a_new_process(home, breaths, tmp_path):
    shutil.copytree(breaths, "data")
    test = pd.read_csv("data/test.csv", dtype={"id": str}).sample(frac=1, random_state=0).reset_index(drop=True)
    test["id"] = "00" + test.id
    test.to_csv("data/test.csv", index=False)
    trials = (trees(200, "physical+clusters+mine:doubled"), trees(200) + '\nper = "R"', trees(15, learner="lstm"))
    result = harness.run(experiment(*trials), data="data", submission="out.csv", budget="5m")
    assert {member.split("-")[0] for member in result.stack.members} == {"lightgbm", "lstm"}
    harness.export(model=tmp_path / "model", submission="again.csv", oof="oof.csv")
    assert Path("again.csv").read_bytes() == Path("out.csv").read_bytes()

    submission, scored = pd.read_csv("out.csv", dtype={"id": str}), test.u_out == 0
    assert Path("out.csv").read_text().startswith("id,pressure\n00")
    assert submission.id.equals(test.id)
    assert (submission.pressure[~scored] == 0).all()
    assert PRESSURE_GRID.holds(submission.pressure[scored].to_numpy())

    oof = pd.read_csv("oof.csv").merge(pd.read_csv("data/train.csv").query("u_out == 0"), on="id", how="right")
    assert np.abs(oof.pressure_x - oof.pressure_y).mean(skipna=False) == pytest.approx(result.stack.scores.overall)

    harness.export(trial="lightgbm-per-R", model="grouped", submission="grouped.csv")
    grouped = harness.predict("grouped", "data/test.csv").pressure
    np.testing.assert_allclose(grouped[scored], pd.read_csv("grouped.csv").pressure[scored])

    shutil.rmtree("mlruns")
    Path("mine.py").unlink()
    done = cli("predict", "model", home / "data/test.csv", "--out", "predicted.csv", cwd=tmp_path)
    assert "SIMULATED" in done.stderr
    predicted = pd.read_csv(tmp_path / "predicted.csv", dtype={"id": str})
    pd.testing.assert_frame_equal(predicted[scored], submission[scored], check_exact=True)
    assert predicted.pressure[~scored].isna().all()

    member = next((tmp_path / "model").rglob("lightgbm.txt"))
    member.unlink()
    with pytest.raises(harness.InputError, match=r"lightgbm.txt is missing"):
        harness.predict(tmp_path / "model", "data/test.csv")


def test_one_trial_is_exported_and_scored_by_lung(home, breaths):
    harness.run(experiment(trees(60), trees(1, learner="constant")), data=breaths)
    harness.export(trial="constant", submission="flat.csv", model="model")
    flat = harness.predict("model", breaths / "test.csv")
    assert flat.pressure.nunique() == 1

    harness.export(submission="out.csv", model="model")
    answers = pd.read_csv(breaths / "answers.csv").merge(pd.read_csv(breaths / "test.csv")).query("u_out == 0")
    errors = (answers.pressure - answers.id.map(pd.read_csv("out.csv").set_index("id").pressure)).abs()
    score = json.loads(cli("score", "out.csv", breaths / "answers.csv", "--json").stdout)
    assert score["score"] == pytest.approx(errors.mean())
    assert score["score"] < 0.5 * harness.score("flat.csv", breaths / "answers.csv", task="ventilator").score
    by_lung = {f"R={r} C={c}": error for (r, c), error in errors.groupby([answers.R, answers.C]).mean().items()}
    assert score["by_group"] == pytest.approx(by_lung)

    pd.read_csv("out.csv")[1:].to_csv("short.csv", index=False)
    with pytest.raises(harness.InputError, match="has no prediction"):
        harness.score("short.csv", breaths / "answers.csv")


def test_outputs_never_replace_the_users_own_files(home, breaths):
    shutil.copytree(breaths, "data")
    with pytest.raises(harness.InputError, match="would be overwritten"):
        harness.run(experiment(trees()), data="data", submission="data/test.csv")
    harness.run(experiment(trees()), data="data")
    with pytest.raises(harness.InputError, match="would be overwritten"):
        harness.export(oof="data/train.csv")
    with pytest.raises(harness.InputError, match="no part of an exported model"):
        harness.export(model="data")
    with Path("data/train.csv").open("a") as file:
        file.write("\n")
    with pytest.raises(harness.InputError, match="may be real data"):
        harness.simulate("ventilator", train=5, test=5, out="data")
    assert Path("data/test.csv").read_bytes() == (breaths / "test.csv").read_bytes()
