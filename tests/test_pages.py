"""The explore and report pages, their intervals, and the warnings about leaks."""

import re
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from browsing import browser_tab
from support import cli, experiment, trees

import harness
from harness.experiment.inputs import read_own
from harness.experiment.schema import ExperimentFile
from harness.metrics import Metric
from harness.pages.bootstrap import Bootstrap
from harness.pages.explore import find_grid
from harness.pages.importance import importance
from harness.pages.outcomes import classes
from harness.pages.standings import Standings
from harness.sweep.results import open_results
from harness.sweep.store import Store
from harness.tasks.sleep import simulator

pytestmark = pytest.mark.usefixtures("without_mlflow")
SCRIPT, LINK, FORMULA = "</script><script>alert(1)</script>", "<a href='http://127.0.0.1:9'>b</a>", "=1+1"
TOP = 'train = "train.csv"\ntest = "test.csv"\nsequence = "run"\ntime = "t"\ntarget = "y"\nfolds = 3\n'


@pytest.fixture(scope="module")
def tab():
    with browser_tab() as opened:
        yield opened


def table(count, seed=0, steps=30):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame({"run": np.repeat(range(count), steps), "t": np.tile(range(steps), count)})
    frame = frame.assign(x=random.normal(size=len(frame)), junk=random.normal(size=len(frame)))
    return frame.assign(y=frame.x + random.normal(0, 0.5, len(frame)) + random.normal(0, 0.5, count)[frame.run])


def leaks(train, test=None):
    return read_own(train, test, ExperimentFile(sequence="run", time="t", target="y"), None).leaks


@pytest.mark.parametrize("seed", range(4))
def test_a_test_sequence_is_recognised_under_another_name_and_at_another_time(seed):
    train, test = table(20, seed, 50), table(6, seed + 10)
    assert leaks(train, test) == []
    start = 50 * seed + 5 * seed
    test.loc[(test.run == 4) & (test.t < 16), ["x", "junk"]] = train[["x", "junk"]][start : start + 16].to_numpy()
    (warning,) = leaks(train, test)
    assert warning.startswith("1 of the 6 test sequences, such as run 4,")


def test_switches_that_match_by_chance_are_no_shared_sequences():
    train, test = (each.assign(x=each.x > 1).drop(columns="junk") for each in (table(300, 0, 10), table(100, 1, 10)))
    assert leaks(train, test) == []


@pytest.mark.parametrize("leak", [lambda y: 3 - 2 * y, np.exp, lambda y: y.round(2)])
def test_a_column_that_gives_the_target_away_is_named(leak):
    (warning,) = leaks(table(40).assign(later=lambda each: leak(each.y)))
    assert warning.startswith("'later' alone gives away 'y'")


@pytest.mark.parametrize("seed", range(3))
def test_an_input_that_only_names_the_place_gives_nothing_away(seed):
    random, many, one = np.random.default_rng(seed), table(40, seed, 100), table(1, seed, 4000)
    assert leaks(many.assign(y=random.normal(size=40)[many.run], age=random.normal(size=40)[many.run])) == []
    bouts = random.choice(["sit", "walk"], 40)[one.t // 100]
    assert leaks(one.assign(y=bouts, battery=100 - np.cumsum(random.random(4000)))) == []


def test_a_rare_class_is_given_away_by_a_flag_or_by_a_blank():
    train = table(100, steps=500).assign(y=lambda each: np.where(each.x > 3, "fault", "fine"), x=lambda each: each.junk)
    found = leaks(train.assign(alarm=train.y == "fault", code=np.where(train.y == "fault", "E1", "")))
    assert [warning.split()[0] for warning in found] == ["'alarm'", "'code'"]


def test_the_report_weighs_rows_as_the_score_does(home):
    train = table(30).assign(y=lambda each: np.where((each.x > 0) == (each.t % 2 == 0), "up", "down"))
    train.assign(w=np.where(train.t % 2, 1e-4, 1)).to_csv("train.csv", index=False)
    top = TOP.replace('test = "test.csv"', 'weight = "w"')
    stack = harness.run(experiment('learner = "linear"\nsteps = 30', top=top)).stack
    confusion, calibration = classes(Standings(open_results(Store("."), []), stack)).charts
    assert confusion.shade.diagonal().min() > 0.95
    assert calibration.series[-1].y[0] < 0.05


def test_so_is_one_that_gives_the_class_away_and_run_says_so(home):
    train = table(20).assign(y=lambda each: np.where(each.y > 1, "up", "down"))
    train.assign(code=train.y.map({"up": "u", "down": "d"})).to_csv("train.csv", index=False)
    done = cli("run", "--train", "train.csv", "--sequence", "run", "--time", "t", "--target", "y", "--dry-run")
    assert re.findall(r"Warning: '(\w+)' alone gives away", done.stderr) == ["code"]


def test_a_grid_is_found_only_where_there_is_one():
    random = np.random.default_rng(0)
    grid = find_grid((-1.9 + 0.0703 * random.integers(200, size=5000)).astype(np.float32).astype(float))
    assert (grid.size, grid.step) == (200, pytest.approx(0.0703))
    assert find_grid(random.normal(size=5000)) is find_grid(random.choice(random.normal(size=30), 5000)) is None


def test_intervals_are_over_sequences_and_equal_trials_tie(home):
    table(60).to_csv("train.csv", index=False)
    table(5, 1).to_csv("test.csv", index=False)
    linear = 'learner = "linear"\nsteps = 30\nsettings.penalty = '
    result = harness.run(experiment(linear + "0.001", linear + "0.002", 'learner = "constant"\nsteps = 1', top=TOP))
    results = open_results(Store("."), [])
    standings = Standings(results, result.stack)
    assert [standings.is_tied(entry) for entry in standings.trials] == [True, True, False]

    best = standings.trials[0]
    squares = np.square(results.held_out(best.trial) - results.truth).reshape(60, 30).mean(axis=1)
    expected = np.quantile(np.sqrt(np.random.default_rng(1).choice(squares, (4000, 60)).mean(axis=1)), [0.025, 0.975])
    np.testing.assert_allclose(standings.estimates[best.trial].interval, expected, atol=0.012)
    results.metric = Metric("own", "l2", lambda truth, guess: np.sqrt(np.square(truth - guess).mean()))
    afresh = Bootstrap(results).estimate(held_out := results.held_out(best.trial), results.judged(held_out))
    np.testing.assert_allclose(afresh.interval, expected, atol=0.025)

    (bars,) = importance(results, [best]).charts[0].series
    assert list(bars.y) == ["x", "junk"]
    assert bars.x[0] > 100 > 2 > abs(bars.x[1])


def test_the_ventilators_pages_draw_and_plot_public_scores(home, breaths, tab):
    path = experiment(trees(30), trees(20, learner="lstm"), 'learner = "mine:Raises"')
    text = tab.drawn(harness.explore(path, data=breaths))
    assert all(each in text for each in ("SIMULATED", "sits on a grid of 950 values", "R=50 C=10", "u_in"))
    assert not Path("mlruns").exists()

    harness.run(path, data=breaths, submission="out.csv")
    Path("out.csv").rename("renamed.csv")
    assert harness.attach("renamed.csv", public=1.2345).file == "out.csv"
    with pytest.raises(harness.InputError, match=r"is no submission.*out\.csv"):
        harness.attach(breaths / "answers.csv", public=1)
    text = tab.drawn(harness.report(quiet=True))
    expected = ("SIMULATED", "1.234", "Public score against", "on fire", "the best tabular learner", "Worst: breath_id")
    assert [each for each in (*expected, "that matter most", "check loss") if each not in text] == []
    with pytest.raises(harness.InputError, match=r"must end in \.html"):
        harness.report(out="renamed.csv")


def test_users_text_stays_text_in_the_pages_of_classes_and_in_a_spreadsheet(home, tab):
    def hostile(frame):
        frame = frame.assign(
            y=np.select([frame.y > 0.5, frame.y < -0.5], [SCRIPT, FORMULA], LINK), run="=0" + frame.run.astype(str)
        )
        return frame.rename(columns={"x": "<script>", "junk": FORMULA})

    hostile(table(12)).to_csv("train.csv", index=False)
    hostile(table(3, 1)).to_csv("test.csv", index=False)
    path = experiment('learner = "linear"\nsteps = 30', trees(20, "raw"), top=TOP)
    harness.run(path, submission="out.xlsx")
    cli("explore", "--train", "train.csv", "--sequence", "run", "--time", "t", "--target", "y", "--out", "data.html")
    for page in (Path("data.html"), harness.report(quiet=True)):
        text = tab.drawn(page)
        assert all(each in text for each in (SCRIPT, LINK, FORMULA, "<script>"))
        assert tab.page.locator("main :is(a, script)").count() == 0
    assert "Confusion" in text
    assert "Calibration" in text
    sheet = pd.read_excel("out.xlsx", engine="calamine")
    assert (set(sheet.run), set(sheet.y)) == ({"=00", "=01", "=02"}, {SCRIPT, LINK, FORMULA})


def test_the_pages_of_events_draw(home, tab):
    simulator.write(2, 1, 0, home, days=(5, 6))
    path = experiment(trees(30, "stillness"), top='task = "sleep"\ndata = "."\nfolds = 2')
    assert "When they happen" in tab.drawn(harness.explore(path))
    harness.run(path)
    text = tab.drawn(harness.report(quiet=True))
    assert all(each in text for each in ("Timeline", "night 2", "held-out nights", "that matter most"))


def test_one_short_recording_with_a_dead_sensor_and_only_a_baseline_has_pages(home):
    table(1, steps=40).assign(junk=np.nan).drop(columns="run").to_csv("train.csv", index=False)
    path = experiment(
        'learner = "constant"\nsteps = 1', top='train = "train.csv"\ntime = "t"\ntarget = "y"\nsignal = "junk"'
    )
    harness.run(path)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert "the recording" in harness.explore(path).read_text(encoding="utf-8")
        assert "Nothing beats a baseline" in harness.report(quiet=True).read_text(encoding="utf-8")


def test_several_targets_and_own_features_are_named_in_the_report(recordings):
    Path("own.py").write_text("def squares(chunk):\n    return {'x squared': chunk.inputs['x'] ** 2}")
    harness.run(experiment(trees(20, "raw+own:squares"), top='task = "mine:MOTOR"\ndata = "."\nfolds = 2'))
    page = harness.report(quiet=True).read_text(encoding="utf-8")
    assert [each for each in ("By target", "predicted heat", "x squared") if each not in page] == []
