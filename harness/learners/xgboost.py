"""XGBoost, saved as UBJSON."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from harness.learners.base import Allowance, Output, positive
from harness.learners.boosting import Rounds
from harness.learners.rows import RowLearner, Rows
from harness.metrics import mean_loss

if TYPE_CHECKING:
    import xgboost

FILE = "xgboost.ubj"
OBJECTIVES = {"l1": "reg:absoluteerror", "l2": "reg:squarederror"}


class XGBoost(RowLearner):
    @dataclass(frozen=True)
    class Settings:
        learning_rate: float = positive(0.08)
        max_depth: int = positive(7)
        min_child_weight: float = positive(10.0)
        colsample_bytree: float = positive(0.5, le=1)
        subsample: float = positive(1.0, le=1)
        max_bin: int = field(default=128, metadata={"ge": 2})

    preload = libraries = ("xgboost",)

    @staticmethod
    def least_seconds(rows: int) -> float:
        return 0.7 + rows / 50_000

    def fit_target(self, fit: Rows, check: Rows, allowance: Allowance, output: Output) -> None:
        import xgboost

        threads = self.setup.threads
        parameters = asdict(self.settings) | {
            "objective": OBJECTIVES[self.setup.loss],
            "tree_method": "hist",
            "seed": self.setup.seed,
            "nthread": threads,
        }
        data = xgboost.QuantileDMatrix(fit.x, fit.y, max_bin=self.settings.max_bin, nthread=threads)
        # A matrix that the booster knows has its predictions cached, so each round adds only its own tree.
        check_data = xgboost.DMatrix(check.x, nthread=threads)
        booster = xgboost.Booster(parameters, [data, check_data])
        rounds = Rounds(allowance, output, fit.x)
        while True:
            booster.update(data, rounds.count)
            loss = mean_loss(self.setup.loss, booster.predict(check_data, validate_features=False) - check.y)
            if rounds.enough(float(loss), booster.inplace_predict):
                break
        save(booster[: rounds.best_count], output.model)

    def predict_target(self, x: np.ndarray, model: Path) -> np.ndarray:
        return predict(x, model, self.setup.threads)


def save(booster: "xgboost.Booster", folder: Path) -> None:
    (folder / FILE).write_bytes(booster.save_raw("ubj"))


def predict(x: np.ndarray, folder: Path, threads: int) -> np.ndarray:
    import xgboost

    booster = xgboost.Booster({"nthread": threads}, model_file=bytearray((folder / FILE).read_bytes()))
    return np.asarray(booster.inplace_predict(x, validate_features=False))
