"""What the harness itself costs: in a sweep, in running it again, with 1,000 trials, and under `kill -9`."""

import argparse
import json
import random
import sqlite3
import subprocess
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path

import psutil
from measuring import HARNESS, cost, leaderboard

from harness.sweep.machine import usable_cores

SIMULATED = 'task = "ventilator"\nsimulate = { train = 1500, test = 500 }\n'
FLAGS = ["--sequence", "breath_id", "--time", "time_step", "--target", "pressure", "--id", "id", "--metric", "mae"]


def jobs(folder):
    return {path.parent: json.loads(path.read_text()) for path in folder.glob("mlruns/trials/*/*/result.json")}


def sweep(folder):
    """Overhead is all of the wall clock in which the cores were not fitting or predicting: features and "
    "stacking too."""
    cost(folder, "simulate", "ventilator", "--train", 1500, "--test", 500, "--out", "data")
    tables = ["--train", "../data/train.csv", "--test", "../data/test.csv", *FLAGS]
    for name, arguments in (("listed", ["ventilator-compare", "--data", "../data"]), ("scheduled", tables)):
        (home := folder / name).mkdir()
        command = "run", *arguments, "--budget", 300, "--submission", "out.csv"
        seconds, ended = cost(home, *command)[0], jobs(home).values()
        print((home / "log.txt").read_text())
        working = sum(job["seconds"] * job["threads"] for job in ended) / usable_cores()
        print(
            f"A {name} sweep of {len(ended)} jobs: {seconds:.1f} s, of which {seconds - working:.1f} s are overhead. "
            f"Again: {cost(home, *command)[0]:.1f} s",
            flush=True,
        )


def many(folder):
    sets = "".join(f'[features.f{n}]\ninclude = "raw"\nformulas = {{ x = "u_in + {n}" }}\n' for n in range(10))
    trials = "".join(
        f'[[trials]]\nlearner = "lightgbm"\nfeatures = {json.dumps([f"f{n}" for n in range(10)])}\nsteps = {steps}\n'
        for steps in range(1, 101)
    )
    top = 'task = "ventilator"\nsimulate = { train = 100, test = 20 }\nfolds = 3\nbudget = "1h"\n'
    (folder / "many.toml").write_text(top + sets + trials)
    command = "run", "many.toml", "--submission", "out.csv"
    first, again, listing = (cost(folder, *each)[0] for each in (command, command, ["leaderboard"]))
    finished = sum(entry["status"] == "finished" for entry in leaderboard(folder)) - 1
    print(f"{finished:,} trials: {first:.0f} s to run, {again:.1f} s again, {listing:.1f} s to list", flush=True)


def kills(folder, count=20):
    """Half of the kills take only the command, and half all of its processes."""
    trials = '[[trials]]\nlearner = ["lightgbm", "xgboost", "lstm"]\nfeatures = ["notebook", "physical", "trends"]\n'
    trials += 'seconds = "40s"\n'  # short jobs, so that many end between two kills
    (folder / "killed.toml").write_text(f'{SIMULATED}folds = 10\nbudget = "400s"\n{trials}')
    command, chance, seen, killed = ["run", "killed.toml", "--submission", "out.csv"], random.Random(0), {}, 0

    def check():
        now = {job: result for job, result in jobs(folder).items() if result["status"] == "finished"}
        assert seen.items() <= now.items(), "a finished job was lost or repeated"
        seen.update(now)

    for number in range(count):
        process = psutil.Popen([*HARNESS, *command], cwd=folder, stderr=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
        time.sleep(chance.uniform(0.3, 16))
        killed += process.poll() is None
        for each in [process, *(process.children(recursive=True) if number % 2 else [])]:
            with suppress(psutil.NoSuchProcess):
                each.kill()
        process.wait()
        check()
    before = len(seen)
    cost(folder, *command)
    check()
    with closing(sqlite3.connect(folder / "mlruns/mlflow.db")) as database:
        runs = dict(database.execute("SELECT status, count(*) FROM runs GROUP BY status"))
    assert killed == count
    assert before > 0
    assert "RUNNING" not in runs
    assert (folder / "out.csv").exists()
    statuses = [entry["status"] for entry in leaderboard(folder) if entry["learner"] != "stack"]
    print(
        f"{killed} kills: {before} jobs finished between them, and {len(seen)} in all. Trials: {statuses}. "
        f"MLflow: {runs}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=["sweep", "many", "kills"], default=["sweep", "many", "kills"])
    for chosen in parser.parse_args().only:
        with tempfile.TemporaryDirectory() as temporary:
            globals()[chosen](Path(temporary))
