"""The scheduler's decisions, against made-up learners and a made-up clock."""

import math
from dataclasses import replace

import pytest
from tables import base_table, read

from harness.experiment.portfolio import portfolio
from harness.features.automatic import automatic_sets
from harness.sweep.scheduler import Scheduler, Tried
from harness.sweep.tuning import suggest

DATASET = read(base_table(30, 1000)).dataset
FAMILIES = portfolio(DATASET, automatic_sets(DATASET.train, DATASET.problem))


def spend(errors, budget, lanes=1.0, tried=(), spent=0.0, families=FAMILIES):
    """`errors` gives a family's error after one second, and the power with which it falls."""
    tried, left = list(tried), budget - spent
    for _ in range(200):
        scheduler = Scheduler(families, tried, budget, left, lanes, lambda family, earlier, count: [{}] * count)
        if left < 0.3 or not (planned := scheduler.next_round()):
            return tried, left
        for each in planned.proposals:
            first, power = errors.get(each.family.name, (5.0, 0.0))
            tried.append(
                Tried(
                    each.family,
                    planned.stage,
                    each.settings,
                    each.seconds,
                    each.seconds,
                    first * each.seconds**-power,
                    0.0,
                )
            )
        times = [each.seconds for each in planned.proposals]
        left -= max(sum(times) / lanes, *times)
    raise AssertionError("the rounds never end")


def share(tried, name):
    return sum(each.used for each in tried if each.family.name == name) / sum(each.used for each in tried)


@pytest.mark.parametrize("lanes", [0.4, 1.0, 3.2])
@pytest.mark.parametrize("budget", [60, 180, 3600])
def test_a_baseline_comes_first_and_most_time_goes_to_the_winner(budget, lanes):
    tried, left = spend({"state_space": (1.0, 0.2)}, budget, lanes)
    assert [each.family.name for each in tried[:2]] == ["constant", "ridge"]
    assert share(tried, "state_space") > 0.5
    assert -0.02 * budget < left < 0.15 * budget


def test_a_slow_starter_overtakes_a_quick_one_that_stalls():
    tried, _ = spend({"lstm": (1.7, 0.25), "state_space": (1.0, 0.0)}, 600)
    assert max(tried, key=lambda each: each.used).family.name == "lstm"


def test_follow_ups_go_to_what_does_well():
    on_trees, on_ridge = (
        {each.family.name for each in spend({name: (1.0, 0.0)}, 300)[0]} for name in ("lightgbm", "ridge")
    )
    assert {"flaml", "mljar"} <= on_trees - on_ridge
    assert {"lstm on ridge", "lightgbm on ridge"} <= on_ridge - on_trees


def test_a_larger_budget_screens_what_was_too_dear_and_repeats_no_baseline():
    short, left = spend({"lstm": (1.0, 0.2)}, 10)
    assert share(short, "lstm") == 0
    longer, _ = spend({"lstm": (1.0, 0.2)}, 200, tried=short, spent=10 - left)
    assert share(longer, "lstm") > 0.5
    assert [each.family.name for each in longer].count("ridge") == 1


def test_data_too_large_to_screen_still_uses_the_budget():
    families = [replace(family, seconds=30.0 if family.growth else 1.0) for family in FAMILIES]
    assert spend({}, 100, families=families)[1] < 15


def test_rounds_end_when_everything_fails():
    tried, _ = spend(dict.fromkeys((family.name for family in FAMILIES), (math.inf, 0.0)), 180)
    assert len({each.family.name for each in tried}) >= 5


def test_the_search_walks_towards_better_settings():
    def trial(settings):
        error = math.log(settings["states"] / 16) ** 2 + math.log(settings["decay"] / 0.5) ** 2
        return {"settings": settings, "error": error, "seconds": settings["states"]}

    tried = [trial({"states": 4, "decay": 10.0, "jolt": 0.6})]
    for seed in range(12):
        tried += map(trial, suggest({"states": (2, 32), "decay": (0.1, 100.0)}, tried, 2, seed))
    assert min(each["error"] for each in tried) < 0.1 * tried[0]["error"]
    assert len({str(each["settings"]) for each in tried}) == 25
    assert {each["settings"]["jolt"] for each in tried} == {0.6}
