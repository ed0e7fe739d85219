"""What MLflow calls to load an exported model as a pyfunc."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import harness
from harness.stacking.model import Model

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class _Exported:
    folder: Path

    def predict(self, model_input: "pd.DataFrame", params: dict[str, Any] | None = None) -> "pd.DataFrame":
        try:
            return harness.predict(self.folder, model_input, quiet=True)
        except harness.InputError as error:
            from mlflow.exceptions import MlflowException

            raise MlflowException.invalid_parameter_value(str(error)) from error  # a server answers 400, with the cause


def _load_pyfunc(path: str) -> _Exported:
    Model.load(Path(path))  # a damaged folder must fail now, and not at the first request
    return _Exported(Path(path).resolve())
