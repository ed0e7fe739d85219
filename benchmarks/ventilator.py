"""The harness beside its peers on the ventilator task: one after another, each in an empty folder.

DATA holds train.csv, test.csv and answers.csv. Times are of whole commands, from outside.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import pandas as pd
from measuring import HARNESS, leaderboard, measure
from peers import PEERS

from harness.sweep.machine import usable_cores

EXPERIMENTS = {
    "ventilator": 1,
    "ventilator-no-pid": 1,
    "ventilator-compare": 2,
}  # the multiple of the budget that each gets
EXPERIMENTS["flags"] = 1  # no experiment, as for a user's own tables
FLAGS = ["--sequence", "breath_id", "--time", "time_step", "--target", "pressure", "--id", "id", "--metric", "mae"]


def test_error(submission, answers):
    """Computed here, so that the harness does not mark its own work."""
    scored = pd.read_csv(answers, index_col="id").query("u_out == 0")["pressure"]
    return (pd.read_csv(submission, index_col="id")["pressure"].reindex(scored.index) - scored).abs().mean(skipna=False)


def trial_table(entries):
    lines = ["| Learner | Features | Status | Cross-validated | Unsolved rows | Core seconds |"]
    lines.append("| --- | --- | --- | ---: | ---: | ---: |")
    for entry in entries:
        learner = entry["learner"] + (" per lung" if entry["per"] else "")
        score, rest = ("" if entry[key] is None else f"{entry[key]:.3f}" for key in ("score", "unsolved_score"))
        if entry["solved_share"]:
            rest += f" on {1 - entry['solved_share']:.1%}"
        lines.append(
            f"| {learner} | {entry['features']} | {entry['status']} | {score} | {rest} | {entry['seconds']:.0f} |"
        )
    return "\n".join(lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--budget", type=float, default=300, help="seconds; ventilator-compare gets twice as many")
    parser.add_argument("--only", nargs="+", choices=[*EXPERIMENTS, *PEERS], default=[*EXPERIMENTS, *PEERS])
    parser.add_argument("--autogluon-python", help="a Python that has AutoGluon, which needs an environment of its own")
    arguments = parser.parse_args()
    data, grids = arguments.data.resolve(), []

    print(f"{usable_cores()} cores\n\n| Method | Budget | Took | Peak memory | Cross-validated | Test MAE |")
    print("| --- | ---: | ---: | ---: | ---: | ---: |")
    for name in arguments.only:
        budget = arguments.budget * EXPERIMENTS.get(name, 1)
        python = arguments.autogluon_python if name == "autogluon" else sys.executable
        if python is None:
            print(f"| {name} | not run: needs --autogluon-python | | | | |")
            continue
        peer = [python, str(Path(__file__).resolve().with_name("peers.py")), name]
        command = [*HARNESS, "run", name] if name in EXPERIMENTS else peer
        source = ["--data", str(data)]
        if name == "flags":
            command, source = [*HARNESS, "run", *FLAGS], [f"--{part}={data / part}.csv" for part in ("train", "test")]
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary)
            options = [*source, "--budget", f"{budget:g}", "--submission", "out.csv"]
            code, seconds, memory = measure([*command, *options], folder)
            if code:
                print(f"| {name} | failed | | | | |\n{(folder / 'log.txt').read_text()[-2000:]}", flush=True)
                continue
            validated = ""
            if name in EXPERIMENTS:
                grids.append((name, entries := leaderboard(folder)))
                validated = f"{entries[0]['score']:.3f}"
            error = test_error(folder / "out.csv", data / "answers.csv")
        label = f"`harness run {name.replace('flags', '--train ...')}`" if name in EXPERIMENTS else name
        print(
            f"| {label} | {budget:g} s | {seconds:.0f} s | {memory / 1e9:.1f} GB | {validated} | {error:.3f} |",
            flush=True,
        )

    for name, entries in grids:
        print(f"\n{name}\n\n{trial_table(entries)}")


if __name__ == "__main__":
    main()
