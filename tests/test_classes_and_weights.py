"""Each learner and the stack train on the loss of the metric, with the weights of the rows."""

from dataclasses import replace

import numpy as np
import pytest
from fitting import build, fit, make_examples
from sklearn import metrics as reference

from harness import metrics
from harness.learners.recipe import checked_prediction
from harness.stacking.classes import Scored
from harness.stacking.combining import CLASS_METHODS, combine
from harness.stacking.methods import resample

QUICK = {"mljar": {"algorithms": ["LightGBM"]}}


def test_the_metrics_match_scikit_learn():
    random = np.random.default_rng(0)
    labels, guess, weight = random.integers(4, size=300), random.dirichlet(np.ones(4), 300), random.random(300)
    truth, chosen = np.eye(4)[labels], guess.argmax(axis=1)
    for weights in (None, weight):
        expected = {
            metrics.LOG_LOSS: reference.log_loss(labels, guess, sample_weight=weights),
            metrics.BRIER: reference.brier_score_loss(labels, guess, sample_weight=weights),
            metrics.ACCURACY: reference.accuracy_score(labels, chosen, sample_weight=weights),
            metrics.MACRO_F1: reference.f1_score(labels, chosen, average="macro", sample_weight=weights),
            metrics.MAE: reference.mean_absolute_error(truth, guess, sample_weight=weights),
            metrics.RMSE: reference.root_mean_squared_error(truth, guess, sample_weight=weights),
        }
        for metric, value in expected.items():
            assert metric.measure(truth, guess, weights) == pytest.approx(value), metric.name


@pytest.mark.parametrize(
    ("name", "classes"),
    [*((name, count) for name in ("lightgbm", "xgboost", "flaml", "mljar") for count in (2, 3)), ("lstm", 3)],
)
def test_soft_labels_are_learnt_by_log_loss(name, classes, tmp_path):
    def labelled(seed):
        data = make_examples(120, seed)
        high = data.features()[:, :1] > 0
        soft = np.where(high, [0.8, 0.2, 0, 0], [0.1, 0.5, 0, 0.4] if classes == 3 else [0.1, 0.9, 0, 0])
        return replace(data, target=soft)  # one class, or two, never occur

    learner, new = build(name, "log", setup={"probabilities": True}, **QUICK.get(name, {})), labelled(1)
    chances = checked_prediction(
        learner, new, fit(learner, labelled(0), tmp_path, 200 if name == "lightgbm" else None).model, 4
    )
    assert np.abs(chances - new.target[new.scored]).mean() < 0.06


@pytest.mark.parametrize("name", ["constant", "ridge", "state_space", "lightgbm", "xgboost", "flaml", "mljar", "lstm"])
def test_rows_count_as_their_weights_say(name, tmp_path):
    data = make_examples(120, 0)
    heavy = np.random.default_rng(0).random(len(data.scored)) < 0.5
    data = replace(data, target=1.0 * heavy[:, None], weight=np.where(heavy, 9.0, 1.0))
    learner = build(name, "l2", **QUICK.get(name, {}))
    assert checked_prediction(learner, make_examples(40, 1), fit(learner, data, tmp_path).model, 1).mean() > 0.72


@pytest.mark.parametrize("method", CLASS_METHODS)
def test_a_stack_of_classes_beats_its_members(method):
    random = np.random.default_rng(0)
    truth = np.eye(3)[random.integers(3, size=3000)]
    odds = np.exp(1.2 * (1.2 * truth[:, None] + random.normal(size=(3000, 3, 3))))
    trials = odds / odds.sum(axis=2, keepdims=True)
    stacked = combine(method, [CLASS_METHODS[method](trials, truth, Scored("log", np.ones(3)))], trials)
    np.testing.assert_allclose(stacked.sum(axis=1), 1, rtol=1e-6)
    assert metrics.LOG_LOSS.measure(truth, stacked) < 0.9 * min(
        metrics.LOG_LOSS.measure(truth, trials[:, n]) for n in range(3)
    )


def test_resampling_follows_the_weights():
    weight = np.array([0, 1, 3, 0, 4.0, 0])
    counts = np.bincount(resample(weight), minlength=6)
    np.testing.assert_allclose(counts / counts.sum(), weight / 8, atol=1e-4)
