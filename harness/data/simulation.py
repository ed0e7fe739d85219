"""Writing a task's simulated data in the layout of its real data, marked as simulated."""

from pathlib import Path

import numpy as np

from harness.data.table import write_table
from harness.data.task import SUFFIXES, Task
from harness.errors import InputError
from harness.files import file_digest, read_json, write_json

MARKER = "SIMULATED.json"
FILES = ("train.csv", "test.csv", "sample_submission.csv", "answers.csv")


def write_simulation(task: Task, train: int, test: int, seed: int, folder: Path) -> None:
    if task.simulator is None:
        raise InputError(f"The {task.name} task has no simulator.")
    if train < 1 or test < 1 or seed < 0:
        raise InputError("--train and --test must be at least 1, and --seed at least 0.")
    for name in (*FILES, *(stem + suffix for stem in ("train", "test") for suffix in SUFFIXES)):
        if (folder / name).exists() and not is_simulated(folder / name):
            raise InputError(f"{folder / name} exists and may be real data. Choose another folder.")

    columns = task.columns
    table = task.simulator(train + test, seed)
    keys = table[columns.keys[0]]
    in_train = np.isin(keys, np.unique(keys)[:train])
    answers = (*columns.row_names, *columns.keys, *columns.masks, *columns.targets)
    test_ids = {name: table[name][~in_train] for name in columns.row_names}
    contents = (
        {name: values[in_train] for name, values in table.items()},
        {name: values[~in_train] for name, values in table.items() if name not in columns.targets},
        test_ids | {name: np.zeros((~in_train).sum(), dtype=int) for name in columns.targets},
        {name: table[name][~in_train] for name in answers},
    )
    hashes = read_json(folder / MARKER)["files"] if (folder / MARKER).exists() else {}
    for name, content in zip(FILES, contents, strict=True):
        write_table(folder / name, content)
        hashes[name] = file_digest(folder / name)
        write_json(folder / MARKER, {"note": f"Simulated {task.name} data, not measurements.", "files": hashes})


def is_simulated(path: Path) -> bool:
    """By content, since real files may since have been copied over simulated ones."""
    marker = path.with_name(MARKER)
    return marker.exists() and read_json(marker)["files"].get(path.name) == file_digest(path)
