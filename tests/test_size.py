"""What large data sets off, with the thresholds lowered to meet small data."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import cli, experiment, job_files, sequences, trees

import harness
from harness import display
from harness.data import mapped
from harness.data.sequences import Sequences
from harness.features import sets
from harness.features.sets import Context, FeatureSet
from harness.learners import recipe

pytestmark = pytest.mark.usefixtures("without_mlflow")
CONSTANT = 'learner = "constant"\nsteps = 1\nfeatures = '
FORMULAS = [
    *("x", "x + y - 2", "x * y / t", "lag(x, 2)", "lag(x, -3)", "diff(x + y, 1)", "neighbour(y, 900)", "dt()"),
    *("cumsum(x * t)", "seq_max(x) - x", "x - seq_mean(x)", "lag(sqrt(x), 1)", "smooth(diff(y, -1), 2)", "x * 1e300"),
]


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.lists(st.sampled_from([1, 2, 3, 80, 700, 1500]), min_size=1, max_size=8), st.integers(1, 3))
def test_fused_features_in_threads_equal_plain_ones(lengths, threads):
    x, y = np.random.default_rng(len(lengths)).normal(size=(2, sum(lengths)))
    data = sequences(lengths, t=np.arange(len(x)) ** 1.1, x=np.where(y > 1, np.nan, x), y=y)
    features = FeatureSet("all", {text: text for text in FORMULAS})
    plain = features.matrix(data, "t", Context())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sets, "FUSED_ROWS", 0)
        patch.setattr(sets, "CHUNK_ROWS", 1800)
        np.testing.assert_array_equal(features.matrix(data, "t", Context(threads=threads)), plain)


@pytest.mark.parametrize("columns", [slice(None), slice(-2, None), np.array([3, 0])])
def test_rows_are_gathered_from_a_large_file_in_any_order(tmp_path, monkeypatch, columns):
    random = np.random.default_rng(0)
    np.save(tmp_path / "matrix.npy", matrix := random.random((5000, 5), dtype=np.float32))
    monkeypatch.setattr(mapped, "BLOCK_BYTES", 4096)
    for rows in (np.arange(0), np.arange(700, 5000, 3), random.integers(5000, size=900)):
        found = mapped.gathered(mapped.map_array(tmp_path / "matrix.npy"), rows, columns)
        np.testing.assert_array_equal(found, matrix[rows][:, columns])


def test_wide_data_keeps_few_files_open(tmp_path):
    inputs = {f"x{n}": np.full(5, n, dtype=("float32", "float64")[n % 2]) for n in range(300)}
    replace(sequences([2, 3], **inputs), ids=pa.array(list("abcde"))).save(tmp_path / "wide")
    before, loaded = psutil.Process().num_fds(), Sequences.load(tmp_path / "wide")
    assert psutil.Process().num_fds() - before < 20
    assert [(name, x.dtype, x[4]) for name, x in loaded.inputs.items()] == [
        (name, x.dtype, x[4]) for name, x in inputs.items()
    ]


def test_a_model_predicts_the_same_a_part_at_a_time(home, breaths, monkeypatch):
    harness.run(experiment(trees(features="physical+recovery")), data=breaths, quiet=True)
    harness.export(model="model", quiet=True)
    whole = harness.predict("model", breaths / "test.csv", quiet=True)
    monkeypatch.setattr(recipe, "PREDICTED_CELLS", 15_000)
    monkeypatch.setattr("harness.stacking.model.PART_CELLS", 40_000)
    pd.testing.assert_frame_equal(harness.predict("model", breaths / "test.csv", quiet=True), whole)


def test_a_trial_that_outgrows_its_prediction_is_repeated_on_whole_sequences_and_says_so(home, breaths, monkeypatch):
    monkeypatch.setattr("harness.sweep.costs.FEWEST_ROWS", 100)
    harness.run(experiment('learner = "mine:OutgrowsItsPrediction"\nsteps = 1'), data=breaths, quiet=True)
    entries = [entry for entry in harness.leaderboard(quiet=True) if entry.learner != "stack"]
    assert [(entry.status, entry.sample) for entry in entries] == [("finished", 0.5), ("out_of_memory", 1)]
    assert "(50% sample)" in display.leaderboard(entries)
    seen = np.load(home / "mlruns/trials" / entries[0].trial / "fold-0/artifacts/seen.npz")
    assert (len(seen["groups"]), len(seen["target"])) == (40, 40 * 80)
    harness.export(oof="oof.csv", quiet=True)
    assert pd.read_csv("oof.csv").breath_id.nunique() == 120  # all are scored, as for any other trial


def test_a_memory_cap_is_kept_by_a_sample_that_is_planned_beforehand(home, breaths, monkeypatch, capsys):
    for name, value in {"FEWEST_CELLS": 100, "PREDICTED_CELLS": 100}.items():
        monkeypatch.setattr(f"harness.sweep.costs.{name}", value)
    harness.run(experiment(trees()), data=breaths, memory="201.2MB", dry_run=True)
    assert "% of the training sequences" in capsys.readouterr().out


def test_local_gpus_each_take_a_job(home, breaths, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,7")
    monkeypatch.setattr("harness.sweep.machine.usable_cores", lambda: 2)
    harness.run(experiment('learner = "mine:WaitsOnGpuNode"\nsteps = 1'), data=breaths, folds=2, quiet=True)
    logs = sorted(path.read_text().strip() for path in home.glob("mlruns/trials/*/fold-*/log.txt"))
    assert logs == ["new on GPU 4", "new on GPU 7"]


def test_the_feature_cache_drops_what_was_used_longest_ago(home, breaths):
    def widths():
        return sorted(np.load(path, mmap_mode="r").shape[1] for path in home.glob("mlruns/features/*/matrix.npy"))

    for seed, features in enumerate(("notebook", "trends", "notebook", "raw")):
        harness.run(experiment(f'{CONSTANT}"{features}"'), data=breaths, seed=seed, cache="1.9MB", quiet=True)
    assert widths() == [5, 28]
    harness.run(experiment(f'{CONSTANT}["physical", "trends"]'), data=breaths, cache="1kB", quiet=True)
    assert widths() == []
    assert [entry.status for entry in harness.leaderboard(quiet=True)] == ["finished"] * 3


def test_cleaning_leaves_what_the_stack_needs(home, breaths):
    path = experiment(trees(60), 'learner = "random"', 'learner = "mine:Zero"')
    cli("run", path, "--data", breaths)  # with MLflow
    made = harness.run(path, data=breaths, submission="before.csv", quiet=True).stack
    (spare, *_), jobs = sorted(set(made.available) - set(made.members)), job_files(home)
    harness.export(model="before", quiet=True)
    planned = harness.clean(models=True, dry_run=True)
    assert planned["feature cache"] > 1e6
    assert harness.clean() == planned | {"models in no stack": 0}
    harness.export(model="spare", trial=spare, quiet=True)
    assert "models in no stack" in cli("clean", "--models").stdout
    assert not any(harness.clean(models=True).values())
    assert len(list(home.glob("mlruns/artifacts/*/artifacts/models"))) == len(made.members)

    harness.export(model="after", quiet=True)
    assert Path("after/model.json").read_text() == Path("before/model.json").read_text()
    harness.run(path, data=breaths, submission="after.csv", quiet=True)
    assert Path("after.csv").read_bytes() == Path("before.csv").read_bytes()
    assert job_files(home) == jobs
    assert spare not in harness.stack(quiet=True).members
    with pytest.raises(harness.InputError, match=f"{spare} has had its models removed"):
        harness.export(model="spare", trial=spare, quiet=True)


@pytest.mark.parametrize("own", [False, True], ids=["task", "own tables"])
def test_large_files_are_read_once_and_again_when_they_or_their_roles_change(home, breaths, monkeypatch, own):
    monkeypatch.setattr("harness.experiment.remembering.LEAST_BYTES", 0)
    shutil.copytree(breaths, "data")
    top = 'train = "data/train.csv"\ntest = "data/test.csv"\n'
    top += 'sequence = "breath_id"\ntime = "time_step"\ntarget = "pressure"'
    path = experiment(f'{CONSTANT}"auto"', top=top if own else 'task = "ventilator"\ndata = "data"')
    first = harness.run(path, folds=2, submission="first.csv", quiet=True)
    with monkeypatch.context() as patch:
        patch.setattr("harness.data.table.read_file", None)
        assert harness.run(path, folds=2, submission="again.csv", quiet=True).sweep == first.sweep
    assert Path("again.csv").read_bytes() == Path("first.csv").read_bytes()
    assert harness.run(path, folds=3, quiet=True).leaderboard[0].folds == 3
    head, _, pressure = Path("data/train.csv").read_text().rpartition(",")
    Path("data/train.csv").write_text(f"{head},1{pressure[1:]}")  # as long as it was
    assert harness.run(path, folds=2, quiet=True).sweep != first.sweep


def test_an_edited_submission_is_written_again(home, breaths):
    harness.run(path := experiment(f'{CONSTANT}"raw"'), data=breaths, submission="out.csv", quiet=True)
    written = Path("out.csv").read_text()
    Path("out.csv").write_text(written[:-20])
    harness.run(path, data=breaths, submission="out.csv", quiet=True)
    assert Path("out.csv").read_text() == written
