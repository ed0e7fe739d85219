"""Each ingredient's effect on a net's cross-validated MAE, at equal time and over several seeds.

DATA holds the ventilator task's train.csv and test.csv. Each seed is one sweep with folds of its own, in which every
variant is scored on the same one or two folds of six.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import harness
from harness.sweep.machine import usable_cores
from harness.sweep.store import Store

FOLDS, CORES, START_AND_CLOSE = 6, 2, 12

SYNTHETIC = {"settings.synthetic": "0.8"}
BINS = {"settings.head": '"bins"', "settings.difference_weight": "0"}
# What each changes in the default trial.
VARIANTS = {
    "The defaults": {},
    "`raw` columns for features": {"features": '"raw"'},
    "`notebook` features": {"features": '"notebook"'},
    "`residual = false`": {"settings.residual": "false"},
    "`gru`": {"learner": '"gru"'},
    "`transformer`": {"learner": '"transformer"'},
    "`unet`": {"learner": '"unet"'},
    "`synthetic = 0.8`": SYNTHETIC,
    "`synthetic = 0.8` with bins": SYNTHETIC | BINS,
    'Bins (`head = "bins"`, `difference_weight = 0`)': BINS,
    "`seeds = 2`": {"seeds": "2"},
    "`pseudo_labels = true`": {"pseudo_labels": "true"},
} | {
    f"`{setting} = {value}`": {f"settings.{setting}": value}
    for setting, value in [
        ("kernels", "[3, 5, 9]"),
        ("head", '"grid"'),
        ("loss", '"huber"'),
        ("loss", '"l2"'),
        ("difference_weight", "0"),
        ("difference_steps", "4"),
        ("cumulative_weight", "0.5"),
        ("variance_weight", "1"),
        ("shuffle", "0.2"),
        ("mask_category", "0.2"),
        ("mixup", "0.5"),
        ("cutmix", "0.2"),
        ("reverse", "0.2"),
        ("dropout", "0.1"),
        ("optimiser", '"adamw"'),
        ("schedule", '"cosine"'),
        ("schedule", '"restarts"'),
        ("schedule", '"plateau"'),
        ("average", "0.2"),
        ("mixed_precision", "false"),
    ]
}


def sweep(variants, data, seconds, seed):
    """Each variant's score."""
    default = {"learner": '"lstm"', "features": '"physical"', "fold_seconds": f"{0.4 * seconds}"}
    lines = ['task = "ventilator"', f"folds = {FOLDS}", f"seed = {seed}", f"fold_seed = {seed}"]
    for name in variants:
        lines += ["[[trials]]", *(f"{key} = {value}" for key, value in (default | VARIANTS[name]).items())]
    with tempfile.TemporaryDirectory() as home:
        path = Path(home, "ablation.toml")
        path.write_text("\n".join(lines))
        budget = START_AND_CLOSE + len(variants) * seconds / min(usable_cores(), CORES)
        result = harness.run(path, data=data, budget=budget, cores=CORES, home=home)
        trials = Store(home).sweep(result.sweep).trials[: len(variants)]
    print(result.description)
    scores = {entry.trial: entry.score for entry in result.leaderboard}
    return [scores[trial.id] or np.nan for trial in trials]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--seconds", type=float, default=24, help="core seconds for each variant and seed")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--only", nargs="+", default=[""], help="the variants whose names hold any of these words")
    options = parser.parse_args()
    default, *others = VARIANTS
    variants = [default, *(name for name in others if any(word in name for word in options.only))]
    scores = np.array([sweep(variants, options.data, options.seconds, seed) for seed in range(options.seeds)])
    print("| Variant | MAE | Change | Least and most over the seeds |\n| --- | ---: | ---: | --- |")
    for name, each, change in zip(variants, scores.T, (scores / scores[:, :1] - 1).T, strict=True):
        changes = f"{change.mean():+.0%} | {change.min():+.0%} to {change.max():+.0%}" if name != default else "|"
        print(f"| {name} | {each.mean():.3f} | {changes} |")


if __name__ == "__main__":
    main()
