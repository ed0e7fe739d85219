"""The record of each submission that was written, to which its public score can be attached later."""

import math
from dataclasses import replace
from pathlib import Path

from harness.errors import InputError
from harness.files import digest, file_digest
from harness.stacking.outputs import Winner
from harness.sweep.records import Submission
from harness.sweep.results import Results
from harness.sweep.store import Store


def record_submission(results: Results, winner: Winner, path: Path) -> bool:
    """Whether it is a new one."""
    content, store = file_digest(path), results.store
    name = f"submission-{digest(content, winner.name)[:8]}"
    if any(each.id == name for each in store.submissions()):
        return False
    scored = winner.name, results.latest.name, results.latest.data_id, results.metric.name, winner.score
    store.save_submission(Submission(name, path.name, content, *scored))
    return True


def is_written(results: Results, winner: str, path: Path) -> bool:
    """Whether the file already is that winner's submission, as it was written under this name."""
    known = [each.content for each in results.store.submissions() if (each.winner, each.file) == (winner, path.name)]
    return bool(known) and path.is_file() and file_digest(path) in known


def attach_score(store: Store, name: str | Path, public: float) -> Submission:
    """`name` is its file, which is known by its content, or its id."""
    if not math.isfinite(public):
        raise InputError(f"--public must be a number, not {public}.")
    known = store.submissions()
    content = file_digest(Path(name)) if Path(name).is_file() else None
    if not (matches := [each for each in known if content == each.content or str(name) == each.id]):
        latest = "; ".join(f"{each.id} ({each.file})" for each in known[::-1][:10])
        raise InputError(
            f"{name} is no submission of {store.home}, or has been edited. Its submissions: {latest or 'none'}."
        )
    for each in matches:  # equal files score equally, whichever stacks they came from
        store.save_submission(attached := replace(each, public=public))
    return attached
