"""Building features and importing libraries ahead of the plan, so that it divides time that trials really get."""

import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from harness.files import publish
from harness.sweep.dispatch import Dispatcher, Request
from harness.sweep.identity import features_key
from harness.sweep.jobs import Job
from harness.sweep.records import Candidate, JobResult, Sweep
from harness.sweep.store import Store

FEATURE_PRELOAD = ("harness.features.kernels",)
MOST_SHARE = 0.7  # of the time left
ROWS_WORTH_THREADS = 500_000

Need = Path | tuple[str, ...]  # a feature folder, or modules


@dataclass(frozen=True)
class Obstacle:
    result: JobResult
    log: bytes = b""


class Preparation:
    def __init__(self, store: Store, sweep: Sweep, rows: int) -> None:
        self.store, self.sweep, self.rows = store, sweep, rows
        self.inputs = {"dataset": str(store.dataset(sweep.data_id)), "code": str(store.code)}
        self.tried: dict[Need, Obstacle | None] = {}

    def features(self, candidate: Candidate) -> Path:
        return self.store.features(features_key(self.sweep.data_id, candidate.features))

    def obstacle(self, candidate: Candidate) -> Obstacle | None:
        return self.tried.get(self.features(candidate)) or self.tried.get(candidate.preload)

    def run(self, dispatcher: Dispatcher, candidates: Sequence[Candidate], left: float) -> None:
        requests: dict[Need, Request] = {}
        for preload in (candidate.preload for candidate in candidates):
            job = Job(f"import {' '.join(preload) or 'harness'}", "import", preload)
            requests[preload] = Request(job, min(MOST_SHARE * left, 120), timed=False)
        missing = {self.features(each): each.features for each in candidates if not self.features(each).exists()}
        # The dearest come last, and users' functions get less time, so that none can starve the other trials.
        for folder, features in sorted(
            missing.items(), key=lambda item: (bool(item[1].functions), bool(item[1].solver))
        ):
            arguments = {"folds_id": self.sweep.folds_id, "features": asdict(features)}
            threads = dispatcher.cores if features.solver and self.rows > ROWS_WORTH_THREADS else 1
            job = Job(f"features {features.name}", "features", FEATURE_PRELOAD, self.inputs, arguments, threads)
            request = Request(job, (0.3 if features.functions else MOST_SHARE) * left, timed=False)
            if features.solver and not features.functions and threads < dispatcher.cores:
                requests = {folder: request} | requests  # on a core of its own it may as well start compiling at once
            else:
                requests[folder] = request

        needs = {request.job.name: need for need, request in requests.items() if need not in self.tried}
        self.tried |= dict.fromkeys(needs.values(), Obstacle(JobResult("timed_out", "No time was left to prepare it.")))
        queue = [requests[need] for need in needs.values()]
        for outcome in dispatcher.run(queue, time.monotonic() + MOST_SHARE * left, share_time=False):
            need, result, log = needs[outcome.job.name], outcome.result, outcome.folder / "log.txt"
            if result.status == "finished":
                self.tried[need] = None
                if isinstance(need, Path):
                    publish(outcome.folder, need)
            else:
                advice = " A larger budget tries again." if result.status == "timed_out" else ""
                result = replace(result, reason=f"{outcome.job.name}: {result.reason}{advice}")
                self.tried[need] = Obstacle(result, log.read_bytes() if log.exists() else b"")
