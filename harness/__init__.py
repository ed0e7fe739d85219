"""AutoML experiments on sensor time series. Each command of the `harness` program is a function here."""

import importlib
from typing import TYPE_CHECKING, Any

from harness.errors import HarnessError, InputError, InputWarning

if TYPE_CHECKING:
    from harness.api import (
        attach,
        clean,
        explore,
        export,
        import_trials,
        init,
        leaderboard,
        predict,
        report,
        run,
        score,
        simulate,
        stack,
        ui,
    )
    from harness.estimators import SequenceClassifier, SequenceRegressor

__all__ = [
    "HarnessError",
    "InputError",
    "InputWarning",
    "SequenceClassifier",
    "SequenceRegressor",
    "attach",
    "clean",
    "explore",
    "export",
    "import_trials",
    "init",
    "leaderboard",
    "predict",
    "report",
    "run",
    "score",
    "simulate",
    "stack",
    "ui",
]


def __getattr__(name: str) -> Any:
    # On demand, so that `harness --help` and the workers import only what they use.
    if name in __all__:
        return getattr(importlib.import_module("harness.api" if name.islower() else "harness.estimators"), name)
    raise AttributeError(f"module 'harness' has no attribute {name!r}")
