import numpy as np
import pandas as pd
import pytest
from support import sequences

from harness.features import shapes
from harness.features.sets import Context, FeatureSet

FAMILIES = (np.sin, np.cos, np.negative)


def make(count, seed):
    random = np.random.default_rng(seed)
    lengths, families = random.integers(20, 60, count), np.arange(count) % 3
    parts = [FAMILIES[family](np.linspace(0, 6, length)) for family, length in zip(families, lengths, strict=True)]
    x = np.concatenate(parts) + random.normal(0, 0.05, lengths.sum())
    return sequences(list(lengths), x=x, t=np.arange(len(x), dtype=float)), families


def clusters(distance, train, data):
    features = FeatureSet("", {"shape": f"{distance}_shape(x)"})
    fitted = features.fit(train, "t")
    return features.matrix(data, "t", Context(fitted=fitted))[data.offsets[:-1], 0], np.array(*fitted.values())


def plain_dtw(one, other):
    cost = np.full((len(one) + 1, len(other) + 1), np.inf)
    cost[0, 0] = 0
    for i in range(len(one)):
        for j in range(max(0, i - shapes.WARP + 1), min(len(other), i + shapes.WARP)):
            cost[i + 1, j + 1] = (one[i] - other[j]) ** 2 + min(cost[i, j], cost[i + 1, j], cost[i, j + 1])
    return cost[-1, -1]


@pytest.mark.parametrize(("distance", "plain"), [("euclidean", lambda a, b: ((a - b) ** 2).sum()), ("dtw", plain_dtw)])
def test_new_sequences_get_their_nearest_curve_and_families_stay_apart(distance, plain):
    unseen, families = make(24, 1)
    found, curves = clusters(distance, make(150, 0)[0], unseen)
    assert (pd.Series(families).groupby(found).nunique() == 1).all()
    for number, (_, x) in enumerate(pd.Series(unseen.inputs["x"]).groupby(unseen.per_row(np.arange(24)))):
        curve = np.interp(np.linspace(0, 1, shapes.POINTS), np.linspace(0, 1, len(x)), x)
        assert found[number] == np.argmin([plain(curve, mean) for mean in curves])


@pytest.mark.parametrize("distance", ["euclidean", "dtw"])
@pytest.mark.parametrize("lengths", [[1], [3, 1, 2], [5] * 30])
def test_finding_no_cluster_is_no_crash(distance, lengths):
    flat = sequences(lengths, x=np.full(sum(lengths), np.nan), t=np.arange(sum(lengths), dtype=float))
    assert set(clusters(distance, flat, make(6, 0)[0])[0]) == {0}
