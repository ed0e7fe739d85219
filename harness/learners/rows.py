"""The base of learners that see independent rows. They fit one model for each target, or one for all classes."""

import math
from abc import abstractmethod
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from harness.files import read_json, write_json
from harness.learners.base import Allowance, Examples, Learner, Output
from harness.learners.neighbours import Neighbours
from harness.metrics import Weight

MOST_BAGS = 10
FEWEST_ROWS = 20
UNSOLVED_SHARE = 0.25
QUIET_TO_EVENTFUL, FEWEST_QUIET = 3, 8_000
SECONDS_TO_GATHER = 1e-8  # one value to predict from, out of the matrix on disk
UNSEEN_CHANCE = 1e-4  # of a class that a model was never shown


@dataclass(frozen=True)
class Rows:
    x: np.ndarray
    y: np.ndarray
    weight: Weight = None
    classes: int = 0  # if above zero, y numbers each row's class, and the loss is `log`

    def weights(self) -> np.ndarray:
        return np.ones(len(self.y)) if self.weight is None else self.weight


def seconds_to_predict_after_search(allowance: Allowance, fit: Rows) -> float:
    """The winner takes a fraction of a search's time, and predicts a row faster than it fits one."""
    ratio = 0.08 * allowance.predict_rows / len(fit.y)
    return max(allowance.left(), 0) * (0.02 + ratio / (1 + ratio))


def _table(data: Examples, wanted: np.ndarray, centre: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The features of the wanted rows, and the guess that a model corrects: from any solved neighbours."""
    x = data.features(wanted)
    if data.solution is None:
        return x, np.tile(centre, (len(x), 1))
    neighbours = Neighbours.of(data.solved(), data.offsets)
    between = neighbours.between[wanted]
    x = np.column_stack([x, between, neighbours.differences[wanted], neighbours.nearness[wanted]])
    return x, np.where(np.isnan(between), centre, between)


def _needed(data: Examples) -> np.ndarray:
    """The scored rows that no solver has answered."""
    return data.scored & ~data.is_solved() if data.solution else data.scored


def _partly_unsolved(data: Examples, seed: int) -> Examples:
    """With some sequences' solutions hidden, so that the model can also do without."""
    assert data.solution
    hidden = data.per_row(np.random.default_rng(seed).random(len(data)) < UNSOLVED_SHARE)
    source = data.features()
    source[hidden, -data.solution.hints - data.solution.targets :] = np.nan
    return data.with_features(source)


def thinned(data: Examples, seed: int) -> Examples:
    """Of the rows far from any event a sample, weighted to stand for them all."""
    quiet = data.scored & (data.target[:, -1] == 1)
    share = min(max(QUIET_TO_EVENTFUL * (data.scored & ~quiet).sum(), FEWEST_QUIET) / max(quiet.sum(), 1), 1)
    dropped = quiet & (np.random.default_rng(seed).random(len(quiet)) >= share)
    return replace(data, scored=data.scored & ~dropped, weight=data.weights() / np.where(quiet, share, 1))


def _weight(data: Examples) -> Weight:
    return None if data.weight is None else data.weights()[data.scored]


def _by_class(data: Examples, classes: np.ndarray) -> Rows:
    """A row for each class that a label gives some probability, weighted by that: the same log loss, on hard labels."""
    shares = data.target[data.scored][:, classes] * data.weights()[data.scored, None]
    rows, y = np.nonzero(shares)
    weight = shares[rows, y]
    return Rows(
        data.features(np.flatnonzero(data.scored)[rows]), y, None if (weight == 1).all() else weight, len(classes)
    )


class RowLearner(Learner):
    looks_ahead = False

    @property
    def most_bags(self) -> int:
        return getattr(self.settings, "bags", MOST_BAGS)

    def fit(self, train: Examples, allowance: Allowance, output: Output) -> None:
        """A model that converges early is bagged: fitted again on other splits, for as long as the time allows."""
        # Standardised, because the libraries' thresholds and penalties are in the target's units.
        centre, spread = train.target[train.scored].mean(axis=0), train.target[train.scored].std(axis=0)
        allowance.reserve += SECONDS_TO_GATHER * train.source.shape[1] * allowance.predict_rows
        if train.solution:
            train = _partly_unsolved(train, self.setup.seed)
        if _needed(train).sum() >= FEWEST_ROWS:
            train = replace(train, scored=_needed(train))
        for bag in range(self.most_bags):
            left = allowance.left()
            split, own = train.cut(bag).split(self.setup.seed + bag), output.part(f"bag-{bag}")
            if self.setup.events:
                split = thinned(split[0], self.setup.seed + bag), thinned(split[1], self.setup.seed)
            if self.setup.loss == "log":
                self._fit_classes(split, allowance, own)
            else:
                self._fit_numbers(split, centre, spread, allowance, own)
            if math.isinf(left) or allowance.left() < 0.7 * (left - allowance.left()):
                break
        write_json(
            output.model / "targets.json", {"centre": centre.tolist(), "spread": spread.tolist(), "bags": bag + 1}
        )

    def _fit_classes(self, split: tuple[Examples, Examples], allowance: Allowance, output: Output) -> None:
        classes = np.flatnonzero(split[0].target[split[0].scored].any(axis=0))
        write_json(output.model / "classes.json", classes.tolist())
        if len(classes) > 1:
            fit, check = (_by_class(part, classes) for part in split)
            with allowance.part(1, allowance.predict_rows) as share:
                self.fit_target(fit, check if len(check.y) else fit, share, output.part("classes"))

    def _fit_numbers(
        self,
        split: tuple[Examples, Examples],
        centre: np.ndarray,
        spread: np.ndarray,
        allowance: Allowance,
        output: Output,
    ) -> None:
        parts = []
        for part in split:
            x, guess = _table(part, part.scored, centre)
            parts.append(Rows(x, part.target[part.scored] - guess, _weight(part)))
        varying = np.flatnonzero(spread > 0)
        for done, column in enumerate(varying):
            fit, check = (replace(part, y=part.y[:, column] / spread[column]) for part in parts)
            own = output.part(f"target-{column}")
            with allowance.part(1 / (len(varying) - done), allowance.predict_rows) as share:
                self.fit_target(fit, check, share, own)
            own.scale_curves(spread[column] if self.setup.loss == "l1" else spread[column] ** 2)

    def predict(self, data: Examples, model: Path) -> np.ndarray:
        targets = read_json(model / "targets.json")
        if self.setup.loss == "log":
            x, count = data.features(data.scored), len(targets["centre"])
            chances = self._chances(x, count, model / "bag-0")
            # Events are rare, so the other bags are asked only where the first sees more than the usual chance.
            rows = chances[:, -1] < targets["centre"][-1] if self.setup.events else np.ones(len(x), dtype=bool)
            if rows.any():
                others = [self._chances(x[rows], count, model / f"bag-{bag}") for bag in range(1, targets["bags"])]
                chances[rows] = np.mean([chances[rows], *others], axis=0)
            return chances
        x, prediction = _table(data, data.scored, np.array(targets["centre"]))
        needed = _needed(data)[data.scored]
        x = x[needed] if data.solution else x
        for column in np.flatnonzero(targets["spread"]) if len(x) else ():
            bags = [self.predict_target(x, model / f"bag-{bag}" / f"target-{column}") for bag in range(targets["bags"])]
            prediction[needed, column] += targets["spread"][column] * np.mean(bags, axis=0)
        return prediction

    def _chances(self, x: np.ndarray, count: int, model: Path) -> np.ndarray:
        chances, classes = np.full((len(x), count), UNSEEN_CHANCE), read_json(model / "classes.json")
        guess = self.predict_target(x, model / "classes") if len(classes) > 1 else np.ones((len(x), 1))
        chances[:, classes] = np.column_stack([1 - guess, guess]) if guess.ndim == 1 else guess
        return chances

    @abstractmethod
    def fit_target(self, fit: Rows, check: Rows, allowance: Allowance, output: Output) -> None:
        """Fit one standardised target, or classes. `check` holds other rows, for early stopping or a search."""

    @abstractmethod
    def predict_target(self, x: np.ndarray, model: Path) -> np.ndarray:
        """A value for each row; or rows x classes of probabilities, of which with two classes the second's will do."""
