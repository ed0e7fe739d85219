"""What to try on unknown data, when the experiment lists no trials."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from harness.data.dataset import Dataset
from harness.features.automatic import MANY_SEQUENCES
from harness.features.sets import FeatureSet

SELECTED = 128  # features, to which a much wider set is narrowed inside each fold
TREES, TREE_CELLS = ("lightgbm", "flaml", "mljar"), 15_000_000

FEW_ROWS, SOME_ROWS, SCREENED_ROWS = 10_000, 60_000, 600_000
LONG = 256  # steps in a sequence
REGULARISED = {"dropout": 0.1, "mixup": 0.5, "difference_weight": 0.0}

Space = dict[str, tuple[float, float]]  # the bounds of each setting, which is searched on a logarithmic scale
Standing = Mapping[str, float]  # each family's least error so far, over the least of all


@dataclass(frozen=True)
class Family:
    name: str
    trial: dict[str, Any]  # as in an experiment file
    stage: Literal["baseline", "screening", "follow-up"]
    seconds: float  # the least for a fold that tells whether it is any good
    growth: float = 0.0  # its error tends to fall with its time to this power
    starts: tuple[dict[str, Any], ...] = ({},)  # settings to screen; the first is the cheapest
    space: Space = field(default_factory=dict)
    search_seconds: float = 0.0  # the least for a fold that tells good settings from bad
    worth_trying: Callable[[Standing], bool] = lambda standing: True


def portfolio(dataset: Dataset, sets: Mapping[str, FeatureSet]) -> list[Family]:
    if dataset.problem.columns.events:
        return _for_events(dataset)
    rows, numbers = int(dataset.train.validated.sum()), not dataset.problem.has_classes
    targets, cost = len(dataset.problem.columns.outputs), rows + int(dataset.test.scored.sum()) / 4
    bounded = min(cost, 1_500_000)

    def on(learner: str, features: str, **keys: Any) -> dict[str, Any]:
        # Trees bin every column afresh for each target, so on much data they can afford few.
        count = max(min(TREE_CELLS // (rows * targets), SELECTED), SELECTED // 4) if learner in TREES else SELECTED
        wide = len(sets[features].formulas) > 1.7 * count
        return {"learner": learner, "features": features, **({"select": count} if wide else {}), **keys}

    def near(name: str, times: float) -> Callable[[Standing], bool]:
        return lambda standing: standing.get(name, float("inf")) <= times

    # Beyond some size a short trial fits a sample, and only predicting still grows.
    beyond = max(rows / dataset.fold_count + int(dataset.test.scored.sum()) - SCREENED_ROWS, 0)
    tree_seconds = 1 + (min(cost, SCREENED_ROWS) / 100_000 + beyond / 300_000) * targets
    net_seconds = 3.5 + min(cost, SCREENED_ROWS) / 40_000 + beyond / 200_000
    trees: Space = {
        "num_leaves": (4, 512),
        "min_data_in_leaf": (2, 500),
        "feature_fraction": (0.1, 1.0),
        "learning_rate": (0.02, 0.3),
    }
    quick = {"extra_trees": False, "num_leaves": 31, "learning_rate": 0.1, "feature_fraction": 0.4, "max_bin": 63}
    lightgbm = on("lightgbm", "auto", settings=quick)
    # With few sequences, a net would use the features of whole ones, and of the future, to tell them apart.
    net_features = "auto" if len(dataset.train) >= MANY_SEQUENCES or not numbers else "slow"
    net_settings: dict[str, Any] = {"weight_decay": 0.25 if rows < SOME_ROWS else 0.1}
    if dataset.train.rows > LONG * len(dataset.train):  # long windows make steps dear, and more steps beat more depth
        net_settings |= {"blocks": 2, "window": 192, "difference_weight": 0.0}
    if not numbers:  # labels of classes say little, and a net soon knows them by heart
        net_settings |= REGULARISED
    lstm = on("lstm", net_features, settings=net_settings)
    net: dict[str, Any] = {
        "space": {"weight_decay": (0.02, 2.0), "window": (32, 1024), "blocks": (1, 4)},
        "search_seconds": 3 + rows / 5_000,
    }
    families = [
        Family("constant", {"learner": "constant", "features": "signals", "steps": 1}, "baseline", 0.5 + cost / 1e6),
        Family("lightgbm", lightgbm, "screening" if numbers else "baseline", tree_seconds, 0.04, space=trees),
        Family("lstm", lstm, "screening", net_seconds, 0.2, **net),
        Family(
            "flaml", on("flaml", "auto"), "follow-up", 2 + 2 * tree_seconds, 0.05, worth_trying=near("lightgbm", 1.2)
        ),
        Family(
            "mljar",
            on("mljar", "auto"),
            "follow-up",
            5 * targets + 3 * tree_seconds,
            0.05,
            worth_trying=near("lightgbm", 1.1),
        ),
    ]
    if not numbers:
        return [
            *families,
            Family(
                "unet", on("unet", net_features), "follow-up", net_seconds, 0.15, worth_trying=near("lstm", 1.2), **net
            ),
        ]

    ridge_seconds, state_seconds = (
        2 + bounded * max(len(sets["slow"].formulas) / 80, 1) / 50_000,
        1.5 + bounded / 50_000,
    )
    families += [
        Family("ridge", {"learner": "ridge", "features": "slow", "refits": 1}, "baseline", ridge_seconds),
        Family(
            "state_space",
            {"learner": "state_space", "features": "signals"},
            "screening",
            state_seconds,
            0.12,
            ({"states": 4}, {"states": 9}, *([{"hidden": 20, "jolt": 0.6}] if rows < FEW_ROWS else [])),
            {"states": (2, 32), "hidden": (4, 32), "decay": (0.2, 100.0)},
        ),
    ]
    for base, seconds, lead in (("ridge", ridge_seconds, 1.7), ("state_space", 2 * state_seconds, 1.15)):
        worth_trying = near(base, lead)
        correcting, trial = lstm | {"residual_of": base}, lightgbm | {"residual_of": base}
        families += [
            Family(f"lstm on {base}", correcting, "follow-up", seconds + net_seconds, 0.1, worth_trying=worth_trying),
            Family(f"lightgbm on {base}", trial, "follow-up", seconds + tree_seconds, 0.02, worth_trying=worth_trying),
        ]
    return families


def _for_events(dataset: Dataset) -> list[Family]:
    """Events are few however many the rows, so the models are small."""
    problem, cost = dataset.problem, dataset.train.rows + dataset.test.rows / 4
    assert problem.columns.events
    reach = max(problem.columns.events.tolerances) / (problem.interval or 1)
    shared = {"features": "auto", "time_of_day": bool(problem.columns.clock)}
    trees = {"num_leaves": 4, "learning_rate": 0.1, "min_data_in_leaf": 30, "max_bin": 63, "lambda_l2": 5.0, "bags": 4}
    trees |= {"feature_fraction": 0.4, "extra_trees": True}
    net = REGULARISED | {"input_dropout": 0.3, "width": 32, "window": int(min(max(32 * reach, 64), 4096))}
    net |= {"stride": int(min(max(reach / 10, 1), 32))}
    space: Space = {"num_leaves": (2, 64), "feature_fraction": (0.1, 1.0), "lambda_l2": (0.5, 200.0)}
    families = [
        Family("constant", {"learner": "constant", "features": "signals", "steps": 1}, "baseline", 0.5 + cost / 1e6),
        Family(
            "lightgbm",
            shared | {"learner": "lightgbm", "settings": trees},
            "baseline",
            2 + cost / 1e5,
            0.04,
            space=space,
        ),
    ]
    for name, blocks in (("unet", 3), ("lstm", 1)):
        trial = shared | {"learner": name, "settings": net | {"blocks": blocks}}
        families.append(Family(name, trial, "screening", 3.5 + cost / 1e5, 0.1))
    return families
