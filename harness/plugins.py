"""Finding a learner, metric, task or feature function by name, and telling when its code has changed."""

import functools
import importlib
import importlib.util
import re
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from harness.errors import InputError, suggest
from harness.files import atomic, digest, file_digest

BUILT_IN = {
    "learner": {
        "constant": "harness.learners.constant:Constant",
        "extra_trees": "harness.learners.forests:ExtraTrees",
        "flaml": "harness.learners.flaml:Flaml",
        "gru": "harness.learners.neural.learners:Gru",
        "lightgbm": "harness.learners.lightgbm:LightGBM",
        "linear": "harness.learners.linear:Linear",
        "lstm": "harness.learners.neural.learners:Lstm",
        "mljar": "harness.learners.mljar:Mljar",
        "mlp": "harness.learners.neural.learners:Mlp",
        "naive_bayes": "harness.learners.naive_bayes:NaiveBayes",
        "random": "harness.learners.random:Random",
        "random_forest": "harness.learners.forests:RandomForest",
        "ridge": "harness.learners.ridge:Ridge",
        "state_space": "harness.learners.state_space.learner:StateSpace",
        "transformer": "harness.learners.neural.learners:Transformer",
        "unet": "harness.learners.neural.learners:UNet",
        "xgboost": "harness.learners.xgboost:XGBoost",
    },
    "metric": {
        "accuracy": "harness.metrics:ACCURACY",
        "brier": "harness.metrics:BRIER",
        "event_ap": "harness.metrics:EVENT_AP",
        "f1": "harness.metrics:MACRO_F1",
        "logloss": "harness.metrics:LOG_LOSS",
        "mae": "harness.metrics:MAE",
        "rmse": "harness.metrics:RMSE",
    },
    "task": {name: f"harness.tasks.{name}:TASK" for name in ("sleep", "sphere", "ventilator")},
    "solver": {"controller": "harness.tasks.ventilator.recovery:SOLVER"},
    "synthesiser": {"breaths": "harness.tasks.ventilator.synthesiser:Breaths"},
    "feature function": {},
}

SPELLINGS = {"macrof1": "f1", "f1macro": "f1"} | {name.replace("_", ""): name for name in BUILT_IN["metric"]}

_loaded_versions: dict[str, str] = {}


@dataclass(frozen=True)
class Plugin:
    """A built-in name, or a user's `module:object` with the hash of that module's file."""

    kind: str
    name: str
    version: str | None = None

    @classmethod
    def find(cls, kind: str, name: str) -> "Plugin":
        name = SPELLINGS.get(re.sub("[-_ ]", "", name).lower(), name) if kind == "metric" else name
        if name in BUILT_IN[kind]:
            return cls(kind, name)
        if ":" not in name:
            raise InputError(f"Unknown {kind} {name!r}. {suggest(name, BUILT_IN[kind])} Name yours as module:object.")
        importlib.invalidate_caches()
        source = _source_of(name.partition(":")[0])
        if source is None:
            raise InputError(f"Cannot find the module of {kind} {name!r}. Put its file beside the experiment file.")
        plugin = cls(kind, name, file_digest(source))
        plugin.load()
        return plugin

    def load(self, copies: Path | None = None) -> Any:
        """The object itself, from the very code that was hashed: the user's file, else its copy under `copies`."""
        module_name, _, attribute = BUILT_IN[self.kind].get(self.name, self.name).partition(":")
        if self.version is None:
            return getattr(importlib.import_module(module_name), attribute)
        path = None if _loaded_versions.get(module_name) == self.version else self._file(copies)
        try:
            if path:
                _loaded_versions[module_name] = ""
                _execute(module_name, path)
                _loaded_versions[module_name] = self.version
            return getattr(sys.modules[module_name], attribute)
        except Exception as error:
            raise InputError(f"Cannot load {self.kind} {self.name!r}: {error!r}") from error

    def keep_copy(self, destination: Path, copies: Path | None = None) -> None:
        """Results must stay usable after the user edits or moves their file."""
        if self.version is not None and not (destination / f"{self.version}.py").exists():
            with atomic(destination / f"{self.version}.py") as draft:
                shutil.copyfile(self._file(copies), draft)

    def _file(self, copies: Path | None) -> Path:
        for path in (_source_of(self.name.partition(":")[0]), copies and copies / f"{self.version}.py"):
            if path and path.is_file() and file_digest(path) == self.version:
                return path
        raise InputError(f"The code of {self.kind} {self.name!r} has changed, and no copy of it is left in {copies}.")


def _source_of(module_name: str) -> Path | None:
    # Searched afresh: an earlier experiment in this process may have had another file of this name.
    imported = sys.modules.pop(module_name) if module_name in _loaded_versions else None
    try:
        spec = importlib.util.find_spec(module_name)
    except (ImportError, ValueError):
        return None
    finally:
        if imported:
            sys.modules[module_name] = imported
    return Path(spec.origin) if spec and spec.origin and spec.origin.endswith(".py") else None


def _execute(module_name: str, path: Path) -> None:
    # Compiled from the source: a .pyc can be stale after a quick edit that keeps the file's size.
    module = ModuleType(module_name)
    module.__file__ = str(path)
    module.__package__ = module_name if path.name == "__init__.py" else module_name.rpartition(".")[0]
    if path.name == "__init__.py":
        module.__path__ = [str(path.parent)]
    sys.modules[module_name] = module
    exec(compile(path.read_bytes(), path, "exec"), module.__dict__)


@functools.cache
def source_version(*patterns: str) -> str:
    """A hash of this package's own files that match the glob patterns."""
    package = Path(__file__).parent
    return digest([file_digest(path) for pattern in patterns for path in sorted(package.glob(pattern))])
