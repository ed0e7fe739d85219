"""The ventilator's feature sets."""

from harness.tasks.ventilator.apparatus import COMPLIANCES, RESISTANCES

_SHIFTS = (1, 2, 3, 4, -1, -2, -3, -4)
_RAW = {name: name for name in ("R", "C", "time_step", "u_in", "u_out")}
_DUMMIES = {f"R_is_{r}": f"R == {r}" for r in RESISTANCES} | {f"C_is_{c}": f"C == {c}" for c in COMPLIANCES}
_LUNG_DUMMIES = {f"lung_is_{r}_{c}": f"(R == {r}) * (C == {c})" for r in RESISTANCES for c in COMPLIANCES}

TRENDS = {
    **_RAW,
    "u_in_normalised": "normalise(u_in)",
    **{f"u_in_trend{steps}": f"trend(u_in, {steps})" for steps in (1, 2, 4, -1, -2, -4)},
    "open_since": "since(u_out)",
}
CLUSTERS = {f"u_in_{distance}_shape": f"{distance}_shape(u_in)" for distance in ("euclidean", "dtw")}
REGIME = {"u_in_regime": "peak_regime(u_in)", "u_out_regime": "onset_regime(u_out)"}

# What the competition's public notebooks shared.
NOTEBOOK = {
    **_RAW,
    "area": "cumsum(time_step * u_in)",
    "u_in_cumsum": "cumsum(u_in)",
    "dt": "dt()",
    **{f"u_in_lag{steps}": f"lag(u_in, {steps})" for steps in _SHIFTS},
    **{f"u_in_diff{steps}": f"diff(u_in, {steps})" for steps in _SHIFTS},
    **{f"u_in_{summary}": f"seq_{summary}(u_in)" for summary in ("max", "mean")},
    **{f"u_in_below_{summary}": f"seq_{summary}(u_in) - u_in" for summary in ("max", "mean")},
}

# Guesses at the valve's curve from opening to flow; a learner can mix them into the true one.
_FLOWS = {
    "root": "sqrt(u_in)",
    "early": "tanh(u_in / 8)",
    "late": "tanh(u_in / 30)",
    "dead_band": "sqrt(clip(u_in - 4, 0, 100))",
}

# u_in with a lag of half a second undone, which sharpens the changes of a slowly moving valve.
_LEAD = "(u_in + 0.5 * diff(u_in, 1) / clip(dt(), 0.02, 1))"
_PEAK = "(seq_max(u_in) + 0.1)"

# Pressure is about volume over compliance, plus a lagging flow times resistance.
PHYSICAL = {
    **{name: name for name in ("time_step", "u_in", "u_out")},
    **_DUMMIES,
    "u_in_log": "log1p(u_in)",
    "u_in_root": "sqrt(u_in)",
    # Steps last 31 to 35 ms. The first step's zero, and rare gaps, would drown that range.
    "dt": "clip(dt() + 0.033 * (step() == 0), 0, 0.04)",
    "is_first": "step() == 0",
    "is_shut": "u_in == 0",
    "is_wide_open": "u_in == 100",
    **{f"u_in_lag{steps}": f"lag(u_in, {steps})" for steps in (1, 2, 3)},
    **{f"u_in_diff{steps}": f"diff(u_in, {steps})" for steps in (1, 2, 3)},
    **{f"u_in_log_lag{steps}": f"log1p(lag(u_in, {steps}))" for steps in (1, 2)},
    # The controller echoes the pressure's ripple as small changes, which asinh keeps apart from the large ones.
    **{f"ripple{steps}": f"asinh(4 * diff(u_in, {steps}))" for steps in (1, 2, -1)},
    "ripple_curvature": "asinh(4 * diff(diff(u_in, 1), 1))",
    "volume": "integral(u_in)",
    "volume_log": "log1p(integral(u_in))",
    "volume_over_C": "integral(u_in) / C",
    **{f"flow_{seconds}": f"smooth(u_in, {seconds})" for seconds in (0.05, 0.15, 0.5)},
    **{f"flow_{seconds}_times_R": f"smooth(u_in, {seconds}) * R" for seconds in (0.05, 0.15, 0.5)},
    **{f"{name}_volume_over_C": f"integral({flow}) / C" for name, flow in _FLOWS.items()},
    **{f"{name}_flow_times_R": f"smooth({flow}, 0.08) * R" for name, flow in _FLOWS.items()},
    **{f"u_in_{summary}": f"log1p({summary}(u_in))" for summary in ("first", "seq_max", "seq_mean")},
    "lead": f"asinh({_LEAD} / 10)",
    "lead_slope": f"asinh(diff({_LEAD}, 1) / 3)",
    "lead_curvature": f"asinh(diff(diff({_LEAD}, 1), 1) / 3)",
    # The shape of u_in, whatever its size.
    "relative_u_in": f"u_in / {_PEAK}",
    "relative_slope": f"asinh(40 * diff(u_in, 1) / {_PEAK})",
    "relative_curvature": f"asinh(40 * diff(diff(u_in, 1), 1) / {_PEAK})",
    "relative_lead": f"asinh({_LEAD} / {_PEAK})",
    **{f"relative_flow_{seconds}": f"smooth(u_in, {seconds}) / {_PEAK}" for seconds in (0.05, 0.15, 0.3)},
}

FEATURE_SETS = {
    "trends": TRENDS,
    "notebook": NOTEBOOK,
    "notebook-dummies": NOTEBOOK | _DUMMIES | _LUNG_DUMMIES,
    "clusters": CLUSTERS,
    "regime": REGIME,
    "physical": PHYSICAL,
}
