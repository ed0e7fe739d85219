"""Choosing a meta-learner by its cross-fitted score, and storing the stack."""

import math
import time
from collections.abc import Sequence
from dataclasses import asdict, replace

import numpy as np
from threadpoolctl import threadpool_limits

from harness.errors import InputError
from harness.files import atomic, digest, write_json
from harness.metrics import LOG_LOSS, mean_loss
from harness.stacking.classes import Scored
from harness.stacking.combining import CLASS_METHODS, combine
from harness.stacking.methods import FIT_ROWS, METHODS, MOST_MEMBERS, Parameters, resample
from harness.sweep.records import Stack
from harness.sweep.results import Results

LEAST_GAIN = 1e-3  # a more complex method must beat a simpler one by this fraction


def current_stack(results: Results, deadline: float = math.inf) -> Stack:
    """The latest stack of these sweeps, unless trials have finished since."""
    stacks = results.stacks()
    if stacks and set(stacks[-1].available) == set(results.finished()):
        return stacks[-1]
    return make_stack(results, deadline=deadline)


def mark_latest(results: Results, stack: Stack) -> None:
    write_json(results.store.stacks / stack.id / "stack.json", asdict(replace(stack, made=time.time())))


def make_stack(
    results: Results, include: Sequence[str] = (), exclude: Sequence[str] = (), deadline: float = math.inf
) -> Stack:
    """Methods are tried from cheap to dear, and those that the deadline leaves no time for are skipped."""
    began = time.monotonic()
    trials = _choose_trials(results, include, exclude)
    rank, methods = results.metric.rank, CLASS_METHODS if results.dataset.problem.has_classes else METHODS
    held_out = np.stack([results.held_out(trial) for trial in trials], axis=1)

    singles = [results.trial_scores(trial).overall for trial in trials]
    ranked = sorted(range(len(trials)), key=lambda number: rank(singles[number]))
    # Solved rows are written over whatever the meta-learner gives, so it is fitted on the others.
    solver = next((number for number in ranked if results.solved(trials[number])), None)
    solved = None if solver is None else results.solved(trials[solver])
    unsolved = ~solved[0] if solved else np.ones(len(held_out), dtype=bool)

    def overwritten(prediction: np.ndarray) -> np.ndarray:
        return prediction if solver is None else np.where(unsolved[:, None], prediction, held_out[:, solver])

    parts = results.parts
    can_cross = len(trials) > 1 and len(np.unique(parts[unsolved])) > 1
    method, weight = "single", unsolved * (1.0 if results.weight is None else results.weight)
    prediction = overwritten(_best_elsewhere(results, held_out, ranked) if can_cross else held_out[:, ranked[0]])
    parameters: list[Parameters] = [{"members": [ranked[0]]}]
    judged = results.judged(prediction)
    scores = {method: judged.overall}
    with threadpool_limits(1):
        for name in methods if can_cross else ():
            if (crossed := _cross_fit(name, results, held_out, weight, deadline)) is None:
                break
            scores[name] = (own := results.judged(overwritten(crossed))).overall
            if rank(scores[name]) < rank(scores[method]) - LEAST_GAIN * abs(scores[method]):
                method, prediction, judged = name, overwritten(crossed), own
        if method != "single":
            parameters = _fit(method, results, held_out, results.truth, _sample(weight))

    used = sorted(
        {member for each in parameters for member in each["members"]} | ({solver} if solver is not None else set())
    )
    parameters = [each | {"members": [used.index(member) for member in each["members"]]} for each in parameters]
    members, solved_by = [trials[number] for number in used], None if solver is None else used.index(solver)
    tests = np.stack([results.test(trial) for trial in members], axis=1)
    test = combine(method, parameters, tests)
    if solved:
        test[solved[1]] = tests[solved[1], solved_by]
    stack = Stack(
        id=f"stack-{digest(sorted(results.names), results.folds, members, method, parameters)[:8]}",
        sweeps=results.names,
        folds=results.folds,
        available=results.finished(),
        members=members,
        method=method,
        parameters=parameters,
        solved_by=solved_by,
        recovery=None if solver is None else results.entry(results.trials[trials[solver]]).recovery,
        test_solved_share=float(solved[1].mean()) if solved and len(solved[1]) else None,
        sees_future=any(results.sees_future(trial) for trial in members),
        scores=results.scores(judged, solved[0] if solved else None),
        method_scores=scores,
        seconds=time.monotonic() - began,
    )
    with atomic(results.store.stacks / stack.id) as draft:
        write_json(draft / "stack.json", asdict(stack))
        np.save(draft / "held_out.npy", prediction)
        np.save(draft / "test.npy", test)
    return stack


def _choose_trials(results: Results, include: Sequence[str], exclude: Sequence[str]) -> list[str]:
    finished = results.finished()
    included, excluded = ({results.find(name).id for name in names} for names in (include, exclude))
    if unfinished := included - set(finished):
        raise InputError(f"Trial {min(unfinished)} has not finished, so it has no predictions to stack.")
    cleaned = {trial for trial in finished if results.store.cleaned(trial).exists() and results.lacks_model(trial)}
    trials = sorted((included or set(finished) - cleaned) - excluded)
    if not trials:
        raise InputError(f"{', '.join(results.names)}: no finished trial is left to stack. See `harness leaderboard`.")
    return trials


def blend_weights(results: Results, trials: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Each trial's error, in the target's units or as log loss, and its weight in a blend of them all."""
    loss, scale = results.metric.loss, results.dataset.problem.target_scale
    rows = _sample(np.ones(len(results.truth)) if results.weight is None else results.weight)
    rows = rows[:: 1 + len(rows) * len(scale) // (2 * FIT_ROWS)]
    held_out, truth = np.stack([results.held_out(trial)[rows] for trial in trials], axis=1), results.truth[rows]
    if loss == "log":
        errors = np.array([LOG_LOSS.measure(truth, held_out[:, number]) for number in range(len(trials))])
    else:
        errors = (mean_loss(loss, held_out - truth[:, None], axis=0) ** (1 if loss == "l1" else 0.5) / scale).mean(
            axis=1
        )
    weights = np.zeros(len(trials))
    for blend in (blends := _fit("blend", results, held_out, truth, np.arange(len(rows)))):
        weights[blend["members"]] += np.array(blend["weights"]) / len(blends)
    return errors, weights


def _best_elsewhere(results: Results, held_out: np.ndarray, ranked: list[int]) -> np.ndarray:
    """Each part from the trial that scores best on the others. Among many, the best on all of them is partly lucky."""
    parts, prediction = results.parts, np.empty_like(results.truth)
    judged = [results.judged(held_out[:, each]) for each in ranked[:MOST_MEMBERS]]
    for part in np.unique(parts):
        ranks = [results.metric.rank(each.score(np.flatnonzero(parts != part), 5 * FIT_ROWS)) for each in judged]
        prediction[parts == part] = held_out[parts == part, ranked[int(np.argmin(np.nan_to_num(ranks, nan=np.inf)))]]
    return prediction


def _cross_fit(
    method: str, results: Results, held_out: np.ndarray, weight: np.ndarray, deadline: float
) -> np.ndarray | None:
    """Predict each part with members and weights that were chosen on the others."""
    parts, prediction, took = results.parts, np.empty_like(results.truth), 0.0
    for part in range(parts.max() + 1):
        began = time.monotonic()
        if began + took * (parts.max() + 2 - part) > deadline:  # the other parts, and then all rows
            return None
        parameters = _fit(method, results, held_out, results.truth, _sample(weight * (parts != part)))
        prediction[parts == part] = combine(method, parameters, held_out[parts == part])
        took = time.monotonic() - began if part else 0.0  # the first also imports its library
    return prediction


def _fit(method: str, results: Results, held_out: np.ndarray, truth: np.ndarray, rows: np.ndarray) -> list[Parameters]:
    sample, loss, problem = held_out[rows].astype(np.float64), results.metric.loss, results.dataset.problem
    if problem.has_classes:
        return [CLASS_METHODS[method](sample, truth[rows], Scored(loss, problem.scale(results.metric)))]
    return [METHODS[method](sample[:, :, column], truth[rows, column], loss) for column in range(truth.shape[1])]


def _sample(weight: np.ndarray) -> np.ndarray:
    rows = np.flatnonzero(weight)
    return rows if len(rows) <= FIT_ROWS and weight[rows].min() == weight.max() else resample(weight)
