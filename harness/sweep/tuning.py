"""Settings to try next, from FLAML's cost-aware local search. It runs as a job, since importing FLAML takes seconds."""

from collections.abc import Mapping, Sequence
from typing import Any

PRELOAD = ("flaml", "lightgbm", "xgboost")  # as for the learner, so that one worker serves both
MOST_ASKS = 200


def suggest(
    space: Mapping[str, Sequence[float]], tried: list[dict[str, Any]], count: int, seed: int
) -> list[dict[str, Any]]:
    """`tried` holds each earlier trial's `settings`, `error` and `seconds`; the first's settings are the cheap ones.

    The search keeps no state of its own: it is told those again, so a resumed sweep goes on where it was.
    """
    from flaml import CFO, tune

    domains = {
        name: tune.lograndint(low, high + 1) if isinstance(low, int) else tune.loguniform(low, high)
        for name, (low, high) in space.items()
    }
    points = [
        {name: min(max(each["settings"][name], low), high) for name, (low, high) in space.items()} for each in tried
    ]
    best = sorted(range(len(tried)), key=lambda number: tried[number]["error"])[:2]
    search = CFO(
        space=domains,
        metric="error",
        mode="min",
        low_cost_partial_config={name: value for name, value in points[0].items() if isinstance(value, int)},
        points_to_evaluate=[points[number] for number in best],
        cost_attr="seconds",
        seed=seed,
    )
    found: list[dict[str, Any]] = []
    for ask in range(MOST_ASKS):
        if (point := search.suggest(str(ask))) is None or point in found:
            continue
        if point in points:
            search.on_trial_complete(str(ask), tried[points.index(point)] | {"config": point})
        elif len(found := [*found, point]) == count:
            break
    return [{name: type(space[name][0])(f"{value:.3g}") for name, value in point.items()} for point in found]
