"""What this machine has to give, and what a process tree takes of it."""

import contextlib
import os
import shutil
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


@dataclass(frozen=True)
class Machine:
    name: str
    cores: int
    memory: float
    gpus: tuple[str, ...] = ()  # as CUDA_VISIBLE_DEVICES names them

    @classmethod
    def here(cls, most_cores: int | None = None) -> "Machine":
        return cls("this machine", min(most_cores or usable_cores(), usable_cores()), usable_memory(), visible_gpus())


def visible_gpus() -> tuple[str, ...]:
    """Without PyTorch, which takes seconds to import."""
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    if listed is None and shutil.which("nvidia-smi"):
        with contextlib.suppress(subprocess.SubprocessError):
            query = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
            listed = subprocess.run(query, capture_output=True, text=True, check=True, timeout=10).stdout
    return tuple(name for name in (listed or "").replace(",", " ").split() if not name.startswith("-"))


def usable_cores() -> int:
    import joblib  # knows of affinity masks and containers' quotas

    return int(joblib.cpu_count())


def usable_memory() -> int:
    available = psutil.virtual_memory().available
    with contextlib.suppress(OSError, ValueError):
        available = min(available, int(_CONTAINER_LIMIT.read_text()) - psutil.Process().memory_info().rss)
    return int(0.85 * available)


class MemoryGauge:
    """The summed PSS of a process and its descendants (RSS, where the system has no PSS)."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self.tree: list[psutil.Process] = []
        self.current = self.peak = 0
        self._measured_at, self._rss_then = 0.0, 0

    def update(self, limit: float) -> None:
        # PSS takes milliseconds to read and RSS does not, so PSS is read when RSS says that it may matter.
        rss = sum(_size(process, exact=False) for process in self.tree)
        growth, waited = rss - self._rss_then, time.monotonic() - self._measured_at
        if waited < 1 and growth < 0.2 * self._rss_then and self.current + growth <= limit:
            return
        with contextlib.suppress(psutil.Error):
            root = psutil.Process(self.pid)
            self.tree = [root, *root.children(recursive=True)]
        self._measured_at, self._rss_then = time.monotonic(), rss
        self.current = sum(_size(process, exact=True) for process in self.tree)
        self.peak = max(self.peak, self.current)


def _size(process: psutil.Process, *, exact: bool) -> int:
    try:
        return int(process.memory_full_info().pss if exact and psutil.LINUX else process.memory_info().rss)
    except psutil.Error:
        return 0
