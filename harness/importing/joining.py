"""Imported trials form a sweep of their own, which is ranked and stacked with the one that it has joined."""

from dataclasses import dataclass, replace

from harness.errors import InputError, suggest
from harness.files import discard
from harness.sweep.records import Sweep, Trial
from harness.sweep.store import Store


@dataclass(frozen=True)
class Imported:
    sweep: str
    joined: str | None  # None if the home had no sweep
    trials: list[str]
    folds: int


def check_folds(what: str, folds: int, target: Sweep | None, accepted: bool) -> None:
    if target and folds < target.scored_folds and not accepted:
        raise InputError(
            f"{what} has {folds} of the {target.scored_folds} folds that {target.name} is scored on. Stacked together, "
            "all trials would be scored, and predict, with only those. Add the others, or accept that with "
            "--fewer-folds."
        )


def join(store: Store, like: Sweep, name: str, trials: list[Trial], folds: int, target: Sweep | None) -> Imported:
    """Their job folders must be in place."""
    own = replace(like, name=name, trials=trials, planned_folds=folds, scored_folds=folds, state="finished")
    imports = earlier.imports if (earlier := store.sweep(name)) else []
    store.save(replace(own, imports=imports, experiment_folder=".", input_files=[]))
    target = None if target and target.name == name else target  # in a home that has nothing else
    if target:
        target.imports = list(dict.fromkeys([*target.imports, name]))
        store.save(target)  # which also keeps it the latest
    return Imported(name, target.name if target else None, [trial.id for trial in trials], folds)


def leave(store: Store, target: Sweep, name: str) -> Imported:
    """Its trials stay in the home, under its own name. The stacks that they were in go."""
    matches = [each for each in target.imports if name in (each, each.rpartition("-")[0])]
    if len(matches) != 1 or not (imported := store.sweep(matches[0])):
        raise InputError(f"--undo {name}: name one import of {target.name}. {suggest(name, target.imports)}")
    for stack in store.all_stacks():
        if {imported.name, target.name} <= {*stack.sweeps}:
            discard(store.stacks / stack.id)
    target.imports.remove(imported.name)
    store.save(target)
    return Imported(imported.name, None, [trial.id for trial in imported.trials], imported.scored_folds)
