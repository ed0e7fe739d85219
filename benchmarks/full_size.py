"""The ventilator experiments on simulated breaths at the competition's size, and how their error scales."""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import peers
from measuring import cost, leaderboard
from ventilator import test_error, trial_table

from harness.features.sets import Context, FeatureSet
from harness.sweep.machine import usable_cores
from harness.tasks.ventilator import TASK

TRAIN, TEST = 75_450, 50_300
RUNS = {  # the experiment, the share of the full size, and the budget
    "tenth": ("ventilator", 0.1, 225),
    "quick": ("ventilator", 1, 225),
    "ventilator": ("ventilator", 1, 900),
    "compare": ("ventilator-compare", 1, 3600),
}


def simulated(root, share):
    if not (data := root / f"data-{share}").exists():
        cost(root, "simulate", "ventilator", "--train", int(TRAIN * share), "--test", int(TEST * share), "--out", data)
    return data


def sweep(root, experiment, share, budget):
    data = simulated(root, share)
    with tempfile.TemporaryDirectory(dir=root) as name:
        command = "run", experiment, "--data", data, "--budget", budget, "--submission", "out.csv"
        seconds, memory = cost(folder := Path(name), *command)
        print((folder / "log.txt").read_text())
        entries, submission = leaderboard(folder), pd.read_csv(folder / "out.csv")
        assert submission["id"].equals(pd.read_csv(data / "test.csv", usecols=["id"])["id"])
        assert np.isfinite(submission["pressure"]).all()
        error, again = test_error(folder / "out.csv", data / "answers.csv"), cost(folder, *command)[0]
    print(
        f"{experiment} on {int(TRAIN * share):,} breaths with {budget} s: took {seconds:.1f} s and "
        f"{memory / 1e9:.2f} GB; cross-validated {entries[0]['score']:.4f}, test {error:.4f}; "
        f"again {again:.1f} s\n\n{trial_table(entries)}\n",
        flush=True,
    )


def features(root):
    """Both from columns in memory to all features in memory; the best of five, taking turns."""
    path, own = simulated(root, 1) / "train.csv", FeatureSet("notebook", dict(TASK.feature_sets["notebook"]))
    table, data = pd.read_csv(path), TASK.read(path, labelled=True).data
    ways = {"pandas": lambda: peers.features(table)}
    for threads in dict.fromkeys((1, usable_cores())):
        ways[f"harness on {threads} cores"] = lambda n=threads: own.matrix(data, "time_step", Context(threads=n))
    theirs, *ours = (np.asarray(way(), dtype=np.float32) for way in ways.values())
    for matrix in ours:  # the same columns, in another order and two with the other sign
        np.testing.assert_allclose(*(np.sort(np.abs(each[::97])) for each in (matrix, theirs)), atol=1e-4, rtol=1e-5)
    del theirs, ours, matrix
    best = dict.fromkeys(ways, np.inf)
    for name in [*ways] * 5:
        began = time.perf_counter()
        ways[name]()
        best[name] = min(best[name], time.perf_counter() - began)
    for name, seconds in best.items():
        print(f"Notebook features on {len(table):,} rows, {name}: {seconds:.3f} s ({best['pandas'] / seconds:.1f}x)")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=["features", *RUNS], default=["features", *RUNS])
    with tempfile.TemporaryDirectory() as temporary:
        for chosen in parser.parse_args().only:
            features(Path(temporary)) if chosen == "features" else sweep(Path(temporary), *RUNS[chosen])
