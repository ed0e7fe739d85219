"""What someone would run on the ventilator task instead of the harness. Nothing here uses the harness.

Every peer gets the public notebooks' features, trains on scored rows, and validates on whole breaths.
"""

import argparse
import math
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd


def features(table):
    by_breath = table.groupby("breath_id")
    u_in = by_breath["u_in"]
    columns = {name: table[name] for name in ("R", "C", "time_step", "u_in", "u_out")}
    columns["area"] = table["u_in"].mul(table["time_step"]).groupby(table["breath_id"]).cumsum()
    columns["total"] = u_in.cumsum()
    columns["dt"] = by_breath["time_step"].diff().fillna(0)
    others = {f"back_{steps}": u_in.shift(steps, fill_value=0) for steps in range(1, 5)}
    others |= {f"ahead_{steps}": u_in.shift(-steps, fill_value=0) for steps in range(1, 5)}
    others |= {summary: u_in.transform(summary) for summary in ("max", "mean")}
    for name, values in others.items():
        columns |= {name: values, f"from_{name}": table["u_in"] - values}
    return pd.DataFrame(columns)


class Problem:
    def __init__(self, folder):
        self.train, self.test = (pd.read_csv(folder / f"{name}.csv") for name in ("train", "test"))
        inhaling = self.train[self.train["u_out"] == 0]
        self.x = features(self.train).loc[inhaling.index].reset_index(drop=True)
        self.y, self.breath = inhaling["pressure"].to_numpy(), inhaling["breath_id"].to_numpy()
        self.x_test = features(self.test)


def flaml(problem, budget, scratch):
    """FLAML with its own choice of learners."""
    from flaml import AutoML

    search = AutoML(task="regression", metric="mae", time_budget=budget, seed=0, verbose=0, mlflow_logging=False)
    search.fit(problem.x, problem.y, split_type="group", groups=problem.breath)
    return search.predict(problem.x_test)


def mljar_per_lung(problem, budget, scratch):
    """mljar's Compete mode over three kinds of boosted trees, with a ninth of the budget for each lung."""
    from sklearn.model_selection import GroupKFold
    from supervised import AutoML

    prediction = np.zeros(len(problem.test))
    test_rows = problem.x_test.groupby(["R", "C"]).indices
    for number, (lung, rows) in enumerate(problem.x.groupby(["R", "C"]).indices.items()):
        search = AutoML(
            str(scratch / f"lung-{number}"),
            total_time_limit=int(budget) // 9,
            mode="Compete",
            ml_task="regression",
            algorithms=["LightGBM", "Xgboost", "CatBoost"],
            eval_metric="mae",
            validation_strategy={"validation_type": "custom"},
            explain_level=0,
            verbose=0,
        )
        splits = [*GroupKFold(5).split(rows, groups=problem.breath[rows])]
        search.fit(problem.x.iloc[rows].reset_index(drop=True), problem.y[rows], cv=splits)
        if lung in test_rows:
            prediction[test_rows[lung]] = search.predict(problem.x_test.iloc[test_rows[lung]])
    return prediction


def autogluon(problem, budget, scratch):
    """AutoGluon's best-quality preset, bagged over five groups of breaths, without stacking."""
    from autogluon.tabular import TabularPredictor

    table = problem.x.assign(y=problem.y, bag=np.unique(problem.breath, return_inverse=True)[1] % 5)
    predictor = TabularPredictor("y", "regression", "mae", str(scratch / "models"), verbosity=0, groups="bag")
    options = {"num_stack_levels": 0, "dynamic_stacking": False, "time_limit": budget, "presets": "best_quality"}
    # One fold after another: the parallel strategy would start Ray.
    predictor.fit(table, ag_args_ensemble={"fold_fitting_strategy": "sequential_local"}, **options)
    return predictor.predict(problem.x_test).to_numpy()


def lstm(problem, budget, scratch):
    """The notebooks' net: four bidirectional layers of 128, L1 loss, Adam annealed over the budget."""
    import torch
    from sklearn.preprocessing import RobustScaler
    from torch import nn

    deadline = time.monotonic() + budget
    torch.manual_seed(0)
    both = pd.concat([features(problem.train), problem.x_test], ignore_index=True)
    both = both.join(pd.get_dummies(both[["R", "C"]].astype(str))).to_numpy(float)
    scaled = RobustScaler().fit(both[: len(problem.train)]).transform(both)
    count = problem.train["breath_id"].nunique()
    steps = len(problem.train) // count
    x = torch.tensor(scaled, dtype=torch.float32).unflatten(0, (-1, steps))
    y, exhaling = (
        torch.tensor(problem.train[name].to_numpy("float32")).view(count, steps) for name in ("pressure", "u_out")
    )

    recurrent = nn.LSTM(x.shape[2], 128, num_layers=4, bidirectional=True, batch_first=True)
    readout = nn.Sequential(nn.Linear(256, 64), nn.SELU(), nn.Linear(64, 1), nn.Flatten())
    adam = torch.optim.Adam(nn.ModuleList([recurrent, readout]).parameters())
    while (left := deadline - time.monotonic()) > 0:
        adam.param_groups[0]["lr"] = 2e-3 * math.sin(math.pi / 2 * left / budget) ** 2
        chosen = torch.randint(count, [32])
        adam.zero_grad()
        (readout(recurrent(x[chosen])[0]) - y[chosen])[exhaling[chosen] == 0].abs().mean().backward()
        adam.step()
    return readout(recurrent(x[count:])[0]).detach().numpy().ravel()


PEERS = {peer.__name__: peer for peer in (flaml, mljar_per_lung, autogluon, lstm)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=PEERS)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--budget", type=float, required=True, help="seconds")
    parser.add_argument("--submission", type=Path, required=True)
    arguments = parser.parse_args()
    problem = Problem(arguments.data)
    with tempfile.TemporaryDirectory() as folder:
        pressure = PEERS[arguments.peer](problem, arguments.budget, Path(folder))
    pd.DataFrame({"id": problem.test["id"], "pressure": pressure}).to_csv(arguments.submission, index=False)
