"""The contract that every learner keeps."""

import json
import shutil
import time
from dataclasses import replace

import numpy as np
import pytest
from fitting import NETS, build, fit, make_examples, relative_error

from harness.features.solver import Solution
from harness.learners.base import Allowance, Output
from harness.learners.neighbours import Neighbours
from harness.learners.recipe import checked_prediction
from harness.learners.solved import Solved
from harness.plugins import BUILT_IN

NAMES = sorted(BUILT_IN["learner"].keys() - {"naive_bayes"})  # it takes classes alone: see test_classes_and_weights
WITHOUT_SKILL = {"constant": 1.1, "random": 3}


@pytest.fixture(scope="module", params=[(name, grouped) for grouped in (False, True) for name in NAMES], ids=str)
def fitted(request, tmp_path_factory):
    name, grouped = request.param
    learner = build(name, grouped=grouped, **({"algorithms": ["LightGBM"]} if name == "mljar" and grouped else {}))
    return name, learner, fit(learner, make_examples(120, 0), tmp_path_factory.mktemp(name))


def test_it_learns_from_scored_rows_alone(fitted):
    name, learner, output = fitted
    assert relative_error(learner, output, make_examples(40, 1)) < WITHOUT_SKILL.get(name, 0.6)


def test_a_sequence_is_predicted_the_same_alone_or_in_company(fitted):
    _, learner, output = fitted
    data = make_examples(12, 2)
    together = checked_prediction(learner, data, output.model, 1)
    for sequence in (3, 11):
        chosen = np.arange(12) == sequence
        alone = checked_prediction(learner, data.take(chosen), output.model, 1)
        np.testing.assert_allclose(alone, together[data.per_row(chosen)[data.scored]], atol=1e-3)


def test_its_folder_is_all_that_it_needs(fitted, tmp_path):
    _, learner, output = fitted
    data = make_examples(12, 2)
    before = checked_prediction(learner, data, output.model, 1)
    shutil.move(output.model, tmp_path / "moved")
    try:
        np.testing.assert_array_equal(checked_prediction(learner, data, tmp_path / "moved", 1), before)
    finally:
        shutil.move(tmp_path / "moved", output.model)


def test_unseen_groups_and_missing_inputs_get_finite_predictions(fitted):
    _, learner, output = fitted
    data = make_examples(6, 3)
    strange = replace(data, source=np.full_like(data.source, np.nan), constants={"kind": np.full(6, 7.0)})
    assert np.abs(checked_prediction(learner, strange, output.model, 1) - 500).max() < 100


def test_it_records_a_learning_curve_and_no_pickle(fitted):
    name, _, output = fitted
    assert bool(output.curves) == (name not in WITHOUT_SKILL)  # a baseline has nothing to learn step by step
    assert not [
        path
        for path in output.model.rglob("*.*")
        if path.is_file() and path.read_bytes()[:2] in (b"\x80\x04", b"\x80\x05")
    ]


@pytest.mark.parametrize("name", NAMES)
def test_it_repeats_exactly_and_fits_several_targets(name, tmp_path):
    learner = build(name, loss="l2", **({"algorithms": ["LightGBM"]} if name == "mljar" else {}))
    train, unseen = make_examples(100, 0, targets=2), make_examples(30, 1, targets=2)
    outputs = [fit(learner, train, tmp_path / run) for run in "ab"]
    np.testing.assert_array_equal(*(checked_prediction(learner, unseen, output.model, 2) for output in outputs))
    assert (relative_error(learner, outputs[0], unseen) < WITHOUT_SKILL.get(name, 0.6)).all()


@pytest.mark.parametrize(
    ("name", "settings"),
    # random fits no loss, and forests always the squared one.
    [(name, {}) for name in NAMES if name not in ("flaml", "mljar", "random", "extra_trees", "random_forest")]
    + [("flaml", {"estimators": [each]}) for each in ("lgbm", "xgboost")]
    + [("mljar", {"algorithms": [each]}) for each in ("LightGBM", "Xgboost", "CatBoost")],
    ids=str,
)
def test_it_trains_on_the_loss_that_is_scored(name, settings, tmp_path):
    """A quarter of the labels are 10 too high, which moves the mean by 2.5 and the median hardly at all."""
    train, random = make_examples(150, 0), np.random.default_rng(0)
    shape = train.target.shape
    train = replace(train, target=10.0 * (random.random(shape) < 0.25) + random.normal(0, 0.1, shape))
    for loss, expected in (("l1", 0), ("l2", 2.5)):
        learner = build(name, loss, **settings)
        output = fit(learner, train, tmp_path / loss, steps=None if name in NETS else 5)
        prediction = checked_prediction(learner, make_examples(30, 1), output.model, 1)
        assert np.median(prediction) == pytest.approx(expected, abs=0.9)


@pytest.mark.parametrize("name", NAMES)
def test_it_makes_a_model_against_the_clock(name, tmp_path):
    learner, output = build(name), Output(tmp_path / "model", tmp_path / "artifacts")
    for module in learner.preload:
        __import__(module)
    learner.fit(make_examples(120, 0), Allowance(time.monotonic() + learner.least_seconds(1500), None, 500), output)
    assert relative_error(learner, output, make_examples(40, 1)) < WITHOUT_SKILL.get(name, 0.9)


@pytest.mark.parametrize(("name", "artifact"), [("flaml", "flaml-search.jsonl"), ("mljar", "mljar-report/README.md")])
def test_searches_leave_their_reports(name, artifact, tmp_path):
    output = fit(build(name), make_examples(40, 0), tmp_path, steps=3)
    assert (output.artifacts / "bag-0/target-0" / artifact).stat().st_size > 100


def test_trees_that_converge_early_spend_the_rest_on_other_splits(tmp_path):
    learner, output = build("lightgbm", "l2", learning_rate=0.5), Output(tmp_path / "model", tmp_path / "artifacts")
    learner.fit(make_examples(30, 0), Allowance(time.monotonic() + 600), output)
    assert len({path.read_text() for path in output.model.rglob("lightgbm.txt")}) > 5
    assert relative_error(learner, output, make_examples(40, 1)) < 0.3


@pytest.mark.parametrize("name", ["lightgbm", "lstm"])
def test_unsolved_rows_are_filled_in_from_solved_neighbours(name, tmp_path):
    """Each sequence has a level that no feature shows, and most of its rows are solved."""

    def solved_examples(seed):
        data, random = make_examples(80, seed), np.random.default_rng(seed)
        target = (data.per_row(random.normal(0, 10, 80)) + data.source[:, 0])[:, None]
        solved = np.where(random.random(target.shape) < 0.7, target, np.nan)
        source = np.column_stack([data.source, solved]).astype(np.float32)
        return replace(data, source=source, target=target, solution=Solution(hints=0, targets=1))

    learner, unseen = Solved(build(name)), solved_examples(1)
    output = fit(learner, solved_examples(0), tmp_path)
    error = np.abs(checked_prediction(learner, unseen, output.model, 1) - unseen.target[unseen.scored])[:, 0]
    solved = learner.solved_rows(unseen, output.model)
    assert solved.mean() == pytest.approx(0.7, abs=0.05)
    assert error[solved].max() < 1e-5
    assert np.median(error[~solved]) < 1


def test_neighbours_are_interpolated_and_stay_within_their_sequence():
    solved = np.array([np.nan, 1, np.nan, np.nan, 7, np.nan, np.nan, np.nan, 5])[:, None]
    between = Neighbours.of(solved, np.array([0, 6, 8, 9])).between[:, 0]
    np.testing.assert_allclose(between, [1, 1, 3, 5, 7, 7, np.nan, np.nan, 5], rtol=1e-6)


def test_tiny_groups_fall_to_the_pooled_model(tmp_path):
    data = make_examples(40, 0)
    kind = np.where(np.arange(40) < 25, 1.0, np.where(np.arange(40) < 37, 2.0, 3.0))
    data = replace(data, constants={"kind": kind}, target=data.per_row(kind)[:, None] * 10)
    learner = build("constant", grouped=True)
    output = fit(learner, data, tmp_path)
    assert list(json.loads((output.model / "groups.json").read_text())) == ["kind=1", "kind=2"]
    expected = data.per_row(np.where(kind == 2, 20, 10))[data.scored]
    np.testing.assert_array_equal(checked_prediction(learner, data, output.model, 1)[:, 0], expected)


def test_the_inner_split_keeps_groups_apart():
    fit_part, check = replace(make_examples(60, 0), groups=np.arange(60) // 3).split(seed=0)
    assert len(check) == 6
    assert not set(fit_part.groups) & set(check.groups)
