"""The SPHERE challenge: the probabilities of 20 activities in each second, from wrist, camera and room sensors."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from harness.data.reading import Reading
from harness.data.schema import Columns
from harness.data.sequences import Sequences
from harness.data.sources import Source
from harness.data.task import Cells, Files, Request, Task
from harness.errors import InputError
from harness.files import read_json
from harness.tasks.sphere import simulator
from harness.tasks.sphere.features import FEATURE_SETS
from harness.tasks.sphere.house import ACCESS_POINTS, ACTIVITIES
from harness.tasks.sphere.reader import KEY, ROOM_COLUMNS, SIGNALS, TIME, read_recording


class Sphere(Task):
    def files(self, folder: Path) -> Files:
        folder = _unpacked(folder)
        for part in ("train", "test"):
            if not (folder / part).is_dir():
                raise InputError(
                    f"{folder / part}: no such folder. The sphere task needs the unpacked public_data, with its "
                    f"folders train and test, named with --data. {self.source}"
                )
        return Files(folder / "train", folder / "test")

    def adapted(self, folder: Path) -> Task:
        if not (path := _unpacked(folder) / "class_weights.json").exists():
            return self
        try:
            weights = np.array(read_json(path), dtype=float).reshape(len(ACTIVITIES))
        except (ValueError, TypeError):
            weights = np.zeros(1)
        if not (np.isfinite(weights) & (weights > 0)).all():
            raise InputError(f"{path} must list {len(ACTIVITIES)} numbers above zero, one for each activity.")
        return replace(self, class_weights=tuple(weights.tolist()))

    def inputs(self, source: Source) -> list[Path]:
        """A folder for each recording."""
        found = []
        for entry in source if isinstance(source, list | tuple) else [source]:
            if not isinstance(entry, str | os.PathLike):
                raise InputError("The sphere task reads folders of raw sensor files, not a DataFrame.")
            folder = Path(entry).expanduser()
            if (folder / "test").is_dir() and (folder / "train").is_dir():
                raise InputError(f"{folder} holds both parts of the data. Name one, such as {folder / 'test'}.")
            inner = [each for each in folder.glob("[!.]*") if each.is_dir()]
            own = (
                [folder] if (folder / "meta.json").exists() else sorted(inner, key=lambda each: (len(each.name), each))
            )
            if not own:
                raise InputError(
                    f"{folder} holds no recording. Each is a folder with meta.json and the sensors' files."
                )
            found += own
        return found

    def parts(self, source: Source, request: Request) -> Iterator[Reading]:
        if other := [name for name in request.extra if name != KEY]:
            raise InputError(f"--folds {other[0]}: the sphere task has no such column. Give a count, or {KEY}.")
        folders = self.inputs(source)
        data = Sequences.join([read_recording(folder, labelled=request.labelled) for folder in folders])
        names = data.keys[KEY].to_pylist()
        if twice := [folder for folder, name in zip(folders, names, strict=True) if names.count(name) > 1]:
            raise InputError(f"{twice[0]} has the same number as another recording. Give each its own.")
        yield Reading(data, str(folders[0].parent), data.inputs[TIME], data.keys)

    def submission(self, predictions: Cells) -> Cells:
        end = np.asarray(pa.array(predictions[TIME]).cast(pa.int64())) + 1
        return {KEY: predictions[KEY], TIME: predictions[TIME], "end": end} | predictions

    def watched(self) -> Sequence[str]:
        return ["force_mean", *(f"{point}_mean" for point in ACCESS_POINTS)]

    @property
    def simulated_names(self) -> list[str]:
        return ["train", "test", "class_weights.json", "answers.csv"]

    def simulate(self, train: int, test: int, seed: int, folder: Path) -> None:
        simulator.write(train, test, seed, folder)


def _unpacked(folder: Path) -> Path:
    return folder / "public_data" if (folder / "public_data").is_dir() and not (folder / "train").is_dir() else folder


TASK = Sphere(
    name="sphere",
    columns=Columns(
        id=None,
        sequence=KEY,
        time=TIME,
        signals=SIGNALS,
        targets=tuple(ACTIVITIES),
        time_is_input=False,
        training_only=ROOM_COLUMNS,
        training_only_classes=ROOM_COLUMNS,
    ),
    metric="brier",
    target_kind="probabilities",
    feature_sets=FEATURE_SETS,
    class_weights=tuple(ACTIVITIES.values()),
    source=(
        "Get it by way of https://github.com/IRC-SPHERE/sphere-challenge, "
        "or try `harness simulate sphere --train 4 --test 40 --out DIR`."
    ),
)
