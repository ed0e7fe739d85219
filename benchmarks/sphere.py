"""SPHERE: leaving one recording out, and fitting recordings 1-8 to score clips of 9-10.

DATA is the unpacked public_data. The clips are cut from the raw files, and scored here, not by the harness.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import run, show_trials

CLIP_SECONDS = (10, 30)


def cut(recording, folder, first_number, random):
    """Write the recording as test clips. Returns their answers."""
    targets, answers = pd.read_csv(recording / "targets.csv"), []
    samples = {
        path.name: pd.read_csv(path) for path in (recording / "acceleration.csv", *recording.glob("video_*.csv"))
    }
    pir, start = pd.read_csv(recording / "pir.csv"), 0
    while start < len(targets):
        length, number = min(int(random.integers(*CLIP_SECONDS)), len(targets) - start), first_number + len(answers)
        (clip := folder / f"{number:05d}").mkdir(parents=True)
        for name, table in samples.items():
            inside = table.assign(t=table.t - start)
            inside[inside.t.between(0, length, inclusive="left")].to_csv(clip / name, index=False)
        on = pir.assign(start=(pir.start - start).clip(0, length), end=(pir.end - start).clip(0, length))
        on[on.end > on.start].to_csv(clip / "pir.csv", index=False)
        (clip / "meta.json").write_text(json.dumps({"start": 0, "end": length}))
        answers.append(targets[start : start + length].assign(record_id=number, start=np.arange(length)))
        start += length
    return answers


def held_out(data, folder, budget, classes):
    (folder / "data/train").mkdir(parents=True)
    answers, random = [], np.random.default_rng(0)
    for number, recording in enumerate(sorted((data / "train").iterdir()), 1):
        if number <= 8:
            (folder / "data/train" / recording.name).symlink_to(recording)
        else:
            answers += cut(recording, folder / "data/test", 11 + len(answers), random)
    run(folder, "run", "sphere", "--data", "data", "--budget", budget, "--submission", "out.csv")
    show_trials(folder)
    truth = pd.concat(answers).set_index(["record_id", "start"])[classes].dropna()
    guess = pd.read_csv(folder / "out.csv", index_col=["record_id", "start"]).loc[truth.index, classes]
    weights = json.loads((data / "class_weights.json").read_text())
    print(f"Clips of recordings 9-10: {((guess - truth) ** 2 @ weights).mean():.4f} over {len(truth):,} seconds")


def left_out(data, folder, budget, classes):
    run(folder, "run", "sphere", "--data", data, "--budget", budget, "--submission", "out.csv")
    show_trials(folder)
    ours, hosts = (pd.read_csv(path) for path in (folder / "out.csv", data / "submission_uniform_baseline.csv"))
    valid = list(ours) == list(hosts) and ours.iloc[:, :3].equals(hosts.iloc[:, :3])
    valid = valid and np.allclose(ours[classes].sum(axis=1, skipna=False), 1) and (ours[classes] >= 0).all(axis=None)
    print(f"Submission: {len(ours):,} rows of {ours.record_id.nunique()} clips, {'valid' if valid else 'NOT VALID'}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--only", nargs="+", choices=["left-out", "held-out"], default=["left-out", "held-out"])
    parser.add_argument("--budget", type=float, default=1800, help="seconds; held-out gets half as many")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep each run's home")
    arguments = parser.parse_args()
    data = arguments.data.resolve()
    classes = json.loads((data / "annotations.json").read_text())
    with tempfile.TemporaryDirectory() as temporary:
        for name in arguments.only:
            (folder := (arguments.keep or Path(temporary)) / name).mkdir(parents=True)
            benchmark, share = (left_out, 1) if name == "left-out" else (held_out, 0.5)
            benchmark(data, folder, f"{arguments.budget * share:g}", classes)


if __name__ == "__main__":
    main()
