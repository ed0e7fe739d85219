"""Which files a path, folder, pattern or list stands for, and what each is called."""

import glob
import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, TypeAlias, Union

from harness.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

Source: TypeAlias = Union[str, Path, Sequence[str | Path], "pd.DataFrame"]

TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
PARQUET_SUFFIXES = (".parquet", ".pq")
EXCEL_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
ARROW_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
COMPRESSED_SUFFIXES = (*ARROW_CODECS, ".xz", ".zip")
TABLE_SUFFIXES = (*TEXT_SUFFIXES, *PARQUET_SUFFIXES, *EXCEL_SUFFIXES, *COMPRESSED_SUFFIXES)
NOTES = ("readme.txt", "license.txt", "licence.txt")


def is_frame(source: object) -> bool:
    return hasattr(source, "iloc") and hasattr(source, "columns")  # isinstance would import pandas


def source_files(source: Source) -> list[Path]:
    """The files of a source, each once: a list in its own order, a folder or pattern by name (2 before 10)."""
    if is_frame(source):
        return []
    files: dict[Path, Path] = {}
    for entry in source if isinstance(source, list | tuple) else [source]:
        if not isinstance(entry, str | os.PathLike):
            raise InputError(
                f"A table cannot be read from a {type(entry).__name__}. "
                "Give a file, a folder, a pattern, a list of those, or one pandas DataFrame."
            )
        if entry == "":
            raise InputError("The file name is empty. Name a file, a folder or a pattern.")
        for file in _expand(Path(os.path.expanduser(entry))):  # noqa: PTH111 (Path's raises on ~$book.xlsx)
            files.setdefault(file.resolve(), file)
    if not files:
        raise InputError("The list of files is empty. Name at least one.")
    return list(files.values())


def _expand(path: Path) -> list[Path]:
    if os.path.isfile(path):  # noqa: PTH113 (Path's raises on a name that is too long)
        return [path]
    if os.path.isdir(path):  # noqa: PTH112
        files = _tables(path, "*") or _tables(path, "**/*")
        if not files:
            raise InputError(f"{path} holds no table files. They end in {', '.join(TABLE_SUFFIXES)}.")
        return files
    if not glob.has_magic(str(path)):
        raise InputError(f"{path}: no such file.")
    # The part that exists is taken literally, since a folder's name may have brackets too.
    folder = next(parent for parent in path.parents if os.path.isdir(parent))  # noqa: PTH112
    named_suffix = bool(path.suffix) and not glob.has_magic(path.suffix)
    files = _tables(folder, str(path.relative_to(folder)), any_suffix=named_suffix)
    if not files:
        raise InputError(f"{path}: no such file, and no table file matches it as a pattern.")
    return files


def _tables(folder: Path, pattern: str, *, any_suffix: bool = False) -> list[Path]:
    found = map(Path, glob.glob(pattern, root_dir=folder, recursive=True))  # noqa: PTH207 (this skips hidden folders)
    files = [folder / name for name in found if not is_clutter(name) and (any_suffix or is_table_name(name))]
    return sorted((file for file in files if not file.is_dir()), key=_natural_order)


def is_clutter(name: PurePath) -> bool:
    """Whether this is something that lies beside tables: a hidden file, Excel's lock file or a read-me."""
    return name.name.startswith((".", "~$")) or name.name.lower() in NOTES or "__MACOSX" in name.parts


def is_table_name(name: PurePath) -> bool:
    return name.suffix.lower() in TABLE_SUFFIXES and ".tar" not in name.suffixes[-2:]


def _natural_order(path: Path) -> tuple[list[int | str], str]:
    pieces = re.split(r"([0-9]+)", path.as_posix())
    return [int(piece) if place % 2 else piece.casefold() for place, piece in enumerate(pieces)], path.as_posix()


def relative_names(files: Sequence[Path]) -> list[str]:
    """Each file's path from the folder that they all share."""
    absolute = [Path(os.path.normpath(file.absolute())) for file in files]
    shared = os.path.commonpath([file.parent for file in absolute])
    return [file.relative_to(shared).as_posix() for file in absolute]


def short_names(files: Sequence[Path]) -> list[str]:
    """The relative names without table suffixes, except where two files would then share one."""
    names = relative_names(files)
    stems = [_without_table_suffixes(name) for name in names]
    uses = Counter(stems) + Counter(name for name, stem in zip(names, stems, strict=True) if name != stem)
    return [stem if uses[stem] == 1 else name for name, stem in zip(names, stems, strict=True)]


def _without_table_suffixes(name: str) -> str:
    while (suffix := PurePath(name).suffix).lower() in TABLE_SUFFIXES:
        name = name.removesuffix(suffix)
    return name
