"""What the sweep needs of its workers, wherever they run."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from harness.sweep.jobs import Job
from harness.sweep.machine import Machine
from harness.sweep.records import JobResult


@dataclass(frozen=True)
class Limits:
    seconds: float  # the job is told to end within this
    kill_after: float
    memory: float | None
    gpu: str | None = None  # the only one that it sees


@dataclass(frozen=True)
class Outcome:
    job: Job
    result: JobResult
    folder: Path  # what the job wrote, for the caller to publish
    lost: bool = False  # with its machine


class Pool(Protocol):
    """Runs jobs and enforces their limits. The caller decides what runs, and keeps within each machine."""

    is_local: bool

    def machines(self) -> list[Machine]:
        """Those that take jobs now; at least one."""

    def submit(self, job: Job, limits: Limits, machine: str) -> None: ...

    def warm(self, preload: tuple[str, ...]) -> bool:
        """Begin to import these libraries, if that is new and costs no more than an idle core."""

    def cancel(self, name: str) -> None:
        """Stop a job. It gives no outcome."""

    def poll(self, timeout: float) -> list[Outcome]:
        """The jobs that have ended or been stopped since the last call. A full disk raises OSError."""

    def close(self) -> None: ...
