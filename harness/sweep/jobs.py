"""The work that a worker does: building features, and fitting one trial on one fold or, as a refit, on all."""

import shutil
import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from harness.data.dataset import Dataset
from harness.data.mapped import map_array
from harness.features.sets import Context, FeatureSet
from harness.files import read_json, size_of, write_json
from harness.learners.base import Allowance, Examples, Output, Setup
from harness.learners.checkpoints import Checkpoints
from harness.learners.recipe import SEED_GAP, checked_prediction
from harness.learners.synthesis import Synthesis
from harness.metrics import Loss
from harness.sweep.records import Candidate, Trial, restore
from harness.sweep.tuning import suggest

CURVE_POINTS = 50
MATRIX = "matrix.npy"
CHECKPOINTS = "checkpoints"  # the one input that a job also writes to


@dataclass(frozen=True)
class Job:
    """Plain data plus named input folders, so that it can run anywhere those are copied to."""

    name: str
    action: Literal["import", "features", "fit", "suggest"]
    preload: tuple[str, ...]
    inputs: dict[str, str] = field(default_factory=dict)
    arguments: dict[str, Any] = field(default_factory=dict)
    threads: int = 1


def perform(job: Job, seconds: float, folder: Path) -> None:
    deadline = time.monotonic() + seconds
    if job.action == "import":
        return
    if job.action == "suggest":
        write_json(folder / "suggested.json", suggest(**job.arguments))
        return
    dataset = Dataset.load(Path(job.inputs["dataset"]), job.arguments["folds_id"])
    if job.action == "features":
        features = restore(FeatureSet, job.arguments["features"])
        time_column = dataset.problem.columns.time
        context = Context(Path(job.inputs["code"]), features.fit(dataset.train, time_column), job.threads)
        features.write([dataset.train, dataset.test], time_column, context, folder / MATRIX)
        write_json(folder / "fitted.json", context.fitted)
    else:
        _fit(job, dataset, deadline, folder)


def setup_for(candidate: Candidate, dataset: Dataset, loss: Loss, context: Context) -> Setup:
    problem, inputs = dataset.problem, (dataset.train.inputs, dataset.test.inputs)
    plugin = candidate.synthesiser
    synthesis = Synthesis(plugin, inputs, problem.columns, candidate.features, context) if plugin else None
    return replace(Setup.of(problem, candidate.features, loss, context.threads), synthesiser=synthesis)


def _fit(job: Job, dataset: Dataset, deadline: float, folder: Path) -> None:
    trial, fold = restore(Trial, job.arguments["trial"]), job.arguments["fold"]
    columns, checkpoints = dataset.problem.columns, Checkpoints.resume(Path(job.inputs[CHECKPOINTS]))
    code, features = Path(job.inputs["code"]), Path(job.inputs["features"])
    matrix, solution = map_array(features / MATRIX), trial.candidate.features.solution(len(columns.outputs), code)
    train = Examples.of(dataset.train, matrix, columns, solution)
    test = Examples.of(dataset.test, matrix, columns, solution, first_row=dataset.train.rows)
    shutil.copy(features / "fitted.json", folder)  # an export needs it, and the cache may be gone by then
    unseen = {"held_out": train.only(dataset.folds.held_out(fold) & dataset.train.validated), "test": test}
    train = train.only(~dataset.folds.hidden(fold, train.offsets))

    context = Context(code, read_json(features / "fitted.json"), job.threads)
    setup = replace(
        setup_for(trial.candidate, dataset, job.arguments["loss"], context),
        seed=(trial.seed * 101 + fold) % SEED_GAP,
        device=job.arguments["device"],
        gpu_share=job.arguments["gpu_share"],
    )
    train = train.sample(trial.sample, setup.seed)
    learner = trial.candidate.recipe.build(setup, code, test.sample(trial.sample, setup.seed))
    rows = sum(int(data.scored.sum()) for data in unseen.values())
    steps = trial.candidate.steps
    output = Output(folder / "model", folder / "artifacts", checkpoints)
    learner.fit(train, Allowance(steps=steps) if steps else Allowance(deadline, None, rows), output)

    began = time.monotonic()
    for name, data in unseen.items():
        np.save(folder / f"{name}.npy", checked_prediction(learner, data, output.model, len(columns.outputs)))
        if solution:
            np.save(folder / f"{name}_solved.npy", learner.solved_rows(data, output.model))
    measures = {
        "predict_seconds": time.monotonic() - began,
        "model_bytes": size_of(output.model),
        "warning": " ".join(dict.fromkeys(output.warnings)),
    }
    write_json(folder / "measures.json", measures)
    write_json(folder / "curves.json", {name: _thinned(curve) for name, curve in output.curves.items()})


def _thinned(curve: list[tuple[int, float]]) -> list[tuple[int, float]]:
    return [curve[index] for index in np.unique(np.linspace(0, len(curve) - 1, CURVE_POINTS).round().astype(int))]
