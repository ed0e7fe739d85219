"""Settings to try next, from FLAML's cost-aware local search. It runs as a job, since importing FLAML takes seconds."""

from collections.abc import Mapping, Sequence
from typing import Any

from harness.learners.flaml import Flaml

PRELOAD = Flaml.preload  # so that one worker serves both
MOST_ASKS = 200


def suggest(
    space: Mapping[str, Sequence[float]], tried: list[dict[str, Any]], count: int, seed: int
) -> list[dict[str, Any]]:
    """`tried` holds each earlier trial's `settings`, `error` and `seconds`; the first's settings are the cheap ones.

    The search keeps no state of its own: it is told those again, so a resumed sweep goes on where it was.
    """
    from harness.learners.flaml_library import CFO, tune

    domains = {
        name: tune.lograndint(low, high + 1) if isinstance(low, int) else tune.loguniform(low, high)
        for name, (low, high) in space.items()
    }
    cheap, tried = tried[0]["settings"], sorted(tried, key=lambda each: each["error"])
    points = [
        {name: min(max(each["settings"][name], low), high) for name, (low, high) in space.items()} for each in tried
    ]
    search = CFO(
        space=domains,
        metric="error",
        mode="min",
        low_cost_partial_config={name: cheap[name] for name, (low, _) in space.items() if isinstance(low, int)},
        points_to_evaluate=points[:1],
        cost_attr="seconds",
        seed=seed,
    )
    known = list(map(_rounded, points))
    found: list[dict[str, Any]] = []
    for ask in range(MOST_ASKS):
        if (point := search.suggest(str(ask))) is None or _rounded(point) in found:
            continue
        if _rounded(point) in known:
            flat = {f"config/{name}": value for name, value in point.items()}  # FLAML reads it both ways
            search.on_trial_complete(str(ask), tried[known.index(_rounded(point))] | {"config": point} | flat)
        elif len(found := [*found, _rounded(point)]) == count:
            break
    return [tried[0]["settings"] | point for point in found]


def _rounded(point: dict[str, Any]) -> dict[str, Any]:
    return {name: value if isinstance(value, int) else float(f"{value:.2g}") for name, value in point.items()}
