import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import sequences

from harness import InputError
from harness.features import sets
from harness.features.formulas import parse
from harness.features.sets import Context, FeatureSet
from harness.features.transforms import TRANSFORMS
from harness.tasks.ventilator import TASK

ragged = st.lists(st.integers(1, 9), min_size=1, max_size=6)


def smoothed(part, seconds, state=0.0):
    values = []
    for x, dt in zip(part.x, part.t.diff().fillna(0).abs(), strict=True):
        state += (x - state) * dt / (dt + seconds)
        values.append(state)
    return values


def time_since(time, on):
    return (time - time.groupby((on != on.shift()).cumsum()).transform("first")).where(on, 0)


def regime(time, pivot):
    before, after = (time - pivot) / (pivot - time.iloc[0]), (time - pivot) / (time.iloc[-1] - pivot)
    return before.where(time < pivot, after).fillna(0)


PANDAS = {
    "lag(x, 3)": lambda part: part.x.shift(3).fillna(0),
    "lag(x, -2)": lambda part: part.x.shift(-2).fillna(0),
    "diff(x, 1)": lambda part: part.x - part.x.shift(1).fillna(0),
    "dt()": lambda part: part.t.diff().fillna(0),
    "step()": lambda part: range(len(part)),
    "cumsum(x)": lambda part: part.x.cumsum(),
    "integral(x)": lambda part: (part.x * part.t.diff().fillna(0)).cumsum(),
    "smooth(x, 0.3)": lambda part: smoothed(part, 0.3),
    "first(x) + seq_max(x) * seq_min(x)": lambda part: [part.x.iloc[0] + part.x.max() * part.x.min()] * len(part),
    "-x / seq_mean(x)": lambda part: -part.x / part.x.mean(),
    "clip(x, -1, 0.5) ** 2 + (x > 0.5)": lambda part: part.x.clip(-1, 0.5) ** 2 + (part.x > 0.5),
    "sqrt(abs(col('x'))) + log1p(exp(x))": lambda part: part.x.abs() ** 0.5 + np.log1p(np.exp(part.x)),
    "normalise(x - 0.5)": lambda part: (part.x - 0.5) / (part.x - 0.5).abs().max(),
    "normalise(0 * x)": lambda part: 0 * part.x,
    "trend(x, 2)": lambda part: (part.x.diff(2) / part.t.diff(2)).fillna(0),
    "trend(x, -4)": lambda part: ((part.x.shift(-4) - part.x) / (part.t.shift(-4) - part.t)).fillna(0),
    "since(x > 0.3)": lambda part: time_since(part.t, part.x > 0.3),
    "peak_regime(x)": lambda part: regime(part.t, part.t[part.x.idxmax()]),
    "onset_regime(x > 0.7)": lambda part: regime(part.t, [*part.t[part.x > 0.7], part.t.iloc[-1]][0]),
    "past(x, 2) - past(x, -1)": lambda part: (
        part.x.shift(2).fillna(part.x.iloc[0]) - part.x.shift(-1).fillna(part.x.iloc[-1])
    ),
    "hold(x / (x > 0.5) * (x > 0.5))": lambda part: part.x.where(part.x > 0.5).ffill(),
    "pace(0.5)": lambda part: (part.t.diff() / 0.5).fillna(1),
    "average(x, 0.3)": lambda part: smoothed(part, 0.3, part.x.iloc[0]),
    "ahead(x, 0.3)": lambda part: smoothed(part[::-1], 0.3, part.x.iloc[-1])[::-1],
    "window_mean(x, 3)": lambda part: part.x.rolling(3, 1).mean(),
    "window_std(x, 4)": lambda part: part.x.rolling(4, 1).std(ddof=0),
    "window_max(x, 5) + window_min(x, 3)": lambda part: part.x.rolling(5, 1).max() + part.x.rolling(3, 1).min(),
    "seq_std(x)": lambda part: [part.x.std(ddof=0)] * len(part),
    "asinh(x) - tanh(x)": lambda part: np.arcsinh(part.x) - np.tanh(part.x),
    "sin(x) * cos(x)": lambda part: np.sin(2 * part.x) / 2,
    "fill(neighbour(x, -2), 7) + missing(neighbour(x, 1))": lambda part: (
        part.x.shift(-2).fillna(7) + part.x.shift().isna()
    ),
    "mean_around(x, 2)": lambda part: part.x.rolling(5, 1, center=True).mean(),
    "mean_ahead(x, 3)": lambda part: part.x[::-1].rolling(3, 1).mean()[::-1],
    "polarity(x - 0.5)": lambda part: [np.sign(part.x.mean() - 0.5)] * len(part),
    "until(x > 0.3)": lambda part: -time_since(part.t[::-1], part.x[::-1] > 0.3)[::-1],
    "repeated(x, 0) - repeated(x, 1)": lambda part: [1] * len(part),
}


@settings(derandomize=True, deadline=None, max_examples=20)
@given(ragged)
def test_transforms_match_pandas_on_ragged_sequences(lengths):
    random = np.random.default_rng(lengths)
    frame = pd.DataFrame({"x": random.random(sum(lengths)), "t": random.random(sum(lengths)).cumsum()})
    data = sequences(lengths, x=frame.x.to_numpy(), t=frame.t.to_numpy())
    matrix = FeatureSet("all", {text: text for text in PANDAS}).matrix(data, "t", Context())
    parts = [part for _, part in frame.groupby(np.repeat(range(len(lengths)), lengths))]
    for column, (text, reference) in enumerate(PANDAS.items()):
        expected = np.concatenate([reference(part) for part in parts])
        np.testing.assert_allclose(matrix[:, column], expected, rtol=1e-5, atol=1e-7, err_msg=text)


@pytest.mark.parametrize("text", PANDAS)
def test_a_formula_that_passes_as_causal_is_blind_to_later_rows(text):
    random, features = np.random.default_rng(0), FeatureSet("one", {"one": text})
    x, t = random.random(40), random.random(40).cumsum()
    whole = features.matrix(sequences([40], x=x, t=t), "t", Context())
    cuts = [features.matrix(sequences([end], x=x[:end], t=t[:end]), "t", Context()) for end in (3, 11, 25)]
    blind = all(np.array_equal(cut, whole[: len(cut)], equal_nan=True) for cut in cuts)
    assert blind != features.sees_future(["x", "t"]) or text == "normalise(0 * x)"


def test_every_transform_has_a_reference():
    """The two that are fitted have theirs in test_shapes.py."""
    assert [name for name in TRANSFORMS if f"{name}(" not in " ".join(PANDAS)] == ["euclidean_shape", "dtw_shape"]


@pytest.mark.parametrize("name", sorted(TASK.feature_sets))
def test_a_sequence_has_the_same_features_in_any_company(name, breaths, monkeypatch, tmp_path):
    data = TASK.read(breaths / "test.csv", labelled=False)[0]
    features = FeatureSet(name, dict(TASK.feature_sets[name]))
    context = Context(fitted=features.fit(data, "time_step"))
    together = features.matrix(data, "time_step", context)
    monkeypatch.setattr(sets, "CHUNK_ROWS", 7)
    features.write([data], "time_step", context, tmp_path / "alone.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "alone.npy"), together)
    assert np.isfinite(together).all()


def test_a_missing_value_does_not_spread_and_infinity_becomes_missing():
    data = sequences([3], x=np.array([1, np.nan, 0.0]), t=np.arange(3.0))
    matrix = FeatureSet("", {"a": "cumsum(x)", "b": "seq_mean(x)", "c": "1 / x"}).matrix(data, "t", Context())
    np.testing.assert_array_equal(matrix.T, [[1, 1, 1], [0.5, 0.5, 0.5], [1, np.nan, np.nan]])


def test_joined_sets_keep_each_feature_once_whatever_its_name():
    parts = [FeatureSet("", {"a": "col('x')", "b": "lag(x, 1)"}), FeatureSet("", {"c": "x", "b": "lag(x, 2)"})]
    assert list(FeatureSet.join("both", parts, ["x"]).formulas.values()) == ["col('x')", "lag(x, 1)", "lag(x, 2)"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lag(pressure, 1)", "'pressure' is not an input"),
        ("cumsun(u_in)", "Did you mean 'cumsum'"),
        ("lag(u_in)", r"Write lag\(x, steps\)"),
        ("lag(u_in, 1.5)", "whole number"),
        ("u_in +", "not a formula"),
        ("u_in.sum()", "not allowed"),
    ],
)
def test_bad_formulas_are_explained(text, message):
    with pytest.raises(InputError, match=message):
        parse(text, TASK.columns.inputs)
