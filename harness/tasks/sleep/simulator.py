"""Simulated wrist recordings in the competition's layout, about as long as its own, written one at a time."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from harness.data.table import write_table

HOUR, DAY, MINUTE = 720, 17_280, 12  # in steps of 5 s
DAYS = (23.5, 30.0)  # the shortest and the longest series
FIRST_NOON = np.datetime64("2018-01-01T12:00:00")
UNWORN_CHANCE = 0.08  # that a stretch of two or three nights without the device begins

Night = tuple[int, int | None, int | None]  # its number, onset and wake-up


def write(train: int, test: int, seed: int, folder: Path, days: tuple[float, float] = DAYS) -> None:
    for part, count, labels in (("train", train, "train_events.csv"), ("test", test, "answers.csv")):
        events: list[dict[str, object]] = []
        writer = None
        for number in range(count):
            random = np.random.default_rng([seed, part == "test", number])
            name = f"{random.integers(16**12):012x}"
            series, nights = _series(name, int(random.uniform(*days) * DAY) // MINUTE * MINUTE, random)
            writer = writer or pyarrow.parquet.ParquetWriter(
                folder / f"{part}_series.parquet", series.schema, use_dictionary=["series_id"], compression="zstd"
            )
            writer.write_table(series)
            for night, *steps in nights:
                for event, step in zip(("onset", "wakeup"), steps, strict=True):
                    stamp = None if step is None else series["timestamp"][step].as_py()
                    events.append({"series_id": name, "night": night, "event": event, "step": step, "timestamp": stamp})
        assert writer
        writer.close()
        write_table(folder / labels, {key: pa.array([event[key] for event in events]) for key in events[0]})
    sample = {
        "row_id": [0, 1],
        "series_id": [name] * 2,
        "step": [100, 105],
        "event": ["onset", "wakeup"],
        "score": [0, 0],
    }
    write_table(folder / "sample_submission.csv", {key: pa.array(values) for key, values in sample.items()})


def _series(name: str, rows: int, random: np.random.Generator) -> tuple[pa.Table, list[Night]]:
    opening = int(random.integers(6 * 60)) * MINUTE  # after noon
    asleep, unworn, bedtime = np.zeros(rows, dtype=bool), np.zeros(rows, dtype=bool), random.normal(10.3, 0.7)
    nights: list[Night] = []
    for night in range(-(-(rows + opening) // DAY)):
        noon = night * DAY - opening
        if night and random.random() < UNWORN_CHANCE:
            unworn[noon : noon + int(random.integers(2, 4)) * DAY] = True
        onset = noon + int(random.normal(bedtime, 0.7) * 60) * MINUTE
        wakeup = onset + int(np.clip(random.normal(8.5, 1), 4, 11) * 60) * MINUTE
        asleep[onset:wakeup] = True
        labelled = wakeup < rows and not unworn[onset]
        # Labels are a little off, as an annotator's are.
        steps = np.clip([onset, wakeup] + MINUTE * random.normal(0, 2, 2).round().astype(int), 0, rows - MINUTE)
        nights.append((night + 1, int(steps[0]), int(steps[1])) if labelled else (night + 1, None, None))

    angle, movement = _wrist(asleep, random)
    for signal, filler in zip((angle, movement), _wrist(np.zeros(DAY, dtype=bool), random), strict=True):
        signal[unworn] = filler[np.flatnonzero(unworn) % DAY]
    moments = FIRST_NOON + (int(random.integers(300)) * DAY + opening + np.arange(rows)) * np.timedelta64(5, "s")
    stamps = pc.utf8_replace_slice(pa.array(moments).cast(pa.string()), 10, 11, "T")
    columns = {
        "series_id": pa.repeat(name, rows),
        "step": np.arange(rows, dtype=np.uint32),
        "timestamp": pc.binary_join_element_wise(stamps, "-0400", ""),
        "anglez": angle.round(4).astype(np.float32),
        "enmo": movement.round(4).astype(np.float32),
    }
    return pa.table(columns), nights


def _wrist(asleep: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Sleep has restless spells, and the day has quiet ones."""
    rows = len(asleep)
    spell = np.cumsum(random.random(rows) < 1 / (6 * MINUTE))
    mood = random.random(spell[-1] + 1)[spell]
    chance = np.where(asleep, np.where(mood < 0.06, 0.2, 0.004), np.where(mood < 0.12, 0.01, 0.1 + 0.7 * mood))
    moves = random.random(rows) < chance
    posture = np.cumsum(moves)
    angle = random.normal(-10, 30, posture[-1] + 1).clip(-88, 88)[posture] + random.normal(0, 0.05, rows)
    return angle, moves * random.exponential(0.08, rows) + random.exponential(0.002, rows)
