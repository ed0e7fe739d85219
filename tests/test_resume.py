import json
import signal
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from support import COMMAND, Started, cli, experiment, job_files, trees, wait_for

import harness
from harness.tracking.mirror import Mirror


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT], ids=["kill", "ctrl-c"])
def test_a_stopped_and_moved_sweep_goes_on_and_leaves_no_orphan(home, breaths, monkeypatch, stop):
    arguments = [
        "run",
        experiment(trees(), 'learner = "mine:WaitsAtLastFold"'),
        "--data",
        breaths,
        "--submission",
        "out.csv",
    ]
    Path("hold").touch()
    # A shell starts background jobs with Ctrl-C ignored, and this test may be one.
    with Started(*COMMAND, *arguments, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as started:
        wait_for(lambda: len(job_files(home)) == 5 and list(home.glob("hanging-*")))
        wait_for(lambda: list(home.glob("mlruns/sweeps/*/mirrored.json")))
        assert len(started.survivors()) >= 5
        started.process.send_signal(stop)
        assert started.process.wait(30) != 0
        wait_for(lambda: not started.survivors(), 10)
    assert not Path("out.csv").exists()
    before = job_files(home)
    spent = json.loads(next(home.glob("mlruns/sweeps/*/sweep.json")).read_text())["spent"]
    assert spent > 1

    moved = home.rename(home.with_name("moved 100% #2"))
    monkeypatch.chdir(moved)
    Path("hold").unlink()
    assert f"of which {spent:.0f} s are spent" in cli(*arguments).stderr

    assert Path("out.csv").exists()
    assert not home.exists()
    assert before.items() < job_files(moved).items()
    assert len(job_files(moved)) == 6
    assert [entry["status"] for entry in json.loads(cli("leaderboard", "--json").stdout)] == ["finished"] * 3
    with closing(sqlite3.connect("mlruns/mlflow.db")) as database:
        runs = database.execute("SELECT status, artifact_uri FROM runs").fetchall()
    assert [status for status, _ in runs] == ["FINISHED"] * 4
    assert all(uri.startswith(moved.as_uri()) for _, uri in runs)


def test_no_run_is_left_running_when_mlflow_gets_no_time_for_its_last_update(home, breaths, monkeypatch):
    def cut_short(mirror, timeout):
        finish(mirror, None)
        with closing(sqlite3.connect("mlruns/mlflow.db")) as database, database:
            database.execute("UPDATE runs SET status = 'RUNNING'")
        return "MLflow is not up to date yet."

    finish = Mirror.finish
    monkeypatch.setattr(Mirror, "finish", cut_short)
    harness.run(experiment('learner = "constant"'), data=breaths, quiet=True)
    with closing(sqlite3.connect("mlruns/mlflow.db")) as database:
        assert sorted(database.execute("SELECT status FROM runs")) == [("FINISHED",), ("KILLED",), ("KILLED",)]
