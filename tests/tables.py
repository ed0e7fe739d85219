"""Small tables of a user's own."""

import numpy as np
import pandas as pd

from harness.experiment.inputs import read_own
from harness.experiment.loading import load_experiment

ROLES = {"sequence": "seq", "time": "t", "target": "y"}


def base_table(sequences=15, steps=8, seed=0):
    random = np.random.default_rng(seed)
    seq, t = np.divmod(np.arange(sequences * steps), steps)
    x = random.normal(size=len(seq))
    y = 2 * x + 0.01 * random.normal(size=len(seq))
    return pd.DataFrame({"seq": seq, "t": t + 5, "x": x, "mode": np.where(seq % 2, "b", "a"), "y": y})


def split(table, train=12):
    return table[table.seq < train].copy(), table[table.seq >= train].drop(columns="y")


def read(train, test=None, **options):
    experiment = load_experiment(None, ROLES | options, train, test)
    return read_own(train, test, experiment.file, experiment.metric)
