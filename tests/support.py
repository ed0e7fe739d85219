import contextlib
import os
import re
import socket
import subprocess
import sys
import time
import urllib.request
import uuid
from pathlib import Path

import numpy as np
import psutil

import harness
from harness.data.sequences import Sequences
from harness.experiment.candidates import Menu
from harness.experiment.inputs import read_task
from harness.experiment.loading import load_experiment
from harness.experiment.schema import ExperimentFile
from harness.tasks.ventilator import TASK

COMMAND = [sys.executable, "-P", "-m", "harness"]
DOCS = Path(__file__).parents[1] / "docs"


def example(page, language):
    return re.search(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)[1]


def experiment(*trials, name="mine", top='task = "ventilator"\nfolds = 3\nbudget = "120s"'):
    path = Path(f"{name}.toml")
    path.write_text(top + "".join(f"\n[[trials]]\n{trial}\n" for trial in trials))
    return path


def trees(steps=20, features="physical", learner="lightgbm"):
    return f'learner = "{learner}"\nfeatures = "{features}"\nsteps = {steps}'


def cli(*arguments, expect=0, **options):
    done = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=240, **options)
    assert done.returncode == expect, done.stderr
    assert "Traceback" not in done.stderr
    return done


def by_learner(**options):
    return {entry.learner: entry for entry in harness.leaderboard(quiet=True, **options)}


def job_files(home):
    """When each finished job was written, to show that none is trained again."""
    paths = Path(home).glob("mlruns/trials/*/fold-*/held_out.npy")
    return {path.relative_to(home): path.stat().st_mtime_ns for path in paths}


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.05)
    return value


class Started:
    """A command in the background, whose descendants can be found even once they are orphans."""

    def __init__(self, *command, **options):
        self.mark = uuid.uuid4().hex
        environment = os.environ | {"STARTED_BY_TEST": self.mark} | options.pop("env", {})
        self.process = subprocess.Popen(list(map(str, command)), env=environment, **options)

    def survivors(self):
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process.environ().get("STARTED_BY_TEST") == self.mark and process.status() != "zombie":
                    found.append(process)
        return found

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for process in self.survivors():
            with contextlib.suppress(psutil.Error):
                process.kill()
        self.process.wait()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def fetch(port, path):
    """The body of a page on loopback, or None while nothing answers."""
    with contextlib.suppress(OSError):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        return opener.open(f"http://127.0.0.1:{port}{path}", timeout=20).read()


def sequences(lengths, **inputs):
    rows = sum(lengths)
    return Sequences.unnamed(inputs, np.cumsum([0, *lengths]), np.ones(rows, dtype=bool), np.empty((rows, 0)))


def candidates(path, task=TASK):
    """Those that an experiment on that task lists."""
    return Menu(load_experiment(path, {}), task, {}).listed()


def breath_dataset(folder, folds=3, seed=0):
    return read_task(TASK, folder, ExperimentFile(folds=folds, fold_seed=seed)).dataset
