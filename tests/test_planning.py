from dataclasses import replace

from hypothesis import given, settings
from hypothesis import strategies as st
from support import candidates

from harness.experiment.loading import locate
from harness.sweep.packing import makespan, thread_counts
from harness.sweep.planning import Planner

COMPARE = candidates(locate("ventilator-compare"))


def test_the_comparison_gives_twelve_trials_the_same_time():
    folds, times = Planner(cores=2, fold_count=3, rows=43_000).first_round(COMPARE, 580)
    assert (folds, len(times), len(set(times))) == (3, 12, 1)
    assert 0.98 * 580 < sum(times) * folds / 2 <= 580


def test_a_short_budget_drops_folds_first():
    planner = Planner(cores=2, fold_count=3, rows=43_000)
    assert [planner.first_round(COMPARE, seconds)[0] for seconds in (5, 45, 80, 300)] == [1, 1, 2, 3]


def test_a_budget_too_short_for_one_fold_still_fills_the_cores():
    assert Planner(cores=4, fold_count=6, rows=2_000_000).first_round(COMPARE[-1:], 60)[0] == 4


def test_fixed_seconds_are_kept_and_shares_take_the_rest():
    fixed, small, large = replace(COMPARE[4], seconds=12), COMPARE[4], replace(COMPARE[4], share=3)
    _, (first, second, third) = Planner(cores=2, fold_count=4, rows=1000).first_round([fixed, small, large], 100)
    assert first == 3
    assert abs(third / second - 3) < 0.01


def test_fold_seconds_gives_up_folds_and_not_time():
    tree, net = COMPARE[4], replace(COMPARE[-1], fold_seconds=100)
    planner = Planner(cores=2, fold_count=10, rows=40_000)
    plans = [planner.first_round([tree, net], seconds) for seconds in (30, 150, 290, 600)]
    assert [folds for folds, _ in plans] == [2, 2, 4, 10]
    assert [times[1] >= 100 for _, times in plans] == [False, True, True, True]
    assert plans[0][1][0] >= planner.least(tree)


def test_a_refit_takes_the_place_of_a_fold_on_the_cores():
    net = replace(COMPARE[-1], fold_seconds=100, refits=1)
    folds, (seconds,) = Planner(cores=2, fold_count=10, rows=40_000).first_round([net], 250)
    assert (folds, round(seconds)) == (3, 125)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.floats(0.1, 50), min_size=1, max_size=6), st.integers(1, 16), st.integers(2, 8), st.floats(5, 5000))
def test_a_plan_fits_its_time_and_its_cores(shares, cores, fold_count, seconds):
    candidates = [replace(candidate, share=share) for candidate, share in zip(COMPARE, shares, strict=False)]
    folds, times = Planner(cores, fold_count, 40_000).first_round(candidates, seconds)
    jobs = [time for time in times for _ in range(folds)]
    threads = thread_counts(jobs, cores)
    assert 1 <= folds <= fold_count
    assert all(1 <= count <= cores for count in threads)
    assert 0.85 * seconds < makespan(list(zip(jobs, threads, strict=True)), [0.0] * cores) <= seconds + 1e-6
