"""Tasks and metrics that a user brings: ragged sequences, several targets, classes and coarser groups."""

import numpy as np
import pandas as pd
import pytest
from support import by_learner, cli, experiment, trees

import harness

pytestmark = pytest.mark.usefixtures("without_mlflow")


def test_several_targets_count_equally_and_groups_stay_in_one_fold(recordings):
    trials = trees(80, "raw"), trees(1, "raw", "constant")
    harness.run(experiment(*trials, top='task = "mine:MOTOR"\nfolds = 4'), data=".", submission="out.csv")
    assert by_learner()["constant"].score == pytest.approx(1, abs=0.05)
    assert harness.score("out.csv", "answers.csv").score < 0.4
    harness.export(oof="oof.csv", model="model")
    assert (pd.read_csv("oof.csv").merge(recordings, on="row").groupby("unit").fold.nunique() == 1).all()
    np.testing.assert_allclose(
        harness.predict("model", "test.csv")[["speed", "heat"]], pd.read_csv("out.csv")[["speed", "heat"]]
    )


def test_classes_come_out_as_probabilities(recordings):
    harness.run(experiment(trees(200, "raw"), top='task = "mine:POSTURE"'), data=".", submission="out.csv")
    probabilities = pd.read_csv("out.csv")[["sit", "stand"]]
    assert (probabilities >= 0).all(axis=None)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert harness.score("out.csv", "answers.csv").score < 0.05


def test_a_metric_where_more_is_better_ranks_that_way(home, breaths):
    top = 'task = "ventilator"\nmetric = "mine:HITS"\nfolds = 2'
    result = harness.run(experiment(trees(1, learner="constant"), trees(80), top=top), data=breaths)
    assert [entry.learner for entry in result.leaderboard] == ["stack", "lightgbm", "constant"]
    assert result.leaderboard[0].score >= result.leaderboard[1].score > result.leaderboard[2].score


@pytest.mark.filterwarnings("ignore:The metric")
def test_a_trial_that_the_metric_cannot_score_is_not_ranked(recordings):
    top = 'task = "mine:MOTOR"\nmetric = "mine:CORRELATION"\nfolds = 2'
    result = harness.run(experiment('learner = "mine:Zero"', trees(20, "raw"), top=top), data=".")
    assert (by_learner()["mine:Zero"].status, by_learner()["mine:Zero"].score) == ("failed", None)
    assert result.stack.scores.overall > 0.9


def test_a_module_may_import_its_neighbours_in_every_command(home, breaths):
    (home / "work").mkdir()
    (home / "work/neighbour.py").write_text("from harness.metrics import RMSE")
    (home / "work/scores.py").write_text("from neighbour import RMSE")
    cli(
        "run",
        experiment(trees(), name="work/mine", top='task = "ventilator"\nmetric = "scores:RMSE"'),
        "--data",
        breaths,
    )
    assert "rmse" in cli("leaderboard").stderr
