"""Every stage, through Python and through the command line, on simulated breaths and on ten times as many.

Python's times leave out imports, and are each from a process of their own. A learner's is that of one job outside its
library, by profile.
"""

import argparse
import cProfile
import importlib
import json
import pstats
import re
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict
from functools import partial
from pathlib import Path

from measuring import cost, leaderboard

import harness
from harness.experiment.inputs import read_task
from harness.experiment.schema import ExperimentFile
from harness.sweep.identity import features_key
from harness.sweep.jobs import CHECKPOINTS, Job, perform
from harness.sweep.machine import usable_cores
from harness.sweep.store import Store
from harness.tasks.ventilator import TASK
from harness.tracking.mirror import Mirror

SETS = ["raw", *TASK.feature_sets, "signals", "slow", "auto", "recovery"]
STEPS = {"lightgbm": 30, "xgboost": 30, "flaml": 4, "mljar": 10, "extra_trees": 3, "lstm": 100}
LIBRARIES = re.compile("lightgbm|xgboost|flaml|supervised|sklearn|torch|forest_kernel")
TOP = 'task = "ventilator"\ndata = "data"\nfolds = 2\nbudget = "1h"\n'
ROLES = {"sequence": "breath_id", "time": "time_step", "target": "pressure", "id": "id"}
OWN = {"train": "data/train.csv", "test": "data/test.csv"} | ROLES
COMMANDS = {  # the function, and the options that it and its command share
    "reading own tables": ("run", OWN | {"dry_run": True}),
    "stacking": ("stack", {}),
    "leaderboard": ("leaderboard", {}),
    "export of a submission": ("export", {"submission": "out.csv"}),
    "export of out-of-fold rows": ("export", {"oof": "oof.csv"}),
    "export of a model": ("export", {"model": "model"}),
    "predict": ("predict", {"": ["model", "data/test.csv"], "out": "predicted.csv"}),
    "score": ("score", {"": ["out.csv", "data/answers.csv"]}),
    "report": ("report", {}),
    "explore": ("explore", {"": ["learners.toml"]}),
    "import": ("import_trials", {"oof": "oof.csv", "test": "out.csv"}),
    "clean": ("clean", {"dry_run": True}),
}


def experiment(folder, name, trials):
    text = "".join(f'[[trials]]\nlearner = "{one}"\nfeatures = "{on}"\nsteps = {steps}\n' for one, on, steps in trials)
    (folder / f"{name}.toml").write_text(TOP + text)
    return f"{name}.toml"


def job_of(home, action, name):
    """As the sweep there ran it."""
    sweep = (store := Store(home)).sweeps()[-1]
    trial = next(
        each for each in sweep.trials if name in (each.candidate.features.name, each.candidate.recipe.learner.name)
    )
    features, folder = trial.candidate.features, Path(tempfile.mkdtemp(dir="."))
    inputs = {"dataset": store.dataset(sweep.data_id), "code": store.code, CHECKPOINTS: folder / CHECKPOINTS}
    inputs["features"] = store.features(features_key(sweep.data_id, features))
    arguments = {"folds_id": sweep.folds_id, "features": asdict(features), "trial": asdict(trial), "fold": 0}
    arguments |= {"loss": "l1", "device": "cpu", "gpu_share": 1}
    for module in (*trial.candidate.preload, "harness.features.fusing"):
        importlib.import_module(module)
    job = Job(name, action, (), inputs, arguments, usable_cores() if features.solver else 1)
    return partial(perform, job, 3600, folder), folder


def outside_library(work):
    """The harness's own lines, and whatever they call that is neither theirs nor the library's."""
    (profile := cProfile.Profile()).runcall(work)
    package, seconds = str(Path(harness.__file__).parent), 0.0
    for (file, _, name), (_, _, own, _, callers) in pstats.Stats(profile).stats.items():
        if file.startswith(package) and "forest_kernel" not in file:
            seconds += own
        elif not LIBRARIES.search(file if file != "~" else name) and "importlib" not in file:
            seconds += sum(times[3] for caller, times in callers.items() if caller[0].startswith(package))
    return seconds


def mlflow_afresh():
    store = Store(".")
    for path in (store.root / "mlflow.db", *store.root.glob("sweeps/*/mirrored.json")):
        path.unlink(missing_ok=True)
    assert Mirror(store, [store.sweeps()[-1].name], None).finish(None) is None


def in_this_process(stage):
    kind, _, name = stage.partition(": ")
    folder, own = None, None
    importlib.import_module("harness.api")
    if kind in ("features", "learner"):
        work, folder = job_of("sets" if kind == "features" else ".", "features" if kind == "features" else "fit", name)
    elif stage in COMMANDS:
        function, options = COMMANDS[stage]
        work = partial(getattr(harness, function), *options.get("", ()), **{k: v for k, v in options.items() if k})
    else:
        work = {"reading": partial(read_task, TASK, Path("data"), ExperimentFile()), "MLflow": mlflow_afresh}[stage]
    began = time.perf_counter()
    if kind == "learner":
        own = outside_library(work)
    else:
        work()
    seconds = time.perf_counter() - began
    peak = max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    if folder:
        shutil.rmtree(folder)
    print(json.dumps([own or seconds, peak * (1 if sys.platform == "darwin" else 1024), own and own / seconds]))


def through_python(folder, stage):
    done = subprocess.run([sys.executable, __file__, "--stage", stage], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def through_command(folder, function, options):
    words = [
        [f"--{key.replace('_', '-')}", *([] if value is True else [value])] if key else value
        for key, value in options.items()
    ]
    return cost(folder, function.partition("_")[0], *(word for each in words for word in each))


def measured(folder, breaths):
    """Each stage, its seconds, memory and share of a job in Python, and its seconds and memory as a command."""
    cost(folder, "simulate", "ventilator", "--train", breaths, "--test", breaths * 2 // 3, "--out", "data")
    learners = experiment(folder, "learners", [(name, "notebook", steps) for name, steps in STEPS.items()])
    yield "reading", through_python(folder, "reading"), cost(folder, "run", learners, "--dry-run")
    for name in SETS:
        command = cost(folder, "run", experiment(folder, "set", [("constant", name, 1)]), "--home", "sets")
        yield f"features: {name}", through_python(folder, f"features: {name}"), command
    cost(folder, "run", learners)
    entries = {entry["learner"]: entry for entry in leaderboard(folder)}
    for name in STEPS:
        job = entries[name]["seconds"] / entries[name]["folds"], entries[name]["peak_memory"]
        yield f"learner: {name}", through_python(folder, f"learner: {name}"), job
    yield "MLflow", through_python(folder, "MLflow"), None
    for stage, command in COMMANDS.items():
        yield stage, through_python(folder, stage), through_command(folder, *command)


def cells(small, large):
    if small is None:
        return "| | "
    share = f" ({large[2]:.0%} of the job)" if len(large) > 2 and large[2] else ""
    return f"| {small[0]:.2f} → {large[0]:.2f} s{share} | {small[1] / 1e9:.2f} → {large[1] / 1e9:.2f} GB "


def main(breaths):
    tables = []
    for count in (breaths, 10 * breaths):
        with tempfile.TemporaryDirectory() as temporary:
            tables.append({})
            for stage, *costs in measured(Path(temporary), count):
                print(count, stage, costs, file=sys.stderr)
                tables[-1][stage] = costs
    print("| Stage | Python | Its memory | Command | Its memory | Growth in time, memory |\n| --- |" + " ---: |" * 5)
    for stage in tables[0]:
        ways = list(zip(tables[0][stage], tables[1][stage], strict=True))
        counted = ways[:1] if stage.startswith("learner") else ways  # a whole job is mostly the library's fitting
        growth = (max(large[n] / small[n] for small, large in counted if small) for n in (0, 1))
        print(f"| {stage} {''.join(cells(*way) for way in ways)}| {', '.join(f'{each:.1f}' for each in growth)} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--breaths", type=int, default=4100, help="training breaths of the small input")
    parser.add_argument("--stage", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    in_this_process(arguments.stage) if arguments.stage else main(arguments.breaths)
