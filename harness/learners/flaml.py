"""FLAML's search over boosted trees. The winner is saved in its library's own format."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np

from harness.learners import lightgbm, xgboost
from harness.learners.base import Allowance, Appetite, OutOfTime, Output
from harness.learners.rows import RowLearner, Rows, seconds_to_predict_after_search

METRICS = {"l1": "mae", "l2": "mse", "log": "log_loss"}


class Flaml(RowLearner):
    @dataclass(frozen=True)
    class Settings:
        estimators: tuple[Literal["lgbm", "xgboost", "xgb_limitdepth"], ...] = field(
            default=("lgbm", "xgboost"), metadata={"min_length": 1}
        )

    preload = ("harness.learners.flaml_library", "lightgbm", "xgboost")
    libraries = ("flaml", "lightgbm", "xgboost")
    appetite = Appetite(fit_seconds=50, predict_seconds=3, copies=4)

    @staticmethod
    def least_seconds(rows: int) -> float:
        return 2 + rows / 20_000

    def fit_target(self, fit: Rows, check: Rows, allowance: Allowance, output: Output) -> None:
        from harness.learners.flaml_library import AutoML, alone

        loss, log = self.setup.loss, output.artifacts / "flaml-search.jsonl"
        objectives = {name: loss if name == "lgbm" else xgboost.OBJECTIVES[loss] for name in self.settings.estimators}
        fixed = {name: {"objective": {"domain": objective}} for name, objective in objectives.items()}
        weights = {} if fit.weight is None and check.weight is None else _weights(fit, check)
        if allowance.steps is None:
            allowance.reserve = seconds_to_predict_after_search(allowance, fit)
        search = AutoML()
        alone()(search.fit)(
            fit.x,
            fit.y,
            X_val=check.x,  # with rows of its own to validate on, FLAML makes no final, unbounded refit
            y_val=check.y,
            eval_method="holdout",
            task="classification" if fit.classes else "regression",
            metric=METRICS[loss],
            estimator_list=list(objectives),
            custom_hp={} if fit.classes else fixed,  # its classifiers train on log loss anyway
            time_budget=-1 if allowance.steps else max(allowance.left(), 0.01),
            max_iter=allowance.steps and max(allowance.steps, 2),  # given 1, it skips validation and the log
            skip_transform=True,
            model_history=True,
            n_jobs=self.setup.threads,
            seed=self.setup.seed,
            log_file_name=str(log),
            log_type="all",
            mlflow_logging=False,
            verbose=0,
            **weights,
        )
        if search.model is None or search.model.estimator is None:
            raise OutOfTime("FLAML finished no model.")
        for line in log.read_text(encoding="utf-8").splitlines():
            if "validation_loss" in (record := json.loads(line)):
                output.record("check_loss", record["record_id"], record["validation_loss"])
        if search.best_estimator == "lgbm":
            lightgbm.save(search.model.estimator.booster_, output.model)
        else:
            xgboost.save(search.model.estimator.get_booster(), output.model)

    def predict_target(self, x: np.ndarray, model: Path) -> np.ndarray:
        predict = lightgbm.predict if (model / lightgbm.FILE).exists() else xgboost.predict
        return predict(x, model, self.setup.threads)


def _weights(fit: Rows, check: Rows) -> dict[str, np.ndarray]:
    return {"sample_weight": fit.weights(), "sample_weight_val": check.weights()}
