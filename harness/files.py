"""Writes that a crash cannot leave half done, and content hashes."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from harness.errors import InputError


def digest(*parts: Any) -> str:
    """A short hash of JSON values."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:16]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def files_under(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file())


def size_of(path: Path) -> int:
    return sum(file.stat().st_size for file in (files_under(path) if path.is_dir() else [path]))


def publish(draft: Path, final: Path) -> None:
    """Move a finished file or folder into place, replacing what is there."""
    for path in files_under(draft) if draft.is_dir() else [draft]:
        with path.open("rb") as file:
            os.fsync(file.fileno())
    final.parent.mkdir(parents=True, exist_ok=True)
    if draft.is_dir() and final.is_dir():
        discard(final)
    draft.replace(final)


def discard(folder: Path) -> None:
    """Delete a folder, so that an interruption leaves all of it or none under its name."""
    shutil.rmtree(folder.rename(_beside(folder)))


@contextmanager
def atomic(final: Path) -> Iterator[Path]:
    """Yield a path at which to make a file or folder; it takes the place of `final` if the block succeeds."""
    final.parent.mkdir(parents=True, exist_ok=True)
    draft = _beside(final)
    try:
        yield draft
        publish(draft, final)
    finally:
        if draft.is_dir():
            shutil.rmtree(draft)
        draft.unlink(missing_ok=True)


def _beside(path: Path) -> Path:
    return path.with_name(f".draft-{uuid.uuid4().hex[:12]}")


def write_text(path: Path, text: str) -> None:
    with atomic(path) as draft:
        draft.write_text(text, encoding="utf-8")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=1))


def read_json(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))


def check_format(found: Any, supported: int, path: Path) -> None:
    if found != supported:
        raise InputError(f"{path} has format {found}, and this version reads format {supported}. Upgrade harness.")


def check_output(path: Path, inputs: tuple[Path, ...] = ()) -> None:
    """Refuse, before any work, a file that cannot be written or would overwrite an input."""
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is a folder or a device. Name a file to write.")
    places = [path, *path.resolve().parents] if path.exists() else []  # an input may be a folder
    if any(source.exists() and place.samefile(source) for source in inputs for place in places):
        raise InputError(f"{path} is an input, and would be overwritten. Name another file.")
    parent = next(folder for folder in path.absolute().parents if folder.exists())
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        raise InputError(f"Cannot write {path}: {parent} is not a writable folder.")
