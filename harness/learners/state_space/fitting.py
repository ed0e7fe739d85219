"""From a learner's examples to a committee of models on disk, and from those to predictions."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from harness.data.sequences import steps_of
from harness.files import read_json, write_json
from harness.learners.base import Allowance, Examples, Output, Setup
from harness.learners.lagged import best_padding, strongest
from harness.learners.state_space.committee import Committee, middle
from harness.learners.state_space.descent import Aim
from harness.learners.state_space.system import Runs, System
from harness.learners.traces import Traces, Units, affordable

MOST_INPUTS = 10
MOST_FREE_STATES = 400  # over all sequences; with more, there are enough to learn first states from cues alone
WARM_UP = 1024  # steps from the end of a periodic sequence
SATURATED = 0.01  # of the labels, at one end of their range
SETTLING_STEPS = 5


@dataclass(frozen=True)
class _Shape:
    columns: list[int]
    inputs: Units
    targets: Units
    warm_up: int
    cued: bool  # whether a known start is among the cues, rather than solved for
    low: list[float]
    high: list[float]

    def runs(self, data: Examples, setup: Setup) -> tuple[Runs, np.ndarray]:
        """And which of its rows are the data's."""
        traces, pace = Traces.of(data, self.columns, self.inputs, self.targets), np.ones(len(data.scored))
        cues = [np.ones(len(data)), traces.u[data.offsets[:-1]]]
        if setup.layout.pace is not None:
            pace[:-1] = data.columns([setup.layout.pace])[1:, 0]
        if setup.layout.known:
            start = data.columns(list(setup.layout.known))
            known = ~np.isnan(start).any(axis=1)
            traces.y[known] = self.targets.scaled(start[known])
            if self.cued:
                last = np.maximum.reduceat(known * steps_of(data.offsets), data.offsets[:-1])
                cues += [
                    traces.y[rows] * known[rows, None] for rows in (data.offsets[:-1] + last * n // 2 for n in range(3))
                ]
            else:
                traces.weight[known] = 1
        padded, own = traces.padded(self.warm_up, 0, "wrapped", np.zeros(0))
        padded_pace = np.ones(len(own))
        padded_pace[own] = pace
        return Runs(padded.u, padded.y, padded.weight, padded.offsets, padded_pace, np.column_stack(cues)), own


def fit(train: Examples, settings: Any, setup: Setup, allowance: Allowance, output: Output) -> None:
    train = affordable(train, setup.seed)
    free = settings.free_start and len(train) * settings.states <= MOST_FREE_STATES
    shape = _shape(train, setup, cued=not free)
    runs, _ = shape.runs(train, setup)
    cues = runs.cues.shape[1]
    if free and len(train) > 1:  # a cue of its own for each sequence, which new ones will lack
        runs = replace(runs, cues=np.column_stack([runs.cues, np.eye(len(train))]))
    aim = Aim(setup.loss, settings.decay, settings.jolt)
    random = np.random.default_rng(setup.seed)
    members = Committee(runs, settings.states, settings.hidden, aim, random, allowance, output).fit()

    saved = []
    for member in members:
        system, own = member.system, member.system.start[cues:]
        weights = {name: each.tolist() for name, each in asdict(replace(system, start=system.start[:cues])).items()}
        # How far a known start may move a first state: as far as the training sequences' own differed.
        variance = float(np.square(own).mean()) if len(own) >= 5 else 0.1
        saved.append({"weights": weights, "stiffness": max(member.squared, 1e-8) / max(variance, 1e-12)})
    write_json(output.model / "state_space.json", {"shape": asdict(shape), "members": saved})


def predict(data: Examples, setup: Setup, model: Path) -> np.ndarray:
    saved, parts = read_json(model / "state_space.json"), []
    shape = _Shape(**saved["shape"] | {name: Units(**saved["shape"][name]) for name in ("inputs", "targets")})
    for part in data.chunks():
        runs, own = shape.runs(replace(part, scored=np.zeros_like(part.scored), weight=None), setup)
        rows, predictions = np.flatnonzero(own)[part.scored], []
        for member in saved["members"]:
            system = System(**{name: np.array(each) for name, each in member["weights"].items()})
            predictions.append(system.run(runs, _settled(system, runs, member["stiffness"]))[1][rows])
        parts.append(np.clip(shape.targets.restored(middle(predictions)), shape.low, shape.high))
    return np.concatenate(parts)


def _shape(train: Examples, setup: Setup, cued: bool) -> _Shape:
    layout, target = setup.layout, train.target[train.scored]
    columns, targets = [*layout.signals, *layout.constants], Units.of(target)
    columns = columns or [column for column in range(train.source.shape[1]) if column not in layout.known]
    traces = Traces.of(train, columns, Units.of(train.columns(columns)), targets)
    kept = strongest(traces, np.flatnonzero(traces.u.any(axis=0)).tolist(), MOST_INPUTS)
    columns, traces = [columns[place] for place in kept], traces.with_inputs(np.array(kept, dtype=int))
    inputs = Units.of(train.columns(columns))
    periodic = not layout.known and best_padding(traces, inputs.scaled(np.zeros(len(kept))), setup.causal) == "wrapped"
    warm_up = int(min(WARM_UP, np.diff(train.offsets).mean())) if periodic else 0

    low, high = target.min(axis=0), target.max(axis=0)
    span = high - low
    floored, capped = ((np.abs(target - end) <= 1e-3 * span).mean(axis=0) > SATURATED for end in (low, high))
    # A run may leave the labels' range by as much again, except at an end where the sensor saturates.
    limits = (low - span * ~floored).tolist(), (high + span * ~capped).tolist()
    return _Shape(columns, inputs, targets, warm_up, cued, *limits)


def _settled(system: System, runs: Runs, stiffness: float) -> np.ndarray:
    """How far to move each first state so that the run follows the known start, by Gauss-Newton."""
    size = len(system.rates)
    moved, spans = np.zeros((len(runs.cues), size)), (runs.weight > 0) * (steps_of(runs.offsets) + 1)
    if not spans.any():
        return moved
    lengths = np.maximum.reduceat(spans, runs.offsets[:-1])
    rows = steps_of(runs.offsets) < np.repeat(lengths, np.diff(runs.offsets))
    start = Runs(runs.u[rows], runs.y[rows], runs.weight[rows], np.cumsum([0, *lengths]), runs.pace[rows], runs.cues)
    for _ in range(SETTLING_STEPS):
        states, y = system.run(start, moved)
        pull = (start.y - y) * start.weight[:, None]
        for sequence in np.flatnonzero(lengths):
            own = slice(*start.offsets[sequence : sequence + 2])
            gradient, jacobian = system.sensitivities(start, states, own, pull[own], start.weight[own])
            by_state = np.nan_to_num(jacobian[:, :size].astype(np.float64))
            downhill = np.nan_to_num(gradient[:size]) - stiffness * moved[sequence]
            move = np.linalg.lstsq(by_state.T @ by_state + stiffness * np.eye(size), downhill)[0]
            moved[sequence] += move / max(np.abs(move).max(), 1)
    return moved
