"""Ridge regression on long windows of lags. Many physical systems are nearly linear, and trees cannot see that."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from harness.errors import InputError
from harness.files import read_json, write_json
from harness.learners.base import Allowance, Appetite, Examples, Learner, Output
from harness.learners.traces import MOST_ROWS, Padding, Traces, Units, affordable

if TYPE_CHECKING:
    from harness.learners.lagged import Design

MOST_LAGGED, MOST_SIGNALS = 2400, 24  # columns of lags, and the inputs that share them
MOST_STATIC = 200
LAGS_A_LEAD = 12
PENALTIES = (1e-9, 1e-6, 1e-4, 1e-2, 0.3)  # for each row
STATIC_PENALTIES = (1e3, 1e-2, 1e-4)  # the first leaves the lags alone to explain the target
WORK_A_SECOND = 1e10  # multiplications, nominally
REWEIGHTINGS = 8


@dataclass(frozen=True)
class _Shape:
    columns: list[int]  # the lagged ones first
    signals: int
    lags: int
    leads: int
    padding: Padding
    inputs: Units
    targets: Units

    def design(self, traces: Traces) -> tuple["Design", np.ndarray]:
        from harness.learners.lagged import Design

        zero = self.inputs.scaled(np.zeros(len(self.columns)))
        padded, own = traces.padded(self.lags + self.leads, self.leads, self.padding, zero)
        return Design(padded, self.signals, self.lags, self.leads), own


class Ridge(Learner):
    @dataclass(frozen=True)
    class Settings:
        lags: int = field(default=1200, metadata={"ge": 1, "le": MOST_LAGGED})  # at most
        padding: Literal["auto", "zero", "first", "mean", "wrapped"] = "auto"

    preload = ("harness.learners.lagged",)
    libraries = ("scipy",)
    appetite = Appetite(fit_seconds=15, predict_seconds=2, copies=2, reads_sequences=True, most_rows=MOST_ROWS)

    @staticmethod
    def least_seconds(rows: int) -> float:
        return 2 + min(rows, 1_500_000) / 60_000

    def check(self) -> None:
        if self.setup.loss == "log":
            raise InputError("it predicts numbers, and cannot train on log loss.")
        if self.setup.causal and self.settings.padding == "wrapped":
            raise InputError('padding = "wrapped" reads the end of a sequence, which --causal forbids.')

    def fit(self, train: Examples, allowance: Allowance, output: Output) -> None:
        train = affordable(train, self.setup.seed)
        shape, traces = self._shape(train, allowance)
        design, own = shape.design(traces)
        parts = []
        for part in train.split(self.setup.seed, parts=5):
            weight = np.zeros(len(own))
            weight[own] = traces.weight * np.isin(train.source_rows, part.source_rows[part.scored])
            parts.append((design.gram(weight), design.moments(design.traces.y * weight[:, None])))
        used, penalty = _search(design, parts[0], parts[1], allowance, output)
        del parts
        coefficients = _solve(design, used, penalty, self.setup.loss == "l1", allowance)
        print(f"{len(used)} of {len(coefficients)} columns, with {shape.padding} padding")
        write_json(output.model / "ridge.json", asdict(shape))
        np.save(output.model / "coefficients.npy", coefficients)

    def predict(self, data: Examples, model: Path) -> np.ndarray:
        saved = read_json(model / "ridge.json")
        shape = _Shape(**saved | {name: Units(**saved[name]) for name in ("inputs", "targets")})
        coefficients, parts = np.load(model / "coefficients.npy"), []
        for part in data.chunks():
            design, own = shape.design(Traces.of(part, shape.columns, shape.inputs, shape.targets))
            parts.append(shape.targets.restored(design.apply(coefficients)[own][part.scored]))
        return np.concatenate(parts)

    def _shape(self, train: Examples, allowance: Allowance) -> tuple[_Shape, Traces]:
        from harness.learners.lagged import best_padding, strongest

        everything = [column for column in range(train.source.shape[1]) if column not in self.setup.layout.known]
        inputs, targets = Units.of(train.columns(everything)), Units.of(train.target[train.scored])
        traces = Traces.of(train, everything, inputs, targets)
        signals = [everything.index(column) for column in self.setup.layout.signals]
        signals = strongest(traces, [place for place in signals if inputs.spread[place]], MOST_SIGNALS)
        static = strongest(traces, [place for place in range(len(everything)) if place not in signals], MOST_STATIC)
        order = np.array([*signals, *static], dtype=int)
        traces = traces.with_inputs(order)
        inputs = Units(*(np.array(each)[order].tolist() for each in (inputs.centre, inputs.spread)))

        work, changes = WORK_A_SECOND * min(allowance.left(), 60), np.count_nonzero(np.diff(traces.weight)) + len(train)
        size = min(MOST_LAGGED, train.scored.sum() / 3, max(work / 4, 1) ** (1 / 3), max(work / 4 / changes, 1) ** 0.5)
        longest = np.quantile(np.diff(train.offsets), 0.75)
        lags = max(int(min(self.settings.lags, size / max(len(signals), 1), longest)), 1)
        padding = self.settings.padding
        if padding == "auto":
            zero = inputs.scaled(np.zeros(len(order)))
            padding = best_padding(traces.with_inputs(slice(len(signals))), zero, self.setup.causal)
        leads = 0 if self.setup.causal else -(-lags // LAGS_A_LEAD)
        return _Shape(
            [everything[place] for place in order], len(signals), lags, leads, padding, inputs, targets
        ), traces


Sums = tuple[np.ndarray, np.ndarray]  # the columns' products with each other, and with the targets


def _search(
    design: "Design", fit: Sums, check: Sums, allowance: Allowance, output: Output
) -> tuple[np.ndarray, np.ndarray]:
    """Which columns to use, and the penalty of each for a row. One factorisation serves every length of window."""
    from scipy.linalg import cholesky, solve_triangular

    static, shifts = design.static, np.arange(-design.leads, design.lags).repeat(design.signals)
    order = np.concatenate(
        [np.arange(static), static + np.argsort(np.maximum(shifts, -LAGS_A_LEAD * shifts), kind="stable")]
    )
    (gram, moments), (check_gram, check_moments) = ((each[order][:, order], by[order]) for each, by in (fit, check))
    ends = static + design.signals * np.unique(np.geomspace(1, design.lags + design.leads, 20).round().astype(int))
    rows = gram[static - 1, static - 1]
    tried: dict[tuple[float, float], tuple[float, int]] = {}  # the least loss, and the columns that gave it

    def penalties(on_static: float, on_lags: float) -> np.ndarray:
        return np.concatenate([np.full(static - 1, on_static), [1e-12], np.full(len(order) - static, on_lags)])

    def attempt(pair: tuple[float, float], size: int) -> None:
        if pair in tried or (tried and allowance.left() < 0.5 * budget):
            return
        try:
            lower = cholesky(
                gram[:size, :size] + np.diag(rows * penalties(*pair)[:size]), lower=True, check_finite=False
            )
        except np.linalg.LinAlgError:  # too small a penalty for columns that repeat each other
            return
        halfway, sizes = solve_triangular(lower, moments[:size], lower=True, check_finite=False), ends[ends <= size]
        cut = halfway[:, None] * (np.arange(size)[:, None] < sizes)[:, :, None]
        solved = solve_triangular(lower, cut.reshape(size, -1), lower=True, trans="T", check_finite=False)
        excess = (check_gram[:size, :size] @ solved).reshape(cut.shape) - 2 * check_moments[:size, None]
        losses = (solved.reshape(cut.shape) * excess).sum(axis=(0, 2))
        tried[pair] = losses.min(), int(sizes[losses.argmin()])
        output.record("check_gain", len(tried), -losses.min() / check_gram[static - 1, static - 1] / moments.shape[1])

    def best() -> tuple[float, float]:
        return min(tried, key=tried.__getitem__)

    budget = allowance.left()
    for on_static in STATIC_PENALTIES if static > 1 else STATIC_PENALTIES[-1:]:
        attempt((on_static, PENALTIES[2]), len(order))
    for on_lags in PENALTIES:
        attempt((best()[0], on_lags), min(3 * tried[best()][1], len(order)))
    attempt((PENALTIES[1], best()[1]), tried[best()][1])
    size = tried[best()][1]
    return order[:size], penalties(*best())[:size]


def _solve(design: "Design", used: np.ndarray, penalty: np.ndarray, absolute: bool, allowance: Allowance) -> np.ndarray:
    from scipy.linalg import cho_factor, cho_solve

    weight, y = design.traces.weight[:, None], design.traces.y
    gram, penalty = design.gram(weight[:, 0]), weight.sum() * penalty
    factor = cho_factor(gram[used][:, used] + np.diag(penalty), check_finite=False)
    coefficients = np.zeros((len(gram), y.shape[1]))
    coefficients[used] = cho_solve(factor, design.moments(y * weight)[used])
    # Towards the least absolute error, by steps that each fit the clipped errors with the same factorisation.
    for _ in range(REWEIGHTINGS if absolute else 0):
        error = y - design.apply(coefficients)
        limit = 0.5 * np.median(np.abs(error[weight[:, 0] > 0]), axis=0)
        step = np.zeros_like(coefficients)
        step[used] = cho_solve(factor, design.moments(np.clip(error, -limit, limit) * weight)[used])
        moved, lengths = design.apply(step), np.array([0, 1, 2, 4, 8, 16])
        coefficients += (
            step * lengths[np.argmin([(np.abs(error - each * moved) * weight).sum(axis=0) for each in lengths], axis=0)]
        )
        if allowance.left() < 0.5:
            break
    return coefficients
