"""The harness as scikit-learn estimators. X is a DataFrame with a row for each step; y has one value for each row."""

import io
import tempfile
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_consistent_length, check_is_fitted

from harness import api
from harness.errors import InputError
from harness.files import files_under

ROW, WEIGHT, GROUP = "(row)", "(weight)", "(group)"


class _SequenceEstimator(BaseEstimator):
    _task: ClassVar[str]

    def __init__(
        self,
        sequence: str | Sequence[str] | None = None,
        time: str | None = None,
        budget: str | float = "3m",
        metric: str | None = None,
        causal: bool = False,
        seed: int = 0,
        home: str | Path | None = None,
        quiet: bool = True,
        options: dict[str, Any] | None = None,
    ) -> None:
        """Without `time`, rows are in order. Without a `home`, no `mlruns/` is kept. `options` are those of `run`."""
        self.sequence, self.time, self.budget, self.metric, self.causal = sequence, time, budget, metric, causal
        self.seed, self.home, self.quiet, self.options = seed, home, quiet, options

    def _fit(self, x: Any, targets: np.ndarray, sample_weight: Any, groups: Any) -> None:
        check_consistent_length(x, targets, sample_weight, groups)
        self.targets_ = [f"(y{number})" for number in range(targets.shape[1])]
        extra = {"weight": (WEIGHT, sample_weight), "group": (GROUP, groups)}
        extra = {role: (name, np.asarray(values)) for role, (name, values) in extra.items() if values is not None}
        frame = self._frame(x).assign(**dict(zip(self.targets_, targets.T, strict=True)), **dict(extra.values()))
        options = {name: getattr(self, name) for name in ("sequence", "budget", "metric", "causal", "seed", "quiet")}
        options |= {role: name for role, (name, _) in extra.items()} | (self.options or {})
        if options.get("known_start"):
            raise InputError("An estimator's predict gets no targets. For known_start, use harness.run.")
        with tempfile.TemporaryDirectory() as scratch:
            home, folder = self.home or scratch, Path(scratch, "model")
            result = api.run(
                train=frame, time=self.time or ROW, target=self.targets_, task=self._task, home=home, **options
            )
            assert result
            api.export(model=folder, sweeps=[result.sweep], home=home, quiet=True)
            # Held in memory, so that a pickled or copied estimator needs no folder.
            with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
                for path in files_under(folder):
                    archive.write(path, path.relative_to(folder))
        self.model_, self.n_features_in_ = packed.getvalue(), np.shape(x)[1]
        self.leaderboard_, self.cv_score_ = pd.DataFrame(result.leaderboard), result.stack.scores.overall

    def _predict(self, x: Any) -> pd.DataFrame:
        check_is_fitted(self)
        with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(io.BytesIO(self.model_)) as archive:
            archive.extractall(folder)
            return api.predict(folder, self._frame(x), quiet=True)

    def _frame(self, x: Any) -> pd.DataFrame:
        frame = pd.DataFrame(x)
        return frame if self.time else frame.assign(**{ROW: np.arange(len(frame))})


class SequenceRegressor(RegressorMixin, _SequenceEstimator):
    _task = "regression"

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        self.target_shape_ = np.shape(y)[1:]
        self._fit(X, np.asarray(y).reshape(len(y), -1), sample_weight, groups)
        return self

    def predict(self, X: Any) -> np.ndarray:
        return self._predict(X)[self.targets_].to_numpy().reshape(-1, *self.target_shape_)


class SequenceClassifier(ClassifierMixin, _SequenceEstimator):
    _task = "classification"

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        codes, classes = pd.factorize(np.asarray(y).ravel(), sort=True)
        self.classes_ = np.asarray(classes)
        self._fit(X, np.where(codes < 0, np.nan, codes)[:, None], sample_weight, groups)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        return self._predict(X)[[f"{self.targets_[0]}_{code}" for code in range(len(self.classes_))]].to_numpy()

    def predict(self, X: Any) -> np.ndarray:
        chances = self.predict_proba(X)
        labels, unscored = self.classes_[chances.argmax(axis=1)], np.isnan(chances[:, 0])
        return np.where(unscored, np.array(None), labels) if unscored.any() else labels
