"""A worker: it imports a learner's libraries once, never computes, and forks a killable child for each job.

Forking after OpenMP has run hangs LightGBM, which is why the worker itself must stay idle.
Requests arrive on standard input and events leave on standard output, as lines of JSON.
"""

import contextlib
import errno
import gc
import importlib
import json
import os
import selectors
import subprocess
import sys
import traceback
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any, BinaryIO, NoReturn

from harness.processes import (
    THREAD_VARIABLES,
    child_environment,
    keep_freed_memory,
    kill_group,
    python_module,
    when_parent_dies,
)

FAILED, OUT_OF_TIME, OUT_OF_MEMORY, DISK_FULL = 70, 71, 72, 73


class Lines:
    """JSON lines from a pipe, without blocking on half a line."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor, self.closed, self._rest = descriptor, False, b""

    def fileno(self) -> int:
        return self.descriptor

    def read(self) -> Iterator[Any]:
        data = os.read(self.descriptor, 1 << 16)
        self.closed = not data
        *lines, self._rest = (self._rest + data).split(b"\n")
        return map(json.loads, lines)


def start_piped(
    module: str, arguments: Sequence[str], errors: BinaryIO, variables: dict[str, str]
) -> tuple[subprocess.Popen[bytes], IO[bytes], Lines]:
    """A helper process that is told its parent, with the pipes for its requests and its events."""
    # A session of its own: Ctrl-C reaches the sweep alone, which then stops its helpers in order.
    process = subprocess.Popen(
        [*python_module(module), str(os.getpid()), *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=errors,
        bufsize=0,
        env=child_environment() | variables,
        start_new_session=True,
    )
    assert process.stdin and process.stdout
    return process, process.stdin, Lines(process.stdout.fileno())


def readable(pipes: list[Lines], timeout: float | None) -> list[Lines]:
    with selectors.DefaultSelector() as selector:  # select.select fails in a program with many open files
        for pipe in pipes:
            selector.register(pipe, selectors.EVENT_READ, pipe)
        return [key.data for key, _ in selector.select(timeout)]


def serve(parent: int, preload: list[str]) -> None:
    children: dict[int, str] = {}

    def quit_with_children() -> NoReturn:
        for child in list(children):
            kill_group(child)
        os._exit(0)

    when_parent_dies(parent, quit_with_children)
    requests, events = Lines(os.dup(0)), os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # whatever a library prints must not be taken for an event
    for module in ("harness.sweep.jobs", *preload):
        with contextlib.suppress(Exception):  # the job imports it again, and records the error
            importlib.import_module(module)
    keep_freed_memory()
    gc.freeze()  # a collection in a child would copy every page that it touched
    warnings.filterwarnings("ignore", ".*use of fork", DeprecationWarning)

    def report(**event: Any) -> None:
        os.write(events, json.dumps(event).encode() + b"\n")

    try:
        while not requests.closed:
            if readable([requests], 0.02 if children else None):
                for request in requests.read():
                    worker = os.getpid()
                    if (child := os.fork()) == 0:
                        os.close(requests.descriptor)
                        os.close(events)
                        _run(request, worker)
                    with contextlib.suppress(OSError):
                        os.setpgid(child, child)  # the child does this too; whichever is first, a kill finds the group
                    children[child] = request["job"]["name"]
                    report(job=children[child], pid=child)
            while children and (ended := os.waitpid(-1, os.WNOHANG))[0]:
                kill_group(ended[0])  # anything that the job left running
                if ended[0] in children:
                    report(job=children.pop(ended[0]), exit=os.waitstatus_to_exitcode(ended[1]))
    finally:
        quit_with_children()


def _run(request: dict[str, Any], worker: int) -> NoReturn:
    code, folder = FAILED, Path(request["folder"])
    try:
        os.setpgid(0, 0)
        when_parent_dies(worker, lambda: kill_group(os.getpid()))
        log = os.open(folder / "log.txt", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)
        os.dup2(log, 1)
        os.dup2(log, 2)
        from harness.sweep.jobs import Job, perform
        from harness.sweep.records import restore

        job = restore(Job, request["job"])
        if request["gpu"] is not None:  # CUDA reads this at its first use, and the worker has made none
            os.environ["CUDA_VISIBLE_DEVICES"] = request["gpu"]
        if job.threads > 1:
            from threadpoolctl import threadpool_limits

            os.environ.update(dict.fromkeys(THREAD_VARIABLES, str(job.threads)))
            threadpool_limits(job.threads)
        perform(job, request["seconds"], folder)
        code = 0
    except BaseException as error:
        code = _exit_code(error)
        traceback.print_exc()
        (folder / "error.txt").write_text(f"{type(error).__name__}: {error}", encoding="utf-8")
    finally:
        with contextlib.suppress(Exception):
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit(code)


def _exit_code(error: BaseException) -> int:
    from harness.learners.base import OutOfTime

    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return DISK_FULL
    if isinstance(error, MemoryError):
        return OUT_OF_MEMORY
    return OUT_OF_TIME if isinstance(error, OutOfTime) else FAILED


if __name__ == "__main__":
    serve(int(sys.argv[1]), sys.argv[2:])
