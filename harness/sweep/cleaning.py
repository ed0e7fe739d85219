"""Freeing disk in a home. Predictions, scores and the members of every stack always stay."""

import time
from pathlib import Path

from harness.files import discard, size_of
from harness.sweep.results import Results
from harness.sweep.store import Store
from harness.tracking.database import artifact_folders

ABANDONED_AFTER = 600  # seconds; a younger draft may belong to an export or to MLflow's update


def clean(store: Store, *, models: bool, dry_run: bool) -> dict[str, int]:
    """The bytes of each kind of thing that goes."""
    sweeps = store.sweeps()
    waiting = {
        trial.id for sweep in sweeps for trial in sweep.trials if store.status(trial, sweep.planned_folds) == "pending"
    }
    drafts = (path for depth in range(4) for path in store.root.glob("*/" * depth + ".draft-*"))
    spare, copies = (_spare_trials(store), artifact_folders(store)) if models else ([], {})
    kinds = {
        "feature cache": list(store.cache.glob("[!.]*")),
        "simulated data": list(store.simulated.glob("[!.]*")),
        "checkpoints": [path for path in store.root.glob("trials/*/checkpoints") if path.parent.name not in waiting],
        "half-written files": [path for path in drafts if path.stat().st_mtime < time.time() - ABANDONED_AFTER],
        "models in no stack": [folder for trial in spare for folder in _models(store, trial, copies)],
    }
    freed = {kind: sum(map(size_of, paths)) for kind, paths in kinds.items()}
    for trial in () if dry_run else spare:
        store.cleaned(trial).touch()
    for path in () if dry_run else (path for paths in kinds.values() for path in paths):
        discard(path) if path.is_dir() else path.unlink(missing_ok=True)
    return freed


def _spare_trials(store: Store) -> list[str]:
    """A sweep's best trial stays too, and so does all that no stack has yet considered."""
    stacks, spare = store.all_stacks(), set[str]()
    needed = {member for stack in stacks for member in stack.members}
    for sweep in store.sweeps():
        board = [entry.trial for entry in Results(store, [sweep]).leaderboard() if entry.learner != "stack"]
        considered = {trial for stack in stacks if sweep.name in stack.sweeps for trial in stack.available}
        own = set(board[1:]) & considered if sweep.state == "finished" else set()
        spare, needed = spare | own, needed | (set(board) - own)
    return sorted(spare - needed)


def _models(store: Store, trial: str, copies: dict[str, list[Path]]) -> list[Path]:
    """With MLflow's copies."""
    folders = *store.trial(trial).glob("*/model"), *(each / "models" for each in copies.get(trial, ()))
    return [folder for folder in folders if folder.exists()]
