"""Streams, intervals, coarser steps, series from Parquet, and the transforms that go with them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import cli, sequences

import harness
from harness.data import motion
from harness.data.alignment import STATISTICS, coverage, summarise
from harness.data.table import read_table
from harness.experiment.inputs import read_own
from harness.experiment.schema import ExperimentFile
from harness.features.formulas import parse
from harness.features.sets import Context, FeatureSet

pytestmark = pytest.mark.usefixtures("without_mlflow")


@pytest.mark.parametrize("seed", range(5))
def test_statistics_of_whole_and_half_windows_are_those_of_pandas(seed):
    random = np.random.default_rng(seed)
    time = np.sort(np.concatenate([random.uniform(-1, 12, 60), random.uniform(3, 3.2, 200)]))
    values = np.where(random.random(len(time)) < 0.2, np.nan, 1e3 + random.normal(size=len(time)))
    found = summarise(time, {"x": values}, np.arange(10.0), 1, STATISTICS, (1, 2))
    for suffix, low, high in (("", 0, 1), ("_1of2", 0, 0.5), ("_2of2", 0.5, 1)):
        inside = (time % 1 >= low) & (time % 1 < high)
        grouped = pd.Series(values[inside]).groupby(np.floor(time[inside]))
        for statistic in STATISTICS:
            expected = grouped.std(ddof=0) if statistic == "std" else grouped.agg(statistic)
            np.testing.assert_allclose(found[f"x_{statistic}{suffix}"], expected.reindex(np.arange(10.0)), atol=1e-4)


def test_a_sample_on_a_border_belongs_to_the_window_that_opens_there():
    time = np.round(np.arange(100) * 0.1, 1)
    np.testing.assert_array_equal(summarise(time, {"x": np.arange(100)}, time, 0.1, ["mean"])["x_mean"], np.arange(100))


@pytest.mark.parametrize("seed", range(5))
def test_overlapping_intervals_count_once(seed):
    random = np.random.default_rng(seed)
    begins = random.integers(-10, 100, 8)
    ends, ticks = begins + random.integers(0, 25, 8), np.arange(100)
    on = ((ticks >= begins[:, None]) & (ticks < ends[:, None])).any(axis=0)
    found = coverage({"a": (begins / 10, ends / 10), "b": (np.empty(0), np.empty(0))}, np.arange(10.0), 1, (1, 2))
    np.testing.assert_allclose(found["a"], on.reshape(10, 10).mean(axis=1), atol=1e-6)
    np.testing.assert_allclose(found["a_2of2"], on.reshape(10, 10)[:, 5:].mean(axis=1), atol=1e-6)
    assert not found["b"].any()


def test_motion_on_a_circle_never_reads_across_a_window():
    time = np.arange(200) / 100
    place, waited = 3 * np.column_stack([np.cos(2 * time), np.sin(2 * time)]), motion.elapsed(time, np.floor(time))
    assert np.flatnonzero(np.isnan(waited)).tolist() == [0, 100]
    velocity = motion.rate(place, waited)
    measured = motion.size(velocity), motion.size(motion.rate(velocity, waited)), motion.rotation(place, waited)
    np.testing.assert_allclose(np.nanmean(measured, axis=1), [6, 12, 2], rtol=1e-3)


NAN = np.nan


@pytest.mark.parametrize(
    ("formula", "expected", "sees_future"),
    [
        ("neighbour(x, 1)", [NAN, 1, NAN, 1, NAN, -1], False),
        ("repeated(x, 20)", [0, 0, 1, 0, 0, 0], False),
        ("repeated(x, -20)", [1, 0, 0, 0, 0, 0], True),
        ("mean_around(x, 1)", [1, 1, 2, 2, -1.5, -1.5], True),
        ("mean_ahead(x, 2)", [1, 1, 2, 3, -1.5, -2], True),
        ("polarity(x) * x", [1, NAN, 1, 3, 1, 2], True),
        ("until(1 - missing(x))", [0, 0, 10, 0, 10, 0], True),
        ("fill(x, 9)", [1, 9, 1, 3, -1, -2], False),
    ],
)
def test_transforms_stay_within_their_sequence(formula, expected, sees_future):
    data = sequences([4, 2], t=np.array([0.0, 10, 20, 30, 0, 10]), x=np.array([1, NAN, 1, 3, -1, -2]))
    np.testing.assert_array_equal(FeatureSet("f", {"f": formula}).matrix(data, "t", Context())[:, 0], expected)
    assert parse(formula, ["t", "x"]).sees_future == sees_future


@pytest.mark.parametrize(
    "stamps",
    [
        ["2018-08-14T15:30:00-0400", "2018-11-04T00:45:00-0500"],
        ["2018-08-14 15:30:00+05:30", "2018-11-04 00:45:00Z"],
        ["14.08.2018 3:30 PM", "04.11.2018 12:45 AM"],
        ["15:30", "00:45"],
        pd.to_datetime(["2018-08-14 15:30", "2018-11-04 00:45"]).tz_localize("America/New_York"),
    ],
)
def test_the_time_of_day_is_what_the_clock_showed(stamps):
    assert read_table(pd.DataFrame({"at": stamps}), ["at"]).hours("at", np.arange(2)).tolist() == [15.5, 0.75]


STREAMS = """
train = "train.csv"
test = "test.csv"
sequence = "run"
time = "t"
target = "y"
folds = 2
[streams.wrist]
train = "wrist.csv"
test = "wrist.csv"
[streams.doors]
train = "doors.csv"
test = "doors.csv"
start = "from"
end = "to"
state = "door"
[[trials]]
learner = "linear"
features = "raw"
steps = 100
settings.penalty = 1e-6
"""


def test_streams_at_their_own_rates_are_inputs_of_any_table_and_of_its_model(home):
    random = np.random.default_rng(0)
    wrist = pd.DataFrame({"run": np.repeat(range(8), 600), "t": np.tile(np.arange(600) / 20, 8)})
    wrist = wrist.assign(x=random.normal(size=len(wrist)))
    doors = pd.DataFrame({"run": range(8), "from": 3 + np.arange(8), "to": 15.5, "door": "front"})
    table = wrist.groupby(["run", wrist.t.astype(int)]).x.max().reset_index()
    table = table.assign(y=table.x + 2 * (table.t >= 3 + table.run) * (15.5 - table.t).clip(0, 1)).drop(columns="x")
    wrist.sample(frac=1, random_state=0).to_csv("wrist.csv", index=False)
    doors.to_csv("doors.csv", index=False)
    table[table.run < 6].to_csv("train.csv", index=False)
    table[table.run >= 6].to_csv("test.csv", index=False)
    Path("mine.toml").write_text(STREAMS)
    result = harness.run("mine.toml")
    assert result.test_score.score < 0.05

    harness.export(model="model")
    streams = {"wrist": wrist, "doors": "doors.csv"}
    np.testing.assert_allclose(harness.predict("model", "test.csv", streams=streams).y, result.predictions.y, atol=1e-5)
    refusal = cli("predict", "model", "test.csv", "--out", "out.csv", "--stream", "wrist=wrist.csv", expect=2)
    assert "--stream doors=FILE" in refusal.stderr
    with pytest.warns(harness.InputWarning) as warned:
        harness.predict("model", "test.csv", streams=streams | {"wrist": wrist.assign(t=wrist.t + 1000)})
    assert "has nothing at the times of 2 of the 2 sequences" in str(warned[-1].message)
    assert result.stack.sees_future  # a step's window reaches past its time
    with pytest.warns(harness.InputWarning) as warned:
        harness.predict("model", "test.csv", streams=streams | {"doors": doors.assign(door="Front")})
    assert "such as 'Front'" in str(warned[0].message)


@pytest.mark.parametrize("origin", [0, 1.7e9])
def test_a_causal_stream_ends_at_its_step_and_takes_only_measurements(origin):
    table = pd.DataFrame(
        {"run": np.repeat([1, 2], 20), "t": origin + np.tile(np.arange(20) / 10, 2), "y": np.arange(40.0)}
    )
    stream = table.assign(x=table.y, room=table.y, **{"Unnamed: 0": range(40)})
    roles = {"sequence": "run", "time": "t", "target": "y", "causal": True, "training_only": "room"}
    file = ExperimentFile.model_validate(
        roles | {"streams": {"s": {"train": stream, "statistics": ["max"], "parts": [1]}}}
    )
    dataset = read_own(table.assign(room=table.y), None, file, None).dataset
    assert dataset.problem.columns.signals == ("s_x_max",)
    np.testing.assert_array_equal(dataset.train.inputs["s_x_max"], np.arange(40))
