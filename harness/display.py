"""Results as text for a terminal."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from harness.importing.joining import Imported
    from harness.scoring import FileScore
    from harness.sweep.ablation import Change
    from harness.sweep.launch import RunResult
    from harness.sweep.records import Stack
    from harness.sweep.results import Entry

DIGITS = "#.4g"
SEES_FUTURE = "It sees the future: a prediction may depend on later rows of its sequence. --causal forbids that."


def leaderboard(entries: Sequence["Entry"]) -> str:
    rows = [("trial", "learner", "features", "status", "score", "seconds")]
    for entry in entries:
        score = "-" if entry.score is None else f"{entry.score:{DIGITS}}"
        rows.append((entry.trial, entry.description, entry.features, entry.status, score, f"{entry.seconds:.1f}"))
    reasons = [f"{entry.trial}: {entry.reason.strip()[:300]}" for entry in entries if entry.reason]
    warnings = dict.fromkeys(f"Warning: {entry.warning}" for entry in entries if entry.warning)
    return "\n".join([*_table(rows, "<<<<>>"), *reasons, *warnings])


def ablation(changes: Sequence["Change"]) -> str:
    def number(value: float | None, style: str) -> str:
        return "-" if value is None else f"{value:{style}}"

    rows = [("without", "features", "score", "change", "standard error")]
    for each in changes:
        numbers = number(each.score, DIGITS), number(each.change, "+#.3g"), number(each.error, "#.2g")
        rows.append((each.group or "(nothing)", str(each.features), *numbers))
    return "\n".join(_table(rows, "<>>>>"))


def stack(made: "Stack") -> str:
    tried = ", ".join(f"{method} {score:{DIGITS}}" for method, score in made.method_scores.items())
    lines = [f"{made.id}: {made.method}, cross-validated {made.scores.overall:{DIGITS}} (tried: {tried})"]
    first = made.parameters[0]
    weights = dict(zip(first["members"], first.get("weights", ()), strict=False)) if len(made.parameters) == 1 else {}
    for number, member in enumerate(made.members):
        lines.append(f"  {weights[number]:6.3f}  {member}" if number in weights else f"  {member}")
    if made.scores.peak_distance:
        lines.append(f"Events are its peaks, at least {made.scores.peak_distance} steps apart. It sees the future.")
    else:
        lines.append(SEES_FUTURE if made.sees_future else "It is causal: no prediction depends on later rows.")
    if made.scores.solved_share is not None:
        rest = "" if made.scores.unsolved is None else f"; the score on the rest is {made.scores.unsolved:{DIGITS}}"
        lines.append(
            f"Uses {made.recovery} recovery: {made.scores.solved_share:.1%} of scored rows are solved exactly{rest}."
        )
        if made.test_solved_share is not None:
            lines.append(solved_in_new_data(made.test_solved_share, made.scores.solved_share))
    return "\n".join(lines)


def solved_in_new_data(share: float, share_in_training: float) -> str:
    line = f"Recovery solves {share:.1%} of the predicted rows"
    if share >= 0.75 * share_in_training:
        return f"{line}."
    return (
        f"Warning: {line}, against {share_in_training:.1%} in training, so expect a worse score than the "
        "cross-validated one. Were the inputs rounded?"
    )


def run_summary(result: "RunResult", seconds: float) -> str:
    made, board = result.stack, {entry.trial: entry for entry in result.leaderboard}
    home = "" if result.home == Path.cwd().resolve() else f" --home {shlex.quote(str(result.home))}"
    written = f"{result.submission}, and " if result.submission else ""
    files = f"Files:   {written}all runs in {result.home / 'mlruns'}, after {seconds:.1f} s"
    if result.ablation:
        return "\n".join(["", result.description, ablation(result.ablation), "", files])
    alone = made.members[0] if len(made.members) == 1 else f"a stack of {len(made.members)} trials"
    lines = [f"Winner:  {alone}, with a cross-validated {board[made.id].metric} of {made.scores.overall:{DIGITS}}"]
    if score := result.test_score:
        lines.append(f"Test:    {score.metric} {score.score:{DIGITS}}, on data that no choice was made on")
    if all(member.startswith("constant-") for member in made.members):
        lines.append("Warning: no model beat the constant baseline, so this is that baseline. Try a larger --budget.")
    export = "--submission FILE" if result.has_test and not result.submission else "--model DIR"
    lines += [files, f"Next:    harness report --out report.html{home}", f"         harness export {export}{home}"]
    return "\n".join(["", result.description, leaderboard(result.leaderboard), "", stack(made), "", *lines])


def imported(done: "Imported") -> str:
    place = f" They are ranked with {done.joined}, on the folds that both have." if done.joined else ""
    lines = [f"Imported as sweep {done.sweep}, with {done.folds} folds:", *(f"  {trial}" for trial in done.trials)]
    return "\n".join([*lines, f"Next: harness stack.{place}"])


def cleaned(freed: Mapping[str, int], dry_run: bool) -> str:
    rows = [(f"  {kind}", f"{size / 1e6:,.1f} MB") for kind, size in freed.items() if size]
    total = f"{'Would free' if dry_run else 'Freed'} {sum(freed.values()) / 1e6:,.1f} MB."
    return "\n".join([total, *_table(rows, "<>")])


def file_score(result: "FileScore") -> str:
    groups = [(f"  {group}", f"{score:{DIGITS}}") for group, score in result.by_group.items()]
    return "\n".join(
        [f"{result.metric} {result.score:{DIGITS}} over {result.rows:,} {result.unit}", *_table(groups, "<>")]
    )


def _table(rows: Sequence[Sequence[str]], alignments: str) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(row, alignments, widths, strict=True))
        for row in rows
    ]
