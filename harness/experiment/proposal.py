"""`harness init`: guessing the key columns of a table, and writing an experiment file for the user to check."""

import itertools
import json
import os
import re
from pathlib import Path

import numpy as np

from harness.data.reading import encode
from harness.data.roles import NO_GROUP, Roles, infer_roles, is_named_like_an_id, names_a_subject, words
from harness.data.table import FILE_COLUMN, Source, Table, read_table, source_files
from harness.errors import InputError
from harness.experiment.inputs import read_tables, target_kind, wishes_of
from harness.experiment.loading import Experiment
from harness.experiment.schema import FORMAT, TARGET_KINDS, ExperimentFile

_TIME = r"(.*_)?(t|ts|time|times|timestamp|date|datetime|step|seconds?|secs?|ms|tick|sample|frame|zeit)(_.*)?"
_SEQUENCE = r"(.*_)?(seq|sequence|series|run|recording|cycle|trial|session|episode|profile|experiment|file)(_.*)?"
_TARGET = r"y\d*|(.*_)?(target|label|output|class|outcome)(_?\d*)"
MOST_KEY_PARTS, MOST_KEY_CANDIDATES = 3, 8
NOT_PROPOSED = ("events", "clock", "streams", "clips", "training_only", "class_weights", "sample")


def propose(experiment: Experiment, out: Path) -> str:
    train, test, file = experiment.train, experiment.test, experiment.file
    assert train is not None
    if later := [key for key in NOT_PROPOSED if getattr(file, key)]:
        raise InputError(f"init does not write {later[0]}. Leave it out, and add it to the file afterwards.")
    guesses = _guess(train, test, file)
    file = file.model_copy(update=guesses)
    wishes = wishes_of(file, train)
    order, test_table = read_tables(train, test, wishes, [])
    roles = infer_roles(order, test_table, wishes, target_kind(file, experiment.metric))
    return _text(file, roles, {"train": train, "test": test}, out.parent, set(guesses))


def _guess(train: Source, test: Source | None, file: ExperimentFile) -> dict[str, object]:
    """The keys that a run cannot do without, as far as they are not given."""
    named = [*file.sequence, *file.target, *filter(None, [file.time, file.id])]
    table = read_table(train, named, rest=True, missing=file.missing)
    free = [name for name in table.names if name not in (*named, *file.ignore)]
    time = file.time or _guess_time(table, free)
    free = [name for name in free if name != time]
    sequence = file.sequence or ([FILE_COLUMN] if len(source_files(train)) > 1 else _guess_sequence(table, free, time))
    free = [name for name in free if name not in sequence]
    guesses: dict[str, object] = {"time": time, "sequence": sequence}
    ids = [
        name
        for name in free
        if words(name) in ("id", "row_id") and len(encode(table.labels(name, complete=False))[0]) == table.rows
    ]
    if ids and not file.id:
        guesses["id"] = ids[0]
    free = [name for name in free if not (is_named_like_an_id(name) or names_a_subject(name))]
    in_test = read_table(test, [], table.names, rest=True).names if test is not None else table.names
    target = [name for name in free if name not in in_test] or [
        name for name in free if re.fullmatch(_TARGET, words(name))
    ]
    if not (file.target or free):
        raise InputError(f"{table.path} has no column that could be a target. Name one with --target.")
    guesses["target"] = target or free[-1:]
    return {key: value for key, value in guesses.items() if not getattr(file, key)}


def _guess_time(table: Table, free: list[str]) -> str:
    kinds = {name: table.kind(name) for name in free}
    named = [name for name in free if kinds[name] == "number" and re.fullmatch(_TIME, words(name))]
    for name in [
        *(name for name in free if kinds[name] == "time"),
        *sorted(named, key=lambda name: "time" not in words(name)),
    ]:
        return name
    for name in (name for name in free if kinds[name] == "number" and not is_named_like_an_id(name)):
        if np.mean(np.diff(table.numbers(name)) > 0) > 0.8:
            return name
    raise InputError(
        f"{table.path}: no column looks like a time. It has: {', '.join(table.names)[:300]}. Name one with --time."
    )


def _guess_sequence(table: Table, free: list[str], time: str) -> list[str]:
    """The fewest columns within whose values no time repeats."""
    codes = {
        name: encode(table.labels(name, complete=False))[1] for name in free if table.kind(name) in ("number", "text")
    }
    named = [name for name in codes if re.fullmatch(_SEQUENCE, words(name))]
    named += [name for name in codes if name not in named and (is_named_like_an_id(name) or names_a_subject(name))]
    others = [name for name in codes if name not in named and table.kind(name) == "text"]
    candidates = [name for name in (*named, *others) if codes[name].max() < table.rows / 2][:MOST_KEY_CANDIDATES]
    times = table.times(time)

    def separates(names: tuple[str, ...]) -> bool:
        keys = np.column_stack([times, *(codes[name] for name in names)])
        return bool(np.diff(keys[np.lexsort(keys.T)], axis=0).any(axis=1).all())

    choices = [names for size in range(1, MOST_KEY_PARTS + 1) for names in itertools.combinations(candidates, size)]
    if separates(()):  # then a sequence is a stretch of time, and only its name tells it from an input
        order = np.argsort(times)
        return [
            name
            for name in candidates
            if name in named and np.count_nonzero(np.diff(codes[name][order])) == codes[name].max()
        ][:1]
    return list(next(filter(separates, choices), candidates[:1]))


def _text(
    file: ExperimentFile, roles: Roles, sources: dict[str, Source | None], folder: Path, guessed: set[str]
) -> str:
    columns = roles.columns

    def line(key: str, value: object, comment: str, example: object = None) -> str:
        setting = f"{key} = {_toml(value)}" if value else f"# {key} = {_toml(example)}"
        return f"{setting:44}  # {'A guess: check it. ' if key in guessed and value else ''}{comment}"

    def paths(source: Source | None) -> list[str]:
        entries = [] if source is None else source if isinstance(source, list | tuple) else [source]
        return [os.path.relpath(Path(str(entry)).expanduser(), folder) for entry in entries]

    task = next(name for name, kind in TARGET_KINDS.items() if kind == roles.target_kind)
    metric = file.metric or ("rmse" if task == "regression" else "logloss")
    why_ignored = [f"# {_toml(name)} is ignored: {reason}." for name, reason in roles.ignored.items()]
    lines = [
        "# Check the roles, then pass this file to `harness run`. Paths are relative to it.",
        f"format = {FORMAT}",
        line("train", paths(sources["train"]), "Files, folders or patterns."),
        line("test", paths(sources["test"]), "The data to predict.", ["test.csv"]),
        line("budget", f"{file.budget:g}s", "Wall clock in all. A larger one later builds on this one."),
        "",
        line("sequence", list(columns.keys), "Names each recording. Without it, all rows are one.", ["run"]),
        line("time", columns.time, "Orders the rows. It is no feature."),
        line("target", list(columns.targets), "What to predict at each step."),
        line("task", task, f"One of: {', '.join(TARGET_KINDS)}."),
        line("metric", metric, "For numbers rmse or mae; for classes logloss, accuracy, f1 or brier."),
        line("id", columns.id, "Names each row in the predictions.", "id"),
        line(
            "group",
            columns.group or file.group,
            f"Kept within one fold, and no feature. Or {_toml(NO_GROUP)}.",
            "subject",
        ),
        "",
        line(
            "signal",
            [*columns.signals, *([columns.time] if columns.time_is_input else [])],
            "Inputs that vary within a sequence.",
            [],
        ),
        line("constant", list(columns.constants), "Inputs that do not.", []),
        line("category", list(columns.categories), "Inputs whose values are labels.", []),
        *why_ignored,
        line("ignore", list(roles.ignored), "Leave out whatever will not be known when predicting.", []),
        "",
        line("causal", file.causal, "Let no prediction see later rows.", True),
        line("known_start", file.known_start, "So many first targets of each sequence are inputs.", 5),
        line("split", file.split != "auto" and file.split, "Validate on later times than were trained on.", "forward"),
        line("weight", file.weight, "How much each row counts.", "weight"),
        line("scored", file.scored, "1 where a row counts, 0 where it is only an input.", "valid"),
        line("missing", file.missing, "Further ways to write a missing value.", ["?"]),
        line("keep_order", file.keep_order, "Rows that share a time stay in the file's order.", True),
        *([f"unscored = {_toml(file.unscored)}"] if file.unscored else []),
    ]
    return "\n".join(lines) + "\n"


def _toml(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)  # for strings, lists of them, numbers and flags, JSON is TOML
