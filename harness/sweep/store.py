"""The layout of `mlruns/`. Its job folders are the only truth; MLflow is a view of them."""

import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

from filelock import AcquireReturnProxy, FileLock, Timeout

from harness.data.dataset import Dataset
from harness.errors import HarnessError, InputError, suggest
from harness.files import check_format, discard, read_json, write_json
from harness.sweep.records import (
    JobResult,
    Stack,
    Status,
    Submission,
    Sweep,
    Trial,
    job_name,
    read_record,
    status_of,
    write_record,
)

FORMAT = 1


class Store:
    def __init__(self, home: str | Path) -> None:
        self.home = Path(home).expanduser().resolve()
        if self.home.exists() and not self.home.is_dir():
            raise InputError(f"--home {home} is not a folder.")
        self.root = self.home / "mlruns"
        self.code = self.root / "code"
        self.scratch = self.root / "scratch"
        self.cache = self.root / "features"
        self._finished: dict[tuple[str, int], JobResult] = {}  # which never change
        self.simulated = self.root / "simulated"
        self.stacks = self.root / "stacks"
        self._marker = self.root / "harness.json"
        if self._marker.exists():
            check_format(read_json(self._marker)["format"], FORMAT, self._marker)

    def dataset(self, data_id: str) -> Path:
        return self.root / "datasets" / data_id

    def load_dataset(self, data_id: str, folds_id: str) -> Dataset:
        return Dataset.load(self.dataset(data_id), folds_id, data_id)

    def reading(self, key: str) -> Path:
        return self.root / "readings" / f"{key}.json"

    def features(self, key: str) -> Path:
        return self.cache / key

    def trial(self, trial_id: str) -> Path:
        return self.root / "trials" / trial_id

    def cleaned(self, trial_id: str) -> Path:
        """Marks a trial whose models were removed to free disk."""
        return self.trial(trial_id) / "cleaned"

    def job(self, trial_id: str, job: int) -> Path:
        return self.trial(trial_id) / job_name(job)

    def checkpoints(self, trial_id: str, job: int) -> Path:
        return self.trial(trial_id) / "checkpoints" / job_name(job)

    def job_results(self, trial: Trial, folds: int) -> list[JobResult | None]:
        return [self._finished.get((trial.id, job)) or self._read(trial.id, job) for job in trial.candidate.jobs(folds)]

    def _read(self, trial_id: str, job: int) -> JobResult | None:
        try:
            result = read_record(JobResult, self.root.joinpath("trials", trial_id, job_name(job), "result.json"))
        except FileNotFoundError:
            return None
        if result.status == "finished":
            self._finished[trial_id, job] = result
        return result

    def status(self, trial: Trial, folds: int) -> Status:
        return status_of(self.job_results(trial, folds))

    def forget_failures(self, trial_id: str) -> None:
        for path in list(self.trial(trial_id).glob("*/result.json")):
            if read_record(JobResult, path).status != "finished":
                discard(path.parent)

    def sweep_folder(self, name: str) -> Path:
        return self.root / "sweeps" / name

    def sweep(self, name: str) -> Sweep | None:
        path = self.sweep_folder(name) / "sweep.json"
        return read_record(Sweep, path) if path.exists() else None

    def save(self, sweep: Sweep) -> None:
        sweep.touched = time.time()
        write_record(self.sweep_folder(sweep.name) / "sweep.json", sweep)

    def sweeps(self) -> list[Sweep]:
        """The latest last."""
        found = (read_record(Sweep, path) for path in self.root.glob("sweeps/*/sweep.json"))
        return sorted(found, key=lambda sweep: sweep.touched)

    def module_folders(self) -> list[Path]:
        """Where the modules lay that the sweeps' own code may import."""
        return [self.home / sweep.experiment_folder for sweep in reversed(self.sweeps())]

    def all_stacks(self) -> list[Stack]:
        """The latest last."""
        found = (read_record(Stack, path) for path in self.stacks.glob("stack-*/stack.json"))
        return sorted(found, key=lambda stack: stack.made)

    def submissions(self) -> list[Submission]:
        """The latest last."""
        found = (read_record(Submission, path) for path in self.root.glob("submissions/submission-*.json"))
        return sorted(found, key=lambda submission: submission.made)

    def save_submission(self, submission: Submission) -> None:
        write_json(self.root / "submissions" / f"{submission.id}.json", asdict(submission))

    def report(self, sweep: str) -> Path:
        return self.sweep_folder(sweep) / "report.html"

    def select(self, names: Sequence[str]) -> list[Sweep]:
        """The sweeps with these names or beginnings of names, the latest last. With no names, the latest alone."""
        sweeps = self.sweeps()
        if not sweeps:
            raise InputError(f"There is no sweep in {self.root}. Start one with `harness run`, or give its --home.")
        known = [sweep.name for sweep in sweeps]
        chosen = set()
        for name in names or known[-1:]:
            matches = [full for full in known if name in (full, full.rpartition("-")[0])]
            matches = matches or [full for full in known if full.startswith(name)]
            if not matches:
                raise InputError(f"There is no sweep named {name!r}. {suggest(name, known)}")
            if len(matches) > 1:
                raise InputError(f"{name!r} could mean {' or '.join(matches)}. Give the whole name.")
            chosen.add(matches[0])
        return [sweep for sweep in sweeps if sweep.name in chosen]

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Hold the home's lock. The system releases it if this process is killed."""
        self.root.mkdir(parents=True, exist_ok=True)
        with self._lock():
            if not self._marker.exists():
                write_json(self._marker, {"format": FORMAT})
            try:
                shutil.rmtree(self.scratch, ignore_errors=True)
                self.scratch.mkdir(exist_ok=True)
                yield
            finally:
                shutil.rmtree(self.scratch, ignore_errors=True)

    def refuse_if_busy(self) -> None:
        """Before data is read, since that could take the memory that the other command needs."""
        if self.root.exists():
            with self._lock():
                pass

    def _lock(self) -> AcquireReturnProxy:
        try:
            return FileLock(self.root / "harness.lock").acquire(timeout=1)
        except Timeout:
            raise HarnessError(f"Another command is working in {self.root}. Wait, or use another --home.") from None

    def is_locked(self) -> bool:
        try:
            with FileLock(self.root / "harness.lock", timeout=0):
                return False
        except Timeout:
            return True
