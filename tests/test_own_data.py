"""A user's own tables, from the command or a DataFrame to the predictions."""

import json
import os
import pickle
import subprocess
import sys
import urllib.request
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from sklearn.base import clone
from support import Started, cli, experiment, fetch, free_port, job_files, trees, wait_for
from tables import ROLES, base_table, split

import harness

pytestmark = pytest.mark.usefixtures("without_mlflow")
RIDGE = 'learner = "ridge"\nfeatures = "signals"\nsteps = 1'
TREES = trees(60, "auto") + "\nsettings = { min_data_in_leaf = 2, learning_rate = 0.3, feature_fraction = 1.0 }"


def run(train, test, *trials, **options):
    return harness.run(
        experiment(*trials, top=""), train=train, test=test, quiet=True, **ROLES | {"folds": 3} | options
    )


def test_an_awkward_table_gives_the_predictions_of_the_tidy_one(home):
    table = base_table().assign(y=lambda t: t.y + 10 * (t["mode"] == "b"))
    table = table.drop(index=table.index[table.seq.isin([3, 14]) & (table.t > 5)])  # sequences of one row
    names = ["flow, l/s", "p[0]", "p_0_", "a:b", "x<1", "温度"]
    table[names] = np.random.default_rng(1).normal(size=(len(table), len(names)))
    table.loc[table.seq == 5, "y"] = table.loc[2, "y"] = table.loc[table.seq == 7, "x"] = np.nan
    table.loc[[10, 100], "x"], table.loc[[12, 101], "mode"] = np.nan, None
    train, test = split(table)
    others = (trees(5, "auto", name) for name in ("xgboost", "lstm", "state_space"))
    tidy = run(train, test, RIDGE, TREES, *others)
    assert {entry.status for entry in tidy.leaderboard} == {"finished"}
    assert np.median(np.abs(tidy.predictions.y - table.y[test.index])) < 0.5

    harness.export(model="model")
    shuffled = test.sample(frac=1, random_state=0)
    pd.testing.assert_frame_equal(harness.predict("model", shuffled), tidy.predictions.loc[shuffled.index], atol=1e-4)
    only_b = test[test.seq == 13]
    with pytest.warns(harness.InputWarning, match="'mode' has values that training did not have"):
        mixed = harness.predict("model", pd.concat([only_b, test[test.seq == 12].assign(mode="c")]))
    np.testing.assert_allclose(mixed.y[only_b.index], harness.predict("model", only_b).y, atol=1e-4)
    assert np.isfinite(mixed.y).all()


@pytest.mark.parametrize("labels", [(False, True), (-1, 1), ("wake", "sleep")])
def test_classes_keep_their_own_labels(home, labels):
    table = base_table(30).assign(y=lambda t: np.where(t.x > 0, labels[1], labels[0]))
    train, test = table[table.seq < 24], table[table.seq >= 24]
    result = run(train, test, TREES, metric="f1", submission="out.csv")
    written = pd.read_csv("out.csv")
    assert {*written.columns[3:]} == {f"y_{label}" for label in labels}
    assert (written.y.to_numpy() == test.y).mean() > 0.9
    assert (result.predictions.y == written.y.to_numpy()).all()
    assert result.test_score.score == pytest.approx(harness.score(written[["seq", "t", "y"]], test).score)


def test_weights_and_a_mask_decide_the_score(home):
    table = base_table().assign(w=lambda t: t.t - 4.0, ok=lambda t: t.t > 6)
    result = run(table.assign(y=table.y.where(table.ok, 1e6)), None, RIDGE, weight="w", scored="ok")
    joined = result.out_of_fold.astype({"seq": int, "t": int}).merge(table, on=["seq", "t"])
    assert len(joined) == table.ok.sum()
    assert result.stack.scores.overall == pytest.approx(
        np.average((joined.y_x - joined.y_y) ** 2, weights=joined.w) ** 0.5
    )
    with pytest.raises(harness.InputError, match="had no test data"):
        harness.export(submission="out.csv")


@pytest.mark.parametrize("how", ["blocks", "forward"])
def test_one_recording_hides_the_labels_of_a_block_and_its_gap(home, how):
    table = base_table(1, 300).assign(y=lambda t: t.t)
    result = run(table, None, 'learner = "mine:Spy"', sequence=None, split=how, gap=7)
    for fold, held_out in result.out_of_fold.astype({"t": int}).groupby("fold").t:
        seen = np.load(next(home.glob(f"mlruns/trials/*/fold-{fold}/artifacts/seen.npz")))["target"][:, 0]
        allowed = (table.t < held_out.min() - 7) | ((table.t > held_out.max() + 7) & (how == "blocks"))
        np.testing.assert_array_equal(seen, table.t.where(allowed))


def test_a_causal_model_says_so_and_is_blind_to_later_rows(home):
    table = base_table(70, 12).assign(y=lambda t: t.groupby("seq").x.shift(-1).fillna(0) + t.x)
    train, test = split(table, 64)
    for causal in (True, False):
        run(train, test, RIDGE.replace("signals", "auto"), TREES, causal=causal)
        harness.export(model="model")
        assert json.loads(Path("model/model.json").read_text())["sees_future"] != causal
        whole, early = harness.predict("model", test).y, harness.predict("model", test[test.t < 11]).y
        assert np.allclose(early, whole[early.index], atol=1e-5) == causal


def test_the_command_beats_the_baseline_and_a_larger_budget_builds_on_it(home):
    table = base_table(8, 400).assign(y=lambda t: lfilter([0.1], [1, -0.9], (t.x**2).to_numpy().reshape(8, -1)).ravel())
    table[table.seq < 6].to_csv("train.csv", index=False)
    table[table.seq >= 6].to_csv("test.csv", index=False)
    options = {"train": "train.csv", "test": "test.csv", "folds": 2, **ROLES}
    first, before = harness.run(budget=8, **options), job_files(home)
    done = cli("run", *(f"--{key}={value}" for key, value in options.items()), "--budget=26s", "--submission=out.csv")
    assert f"Sweep {first.sweep}, of which" in done.stderr
    assert "signals: x" in done.stderr
    assert before.items() < job_files(home).items()
    assert harness.score("out.csv", "test.csv").score < 0.5 * table.y.std()
    assert "on data that no choice was made on" in done.stdout


def test_the_estimators_keep_scikit_learns_contract(home):
    table = base_table(20).assign(y=lambda t: np.where(t.x > 0, "up", "down"))
    x = table.drop(columns="y")
    regressor = clone(harness.SequenceRegressor("seq", "t", budget=8)).fit(x, np.column_stack([2 * x.x, -x.x]))
    np.testing.assert_allclose(pickle.loads(pickle.dumps(regressor)).predict(x[::-1])[::-1, 1], -x.x, atol=0.1)
    classifier = harness.SequenceClassifier("seq", budget=11).fit(x, table.y, groups=table.seq // 2)
    assert classifier.classes_.tolist() == ["down", "up"]
    assert classifier.score(x, table.y) > 0.9
    assert not (home / "mlruns").exists()


def test_mlflow_loads_and_serves_an_exported_model(home):
    train, test = split(base_table())
    expected = run(train, test, RIDGE).predictions.y
    harness.export(model="model")
    port, path = free_port(), os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    command = [sys.executable, "-m", "mlflow", "models", "serve", "-m", "model", "--env-manager", "local"]
    with Started(*command, "--host", "127.0.0.1", "--port", port, env={"PATH": path}, stdout=subprocess.DEVNULL):
        wait_for(lambda: fetch(port, "/ping") is not None)
        body = json.dumps({"dataframe_split": test.to_dict("split", index=False)}).encode()
        request = urllib.request.Request(
            f"http://127.0.0.1:{port}/invocations", body, {"Content-Type": "application/json"}
        )
        answer = json.load(urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60))
    np.testing.assert_allclose([row["y"] for row in answer["predictions"]], expected, atol=1e-6)
