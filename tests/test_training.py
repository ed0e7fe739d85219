"""How nets train: losses, augmentation, schedules, checkpoints, and running out of memory."""

import itertools
import json
import time
from dataclasses import replace

import numpy as np
import pytest
import torch
from fitting import build, fit, make_examples, relative_error
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.learners.base import Allowance, Output
from harness.learners.checkpoints import Checkpoints
from harness.learners.neural import losses
from harness.learners.neural.augmentation import Augmentation, category_columns
from harness.learners.neural.batches import Batch
from harness.learners.neural.hardware import Hardware
from harness.learners.neural.net import Net
from harness.learners.neural.optimiser import Optimiser
from harness.learners.neural.schedules import Plateau, Progress, rate_factor
from harness.learners.neural.settings import NetSettings
from harness.learners.recipe import checked_prediction

AUGMENTATIONS = ("shuffle", "mask_category", "mixup", "cutmix", "reverse")
EVERYTHING = dict.fromkeys(AUGMENTATIONS, 0.2) | {"dropout": 0.1, "window": 12, "cumulative_weight": 0.1}
OPTIONS = [
    *({name: 0.5} for name in AUGMENTATIONS),
    {"loss": "huber"},
    {"difference_steps": 4},
    {"cumulative_weight": 1},
    {"variance_weight": 1},
    *({"schedule": name} for name in ("cosine", "restarts", "plateau")),
    {"average": 0.3},
    {"dropout": 0.1},
    {"optimiser": "adamw"},
    {"weight_decay": 0},
    {"kernels": [3]},
]


def predicted(learner, output):
    return checked_prediction(learner, make_examples(40, 1), output.model, 1)


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return predicted(build("lstm"), fit(build("lstm"), make_examples(120, 0), tmp_path_factory.mktemp("plain"), 100))


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_each_setting_changes_the_training_and_the_net_still_learns(options, plain, tmp_path):
    learner = build("lstm", **options)
    output = fit(learner, make_examples(120, 0), tmp_path, 100)
    assert np.abs(predicted(learner, output) - plain).max() > 1e-3
    assert relative_error(learner, output, make_examples(40, 1)) < 0.3


def auxiliary(estimate, y, scored, **options):
    tensors = (torch.tensor(values, dtype=torch.float32)[None, :, None] for values in (estimate, y, scored))
    return losses.auxiliary(*tensors, torch.abs, NetSettings(**{"difference_weight": 0} | options)).item()


def test_the_auxiliary_losses_by_hand():
    estimate, y, scored = [1, 3, 99, 2], [0, 0, -7, 0], [1, 1, 0, 1]
    assert auxiliary(estimate, y, scored, difference_weight=1) == 2
    assert auxiliary(estimate, y, scored, difference_weight=3, difference_steps=3) == 2 + 1 + 1
    assert auxiliary(estimate, y, scored, cumulative_weight=1) == 1 / 1 + 4 / 2 + 6 / 3
    assert auxiliary(estimate, y, scored, variance_weight=1) == pytest.approx(1 + np.std([1, 3, 2]), abs=0.01)


def test_huber_is_square_near_zero_and_absolute_beyond():
    distance = losses.choose_distance(NetSettings(loss="huber", huber_delta=1), "l2")
    assert distance(torch.tensor([0.5, -3])).tolist() == [0.125, 2.5]


def numbered_batch(lengths):
    """Each step's label is its own input, 100 x its sequence + its step. Odd steps are unscored."""
    steps = torch.arange(max(lengths) + 1)
    real = steps < torch.tensor(lengths)[:, None]
    x = torch.where(real, 100.0 * torch.arange(len(lengths))[:, None] + steps, -1e6)[:, :, None]
    return Batch(x, x.clone(), (real & (steps % 2 == 0)).float()[:, :, None], x.clone(), real)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    st.sampled_from(["shuffle", "mixup", "cutmix", "reverse"]),
    st.lists(st.integers(1, 12), min_size=4, max_size=4),
    st.integers(0, 999),
)
def test_augmentation_keeps_labels_with_their_inputs_and_padding_out(name, lengths, seed):
    before, strata = numbered_batch(lengths), np.array([0, 1, 0, 1])
    after = Augmentation(NetSettings(**{name: 1}), None, 1)(before, strata, np.random.default_rng(seed))
    real, x = before.real, after.x[:, :, 0]
    assert torch.equal(after.x, after.y)
    assert torch.equal(after.x, after.guess)
    assert (x[real] >= 0).all()
    assert (after.weight[~real] == 0).all()
    moved = (x - before.x[:, :, 0])[real]
    if name == "mixup":
        assert torch.equal(after.weight, before.weight)
        assert 0 < moved.abs().max() <= 100  # at most halfway to the other sequence of its stratum
    else:
        assert torch.equal(after.weight[:, :, 0][real] == 1, x[real] % 2 == 0)
    if name == "cutmix":
        assert set(moved.abs().tolist()) <= {0, 200}
    if name == "shuffle":
        assert moved.abs().max() <= 2
        assert sorted(x[real].tolist()) == before.x[real][:, 0].tolist()
    if name == "reverse":
        assert x[0, : lengths[0]].tolist() == list(range(lengths[0]))[::-1]


def test_masking_a_category_blanks_its_own_columns_alone():
    train = make_examples(40, 0)
    assert category_columns(train, 5).tolist() == [[False, False, False, True, False]]
    batch = numbered_batch([3, 3])._replace(x=torch.ones(2, 4, 5))
    masked = Augmentation(NetSettings(mask_category=1), train, 5)(batch, np.zeros(2, int), np.random.default_rng(0))
    assert masked.x.mean(dim=(0, 1)).tolist() == [1, 1, 1, 0, 1]


@pytest.mark.parametrize(("schedule", "restarts"), [("linear", []), ("cosine", []), ("restarts", [1 / 7, 3 / 7])])
def test_schedules_warm_up_and_anneal_to_zero(schedule, restarts):
    done = np.linspace(0, 0.9999, 2001)
    rates = np.array([rate_factor(schedule, each, 3) for each in done])
    assert max(rates[0], rates[-1]) < 0.011 < 0.85 < rates.max() <= 1
    assert done[np.flatnonzero(np.diff(rates) > 0.5)] == pytest.approx(restarts, abs=0.001)


@pytest.mark.parametrize("pace", [[0.1], [0.01, 0.3], [4.0]])
def test_progress_follows_the_clock_and_ends_in_time(pace, monkeypatch):
    now = 0.0
    monkeypatch.setattr(time, "monotonic", lambda: now)
    progress, paces = Progress(None, 10.0, _time=0.0), itertools.cycle(pace)
    while progress.done < 1:
        assert progress.done == pytest.approx(now / 10)
        now += next(paces)
        progress.advance()
    assert 10 - max(pace) - 1e-6 <= now <= 10 + max(pace) - min(pace) + 1e-6


def test_a_plateau_halves_the_rate():
    plateau = Plateau(patience=2)
    assert [plateau.is_best(loss) for loss in (3, 2, 2, 1, 5, 5)] == [True, True, False, True, False, False]
    assert plateau.factor == 0.5


def test_the_saved_weights_are_the_average_of_the_last_steps(tmp_path, monkeypatch):
    seen, step = [], Optimiser.step
    monkeypatch.setattr(Optimiser, "step", lambda self, rate: (step(self, rate), seen.append(self.weights[-1].item())))
    output = fit(build("lstm", average=0.49), make_examples(40, 0), tmp_path, 20)
    assert torch.load(output.model / "weights.pt")["last.bias"].item() == pytest.approx(np.mean(seen[10:]), abs=1e-6)


@pytest.mark.parametrize(
    ("name", "options"),
    [("lstm", EVERYTHING | {"average": 0.8}), ("transformer", {"schedule": "plateau", "patience": 1}), ("unet", {})],
)
def test_a_fit_that_is_stopped_goes_on_to_exactly_the_same_model(name, options, tmp_path, monkeypatch):
    learner, step, steps = build(name, checkpoint_seconds=1e-6, **options), Optimiser.step, []
    whole = fit(learner, make_examples(60, 0), tmp_path / "whole", 40)

    def stopping(self, rate):
        steps.append(rate)
        if len(steps) in (17, 26):
            raise KeyboardInterrupt
        step(self, rate)

    def attempt():
        output = Output(tmp_path / "model", tmp_path / "artifacts", Checkpoints.resume(tmp_path / "checkpoints"))
        learner.fit(make_examples(60, 0), Allowance(steps=40), output)
        return output

    monkeypatch.setattr(Optimiser, "step", stopping)
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            attempt()
    resumed = attempt()
    assert len(steps) == 42
    np.testing.assert_array_equal(predicted(learner, resumed), predicted(learner, whole))
    assert resumed.curves == whole.curves


def test_a_job_of_several_nets_keeps_those_that_are_done(tmp_path, monkeypatch):
    learner, step, steps = build("lstm", grouped=True), Optimiser.step, []
    monkeypatch.setattr(Optimiser, "step", lambda self, rate: steps.append(step(self, rate)))

    def attempt(name):
        output = Output(tmp_path / name, tmp_path / "artifacts", Checkpoints.resume(tmp_path / "checkpoints"))
        learner.fit(make_examples(60, 0), Allowance(time.monotonic() + 4), output)
        return predicted(learner, output), len(steps)

    (first, taken), (second, taken_in_all) = attempt("first"), attempt("second")
    assert taken_in_all == taken
    np.testing.assert_array_equal(first, second)


def test_a_gradient_that_is_not_finite_changes_no_weight():
    net = torch.nn.Linear(2, 2)
    optimiser, before = Optimiser(net, net, 0.1, Hardware(torch.device("cpu"), torch.float16, 1)), net.bias.clone()
    optimiser.backward(net(torch.tensor([1.0, torch.nan])).sum())
    optimiser.step(0.1)
    assert torch.equal(net.bias, before)
    assert optimiser.scaler.get_scale() == 512


def test_running_out_of_gpu_memory_means_a_smaller_batch(tmp_path, monkeypatch, capsys):
    forward, learner = Net.forward, build("lstm", batch_size=64)

    def small_gpu(self, batch):
        if len(batch.x) > 20:
            raise torch.OutOfMemoryError
        return forward(self, batch)

    monkeypatch.setattr(Net, "forward", small_gpu)
    output = fit(learner, make_examples(120, 0), tmp_path)
    assert "batches of 16." in capsys.readouterr().out
    assert relative_error(learner, output, make_examples(40, 1)) < 0.3


def test_a_constant_target_is_predicted_as_it_is(tmp_path):
    train = make_examples(20, 0)
    for head in ("values", "bins"):
        learner = build("lstm", head=head)
        output = fit(learner, replace(train, target=np.full_like(train.target, 7)), tmp_path / head, 5)
        assert (predicted(learner, output) == 7).all()
        assert json.loads((output.model / "net.json").read_text())["head"] == head
