"""Simulated recordings in SPHERE's layout: someone goes through the house, and its sensors see some of that."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from harness.data.table import write_table
from harness.files import write_json
from harness.tasks.sphere.house import ACCESS_POINTS, ACTIVITIES, AXES, CAMERAS, ROOMS, VIDEO_COLUMNS

NAMES = list(ACTIVITIES)
TRAINING_SECONDS, CLIP_SECONDS, RATE = 600, (10, 30), 20
# Each leads from standing back to standing.
EPISODES = (
    ("a_walk", "t_turn"),
    ("a_walk",),
    ("a_loadwalk",),
    ("a_ascend", "a_descend"),
    ("a_jump",),
    ("t_bend", "p_bent", "t_straighten"),
    ("t_bend", "p_squat", "t_straighten"),
    ("t_stand_kneel", "p_kneel", "t_kneel_stand"),
    ("t_stand_sit", "p_sit", "t_sit_stand"),
    ("t_stand_sit", "t_sit_lie", "p_lie", "t_lie_sit", "t_sit_stand"),
)
SECONDS = {"a": 6.0, "p": 9.0, "t": 2.0}
HEIGHTS = {"p_bent": 1200, "p_squat": 900, "p_kneel": 1100, "p_sit": 1000, "p_lie": 500}  # mm; 1,700 if upright
VIEWS = dict(zip(CAMERAS, ("hall", "kitchen", "living"), strict=True))


@dataclass(frozen=True)
class _Life:
    """At each tick of the wearable."""

    activity: np.ndarray
    room: np.ndarray
    wrist: np.ndarray  # ticks x axes
    height: np.ndarray


def write(train: int, test: int, seed: int, folder: Path) -> None:
    random, answers = np.random.default_rng(seed), []
    for number in range(1, train + test + 1):
        labelled = number <= train
        seconds = TRAINING_SECONDS if labelled else int(random.integers(*CLIP_SECONDS))
        own, life = folder / ("train" if labelled else "test") / f"{number:05d}", _live(seconds, random)
        _write_sensors(own, life, random)
        write_json(own / "meta.json", {"start": 0, "end": seconds, "annotators": []})
        shares = np.eye(len(NAMES))[life.activity].reshape(seconds, RATE, -1).mean(axis=1)
        labels = {"start": np.arange(seconds), "end": np.arange(seconds) + 1} | dict(zip(NAMES, shares.T, strict=True))
        if labelled:
            write_table(own / "targets.csv", labels)
            _write_intervals(own / "location_0.csv", life.room)
        else:
            answers.append({"record_id": np.full(seconds, number)} | labels)
    write_table(folder / "answers.csv", {name: np.concatenate([each[name] for each in answers]) for name in answers[0]})
    write_json(folder / "class_weights.json", list(ACTIVITIES.values()))


def _live(seconds: int, random: np.random.Generator) -> _Life:
    activity: list[int] = []
    room: list[int] = []
    here, skipped = int(random.integers(len(ROOMS))), int(random.integers(30 * RATE))
    while len(activity) < skipped + seconds * RATE:
        for name in ("p_stand", *EPISODES[random.integers(len(EPISODES))]):
            here = int(random.integers(len(ROOMS))) if name.endswith("walk") else here
            ticks = int(RATE * SECONDS[name[0]] * random.uniform(0.5, 1.5))
            activity += [NAMES.index(name)] * ticks
            room += [ROOMS.index("stairs") if name.endswith("scend") else here] * ticks
    doing, where = (np.array(each[skipped : skipped + seconds * RATE]) for each in (activity, room))

    habits = np.random.default_rng(0)  # the same for everyone
    gravity = habits.normal([-0.4, 0.8, 0.3], 0.35, (len(NAMES), 3)) + random.normal(0, 0.08, (len(NAMES), 3))
    effort = np.array([{"a": 0.3, "p": 0.02, "t": 0.15}[name[0]] for name in NAMES]) * habits.uniform(
        0.6, 1.6, len(NAMES)
    )
    swing = np.sin(2 * np.pi * np.cumsum(habits.uniform(0.8, 2.5, len(NAMES))[doing]) / RATE)[:, None]
    wrist = (gravity / np.linalg.norm(gravity, axis=1, keepdims=True))[doing]
    wrist += effort[doing, None] * (swing + random.normal(0, 0.4, wrist.shape))
    wrist[:, :2] *= random.choice([-1, 1])  # worn either way up
    heights = np.array([HEIGHTS.get(name, np.nan if name[0] == "t" else 1700) for name in NAMES])[doing]
    places, still = np.arange(len(doing)), ~np.isnan(heights)
    return _Life(doing, where, wrist, np.interp(places, places[still], heights[still]))


def _write_sensors(folder: Path, life: _Life, random: np.random.Generator) -> None:
    ticks = len(life.room)
    time = (np.arange(ticks) + 0.5) / RATE
    strength = np.random.default_rng(1).uniform(-105, -70, (len(ROOMS), len(ACCESS_POINTS)))[life.room]
    strength = np.round(strength + random.normal(0, 4, strength.shape))
    samples = {"t": time} | dict(zip(AXES, life.wrist.round(3).T, strict=True))
    samples |= dict(zip(ACCESS_POINTS, np.where(strength < -100, np.nan, strength).T, strict=True))
    received = random.random(ticks) > 0.02
    write_table(folder / "acceleration.csv", {name: values[received] for name, values in samples.items()})

    moving = np.array([name[0] != "p" for name in NAMES])[life.activity]
    _write_intervals(folder / "pir.csv", np.where(moving, life.room, -1))
    across = 800 * np.sin(np.cumsum(moving) / RATE)
    centre = np.column_stack([across, life.height / 2 - 1000, np.full(ticks, 2500)]) + random.normal(0, 15, (ticks, 3))
    half = np.column_stack([4e5 / life.height, -life.height / 2, np.full(ticks, 150)])
    solid = [centre, centre + half, centre - half]
    flat = [[160, 120] + corner[:, :2] * [0.1, -0.1] for corner in solid]
    for camera, room in VIEWS.items():
        seen = life.room == ROOMS.index(room)
        columns = dict(zip(VIDEO_COLUMNS, np.hstack([*flat, *solid])[seen].round(1).T, strict=True))
        write_table(folder / f"video_{camera}.csv", {"t": time[seen]} | columns)


def _write_intervals(path: Path, room: np.ndarray) -> None:
    """Those in which `room` is not negative."""
    borders = np.flatnonzero(np.diff(room, prepend=-2, append=-2))
    on = room[borders[:-1]] >= 0
    start, end, index = borders[:-1][on] / RATE, borders[1:][on] / RATE, room[borders[:-1]][on]
    write_table(path, {"start": start, "end": end, "name": np.array(ROOMS)[index], "index": index})
