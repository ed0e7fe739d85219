"""Arrays that stay in their files, so that all processes share one copy."""

import itertools
import mmap
from collections.abc import Iterable
from pathlib import Path

import numpy as np

BLOCK_BYTES = 64 << 20  # of a file, that are mapped into a process at a time


def map_array(path: Path) -> np.ndarray:
    return np.asarray(np.load(path, mmap_mode="r"))


def write_blocks(path: Path, blocks: Iterable[np.ndarray], rows: int) -> None:
    """Stream them into one .npy file. (Through a memory map, a full disk would kill the process.)"""
    with path.open("wb") as file:
        for number, block in enumerate(blocks):
            if number == 0:
                header = {"descr": block.dtype.str, "fortran_order": False, "shape": (rows, block.shape[1])}
                np.lib.format.write_array_header_1_0(file, header)
            file.write(np.ascontiguousarray(block).ravel().data)


def gathered(matrix: np.ndarray, rows: np.ndarray, columns: slice | np.ndarray = slice(None)) -> np.ndarray:
    """A copy of those cells. A large file's pages are handed back as they are read, or it would all stay resident."""

    def cells(chosen: np.ndarray) -> np.ndarray:
        return matrix[chosen if isinstance(columns, slice) else chosen[:, None], columns]

    mapping = getattr(matrix.base, "base", None)
    if not isinstance(mapping, mmap.mmap) or matrix.nbytes <= 2 * BLOCK_BYTES:
        return cells(rows)
    copy = np.empty((len(rows), cells(rows[:0]).shape[1]), matrix.dtype)
    order = None if (rows[1:] >= rows[:-1]).all() else np.argsort(rows)
    rows = rows if order is None else rows[order]
    ends = np.searchsorted(rows, np.arange(0, len(matrix), max(BLOCK_BYTES // matrix.strides[0], 1)))
    for start, end in itertools.pairwise(np.unique([*ends, len(rows)])):
        copy[slice(start, end) if order is None else order[start:end]] = cells(rows[start:end])
        mapping.madvise(mmap.MADV_DONTNEED)
    return copy
