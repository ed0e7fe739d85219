"""SPHERE's feature sets. Each is a group of its own, to be joined with `+` and dropped in an ablation."""

from collections.abc import Iterable

from harness.data.alignment import STATISTICS
from harness.tasks.sphere.house import ACCESS_POINTS, AXES, CAMERAS, ROOMS
from harness.tasks.sphere.reader import BOX, PLACE

# A wearable that is upside down, or on the other wrist, has x and y negated. Gravity then gives it away.
WAY_UP = "polarity(y_mean - 0.3 * x_mean)"
FLIPPED = ("x", "y")
HALVES = ("_1of2", "_2of2")
UNHEARD = -110  # dBm
LONGEST_LAG = 10


def _named(formulas: Iterable[str]) -> dict[str, str]:
    return {formula.replace(f"{WAY_UP} * ", "upright "): formula for formula in formulas}


def _axis(axis: str, statistic: str, part: str = "") -> str:
    """That statistic, as if the wearable were the right way up."""
    if axis not in FLIPPED or statistic == "std":
        return f"{axis}_{statistic}{part}"
    if statistic in ("mean", "median"):
        return f"{WAY_UP} * {axis}_{statistic}{part}"
    low, high = f"{axis}_min{part}", f"{axis}_max{part}"
    return f"({WAY_UP} * ({high} + {low}) {'+' if statistic == 'max' else '-'} ({high} - {low})) / 2"


def _wrist() -> list[str]:
    formulas = [WAY_UP, "missing(x_mean)"]
    for part, statistics in (("", STATISTICS), *((half, ("mean", "std")) for half in HALVES)):
        for statistic in statistics:
            own = [_axis(axis, statistic, part) for axis in AXES]
            formulas += [f"log1p(30 * {each})" for each in own] if statistic == "std" else own
            formulas.append(f"log1p(30 * force_std{part})" if statistic == "std" else f"force_{statistic}{part}")
            formulas += [f"log1p({name}_{statistic}{part})" for name in ("jerk", "rotation")]
    return formulas


def _waveform() -> list[str]:
    """The tenths of each second, about its mean."""
    changes = [(axis, f"({axis}_mean_{tenth}of10 - {axis}_mean)") for axis in AXES for tenth in range(1, 11)]
    return [f"asinh(10 * {f'{WAY_UP} * ' if axis in FLIPPED else ''}{change})" for axis, change in changes]


def _signal(point: str) -> str:
    return f"fill({point}_mean, {UNHEARD})"


def _whereabouts() -> list[str]:
    formulas = [f"pir_{room}" for room in ROOMS]
    formulas += [each for point in ACCESS_POINTS for each in (_signal(point), f"{point}_std", f"missing({point}_mean)")]
    return formulas + [f"missing({camera}_away_mean)" for camera in CAMERAS]


def _video() -> list[str]:
    formulas = [f"{camera}_{name}_mean" for camera in CAMERAS for name in PLACE]
    for name in BOX:
        level = f"asinh({name}_median / 100)" if name in ("speed", "rise", "push") else f"{name}_median"
        unit = {"upright": 0.02, "tall": 2, "wide": 2, "area": 2, "push": 1000, "speed": 100, "rise": 100}.get(name, 20)
        change = f"{name}_mean_2of2 - {name}_mean_1of2"
        formulas += [level, f"asinh({name}_std / {unit})", f"asinh(({change}) / {unit})"]
    return formulas


_POSTURE = [_axis(axis, "mean") for axis in AXES]
_EFFORT = ["log1p(30 * force_std)", "log1p(rotation_mean)"]
_SEEN = ["top_median", "upright_median", "asinh(speed_median / 100)"]


def _averages() -> list[str]:
    formulas = [f"mean_around({each}, {steps})" for each in (*_POSTURE, *_EFFORT, *_SEEN) for steps in (1, 3, 10)]
    formulas += [f"mean_around(pir_{room}, {steps})" for room in ROOMS for steps in (2, 30)]
    formulas += [f"mean_around({_signal(point)}, {steps})" for point in ACCESS_POINTS for steps in (2, 30)]
    sides = ("window_mean", "mean_ahead")
    return formulas + [
        f"{side}({each}, 5)" for each in (*_POSTURE, *_EFFORT, *_SEEN, *map(_signal, ACCESS_POINTS)) for side in sides
    ]


def _lags() -> list[str]:
    def shifted(signals: Iterable[str], steps: Iterable[int]) -> list[str]:
        return [f"neighbour({each}, {side * count})" for count in steps for each in signals for side in (1, -1)]

    formulas = shifted([*_POSTURE, *_EFFORT, *_SEEN], (1, 2)) + shifted(
        [_POSTURE[0], _EFFORT[0]], range(3, LONGEST_LAG + 1)
    )
    for each in (*_POSTURE, _EFFORT[0], *_SEEN[:2]):
        before, after = f"neighbour({each}, 1)", f"neighbour({each}, -1)"
        formulas += [f"{after} - {before}", f"{after} + {before} - 2 * {each}"]  # first and second order
        formulas.append(f"mean_ahead({each}, 4) - window_mean({each}, 4)")
    return formulas


def _extremes() -> list[str]:
    """Those statistics of half seconds, and of the slower streams, that the other sets leave out."""
    rest = [(statistic, half) for statistic in ("min", "max", "median") for half in HALVES]
    formulas = [_axis(name, *each) for name in (*AXES, "force", "jerk", "rotation") for each in rest]
    formulas += [f"{name}_{statistic}" for name in (*BOX, *ACCESS_POINTS) for statistic in ("min", "max")]
    return formulas + [f"pir_{room}_2of2 - pir_{room}_1of2" for room in ROOMS]


FEATURE_SETS = {
    make.__name__.lstrip("_"): _named(make())
    for make in (_wrist, _waveform, _whereabouts, _video, _averages, _lags, _extremes)
}
