"""Controller recovery on real breaths, and shape clusters at the competition's size.

DATA holds train.csv.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from harness.data.sequences import Sequences
from harness.features.sets import Context, FeatureSet
from harness.features.transforms import Chunk
from harness.tasks.ventilator import TASK
from harness.tasks.ventilator.recovery import recover

ALL_BREATHS = 125_750


def recovery(folder):
    data = TASK.read(folder / "train.csv", labelled=True)[0]
    chunk = Chunk(data.inputs, data.offsets, TASK.columns.time, threads=1)
    recover(chunk)  # compiles
    began = time.perf_counter()
    pressure = recover(chunk).pressure[data.scored]
    seconds = time.perf_counter() - began
    solved, wrong = ~np.isnan(pressure), np.abs(pressure - data.target[data.scored, 0]) > 0.01
    print(
        f"Recovery: {solved.mean():.1%} of {len(solved):,} scored rows, {wrong.sum()} of them wrong, "
        f"{1000 * seconds / len(data):.2f} ms a breath on one core"
    )


def clusters(stored):
    """As a sweep's feature job does it: from stored sequences to a matrix on disk."""
    began, data = time.perf_counter(), Sequences.load(stored)
    features = FeatureSet("clusters", dict(TASK.feature_sets["clusters"]))
    context = Context(fitted=features.fit(data, TASK.columns.time))
    features.write([data], TASK.columns.time, context, stored / "matrix.npy")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    counts = " and ".join(str(len(curves)) for curves in context.fitted.values())
    seconds = time.perf_counter() - began
    print(f"Clusters: {len(data):,} simulated breaths, {counts} clusters, {seconds:.0f} s, {peak / 1e9:.2f} GB")


def store_simulated(stored):
    import harness

    harness.simulate("ventilator", train=ALL_BREATHS, test=1, out=stored.parent)
    TASK.read(stored.parent / "train.csv", labelled=True)[0].save(stored)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--step", choices=["store_simulated", "clusters"], help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.step:
        globals()[arguments.step](arguments.data)
    else:
        recovery(arguments.data)
        with tempfile.TemporaryDirectory() as temporary:
            for step in ("store_simulated", "clusters"):  # apart, so that the peak memory is the clusters' own
                subprocess.run([sys.executable, __file__, f"{temporary}/stored", "--step", step], check=True)
