import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import breath_dataset

from harness import InputError
from harness.data.folds import deal


def by_sequence(dataset):
    return dataset.folds.of_row[dataset.train.offsets[:-1]]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 40), min_size=1), st.integers(2, 6), st.integers(0, 9))
def test_groups_stay_whole_and_strata_spread_evenly(groups, count, seed):
    groups = np.array(groups)
    parts = deal(groups, groups % 3, count, seed)
    part_of = dict(zip(groups, parts, strict=True))
    assert all(part_of[group] == part for group, part in zip(groups, parts, strict=True))
    for chosen in ([0], [1], [2], [0, 1, 2]):
        sizes = np.bincount([part for group, part in part_of.items() if group % 3 in chosen], minlength=count)
        assert sizes.max() - sizes.min() <= 1


def test_every_fold_has_its_share_of_each_lung(breaths):
    dataset = breath_dataset(breaths, 3, 0)
    lungs = dataset.strata(dataset.train)[1][dataset.train.offsets[:-1]]
    counts = np.array([np.bincount(by_sequence(dataset)[lungs == lung], minlength=3) for lung in range(9)])
    assert np.ptp(counts, axis=1).max() <= 1
    assert (by_sequence(dataset) != by_sequence(breath_dataset(breaths, 3, 1))).any()


def test_a_column_can_give_the_folds(breaths):
    dataset = breath_dataset(breaths, ["R"], 0)
    np.testing.assert_array_equal(np.array([5, 20, 50])[by_sequence(dataset)], dataset.train.first_values(["R"])["R"])
    assert breath_dataset(breaths, ["R", "C"], 0).fold_count == 9


@pytest.mark.parametrize(("folds", "message"), [(["u_out"], "constant within"), (["site"], "no column")])
def test_impossible_folds_are_refused(breaths, folds, message):
    with pytest.raises(InputError, match=message):
        breath_dataset(breaths, folds, 0)
