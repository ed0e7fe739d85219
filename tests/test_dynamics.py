"""The learners that model dynamics, and the wrappers that build on them."""

from dataclasses import replace

import numpy as np
import pytest
from fitting import build, fit, relative_error
from scipy.signal import lfilter

from harness.features.sets import Layout
from harness.learners.base import Examples
from harness.learners.lagged import Design
from harness.learners.recipe import checked_prediction
from harness.learners.residual import Residual
from harness.learners.selected import Selected
from harness.learners.state_space.system import Runs, System
from harness.learners.traces import Traces
from harness.plugins import BUILT_IN

ONE_SIGNAL = {"layout": Layout(signals=(0,))}
RINGING = [0, 0.2], [1, -1.9, 0.98]


def examples(u, y):
    """From sequences x steps x inputs, and sequences x steps."""
    (count, steps), rows = y.shape, np.arange(y.size)
    x = u.reshape(y.size, -1).astype(np.float32)
    return Examples(x, rows, steps * np.arange(count + 1), rows >= 0, y.reshape(-1, 1), np.arange(count), {})


def recorded(system, seed, count=8, steps=600, inputs=1):
    u = np.random.default_rng(seed).normal(size=(count, steps, inputs))
    return examples(u, system(u[:, :, -1]))


def error_of(learner, system, folder, steps=None, **shape):
    output = fit(learner, recorded(system, 0, **shape), folder, steps)
    return relative_error(learner, output, recorded(system, 1, **shape))[0]


@pytest.mark.parametrize("padding", ["zero", "first", "mean", "wrapped"])
def test_the_sums_over_lags_are_those_of_the_whole_table(padding):
    random = np.random.default_rng(0)
    weight = random.choice([0, 0, 1, 2.5], 700)
    traces = Traces(random.normal(size=(700, 3)), random.normal(size=(700, 2)), weight, np.array([0, 1, 40, 700]))
    padded, _ = traces.padded(7, 2, padding, np.ones(3))
    design, u = Design(padded, signals=2, lags=5, leads=2), padded.u
    table = np.column_stack([u[:, 2], np.ones(len(u)), *(np.roll(u[:, :2], lag, axis=0) for lag in range(-2, 5))])
    weighted, coefficients = table.T * padded.weight, random.normal(size=(16, 2))
    np.testing.assert_allclose(design.gram(padded.weight), weighted @ table, atol=1e-8)
    np.testing.assert_allclose(design.moments(padded.y * padded.weight[:, None]), weighted @ padded.y, atol=1e-8)
    np.testing.assert_allclose(
        design.apply(coefficients)[padded.weight > 0], (table @ coefficients)[padded.weight > 0], atol=1e-8
    )


def test_the_sensitivities_are_the_slopes_of_the_run():
    random = np.random.default_rng(0)
    system = System(
        np.array([1, 0.3, 0.05]), *(0.2 * random.normal(size=shape) for shape in ((4, 6), (3, 10), (2, 10), (1, 3)))
    )
    runs = Runs(
        random.normal(size=(12, 2)),
        np.zeros((12, 2)),
        np.ones(12),
        np.array([0, 12]),
        random.uniform(0.5, 2, 12),
        np.ones((1, 1)),
    )
    (states, y), pull = system.run(runs), random.normal(size=(12, 2))
    gradient, jacobian = system.sensitivities(runs, states, slice(0, 12), pull, np.ones(12))
    nudged = [system.with_vector(system.vector + step).run(runs)[1] for step in 1e-6 * np.eye(len(system.vector))]
    slopes = np.roll(
        np.array([(each - y).ravel() / 1e-6 for each in nudged]).T, 3, axis=1
    )  # the first state comes first
    np.testing.assert_allclose(jacobian, slopes, atol=1e-3)
    np.testing.assert_allclose(gradient, pull.ravel() @ slopes, atol=1e-3)


@pytest.mark.parametrize("loss", ["l1", "l2"])
def test_ridge_finds_a_long_response_among_many_idle_inputs(loss, tmp_path):
    learner = build("ridge", loss, setup={"layout": Layout(signals=tuple(range(30)))}, lags=40)
    assert error_of(learner, lambda u: lfilter([0] * 25 + [1], [1, -0.5], u), tmp_path, inputs=30) < 0.02


@pytest.mark.parametrize("name", ["ridge", "state_space"])
def test_a_periodic_recording_is_continued_from_its_own_end(name, tmp_path):
    learner = build(name, "l2", setup=ONE_SIGNAL)
    assert error_of(learner, lambda u: lfilter(*RINGING, np.tile(u, 4))[:, -600:], tmp_path, 30) < 0.03


def test_the_state_space_model_runs_free_where_ridge_cannot(tmp_path):
    def heating(u):
        return np.tanh(lfilter([0.05], [1, -0.97], u**2 - 1))

    errors = [
        error_of(build(name, "l2", setup=ONE_SIGNAL), heating, tmp_path / name, 150)
        for name in ("state_space", "ridge")
    ]
    assert errors[0] < 0.1 < 0.8 < errors[1]


@pytest.mark.parametrize("count", [10, 150])
def test_a_known_start_sets_the_first_state(count, tmp_path):
    def data(seed):
        random = np.random.default_rng(seed)
        u = random.normal(size=(count, 60))
        y = lfilter([0.1], [1, -0.97], u, zi=2 * random.normal(size=(count, 1)))[0]
        later = np.arange(60) >= 3
        return replace(examples(np.stack([u, np.where(later, np.nan, y)], axis=2), y), scored=np.tile(later, count))

    learner = build("state_space", "l2", setup={"layout": Layout(signals=(0,), known=(1,))})
    assert relative_error(learner, fit(learner, data(0), tmp_path, 100), data(1)) < 0.1


def test_trees_correct_what_ridge_leaves(tmp_path):
    def ringing_and_bent(u):
        return lfilter(*RINGING, u) + 2 * np.abs(u)

    ridge, trees = (build(name, "l2", setup=ONE_SIGNAL) for name in ("ridge", "lightgbm"))
    learners = {"both": Residual(trees, ridge), "ridge": ridge, "trees": trees}
    errors = {name: error_of(learner, ringing_and_bent, tmp_path / name, 150) for name, learner in learners.items()}
    assert errors["both"] < 0.6 * min(errors["ridge"], errors["trees"])


def test_selection_keeps_the_one_useful_column_of_many(tmp_path):
    assert error_of(Selected(build("lightgbm", "l2"), 1), np.abs, tmp_path, 150, inputs=200) < 0.2


@pytest.mark.parametrize(
    "name", sorted({*BUILT_IN["learner"]} - {"constant", "random", "flaml", "mljar", "naive_bayes"})
)
def test_a_causal_learner_is_blind_to_later_rows(name, tmp_path):
    settings = {"window": 16, "kernels": [3], "blocks": 2} if name in ("gru", "lstm", "transformer", "unet") else {}
    u = np.random.default_rng(0).normal(size=(6, 70, 1))
    y = np.roll(u[:, :, 0], -1, axis=1) + u[:, :, 0]  # looking ahead would pay

    def early(learner, output, values):
        data = examples(values, y[:, : values.shape[1]])
        return checked_prediction(learner, data, output.model, 1).reshape(6, -1)[:, :37]

    for causal in (True, False) if settings or name == "ridge" else (True,):
        learner = build(name, "l2", setup=ONE_SIGNAL, causal=causal, **settings)
        output = fit(learner, examples(u, y), tmp_path / str(causal), 8)
        for changed in (np.concatenate([u[:, :37], 3 - u[:, 37:]], axis=1), u[:, :37]):
            assert np.allclose(early(learner, output, changed), early(learner, output, u), atol=1e-5) == causal
