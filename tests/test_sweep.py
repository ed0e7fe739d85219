"""Budgets, misbehaving learners, and what a larger budget or a change does."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from support import by_learner, experiment, job_files, trees, wait_for

import harness
from harness.sweep.store import Store

pytestmark = pytest.mark.usefixtures("without_mlflow")


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != "zombie"
    except psutil.NoSuchProcess:
        return False


def test_misbehaving_learners_are_stopped_and_recorded_and_the_sweep_goes_on(home, breaths):
    expected = {
        "Hangs": ("timed_out", "allowed 1.0 s"),
        "HangsInPredict": ("timed_out", "allowed 1.0 s"),
        "Raises": ("failed", "RuntimeError: the gradient is on fire"),
        "Segfaults": ("failed", "Segmentation fault"),
        "Vanishes": ("failed", "before it had finished"),
        "EatsMemory": ("out_of_memory", "the cap is 400 MB"),
        "PredictsNan": ("failed", "not finite"),
    }
    stubs = [f'learner = "mine:{name}"\nseconds = {3 if "Hangs" in name else 20}' for name in expected]
    result = harness.run(experiment(*stubs, trees()), data=breaths, memory="400MB", submission="out.csv")

    entries = by_learner()
    for name, (status, reason) in expected.items():
        entry = entries[f"mine:{name}"]
        assert (entry.status, entry.score) == (status, None)
        assert reason in entry.reason
    assert entries["mine:EatsMemory"].peak_memory > 400e6
    assert result.stack.members == [entries["lightgbm"].trial]
    assert pd.read_csv("out.csv").pressure.notna().all()
    grandchildren = [int(path.name.split("-")[1]) for path in home.glob("hanging-*")]
    assert grandchildren
    wait_for(lambda: not any(map(is_alive, grandchildren)), 5)


def test_hanging_features_are_stopped_too(home, breaths):
    path = experiment('learner = "constant"\nfeatures = ["raw", "mine:hanging_features"]')
    harness.run(path, data=breaths, budget=20)
    statuses = {entry.features: entry.status for entry in harness.leaderboard()}
    assert (statuses["raw"], statuses["mine:hanging_features"]) == ("finished", "timed_out")


def test_a_sweep_of_failures_says_why_and_writes_nothing(home, breaths):
    with pytest.raises(harness.HarnessError, match="on fire"):
        harness.run(experiment('learner = "mine:Raises"'), data=breaths, submission="out.csv")
    assert not Path("out.csv").exists()


def test_fit_never_sees_held_out_labels_and_all_learners_share_folds(home, breaths):
    spies = [f'learner = "mine:Spy"\nsettings.note = {note}' for note in (1, 2)]
    harness.run(experiment(*spies), data=breaths, cores=1)
    harness.export(oof="oof.csv")
    train = pd.read_csv(breaths / "train.csv")
    fold_of = pd.read_csv("oof.csv").groupby("breath_id").fold.first()
    jobs = list(home.glob("mlruns/trials/*/fold-*"))
    assert len(jobs) == 6
    for job in jobs:
        seen = np.load(job / "artifacts/seen.npz")
        allowed = train.pressure[train.breath_id.map(fold_of) != int(job.name[-1])]
        np.testing.assert_allclose(seen["target"][:, 0], allowed)
        assert seen["threads"] == 1


def test_a_larger_budget_adds_folds_and_then_trials(home, breaths):
    path = experiment('learner = "mine:UsesItsTime"')
    harness.run(path, data=breaths, budget=9, cores=1)
    short, before = by_learner()["mine:UsesItsTime"], job_files(home)
    assert short.folds < 3

    result = harness.run(path, data=breaths, budget=9, cores=1)
    assert job_files(home) == before

    larger = harness.run(path, data=breaths, budget=36, cores=1)
    trials = [entry for entry in larger.leaderboard if entry.learner != "stack"]
    assert larger.sweep == result.sweep
    assert short.trial in [entry.trial for entry in trials]
    assert [(entry.status, entry.folds) for entry in trials] == [("finished", 3)] * 2
    assert before.items() < job_files(home).items()


def test_a_larger_budget_goes_to_longer_fits_before_more_folds_if_the_trial_asks(home, breaths):
    path = experiment('learner = "mine:UsesItsTime"\nfold_seconds = 100')
    harness.run(path, data=breaths, budget=6, cores=1)
    larger = harness.run(path, data=breaths, budget=14, cores=1)
    assert [entry.folds for entry in larger.leaderboard] == [1, 1, 1]


def test_a_failure_in_an_added_fold_does_not_lose_the_model(home, breaths):
    path = experiment('learner = "mine:FailsInLastFold"', 'learner = "constant"')
    short = harness.run(path, data=breaths, budget=10, cores=1)
    larger = harness.run(path, data=breaths, budget=22, cores=1)
    assert "FailsInLastFold" in short.stack.members[0]
    assert larger.stack.scores.overall <= short.stack.scores.overall


def test_time_that_a_failed_trial_leaves_goes_to_the_missing_folds(home, breaths):
    harness.run(
        experiment('learner = "mine:NeedsLongAndRaises"', 'learner = "constant"'), data=breaths, budget=30, cores=1
    )
    assert (by_learner()["constant"].status, by_learner()["constant"].folds) == ("finished", 3)


def test_a_smaller_budget_in_between_does_not_end_a_sweep(home, breaths):
    path = experiment(trees(), 'learner = "mine:FillsDisk"')
    Path("disk-is-full").touch()
    with pytest.raises(harness.HarnessError, match="full"):
        harness.run(path, data=breaths, cores=1)
    Path("disk-is-full").unlink()
    for budget, status in ((1, "pending"), (120, "finished")):
        harness.run(path, data=breaths, cores=1, budget=budget)
        assert by_learner()["mine:FillsDisk"].status == status


def test_a_trial_that_lost_time_is_marked_and_never_passes_for_a_full_one(home, breaths):
    path = experiment('learner = "constant"\nseconds = 30')
    first = harness.run(path, data=breaths).stack.members[0]
    stored = home / f"mlruns/trials/{first}/fold-1/result.json"
    stored.write_text(json.dumps(json.loads(stored.read_text()) | {"allowed_seconds": 2.0}))
    assert by_learner()["constant"].reason == "A fold got 2.0 s of the 10 s planned."
    assert harness.run(shutil.copy(path, "other.toml"), data=breaths).stack.members != [first]


def test_a_trial_that_could_not_be_prepared_gets_its_share_of_added_budget(home, breaths):
    path = experiment('learner = "constant"\nfeatures = ["raw", "mine:slow_while_held"]')
    Path("hold").touch()
    harness.run(path, data=breaths, budget=10)
    Path("hold").unlink()
    entries = harness.run(path, data=breaths, budget=30).leaderboard
    assert [entry.status for entry in entries if entry.features == "mine:slow_while_held"] == ["finished"]


def test_a_budget_that_was_too_small_can_be_raised(home, breaths):
    with pytest.raises(harness.InputError, match="larger --budget"):
        harness.run(experiment(trees()), data=breaths, budget=0.5, submission="out.csv")
    assert not Path("out.csv").exists()
    harness.run(experiment(trees()), data=breaths, submission="out.csv")
    assert by_learner()["lightgbm"].folds == 3


def test_changed_data_settings_or_code_never_reuse_a_result(home, breaths):
    shutil.copytree(breaths, "data")

    def trial(note=0, **options):
        harness.run(experiment(f'learner = "mine:Spy"\nsteps = 1\nsettings.note = {note}'), data="data", **options)
        return by_learner()["mine:Spy"].trial

    trials = [trial(), trial(note=1), trial(seed=1)]
    assert trial() == trials[0]
    with Path("mine.py").open("a") as file:
        file.write("\nSpy.predict = lambda self, data, model: np.full((data.scored.sum(), 1), 99.0)\n")
    trials.append(trial())
    assert by_learner()["mine:Spy"].score > 40
    train = pd.read_csv("data/train.csv")
    train.loc[5, "u_in"] += 1e-9
    train.to_csv("data/train.csv", index=False)
    assert len({*trials, trial()}) == 5


def test_features_are_built_once_for_all_sweeps(home, breaths):
    harness.run(experiment(trees(5)), data=breaths)
    built = {path: path.stat().st_mtime_ns for path in home.glob("mlruns/features/*/*.npy")}
    harness.run(experiment(trees(6)), data=breaths, folds=2)
    assert len(built) == 1
    assert {path: path.stat().st_mtime_ns for path in home.glob("mlruns/features/*/*.npy")} == built


def test_a_full_disk_stops_the_sweep_and_loses_nothing(home, breaths):
    path = experiment(trees(), 'learner = "mine:FillsDisk"')
    Path("disk-is-full").touch()
    with pytest.raises(harness.HarnessError, match=r"mlruns.* is full"):
        harness.run(path, data=breaths, cores=1)
    assert {name: entry.status for name, entry in by_learner().items()} == {
        "lightgbm": "finished",
        "mine:FillsDisk": "pending",
    }
    before = job_files(home)
    Path("disk-is-full").unlink()
    harness.run(path, data=breaths, cores=1)
    assert by_learner()["mine:FillsDisk"].status == "finished"
    assert before.items() < job_files(home).items()


def test_a_higher_memory_cap_retries_what_outgrew_the_old_one(home, breaths):
    path = experiment('learner = ["mine:EatsMemory", "constant"]')
    for memory, status in (("400MB", "out_of_memory"), ("3GB", "finished")):
        harness.run(path, data=breaths, memory=memory, folds=2, cores=1)
        assert by_learner()["mine:EatsMemory"].status == status


def test_a_second_sweep_in_a_busy_home_is_refused(home, breaths):
    with Store(home).writing(), pytest.raises(harness.HarnessError, match="Another command"):
        harness.run(experiment(trees()), data=breaths)


def test_a_dry_run_shows_the_plan_and_stores_nothing(home, breaths, capsys):
    assert harness.run("ventilator-compare", data=breaths, dry_run=True) is None
    assert "lightgbm per R, C on physical" in capsys.readouterr().out
    assert not Path("mlruns").exists()
