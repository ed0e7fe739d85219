"""How jobs fit onto the cores and GPUs of some machines."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from harness.sweep.machine import Machine

JOB_OVERHEAD = 0.1  # seconds to fork, notice the end and store the result
EXACT_JOBS = 64  # at the end of a queue, that are laid out one by one; the earlier ones are taken to pack perfectly


class Load(NamedTuple):
    seconds: float
    threads: int
    gpu: bool = False  # whether it waits for a machine with a GPU, if there is any


@dataclass(frozen=True)
class Capacity:
    machines: tuple[Machine, ...]

    @property
    def cores(self) -> int:
        return sum(machine.cores for machine in self.machines)

    def hosts(self, gpu: bool) -> "Capacity":
        """The machines that take such a job."""
        return Capacity(tuple(machine for machine in self.machines if gpu and machine.gpus) or self.machines)

    def without_gpus(self) -> "Capacity":
        return Capacity(tuple(replace(machine, gpus=()) for machine in self.machines))

    @property
    def has_gpus(self) -> bool:
        return any(machine.gpus for machine in self.machines)

    @property
    def most_memory(self) -> float:
        return max(machine.memory for machine in self.machines)

    def threads(self, share: float, memory: float, gpu: bool) -> int:
        """One, since jobs side by side beat threads; or as many as its part of the work or the memory is worth."""
        hosts = self.hosts(gpu)
        for_memory = min(machine.cores // max(int(machine.memory // max(memory, 1)), 1) for machine in hosts.machines)
        wanted = max(1, math.floor(hosts.cores * share + 0.15), for_memory)
        return min(wanted, max(machine.cores for machine in hosts.machines))

    def gpu_share(self, threads: int) -> float:
        """Jobs that run side by side share the GPUs as they share the cores."""
        hosts = self.hosts(gpu=True)
        return min(threads * max(sum(len(machine.gpus) for machine in hosts.machines), 1) / hosts.cores, 1.0)

    def span(self, loads: Sequence[Load], busy: Sequence[Load] = ()) -> Callable[[float], float]:
        """When the last load ends, as a function of a factor on their seconds. `busy` are those that run now."""
        queues = [_queue(loads, busy, self.cores)]
        if (cores := self.hosts(gpu=True).cores) < self.cores:
            waiting, running = ([load for load in each if load.gpu] for each in (loads, busy))
            queues.append(_queue(waiting, running, cores))
        return lambda factor: max(queue(factor) for queue in queues)


def _queue(loads: Sequence[Load], busy: Sequence[Load], cores: int) -> Callable[[float], float]:
    early, late = loads[: -EXACT_JOBS - cores], loads[-EXACT_JOBS - cores :]
    work, jobs = (sum(each) / cores for each in ([s * n for s, n, _ in early], [n for _, n, _ in early]))
    taken = [load.seconds for load in busy for _ in range(load.threads)]
    taken = sorted([*taken, *[0.0] * cores])[-cores:]

    def end(factor: float) -> float:
        free = [each + factor * work + JOB_OVERHEAD * jobs for each in taken]
        for seconds, wanted, _ in late:
            threads = min(wanted, cores)
            free = sorted([*free[threads:], *[free[threads - 1] + factor * seconds + JOB_OVERHEAD] * threads])
        return free[-1]

    return end


def largest(fits: Callable[[float], bool], high: float) -> float:
    """The largest value from 0 to `high` that fits, by bisection."""
    if fits(high):
        return high
    low = 0.0
    for _ in range(24):
        middle = (low + high) / 2
        low, high = (middle, high) if fits(middle) else (low, middle)
    return low
