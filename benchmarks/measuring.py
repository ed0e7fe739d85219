"""Running a whole command, and measuring it from outside."""

import json
import os
import subprocess
import sys
import time

import psutil

from harness.processes import OFFLINE
from harness.sweep.machine import MemoryGauge

HARNESS = [sys.executable, "-P", "-m", "harness"]


def measure(command, folder):
    """The exit code, seconds and peak memory of all of a command's processes."""
    with (folder / "log.txt").open("w") as log:
        began = time.monotonic()
        process = psutil.Popen(
            command, cwd=folder, stdout=log, stderr=log, env=os.environ | OFFLINE | {"MLFLOW_TRACKING_URI": ""}
        )
        gauge = MemoryGauge(process.pid)
        while process.poll() is None:
            gauge.update(float("inf"))
            time.sleep(0.02 if time.monotonic() - began < 20 else 0.2)
    return process.returncode, time.monotonic() - began, gauge.peak


def cost(folder, *arguments):
    """The seconds and peak memory of a harness command that must succeed."""
    code, seconds, memory = measure([*HARNESS, *map(str, arguments)], folder)
    if code:
        sys.exit((folder / "log.txt").read_text()[-3000:])
    return seconds, memory


def run(folder, *arguments):
    seconds, memory = cost(folder, *arguments)
    print(f"harness {arguments[0]}: {seconds:.0f} s, {memory / 1e9:.1f} GB", flush=True)


def leaderboard(folder):
    listing = subprocess.run([*HARNESS, "leaderboard", "--json"], cwd=folder, capture_output=True, check=True)
    return json.loads(listing.stdout)


def show_trials(folder):
    for entry in leaderboard(folder):
        score = "" if entry["score"] is None else f"{entry['score']:.4f}"
        cells = entry["learner"], entry["features"], entry["status"], entry["folds"], score, f"{entry['seconds']:.0f}"
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)
