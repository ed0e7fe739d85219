"""One recording's raw files, as inputs for each of its seconds."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from harness.data import motion
from harness.data.alignment import STATISTICS, coverage, part_names, summarise, summary_names
from harness.data.sequences import Sequences
from harness.data.table import read_table
from harness.errors import InputError
from harness.files import read_json
from harness.tasks.sphere.house import ACCESS_POINTS, ACTIVITIES, AXES, CAMERAS, CORNERS, ROOMS, VIDEO_COLUMNS

KEY, TIME = "record_id", "start"
HALVES, TENTHS = (1, 2), (10,)
WRIST = (*AXES, "force", "jerk", "rotation")
# Of whichever camera sees the person: sizes in mm and in pixels, and motion in mm a second.
BOX = (
    "top",
    "middle",
    "height",
    "width",
    "depth",
    "volume",
    "tall",
    "wide",
    "area",
    "upright",
    "speed",
    "rise",
    "push",
)
PLACE = ("across", "up", "away", "column", "line")  # which mean something else in each camera
FRAMES_APART = 4  # for a velocity: from one frame to the next, a box mostly jitters
MOST_SECONDS = 1_000_000

SIGNALS = (
    *summary_names(WRIST, STATISTICS, HALVES),
    *summary_names(AXES, ["mean"], TENTHS),
    *summary_names(ACCESS_POINTS, STATISTICS, HALVES),
    *summary_names(BOX, STATISTICS, HALVES),
    *summary_names((f"{camera}_{name}" for camera in CAMERAS for name in PLACE), ["mean"]),
    *part_names((f"pir_{room}" for room in ROOMS), HALVES),
)
ROOM_COLUMNS = tuple(f"room_{room}" for room in ROOMS)


def read_recording(folder: Path, *, labelled: bool) -> Sequences:
    seconds = np.arange(_length(folder), dtype=np.float64)
    found = _wrist(folder, seconds) | _video(folder, seconds)
    found |= coverage(_intervals(folder / "pir.csv", "pir_"), seconds, 1, HALVES)
    inputs, rows = {TIME: seconds} | {name: found[name] for name in SIGNALS}, np.arange(len(seconds))
    target, rooms = (
        (_targets(folder, len(rows)), _rooms(folder, seconds)) if labelled else (np.empty((len(rows), 0)), None)
    )
    name = folder.name if folder.name not in ("", "..") else folder.resolve().name
    name = str(int(name)) if name.isdecimal() else name
    named = pa.array(rows).cast(pa.string()), {KEY: pa.array([name])}
    scored = ~np.isnan(target.sum(axis=1))
    return Sequences(inputs, np.array([0, len(rows)]), *named, rows, scored, np.zeros(1, int), target, None, rooms)


def _length(folder: Path) -> int:
    path = folder / "meta.json"
    try:
        length = math.ceil(read_json(path)["end"])
    except (OSError, ValueError, KeyError, TypeError, OverflowError) as error:
        raise InputError(f'{path} cannot be read ({error!r}). It must give the length in seconds as "end".') from error
    if not 0 < length <= MOST_SECONDS:
        raise InputError(f'{path}: "end" is {length}, and must be from 1 to {MOST_SECONDS:,} seconds.')
    return length


def _samples(path: Path, names: Sequence[str]) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    table = read_table(path, ["t", *names], empty=True)
    time = table.numbers("t", complete=True)
    order = np.argsort(time, kind="stable")
    return time[order], {name: table.numbers(name)[order] for name in names}


def _wrist(folder: Path, seconds: np.ndarray) -> dict[str, np.ndarray]:
    time, signals = _samples(folder / "acceleration.csv", (*AXES, *ACCESS_POINTS))
    vectors, waited = np.column_stack([signals[axis] for axis in AXES]), motion.elapsed(time, np.floor(time))
    signals["force"], signals["jerk"] = motion.size(vectors), motion.size(motion.rate(vectors, waited))
    signals["rotation"] = motion.rotation(vectors, waited)
    fine = summarise(time, {axis: signals[axis] for axis in AXES}, seconds, 1, ["mean"], TENTHS)
    return summarise(time, signals, seconds, 1, STATISTICS, HALVES) | fine


def _video(folder: Path, seconds: np.ndarray) -> dict[str, np.ndarray]:
    found: dict[str, np.ndarray] = {}
    times, boxes = [], []
    for camera in CAMERAS:
        time, signals = _samples(folder / f"video_{camera}.csv", VIDEO_COLUMNS)
        corners = {
            name: np.column_stack([signals[f"{name}_{axis}"] for axis in axes]) for name, axes in CORNERS.items()
        }
        place = zip(PLACE, (*corners["centre_3d"].T, *corners["centre_2d"].T), strict=True)
        found |= summarise(time, {f"{camera}_{name}": values for name, values in place}, seconds, 1, ["mean"])
        times.append(time)
        boxes.append(_box(time, corners))
    order = np.argsort(time := np.concatenate(times), kind="stable")
    joined = {name: np.concatenate([box[name] for box in boxes])[order] for name in BOX}
    return found | summarise(time[order], joined, seconds, 1, STATISTICS, HALVES)


def _box(time: np.ndarray, corners: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    width, height, depth = np.abs(corners["bb_3d_brb"] - corners["bb_3d_flt"]).T
    wide, tall = np.abs(corners["bb_2d_br"] - corners["bb_2d_tl"]).T
    waited = motion.elapsed(time, np.floor(time), FRAMES_APART)
    velocity = motion.rate(corners["centre_3d"], waited, FRAMES_APART)
    sizes = (
        height,
        width,
        depth,
        np.cbrt(width * height * depth),
        tall,
        wide,
        np.sqrt(tall * wide),
        np.arctan2(tall, wide),
    )
    moves = motion.size(velocity[:, ::2]), velocity[:, 1], motion.size(motion.rate(velocity, waited, FRAMES_APART))
    return dict(zip(BOX, (corners["bb_3d_flt"][:, 1], corners["centre_3d"][:, 1], *sizes, *moves), strict=True))


def _intervals(path: Path, prefix: str) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    table = read_table(path, ["start", "end", "name"], empty=True)
    begins, ends = (table.numbers(name, complete=True) for name in ("start", "end"))
    rooms = np.array(table.labels("name").to_pylist(), dtype=str)
    table.refuse("name", ~np.isin(rooms, ROOMS), "is no room of the house", f"Use one of: {', '.join(ROOMS)}.")
    table.refuse("end", ends < begins, "is before its start", "Correct the interval.")
    return {prefix + room: (begins[rooms == room], ends[rooms == room]) for room in ROOMS}


def _targets(folder: Path, seconds: int) -> np.ndarray:
    table = read_table(folder / "targets.csv", [TIME, *ACTIVITIES])
    start, labels = table.numbers(TIME, complete=True), np.column_stack([table.numbers(name) for name in ACTIVITIES])
    table.refuse(
        TIME, (start % 1 != 0) | (start < 0) | (start > seconds), "is no whole second of the recording", "Correct it."
    )
    wrong = (labels < 0).any(axis=1) | (np.abs(labels.sum(axis=1) - 1) > 0.02)
    table.refuse(
        TIME, wrong, "has labels that are not probabilities adding up to 1", "Correct them, or leave all blank."
    )
    target = np.full((seconds + 1, len(ACTIVITIES)), np.nan)
    target[start.astype(int)] = labels
    return target[:seconds]


def _rooms(folder: Path, seconds: np.ndarray) -> np.ndarray:
    """The annotators' votes, as shares of each second."""
    votes = np.zeros((len(seconds), len(ROOMS)))
    for path in sorted(folder.glob("location_*.csv")):
        votes += np.column_stack(list(coverage(_intervals(path, ""), seconds, 1).values()))
    total = votes.sum(axis=1, keepdims=True)
    return votes / np.where(total > 0.01, total, np.nan)
