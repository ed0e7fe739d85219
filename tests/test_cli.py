import json
import os
import pty
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from support import COMMAND, cli, experiment, trees


def drop_column(folder):
    pd.read_csv(folder / "test.csv").drop(columns="C").to_csv(folder / "test.csv", index=False)


def put_text(folder):
    train = pd.read_csv(folder / "train.csv", dtype=str)
    train.loc[4321, "u_in"] = "open"
    train.to_csv(folder / "train.csv", index=False)


@pytest.mark.parametrize(
    ("damage", "budget", "words"),
    [
        (lambda folder: (folder / "test.csv").unlink(), "60s", ["test.csv: no such file", "kaggle.com"]),
        (drop_column, "60s", ["test.csv has no column 'C'"]),
        (put_text, "60s", ["train.csv", "'u_in'", "row 4322", "'open' is not a number"]),
        (lambda folder: None, "0.5s", ["0.5 s", "--budget"]),
    ],
    ids=["missing file", "missing column", "text among numbers", "tiny budget"],
)
def test_bad_input_gives_a_clear_error_and_no_submission(home, breaths, damage, budget, words):
    damage(shutil.copytree(breaths, home / "data"))
    done = cli("run", "ventilator", "--data", "data", "--budget", budget, "--submission", "out.csv", expect=2)
    assert [word for word in words if word not in done.stderr] == []
    assert not Path("out.csv").exists()
    assert not list(home.glob("mlruns/trials/*/*/model/*"))


@pytest.mark.parametrize(
    "arguments", [["leaderboard"], ["stack"], ["ui"], ["export", "--oof", "a.csv"], ["score", "a", "b"]]
)
def test_an_empty_home_is_explained_and_left_empty(home, arguments):
    assert "There is no sweep" in cli(*arguments, expect=2).stderr
    assert not Path("mlruns").exists()


def imported_by(*arguments):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], *arguments], capture_output=True, text=True
    )
    assert done.returncode == 0
    return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


def test_help_imports_nothing_heavy():
    assert not imported_by("--help") & {"numpy", "pydantic", "pyarrow", "mlflow"}


def test_a_terminal_gets_live_progress_and_a_log_gets_plain_lines(home, breaths):
    arguments = ["run", str(experiment(trees())), "--data", str(breaths), "--home", "elsewhere"]
    screen, terminal = pty.openpty()
    process = subprocess.Popen([*COMMAND, *arguments], stderr=terminal, env=os.environ | {"TERM": "xterm"})
    os.close(terminal)
    shown = b""
    with open(screen, "rb", buffering=0) as file, pytest.raises((OSError, EOFError)):  # noqa: PTH123
        while chunk := file.read(4096):
            shown += chunk
        raise EOFError
    assert process.wait() == 0
    assert b"jobs waiting" in shown

    logged = cli(*arguments, "--seed", 1)
    assert "finished: mae" in logged.stderr
    assert "SIMULATED" in logged.stdout
    assert "\x1b" not in logged.stderr + logged.stdout

    listing = cli("--home", "elsewhere", "leaderboard", "--json")
    entries = json.loads(listing.stdout)
    assert entries[0]["sweep"] in listing.stderr
    assert [entry["learner"] for entry in entries] == ["stack", "lightgbm"]
    assert {"trial", "learner", "features", "status", "score", "seconds"} <= entries[1].keys()
    assert not imported_by("leaderboard", "--home", "elsewhere") & {"mlflow", "torch", "lightgbm", "numba"}
