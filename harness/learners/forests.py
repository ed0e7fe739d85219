"""Extra trees and random forests. scikit-learn grows them, and they are saved as plain arrays, not as a pickle."""

import io
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from harness.learners.base import Allowance, Appetite, Examples, Learner, Output, positive
from harness.learners.rows import thinned
from harness.metrics import mean_loss

FILE = "forest.npz"
BATCH = 4  # trees for each thread between two looks at the clock, all on one cut
MOST_ROWS, CURVE_ROWS = 100_000, 500  # for one batch, and for the learning curve
SECONDS_A_ROW, SECONDS_A_VALUE = 2e-7, 4e-8  # for one tree to predict, and to be saved and loaded


@dataclass(frozen=True)
class ForestSettings:
    trees: int = positive(200, le=100_000)
    min_samples_leaf: int = positive(4)
    max_features: float = positive(0.3, le=1)


class _Forest(Learner):
    """One set of trees for all targets. Their splits lower the squared error, which for classes is the Brier score."""

    Settings = ForestSettings
    kind: ClassVar[str]
    preload = ("sklearn.ensemble", "harness.learners.forest_kernel")
    libraries = ("scikit-learn",)
    looks_ahead = False
    appetite = Appetite(fit_seconds=0, predict_seconds=3, copies=0)

    @staticmethod
    def least_seconds(rows: int) -> float:
        return 1 + min(rows, MOST_ROWS) / 10_000

    def fit(self, train: Examples, allowance: Allowance, output: Output) -> None:
        import sklearn.ensemble

        settings, random = self.settings, np.random.default_rng(self.setup.seed)
        most, target = allowance.steps or settings.trees, train.target[train.scored]
        centre, spread = (0, 1) if self.setup.probabilities else (target.mean(axis=0), target.std(axis=0) + 1e-300)
        trees: list[dict[str, np.ndarray]] = []
        watched = random.choice(np.flatnonzero(train.scored), CURVE_ROWS)
        sample, truth = train.features(watched), (train.target[watched] - centre) / spread
        total, took = np.zeros(truth.shape), 0.0
        while not trees or (len(trees) < most and allowance.left() > took):
            left, seed = allowance.left(), int(random.integers(2**31))
            data = train.cut(int(random.integers(2**31)))
            data = thinned(data, seed) if self.setup.events else data
            rows = np.sort(random.permutation(np.flatnonzero(data.scored))[:MOST_ROWS])
            x, y = data.features(rows), (data.target[rows] - centre) / spread
            # The first is one tree alone, which tells what more would cost.
            count = min(BATCH * self.setup.threads if trees else 1, most - len(trees))
            options = {
                "min_samples_leaf": settings.min_samples_leaf,
                "max_features": math.ceil(settings.max_features * x.shape[1]),
            }
            forest = getattr(sklearn.ensemble, self.kind)(
                count, **options, n_jobs=self.setup.threads, random_state=seed
            )
            forest.fit(
                x, y if y.shape[1] > 1 else y[:, 0], sample_weight=None if data.weight is None else data.weights()[rows]
            )
            trees += [_arrays(each.tree_, centre, spread) for each in forest.estimators_]
            total += count * forest.predict(sample).reshape(total.shape)
            output.record("train_loss", len(trees), float(mean_loss("l2", total / len(trees) - truth)))
            if allowance.steps is None:
                took = (left - allowance.left()) * (BATCH if count == 1 else 1)
                a_tree = SECONDS_A_ROW * allowance.predict_rows + SECONDS_A_VALUE * trees[-1]["values"].size
                allowance.reserve += count * a_tree
        sizes = {f"{name}_ends": np.cumsum([len(tree[name]) for tree in trees]) for name in ("feature", "values")}
        joined: dict[str, Any] = {name: np.concatenate([tree[name] for tree in trees]) for name in trees[0]}
        joined |= sizes
        np.savez_compressed(buffer := io.BytesIO(), **joined)
        (output.model / FILE).write_bytes(buffer.getvalue())

    def predict(self, data: Examples, model: Path) -> np.ndarray:
        from harness.learners.forest_kernel import mean_of_leaves

        with np.load(model / FILE) as saved:
            names = ("feature", "threshold", "missing_left", "left", "right", "values", "feature_ends", "values_ends")
            forest = [saved[name] for name in names]
        return np.concatenate([mean_of_leaves(part.features(part.scored), *forest) for part in data.chunks()])


def _arrays(tree: Any, centre: Any, spread: Any) -> dict[str, np.ndarray]:
    """A leaf has the feature -1, and its number in `left`."""
    is_leaf = tree.children_left < 0
    return {
        "feature": np.where(is_leaf, -1, tree.feature).astype(np.int32),
        "threshold": tree.threshold.copy(),
        "missing_left": tree.missing_go_to_left.astype(bool),
        "left": np.where(is_leaf, np.cumsum(is_leaf) - 1, tree.children_left).astype(np.int32),
        "right": tree.children_right.astype(np.int32),
        "values": (tree.value[is_leaf, :, 0] * spread + centre).astype(np.float32),
    }


class ExtraTrees(_Forest):
    kind = "ExtraTreesRegressor"


class RandomForest(_Forest):
    kind = "RandomForestRegressor"
