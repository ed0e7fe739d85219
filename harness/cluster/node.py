"""The sweep's agent on one node: local workers, in a folder of its own into which all their inputs are copied."""

import os
import shutil
import tempfile
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from filelock import FileLock, Timeout

from harness.files import files_under
from harness.sweep.identity import versions
from harness.sweep.jobs import CHECKPOINTS, Job
from harness.sweep.local_pool import LocalPool
from harness.sweep.machine import Machine, usable_memory, visible_gpus
from harness.sweep.pool import Limits, Outcome
from harness.sweep.records import JobResult

PREFIX = "harness-node-"
PIECE_BYTES = 16 << 20

Listing = dict[str, str]  # a folder's files, and the key under which the node keeps the content of each


@dataclass(frozen=True)
class Ended:
    job: str
    result: JobResult
    sizes: dict[str, int]  # of the files that it wrote
    folders: list[str]


class Node:
    """Limits are enforced in a thread, so that they hold while files are being copied."""

    def __init__(self, machine: Machine, parent: str | None) -> None:
        if not machine.gpus:  # any that the node has were not given to this sweep
            os.environ["CUDA_VISIBLE_DEVICES"] = ""
        self.machine = replace(machine, memory=min(machine.memory, usable_memory()), gpus=visible_gpus())
        self.folder, self.in_use = _new_folder(Path(parent or tempfile.gettempdir()))
        for name in ("contents", "inputs", "scratch"):
            (self.folder / name).mkdir()
        self.pool = LocalPool(self.folder / "scratch", self.machine)
        self.lock = threading.Lock()
        self.outcomes: list[Outcome] = []
        self.outputs: dict[str, Path] = {}
        self.reported: dict[Path, int] = {}
        self.fault: Exception | None = None
        threading.Thread(target=self._watch, daemon=True).start()

    def describe(self, libraries: Sequence[str]) -> tuple[Machine, dict[str, str]]:
        return self.machine, versions(libraries)

    def receive(self, key: str, piece: bytes) -> None:
        with (self.folder / "contents" / key).open("ab") as file:
            file.write(piece)

    def drop(self, key: str) -> None:
        (self.folder / "contents" / key).unlink()

    def start(self, job: Job, limits: Limits, inputs: dict[str, Listing]) -> None:
        folders = {name: self.folder / "inputs" / job.name / name for name in inputs}
        for name, listing in inputs.items():
            for file, key in listing.items():
                (folders[name] / file).parent.mkdir(parents=True, exist_ok=True)
                (folders[name] / file).hardlink_to(self.folder / "contents" / key)
        for path in files_under(self.folder / "inputs" / job.name / CHECKPOINTS):
            self.reported[path] = path.stat().st_mtime_ns
        with self.lock:
            own = replace(job, inputs={name: str(folder) for name, folder in folders.items()})
            self.pool.submit(own, limits, self.machine.name)

    def cancel(self, job: str) -> None:
        with self.lock:
            self.pool.cancel(job)
        self.forget(job, {})

    def news(self) -> tuple[list[Ended], list[tuple[str, str, bytes]]]:
        """The jobs that have ended since the last call, and each new checkpoint's job, file and content."""
        if self.fault:
            raise self.fault
        with self.lock:
            outcomes, self.outcomes = self.outcomes, []
        self.outputs |= {each.job.name: each.folder for each in outcomes}
        checkpoints = []
        for folder in self.folder.glob(f"inputs/*/{CHECKPOINTS}"):
            for path in folder.rglob("[!.]*"):
                if path.is_file() and self.reported.get(path) != (written := path.stat().st_mtime_ns):
                    self.reported[path] = written
                    checkpoints.append((folder.parent.name, str(path.relative_to(folder)), path.read_bytes()))
        return list(map(_ended, outcomes)), checkpoints

    def read(self, job: str, file: str, offset: int) -> bytes:
        with (self.outputs[job] / file).open("rb") as opened:
            opened.seek(offset)
            return opened.read(PIECE_BYTES)

    def forget(self, job: str, kept: Listing) -> None:
        """The `kept` outputs will be inputs of other jobs, and need not be sent back here."""
        for file, key in kept.items():
            (self.outputs[job] / file).replace(self.folder / "contents" / key)
        for folder in filter(None, (self.outputs.pop(job, None), self.folder / "inputs" / job)):
            shutil.rmtree(folder, ignore_errors=True)

    def close(self) -> None:
        with self.lock:
            self.pool.close()
        shutil.rmtree(self.folder, ignore_errors=True)

    def _watch(self) -> None:
        try:
            while True:
                with self.lock:
                    self.outcomes += self.pool.poll(0)
                time.sleep(0.04)
        except Exception as error:  # such as a full disk: the sweep goes on without this node
            self.fault = error


def _ended(outcome: Outcome) -> Ended:
    paths = {str(path.relative_to(outcome.folder)): path for path in outcome.folder.rglob("*")}
    sizes = {name: path.stat().st_size for name, path in paths.items() if path.is_file()}
    return Ended(outcome.job.name, outcome.result, sizes, [name for name in paths if name not in sizes])


def _new_folder(parent: Path) -> tuple[Path, FileLock]:
    """Also removes what agents left behind when they were killed."""
    for marker in parent.glob(f"{PREFIX}*/inputs"):  # which is made once the lock is held
        try:
            with FileLock(marker.with_name("lock"), timeout=0):
                shutil.rmtree(marker.parent, ignore_errors=True)
        except (Timeout, OSError):  # in use, or another user's
            continue
    folder = Path(tempfile.mkdtemp(prefix=PREFIX, dir=parent))
    (lock := FileLock(folder / "lock", thread_local=False)).acquire()
    return folder, lock
