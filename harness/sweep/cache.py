"""The cache of feature matrices, which is kept within a size by dropping those that were used longest ago."""

import os
from collections.abc import Collection, Iterable
from pathlib import Path

from harness.files import discard, size_of
from harness.sweep.store import Store


def mark_used(folders: Iterable[Path]) -> None:
    for folder in folders:
        if folder.exists():
            os.utime(folder)


def trim(store: Store, most_bytes: float, needed: Collection[Path] = ()) -> list[Path]:
    """Returns what it dropped. What waiting jobs need stays, even beyond the size."""
    sizes = {folder: size_of(folder) for folder in sorted(store.cache.glob("[!.]*"), key=os.path.getmtime)}
    dropped, total = [], sum(sizes.values())
    for folder, size in sizes.items():
        if total > most_bytes and folder not in needed:
            discard(folder)
            dropped.append(folder)
            total -= size
    return dropped
