"""LightGBM, saved in its text format."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from harness.files import read_json, write_json
from harness.learners.base import Allowance, Appetite, Output, positive
from harness.learners.boosting import MOST_ROUNDS, Rounds
from harness.learners.rows import MOST_BAGS, RowLearner, Rows
from harness.metrics import Loss

if TYPE_CHECKING:
    import lightgbm

FILE = "lightgbm.txt"
MARGIN = "margin.json"
# A row skips the remaining trees once "no event" leads by this much more, in log odds, than it did at the start.
SURE_OF_NONE, LEAST_LEAD = 0.4, 4.0
# For the settings that are left out. Few rows need a guard against overfitting; many need more from each tree.
MANY_ROWS = 80_000
FOR_FEW_ROWS = {"learning_rate": 0.06, "num_leaves": 64, "feature_fraction": 0.4, "extra_trees": True}
FOR_MANY_ROWS = {"learning_rate": 0.12, "num_leaves": 255, "feature_fraction": 0.6, "extra_trees": False}


class LightGBM(RowLearner):
    @dataclass(frozen=True)
    class Settings:
        learning_rate: float | None = positive(None)
        num_leaves: int | None = field(default=None, metadata={"ge": 2, "le": 131_072})
        min_data_in_leaf: int = positive(20)
        feature_fraction: float | None = positive(None, le=1)
        max_bin: int = field(default=127, metadata={"ge": 2})
        extra_trees: bool | None = None
        lambda_l2: float = field(default=0.0, metadata={"ge": 0})
        rounds: int = positive(MOST_ROUNDS)
        bags: int = positive(MOST_BAGS, le=100)

    preload = libraries = ("lightgbm",)
    appetite = Appetite(fit_seconds=20, predict_seconds=3, copies=2)

    @staticmethod
    def least_seconds(rows: int) -> float:
        return 0.7 + rows / 50_000

    def fit_target(self, fit: Rows, check: Rows, allowance: Allowance, output: Output) -> None:
        import lightgbm

        given = {name: value for name, value in asdict(self.settings).items() if value is not None}
        parameters = {
            **(FOR_MANY_ROWS if len(fit.y) >= MANY_ROWS else FOR_FEW_ROWS),
            **given,
            **objective(self.setup.loss, fit.classes),
            **(self._for_rare_events(fit) if self.setup.events and fit.classes else {}),
            "seed": self.setup.seed,
            "num_threads": self.setup.threads,
            "deterministic": True,
            "force_col_wise": True,
            "verbosity": -1,
        }
        del parameters["bags"], parameters["rounds"]
        data = lightgbm.Dataset(fit.x, fit.y, weight=fit.weight, params=parameters)
        booster = lightgbm.Booster(parameters, data)
        booster.add_valid(data.create_valid(check.x, check.y, weight=check.weight, params=parameters), "check")
        rounds = Rounds(allowance, output, fit, self.settings.rounds)
        while True:
            booster.update()
            if rounds.enough(booster.eval_valid()[0][2], lambda x: booster.predict(x, num_threads=self.setup.threads)):
                break
        save(booster, output.model, rounds.best_count)
        if self.setup.events and fit.classes:
            shares = np.bincount(fit.y, fit.weights())
            margin = max(float(np.log(shares[-1] / shares[:-1].max())), LEAST_LEAD) + SURE_OF_NONE
            write_json(output.model / MARGIN, margin * (2 if fit.classes == 2 else 1))  # which LightGBM doubles

    def _for_rare_events(self, fit: Rows) -> dict[str, float]:
        """LightGBM counts a leaf's rows by their weight, so the usual limits can forbid any split that finds events."""
        rows = len(fit.y) * np.bincount(fit.y, fit.weights()).min() / fit.weights().sum()
        if rows >= self.settings.min_data_in_leaf / 2:
            return {}
        return {"min_data_in_leaf": int(rows / 4), "min_sum_hessian_in_leaf": 1e-9, "max_delta_step": 5.0}

    def predict_target(self, x: np.ndarray, model: Path) -> np.ndarray:
        if not (model / MARGIN).exists():
            return predict(x, model, self.setup.threads)
        early = {"pred_early_stop_freq": 5, "pred_early_stop_margin": read_json(model / MARGIN)}
        return predict(x, model, self.setup.threads, pred_early_stop=True, **early)


def objective(loss: Loss, classes: int) -> dict[str, Any]:
    if classes > 2:
        return {"objective": "multiclass", "num_class": classes}
    return {"objective": "binary" if classes else loss}


def save(booster: "lightgbm.Booster", folder: Path, rounds: int | None = None) -> None:
    # Written by Python, so that a full disk is an OSError and not a failed model.
    (folder / FILE).write_text(booster.model_to_string(num_iteration=rounds), encoding="utf-8")


def predict(x: np.ndarray, folder: Path, threads: int, **options: Any) -> np.ndarray:
    import lightgbm

    booster = lightgbm.Booster(model_str=(folder / FILE).read_text(encoding="utf-8"))
    return np.asarray(booster.predict(x, num_threads=threads, **options))
