"""Keeping the machines busy with a queue of jobs, within their memory and the time that is left."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from harness.sweep.jobs import Job
from harness.sweep.machine import Machine
from harness.sweep.packing import Capacity, Load, largest
from harness.sweep.planning import SHORTEST_JOB
from harness.sweep.pool import Limits, Outcome, Pool

LATE_FINISH = 1.0  # seconds that a last job may run into the time kept for closing the sweep
LATE_REPORT = 0.5  # and that another machine then has to say so
IMPORT_SECONDS, LONGEST_MOMENT = 2.0, 3.0
MOST_LOSSES = 3  # beyond which a job is taken to be what brings its machines down


@dataclass(frozen=True)
class Request:
    job: Job
    seconds: float
    timed: bool = True  # false if the job does a fixed amount of work, and may as well have any spare time
    memory: float = 0.0  # that it is expected to take
    gpu: bool = False
    machine: str | None = None  # if no other will do
    elastic: bool = False  # whether it takes the cores that would stand idle at the end of the queue
    losses: int = 0  # of the machines that it ran on


@dataclass(frozen=True)
class Started:
    request: Request
    machine: str
    threads: int
    gpu: str | None
    start: float
    expected_end: float


class Dispatcher:
    def __init__(self, pool: Pool, memory: float | None, tick: Callable[["Dispatcher"], None]) -> None:
        self.pool, self.memory, self.tick = pool, memory, tick
        self.waiting: list[Request] = []
        self.running: dict[str, Started] = {}
        self.to_warm: list[tuple[str, ...]] = []  # libraries that later jobs may need, to import when a core is idle
        self.warmed_at = 0.0

    @property
    def capacity(self) -> Capacity:
        return Capacity(tuple(self.pool.machines()))

    def run(self, requests: list[Request], cutoff: float, *, share_time: bool) -> Iterator[Outcome]:
        """Start jobs in order and yield each as it ends. One that the cutoff leaves no time for is not started."""
        self.waiting = list(requests)
        while self.waiting or self.running:
            while (admitted := self._next()) and (threads := self._threads(*admitted)):
                self._start(*admitted, threads, cutoff, share_time)
            self._warm()
            for outcome in self.pool.poll(0.1 if self.running else 0):
                if not (started := self.running.pop(outcome.job.name, None)):
                    continue
                if outcome.lost and started.request.losses < MOST_LOSSES:
                    self.waiting.insert(0, replace(started.request, losses=started.request.losses + 1))
                else:
                    yield outcome
            if time.monotonic() > cutoff + LATE_FINISH + LATE_REPORT and not self.pool.is_local:
                self.drop(set(self.running))
            self.tick(self)

    def drop(self, names: set[str]) -> None:
        self.waiting = [request for request in self.waiting if request.job.name not in names]
        for name in names & self.running.keys():
            self.pool.cancel(name)
            del self.running[name]

    def _warm(self) -> None:
        now = time.monotonic()
        idle = self.running and not self.waiting and any(map(self._free_cores, self.capacity.machines))
        if self.to_warm and idle and now > self.warmed_at + IMPORT_SECONDS:
            self.warmed_at = now if self.pool.warm(self.to_warm.pop(0)) else self.warmed_at

    def _threads(self, request: Request, machine: Machine) -> int:
        """0 if it had better wait a moment for more."""
        threads = min(request.job.threads, machine.cores)
        if not request.elastic or machine.cores // len(self.waiting) <= threads:
            return threads
        now, moment = time.monotonic(), min(0.1 * request.seconds, LONGEST_MOMENT)
        if any(abs(each.expected_end - now) < moment for each in self._on(machine)):
            return 0
        return max(self._free_cores(machine) // len(self.waiting), threads)

    def _on(self, machine: Machine) -> list[Started]:
        return [each for each in self.running.values() if each.machine == machine.name]

    def _free_cores(self, machine: Machine) -> int:
        return machine.cores - sum(each.threads for each in self._on(machine))

    def _has_room(self, machine: Machine, request: Request) -> bool:
        others = self._on(machine)
        fits = sum(each.request.memory for each in others) + request.memory <= machine.memory
        return (fits or not others) and self._free_cores(machine) >= min(request.job.threads, machine.cores)

    def _next(self) -> tuple[Request, Machine] | None:
        """A job is overtaken only on the machines that it cannot use, so that small ones never starve a large one."""
        capacity = self.capacity
        names = {None, *(machine.name for machine in capacity.machines)}
        self.waiting = [request for request in self.waiting if request.machine in names]
        unclaimed = set(capacity.machines)
        for request in self.waiting:
            hosts = [each for each in capacity.hosts(request.gpu).machines if request.machine in (None, each.name)]
            hosts = [each for each in hosts if each.memory >= min(request.memory, max(one.memory for one in hosts))]
            if ready := [each for each in hosts if each in unclaimed and self._has_room(each, request)]:
                return request, min(ready, key=lambda each: (bool(each.gpus), -self._free_cores(each)))
            if not (unclaimed := unclaimed - set(hosts)):
                break
        return None

    def _start(self, request: Request, machine: Machine, threads: int, cutoff: float, share_time: bool) -> None:
        now = time.monotonic()
        seconds, left = request.seconds, cutoff - now
        if share_time:
            # If time was lost, to an interruption or an overrun, every waiting job gives up the same fraction.
            factor = self._factor(now, left, most=1 if request.timed else max(left / max(seconds, 0.01), 1))
            seconds = max(seconds * factor, min(seconds, 1.0))
        self.waiting.remove(request)
        if left < SHORTEST_JOB or (request.timed and left < 0.5 * seconds):
            return
        seconds = min(seconds, left)
        grace = max(0.75, 0.25 * seconds) if share_time else 0
        in_use = [each.gpu for each in self._on(machine)]
        gpu = min(machine.gpus, key=in_use.count, default=None) if request.gpu else None
        job = replace(request.job, threads=threads)
        self.pool.submit(job, Limits(seconds, min(seconds + grace, left + LATE_FINISH), self.memory, gpu), machine.name)
        self.running[job.name] = Started(request, machine.name, job.threads, gpu, now, now + seconds)

    def _factor(self, now: float, left: float, most: float) -> float:
        busy = [
            Load(min(max(each.expected_end - now, 0), left), each.threads, each.request.gpu)
            for each in self.running.values()
        ]
        span = self.capacity.span([Load(each.seconds, each.job.threads, each.gpu) for each in self.waiting], busy)
        return largest(lambda factor: span(factor) <= left + 0.05, most)
