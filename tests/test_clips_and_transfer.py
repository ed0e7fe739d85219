"""Clips, columns that only training has, the second layer, and ablations, on users' own tables."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from fitting import build, fit, make_examples
from support import by_learner, cli, experiment

import harness
from harness.experiment.inputs import read_own
from harness.experiment.schema import ExperimentFile
from harness.learners.base import Examples, Learner, Setup
from harness.learners.recipe import checked_prediction
from harness.learners.transferred import Transferred
from harness.metrics import softmax
from harness.stacking.classes import Scored
from harness.stacking.combining import CLASS_METHODS, combine

pytestmark = pytest.mark.usefixtures("without_mlflow")
TOP = 'train = "train.csv"\ntest = "test.csv"\nsequence = "run"\ntime = "t"\ntarget = "y"\nfolds = 3\n'


def walks(count, steps, seed=0, shift=0.0):
    random = np.random.default_rng(seed)
    x, junk = random.normal(size=(2, count * steps))
    table = pd.DataFrame({"run": np.repeat(range(count), steps), "t": np.tile(range(steps), count)})
    return table.assign(
        x=x + shift, junk=junk, room=np.where(x + shift > 0, "hall", "den"), y=5 * np.tanh(8 * (x + shift))
    )


@pytest.mark.parametrize("seed", range(3))
def test_each_cut_holds_every_row_once_in_clips_like_the_tests_and_in_its_recordings_fold(seed):
    test = walks(2, 9)[2:].drop(columns="y")
    file = ExperimentFile.model_validate(
        {"sequence": "run", "time": "t", "target": "y", "fold_seed": seed, "clips": {"cuts": 3}}
    )
    dataset = read_own(walks(5, 100), test, file, None).dataset
    train, lengths = dataset.train, np.diff(dataset.train.offsets)
    assert set(lengths[train.inputs["t"][train.offsets[1:] - 1] < 99]) == {7, 9}
    for cut in range(3):
        assert sorted(train.file_rows[train.per_row(train.cuts == cut)]) == list(range(500))
    assert len({tuple(lengths[train.cuts == cut]) for cut in range(3)}) == 3
    assert len(set(zip(train.file_rows // 100, dataset.folds.of_row, strict=True))) == 5
    assert sorted(train.file_rows[dataset.held_out_rows(5)]) == list(range(500))
    examples = Examples.of(train, np.zeros((train.rows, 1)), dataset.problem.columns, None)
    assert not set(examples.split(seed)[0].groups) & set(examples.split(seed)[1].groups)
    assert [set(examples.cut(bag).cuts) for bag in range(4)] == [{0}, {1}, {2}, {0}]


class Spy(Learner):
    def fit(self, train, allowance, output):
        self.seen = train.features()

    def predict(self, data, model):
        return np.zeros((data.scored.sum(), 1))


def test_a_transferred_column_reaches_training_rows_only_as_predictions_made_without_them(tmp_path):
    train = make_examples(60, 0)
    train = replace(train, training_only=np.random.default_rng(0).normal(size=(len(train.scored), 1)))
    spy, memoriser = Spy(None, Setup("l2")), build("extra_trees", "l2", min_samples_leaf=1)
    fit(Transferred(spy, memoriser, train.take(np.zeros(60, dtype=bool))), train, tmp_path, steps=5)
    assert np.isfinite(spy.seen[:, -1]).all()
    assert abs(np.corrcoef(spy.seen[:, -1], train.training_only[:, 0])[0, 1]) < 0.12


@pytest.mark.parametrize("shift", [0.0, 1.5])
def test_transferring_helps_and_warns_of_test_data_that_is_distributed_otherwise(home, shift):
    walks(9, 100).to_csv("train.csv", index=False)
    walks(3, 100, 1, shift).drop(columns="room").to_csv("test.csv", index=False)
    plain = 'learner = "ridge"\nsteps = 1'
    informed = 'learner = "linear"\nsteps = 50\ntransfer = "linear"\ntransfer_settings.penalty = 1e-3'
    correcting = informed.replace('learner = "linear"', 'learner = "constant"\nresidual_of = "linear"')
    result = harness.run(experiment(plain, informed, correcting, top=TOP + 'training_only = "room"'))
    assert max(by_learner()[name].score for name in ("linear", "constant")) < 0.4 * by_learner()["ridge"].score
    assert ("'room' are distributed differently" in by_learner()["linear"].warning) == bool(shift)
    harness.export(model="model")
    np.testing.assert_allclose(
        harness.predict("model", walks(3, 100, 1, shift).drop(columns="room")).y, result.predictions.y, atol=1e-4
    )


@pytest.mark.parametrize("name", ["extra_trees", "random_forest", "linear", "naive_bayes"])
def test_the_first_layers_learn_soft_labels(name, tmp_path):
    def soft(data):
        return replace(data, target=softmax(3 * data.source[:, :1] * [-1, 0, 1]).astype(float))

    learner, unseen = build(name, "l2", setup={"probabilities": True}), soft(make_examples(30, 1))
    output = fit(learner, soft(make_examples(120, 0)), tmp_path, steps=20)
    chances, truth = checked_prediction(learner, unseen, output.model, 3), unseen.target[unseen.scored]
    np.testing.assert_allclose(chances.sum(axis=1), 1, atol=1e-5)
    assert np.square(chances - truth).mean() < 0.2 * truth.var(axis=0).mean()


@pytest.mark.parametrize("loss", ["l2", "log"])
def test_a_second_layer_finds_which_trial_knows_which_class(loss):
    random = np.random.default_rng(0)
    logits = 2 * random.normal(size=(6000, 4))
    truth, scored = softmax(logits), Scored(loss, np.array([1, 1, 0.5, 2]) if loss == "l2" else np.ones(4))
    noises = ([0.2, 0.2, 3, 3], [3, 3, 0.2, 0.2], [9] * 4)
    predictions = np.stack([softmax(logits + noise * random.normal(size=logits.shape)) for noise in noises], axis=1)
    errors = {}
    for name, method in CLASS_METHODS.items():
        chances = combine(name, [method(predictions[:4000], truth[:4000], scored)], predictions[4000:])
        np.testing.assert_allclose(chances.sum(axis=1), 1, atol=1e-5)
        errors[name] = scored(truth[4000:], chances) - scored(truth[4000:], truth[4000:])
    assert errors["layers"] < 0.9 * min(errors["blend"], errors["product"])


def test_class_weights_enter_the_brier_score(home):
    walks(6, 30).to_csv("train.csv", index=False)
    walks(2, 30, 1).to_csv("test.csv", index=False)
    top = TOP.replace('"y"', '"room"') + "class_weights = { hall = 3 }"
    result = harness.run(experiment('learner = "constant"\nsteps = 1', top=top))
    error = np.square(result.predictions.room_hall - (walks(2, 30, 1).room == "hall")).mean()
    assert (result.test_score.metric, result.test_score.score) == ("brier", pytest.approx(4 * error))


def test_an_ablation_drops_each_column_each_joined_set_or_each_pattern(home):
    walks(9, 50).drop(columns="room").to_csv("train.csv", index=False)
    walks(2, 50).drop(columns="room").to_csv("test.csv", index=False)
    sets = '[features.bent]\nformulas.a = "tanh(8 * x)"\n[features.rest]\nformulas = { b = "junk", c = "lag(x, 1)" }'
    path = experiment('learner = "linear"\nfeatures = "raw"\nsteps = 30', top=TOP)
    whole, first, second = harness.run(path, ablate="linear").ablation
    assert (whole.group, first.group, second.group) == ("", "x", "junk")
    assert first.change == pytest.approx(first.score - whole.score)
    assert first.change > 10 * first.error
    assert abs(second.change) < 0.05

    path = experiment('learner = "linear"\nfeatures = "bent+rest"\nsteps = 30', top=TOP + sets)
    assert [each.group for each in harness.run(path, ablate="linear").ablation] == ["", "bent", "rest"]
    table = cli("run", path, "--ablate", "linear", "--drop", "x", "--drop", "[bc]").stdout.splitlines()
    assert [line.split()[:2] for line in table[3:6]] == [["(nothing)", "3"], ["x", "1"], ["[bc]", "1"]]
    with pytest.raises(harness.InputError, match="matches none"):
        harness.run(path, ablate="linear", drop="speed")
