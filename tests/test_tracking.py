import json
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pandas as pd
import psutil
import pytest
from browsing import browser_tab
from support import COMMAND, Started, cli, experiment, fetch, free_port, trees, wait_for

import harness


def runs_of(uri):
    from mlflow import MlflowClient

    client = MlflowClient(uri)
    runs = client.search_runs([client.get_experiment_by_name("mine").experiment_id])
    return client, {run.data.params.get("learner", "sweep"): run for run in runs}, len(runs)


def browse(port, trial):
    with browser_tab() as tab:
        address = f"http://127.0.0.1:{port}/#/experiments/{trial.info.experiment_id}/runs"
        tab.page.goto(address)
        tab.page.get_by_text("mine, seed 0").first.wait_for()
        tab.page.goto(f"{address}/{trial.info.run_id}/artifacts/plots/learning.png")
        tab.page.wait_for_function("[...document.images].some(image => image.naturalWidth == 700)")
        tab.page.goto(f"{address}/{trial.info.run_id}/model-metrics")
        tab.page.locator(".js-plotly-plot .js-line").first.wait_for(state="attached")
        # Chromium now and then gives this notice of a delayed layout, and MLflow logs it as an error.
        assert [each for each in tab.errors if "ResizeObserver loop" not in each] == tab.outside == []


def test_mlflow_holds_the_sweep_and_its_ui_serves_it_from_a_copied_home(home, breaths, tmp_path):
    path = experiment(trees(30), 'learner = "mine:Raises"')
    result = harness.run(path, data=breaths, submission="out.csv")
    client, runs, count = runs_of(f"sqlite:///{home}/mlruns/mlflow.db")
    sweep, trial, failed = runs["sweep"], runs["lightgbm"], runs["mine:Raises"]
    entry = next(entry for entry in result.leaderboard if entry.learner == "lightgbm")

    assert count == 4
    assert (sweep.info.run_name, sweep.info.status) == (f"mine, seed 0 [{result.sweep[-8:]}]", "FINISHED")
    assert trial.info.run_name.startswith("lightgbm, physical")
    assert [name for name, run in runs.items() if run.data.tags.get("winner") == "true"] == ["stack"]
    assert {runs[name].data.tags["mlflow.parentRunId"] for name in runs.keys() - {"sweep"}} == {sweep.info.run_id}
    metrics = trial.data.metrics
    assert metrics["score"] == metrics["mae"] == entry.score
    assert len(client.get_metric_history(trial.info.run_id, "check_loss")) == 30
    assert [metrics[f"mae_by_fold/{fold}"] for fold in range(3)] == entry.fold_scores
    assert metrics["mae_by_group/R_50 C_10"] == entry.group_scores["R=50 C=10"]
    assert min(metrics[name] for name in ("seconds", "peak_memory_mb", "model_mb", "predict_seconds")) > 0
    assert len(client.get_metric_history(trial.info.run_id, "curve/fold-0/bag-0/target-0/check_loss")) == 30
    assert "settings.num_leaves" in trial.data.params
    assert (trial.data.tags["simulated"], len(trial.data.tags["data_fingerprint"])) == ("true", 16)
    artifacts = Path(client.download_artifacts(trial.info.run_id, "", str(tmp_path)))
    assert len(pd.read_parquet(artifacts / "predictions/test.parquet")) == 1600
    assert len(list(artifacts.glob("models/fold-*/bag-0/target-0/lightgbm.txt"))) == 3
    assert {path.name for path in artifacts.glob("plots/*")} == {"learning.png", "predictions.png"}
    assert (failed.info.status, "mae" in failed.data.metrics) == ("FAILED", False)
    assert "on fire" in failed.data.tags["reason"]

    harness.run(path, data=breaths, budget="3m")
    harness.attach("out.csv", public=0.5)
    page = harness.report()
    client, runs, count = runs_of(f"sqlite:///{home}/mlruns/mlflow.db")
    assert (count, runs["stack"].data.metrics["public_score"]) == (4, 0.5)
    for run, name, own in ((sweep, "report.html", page), (runs["stack"], "submissions/out.csv", Path("out.csv"))):
        assert Path(client.download_artifacts(run.info.run_id, name, str(tmp_path))).read_bytes() == own.read_bytes()

    copy = shutil.copytree(home, tmp_path / "a copy")
    shutil.rmtree(home / "mlruns/artifacts")
    port = free_port()
    with Started(*COMMAND, "--home", copy, "ui", "--port", port, env={"MLFLOW_HOST": "192.0.2.1"}) as ui:
        assert b"MLflow" in wait_for(lambda: fetch(port, "/"))
        stored = fetch(port, f"/get-artifact?run_uuid={trial.info.run_id}&path=trial.json")
        assert json.loads(stored)["id"] == entry.trial
        sockets = [each for process in ui.survivors() for each in process.net_connections()]
        assert {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
        assert "Choose another" in cli("ui", "--port", port, expect=2).stderr
        try:
            browse(port, trial)  # last, since it skips where there is no browser
        finally:
            ui.process.kill()
            wait_for(lambda: not ui.survivors(), 10)


def test_a_named_server_gets_the_runs_and_one_that_is_down_loses_nothing(home, breaths, tmp_path):
    port = free_port()
    uri, path = f"http://127.0.0.1:{port}", experiment(trees())
    done = cli("run", path, "--data", breaths, "--tracking-uri", uri, "--submission", "out.csv")
    assert "MLflow could not be updated" in done.stderr
    assert Path("out.csv").exists()

    server = [sys.executable, "-m", "mlflow", "server", "--host", "127.0.0.1", "--port", port, "--workers", 1]
    server += ["--backend-store-uri", "sqlite:///server.db"]
    with Started(*server, cwd=tmp_path, env={"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}):
        wait_for(lambda: fetch(port, "/health"))
        result = harness.run(path, data=breaths, tracking_uri=uri)
        _, runs, count = runs_of(uri)
    assert count == 3
    assert runs["stack"].data.metrics["mae"] == pytest.approx(result.stack.scores.overall)
    assert list(tmp_path.glob("mlartifacts/**/lightgbm.txt"))
    assert not Path("mlruns/mlflow.db").exists()
    with closing(sqlite3.connect(tmp_path / "server.db")) as database:
        assert database.execute("SELECT DISTINCT status FROM runs").fetchall() == [("FINISHED",)]
