"""Ray's driver, in a process of its own: Ray reads its settings once, at import, and must never hold up a deadline.

Requests arrive on standard input and events leave on standard output, as lines of JSON.
"""

import contextlib
import json
import os
import shutil
import sys
import tempfile
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import psutil

from harness.cluster.privacy import private_environment
from harness.processes import when_parent_dies
from harness.sweep.jobs import Job
from harness.sweep.machine import Machine
from harness.sweep.pool import Limits
from harness.sweep.records import restore

if TYPE_CHECKING:
    from harness.cluster.link import Link

LOCAL = "local"
LOOK_EVERY = 5.0  # seconds, for nodes that have joined or become free
OBJECT_STORE_BYTES = 200 << 20  # only pieces of files pass through it


@dataclass
class Driver:
    address: str
    most_cores: int | None
    libraries: list[str]
    scratch: str
    links: dict[str, "Link"] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.events, self.reporting = os.fdopen(os.dup(1), "w"), threading.Lock()
        os.dup2(2, 1)  # whatever Ray prints must not be taken for an event
        # Not the usual temporary folder, whose path may be too long for Ray's sockets.
        self.private = Path(tempfile.mkdtemp(prefix="ray-", dir="/tmp")) if self.address == LOCAL else None

    def serve(self) -> NoReturn:
        threading.Thread(target=self._keep_linked, daemon=True).start()
        try:
            for request in map(json.loads, sys.stdin):
                from harness.cluster.link import Order

                link = next(each for each in list(self.links.values()) if each.machine.name == request["machine"])
                if "cancel" in request:
                    link.requests.put(request["cancel"])
                else:
                    job, limits = restore(Job, request["job"]), Limits(**request["limits"])
                    link.requests.put(Order(job, limits, Path(request["folder"])))
        finally:
            self.leave()

    def report(self, **event: Any) -> None:
        with self.reporting, contextlib.suppress(BrokenPipeError):
            print(json.dumps(event), file=self.events, flush=True)

    def leave(self) -> NoReturn:
        """Ray's own shutdown takes seconds. A cluster frees what a driver held as soon as that is gone."""
        with contextlib.suppress(Exception):
            if closing := [link.agent.close.remote() for link in self.links.values() if link.agent and link.is_usable]:
                sys.modules["ray"].wait(closing, num_returns=len(closing), timeout=1)
        for process in psutil.Process().children(recursive=True):
            with contextlib.suppress(psutil.Error):
                process.kill()
        if self.private:
            shutil.rmtree(self.private, ignore_errors=True)
        os._exit(0)

    def _keep_linked(self) -> None:
        try:
            self._connect()
            known = -1
            while known < (known := len(self.links)):  # with few cores wanted, a node that fails makes room for another
                self._link_new_nodes()
                for link in self.links.values():
                    link.settled.wait()
            self.report(settled=True)
            while True:
                time.sleep(LOOK_EVERY)
                self._link_new_nodes()
        except Exception as error:
            self.report(error=str(error).strip() or repr(error))
        threading.Event().wait()  # the system ends Ray's processes with the thread that started them

    def _connect(self) -> None:
        options: dict[str, Any] = {}
        if self.private:
            os.environ.update(private_environment(self.private))
            here = Machine.here(self.most_cores)
            options = {"num_cpus": here.cores, "num_gpus": len(here.gpus), "object_store_memory": OBJECT_STORE_BYTES}
            options |= {"include_dashboard": False, "_temp_dir": str(self.private)}
            options["resources"] = {"TPU": 0}  # Ray would ask a metadata service about any that it found
        import ray

        ray.init(self.address, log_to_driver=False, **options)

    def _link_new_nodes(self) -> None:
        import ray

        from harness.cluster.link import Link

        nodes = [node for node in ray.nodes() if node["Alive"]]
        for node in sorted(nodes, key=lambda node: (node["NodeID"] in self.links, -node["Resources"].get("GPU", 0))):
            known, offered = self.links.get(node_id := node["NodeID"]), node["Resources"]
            taken = sum(link.machine.cores for link in self.links.values() if link.is_usable)
            cores = int(min(offered.get("CPU", 0), (self.most_cores or sys.maxsize) - taken))
            if cores > 0 and (known is None or known.was_busy):
                gpus = tuple(map(str, range(int(offered.get("GPU", 0)))))
                wanted = Machine(f"{node['NodeManagerHostname']}-{node_id[:6]}", cores, offered["memory"], gpus)
                folder = self.scratch if self.private else None
                self.links[node_id] = link = Link(node_id, wanted, self.libraries, folder, self.report)
                link.start()


if __name__ == "__main__":
    driver = Driver(**json.loads(sys.argv[2]))
    when_parent_dies(int(sys.argv[1]), driver.leave)
    driver.serve()
