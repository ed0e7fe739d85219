"""Keeping MLflow up to date from a process of its own, so that it can never hold up a deadline.

Each line on that process's input asks for an update; the end of its input asks for a last one.
"""

import contextlib
import importlib
import os
import subprocess
import sys
import time
import traceback
from collections.abc import Sequence

from filelock import FileLock

from harness.files import digest, read_json, write_json
from harness.processes import child_environment, kill_group, python_module, when_parent_dies
from harness.sweep.records import Sweep
from harness.sweep.store import Store
from harness.tracking.database import database
from harness.tracking.view import RunView, sweep_view

URI_VARIABLE = "MLFLOW_TRACKING_URI"


class Mirror:
    def __init__(self, store: Store, sweeps: Sequence[str], tracking_uri: str | None) -> None:
        self.log = store.root / "mlflow.log"
        # The address goes through the environment, since it may hold a password.
        environment = (
            {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1"} | child_environment() | {URI_VARIABLE: tracking_uri or ""}
        )
        with self.log.open("wb") as log:
            self.process = subprocess.Popen(
                [*python_module("harness.tracking.mirror"), str(os.getpid()), str(store.home), *sweeps],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                bufsize=0,
                cwd=None if tracking_uri else store.home,
                env=environment,
                start_new_session=True,
            )
        assert self.process.stdin
        self.requests = self.process.stdin
        os.set_blocking(self.requests.fileno(), False)
        self.update()

    def update(self) -> None:
        with contextlib.suppress(OSError):  # finish reports a mirror that has died
            self.requests.write(b"\n")

    def finish(self, timeout: float | None) -> str | None:
        """Wait for a last update. Returns what to tell the user if MLflow is left behind."""
        self.requests.close()
        try:
            failed = self.process.wait(timeout)
        except subprocess.TimeoutExpired:
            return "MLflow is not up to date yet. The same command again, or `harness ui`, completes it."
        finally:
            if self.process.poll() is None:
                kill_group(self.process.pid)
                self.process.wait()
        return f"MLflow could not be updated; see {self.log}. No result is lost." if failed else None


def is_mirrored(store: Store, sweep: Sweep, tracking_uri: str | None) -> bool:
    marker = store.sweep_folder(sweep.name) / "mirrored.json"
    if not marker.exists() or not (tracking_uri or database(store).exists()):
        return False
    return read_json(marker) == _state(store, sweep_view(store, sweep), tracking_uri)


def _state(store: Store, views: list[RunView], tracking_uri: str | None) -> str:
    return digest(tracking_uri or str(store.home), sorted(view.revision for view in views))


def _serve(parent: int, home: str, names: list[str]) -> int:
    def leave_soon() -> None:
        time.sleep(1)  # as a rule, enough for the last update to mark the sweep as killed
        os._exit(1)

    when_parent_dies(parent, leave_soon)
    store, tracking_uri = Store(home), os.environ.pop(URI_VARIABLE) or None
    from harness.tracking.logbook import Logbook

    sys.path.extend(map(str, store.module_folders()))
    lock = FileLock(store.root / "mlflow.lock")
    with lock:
        logbook = Logbook(store, tracking_uri)
    importlib.import_module("matplotlib.figure")  # now, and not when the last update is being waited for
    while True:
        last = not os.read(0, 1 << 16)
        try:
            with lock:
                for sweep in filter(None, map(store.sweep, names)):
                    views = sweep_view(store, sweep)
                    logbook.write(sweep, views)
                    write_json(store.sweep_folder(sweep.name) / "mirrored.json", _state(store, views, tracking_uri))
        except Exception:  # a server may be back by the next update
            traceback.print_exc()
            if last:
                return 1
        if last:
            return 0


if __name__ == "__main__":
    os._exit(_serve(int(sys.argv[1]), sys.argv[2], sys.argv[3:]))  # MLflow's own shutdown takes half a second
