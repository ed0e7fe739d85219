"""What MLflow should show for a sweep: its runs, with their settings, measures and files."""

import re
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from harness.data.table import write_table
from harness.files import digest, file_digest, read_json, write_json
from harness.pages.costs import curve_chart, curves_of
from harness.pages.mistakes import fit_chart
from harness.pages.outcomes import calibration
from harness.pages.pictures import save_picture
from harness.stacking.outputs import Winner, out_of_fold_table, submission_table
from harness.sweep.records import Stack, Submission, Sweep, Trial
from harness.sweep.results import Entry, Results
from harness.sweep.store import Store
from harness.tracking.database import RUN_STATUS

PUBLIC = "public_score"

Artifacts = Iterator[tuple[Path, str | None]]  # a folder, and where its content goes in the run


@dataclass(frozen=True)
class RunView:
    name: str
    status: str
    started: float
    ended: float
    params: dict[str, str]
    tags: dict[str, str]
    metrics: dict[str, float]
    artifacts: Callable[[Path], Artifacts]  # given an empty folder in which to make files
    curves: dict[str, tuple[Path, float]] = field(default_factory=dict)  # prefix -> curves.json, and when it was made
    title: str = ""  # if its name is not the one to show
    files: str = ""  # changes when its artifacts do
    main_curves: Callable[[], dict[str, list[dict[int, float]]]] = dict

    @property
    def revision(self) -> str:
        return digest(self.status, self.params, self.tags, self.metrics, self.files)

    def points(self) -> Iterator[tuple[str, float, float, int]]:
        """Each metric's key, value, time and step. Logged again with the same time, a point is kept once."""
        for key, value in self.metrics.items():
            yield key, value, time.time() if key == PUBLIC else self.ended, 0  # a corrected one must be the latest
        for kind, (first_fold, *_) in self.main_curves().items():
            for step, value in first_fold.items():
                yield _key(kind), value, self.ended, step
        for prefix, (path, made) in self.curves.items():
            for name, curve in read_json(path).items():
                for step, value in curve:
                    yield f"{prefix}/{_key(name)}", value, made, step


def sweep_view(store: Store, sweep: Sweep) -> list[RunView]:
    """The sweep's run, then one for each trial that has ended and each stack."""
    results = Results(store, [sweep])
    children = [
        _trial_view(results, trial, entry)
        for trial in sweep.trials
        if (entry := results.entry(trial)).status != "pending"
    ]
    for stack in store.all_stacks():
        if stack.sweeps[-1] == sweep.name and all(map(store.sweep, stack.sweeps)):
            children.append(_stack_view(Results(store, store.select(stack.sweeps), stack.folds), stack))

    leaderboard = results.leaderboard()
    best = next((entry for entry in leaderboard if entry.score is not None), None)
    best_trial = next(
        (entry.trial for entry in leaderboard if entry.score is not None and entry.learner != "stack"), ""
    )
    stacks = (stack.id for stack in reversed(store.all_stacks()) if stack.sweeps[-1] == sweep.name)
    winner, report = next(stacks, ""), store.report(sweep.name)
    submissions = store.submissions()
    for number, child in enumerate(children):
        marks = {"winner": child.name == winner, "best_trial": child.name == best_trial}
        children[number] = _submitted(
            submissions, replace(child, tags=child.tags | {key: str(each).lower() for key, each in marks.items()})
        )
    state = "interrupted" if sweep.state == "running" and not store.is_locked() else sweep.state

    def artifacts(scratch: Path) -> Artifacts:
        write_json(scratch / "leaderboard.json", [asdict(entry) for entry in leaderboard])
        write_json(scratch / "sweep.json", asdict(sweep))
        if report.exists():
            (scratch / report.name).write_bytes(report.read_bytes())
        yield scratch, None

    parent = RunView(
        name=sweep.name,
        status=RUN_STATUS[state],
        started=sweep.created,
        ended=sweep.touched,
        params={
            "task": sweep.task.name if sweep.task else "own",
            "metric": results.metric.name,
            "seed": str(sweep.seed),
        },
        tags=_data_tags(results) | {"budget_seconds": f"{sweep.budget:g}", "best": best.trial if best else ""},
        metrics=(_scores(best) if best else {}) | {"seconds": sweep.spent},
        artifacts=artifacts,
        title=f"{sweep.experiment}, seed {sweep.seed} [{sweep.name[-8:]}]",
        files=digest(state, sweep.spent, best and best.trial, report.exists() and file_digest(report)),
    )
    return [parent, *children]


def _submitted(submissions: list[Submission], view: RunView) -> RunView:
    """With the submissions that were written from it."""
    if not (made := [each for each in submissions if each.winner == view.name]):
        return view
    known = [each.public for each in made if each.public is not None]
    public = {PUBLIC: known[-1]} if known else {}
    tags = {"submission": ", ".join(f"{each.file} ({each.id})" for each in made)[:2000]}
    return replace(view, tags=view.tags | tags, metrics=view.metrics | public, files=digest(view.files, len(made)))


def _trial_view(results: Results, trial: Trial, entry: Entry) -> RunView:
    store, candidate = results.store, trial.candidate
    ended = zip(results.job_folders(trial.id), store.job_results(trial, results.folds), strict=True)
    jobs = {folder: job for folder, job in ended if job}
    finished = entry.status == "finished"
    params = {
        "learner": entry.learner,
        "features": entry.features,
        "per": ", ".join(entry.per),
        "residual_of": entry.residual_of or "",
        "transfer": candidate.recipe.transfer.learner.name if candidate.recipe.transfer else "",
        "seed": trial.seed,
        "refits": candidate.refits,
        "sample": trial.sample,
        **{
            key: getattr(candidate.recipe, key)
            for key in (
                "seeds",
                "combine",
                "pseudo_labels",
                "solved_labels",
                "causal",
                "select",
                "select_by",
                "time_of_day",
                "loss",
            )
        },
        "allowance": f"{candidate.steps} steps" if candidate.steps else f"{trial.seconds:g} s a fold",
        **{f"settings.{_key(name)}": value for name, value in candidate.recipe.settings.items()},
    }
    metrics = _scores(entry) | {"seconds": entry.seconds, "peak_memory_mb": (entry.peak_memory or 0) / 1e6}
    if finished:
        metrics |= {"model_mb": (entry.model_bytes or 0) / 1e6, "predict_seconds": entry.predict_seconds or 0}

    def artifacts(scratch: Path) -> Artifacts:
        write_json(scratch / "trial.json", asdict(trial))
        for folder in jobs:
            if (log := folder / "log.txt").exists() and log.stat().st_size:
                (scratch / f"log-{folder.name}.txt").write_bytes(log.read_bytes())
            if finished:
                yield folder / "model", f"models/{folder.name}"
            yield folder / "artifacts", f"reports/{folder.name}"
        if finished:
            _write_predictions(results, Winner.of_trial(results, trial.id), scratch)
            if chart := curve_chart(results, trial.id, "Learning curves, one for each fold"):
                save_picture(chart, scratch / "plots" / "learning.png")
        yield scratch, None

    failure = {"status": entry.status, "reason": entry.reason[:2000], "warning": entry.warning[:2000]}
    return RunView(
        name=trial.id,
        status="FINISHED" if finished else "FAILED",
        started=min(job.ended - job.seconds for job in jobs.values()),
        ended=max(job.ended for job in jobs.values()),
        params={key: str(value) for key, value in params.items()},
        tags=_data_tags(results) | failure,
        metrics=metrics,
        artifacts=artifacts,
        curves={
            f"curve/{folder.name}": (folder / "curves.json", job.ended) for folder, job in jobs.items() if finished
        },
        title=entry.title,
        files=digest(entry.status, entry.folds, entry.seconds),
        main_curves=lambda: curves_of(results, trial.id) if finished else {},
    )


def _stack_view(results: Results, stack: Stack) -> RunView:
    def artifacts(scratch: Path) -> Artifacts:
        write_json(scratch / "stack.json", asdict(stack))
        _write_predictions(results, Winner.of_stack(results, stack), scratch)
        yield scratch, None

    methods = {f"methods/{name}": score for name, score in stack.method_scores.items()}
    return RunView(
        name=stack.id,
        status="FINISHED",
        started=stack.made - stack.seconds,
        ended=stack.made,
        params={"learner": "stack", "method": stack.method, "members": ", ".join(stack.members)[:5000]},
        tags=_data_tags(results) | {"status": "finished"},
        metrics=_scores(results.stack_entry(stack)) | methods | {"seconds": stack.seconds},
        artifacts=artifacts,
        title=results.stack_entry(stack).title,
        files=stack.id,
    )


def _write_predictions(results: Results, winner: Winner, folder: Path) -> None:
    write_table(folder / "predictions" / "out_of_fold.parquet", out_of_fold_table(results, winner))
    if results.dataset.test.rows:
        write_table(folder / "predictions" / "test.parquet", table := submission_table(results, winner))
        for name in {each.file for each in results.store.submissions() if each.winner == winner.name}:
            write_table(folder / "submissions" / name, table)
    chart = calibration if results.dataset.problem.has_classes else fit_chart
    save_picture(chart(results, winner.held_out), folder / "plots" / "predictions.png")


def _data_tags(results: Results) -> dict[str, str]:
    sweep = results.latest
    return {
        "data_fingerprint": sweep.data_id,
        "folds_fingerprint": sweep.folds_id,
        "scored_folds": f"{results.folds} of {sweep.fold_count}",
        "simulated": str(sweep.simulated).lower(),
    }


def _scores(entry: Entry) -> dict[str, float]:
    if entry.score is None:
        return {}
    name = _key(entry.metric)
    by_fold = {f"{name}_by_fold/{fold}": score for fold, score in enumerate(entry.fold_scores)}
    solving = {"solved_share": entry.solved_share, f"{name}_unsolved": entry.unsolved_score}
    by_group = {f"{name}_by_group/{_key(group)}": score for group, score in entry.group_scores.items()}
    scores = {"score": entry.score, name: entry.score, **by_fold, **by_group, **solving}
    return {key: score for key, score in scores.items() if score is not None}


def _key(text: str) -> str:
    """A name that MLflow accepts."""
    return "/".join(re.sub(r"[^\w. -]", "_", part).strip(".") or "_" for part in text.split("/"))[:200]
