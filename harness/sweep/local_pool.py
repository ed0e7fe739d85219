"""Workers on this machine: one for each set of libraries, each forking as many jobs as it is given."""

import contextlib
import errno
import json
import os
import shutil
import signal
import time
import uuid
from dataclasses import asdict, dataclass, field
from pathlib import Path

import psutil

from harness.files import read_json
from harness.processes import kill_group
from harness.sweep import worker
from harness.sweep.jobs import Job
from harness.sweep.machine import Machine, MemoryGauge
from harness.sweep.pool import Limits, Outcome
from harness.sweep.records import JobResult, Status

_STATUS_OF_EXIT: dict[int, Status] = {
    0: "finished",
    worker.OUT_OF_TIME: "timed_out",
    worker.OUT_OF_MEMORY: "out_of_memory",
}
_NEARLY_FULL = 8 << 20  # free bytes below which a failure is blamed on the disk, whatever the library said


class _Worker:
    def __init__(self, preload: tuple[str, ...], log: Path) -> None:
        with log.open("ab") as errors:
            self.process, self.requests, self.events = worker.start_piped(
                "harness.sweep.worker", preload, errors, {"NUMBA_NUM_THREADS": "1"}
            )

    def stop(self) -> None:
        kill_group(self.process.pid)
        self.process.communicate()


@dataclass
class _Running:
    job: Job
    limits: Limits
    folder: Path
    started: float = field(default_factory=time.monotonic)
    gauge: MemoryGauge | None = None  # from the moment that its worker has forked it


class LocalPool:
    is_local = True

    def __init__(self, scratch: Path, machine: Machine) -> None:
        self.scratch, self.machine = scratch, machine
        self.workers: dict[tuple[str, ...], _Worker] = {}
        self.running: dict[str, _Running] = {}
        self.outcomes: list[Outcome] = []

    def machines(self) -> list[Machine]:
        return [self.machine]

    def warm(self, preload: tuple[str, ...]) -> bool:
        if new := preload not in self.workers:
            self.workers[preload] = _Worker(preload, self.scratch / "workers.log")
        return new

    def submit(self, job: Job, limits: Limits, machine: str) -> None:
        self.warm(job.preload)
        folder = self.scratch / uuid.uuid4().hex
        folder.mkdir()
        self.running[job.name] = _Running(job, limits, folder)
        request = {"job": asdict(job), "seconds": limits.seconds, "gpu": limits.gpu, "folder": str(folder)}
        with contextlib.suppress(BrokenPipeError):  # poll reports the dead worker
            self.workers[job.preload].requests.write(json.dumps(request).encode() + b"\n")

    def cancel(self, name: str) -> None:
        if name in self.running:
            self._kill(self.running.pop(name))

    def poll(self, timeout: float) -> list[Outcome]:
        readable = worker.readable([each.events for each in self.workers.values()], timeout)
        for preload, each in list(self.workers.items()):
            if each.events in readable:
                self._read_events(preload)
        self._enforce_limits()
        outcomes, self.outcomes = self.outcomes, []
        return outcomes

    def close(self) -> None:
        for name in list(self.running):
            self.cancel(name)
        while self.workers:
            self.workers.popitem()[1].stop()

    def _read_events(self, preload: tuple[str, ...]) -> None:
        events = self.workers[preload].events
        for event in events.read():
            running = self.running.get(event["job"])
            if "pid" in event and running:
                running.gauge = MemoryGauge(event["pid"])
            elif "pid" in event:
                kill_group(event["pid"])  # cancelled before it was forked
            elif running:
                self._exited(running, event["exit"])
        if events.closed:
            self.workers.pop(preload).stop()
            log = (self.scratch / "workers.log").read_text(errors="replace")[-500:]
            for running in [each for each in self.running.values() if each.job.preload == preload]:
                self._end(running, "failed", f"Its worker died. {log}".strip())

    def _exited(self, running: _Running, code: int) -> None:
        if code == worker.DISK_FULL or (code and shutil.disk_usage(self.scratch).free < _NEARLY_FULL):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        reason = ""
        if (error := running.folder / "error.txt").exists():
            reason = error.read_text(encoding="utf-8")
        elif code < 0:
            reason = f"The process died: {signal.strsignal(-code)}."
        elif code or (running.job.action == "fit" and not (running.folder / "curves.json").exists()):
            code, reason = worker.FAILED, f"The process exited with code {code} before it had finished."
        self._end(running, _STATUS_OF_EXIT.get(code, "failed"), reason)

    def _enforce_limits(self) -> None:
        for running in list(self.running.values()):
            limits, gauge = running.limits, running.gauge
            cap = limits.memory or self.machine.memory
            if gauge:
                gauge.update(cap)
            if (seconds := time.monotonic() - running.started) > limits.kill_after:
                doing = "Stopped" if gauge else "Stopped while importing its libraries,"
                self._end(
                    running, "timed_out", f"{doing} after {seconds:.1f} s; it was allowed {limits.seconds:.1f} s."
                )
            elif gauge and gauge.current > cap:
                self._end(
                    running, "out_of_memory", f"It took {gauge.current / 1e6:.0f} MB; the cap is {cap / 1e6:.0f} MB."
                )
        sizes = {name: each.gauge.current for name, each in self.running.items() if each.gauge}
        if sum(sizes.values()) > self.machine.memory:
            reason = "It was the largest job when the machine's memory ran out. Fewer --cores leave more for each."
            self._end(self.running[max(sizes, key=sizes.__getitem__)], "out_of_memory", reason)

    def _end(self, running: _Running, status: Status, reason: str) -> None:
        del self.running[running.job.name]
        self._kill(running)
        measures = running.folder / "measures.json"
        result = JobResult(
            status,
            reason,
            seconds=time.monotonic() - running.started,
            allowed_seconds=running.limits.seconds,
            threads=running.job.threads,
            peak_memory=running.gauge.peak if running.gauge else 0,
            **(read_json(measures) if measures.exists() else {}),
        )
        self.outcomes.append(Outcome(running.job, result, running.folder))

    def _kill(self, running: _Running) -> None:
        preload = running.job.preload
        if running.gauge:
            kill_group(running.gauge.pid)
            for process in running.gauge.tree:  # also those that left the group
                with contextlib.suppress(psutil.Error):
                    process.kill()
        elif all(other.job.preload != preload for other in self.running.values()) and preload in self.workers:
            self.workers.pop(preload).stop()  # it may hang in an import
