"""The sleep task's feature sets, at steps of 30 s."""

DAY = 17_280  # in the file's steps of 5 s
TURNING, EFFORT = "log1p(anglez_abs_std)", "log1p(100 * enmo_std)"
STILL = "(anglez_change_mean < 0.5)"
# While the device is off the wrist, its software fills in one and the same day.
BEFORE, AFTER = (f"repeated(anglez_mean, {period})" for period in (DAY, -DAY))
NOISE = f"({BEFORE} + {AFTER} > 0)"


def _contrasts() -> dict[str, str]:
    """What came before each step, what comes after it, and the difference."""
    formulas: dict[str, str] = {}
    spans = {
        "turning": (TURNING, (2, 5, 12, 30, 80, 240)),
        "effort": (EFFORT, (5, 30)),
        "still": (STILL, (10, 40, 120)),
    }
    for name, (signal, lengths) in spans.items():
        for steps in lengths:
            before, after = f"window_mean({signal}, {steps})", f"mean_ahead({signal}, {steps})"
            own = {"before": before, "after": after, "change": f"{after} - {before}"}
            formulas |= {f"{name} {side} {steps}": formula for side, formula in own.items()}
    return formulas


FEATURE_SETS = {
    "movement": {"turning": TURNING, "effort": EFFORT, "change": "log1p(anglez_change_mean)"},
    "noise": {
        "noise day before": BEFORE,
        "noise day after": AFTER,
        "noise": NOISE,
        "noise around": f"mean_around({NOISE}, 120)",
    },
    "contrasts": _contrasts(),
}
