"""A learner as plain data, from which a worker or an exported model builds it."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from harness.errors import at
from harness.features.sets import Layout
from harness.learners.base import PREDICTED_CELLS, Examples, Learner, Setup
from harness.learners.ensemble import Combination, Seeds
from harness.learners.per_group import Grouping, PerGroup
from harness.learners.pseudo_labels import PseudoLabels
from harness.learners.residual import Residual
from harness.learners.selected import Choice, Selected
from harness.learners.solved import Solved
from harness.learners.time_of_day import TimeOfDay
from harness.learners.transferred import Transferred, setup_to_transfer
from harness.metrics import Loss
from harness.plugins import Plugin

SEED_GAP = 1_000_003  # jobs' own seeds lie below this


@dataclass(frozen=True)
class Recipe:
    learner: Plugin
    settings: dict[str, Any]  # complete, so that changed defaults never change a stored model
    grouping: Grouping | None = None
    solved_labels: bool = False
    pseudo_labels: bool = False
    seeds: int = 1
    combine: Combination = "mean"
    causal: bool = False
    select: int | None = None  # so many of the features
    base: "Recipe | None" = None  # whose residual it fits
    select_by: Choice = "gain"
    transfer: "Recipe | None" = None  # which predicts what only training has, as further features
    time_of_day: bool = False
    loss: Loss | None = None  # if not the metric's

    @property
    def parts(self) -> tuple["Recipe", ...]:
        return (self, *filter(None, [self.base, self.transfer]))

    @property
    def preload(self) -> tuple[str, ...]:
        """A base's libraries are left for its job to import: a worker of its own would cost more."""
        ranks = self.select and self.select_by == "gain"
        return tuple(dict.fromkeys((*self.learner.load().preload, *(["lightgbm"] if ranks else []))))

    @property
    def uses_gpu(self) -> bool:
        return any(part.learner.load().appetite.gpu for part in self.parts)

    def looks_ahead(self, code: Path | None) -> bool:
        return not self.causal and any(part.learner.load(code).looks_ahead for part in self.parts)

    @property
    def fits(self) -> int:
        """About how many times its learner's least time a fold needs."""
        return self.seeds * (2 if self.grouping else 1) * (2 if self.pseudo_labels else 1)

    def bare(self, setup: Setup, code: Path | None) -> Learner:
        kind = self.learner.load(code)
        own = replace(setup, causal=self.causal, loss=self.loss or setup.loss)
        return kind(TypeAdapter(kind.Settings).validate_python(self.settings), own)

    def check(self, setup: Setup) -> None:
        for part in self.parts:
            with at(part.learner.name):
                part.bare(setup_to_transfer(setup) if part is self.transfer else setup, None).check()

    def build(self, setup: Setup, code: Path | None, unlabelled: Examples) -> Learner:
        """With its wrappers, for the features that `unlabelled` has. Some also learn from those sequences."""
        own = replace(setup, layout=Layout()) if self.select else setup  # selecting moves the columns
        learners = [self.bare(replace(own, seed=setup.seed + SEED_GAP * each), code) for each in range(self.seeds)]
        learner = Seeds(learners, self.combine) if self.seeds > 1 else learners[0]
        learner = Selected(learner, self.select, self.select_by) if self.select else learner
        learner = TimeOfDay(learner) if self.time_of_day else learner
        learner = Residual(learner, self.base.bare(setup, code)) if self.base else learner
        if self.transfer:
            learner = Transferred(learner, self.transfer.bare(setup_to_transfer(setup), code), unlabelled)
        learner = PerGroup(learner, self.grouping) if self.grouping else learner
        learner = PseudoLabels(learner, unlabelled) if self.pseudo_labels else learner
        return Solved(learner, unlabelled if self.solved_labels else None) if unlabelled.solution else learner


def checked_prediction(learner: Learner, data: Examples, model: Path, targets: int) -> np.ndarray:
    """The one way from a saved model to stored or exported numbers."""
    if not data.scored.any():
        return np.empty((0, targets), dtype=np.float32)
    data, rows = data.without_labels(), max(PREDICTED_CELLS // data.source.shape[1], 1)
    parts = data.chunks(rows) if len(data.scored) > rows else [data]
    return np.concatenate([_checked(learner.predict(part, model), (int(part.scored.sum()), targets)) for part in parts])


def _checked(values: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    prediction = np.asarray(values, dtype=np.float32)
    if prediction.shape != shape:
        raise ValueError(f"predict returned shape {prediction.shape}; scored rows x targets is {shape}.")
    if not np.isfinite(prediction).all():
        raise ValueError(f"predict returned {np.count_nonzero(~np.isfinite(prediction))} values that are not finite.")
    return prediction
