"""Events as a target: the metric, labels, peaks, folds by night, and a user's own events."""

import json
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fitting import build, fit
from support import example, sequences

import harness
from harness.data.schema import Columns, Events, Problem
from harness.events.peaks import peaks
from harness.events.precision import EventList, average_precision
from harness.experiment.inputs import read_own
from harness.experiment.loading import load_experiment
from harness.judging import judge
from harness.learners.base import Examples
from harness.learners.time_of_day import TimeOfDay
from harness.metrics import EVENT_AP

pytestmark = pytest.mark.usefixtures("without_mlflow")


def one_by_one(truth, found, tolerance):
    """The metric as its definition reads, for one kind of event."""
    free, hits = sorted(zip(truth.sequence, truth.time, strict=True)), np.zeros(len(found))
    for guess in np.argsort(-found.score, kind="stable"):
        near = [(abs(time - found.time[guess]), (own, time)) for own, time in free if own == found.sequence[guess]]
        if near and min(near)[0] < tolerance:
            free.remove(min(near)[1])
            hits[guess] = 1
    return sum(hits[found.score >= s].mean() * hits[found.score == s].sum() for s in set(found.score)) / len(truth)


@pytest.mark.parametrize("seed", range(30))
def test_average_precision_is_that_of_matching_one_guess_at_a_time(seed):
    random = np.random.default_rng(seed)
    truth, found = (
        EventList(
            random.integers(3, size=n),
            np.zeros(n),
            1.0 * random.integers(40, size=n),
            random.integers(6, size=n),
            np.arange(n),
        )
        for n in (random.integers(1, 15), random.integers(0, 30))
    )
    expected = np.mean([one_by_one(truth, found, tolerance) for tolerance in (1, 3, 10)])
    assert average_precision(truth, found, (1, 3, 10)) == pytest.approx(expected, abs=1e-12)


@pytest.mark.filterwarnings("ignore:.*all theirs are missed")
def test_the_official_scorers_cases(home):
    if not (folder := os.environ.get("SLEEP_DATA")):
        pytest.skip("set SLEEP_DATA to a folder with event_ap_cases.json")
    for case in json.loads(Path(folder, "event_ap_cases.json").read_text())["cases"]:
        score = harness.score(pd.DataFrame(case["submission"]), pd.DataFrame(case["solution"]), task="sleep").score
        assert score == pytest.approx(case["expected_score"], abs=1e-12), case["name"]


def test_peaks_keep_their_distance_and_their_sequence():
    columns = Columns(None, "run", "t", (), ("event",), events=Events(("on",), (1, 4), widen=(0, 0), fade=0))
    problem, data = Problem(columns, "events", (1, 1), None, None, interval=1), sequences([30, 5], t=np.arange(35.0))
    chances = np.zeros((35, 2))
    chances[[5, 10, 29, 30], 0] = 0.3, 0.6, 0.9, 0.2
    near, far = peaks(problem, data, np.arange(35), chances, [2, 8])
    assert (near.row.tolist(), far.row.tolist()) == ([5, 10, 29, 30], [10, 29, 30])
    np.testing.assert_allclose(far.score, [0.6, 0.9, 0.2])


TOML = example("events.md", "toml").replace(".parquet", ".csv")
TRIALS = """
[[trials]]
learner = "lightgbm"
features = "auto"
time_of_day = true
steps = 40
settings.num_leaves = 4
"""


@pytest.fixture
def pumps(home):
    """Three pumps for eight days. Each runs once a night, and its events are when it starts and stops."""
    random, tables, events = np.random.default_rng(0), [], []
    for unit in ("07", "7", "new"):
        minute, on = np.arange(8 * 1440), np.zeros(8 * 1440)
        for day in range(8):
            start, stop = 1440 * day + np.array([500, 1000]) + random.integers(-90, 90, 2)
            on[start:stop] = 1
            events += [(unit, start, "start"), (unit, stop, "=stop")]
        stamp = pd.Timestamp("2020-03-01 12:00") + pd.to_timedelta(minute, "min")
        tables.append(
            pd.DataFrame({"unit": unit, "minute": minute, "stamp": stamp, "flow": on + random.normal(0, 0.3, len(on))})
        )
    pd.concat(tables[:2]).to_csv("train.csv", index=False)
    tables[2].to_csv("test.csv", index=False)
    events = pd.DataFrame(events, columns=["unit", "minute", "event"])
    events[events.unit != "new"].to_csv("events.csv", index=False)
    Path("pumps.toml").write_text(TOML + TRIALS)
    return events


def read(**options):
    experiment = load_experiment(Path("pumps.toml"), options)
    return read_own(experiment.train, experiment.test, experiment.file, None)


def test_labels_are_widened_two_steps_back_and_one_forward_and_folds_are_by_night(pumps):
    dataset = read().dataset
    train, first = dataset.train, pumps[pumps.unit == "7"].minute.iloc[0] // 3
    assert np.flatnonzero(train.target[:480, 1] == 1).tolist() == [first - 2, first - 1, first, first + 1]
    np.testing.assert_allclose(train.target[[first - 4, first + 3, first + 10], 1], [1 / np.e, 1 / np.e, 0], rtol=1e-6)
    np.testing.assert_allclose(train.target.sum(axis=1), 1, rtol=1e-6)
    by_night = dataset.folds.of_row.reshape(16, 480)
    assert dataset.folds.split == "nights"
    assert (by_night == by_night[:, :1]).all()
    assert sorted(np.bincount(by_night[:, 0])) == [3, 3, 3, 3, 4]


def test_the_distance_for_a_fold_is_tuned_on_the_others(pumps):
    dataset = read().dataset
    rows = dataset.held_out_rows(5)
    folds, truth = dataset.folds.of_row[rows], dataset.train.target[rows]
    # Only in fold 0 does each event have an echo, which a long distance would remove.
    echoed = truth + 0.8 * np.roll(truth, 12, axis=0) * (folds == 0)[:, None] * [1, 1, 0]
    events = judge(dataset, EVENT_AP, rows, folds, echoed).events
    assert len(events) == 32 + (dataset.folds.of_row[dataset.train.events[:, 0].astype(int)] == 0).sum()


def test_a_users_events_are_found_scored_and_exported(pumps):
    result = harness.run("pumps.toml", submission="out.csv", folds=3)
    submission = pd.read_csv("out.csv")
    assert list(submission) == ["row_id", "unit", "minute", "event", "score"]
    assert result.stack.scores.overall > 0.85
    assert harness.score("out.csv", pumps[pumps.unit == "new"]).score > 0.85
    harness.export(model="model", oof="oof.csv")
    assert harness.score("oof.csv", "events.csv").score == pytest.approx(result.stack.scores.overall)
    predicted = harness.predict("model", pd.read_csv("test.csv").sample(frac=1, random_state=0))
    pd.testing.assert_frame_equal(predicted.astype({"minute": int}), submission, atol=1e-5, check_dtype=False)


def test_a_sequence_without_events_is_quiet_unless_its_rows_are_blank(pumps):
    pumps[pumps.unit == "7"].to_csv("events.csv", index=False)
    assert read().dataset.train.scored.all()
    with Path("events.csv").open("a") as file:
        file.write("07,,start\n7,99999,start\n")
    inputs = read()
    assert inputs.dataset.train.scored.mean() == 0.5
    assert "1 events lie outside" in inputs.warnings[0]


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda events: events.assign(unit="other"), {}, "no event lies within a recording"),
        (lambda events: events.assign(event=""), {}, "Name the event"),
        (lambda events: events.drop(columns="minute"), {}, "no column 'minute'"),
        (lambda events: events.assign(unit="007"), {}, "names the sequence '007'"),
        (lambda events: events.assign(event=np.resize(["on", "On"], len(events))), {}, "Spell each kind one way"),
        (lambda events: events.assign(stamp="2020-03-02 01:00+02:00"), {"time": "stamp"}, "with a UTC offset"),
        (lambda events: events, {"metric": "logloss"}, "events need event_ap"),
        (lambda events: events, {"causal": True}, "causal cannot be combined with events"),
        (lambda events: events, {"clock": "flow"}, "must hold timestamps"),
    ],
)
def test_bad_events_are_refused(pumps, change, options, message):
    change(pumps).to_csv("events.csv", index=False)
    with pytest.raises(harness.InputError, match=message):
        harness.run("pumps.toml", **options)


def test_a_copy_of_the_labels_among_the_recordings_is_no_input(pumps):
    train = pd.read_csv("train.csv", dtype={"unit": str}).merge(pumps, how="left").rename(columns={"event": "Event"})
    file = load_experiment(Path("pumps.toml"), {"events": {"file": pumps[pumps.unit != "new"]}}).file
    assert read_own(train, None, file, None).task.columns.signals == ("flow", "stamp_hour")


def test_events_need_no_listed_trials(pumps):
    Path("pumps.toml").write_text(TOML)
    assert harness.run("pumps.toml", budget=14, folds=2).stack.scores.overall > 0.8


def test_the_time_of_day_is_learnt_from_the_rows_that_a_fold_may_see(pumps, tmp_path):
    dataset = read().dataset
    examples = Examples.of(dataset.train, np.zeros((dataset.train.rows, 1), np.float32), dataset.problem.columns, None)
    hidden, profiles = dataset.folds.hidden(0, examples.offsets), []
    for name, target in (
        ("true", examples.target),
        ("other", np.where(hidden[:, None], np.float32([1, 0, 0]), examples.target)),
    ):
        learner = TimeOfDay(build("constant", "log", setup={"probabilities": True, "events": True}))
        output = fit(learner, replace(examples, target=target).only(~hidden), tmp_path / name)
        profiles.append(json.loads((output.model / "time_of_day.json").read_text()))
    assert profiles[0] == profiles[1]
    np.testing.assert_allclose(np.argmax(profiles[0], axis=1), [(720 + 1000) % 1440, 720 + 500], atol=60)


@pytest.mark.parametrize("kinds", [1, 2])
def test_trees_that_skip_quiet_rows_still_find_very_rare_events(kinds, tmp_path):
    rows = 400_000
    kind = np.where(np.arange(rows) % 8000 < kinds, np.arange(rows) % 8000, kinds)
    x = kind.astype(np.float32)[:, None]
    data = Examples(
        x, np.arange(rows), np.arange(11) * 40_000, np.ones(rows, bool), np.eye(kinds + 1)[kind], np.arange(10), {}
    )
    learner = build(
        "lightgbm",
        "log",
        setup={"probabilities": True, "events": True},
        lambda_l2=0.1,
        extra_trees=False,
        learning_rate=0.2,
    )
    chances = learner.predict(data, fit(learner, data, tmp_path, steps=100).model)
    assert chances[kind == 0, 0].min() > 0.5
    assert chances[kind == kinds, :-1].max() < 1e-3
