"""Keeping the cores busy with a queue of jobs, and all of it inside the time that is left."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from harness.sweep.jobs import Job
from harness.sweep.packing import largest, makespan
from harness.sweep.planning import SHORTEST_JOB
from harness.sweep.pool import Limits, Outcome, Pool

LATE_FINISH = 1.0  # seconds that a last job may run into the time kept for closing the sweep


@dataclass(frozen=True)
class Request:
    job: Job
    seconds: float
    timed: bool = True  # false if the job does a fixed amount of work, and may as well have any spare time


class Dispatcher:
    def __init__(self, pool: Pool, cores: int, memory: float | None, tick: Callable[["Dispatcher"], None]) -> None:
        self.pool, self.cores, self.memory, self.tick = pool, cores, memory, tick
        self.waiting: list[Request] = []
        self.running: dict[str, tuple[Job, float, float]] = {}  # the job, its start and its expected end

    def run(self, requests: list[Request], cutoff: float, *, share_time: bool) -> Iterator[Outcome]:
        """Start jobs in order and yield each as it ends. One that the cutoff leaves no time for is not started."""
        self.waiting = list(requests)
        while self.waiting or self.running:
            while self.waiting and self.waiting[0].job.threads <= self._free_cores():
                self._start(cutoff, share_time)
            for outcome in self.pool.poll(0.1 if self.running else 0):
                if self.running.pop(outcome.job.name, None):
                    yield outcome
            self.tick(self)

    def drop(self, names: set[str]) -> None:
        self.waiting = [request for request in self.waiting if request.job.name not in names]
        for name in names & self.running.keys():
            self.pool.cancel(name)
            del self.running[name]

    def _free_cores(self) -> int:
        return self.cores - sum(job.threads for job, _, _ in self.running.values())

    def _start(self, cutoff: float, share_time: bool) -> None:
        now = time.monotonic()
        request, left = self.waiting[0], cutoff - now
        seconds = request.seconds
        if share_time:
            # If time was lost, to an interruption or an overrun, every waiting job gives up the same fraction.
            factor = self._factor(now, left, most=1 if request.timed else max(left / max(seconds, 0.01), 1))
            seconds = max(seconds * factor, min(seconds, 1.0))
        del self.waiting[0]
        if left < SHORTEST_JOB or (request.timed and left < 0.5 * seconds):
            return
        seconds = min(seconds, left)
        grace = max(0.75, 0.25 * seconds) if share_time else 0
        self.pool.submit(request.job, Limits(seconds, min(seconds + grace, left + LATE_FINISH), self.memory))
        self.running[request.job.name] = (request.job, now, now + seconds)

    def _factor(self, now: float, left: float, most: float) -> float:
        busy = [min(max(end - now, 0), left) for job, _, end in self.running.values() for _ in range(job.threads)]
        busy += [0.0] * self._free_cores()

        def fits(factor: float) -> bool:
            return makespan([(each.seconds * factor, each.job.threads) for each in self.waiting], busy) <= left + 0.05

        return largest(fits, most)
