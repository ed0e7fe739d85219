from dataclasses import replace

from hypothesis import given, settings
from hypothesis import strategies as st
from support import candidates

from harness.experiment.loading import locate
from harness.sweep.costs import Costs, Extent
from harness.sweep.machine import Machine
from harness.sweep.packing import Capacity, Load
from harness.sweep.planning import Planner

COMPARE = candidates(locate("ventilator-compare"))
FULL_SIZE = Costs(Extent(2_270_000, 2_400_000, 6_036_000), Extent(1_510_000, 1_600_000, 4_024_000), 75_450, 3)


def planner_for(cores, folds, rows):
    return Planner(Capacity((Machine("a", cores, 1e11),)), Costs(Extent(rows, rows, rows), fold_count=folds))


def at_full_size(memory, cap=None):
    return Planner(Capacity((Machine("a", 2, memory),)), FULL_SIZE, cap)


def test_the_comparison_gives_twelve_trials_the_same_time():
    folds, times = planner_for(2, 3, 43_000).first_round(COMPARE, 580)
    assert (folds, len(times), len(set(times))) == (3, 12, 1)
    assert 0.98 * 580 < sum(times) * folds / 2 <= 580


def test_a_short_budget_drops_folds_first():
    planner = planner_for(2, 3, 43_000)
    assert [planner.first_round(COMPARE, seconds)[0] for seconds in (5, 45, 80, 300)] == [1, 1, 2, 3]


def test_a_budget_too_short_for_one_fold_still_fills_the_cores():
    assert planner_for(4, 6, 2_000_000).first_round(COMPARE[-1:], 60)[0] == 4


def test_fixed_seconds_are_kept_and_shares_take_the_rest():
    fixed, small, large = replace(COMPARE[4], seconds=12), COMPARE[4], replace(COMPARE[4], share=3)
    _, (first, second, third) = planner_for(2, 4, 1000).first_round([fixed, small, large], 100)
    assert first == 3
    assert abs(third / second - 3) < 0.01


def test_fold_seconds_gives_up_folds_and_not_time():
    tree, net = COMPARE[4], replace(COMPARE[-1], fold_seconds=100)
    planner = planner_for(2, 10, 40_000)
    plans = [planner.first_round([tree, net], seconds) for seconds in (30, 150, 290, 600)]
    assert [folds for folds, _ in plans] == [2, 2, 4, 10]
    assert [times[1] >= 100 for _, times in plans] == [False, True, True, True]
    assert plans[0][1][0] >= planner.least(tree)


def test_a_refit_takes_the_place_of_a_fold_on_the_cores():
    net = replace(COMPARE[-1], fold_seconds=100, refits=1)
    folds, (seconds,) = planner_for(2, 10, 40_000).first_round([net], 250)
    assert (folds, round(seconds)) == (3, 125)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.floats(0.1, 50), min_size=1, max_size=6), st.integers(1, 16), st.integers(2, 8), st.floats(5, 5000))
def test_a_plan_fits_its_time_and_its_cores(shares, cores, fold_count, seconds):
    candidates = [replace(candidate, share=share) for candidate, share in zip(COMPARE, shares, strict=False)]
    folds, times = (planner := planner_for(cores, fold_count, 40_000)).first_round(candidates, seconds)
    loads = [planner.load(each, time, 1, folds * sum(times)) for each, time in zip(candidates, times, strict=True)]
    assert 1 <= folds <= fold_count
    assert all(1 <= load.threads <= cores for load in loads)
    assert 0.85 * seconds < planner.span(candidates, times, folds) <= seconds + 1e-6


def test_the_comparison_stays_fair_at_full_size_and_subsamples_only_what_cannot_finish():
    folds, times = (planner := at_full_size(20e9)).first_round(COMPARE, 3550)
    assert (folds, len(set(times))) == (3, 1)
    assert {each.recipe.learner.name for each in COMPARE if planner.sample(each, times[0]) < 1} == {"mljar"}


def test_test_predictions_count_in_the_least_time():
    without_test = replace(at_full_size(20e9), costs=replace(FULL_SIZE, test=Extent()))
    assert at_full_size(20e9).least(COMPARE[-1]) > without_test.least(COMPARE[-1]) + 5


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.sampled_from(COMPARE), st.floats(1, 2000), st.floats(3e9, 2e10))
def test_a_sample_fits_the_memory_and_grows_with_time_and_memory(candidate, seconds, cap):
    sample = at_full_size(1e11, cap).sample(candidate, seconds)
    assert 0 < sample <= at_full_size(1e11, 2 * cap).sample(candidate, 2 * seconds) <= 1
    assert FULL_SIZE.memory(candidate, sample) <= cap


def test_small_data_is_never_subsampled():
    small = Costs(Extent(40_000, 40_000, 100_000), sequences=1300, fold_count=3)
    assert {small.sample(candidate, seconds=0.1, memory=1e6) for candidate in COMPARE} == {1}


def test_a_job_that_needs_the_memory_of_two_cores_gets_both():
    need = FULL_SIZE.memory(COMPARE[5], 1)
    assert [at_full_size(times * need).load(COMPARE[5], 100, 1, 1e4).threads for times in (1.5, 2.5)] == [2, 1]


def test_nets_queue_for_the_machines_with_a_gpu():
    span = Capacity((Machine("a", 6, 1e9), Machine("b", 2, 1e9, ("0",)))).span
    assert [round(span([Load(100, 1, gpu)] * 8)(1)) for gpu in (False, True)] == [100, 400]


def test_a_long_queue_is_laid_out_nearly_exactly():
    assert abs(Capacity((Machine("a", 4, 1e9),)).span([Load(9.9, 1)] * 1000)(1) - 2500) < 10
