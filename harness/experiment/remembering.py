"""Large files are read once: a later command finds their sequences in the home, by the files' content."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from harness.data.roles import Roles
from harness.data.sources import Source, is_frame, source_files
from harness.data.task import Task
from harness.experiment.inputs import Inputs
from harness.experiment.loading import Experiment
from harness.files import digest, file_digest, files_under
from harness.plugins import source_version
from harness.sweep.records import read_record, write_record
from harness.sweep.store import Store

LEAST_BYTES = 20_000_000  # smaller files are read faster than they would be looked up
_READING_CODE = ("data/*.py", "events/*.py", "experiment/*.py", "tasks/**/*.py")
_NOT_READ_BY = {"budget", "seed", "cores", "memory", "cache", "ray", "device", "trials", "features", "ablate", "drop"}


@dataclass(frozen=True)
class Remembered:
    data_id: str
    folds_id: str
    files: list[Path]
    metric: str
    warnings: list[str]
    leaks: list[str]
    roles: Roles | None
    has_answers: bool
    test_left_out: str


def task_key(experiment: Experiment, task: Task, folder: Path) -> str | None:
    """A user's own task may read files that it does not name."""
    assert experiment.task
    if experiment.task.version:
        return None
    named = [path for path in vars(task.files(folder)).values() if path]
    files = [file for path in named for file in (files_under(path) if path.is_dir() else [path])]
    return _key(experiment, files, task.adapted(folder).class_weights)


def tables_key(experiment: Experiment) -> str | None:
    sources: list[Source] = [each for each in (experiment.train, experiment.test) if each is not None]
    if experiment.file.streams or experiment.file.events or any(map(is_frame, sources)):
        return None
    files = [source_files(each) for each in sources]
    return _key(experiment, [file for each in files for file in each], [len(each) for each in files])


def _key(experiment: Experiment, files: list[Path], details: object) -> str | None:
    if sum(file.stat().st_size for file in files) < LEAST_BYTES:
        return None
    with ThreadPoolExecutor(4) as threads:
        contents = list(zip(map(str, files), threads.map(file_digest, files), strict=True))
    options, metric = experiment.file.model_dump_json(exclude=_NOT_READ_BY), experiment.metric
    return digest(contents, options, metric and asdict(metric), details, source_version(*_READING_CODE))


def recall(store: Store, key: str | None, task: Task | None, test: Source | None) -> Inputs | None:
    if key is None or not store.reading(key).exists():
        return None
    known = read_record(Remembered, store.reading(key))
    if not store.dataset(known.data_id).exists():
        return None
    problem = (dataset := store.load_dataset(known.data_id, known.folds_id)).problem
    task = task or Task("own", problem.columns, known.metric, problem.target_kind, class_weights=problem.class_weights)
    answers = test if known.has_answers else None
    return Inputs(task, dataset, known.files, known.warnings, answers, known.roles, known.test_left_out, known.leaks)


def stored(store: Store, inputs: Inputs) -> Inputs:
    """The same, mapped from the home and no longer held in memory."""
    dataset = inputs.dataset
    dataset.save(store.dataset(dataset.data_id))
    if inputs.key:
        found = inputs.task.metric, inputs.warnings, inputs.leaks, inputs.roles, inputs.answers is not None
        known = Remembered(dataset.data_id, dataset.folds_id, inputs.files, *found, inputs.test_left_out)
        write_record(store.reading(inputs.key), known)
    return replace(inputs, dataset=store.load_dataset(dataset.data_id, dataset.folds_id), known_leaks=inputs.leaks)
