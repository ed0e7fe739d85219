"""The sweep's end of the line to one node: it sends each input there once, and fetches what jobs write."""

import contextlib
import itertools
import queue
import threading
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import ray
from ray.util.placement_group import PlacementGroup, placement_group, remove_placement_group
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from harness.cluster.node import PIECE_BYTES, Ended, Listing, Node
from harness.errors import HarnessError
from harness.files import atomic, digest, files_under
from harness.sweep.identity import versions
from harness.sweep.jobs import CHECKPOINTS, MATRIX, Job
from harness.sweep.machine import Machine
from harness.sweep.pool import Limits

RESERVING_SECONDS = 2  # after which some of a node is taken to be in other use


@dataclass(frozen=True)
class Order:
    job: Job
    limits: Limits
    folder: Path  # here, for what it writes
    given: float = field(default_factory=time.monotonic)


class Link(threading.Thread):
    def __init__(
        self, node_id: str, wanted: Machine, libraries: list[str], folder: str | None, report: Callable[..., None]
    ) -> None:
        super().__init__(daemon=True)
        self.node_id, self.machine, self.libraries, self.folder, self.report = (
            node_id,
            wanted,
            libraries,
            folder,
            report,
        )
        self.requests: queue.SimpleQueue[Order | str] = queue.SimpleQueue()  # a name cancels that job
        self.orders: dict[str, tuple[Order, float]] = {}  # with the seconds that it took to start each
        self.sent: dict[str, str] = {}  # the name of the file behind each key
        self.settled = threading.Event()  # once it is known whether the node takes jobs
        self.is_usable, self.was_busy = True, False
        self.agent: Any = None

    def run(self) -> None:
        reservation = None
        try:
            if (reservation := self._reserve()) is None:
                self.was_busy = True
                return
            self._join(reservation)
            self.settled.set()
            while True:
                with contextlib.suppress(queue.Empty):
                    request = self.requests.get(timeout=0.04 if self.orders else 1)
                    self._start(request) if isinstance(request, Order) else self._cancel(request)
                self._collect()
        except Exception as error:
            if isinstance(error, OSError) and not isinstance(error, ray.exceptions.RayError):
                self.report(fault=[error.errno, error.strerror, error.filename])  # this machine's, not the node's
            else:
                reason = (str(error).strip() or repr(error)).splitlines()[-1]
                gone = isinstance(error, ray.exceptions.RayActorError) and self.settled.is_set()
                self.report(left=self.machine.name, reason="It has stopped answering." if gone else reason)
            if reservation:
                remove_placement_group(reservation)
        finally:
            self.is_usable = False
            self.settled.set()

    def _reserve(self) -> PlacementGroup | None:
        """All that is wanted of the node, or else half of that, and so on. Cores are given up before GPUs."""
        wanted = self.machine
        for gpus, cores in itertools.product([*_halves(len(wanted.gpus)), 0], _halves(wanted.cores)):
            bundle = {"CPU": float(cores)} | ({"GPU": gpus} if gpus else {})
            group = placement_group([bundle], bundle_label_selector=[{"ray.io/node-id": self.node_id}])
            if group.wait(RESERVING_SECONDS):
                self.machine = replace(wanted, cores=cores, gpus=wanted.gpus[:gpus])
                return group
            remove_placement_group(group)
        return None

    def _join(self, reservation: PlacementGroup) -> None:
        resources = {"num_cpus": self.machine.cores, "num_gpus": len(self.machine.gpus)}
        actor: Any = ray.remote(Node)
        actor = actor.options(**resources, scheduling_strategy=PlacementGroupSchedulingStrategy(reservation))
        self.agent = actor.remote(self.machine, self.folder)
        self.machine, theirs = self._call("describe", self.libraries)
        for name, ours in versions(self.libraries).items():
            if theirs[name] != ours:  # or a trial's name would stand for other code than made it
                raise HarnessError(f"It has {name} {theirs[name]}, and this machine {ours}. Install the same on both.")
        self.report(joined=asdict(self.machine))

    def _call(self, method: str, *arguments: object) -> Any:
        return ray.get(getattr(self.agent, method).remote(*arguments))

    def _start(self, order: Order) -> None:
        inputs = {name: self._send(Path(folder)) for name, folder in order.job.inputs.items()}
        limits, waited = order.limits, time.monotonic() - order.given
        limits = replace(limits, seconds=max(limits.seconds - waited, 0), kill_after=limits.kill_after - waited)
        self._call("start", order.job, limits, inputs)
        self.orders[order.job.name] = order, waited

    def _cancel(self, job: str) -> None:
        if self.orders.pop(job, None):
            self._call("cancel", job)

    def _send(self, folder: Path) -> Listing:
        listing = _listing(folder)
        if MATRIX in listing:  # the node's cache follows the one here
            cached = _listing(folder.parent).values()
            for key in [key for key, file in self.sent.items() if file == MATRIX and key not in cached]:
                self._call("drop", key)
                del self.sent[key]
        for file, key in listing.items():
            if key not in self.sent:
                with (folder / file).open("rb") as opened:
                    for _ in range((folder / file).stat().st_size // PIECE_BYTES + 1):
                        self._call("receive", key, opened.read(PIECE_BYTES))
                self.sent[key] = file
        return listing

    def _collect(self) -> None:
        ended, checkpoints = self._call("news")
        for job, file, content in checkpoints:
            if job in self.orders:
                with atomic(Path(self.orders[job][0].job.inputs[CHECKPOINTS]) / file) as draft:
                    draft.write_bytes(content)
        for each in ended:
            if each.job in self.orders:
                self._fetch(each, *self.orders.pop(each.job))

    def _fetch(self, ended: Ended, order: Order, waited: float) -> None:
        for folder in ended.folders:
            (order.folder / folder).mkdir(parents=True, exist_ok=True)
        for file, size in ended.sizes.items():
            if file == MATRIX and ended.result.status != "finished":
                continue
            with (order.folder / file).open("wb") as opened:
                for offset in range(0, size, PIECE_BYTES):
                    opened.write(self._call("read", ended.job, file, offset))
        kept = _listing(order.folder) if order.job.action == "features" else {}
        result = replace(ended.result, seconds=ended.result.seconds + waited, allowed_seconds=order.limits.seconds)
        self.report(ended=ended.job, result=asdict(replace(result, ended=time.time(), machine=self.machine.name)))
        self._call("forget", ended.job, kept)
        self.sent |= {key: file for file, key in kept.items()}


def _halves(count: int) -> list[int]:
    return [count >> times for times in range(count.bit_length())]


def _listing(folder: Path) -> Listing:
    """A file's key stays the same when it is moved into the store, and changes when it is written."""
    found = {str(path.relative_to(folder)): path.stat() for path in files_under(folder)}
    return {file: digest(each.st_ino, each.st_size, each.st_mtime_ns) for file, each in found.items()}
