"""The nodes of a Ray cluster as a sweep's workers."""

import contextlib
import json
import subprocess
import time
import uuid
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from harness.errors import HarnessError, InputError
from harness.processes import kill_group
from harness.sweep.jobs import Job
from harness.sweep.machine import Machine
from harness.sweep.pool import Limits, Outcome
from harness.sweep.records import JobResult, restore
from harness.sweep.worker import readable, start_piped

LONGEST_WARM_UP = 600.0  # seconds
LONGEST_WAIT, STRAGGLERS = 60.0, 10.0  # seconds for a first node, and then for the others, which may also join later


@dataclass(frozen=True)
class _Sent:
    job: Job
    machine: str
    folder: Path


class RayPool:
    is_local = False

    def __init__(
        self, address: str, scratch: Path, most_cores: int | None, libraries: list[str], say: Callable[[str], None]
    ) -> None:
        self.address, self.scratch, self.say, self.log = address, scratch, say, scratch.with_name("ray.log")
        options = {"address": address, "most_cores": most_cores, "libraries": libraries, "scratch": str(scratch)}
        with self.log.open("wb") as log:
            self.process, self.requests, self.events = start_piped(
                "harness.cluster.driver", [json.dumps(options)], log, {"RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0"}
            )
        self.nodes: dict[str, Machine] = {}
        self.sent: dict[str, _Sent] = {}  # by a name of its own, since a job may be sent again
        self.outcomes: list[Outcome] = []
        # A node that joins late does the imports and copies that the others did, or its first trial would pay for them.
        self.warm_ups: dict[object, Job] = {}
        self.warming: dict[str, tuple[Machine, list[Job]]] = {}
        self.settled, self.trouble = False, ""

    def wait_for_nodes(self, seconds: float) -> None:
        deadline = time.monotonic() + (patience := min(seconds, LONGEST_WAIT))
        while not (self.settled and (self.nodes or self.trouble)) and time.monotonic() < deadline:
            self._listen(0.1)
            deadline = min(deadline, time.monotonic() + STRAGGLERS) if self.nodes else deadline
        if not self.nodes:
            why = self.trouble or f"None had a free core, or answered, within {patience:.0f} s."
            raise InputError(f"--ray {self.address}: no node can take jobs. {why} Ray's messages are in {self.log}.")

    def machines(self) -> list[Machine]:
        if not self.nodes:
            raise HarnessError(
                f"The cluster has no node left. {self.trouble} Finished jobs are kept, and the same command goes on."
            )
        return list(self.nodes.values())

    def submit(self, job: Job, limits: Limits, machine: str) -> None:
        if job.action == "import":
            self.warm_ups[job.preload, bool(job.inputs)] = job
        self._send(job, limits, machine)

    def _send(self, job: Job, limits: Limits, machine: str) -> None:
        (folder := self.scratch / uuid.uuid4().hex).mkdir()
        self.sent[folder.name] = _Sent(job, machine, folder)
        self._ask(job=asdict(job) | {"name": folder.name}, limits=asdict(limits), machine=machine, folder=str(folder))

    def warm(self, preload: tuple[str, ...]) -> bool:
        return False  # it would take a core of every node

    def cancel(self, name: str) -> None:
        for ticket in [ticket for ticket, each in self.sent.items() if each.job.name == name]:
            self._ask(cancel=ticket, machine=self.sent.pop(ticket).machine)

    def poll(self, timeout: float) -> list[Outcome]:
        self._listen(timeout)
        outcomes, self.outcomes = self.outcomes, []
        return outcomes

    def close(self) -> None:
        self.requests.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(1.5)
        kill_group(self.process.pid)
        self.process.wait()
        assert self.process.stdout
        self.process.stdout.close()

    def _ask(self, **request: Any) -> None:
        with contextlib.suppress(BrokenPipeError):  # poll reports that
            self.requests.write(json.dumps(request).encode() + b"\n")

    def _listen(self, timeout: float) -> None:
        for event in self.events.read() if readable([self.events], timeout) else ():
            self._handle(event)
        if self.events.closed:
            self._handle({"error": f"Its driver has ended; see {self.log}."})

    def _handle(self, event: dict[str, Any]) -> None:
        if "joined" in event:
            machine = restore(Machine, event["joined"])
            self.warming[machine.name] = machine, []
            self._warm(machine.name)
            self.say(
                f"Node {machine.name}: {machine.cores} cores, {machine.memory / 1e9:.0f} GB, {len(machine.gpus)} GPUs"
            )
        elif "ended" in event and (sent := self.sent.pop(event["ended"], None)):
            if sent.machine in self.warming:
                self._warm(sent.machine)
            else:
                self.outcomes.append(Outcome(sent.job, restore(JobResult, event["result"]), sent.folder))
        elif "left" in event:
            self.trouble = f"Node {event['left']} is left out. {event['reason']}"
            self.say(self.trouble)
            self._lose(event["left"])
        elif "fault" in event:
            raise OSError(*event["fault"])
        elif "error" in event:
            self.trouble, self.nodes = event["error"][:500], {}
        self.settled |= "settled" in event or "error" in event

    def _warm(self, name: str) -> None:
        done = self.warming[name][1]
        if job := next((each for each in self.warm_ups.values() if each not in done), None):
            done.append(job)
            self._send(replace(job, name=f"warming {name}"), Limits(LONGEST_WARM_UP, LONGEST_WARM_UP, None), name)
        else:
            self.nodes[name] = self.warming.pop(name)[0]

    def _lose(self, machine: str) -> None:
        self.nodes.pop(machine, None)
        self.warming.pop(machine, None)
        for ticket in [ticket for ticket, each in self.sent.items() if each.machine == machine]:
            sent, result = (
                self.sent.pop(ticket),
                JobResult("failed", f"Each node that it ran on was lost, the last being {machine}."),
            )
            self.outcomes.append(Outcome(sent.job, result, sent.folder, lost=True))
