"""What the nets can do beyond the contract of every learner: bodies, heads, windows and sizes."""

import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pytest
import torch
from fitting import NETS, build, fit, relative_error
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.data.schema import Grid
from harness.learners.base import Allowance, Examples
from harness.learners.neural.batches import Batch
from harness.learners.neural.hardware import Hardware
from harness.learners.neural.heads import Distribution
from harness.learners.neural.net import Blueprint, Net
from harness.learners.neural.scaling import Scaling
from harness.learners.neural.settings import NetSettings
from harness.learners.neural.sizing import Size
from harness.learners.neural.windows import Windows
from harness.learners.recipe import checked_prediction

BODIES = [(name, {}) for name in NETS if name != "mlp"] + [
    ("mlp", {"kernels": [5]}),  # alone it sees one step
    ("gru", {"stride": 3}),
    ("lstm", {"residual": False}),
    ("gru", {"residual": False, "kernels": [2, 5]}),
    ("transformer", {"kernels": [1, 3, 4], "attention_heads": 3}),
    ("unet", {"kernels": [7]}),
]
QUICKLY = settings(derandomize=True, deadline=None, max_examples=25)


def series(lengths, seed, target):
    """Two noisy inputs, all scored. `target` maps the first of them to the labels."""
    rows = sum(lengths)
    x = np.random.default_rng(seed).normal(size=(rows, 2)).astype(np.float32)
    labels = np.concatenate([target(part) for part in np.split(x[:, 0], np.cumsum(lengths)[:-1])]).reshape(rows, -1)
    offsets, groups = np.cumsum([0, *lengths]), np.arange(len(lengths))
    return Examples(x, np.arange(rows), offsets, np.ones(rows, dtype=bool), labels.astype(float), groups, {})


def past_and_future(x):
    padded = np.pad(x, 2)
    return padded[:-4] - padded[4:]


@pytest.mark.parametrize(("name", "options"), BODIES, ids=str)
@QUICKLY
@given(lengths=st.lists(st.integers(1, 20), min_size=2, max_size=4), extra=st.integers(0, 9))
def test_padding_never_changes_a_prediction(name, options, lengths, extra):
    torch.manual_seed(0)
    learner = build(name, blocks=3, **options)
    blueprint = Blueprint(Scaling(0, [], [], [0.0], [1.0]), 3, 16, "values", [])
    net = Net(name, blueprint, learner.settings, learner.setup).eval()
    real = torch.arange(max(lengths) + extra) < torch.tensor(lengths)[:, None]
    x = torch.randn(*real.shape, 3) + 50 * ~real[:, :, None]
    with torch.no_grad():
        together = net(Batch(x, None, None, None, real))
        for number, length in enumerate(lengths):
            alone = net(Batch(x[number : number + 1, :length], None, None, None, None))
            torch.testing.assert_close(alone[0], together[number, :length], atol=1e-5, rtol=0)


# A stride carries means from afar, and not the single values that this asks for. The tests of sleep train on one.
@pytest.mark.parametrize(("name", "options"), [each for each in BODIES if "stride" not in each[1]], ids=str)
def test_every_body_reads_the_past_and_the_future(name, options, tmp_path):
    learner = build(name, **options)
    output = fit(learner, series([9, 12, 15] * 60, 0, past_and_future), tmp_path, steps=300)
    assert relative_error(learner, output, series([9, 12, 15] * 5, 1, past_and_future)) < 0.35


def test_a_long_recording_trains_on_windows_and_is_stitched_without_seams(tmp_path):
    learner, unseen = build("lstm", window=32), series([1000, 7, 33], 1, past_and_future)
    output = fit(learner, series([5000], 0, past_and_future), tmp_path, steps=300)
    error = np.abs(checked_prediction(learner, unseen, output.model, 1) - unseen.target)[:, 0]
    assert error.mean() < 0.2
    # Windows start every 16 steps. At its edges a window cannot see the answer, and is off by about 0.8.
    assert error[:992].reshape(-1, 16).mean(axis=0).max() < 0.3


@QUICKLY
@given(st.lists(st.integers(1, 90), min_size=1, max_size=6), st.integers(4, 30), st.booleans(), st.integers(0, 99))
def test_windows_cover_every_row_and_stay_within_their_sequence(lengths, size, training, seed):
    offsets = np.cumsum([0, *lengths])
    random = np.random.default_rng(seed) if training else None
    windows = Windows.covering(offsets, size, size if training else size // 2, random)
    rows, real = windows.rows(size)
    assert set(rows[real]) == set(range(offsets[-1]))
    assert (np.searchsorted(offsets, rows, side="right") - 1 == windows.sequences[:, None]).all()
    batches = windows.shuffled(3, np.random.default_rng(seed))
    assert {len(batch) for batch in batches} == {3}
    assert {start for batch in batches for start in batch.starts} == set(windows.starts)


def test_steps_far_past_the_last_scored_one_are_not_read(tmp_path):
    data = series([40] * 30, 0, lambda x: x)
    data = replace(data, scored=np.arange(1200) % 40 < 10)
    learner = build("lstm", lookahead=3)
    model = fit(learner, data, tmp_path, steps=20).model

    def changed_from(step):
        source = data.source + (np.arange(1200) % 40 >= step)[:, None].astype(np.float32)
        return checked_prediction(learner, replace(data, source=source), model, 1)

    np.testing.assert_array_equal(changed_from(13), changed_from(40))
    assert (changed_from(12) != changed_from(40)).any()


def test_classes_with_soft_labels_give_probabilities(tmp_path):
    def chances(x):
        weights = np.exp(np.column_stack([2 * x, -2 * x, 0 * x]))
        return weights / weights.sum(axis=1, keepdims=True)

    learner, unseen = build("gru", "l2", setup={"probabilities": True}), series([10] * 20, 1, chances)
    prediction = checked_prediction(learner, unseen, fit(learner, series([10] * 99, 0, chances), tmp_path).model, 3)
    np.testing.assert_allclose(prediction.sum(axis=1), 1, atol=1e-5)
    assert np.abs(prediction - unseen.target).mean() < 0.02


@pytest.mark.parametrize("head", ["grid", "bins"])
@pytest.mark.parametrize(("loss", "above"), [("l1", 0), ("l2", 2.5)])
def test_a_distribution_is_decoded_by_its_median_for_absolute_error_and_else_by_its_mean(head, loss, above, tmp_path):
    grid, random = Grid(origin=96.0, step=0.25, size=80), np.random.default_rng(0)
    train = series([10] * 300, 0, lambda x: grid.nearest(100 + x + 10 * (random.random(len(x)) < 0.25)))
    learner = build("lstm", loss, setup={"grid": grid}, head=head, bins=60, difference_weight=0)
    unseen = series([10] * 20, 1, lambda x: 100 + x)
    prediction = checked_prediction(learner, unseen, fit(learner, train, tmp_path).model, 1)
    assert np.median(prediction - unseen.target) == pytest.approx(above, abs=0.5)
    assert np.corrcoef(prediction[:, 0], unseen.target[:, 0])[0, 1] > 0.7
    assert grid.holds(prediction) == ((head, loss) == ("grid", "l1"))


def test_bins_keep_the_mean_of_a_skewed_target(tmp_path):
    train = series([10] * 400, 0, lambda x: np.random.default_rng(abs(hash(x[0]))).lognormal(0, 1.5, len(x)))
    train = replace(train, source=np.zeros_like(train.source))
    learner = build("lstm", "l2", head="bins", bins=16, difference_weight=0)
    prediction = checked_prediction(learner, train, fit(learner, train, tmp_path).model, 1)
    assert prediction.mean() == pytest.approx(train.target.mean(), rel=0.2)


def test_the_median_of_a_distribution():
    values, logits = torch.tensor([[1.0, 2.0, 4.0, 100.0]]), torch.tensor([[[0.1, 0.3, 0.4, 0.2]]]).log()
    assert Distribution(values, 0, median=True, between=False).decode(logits, None).item() == 4
    # A quarter of the way through the third bin, which begins halfway between 2 and 4.
    assert Distribution(values, 0, median=True, between=True).decode(logits, None).item() == pytest.approx(3.5)


def test_bins_serve_several_targets_of_which_one_is_nearly_constant(tmp_path):
    def targets(x):
        return np.column_stack([1000 * x, x > 1.5])

    learner, unseen = build("lstm", head="bins", bins=40), series([10] * 30, 1, targets)
    output = fit(learner, series([10] * 200, 0, targets), tmp_path)
    assert (relative_error(learner, output, unseen) < [0.2, 0.6]).all()


def test_a_net_grows_with_the_budget_but_no_further_than_the_data_allows():
    hardware = Hardware(torch.device("cpu"), torch.float32, 1)

    def size(seconds, sequences, **options):
        allowance, lengths = Allowance(time.monotonic() + seconds), np.full(sequences, 30)
        return Size.choose(NetSettings(**options), allowance, hardware, lengths, 30 * sequences)

    assert size(5, 75_000).width < size(300, 75_000).width < size(18_000, 75_000).width
    assert size(18_000, 100).width < size(18_000, 2000).width < size(18_000, 75_000).width
    assert (size(300, 2000, width=20, batch_size=7).width, size(300, 2000, batch_size=7).batch) == (20, 7)
    assert size(300, 3).batch == 3
    # Synthetic sequences are drawn only if the real ones would be gone through many times.
    assert (size(300, 1000, synthetic=0.8).synthetic, size(300, 75_000, synthetic=0.8).synthetic) == (0.8, 0)


def test_the_nets_need_none_of_the_sweeps_libraries():
    modules = "harness.learners.neural.training, harness.learners.neural.learners, harness.tasks.ventilator.synthesiser"
    code = f"import sys, {modules}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"pydantic", "mlflow", "lightgbm", "xgboost", "flaml", "sklearn", "typer", "psutil"} & set(loaded)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
@pytest.mark.parametrize("graphs", [True, False])
@pytest.mark.parametrize(("name", "options"), BODIES, ids=str)
def test_a_net_takes_a_gpu_and_its_model_agrees_on_a_cpu(name, options, graphs, tmp_path, capsys):
    learner = build(name, setup={"device": "auto"}, cuda_graphs=graphs, **options)
    output, unseen = (
        fit(learner, series([12, 15] * 90, 0, past_and_future), tmp_path, 300),
        series([9, 15], 1, past_and_future),
    )
    log = capsys.readouterr().out
    assert "on cuda" in log
    assert "could not be captured" not in log
    assert relative_error(learner, output, unseen) < 0.5
    on_gpu, on_cpu = (checked_prediction(each, unseen, output.model, 1) for each in (learner, build(name, **options)))
    np.testing.assert_allclose(on_gpu, on_cpu, atol=1e-3)
