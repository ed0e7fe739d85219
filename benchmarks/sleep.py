"""Sleep events: on the real series beside an angle threshold, on MMASH, and at the competition's size.

CMI and MMASH are folders with train_series.parquet and train_events.csv.
"""

import argparse
import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet
from measuring import run, show_trials

import harness

DAY, MINUTE = 17_280, 12
TRAINING_SHARE = 0.6
THRESHOLDS = (0.1, 0.13, 0.2, 0.3, 0.5, 0.75, 1.0)  # degrees


def runs(mask):
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


def angle_threshold(series, threshold):
    """After van Hees et al. (2018): each day's longest rest, from a running median of the change in angle.

    Filled-in days are left out, and longer rests score higher.
    """
    angle = series.anglez
    filled = ((angle == angle.shift(DAY)) | (angle == angle.shift(-DAY))).rolling(60, center=True).mean() > 0.5
    resting = (angle.diff().abs().rolling(5 * MINUTE, center=True).median() < threshold) & ~filled
    rests = []
    for start, stop in runs(resting.to_numpy()):
        if stop - start >= 30 * MINUTE:
            rests.append([rests.pop()[0] if rests and start - rests[-1][1] < 60 * MINUTE else start, stop])
    found = pd.DataFrame(rests, columns=["onset", "wakeup"]).assign(score=lambda each: each.wakeup - each.onset)
    found = found.loc[found.groupby(nights(series).to_numpy()[found.onset]).score.idxmax()]
    found = found.melt("score", var_name="event", value_name="row")
    return found.assign(series_id=series.series_id.iloc[0], step=series.step.to_numpy()[found.row - 1])


def nights(series):
    return (pd.to_datetime(series.timestamp.str[:19]) - pd.Timedelta(hours=12)).dt.date


def precision(found, events):
    return harness.score(found, events, task="sleep").score


def real(data, folder, budget, later_nights):
    series, events = pd.read_parquet(data / "train_series.parquet"), pd.read_csv(data / "train_events.csv")
    series = series[series.series_id == series.series_id.iloc[0]]
    events = events[events.series_id == series.series_id.iloc[0]].dropna(subset="step")
    train = test = series
    if later_nights:
        night = pd.factorize(nights(series))[0]
        train, test = (series[(night < TRAINING_SHARE * night.max()) == side] for side in (True, False))
    known, answers = (events[events.step.isin(part.step)] for part in (train, test))
    train.to_parquet(folder / "train_series.parquet", index=False)
    test[: None if later_nights else DAY].to_parquet(folder / "test_series.parquet", index=False)
    known.to_csv(folder / "train_events.csv", index=False)
    run(folder, "run", "sleep", "--data", ".", "--budget", budget, "--submission", "out.csv")
    show_trials(folder)
    best = max(THRESHOLDS, key=lambda threshold: precision(angle_threshold(train, threshold), known))
    print(f"Angle threshold of {best}: {precision(angle_threshold(test, best), answers):.4f} on {len(answers)} events")
    if later_nights:
        print(f"Harness, on the same later nights: {precision(folder / 'out.csv', answers):.4f}")


def mmash(data, folder, budget):
    for path in (data / "train_series.parquet", data / "train_events.csv", Path(__file__).with_name("mmash.toml")):
        shutil.copyfile(path, folder / path.name)
    run(folder, "run", "mmash.toml", "--budget", budget)
    show_trials(folder)


def full_size(folder, budget, real_home):
    """With the model of the real series if there is one. It has every fold, and so is the slower."""
    harness.simulate("sleep", train=1 if real_home.exists() else 20, test=277, out=folder)
    if not real_home.exists():
        run(folder, "run", "sleep", "--data", ".", "--budget", budget)
    run(folder, "export", "--model", "model", "--home", real_home if real_home.exists() else ".")
    members = json.loads((folder / "model/model.json").read_text())["members"]
    print("Members:", ", ".join(f"{each['trial']} x {len(each['models'])}" for each in members))
    run(folder, "predict", "model", "test_series.parquet", "--out", "out.csv")
    rows = pyarrow.parquet.read_metadata(folder / "test_series.parquet").num_rows
    print(f"SIMULATED, {rows:,} rows: {precision(folder / 'out.csv', folder / 'answers.csv'):.4f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cmi", type=Path)
    parser.add_argument("--mmash", type=Path)
    parser.add_argument("--only", nargs="+", choices=["nights", "later", "mmash", "size"])
    parser.add_argument("--budget", default="300", help="seconds")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep each run's home")
    arguments = parser.parse_args()
    benchmarks = {
        "nights": arguments.cmi and (lambda folder: real(arguments.cmi, folder, arguments.budget, later_nights=False)),
        "later": arguments.cmi and (lambda folder: real(arguments.cmi, folder, arguments.budget, later_nights=True)),
        "mmash": arguments.mmash and (lambda folder: mmash(arguments.mmash, folder, arguments.budget)),
        "size": lambda folder: full_size(folder, arguments.budget, folder.resolve().with_name("nights")),
    }
    with tempfile.TemporaryDirectory() as temporary:
        for name in arguments.only or benchmarks:
            print(f"\n{name}{'' if benchmarks[name] else ': not run, since its folder is not named'}", flush=True)
            if benchmarks[name]:
                (folder := (arguments.keep or Path(temporary)) / name).mkdir(parents=True)
                benchmarks[name](folder)


if __name__ == "__main__":
    main()
