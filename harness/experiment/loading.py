"""From an experiment's name, file or options to its checked keys, task and metric."""

import sys
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.data.sources import Source, source_files
from harness.data.task import Task
from harness.errors import InputError, at, suggest
from harness.experiment.schema import FORMAT, ExperimentFile, Options, validate
from harness.files import check_format
from harness.metrics import Metric
from harness.plugins import Plugin

_PACKAGE = Path(__file__).parents[1]
# A checkout keeps them at its top; a wheel carries them inside the package.
BUNDLED = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parent / "experiments"


@dataclass(frozen=True)
class Experiment:
    path: Path | None  # None if options alone describe it
    file: ExperimentFile  # with the caller's overrides
    task: Plugin | None  # None for the user's own tables, which are:
    train: Source | None
    test: Source | None
    metric: Plugin | None  # None for the task's

    @property
    def name(self) -> str:
        return self._stem + ("-ablation" if self.file.ablate else "")

    @property
    def _stem(self) -> str:
        if self.path:
            return self.path.stem
        files = source_files(self.train) if self.train is not None else []
        return (files[0].stem if len(files) == 1 else files[0].resolve().parent.name) if files else "frame"

    @property
    def folder(self) -> Path:
        return self.path.parent if self.path else Path()

    @property
    def place(self) -> str:
        """What an error says before the name of a key."""
        return f"{self.path}: " if self.path else "--"


def locate(name: str | Path) -> Path:
    if Path(name).is_file():
        return Path(name)
    bundled = {path.stem: path for path in sorted(BUNDLED.glob("*.toml"))}
    if str(name) not in bundled:
        raise InputError(f"{name} is neither a file nor a bundled experiment. {suggest(Path(name).stem, bundled)}")
    return bundled[str(name)]


@contextmanager
def modules_from(*folders: Path) -> Iterator[None]:
    """Let `module:object` names find the files in those folders."""
    added = [str(folder.resolve()) for folder in folders]
    sys.path.extend(added)  # last, so that a user's file cannot take the place of a library
    try:
        yield
    finally:
        for folder in added:
            sys.path.remove(folder)


def load_experiment(
    path: Path | None, overrides: dict[str, Any], train: Source | None = None, test: Source | None = None
) -> Experiment:
    values, place = _values(path) if path else {}, f"{path}: " if path else "--"
    given = {key: value for key, value in overrides.items() if value is not None}
    validate(Options, given, "--")
    file = validate(ExperimentFile, values | given, place)

    task = metric = None
    if file.task and not file.has_own_tables:
        with at(f"{place}task"):
            task = find_task(file.task)
        if train is not None or test is not None:
            raise InputError(f"Task {file.task!r} reads its own files. Name their folder with --data, not --train.")
    else:
        folder = path.parent if path else Path()
        train, test = (
            [folder / Path(name).expanduser() for name in names] if source is None and names else source
            for source, names in ((train, file.train), (test, file.test))
        )
        if train is None and path:
            raise InputError(f"{path}: train or task: one of these keys is required.")
        if train is None:
            raise InputError("Name an experiment, such as demo, or your own data with --train, --time and --target.")
    if file.metric:
        with at(f"{place}metric"):
            metric = find_metric(file.metric)
    return Experiment(path, file, task, train, test, metric)


def find_metric(name: str) -> Plugin:
    plugin = Plugin.find("metric", name)
    if not isinstance(plugin.load(), Metric):
        raise InputError(
            f"{name!r} is not a harness.metrics.Metric. Wrap a function of (truth, prediction) as "
            "Metric('name', 'l2', function, greater_is_better=False)."
        )
    return plugin


def find_task(name: str) -> Plugin:
    plugin = Plugin.find("task", name)
    if not isinstance(plugin.load(), Task):
        raise InputError(f"{name!r} is not a harness.data.task.Task.")
    return plugin


def _values(path: Path) -> dict[str, Any]:
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        hint = "" if path.suffix == ".toml" else " If it is data, name it with --train, and quote a pattern."
        raise InputError(f"{path} is not TOML in UTF-8: {error}.{hint}") from error
    check_format(values.get("format", FORMAT), FORMAT, path)
    return values
