"""The SPHERE task, on simulated recordings."""

import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import candidates, experiment

import harness
from harness.experiment.loading import locate
from harness.features.sets import Context, FeatureSet
from harness.tasks.sphere import TASK
from harness.tasks.sphere.house import ACTIVITIES

pytestmark = pytest.mark.usefixtures("without_mlflow")
CLASSES = list(ACTIVITIES)


@pytest.fixture(scope="module")
def house(tmp_path_factory):
    folder = tmp_path_factory.mktemp("house")
    harness.simulate("sphere", train=4, test=12, out=folder)
    return folder


def test_the_hosts_constant_baseline(home):
    if not (folder := os.environ.get("SPHERE_DATA")):
        pytest.skip("set SPHERE_DATA to the unpacked public_data")
    targets = [pd.read_csv(Path(folder, f"train/{n:05d}/targets.csv")).assign(record_id=n) for n in range(1, 11)]
    answers = pd.concat(targets[8:])
    constant = answers.assign(**pd.concat(targets[:8])[CLASSES].mean())
    assert harness.score(constant, answers, task="sphere").score == pytest.approx(0.26640093462, abs=1e-11)


def test_the_metric_sums_weighted_classes(house, home):
    answers = pd.read_csv(house / "answers.csv")
    expected = ((answers[CLASSES] - 0.05) ** 2 @ pd.Series(ACTIVITIES)).mean()
    uniform = answers.assign(**dict.fromkeys(CLASSES, 0.05))
    assert harness.score(uniform, answers, task="sphere").score == pytest.approx(expected, abs=1e-12)


def test_a_wearable_worn_upside_down_gives_the_same_features(house, tmp_path):
    clip = shutil.copytree(house / "test/00005", tmp_path / "00005")
    formulas = {name: text for each in TASK.feature_sets.values() for name, text in each.items()}
    matrices = []
    for _ in range(2):
        matrices.append(FeatureSet("all", formulas).matrix(TASK.read(clip, labelled=False).data, "start", Context()))
        samples = pd.read_csv(clip / "acceleration.csv")
        samples.assign(x=-samples.x, y=-samples.y).to_csv(clip / "acceleration.csv", index=False)
    np.testing.assert_array_equal(matrices[0][:, 0], -matrices[1][:, 0])  # which way up it is
    np.testing.assert_allclose(matrices[0][:, 1:], matrices[1][:, 1:], atol=1e-4)


def test_a_second_has_the_same_inputs_in_a_clip_as_in_its_recording(house, tmp_path):
    clip = shutil.copytree(house / "train/00001", tmp_path / "1")
    for path in [clip / "acceleration.csv", *clip.glob("video_*.csv")]:
        samples = pd.read_csv(path)
        samples[(samples.t >= 100) & (samples.t < 300)].to_csv(path, index=False)
    whole, part = (TASK.read(each, labelled=False).data for each in (house / "train/00001", clip))
    for name, values in whole.inputs.items():
        np.testing.assert_allclose(part.inputs[name][100:300], values[100:300], rtol=1e-5, err_msg=name)


def test_a_sweep_writes_the_hosts_format_and_its_model_reads_raw_folders(house, home):
    top = 'task = "sphere"\nfolds = 4\nclips = { cuts = 2 }'
    trials = (
        'learner = "extra_trees"\nfeatures = "wrist+video"\nsteps = 12\nselect = 60\nselect_by = "random"',
        'learner = "linear"\nfeatures = "wrist+whereabouts"\nsteps = 30\ntransfer = "naive_bayes"',
    )
    result = harness.run(experiment(*trials, top=top), data=house, submission="out.csv")
    assert "SIMULATED" in result.description
    assert set(result.stack.method_scores) == {"single", "blend", "product", "layers"}
    submission, answers = pd.read_csv("out.csv"), pd.read_csv(house / "answers.csv")
    assert list(submission) == list(answers)
    pd.testing.assert_frame_equal(submission.iloc[:, :3], answers.iloc[:, :3])
    np.testing.assert_allclose(submission[CLASSES].sum(axis=1), 1)
    constant = answers.assign(**answers[CLASSES].mean())
    assert harness.score("out.csv", answers).score < 0.7 * harness.score(constant, answers).score

    harness.export(model="model", oof="oof.csv")
    np.testing.assert_allclose(harness.predict("model", house / "test")[CLASSES], submission[CLASSES], atol=1e-5)
    out_of_fold = pd.read_csv("oof.csv")
    assert len(out_of_fold.drop_duplicates(["record_id", "start"])) == len(out_of_fold) == 4 * 600
    assert (out_of_fold.groupby("record_id").fold.nunique() == 1).all()
    with pytest.raises(harness.InputError, match="is an input"):
        harness.export(submission=house / "train/00001/targets.csv")


def test_the_bundled_experiment_has_every_kind_of_first_layer():
    learners = {candidate.recipe.learner.name for candidate in candidates(locate("sphere"), TASK)}
    assert {"extra_trees", "random_forest", "xgboost", "linear", "naive_bayes", "lstm"} <= learners


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("meta.json", "{}", "meta.json cannot be read"),
        ("pir.csv", "start,end,name\n1,2,attic\n", "'attic' is no room"),
        ("acceleration.csv", "t,x\n0,1\n", "no column 'y'"),
        ("video_kitchen.csv", None, "video_kitchen.csv: no such file"),
    ],
)
def test_a_damaged_clip_is_named(house, tmp_path, name, content, message):
    clip = shutil.copytree(house / "test/00005", tmp_path / "00005")
    (clip / name).unlink() if content is None else (clip / name).write_text(content)
    with pytest.raises(harness.InputError, match=message):
        TASK.read(clip, labelled=False)


def test_simulating_replaces_only_what_was_simulated(tmp_path):
    harness.simulate("sphere", train=2, test=1, out=tmp_path)
    harness.simulate("sphere", train=1, test=1, out=tmp_path)
    assert [path.name for path in (tmp_path / "train").iterdir()] == ["00001"]
    (tmp_path / "train/00001/pir.csv").write_text("measured")
    with pytest.raises(harness.InputError, match="may be real data"):
        harness.simulate("sphere", train=1, test=1, out=tmp_path)
