import functools
import math
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import by_learner, cli, experiment, job_files, trees

import harness
from harness.data.schema import Columns, Problem
from harness.judging import judge
from harness.metrics import MAE, RMSE, mean_loss
from harness.stacking.combining import combine
from harness.stacking.methods import METHODS
from harness.stacking.selection import _best_elsewhere, _cross_fit


def noisy_copies(seed, rows=3000, trials=4):
    random = np.random.default_rng(seed)
    truth = random.normal(10, 5, rows)
    return truth[:, None] + random.normal(0, 1, (rows, trials)), truth


def results_of(truth, parts, metric=MAE):
    """As much of a sweep's results as choosing a stack reads."""
    problem = Problem(Columns(None, (), "t", (), ("y",)), "numbers", (1.0,), None, None)
    dataset = SimpleNamespace(problem=problem, train=SimpleNamespace(target=truth, weight=None))
    judged = functools.partial(judge, dataset, metric, np.arange(len(truth)), parts)
    return SimpleNamespace(dataset=dataset, truth=truth, parts=parts, metric=metric, judged=judged)


def apply(method, predictions, truth, loss="l1", to=None):
    parameters = METHODS[method](predictions, truth, loss)
    return combine(method, [parameters], (predictions if to is None else to)[:, :, None])[:, 0]


@pytest.mark.parametrize("method", METHODS)
def test_independent_errors_are_averaged_out(method):
    unseen, truth = noisy_copies(1)
    assert np.abs(apply(method, *noisy_copies(0), to=unseen) - truth).mean() < 0.6 * np.abs(unseen[:, 0] - truth).mean()


@pytest.mark.parametrize("method", ["blend", "linear", "boosted"])
def test_it_fits_the_scored_loss(method):
    random = np.random.default_rng(0)
    base = random.normal(0, 5, 4000)
    truth, predictions = base + 10 * (random.random(4000) < 0.25), np.column_stack([base, base + 5])
    assert np.median(apply(method, predictions, truth, "l1") - base) == pytest.approx(0, abs=0.3)
    assert np.median(apply(method, predictions, truth, "l2") - base) == pytest.approx(2.5, abs=0.4)


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.integers(0, 999), st.integers(1, 6), st.sampled_from(["l1", "l2"]), st.sampled_from(["blend", "median"]))
def test_a_blend_or_median_never_fits_worse_than_its_best_member(seed, trials, loss, method):
    predictions, truth = noisy_copies(seed, 50, trials)
    predictions += np.random.default_rng(seed).normal(0, 2, trials)
    best = mean_loss(loss, predictions - truth[:, None], axis=0).min()
    assert mean_loss(loss, apply(method, predictions, truth, loss) - truth) <= best + 1e-5


@pytest.mark.parametrize("method", METHODS)
def test_a_parts_labels_do_not_reach_its_own_cross_fitted_predictions(method):
    predictions, truth = noisy_copies(0)
    parts = np.arange(len(truth)) % 3
    changed = np.where(parts == 0, predictions[:, 2] + 3, truth)
    one, other = (
        _cross_fit(method, results_of(y[:, None], parts), predictions[:, :, None], parts >= 0, math.inf)
        for y in (truth, changed)
    )
    np.testing.assert_array_equal(one[parts == 0], other[parts == 0])


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("seed", range(3))
def test_the_level_of_a_folds_predictions_gives_no_skill(method, seed):
    """With one group a fold, the mean of the other folds is an exact, falling function of the group's own label."""
    random = np.random.default_rng(seed)
    offsets, parts = random.normal(0, 5, 12), np.repeat(np.arange(12), 400)
    truth = offsets[parts]
    others = (offsets.sum() - truth) / 11
    predictions = np.column_stack([others, others + random.normal(0, 1, len(parts))])
    crossed = _cross_fit(method, results_of(truth[:, None], parts, RMSE), predictions[:, :, None], parts >= 0, math.inf)
    assert mean_loss("l2", crossed[:, 0] - truth) > 0.95 * truth.var()


@pytest.mark.usefixtures("without_mlflow")
def test_trials_of_two_sweeps_stack_without_retraining(home, breaths):
    monday = harness.run(experiment(trees(150), name="monday"), data=breaths)
    tuesday = harness.run(experiment(trees(150, learner="xgboost"), name="tuesday"), data=breaths, seed=5)
    assert (monday.stack.method, monday.stack.scores.overall) == ("single", monday.leaderboard[1].score)
    before = job_files(home)

    both = harness.stack(sweeps=["monday", tuesday.sweep])
    assert sorted(both.members) == sorted(monday.stack.members + tuesday.stack.members)
    assert both.scores.overall < min(monday.stack.scores.overall, tuesday.stack.scores.overall)
    assert job_files(home) == before
    assert harness.export(submission="out.csv").name == both.id
    assert set(by_learner()) == {"stack", "lightgbm", "xgboost"}
    assert set(by_learner(sweeps=["tuesday"])) == {"stack", "xgboost"}

    assert harness.stack(exclude=["xgboost"]).members == monday.stack.members
    assert harness.stack(include=tuesday.stack.members).members == tuesday.stack.members
    with pytest.raises(harness.InputError, match="no finished trial"):
        harness.stack(include=["xgboost"], exclude=["xgboost"])

    harness.stack(sweeps=["monday"])
    assert harness.export(submission="out.csv").members == monday.stack.members

    harness.run(experiment(trees(), name="other"), data=breaths, folds=2)
    assert "different folds" in cli("stack", "--sweep", "monday", "--sweep", "other", expect=2).stderr


def test_the_best_single_trial_is_also_chosen_on_the_other_parts():
    parts, truth = np.repeat([0, 1], 50), np.zeros((100, 1))
    held_out = np.stack([np.where(parts == 0, 0.0, 1.1), np.where(parts == 0, 1.2, 0.0)], axis=1)[:, :, None]
    assert _best_elsewhere(results_of(truth, parts), held_out, [0, 1])[[0, -1], 0].tolist() == [1.2, 1.1]
