"""The MLflow UI on a home, on loopback."""

import os
import signal
import socket
import subprocess
import sys

from harness.errors import HarnessError, InputError
from harness.processes import child_environment, kill_group, python_module, when_parent_dies
from harness.sweep.progress import Progress
from harness.sweep.store import Store
from harness.tracking import database
from harness.tracking.mirror import URI_VARIABLE, Mirror, is_mirrored

HOST = "127.0.0.1"
START = "#/experiments?workflowType=machine_learning"  # it would open on its pages for language models


def serve(store: Store, port: int, progress: Progress) -> None:
    store.select(())
    try:
        socket.create_server((HOST, port)).close()
    except (OSError, OverflowError) as error:
        raise InputError(f"Cannot listen on port {port} ({error}). Choose another with --port.") from error
    if behind := [sweep.name for sweep in store.sweeps() if not is_mirrored(store, sweep, None)]:
        progress.say("Bringing MLflow up to date.")
        if warning := Mirror(store, behind, None).finish(None):
            if not database.database(store).exists():
                raise HarnessError(warning)
            progress.say(warning)
    database.relocate(store)

    environment = child_environment() | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    environment.pop(URI_VARIABLE, None)
    progress.say(f"MLflow is starting at http://{HOST}:{port}/{START} (Ctrl-C stops it).")
    command = [*python_module("harness.tracking.ui"), str(os.getpid()), str(port), database.artifact_root(store)]
    server = subprocess.Popen(command, cwd=store.home, env=environment, start_new_session=True)
    try:
        if server.wait():
            raise HarnessError("The MLflow server stopped; its message is above.")
    finally:
        kill_group(server.pid)
        server.wait()


def _supervise(parent: int, port: str, artifacts: str) -> int:
    """Run the server as a process group that ends with the command, even if that is killed."""
    when_parent_dies(parent, lambda: os.killpg(0, signal.SIGKILL))
    options = {
        "--backend-store-uri": database.URI,
        "--default-artifact-root": artifacts,
        "--app-name": "harness",
        "--host": HOST,
        "--port": port,
    }
    arguments = [word for option in options.items() for word in option]
    return subprocess.call([*python_module("mlflow"), "server", *arguments, "--workers", "1", "--no-serve-artifacts"])


if __name__ == "__main__":
    sys.exit(_supervise(int(sys.argv[1]), sys.argv[2], sys.argv[3]))
