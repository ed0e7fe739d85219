"""The sleep task's feature sets, at steps of 30 s."""

from collections.abc import Iterable

DAY, STEP, FIVE_MINUTES = 17_280, 6, 60  # in the file's steps of 5 s
CHANGE = "log1p(20 * anglez_change_mean)"
# While the device is off the wrist, its software fills in one and the same day.
BEFORE, AFTER = (f"repeated(anglez_mean, {period})" for period in (DAY, -DAY))
NOISE = f"({BEFORE} + {AFTER} > 0)"
QUIET = {"frozen": "(anglez_change_mean < 0.3)", "calm": "(anglez_change_mean < 2)", "still": "(anglez_change_max < 5)"}
# Sustained inactivity, as van Hees et al. (2015) define it: no turn of 5 degrees for five minutes.
BOUT = f"(since({QUIET['still']}) + until({QUIET['still']}) >= {FIVE_MINUTES - STEP})"


def _sides(name: str, signal: str, lengths: Iterable[int], *, change: bool = True) -> dict[str, str]:
    """The mean before each step, the mean after it, and the difference."""
    formulas: dict[str, str] = {}
    for steps in lengths:
        before, after = f"window_mean({signal}, {steps})", f"mean_ahead({signal}, {steps})"
        own = {"before": before, "after": after} | ({"change": f"{after} - {before}"} if change else {})
        formulas |= {f"{name} {side} {steps}": formula for side, formula in own.items()}
    return formulas


def _runs(name: str, state: str, margins: Iterable[int]) -> dict[str, str]:
    """How long the state had lasted a little earlier, and will last from a little later: labels are not exact."""
    formulas = {}
    for steps in margins:
        formulas[f"{name} since {steps}"] = f"log1p(past(since({state}), {steps}) / {STEP})"
        formulas[f"{name} until {steps}"] = f"log1p(past(until({state}), {-steps}) / {STEP})"
    return formulas


FEATURE_SETS = {
    "movement": {"turning": "log1p(anglez_abs_std)", "effort": "log1p(100 * enmo_std)", "change": CHANGE},
    "noise": {
        "noise day before": BEFORE,
        "noise day after": AFTER,
        "noise": NOISE,
        "noise around": f"mean_around({NOISE}, 120)",
    },
    "stillness": {name: text for each in QUIET.items() for name, text in _runs(*each, (0, 2, 5)).items()}
    | _runs("active", f"1 - {BOUT}", [4])
    | _sides("bout", BOUT, (4, 12, 40, 120)),
    "contrasts": _sides("restless", CHANGE, (2, 4, 8), change=False)
    | _sides("restless", CHANGE, (16, 40, 100, 300))
    | _sides("quiet", "(anglez_change_mean < 0.5)", (10, 30, 80, 240)),
}
