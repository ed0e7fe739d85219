"""Starting helper processes that stay quiet, keep to one thread and never outlive their parent."""

import contextlib
import os
import signal
import sys
import threading
import time
from collections.abc import Callable

THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")

# Read when the libraries are imported, and FLAML imports both MLflow and Ray.
OFFLINE = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_DISABLE_AGENT_HINT": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",  # else its server fetches a price list from GitHub
    "DO_NOT_TRACK": "true",
    "RAY_USAGE_STATS_ENABLED": "0",
}


def python_module(name: str) -> list[str]:
    # -P keeps the working folder off the path, where a user's `numpy.py` would shadow the library.
    return [sys.executable, "-P", "-m", name]


def child_environment() -> dict[str, str]:
    path = os.pathsep.join(os.path.abspath(entry) for entry in sys.path)  # noqa: PTH100
    threads = dict.fromkeys(THREAD_VARIABLES, "1")
    return {**os.environ, **OFFLINE, **threads, "PYTHONPATH": path, "MPLBACKEND": "Agg"}


def keep_freed_memory() -> None:
    """Else glibc hands the arrays of each chunk or batch back to the system, and faults them in again for the next.

    It keeps blocks up to the size of the largest that it has seen freed.
    """
    bytes(31 << 20)


def kill_group(leader: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)


def when_parent_dies(parent: int, action: Callable[[], None]) -> None:
    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        action()

    threading.Thread(target=watch, daemon=True).start()
