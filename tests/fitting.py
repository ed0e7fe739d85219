"""Fitting a learner directly, without a sweep."""

import numpy as np

from harness.learners.base import Allowance, Examples, Output, Setup
from harness.learners.per_group import Grouping
from harness.learners.recipe import Recipe, checked_prediction
from harness.plugins import Plugin

NETS = ("gru", "lstm", "mlp", "transformer", "unet")
STEPS = {"flaml": 12, "mljar": 60, "extra_trees": 20, "random_forest": 20} | dict.fromkeys(NETS, 200)
QUICK = {name: {"width": 16, "blocks": 1, "batch_size": 16, "learning_rate": 0.02} for name in NETS}


def make_examples(count, seed, targets=1):
    """Ragged, with a dead input, missing values, unscored rows that hold nonsense, and a target far from zero."""
    random = np.random.default_rng(seed)
    lengths = np.append(random.integers(5, 25, count - 1), 1)
    rows, kind = lengths.sum(), np.arange(count) % 2.0
    x = np.column_stack([random.normal(size=(rows, 2)), np.full(rows, 3.0), np.repeat(kind, lengths)])
    target = np.column_stack([500 + 10 * x[:, 0] + 5 * x[:, 3], -0.01 * x[:, 0]])[:, :targets]
    x[random.random(rows) < 0.05, 1] = np.nan
    x[: lengths[0], 1] = np.nan
    scored = random.random(rows) < 0.8
    scored[-1] = True
    target[~scored] = np.where(random.random(((~scored).sum(), 1)) < 0.5, 1e6, np.nan)
    offsets = np.cumsum([0, *lengths])
    return Examples(x.astype(np.float32), np.arange(rows), offsets, scored, target, np.arange(count), {"kind": kind})


def build(name, loss="l1", grouped=False, setup=None, causal=False, **settings):
    grouping = Grouping(("kind",), 10) if grouped else None
    recipe = Recipe(Plugin.find("learner", name), QUICK.get(name, {}) | settings, grouping, causal=causal)
    return recipe.build(Setup(loss, seed=1, **{"device": "cpu"} | (setup or {})), None, make_examples(2, 0))


def fit(learner, train, folder, steps=None):
    name = type(getattr(learner, "learner", learner)).__name__.lower()
    output = Output(folder / "model", folder / "artifacts")
    learner.fit(train, Allowance(steps=steps or STEPS.get(name, 80)), output)
    return output


def relative_error(learner, output, data):
    truth = data.target[data.scored]
    prediction = checked_prediction(learner, data, output.model, truth.shape[1])
    return np.abs(prediction - truth).mean(axis=0) / np.abs(truth - np.median(truth, axis=0)).mean(axis=0)
