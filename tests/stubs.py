"""A user's module, with learners that misbehave. Tests copy it into their home as mine.py."""

import errno
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from harness.data.schema import Columns
from harness.data.task import Task
from harness.learners.base import Appetite
from harness.learners.constant import Constant
from harness.metrics import Metric


class Hangs(Constant):
    def fit(self, train, allowance, output):
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
        Path(f"hanging-{child.pid}").touch()
        time.sleep(600)


class HangsInPredict(Constant):
    def predict(self, data, model):
        time.sleep(600)


class Raises(Constant):
    def fit(self, train, allowance, output):
        raise RuntimeError("the gradient is on fire")


class Segfaults(Constant):
    def fit(self, train, allowance, output):
        signal.signal(signal.SIGSEGV, signal.SIG_DFL)
        os.kill(os.getpid(), signal.SIGSEGV)


class Vanishes(Constant):
    def fit(self, train, allowance, output):
        os._exit(0)


class EatsMemory(Constant):
    def fit(self, train, allowance, output):
        hoard = []
        for _ in range(60):
            hoard.append(np.ones(25_000_000, dtype=np.uint8))
            time.sleep(0.02)
        super().fit(train, allowance, output)


class PredictsNan(Constant):
    def predict(self, data, model):
        return super().predict(data, model) * np.nan


class FillsDisk(Constant):
    def fit(self, train, allowance, output):
        super().fit(train, allowance, output)
        if Path("disk-is-full").exists():
            raise OSError(errno.ENOSPC, "No space left on device")


class WaitsAtLastFold(Constant):
    """Finishes two folds, and waits in the third for as long as a file named `hold` exists."""

    def fit(self, train, allowance, output):
        if self.setup.seed % 101 == 2 and Path("hold").exists():
            Hangs.fit(self, train, allowance, output)
        super().fit(train, allowance, output)


class WaitsOnGpuNode(Constant):
    """Leaves a checkpoint, and hangs if a file named `hold` lies in the temporary folder."""

    appetite = Appetite(gpu=True)

    def fit(self, train, allowance, output):
        print("resumed" if output.checkpoints.load() else "new", f"on GPU {os.environ.get('CUDA_VISIBLE_DEVICES')}")
        output.checkpoints.save(b"half done")
        if (Path(tempfile.gettempdir()) / "hold").exists():
            os.chdir(tempfile.gettempdir())
            Hangs.fit(self, train, allowance, output)
        super().fit(train, allowance, output)


class Spy(Constant):
    """Writes down what it was given."""

    @dataclass(frozen=True)
    class Settings:
        note: int = 0

    def fit(self, train, allowance, output):
        np.savez(output.artifacts / "seen.npz", target=train.target, groups=train.groups, threads=self.setup.threads)
        super().fit(train, allowance, output)

    def predict(self, data, model):
        assert data.target.size == 0
        return super().predict(data, model)


class OutgrowsItsPrediction(Spy):
    def fit(self, train, allowance, output):
        if len(train) > 50:
            raise MemoryError
        super().fit(train, allowance, output)


class UsesItsTime(Constant):
    @staticmethod
    def least_seconds(rows):
        return 3.0

    def fit(self, train, allowance, output):
        time.sleep(max(allowance.left() - 0.3, 0))
        super().fit(train, allowance, output)


class FailsInLastFold(UsesItsTime):
    def fit(self, train, allowance, output):
        assert self.setup.seed % 101 != 2
        super().fit(train, allowance, output)

    def predict(self, data, model):
        return 6 + 18 * data.features(data.scored)[:, 2:3]  # pressure rises with time


class NeedsLongAndRaises(Raises):
    @staticmethod
    def least_seconds(rows):
        return 20.0


def hanging_features(chunk):
    time.sleep(600)


def slow_while_held(chunk):
    return hanging_features(chunk) if Path("hold").exists() else doubled(chunk)


class Zero(Constant):
    def predict(self, data, model):
        return 0 * super().predict(data, model)


def doubled(chunk):
    return {"doubled": 2 * chunk.inputs["u_in"]}


HITS = Metric("hits@1", "l1", lambda truth, guess: float((abs(truth - guess) < 1).mean()), greater_is_better=True)

CORRELATION = Metric(
    "correlation", "l2", lambda truth, guess: statistics.correlation(truth[:, 0], guess[:, 0]), greater_is_better=True
)

MOTOR = Task("motor", Columns("row", "run", "t", ("x",), ("speed", "heat"), group="unit"))
POSTURE = Task(
    "posture", Columns("row", "run", "t", ("x",), ("sit", "stand")), metric="brier", target_kind="probabilities"
)
