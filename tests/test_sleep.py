"""The sleep task, on simulated series."""

import numpy as np
import pandas as pd
import pytest

import harness
from harness.data.series import SeriesFile
from harness.data.task import Request
from harness.features.sets import Context, FeatureSet
from harness.tasks.sleep import TASK, simulator

pytestmark = pytest.mark.usefixtures("without_mlflow")


@pytest.fixture(scope="module")
def wrists(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wrists")
    simulator.write(5, 3, 0, folder, days=(3, 4))
    return folder


def test_series_stream_one_at_a_time_and_give_what_the_whole_file_gives(wrists, tmp_path, monkeypatch):
    frame = pd.read_parquet(wrists / "test_series.parquet").sort_values(["series_id", "step"])
    frame.to_parquet(tmp_path / "grouped.parquet", row_group_size=25_000, index=False)
    frame.sample(frac=1, random_state=0).to_parquet(tmp_path / "shuffled.parquet", index=False)
    monkeypatch.setattr("harness.data.task.PART_ROWS", 1)
    monkeypatch.setattr("harness.data.series.BATCH_ROWS", 7_000)
    for name, sizes in (("grouped", [1, 1, 1]), ("shuffled", [3])):
        assert [len(part.data) for part in TASK.parts(tmp_path / f"{name}.parquet", Request(False))] == sizes
    streamed, whole = (TASK.read(tmp_path / f"{name}.parquet", labelled=False).data for name in ("grouped", "shuffled"))
    assert streamed.ids == whole.ids
    for name, values in whole.inputs.items():
        np.testing.assert_array_equal(streamed.inputs[name], values)
    expected = frame.anglez.abs().groupby([frame.series_id, frame.step // 6]).std(ddof=0)
    np.testing.assert_allclose(whole.inputs["anglez_abs_std"], expected, atol=1e-4)

    opened = []
    monkeypatch.setattr(
        SeriesFile,
        "tables",
        lambda self, chosen, _, own=SeriesFile.tables: opened.extend(chosen) or own(self, chosen, ()),
    )
    assert len(TASK.read(tmp_path / "grouped.parquet", labelled=False, sample=2).data) == len(opened) == 2


def test_noise_is_a_value_repeated_on_the_day_before_or_after(wrists):
    frame = pd.read_parquet(wrists / "test_series.parquet")[:51_840]
    frame["anglez"] = np.random.default_rng(0).normal(size=len(frame))
    frame.loc[17_880:18_479, "anglez"] = frame.anglez[600:1200].to_numpy()
    matrix = FeatureSet("noise", TASK.feature_sets["noise"]).matrix(
        TASK.read(frame, labelled=False).data, "step", Context()
    )
    assert np.flatnonzero(matrix[:, 0]).tolist() == list(range(2980, 3080))
    assert np.flatnonzero(matrix[:, 1]).tolist() == list(range(100, 200))


def test_the_bundled_experiment_finds_sleep_and_its_model_streams_the_same_events(wrists, home, monkeypatch):
    result = harness.run("sleep", data=wrists, budget=26, folds=2, submission="out.csv")
    assert {entry.learner for entry in result.leaderboard if entry.score} == {"gru", "unet", "lightgbm", "stack"}
    submission = pd.read_csv("out.csv", dtype={"series_id": str})
    assert list(submission) == list(pd.read_csv(wrists / "sample_submission.csv"))
    assert harness.score("out.csv", wrists / "answers.csv").score > 0.6
    harness.export(model="model")
    monkeypatch.setattr("harness.data.task.PART_ROWS", 1)
    harness.predict("model", wrists / "test_series.parquet", out="streamed.csv")
    streamed = pd.read_csv("streamed.csv", dtype={"series_id": str})
    assert streamed.row_id.tolist() == list(range(len(streamed)))
    sure, also = (
        each[each.score > 0.02].drop(columns="row_id").reset_index(drop=True) for each in (submission, streamed)
    )
    pd.testing.assert_frame_equal(sure, also, atol=1e-3)


def test_a_test_file_too_large_for_a_sweep_is_left_to_predict(wrists, home, monkeypatch):
    monkeypatch.setattr("harness.experiment.inputs.MOST_TEST_SAMPLES", 1000)
    with pytest.raises(harness.InputError, match="harness predict"):
        harness.run("sleep", data=wrists, submission="out.csv")


def test_missing_files_are_named(home):
    with pytest.raises(harness.InputError, match=r"train_series.parquet: no such file.*train_events.csv.*kaggle"):
        harness.run("sleep")
