"""mljar-supervised's search and ensemble over boosted trees."""

import csv
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal
from unittest.mock import patch

import numpy as np

from harness.files import files_under, read_json
from harness.learners.base import Allowance, Appetite, OutOfTime, Output
from harness.learners.rows import RowLearner, Rows, seconds_to_predict_after_search
from harness.learners.xgboost import OBJECTIVES
from harness.metrics import Loss

if TYPE_CHECKING:
    import pandas as pd

METRICS = {"l1": "mae", "l2": "rmse", "log": "logloss"}  # its mse reaches CatBoost as a slow Python function
CATBOOST_LOSSES = {"l1": "MAE", "l2": "RMSE"}
TASKS = {0: "regression", 2: "binary_classification", 3: "multiclass_classification"}
REPORT_SUFFIXES = (".md", ".png", ".html")
REPORT_SECONDS = 1.0
MODEL_SHARE = 0.25  # of the allowance, at most, for one of mljar's models


class Mljar(RowLearner):
    @dataclass(frozen=True)
    class Settings:
        algorithms: tuple[Literal["LightGBM", "Xgboost", "CatBoost"], ...] = field(
            default=("LightGBM", "Xgboost", "CatBoost"), metadata={"min_length": 1}
        )

    preload = ("supervised",)
    libraries = ("mljar-supervised", "lightgbm", "xgboost", "catboost")
    appetite = Appetite(fit_seconds=200, predict_seconds=8, copies=9)

    @staticmethod
    def least_seconds(rows: int) -> float:
        return 5 + rows / 10_000

    def fit_target(self, fit: Rows, check: Rows, allowance: Allowance, output: Output) -> None:
        from supervised import AutoML

        folder, searching = output.model / "mljar", allowance.steps is None
        if searching:
            # mljar ensembles and draws its report after its limit, and then all its members predict.
            allowance.reserve = REPORT_SECONDS + min(
                2 * seconds_to_predict_after_search(allowance, fit), 0.7 * allowance.left()
            )
        search = AutoML(
            results_path=str(folder),
            mode="Compete",
            ml_task=TASKS[min(fit.classes, 3)],
            eval_metric=METRICS[self.setup.loss],
            algorithms=list(self.settings.algorithms),
            total_time_limit=max(1, round(allowance.left())) if searching else 10**9,
            validation_strategy={"validation_type": "custom", "k_folds": 1},
            start_random_models=10 if searching else 1,
            hill_climbing_steps=3 if searching else 0,
            top_models_to_improve=3 if searching else 0,
            explain_level=0,
            golden_features=False,  # its search splits rows without regard to groups
            features_selection=False,
            stack_models=False,
            kmeans_features=False,
            mix_encoding=False,
            boost_on_errors=False,
            n_jobs=self.setup.threads,
            random_state=self.setup.seed,
            verbose=0,
        )
        rows = np.arange(len(fit.y) + len(check.y))
        weighted = fit.weight is not None or check.weight is not None
        with _scored_loss_and_deadline(self.setup.loss, allowance):
            try:
                search.fit(
                    _frame(np.concatenate([fit.x, check.x])),
                    np.concatenate([fit.y, check.y]),
                    sample_weight=np.concatenate([fit.weights(), check.weights()]) if weighted else None,
                    cv=[(rows[: len(fit.y)], rows[len(fit.y) :])],
                )
            except Exception as error:
                if (errors := folder / "errors.md").exists():
                    raise RuntimeError(f"mljar finished no model: {errors.read_text()[:2000]}") from error
                if allowance.left() <= 0:
                    raise OutOfTime("mljar finished no model.") from error
                raise
        allowance.reserve -= REPORT_SECONDS if searching else 0
        _separate_report(folder, self.setup.loss, output)

    def predict_target(self, x: np.ndarray, model: Path) -> np.ndarray:
        from supervised import AutoML

        search = AutoML(results_path=str(model / "mljar"), verbose=0)
        return np.asarray((search.predict_proba if self.setup.loss == "log" else search.predict)(_frame(x)))


def _frame(x: np.ndarray) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(x, columns=[f"feature_{number}" for number in range(x.shape[1])])


def _separate_report(folder: Path, loss: Loss, output: Output) -> None:
    """Move the report to the artifacts, and drop the models that lost."""
    with (folder / "leaderboard.csv").open(newline="") as file:
        models = list(csv.DictReader(file))
    for number, model in enumerate(models):
        output.record("check_loss", number, float(model["metric_value"]) ** (2 if loss == "l2" else 1))
    for path in files_under(folder):
        if path.suffix in REPORT_SUFFIXES:
            destination = output.artifacts / "mljar-report" / path.relative_to(folder)
            destination.parent.mkdir(parents=True, exist_ok=True)
            path.rename(destination)
        elif path.name.startswith(("predictions_", "cv.data")):  # training labels and a pickle, neither needed
            path.unlink()
    needed = read_json(folder / "params.json")["load_on_predict"]
    for model in models:
        if model["name"] not in needed:
            shutil.rmtree(folder / model["name"])


@contextmanager
def _scored_loss_and_deadline(loss: Loss, allowance: Allowance) -> Iterator[None]:
    """mljar has no setting for either: it trains numbers on squared error whatever the metric, with no clock."""
    import lightgbm
    import xgboost
    from supervised.algorithms.catboost import CatBoostAlgorithm

    most_seconds = MODEL_SHARE * allowance.left()
    train_lightgbm, train_xgboost = lightgbm.train, xgboost.train
    assess_catboost = CatBoostAlgorithm._assess_iterations

    def seconds() -> float:
        return max(min(most_seconds, allowance.left()), 0.05)

    def bounded_lightgbm(parameters: dict[str, Any], data: Any, **options: Any) -> Any:
        deadline = time.monotonic() + seconds()

        def stop(state: Any) -> None:
            if time.monotonic() > deadline or state.iteration + 1 == allowance.steps:
                raise lightgbm.EarlyStopException(state.iteration, state.evaluation_result_list)

        stop.order = 100  # type: ignore[attr-defined]  # after the callback that records the curve
        options["callbacks"] = [*options.get("callbacks", []), stop]
        return train_lightgbm(parameters | ({} if loss == "log" else {"objective": loss}), data, **options)

    def bounded_xgboost(parameters: dict[str, Any], data: Any, rounds: int, **options: Any) -> Any:
        deadline = time.monotonic() + seconds()

        class Stop(xgboost.callback.TrainingCallback):
            def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
                return epoch > 0 and time.monotonic() > deadline  # early stopping must see the first round

        parameters = parameters | ({} if loss == "log" else {"objective": OBJECTIVES[loss]})
        return train_xgboost(parameters, data, allowance.steps or rounds, callbacks=[Stop()], **options)

    def bounded_catboost(algorithm: Any, x: Any, y: Any, weight: Any, check: Any, max_time: Any = None) -> Any:
        if loss != "log":
            algorithm.model.set_params(loss_function=CATBOOST_LOSSES[loss])
        warm_model, rounds = assess_catboost(algorithm, x, y, weight, check, seconds())
        return warm_model, allowance.steps or rounds

    with (
        patch.object(lightgbm, "train", bounded_lightgbm),
        patch.object(xgboost, "train", bounded_xgboost),
        patch.object(CatBoostAlgorithm, "_assess_iterations", bounded_catboost),
    ):
        yield
