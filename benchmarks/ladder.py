"""The feature ladder, and the error on a lung that was left out of training. DATA holds train.csv and test.csv."""

import argparse
import tempfile
from pathlib import Path

import harness

UNSEEN_LUNG = Path(__file__).with_name("unseen-lung.toml")


def trials(experiment, **options):
    with tempfile.TemporaryDirectory() as home:
        result = harness.run(experiment, home=home, quiet=True, **options)
    print(f"\n{result.description}, {result.seconds:.0f} s\n")
    return [entry for entry in result.leaderboard if entry.learner != "stack"]


def cell(entry):
    return entry.status if entry.score is None else f"{entry.score:.3f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--budget", help="for the ladder; by default, the experiment's own")
    parser.add_argument("--only", choices=["ladder", "lungs"])
    arguments = parser.parse_args()
    if arguments.only != "lungs":
        ladder(arguments.data, arguments.budget)
    if arguments.only != "ladder":
        lungs(arguments.data)


def ladder(data, budget):
    for entry in trials("ventilator-ladder", data=data, budget=budget):
        learner = entry.learner + (" per lung" if entry.per else "")
        print(f"{entry.features:20}{learner:18}{cell(entry):>10}{entry.seconds:6.0f} s")


def lungs(data):
    for label, folds in (("lung left out", None), ("all lungs seen", 9)):
        for entry in trials(UNSEEN_LUNG, data=data, folds=folds):
            by_lung = ", ".join(f"{lung}: {score:.2f}" for lung, score in entry.group_scores.items())
            print(f"{label:16}{entry.learner:10}{cell(entry):>10}  {by_lung}")


if __name__ == "__main__":
    main()
