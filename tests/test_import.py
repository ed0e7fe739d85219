import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import by_learner, cli, experiment, trees

import harness

pytestmark = pytest.mark.usefixtures("without_mlflow")
CONSTANT = 'learner = "constant"\nsteps = 1'


@pytest.fixture(scope="module")
def elsewhere(tmp_path_factory, breaths):
    """A home with trees in it, their exports, and a home with only a constant."""
    folder = tmp_path_factory.mktemp("elsewhere")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        harness.run(experiment(trees(60), name="night"), data=breaths, home="night", quiet=True)
        harness.export(submission="test.csv", oof="oof.csv", home="night", quiet=True)
        harness.run(experiment(CONSTANT), data=breaths, home="day", quiet=True)
    return folder


@pytest.fixture
def day(home, elsewhere):
    shutil.copytree(elsewhere / "day" / "mlruns", "mlruns")
    return pd.read_csv(elsewhere / "oof.csv"), pd.read_csv(elsewhere / "test.csv")


def test_another_homes_trials_are_stacked_exported_and_kept_when_the_sweep_runs_again(day, elsewhere, breaths):
    shutil.copytree(elsewhere / "night", "download")
    for _ in range(2):
        (done,) = harness.import_trials("download", quiet=True)
    shutil.rmtree("download")
    assert [entry.learner for entry in harness.leaderboard(quiet=True)] == ["lightgbm", "constant"]
    assert by_learner()["lightgbm"].score == by_learner(home=elsewhere / "night")["lightgbm"].score
    made = harness.run(experiment(CONSTANT), data=breaths, submission="out.csv", quiet=True).stack
    assert done.trials[0] in made.members
    harness.export(model="model", quiet=True)
    predicted = harness.predict("model", breaths / "test.csv", quiet=True).pressure
    np.testing.assert_allclose(predicted.dropna(), pd.read_csv("out.csv").pressure[predicted.notna()])

    harness.import_trials(undo=done.sweep)
    assert by_learner().keys() == {"stack", "constant"}
    assert "lightgbm" in by_learner(sweeps=[done.sweep])


def test_an_empty_home_takes_the_data_too(home, elsewhere):
    harness.import_trials(elsewhere / "night" / "mlruns", quiet=True)
    harness.export(submission="out.csv", quiet=True)
    assert Path("out.csv").read_bytes() == (elsewhere / "test.csv").read_bytes()


def test_a_home_with_other_folds_other_ids_or_damage_is_refused(day, elsewhere, breaths):
    harness.simulate("ventilator", train=100, test=20, out="fewer")
    for options, fault in (({"data": breaths, "folds": 2}, "other folds"), ({"data": "fewer"}, "other training ids")):
        harness.run(experiment(CONSTANT), home="other", quiet=True, **options)
        with pytest.raises(harness.InputError, match=fault):
            harness.import_trials("other")
    shutil.copytree(elsewhere / "night", "download")
    (cut := next(Path("download").glob("mlruns/trials/*/fold-2/test.npy"))).write_bytes(cut.read_bytes()[:200])
    with pytest.raises(harness.InputError, match=r"test\.npy is missing or damaged"):
        harness.import_trials("download")
    shutil.rmtree("download/mlruns/datasets")
    with pytest.raises(harness.InputError, match="incomplete or damaged"):
        harness.import_trials("download")
    assert len(list(Path("mlruns/trials").iterdir())) == 1


def test_a_later_import_adds_to_an_earlier_one(home, breaths):
    ran = harness.run(experiment(CONSTANT, 'learner = "random"'), data=breaths, home="night", quiet=True)
    for name in ("constant", "random"):
        harness.import_trials("night", trials=[name], quiet=True)
    assert {entry.trial for entry in harness.leaderboard(quiet=True)} == set(ran.stack.available)


def test_another_model_under_a_known_id_is_kept_beside_it_and_named_if_it_cannot_be_reproduced(day, elsewhere):
    shutil.copytree(elsewhere / "day", "other")
    record = next(Path("other").glob("mlruns/sweeps/*/sweep.json"))
    record.write_text(json.dumps(json.loads(record.read_text()) | {"code": "older"}))
    (same,) = harness.import_trials("other", quiet=True)
    harness.export(model="model", trial=same.trials[0], quiet=True)

    for path in Path("other").glob("mlruns/trials/*/fold-*/test.npy"):
        np.save(path, np.load(path) + 1)
    (other,) = harness.import_trials("other", quiet=True)
    assert len(set(other.trials)) == 2
    with pytest.raises(harness.InputError, match=f"{other.trials[1]} was fitted by another version"):
        harness.export(model="model", trial=other.trials[1], quiet=True)


def test_files_in_any_order_with_their_own_names_score_as_the_trial_did(day, elsewhere, breaths):
    oof, test = (table.sample(frac=1, random_state=0) for table in day)
    oof.assign(guess=oof.pressure, pressure=0, part=oof.pop("fold").map("cab".__getitem__)).to_csv("a.csv", index=False)
    test.to_parquet("b.parquet")
    cli(
        "import", "--oof", "a.csv", "--test", "b.parquet", "--column", "guess", "--fold-column", "part", "--name", "net"
    )
    entry = by_learner()["imported"]
    assert (entry.features, entry.score) == (
        "net",
        pytest.approx(by_learner(home=elsewhere / "night")["lightgbm"].score),
    )
    harness.export(submission="out.csv", trial=entry.trial, quiet=True)
    np.testing.assert_allclose(pd.read_csv("out.csv").pressure, day[1].pressure)
    assert entry.trial in harness.stack(quiet=True).members
    assert "imported" in harness.report(quiet=True).read_text()
    with pytest.raises(harness.InputError, match=f"{entry.trial} was imported as predictions alone.*--exclude"):
        harness.export(model="model", quiet=True)
    assert not Path("model").exists()
    harness.stack(exclude=[entry.trial], quiet=True)
    harness.export(model="model", quiet=True)
    assert json.loads(Path("model/model.json").read_text())["members"][0]["trial"].startswith("constant")


def test_files_with_only_the_first_folds_are_ranked_on_those_if_that_is_accepted(day):
    oof, test = day
    with pytest.raises(harness.InputError, match=r"2 of the 3 folds.*--fewer-folds"):
        harness.import_trials(oof=oof[oof.fold < 2], test=test)
    harness.import_trials(oof=oof[oof.fold < 2], test=test, fewer_folds=True, quiet=True)
    assert {entry.folds for entry in harness.leaderboard(quiet=True)} == {2}


def with_truth(oof, breaths):
    return oof.drop(columns="pressure").merge(pd.read_csv(breaths / "train.csv")[["id", "pressure"]])


@pytest.mark.parametrize(
    ("spoil", "fault"),
    [
        (lambda oof, test, _: (oof.assign(fold=oof.breath_id % 3), test), "its folds are not this home's"),
        (lambda oof, test, _: (oof.assign(fold=oof.fold.clip(upper=1)), test), "its folds are not this home's"),
        (lambda oof, test, _: (oof.drop(columns="fold"), test), "no column 'fold'"),
        (lambda oof, test, _: (oof[1:], test), "no prediction for 1 of the .* such as id 1"),
        (lambda oof, test, _: (oof[oof.fold > 0], test), "scored rows of fold 0"),
        (lambda oof, test, _: (oof[oof.fold != 1], test), "scored rows of fold 1"),
        (lambda oof, test, _: (oof.assign(id=oof.id - 1), test), "0 is not in the training data"),
        (lambda oof, test, _: (pd.concat([oof, oof[:1]]), test), "occurs more than once"),
        (lambda oof, test, breaths: (with_truth(oof, breaths), test), "holds the true values"),
        (lambda oof, test, _: (oof, test.assign(pressure=test.pressure.shift())), "no prediction for 1 of"),
        (lambda oof, test, _: (oof, oof), "is not in the test data"),
        (lambda oof, test, _: (oof, None), "its predictions are needed too"),
    ],
)
def test_files_that_do_not_match_are_refused_and_leave_nothing(day, breaths, spoil, fault):
    oof, test = spoil(*day, breaths)
    with pytest.raises(harness.InputError, match=fault):
        harness.import_trials(oof=oof, test=test)
    assert len(list(Path("mlruns/trials").iterdir())) == 1


def test_classes_without_ids_are_matched_by_sequence_and_time(recordings):
    table = recordings.assign(posture=np.where(recordings.sit, "sit", "stand"))[["run", "t", "x", "posture"]]
    table[table.run < 32].to_csv("train.csv", index=False)
    table[table.run >= 32].to_csv("test.csv", index=False)
    top = 'train = "train.csv"\ntest = "test.csv"\nsequence = "run"\ntime = "t"\ntarget = "posture"\nfolds = 2'
    result = harness.run(experiment('learner = "linear"\nsteps = 5', top=top), quiet=True)
    oof, test = result.out_of_fold[::-1], result.predictions[::-1]
    with pytest.raises(harness.InputError, match="not probabilities"):
        harness.import_trials(oof=oof.assign(**{oof.columns[-1]: 2.0}), test=test)
    harness.import_trials(oof=oof, test=test, quiet=True)
    assert by_learner()["imported"].score == pytest.approx(by_learner()["linear"].score, rel=1e-5)
