import contextlib
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from support import COMMAND, Started, experiment, job_files, trees, wait_for

import harness

UNSHARE = ["unshare", "--map-root-user", "--net", "--mount"]
NET = 'learner = "lstm"\nfeatures = "physical"\nsteps = 5'
LOOPBACK = {"0100007F", "0000000000000000FFFF00000100007F", "00000000000000000000000001000000"}


@contextlib.contextmanager
def namespace(*arguments):
    """The prefix of a command that runs inside it, its holder, and what that printed."""
    if not all(map(shutil.which, ("unshare", "nsenter", "ip"))) or subprocess.run([*UNSHARE, "true"]).returncode:
        pytest.skip("Ray is only started in a network namespace, which needs unshare, nsenter and ip")
    script, pipes = Path(__file__).with_name("ray_cluster.py"), dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    with (
        Started(*UNSHARE, sys.executable, script, *arguments, text=True, **pipes) as started,
        started.process as holder,
    ):
        inside = ["nsenter", "--target", holder.pid, "--user", "--net", "--preserve-credentials"]
        yield inside, holder, json.loads(holder.stdout.readline())


def listening(pid):
    rows = [
        line.split() for name in ("tcp", "tcp6") for line in Path(f"/proc/{pid}/net/{name}").read_text().splitlines()
    ]
    return {row[1].partition(":")[0] for row in rows if row[3] == "0A"}


def attempts_to_leave(pid):
    """With only loopback, every packet for another host is counted as having no route."""
    names, counts = (line.split() for line in Path(f"/proc/{pid}/net/snmp").read_text().splitlines()[:2])
    return int(counts[names.index("OutNoRoutes")])


def results(home):
    paths = Path(home).glob("mlruns/trials/*/fold-*/result.json")
    return {f"{path.parents[1].name} {path.parent.name}": json.loads(path.read_text()) for path in paths}


def test_a_cluster_that_we_start_stays_on_loopback_enforces_limits_and_ends_with_the_sweep(home, breaths):
    hangs = 'learner = "mine:Hangs"\nseconds = "3s"'
    path = experiment('learner = "constant"', hangs, 'learner = "mine:EatsMemory"')
    arguments = "run", path, "--data", breaths, "--ray", "local", "--memory", "400MB", "--submission", "out.csv"
    with namespace() as (inside, holder, _), Started(*inside, *COMMAND, *arguments) as sweep:
        wait_for(lambda: list(home.glob("hanging-*")))
        assert (addresses := listening(holder.pid))
        assert addresses <= LOOPBACK
        assert sweep.process.wait(120) == 0
        wait_for(lambda: not sweep.survivors(), 10)
        assert attempts_to_leave(holder.pid) == 0
    statuses = {entry.learner: entry.status for entry in harness.leaderboard(quiet=True)}
    assert statuses == {
        "stack": "finished",
        "constant": "finished",
        "mine:Hangs": "timed_out",
        "mine:EatsMemory": "out_of_memory",
    }
    assert Path("out.csv").exists()


@pytest.mark.usefixtures("without_mlflow")
def test_two_nodes_predict_what_local_workers_do_and_a_late_one_helps_and_a_killed_one_loses_only_its_running_job(
    home, breaths
):
    path = experiment(trees(), NET, 'learner = "mine:WaitsOnGpuNode"\nsteps = 1')
    arguments = "run", path, "--data", breaths, "--submission", "out.csv"
    with tempfile.TemporaryDirectory(dir="/tmp") as private, namespace(home, private) as (inside, holder, cluster):
        (hold := Path(private) / "hold").touch()
        arguments += "--ray", cluster["address"], "--budget", "10m"
        with Started(*inside, *COMMAND, *arguments, env=cluster["environment"]) as sweep:
            wait_for(lambda: list(Path(private).glob("hanging-*")) and len(job_files(home)) == 6)
            wait_for(lambda: list(home.glob("mlruns/trials/*/checkpoints/fold-0/state")))
            before, copies = job_files(home), list(Path(private).glob("harness-node-*/contents/*"))
            matrix = next(home.glob("mlruns/features/*/matrix.npy")).read_bytes()
            assert sum(copy.read_bytes() == matrix for copy in copies) == 2  # once on each node
            hold.unlink()
            print("add", file=holder.stdin, flush=True)
            wait_for(lambda: len(job_files(home)) == 8)  # by the new node, since the only other with a GPU hangs
            print("kill", file=holder.stdin, flush=True)
            assert sweep.process.wait(120) == 0
        assert attempts_to_leave(holder.pid) == 0

    assert before.items() < job_files(home).items()
    jobs, second = results(home), cluster["second"][:6]
    assert [job["status"] for job in jobs.values()] == ["finished"] * 9
    assert all(job["machine"].endswith(second) for name, job in jobs.items() if name.startswith("lstm"))
    assert not any(job["machine"].endswith(second) for name, job in jobs.items() if name.startswith("Waits"))
    assert "resumed" in next(home.glob("mlruns/trials/Waits*/fold-0/log.txt")).read_text()

    harness.run(path, data=breaths, submission="local.csv", home="local", device="cpu", quiet=True)
    assert job_files("local").keys() == job_files(home).keys()
    for file in job_files(home):
        for name in ("held_out.npy", "test.npy"):
            np.testing.assert_array_equal(*(np.load(each / file.with_name(name)) for each in (home, home / "local")))
    assert Path("local.csv").read_bytes() == Path("out.csv").read_bytes()


def test_an_address_at_which_nothing_answers_is_a_clear_error(home, breaths):
    arguments = "run", experiment(trees()), "--data", breaths, "--ray", "127.0.0.1:9", "--budget", "5"
    with namespace() as (inside, *_):
        done = subprocess.run(list(map(str, (*inside, *COMMAND, *arguments))), capture_output=True, text=True)
    assert done.returncode == 2
    assert json.loads(next(home.glob("mlruns/sweeps/*/sweep.json")).read_text())["spent"] == 0
    assert "--ray 127.0.0.1:9: no node can take jobs" in done.stderr
