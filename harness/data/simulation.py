"""Writing a task's simulated data in the layout of its real data, marked as simulated."""

import tempfile
from pathlib import Path

from harness.data.task import Task
from harness.errors import InputError
from harness.files import discard, file_digest, files_under, read_json, write_json

MARKER = "SIMULATED.json"


def write_simulation(task: Task, train: int, test: int, seed: int, folder: Path) -> None:
    if train < 1 or test < 1 or seed < 0:
        raise InputError("--train and --test must be at least 1, and --seed at least 0.")
    hashes = _marked(folder)
    for path in (file for name in task.simulated_names for file in _files(folder / name)):
        if hashes.get(path.relative_to(folder).as_posix()) != file_digest(path):
            raise InputError(f"{path} exists and may be real data. Choose another folder.")

    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".draft-", dir=folder) as name:
        task.simulate(train, test, seed, draft := Path(name))
        for path in (folder / name for name in task.simulated_names):
            discard(path) if path.is_dir() else path.unlink(missing_ok=True)
        hashes = {name: known for name, known in hashes.items() if (folder / name).exists()}
        hashes |= {path.relative_to(draft).as_posix(): file_digest(path) for path in files_under(draft)}
        write_json(folder / MARKER, {"note": f"Simulated {task.name} data, not measurements.", "files": hashes})
        for path in draft.iterdir():
            path.replace(folder / path.name)


def is_simulated(path: Path) -> bool:
    """By content, since real files may since have been copied over simulated ones."""
    hashes = _marked(path.parent)
    known = ((hashes.get(file.relative_to(path.parent).as_posix()), file) for file in _files(path))
    return bool(hashes) and any(expected and expected == file_digest(file) for expected, file in known)


def _marked(folder: Path) -> dict[str, str]:
    return read_json(folder / MARKER)["files"] if (folder / MARKER).exists() else {}


def _files(path: Path) -> list[Path]:
    return [path] if path.is_file() else files_under(path)
