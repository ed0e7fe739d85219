"""The harness with no experiment file, beside FLAML on hand-made features and ridge on 300 lags, one after another.

Each DATA folder holds train.csv and test.csv with the columns sequence_id and time, the inputs, and the targets, in
time order. `systems.py` writes such folders. The harness never gets the test file's targets.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from systems import SYSTEMS

from harness.processes import OFFLINE

HARNESS = [sys.executable, "-P", "-m", "harness"]
KEYS = ["sequence_id", "time"]


def lags(table, inputs, count):
    by_sequence = table.groupby("sequence_id")[inputs]
    return np.hstack([by_sequence.shift(lag, fill_value=0).to_numpy() for lag in range(count)])


def hand_made(table, inputs):
    """21 lags, three exponential averages and the running sum of each input."""
    by_sequence = table.groupby("sequence_id")[inputs]
    averages = [by_sequence.ewm(span=span).mean().droplevel(0).sort_index() for span in (10, 100, 1000)]
    return np.hstack([lags(table, inputs, 21), *averages, by_sequence.cumsum()])


def flaml(train, test, inputs, targets, budget):
    """Held to boosted trees and with no final refit, or it would overrun several times."""
    from flaml import AutoML

    groups = train.sequence_id.factorize()[0]
    if groups.max() == 0:  # one recording is split into ten blocks
        groups = np.arange(len(train)) * 10 // len(train)
    x, x_test, columns = hand_made(train, inputs), hand_made(test, inputs), []
    for target in targets:
        search = AutoML(task="regression", metric="rmse", estimator_list=["lgbm", "xgboost"], seed=0, verbose=0)
        splitting = {"eval_method": "holdout", "split_type": "group", "groups": groups, "retrain_full": False}
        search.fit(x, train[target], time_budget=budget / len(targets), mlflow_logging=False, **splitting)
        columns.append(search.predict(x_test))
    return np.column_stack(columns)


def ridge(train, test, inputs, targets, budget):
    from sklearn.linear_model import Ridge

    return Ridge(1.0, copy_X=False).fit(lags(train, inputs, 300), train[targets]).predict(lags(test, inputs, 300))


def harness(data, test, targets, budget):
    """Its predictions, the seconds until it had scored a model that is no constant, and its leaderboard."""
    with tempfile.TemporaryDirectory() as folder:
        test.drop(columns=targets).to_csv(Path(folder, "test.csv"), index=False)
        command = [*HARNESS, "run", "--train", data / "train.csv", "--test", "test.csv", "--submission", "out.csv"]
        command += ["--sequence", KEYS[0], "--time", KEYS[1], "--budget", f"{budget:g}"]
        command += [f"--target={target}" for target in targets]
        log = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
        print(log.stderr, log.stdout, file=sys.stderr, flush=True)
        first = re.search(r"\[ *(\d+) s\] (?!constant)\S+ finished", log.stderr)[1]
        listing = subprocess.run([*HARNESS, "leaderboard", "--json"], cwd=folder, capture_output=True, check=True)
        return pd.read_csv(Path(folder, "out.csv"))[targets].to_numpy(), first, json.loads(listing.stdout)


def compare(data, targets, budget):
    train, test = pd.read_csv(data / "train.csv"), pd.read_csv(data / "test.csv")
    inputs = [name for name in train.columns if name not in (*KEYS, *targets)]

    def error(prediction):
        return np.sqrt(np.mean(np.square(prediction.reshape(len(test), -1) - test[targets].to_numpy())))

    began = time.monotonic()
    prediction, first, entries = harness(data, test, targets, budget)
    seconds, own = time.monotonic() - began, error(prediction)
    theirs = [error(peer(train, test, inputs, targets, budget)) for peer in (flaml, ridge)]
    best = next(entry for entry in entries if entry["learner"] != "stack")
    winner = best["learner"] + (f" on {best['residual_of']}" if best["residual_of"] else "")
    errors = [f"**{own:.3g}**", *(f"{each:.3g}" for each in theirs), f"{own / theirs[0]:.2f}"]
    print(
        "|",
        " | ".join([data.name, f"{len(train):,}", f"{seconds:.0f} s", f"{first} s", winner, *errors]),
        "|",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="+", metavar="DATA")
    parser.add_argument("--budget", type=float, default=180, help="seconds")
    parser.add_argument("--target", action="append", help="default: those of the simulated system of that name, or y")
    arguments = parser.parse_args()
    os.environ.update(OFFLINE | {"MLFLOW_TRACKING_URI": ""})
    print("| Data | Rows | Took | First model | Best trial | Harness | FLAML | Ridge | Harness / FLAML |")
    print("| --- | ---: | ---: | ---: | --- | ---: | ---: | ---: | ---: |")
    for data in arguments.data:
        targets = arguments.target or (list(SYSTEMS[data.name].targets) if data.name in SYSTEMS else ["y"])
        compare(data.absolute(), targets, arguments.budget)


if __name__ == "__main__":
    main()
