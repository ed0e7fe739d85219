import shutil

import numpy as np
import pandas as pd
import pytest
from support import experiment, trees

import harness


@pytest.mark.usefixtures("without_mlflow")
def test_a_random_offset_for_each_breath_gives_no_learner_and_no_stack_any_skill(home):
    """Any row of a held-out breath that reached a fit would give its offset away."""
    harness.simulate("ventilator", train=240, test=5, out="simulated")
    train = pd.read_csv("simulated/train.csv")
    train["pressure"] = np.random.default_rng(0).normal(20, 5, 241)[train.breath_id]
    (home / "data").mkdir()
    train.to_csv("data/train.csv", index=False)
    shutil.copy("simulated/test.csv", "data")

    steps = {"constant": 1, "lightgbm": 150, "xgboost": 150, "flaml": 15, "mljar": 40, "lstm": 100}
    trials = [trees(count, "notebook", learner) for learner, count in steps.items()]
    path = experiment(*trials, trees(100, "notebook") + '\nper = ["R", "C"]\nmin_sequences = 8')
    result = harness.run(path, data="data", budget="10m", folds=3)

    assert [entry.status for entry in result.leaderboard] == ["finished"] * 8
    baseline = next(entry.score for entry in result.leaderboard if entry.learner == "constant")
    assert len(result.stack.method_scores) == 5
    for score in [*(entry.score for entry in result.leaderboard), *result.stack.method_scores.values()]:
        assert score > 0.96 * baseline

    # The same trees on rows split at random do find the offsets, so the checks above can fail.
    import lightgbm

    x, rows = np.load(next(home.glob("mlruns/features/*/matrix.npy"))), np.flatnonzero(train.u_out == 0)
    y = train.pressure.to_numpy()
    leaky = lightgbm.train({"verbosity": -1, "num_threads": 1}, lightgbm.Dataset(x[rows[::2]], y[rows[::2]]))
    assert np.abs(leaky.predict(x[rows[1::2]]) - y[rows[1::2]]).mean() < 0.5 * baseline
