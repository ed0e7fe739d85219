"""Building features and importing libraries ahead of the plan, so that it divides time that trials really get."""

import math
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from harness.files import publish
from harness.sweep import cache
from harness.sweep.costs import Costs
from harness.sweep.dispatch import Dispatcher, Request
from harness.sweep.identity import features_key
from harness.sweep.jobs import Job
from harness.sweep.packing import Capacity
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
    def __init__(self, store: Store, sweep: Sweep, costs: Costs, cache_bytes: float) -> None:
        self.store, self.sweep, self.costs, self.cache_bytes = store, sweep, costs, cache_bytes
        self.inputs = {"dataset": str(store.dataset(sweep.data_id)), "code": str(store.code)}
        self.tried: dict[Need, Obstacle | None] = {}

    def features(self, candidate: Candidate) -> Path:
        return self.store.features(features_key(self.sweep.data_id, candidate.features))

    def obstacle(self, candidate: Candidate) -> Obstacle | None:
        return self.tried.get(self.features(candidate)) or self.tried.get(candidate.preload)

    def run(self, dispatcher: Dispatcher, candidates: Sequence[Candidate], left: float) -> None:
        cutoff, used = time.monotonic() + MOST_SHARE * left, {self.features(each): each for each in candidates}
        missing = {folder: each for folder, each in used.items() if not (folder.exists() or self.tried.get(folder))}
        cache.mark_used(used)
        if missing:
            cache.trim(self.store, self.cache_bytes - sum(map(self.costs.matrix_bytes, missing.values())), used)

        queue = self._imports(dispatcher.capacity, candidates, left)
        # The dearest come last, and users' functions get less time, so that none can starve the other trials.
        for folder, features in sorted(
            ((folder, each.features) for folder, each in missing.items()),
            key=lambda item: (bool(item[1].functions), bool(item[1].solver)),
        ):
            arguments = {"folds_id": self.sweep.folds_id, "features": asdict(features)}
            share = 1 if features.solver and self.costs.train.all > ROWS_WORTH_THREADS else 0
            threads = dispatcher.capacity.threads(share, 0, gpu=False)
            job = Job(f"features {features.name}", "features", FEATURE_PRELOAD, self.inputs, arguments, threads)
            request = Request(job, (0.3 if features.functions else MOST_SHARE) * left, timed=False)
            # On a core of its own, a solver may as well start compiling at once.
            first = features.solver and not features.functions and threads < dispatcher.capacity.cores
            queue.insert(0 if first else len(queue), (folder, request))
        self._run(dispatcher, queue, cutoff)
        if not dispatcher.pool.is_local:
            self._send_ahead(dispatcher, [folder for folder in used if folder.exists()], cutoff)

    def _imports(self, capacity: Capacity, candidates: Sequence[Candidate], left: float) -> list[tuple[Need, Request]]:
        queue: list[tuple[Need, Request]] = []
        hosts = capacity.machines
        for preload in dict.fromkeys(each.preload for each in candidates):
            for machine in hosts if preload not in self.tried else ():
                place = f" on {machine.name}" if len(hosts) > 1 else ""
                job = Job(f"import {' '.join(preload) or 'harness'}{place}", "import", preload)
                queue.append((preload, Request(job, min(MOST_SHARE * left, 120), timed=False, machine=machine.name)))
        return queue

    def _run(self, dispatcher: Dispatcher, queue: list[tuple[Need, Request]], cutoff: float) -> None:
        needs = {request.job.name: need for need, request in queue}
        self.tried |= dict.fromkeys(needs.values(), Obstacle(JobResult("timed_out", "No time was left to prepare it.")))
        for outcome in dispatcher.run([request for _, request in queue], cutoff, share_time=False):
            need, result, log = needs[outcome.job.name], outcome.result, outcome.folder / "log.txt"
            if result.status == "finished":
                self.tried[need] = None
                if isinstance(need, Path):
                    publish(outcome.folder, need)
            elif self.tried[need]:  # and no other machine has managed it
                advice = " A larger budget tries again." if result.status == "timed_out" else ""
                result = replace(result, reason=f"{outcome.job.name}: {result.reason}{advice}")
                self.tried[need] = Obstacle(result, log.read_bytes() if log.exists() else b"")

    def _send_ahead(self, dispatcher: Dispatcher, folders: list[Path], cutoff: float) -> None:
        """Through a job that has them as inputs, and does nothing."""
        inputs = self.inputs | {folder.name: str(folder) for folder in folders}
        requests = [
            Request(Job(f"copy to {each.name}", "import", (), inputs), math.inf, timed=False, machine=each.name)
            for each in (dispatcher.capacity.machines if folders else ())
        ]
        list(dispatcher.run(requests, cutoff, share_time=False))
