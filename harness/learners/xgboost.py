"""XGBoost, saved as UBJSON."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from harness.learners.base import Allowance, Appetite, Output, positive
from harness.learners.boosting import Rounds
from harness.learners.rows import RowLearner, Rows
from harness.metrics import Loss, mean_loss

if TYPE_CHECKING:
    import xgboost

FILE = "xgboost.ubj"
OBJECTIVES = {"l1": "reg:absoluteerror", "l2": "reg:squarederror", "log": "binary:logistic"}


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
    appetite = Appetite(fit_seconds=20, predict_seconds=2, copies=2)

    @staticmethod
    def least_seconds(rows: int) -> float:
        return 0.7 + rows / 50_000

    def fit_target(self, fit: Rows, check: Rows, allowance: Allowance, output: Output) -> None:
        import xgboost

        threads = self.setup.threads
        parameters = asdict(self.settings) | {
            **objective(self.setup.loss, fit.classes),
            "tree_method": "hist",
            "seed": self.setup.seed,
            "nthread": threads,
        }
        data = xgboost.QuantileDMatrix(fit.x, fit.y, weight=fit.weight, max_bin=self.settings.max_bin, nthread=threads)
        # A matrix that the booster knows has its predictions cached, so each round adds only its own tree.
        check_data = xgboost.DMatrix(check.x, nthread=threads)
        booster = xgboost.Booster(parameters, [data, check_data])
        rounds = Rounds(allowance, output, fit)
        while True:
            booster.update(data, rounds.count)
            guess = booster.predict(check_data, validate_features=False)
            if rounds.enough(
                float(mean_loss(self.setup.loss, _errors(guess, check), weight=check.weight)), booster.inplace_predict
            ):
                break
        save(booster[: rounds.best_count], output.model)

    def predict_target(self, x: np.ndarray, model: Path) -> np.ndarray:
        return predict(x, model, self.setup.threads)


def objective(loss: Loss, classes: int) -> dict[str, Any]:
    if classes > 2:
        return {"objective": "multi:softprob", "num_class": classes}
    return {"objective": OBJECTIVES[loss]}


def _errors(guess: np.ndarray, rows: Rows) -> np.ndarray:
    if rows.classes > 2:
        return guess[np.arange(len(guess)), rows.y] - 1
    return -np.abs(guess - rows.y) if rows.classes else guess - rows.y


def save(booster: "xgboost.Booster", folder: Path) -> None:
    (folder / FILE).write_bytes(booster.save_raw("ubj"))


def predict(x: np.ndarray, folder: Path, threads: int) -> np.ndarray:
    import xgboost

    booster = xgboost.Booster({"nthread": threads}, model_file=bytearray((folder / FILE).read_bytes()))
    return np.asarray(booster.inplace_predict(x, validate_features=False))
