"""Seeds, refits, pseudo-labels and checkpoints, through whole sweeps."""

import json
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import COMMAND, Started, by_learner, experiment, wait_for

import harness
from harness.learners.ensemble import combined

pytestmark = pytest.mark.usefixtures("without_mlflow")
NET = 'learner = "lstm"\nfeatures = "physical"\nsettings.width = 16\nsettings.blocks = 1\nsettings.batch_size = 8\n'


def test_the_three_combinations():
    agree, one_strays = [1.0, 2.0, 3.0, 5.0], [1.0, 2.0, 3.0, 50.0]
    models = list(np.array([agree, one_strays]).T)
    assert combined(models, "mean").tolist() == [2.75, 14]
    assert combined(models, "median").tolist() == [2.5, 2.5]
    assert combined(models, "mean_or_median").tolist() == [2.75, 2.5]


def test_a_refit_sees_all_labels_joins_the_test_prediction_and_leaves_the_score_alone(home, breaths):
    spy = 'learner = "mine:Spy"\nsteps = 1'
    plain = harness.run(experiment(spy, name="plain"), data=breaths).stack.scores.overall
    assert harness.run(experiment(spy + "\nrefits = 1"), data=breaths).stack.scores.overall == plain
    entry = by_learner()["mine:Spy"]
    assert entry.refits == 1
    jobs = home / "mlruns/trials" / entry.trial
    assert len(np.load(jobs / "refit-0/artifacts/seen.npz")["groups"]) == 120
    tests = [np.load(path) for path in jobs.glob("*/test.npy")]
    assert len(tests) == 4
    np.testing.assert_allclose(harness.export(submission="out.csv").test, np.mean(tests, axis=0), rtol=1e-6)


def test_an_export_reproduces_seeds_refits_and_their_median(home, breaths):
    extras = 'steps = 8\nseeds = 3\nrefits = 2\ncombine = "median"\npseudo_labels = true\nsettings.head = "grid"'
    result = harness.run(experiment(NET + extras), data=breaths, folds=2, submission="out.csv")
    harness.export(model="model")
    weights = list(Path("model").rglob("weights.pt"))
    assert len({path.read_bytes() for path in weights}) == len(weights) == 3 * (2 + 2)
    tests = [np.load(path) for path in home.glob(f"mlruns/trials/{result.stack.members[0]}/*/test.npy")]
    np.testing.assert_allclose(harness.export(oof="oof.csv").test, np.median(tests, axis=0), rtol=1e-6)
    predicted = harness.predict("model", breaths / "test.csv").pressure
    np.testing.assert_allclose(predicted.dropna(), pd.read_csv("out.csv").pressure[predicted.notna()])


def test_pseudo_labels_come_from_the_folds_own_teacher(home, breaths):
    harness.run(experiment('learner = "mine:Spy"\nsteps = 1\npseudo_labels = true'), data=breaths)
    scored = pd.read_csv(breaths / "train.csv").u_out.to_numpy().reshape(120, 80) == 0
    for job in home.glob("mlruns/trials/*/fold-*/artifacts"):
        teacher, student = (np.load(job / role / "seen.npz") for role in ("teacher", "student"))
        assert (len(teacher["groups"]), len(student["groups"])) == (80, 100)
        own = teacher["target"][scored[teacher["groups"]].ravel()]
        added = student["target"][len(teacher["target"]) :]
        np.testing.assert_allclose(added[~np.isnan(added)], np.median(own), rtol=1e-6)


def test_held_out_labels_cannot_reach_a_net_through_pseudo_labels_or_synthetic_breaths(home, breaths):
    """The test file repeats the training breaths, so that any label which leaked would land on its own row."""
    harness.simulate("ventilator", train=24, test=1, out="simulated")
    train = pd.read_csv("simulated/train.csv")
    train["part"] = train.breath_id % 2
    path = experiment(NET + "steps = 400\npseudo_labels = true\nsettings.synthetic = 0.3")

    def held_out(name, table):
        Path(name).mkdir()
        table.to_csv(f"{name}/train.csv", index=False)
        table.drop(columns="pressure").to_csv(f"{name}/test.csv", index=False)
        jobs = home / "mlruns/trials" / harness.run(path, data=name, folds="part").stack.members[0]
        assert "synthetic=0.3" in (jobs / "fold-0/log.txt").read_text()
        return [np.load(jobs / f"fold-{fold}/held_out.npy") for fold in (0, 1)]

    before = held_out("before", train)
    after = held_out("after", train.assign(pressure=train.pressure.mask(train.part == 0, train.pressure[0])))
    np.testing.assert_array_equal(before[0], after[0])
    assert np.abs(before[1] - after[1]).mean() > 1


def test_a_killed_net_goes_on_from_its_checkpoint_for_the_time_that_it_is_owed(home, breaths):
    path = experiment(NET + "seconds = 16\nsettings.checkpoint_seconds = 0.3")

    def saved():
        return [json.loads(each.read_text()) for each in home.glob("mlruns/trials/*/checkpoints/*/seconds.json")]

    with Started(*COMMAND, "run", path, "--data", breaths, "--folds", 2) as started:
        wait_for(lambda: saved() and min(saved()) > 4)
        started.process.send_signal(signal.SIGKILL)
        wait_for(lambda: not started.survivors(), 10)
    harness.run(path, data=breaths, folds=2)
    job = next(home.glob("mlruns/trials/*/fold-0"))
    assert "Going on from the checkpoint" in (job / "log.txt").read_text()
    assert json.loads((job / "result.json").read_text())["allowed_seconds"] == pytest.approx(8)
    assert (by_learner()["lstm"].status, by_learner()["lstm"].reason) == ("finished", "")
    assert not saved()


@pytest.mark.parametrize(
    ("task", "setting", "message"),
    [
        ("MOTOR", 'head = "grid"', "needs a task with a grid"),
        ("MOTOR", 'head = "classes"', "a target of classes"),
        ("MOTOR", "synthetic = 0.5", "needs a task with a synthesiser"),
        ("MOTOR", "kernels = [3, 0]", "kernels: each size"),
        ("POSTURE", "mixup = 2", "settings.mixup: Input should be less than or equal to 1"),
        ("POSTURE", "width = 0", "settings.width"),
    ],
)
def test_settings_that_do_not_suit_are_refused_before_any_training(recordings, task, setting, message):
    path = experiment(f'learner = "unet"\nsettings.{setting}', top=f'task = "mine:{task}"\ndata = "."')
    with pytest.raises(harness.InputError, match=message):
        harness.run(path)
    assert not Path("mlruns").exists()


def test_nets_learn_the_classes_of_a_users_task(recordings):
    trial = 'learner = ["transformer", "unet"]\nsteps = 60\nsettings.blocks = 1\nsettings.batch_size = 8'
    result = harness.run(experiment(trial, top='task = "mine:POSTURE"\ndata = "."\nfolds = 2'))
    assert [entry.score < 0.15 for entry in result.leaderboard] == [True] * 3
