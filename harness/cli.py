"""The `harness` command. It imports the rest only when a command runs, so that help comes at once."""

import dataclasses
import inspect
import json
import signal
import sys
import warnings
from pathlib import Path
from time import monotonic, process_time
from typing import Annotated, Any

import typer

import harness
from harness import display

app = typer.Typer(
    help="AutoML experiments on sensor time series, under a hard time budget.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _column(help: str) -> Any:
    return typer.Option(metavar="COL", help=help)


HOME_HELP = "The folder that holds mlruns/.  [default: the current one]"
Home = Annotated[Path | None, typer.Option(metavar="DIR", help=HOME_HELP)]
Sweeps = Annotated[
    list[str] | None, typer.Option("--sweep", metavar="NAME", help="A sweep other than the latest. Repeats.")
]
TrackingUri = Annotated[
    str | None, typer.Option(metavar="URI", help="An MLflow server to log to.  [default: $MLFLOW_TRACKING_URI]")
]
Submission = Annotated[Path | None, typer.Option(metavar="FILE", help="Write the test predictions here.")]
SOURCE_HELP = "a file, a folder or a quoted pattern. Repeats."
Test = Annotated[list[str] | None, typer.Option(metavar="FILE", help=f"The data to predict: {SOURCE_HELP}")]
SequenceColumns = Annotated[list[str] | None, _column("Names each recording. Repeats.  [default: each file is one]")]
TimeColumn = Annotated[str | None, _column("Orders the rows: numbers or timestamps.")]
Targets = Annotated[list[str] | None, _column("What to predict at each step. Repeats.")]
TaskKind = Annotated[
    str | None, typer.Option(metavar="KIND", help="regression, classification or probabilities.  [default: inferred]")
]
Missing = Annotated[list[str] | None, typer.Option(metavar="TEXT", help="Also means a missing value. Repeats.")]
KeepOrder = Annotated[bool, typer.Option("--keep-order", help="Rows that share a time stay in the file's order.")]
Page = Annotated[Path, typer.Option(metavar="FILE.html", help="Write the page here.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


@app.callback()
def options(context: typer.Context, home: Home = None) -> None:
    context.obj["home"] = home or Path()


@app.command(context_settings={"allow_extra_args": True})
def run(
    context: typer.Context,
    experiment: Annotated[
        str | None, typer.Argument(help="A TOML file, or a bundled name such as demo or ventilator.")
    ] = None,
    train: Annotated[list[str] | None, typer.Option(metavar="FILE", help=f"Your own data: {SOURCE_HELP}")] = None,
    test: Test = None,
    sequence: SequenceColumns = None,
    time: TimeColumn = None,
    target: Targets = None,
    id: Annotated[str | None, _column("Names each row in the predictions.")] = None,
    group: Annotated[str | None, _column("Kept within one fold, and no feature; or none.  [default: inferred]")] = None,
    ignore: Annotated[list[str] | None, _column("No input. Repeats.")] = None,
    signal: Annotated[list[str] | None, _column("An input that varies within a sequence. Repeats.")] = None,
    constant: Annotated[list[str] | None, _column("An input that does not. Repeats.")] = None,
    category: Annotated[list[str] | None, _column("An input whose values are labels. Repeats.")] = None,
    weight: Annotated[str | None, _column("How much each row counts.")] = None,
    scored: Annotated[str | None, _column("1 where a row counts, 0 where it is only an input.")] = None,
    unscored: Annotated[str | None, _column("The same the other way round.")] = None,
    clock: Annotated[str | None, _column("Timestamps, which give the time of day.")] = None,
    missing: Missing = None,
    keep_order: KeepOrder = False,
    known_start: Annotated[
        int | None, typer.Option(metavar="K", help="The first K targets of a sequence are inputs.")
    ] = None,
    task: TaskKind = None,
    metric: Annotated[
        str | None, typer.Option(metavar="NAME", help="rmse, mae, logloss, accuracy, f1, brier or module:object.")
    ] = None,
    causal: Annotated[bool, typer.Option("--causal", help="Let no prediction see later rows.")] = False,
    data: Annotated[Path | None, typer.Option(metavar="DIR", help="The folder with a bundled task's files.")] = None,
    budget: Annotated[str | None, typer.Option(metavar="TIME", help="Wall clock in all: 300s, 5m, 2h.")] = None,
    submission: Submission = None,
    seed: Annotated[int | None, typer.Option(help="The learners' seed. Folds do not depend on it.")] = None,
    folds: Annotated[str | None, typer.Option(metavar="N|COLUMN", help="A count, or columns such as R,C.")] = None,
    split: Annotated[
        str | None, typer.Option(metavar="HOW", help="auto, sequences, blocks, forward or nights.")
    ] = None,
    gap: Annotated[int | None, typer.Option(metavar="STEPS", help="Unlabelled, around held-out times.")] = None,
    cores: Annotated[int | None, typer.Option(help="Use at most so many.  [default: all]")] = None,
    memory: Annotated[str | None, typer.Option(metavar="SIZE", help="The cap for each job: 500MB, 4GB.")] = None,
    cache: Annotated[str | None, typer.Option(metavar="SIZE", help="For stored features.  [default: 10GB]")] = None,
    ray: Annotated[str | None, typer.Option(metavar="ADDRESS|local", help="Run the jobs on a Ray cluster.")] = None,
    device: Annotated[str | None, typer.Option(metavar="auto|cpu|cuda", help="Where nets train.")] = None,
    sample: Annotated[int | None, typer.Option(metavar="N", help="Train on at most so many sequences.")] = None,
    ablate: Annotated[
        str | None, typer.Option(metavar="LEARNER", help="Drop one group of this trial's features at a time.")
    ] = None,
    drop: Annotated[list[str] | None, typer.Option(metavar="PATTERN", help="A group to ablate. Repeats.")] = None,
    tracking_uri: TrackingUri = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print roles, folds and planned trials.")] = False,
    home: Home = None,
) -> None:
    """Sweep, stack, and write the submission. The same command resumes."""
    started = context.obj["started"]
    if result := harness.run(**_given(context), home=home or context.obj["home"], started=started):
        print(display.run_summary(result, monotonic() - started))


def explore(context: typer.Context, out: Page = Path("explore.html"), home: Home = None, **_: Any) -> None:
    """Write a page about the data, with nothing trained."""
    print(f"Wrote {harness.explore(**_given(context), home=home or context.obj['home'])}. Open it in a browser.")


# It names its data with the options of `run`.
_OF_SWEEPS = (
    "budget",
    "submission",
    "seed",
    "cores",
    "memory",
    "cache",
    "ray",
    "device",
    "ablate",
    "drop",
    "tracking_uri",
    "dry_run",
)
_options = {**inspect.signature(run).parameters, "out": inspect.signature(explore).parameters["out"]}
explore.__signature__ = inspect.Signature([_options[name] for name in _options if name not in _OF_SWEEPS])  # type: ignore[attr-defined]
explore.__annotations__ |= run.__annotations__
app.command(context_settings={"allow_extra_args": True})(explore)


@app.command()
def report(
    context: typer.Context,
    out: Page = Path("report.html"),
    sweeps: Sweeps = None,
    tracking_uri: TrackingUri = None,
    home: Home = None,
) -> None:
    """Write a page about what the sweep found."""
    page = harness.report(out=out, sweeps=sweeps or (), tracking_uri=tracking_uri, home=home or context.obj["home"])
    print(f"Wrote {page}. Open it in a browser.")


@app.command()
def attach(
    context: typer.Context,
    submission: Annotated[str, typer.Argument(help="The file as it was written, or its id in the report.")],
    public: Annotated[float, typer.Option(metavar="SCORE", help="What a leaderboard gave it.")],
    tracking_uri: TrackingUri = None,
    home: Home = None,
) -> None:
    """Record a submission's public score, which the report plots against cross-validation."""
    made = harness.attach(submission, public=public, tracking_uri=tracking_uri, home=home or context.obj["home"])
    print(f"{made.id} of {made.winner}: cross-validated {made.score:#.4g}, public {public:g}.")


@app.command()
def init(
    context: typer.Context,
    train: Annotated[list[str], typer.Argument(metavar="FILE", help=f"Your training data: {SOURCE_HELP}")],
    test: Test = None,
    out: Annotated[Path, typer.Option(metavar="FILE", help="Write the experiment here.")] = Path("experiment.toml"),
    sequence: SequenceColumns = None,
    time: TimeColumn = None,
    target: Targets = None,
    task: TaskKind = None,
    missing: Missing = None,
    keep_order: KeepOrder = False,
    home: Annotated[Path | None, typer.Option(hidden=True)] = None,
) -> None:
    """Write a commented experiment file, with the roles proposed for the columns."""
    path = harness.init(**_given(context))
    print(f"{path.read_text(encoding='utf-8')}\nWrote {path}. Check it, then: harness run {path}")


def _given(context: typer.Context) -> dict[str, Any]:
    """An option that is left out must not override an experiment file."""
    if context.args:
        raise harness.InputError(f"Unexpected argument {context.args[0]!r}. If it comes from a pattern, quote that.")
    given = {name: value for name, value in context.params.items() if name != "home" and value is not False}
    return {name: value for name, value in given.items() if value not in (None, (), [])}


@app.command()
def leaderboard(context: typer.Context, as_json: AsJson = False, sweeps: Sweeps = None, home: Home = None) -> None:
    """List the trials and the stack, best first."""
    entries = harness.leaderboard(sweeps=sweeps or (), home=home or context.obj["home"])
    print(json.dumps(list(map(dataclasses.asdict, entries)), indent=1) if as_json else display.leaderboard(entries))


@app.command()
def stack(
    context: typer.Context,
    include: Annotated[list[str] | None, typer.Option(metavar="TRIAL", help="Use only these. Repeats.")] = None,
    exclude: Annotated[list[str] | None, typer.Option(metavar="TRIAL", help="Leave these out. Repeats.")] = None,
    sweeps: Sweeps = None,
    tracking_uri: TrackingUri = None,
    home: Home = None,
) -> None:
    """Stack again from stored predictions, training no base model."""
    made = harness.stack(
        include=include or (),
        exclude=exclude or (),
        sweeps=sweeps or (),
        tracking_uri=tracking_uri,
        home=home or context.obj["home"],
    )
    print(display.stack(made))


@app.command()
def export(
    context: typer.Context,
    submission: Submission = None,
    model: Annotated[Path | None, typer.Option(metavar="DIR", help="Write a self-contained model here.")] = None,
    oof: Annotated[Path | None, typer.Option(metavar="FILE", help="Write out-of-fold predictions here.")] = None,
    trial: Annotated[str | None, typer.Option(metavar="ID", help="This trial, instead of the stack.")] = None,
    sweeps: Sweeps = None,
    tracking_uri: TrackingUri = None,
    home: Home = None,
) -> None:
    """Export the winning stack, or one trial."""
    winner = harness.export(**_given(context), home=home or context.obj["home"])
    written = ", ".join(str(path) for path in (submission, model, oof) if path)
    print(f"Wrote {winner.name} (cross-validated {winner.score:#.4g}) to {written}.")


@app.command("import")
def import_trials(
    context: typer.Context,
    source: Annotated[Path | None, typer.Argument(metavar="[HOME]", help="Another folder that holds mlruns/.")] = None,
    sweeps: Annotated[
        list[str] | None, typer.Option("--sweep", metavar="NAME", help="Its sweep. Repeats.  [default: the latest]")
    ] = None,
    trials: Annotated[list[str] | None, typer.Option("--trial", metavar="ID", help="Only this trial. Repeats.")] = None,
    oof: Annotated[Path | None, typer.Option(metavar="FILE", help="Out-of-fold predictions, with folds.")] = None,
    test: Annotated[Path | None, typer.Option(metavar="FILE", help="The test predictions that go with them.")] = None,
    name: Annotated[str | None, typer.Option(help="What to call those.  [default: the file's name]")] = None,
    columns: Annotated[
        list[str] | None, typer.Option("--column", metavar="COL", help="Holds predictions.  [default: the target's]")
    ] = None,
    fold_column: Annotated[str | None, _column("Holds the folds.  [default: fold]")] = None,
    fewer_folds: Annotated[bool, typer.Option("--fewer-folds", help="Accept fewer folds than the sweep has.")] = False,
    undo: Annotated[str | None, typer.Option(metavar="NAME", help="Rank and stack without this import again.")] = None,
    into: Annotated[str | None, typer.Option(metavar="NAME", help="The sweep here.  [default: the latest]")] = None,
    tracking_uri: TrackingUri = None,
    home: Home = None,
) -> None:
    """Bring in trials from another home, or someone's predictions, to stack them."""
    for done in harness.import_trials(**_given(context), home=home or context.obj["home"]):
        print(f"{done.sweep} now stands alone; --sweep still finds it." if undo else display.imported(done))


@app.command()
def clean(
    context: typer.Context,
    models: Annotated[bool, typer.Option("--models", help="Also remove the models that no stack uses.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
    home: Home = None,
) -> None:
    """Free disk, without touching what a stack needs."""
    print(display.cleaned(harness.clean(models=models, dry_run=dry_run, home=home or context.obj["home"]), dry_run))


@app.command()
def predict(
    model: Annotated[Path, typer.Argument(metavar="MODEL_DIR")],
    data: Annotated[list[str], typer.Argument(metavar="INPUT", help="Files, folders or patterns.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="Write the predictions here.")],
    stream: Annotated[
        list[str] | None, typer.Option(metavar="NAME=FILE", help="A further table that the model reads. Repeats.")
    ] = None,
    home: Annotated[Path | None, typer.Option(hidden=True)] = None,
) -> None:
    """Predict new data with an exported model."""
    streams: dict[str, list[str]] = {}
    for name, _, file in (each.partition("=") for each in stream or ()):
        if not file:
            raise harness.InputError(f"--stream {name}: write NAME=FILE.")
        streams.setdefault(name, []).append(file)
    print(f"Wrote {len(harness.predict(model, data, streams=streams, out=out)):,} rows to {out}.")


@app.command()
def score(
    context: typer.Context,
    predictions: Path,
    answers: Path,
    task: Annotated[str | None, typer.Option(metavar="NAME", help="Use this task's metric, and no sweep.")] = None,
    as_json: AsJson = False,
    sweeps: Sweeps = None,
    home: Home = None,
) -> None:
    """Score a file with the sweep's metric, overall and by group."""
    result = harness.score(predictions, answers, task=task, sweeps=sweeps or (), home=home or context.obj["home"])
    print(json.dumps(dataclasses.asdict(result), indent=1) if as_json else display.file_score(result))


@app.command()
def ui(context: typer.Context, port: int = 5000, home: Home = None) -> None:
    """Serve the MLflow UI for this home, on loopback."""
    harness.ui(port=port, home=home or context.obj["home"])


@app.command()
def simulate(
    task: str,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Write the files here.")],
    train: Annotated[int, typer.Option(help="Training sequences.")] = 1000,
    test: Annotated[int, typer.Option(help="Test sequences.")] = 300,
    seed: int = 0,
    home: Annotated[Path | None, typer.Option(hidden=True)] = None,
) -> None:
    """Write simulated data in the layout of the real files, with answers.csv."""
    harness.simulate(task, train=train, test=test, out=out, seed=seed)
    print(f"Wrote {train:,} training and {test:,} test sequences of SIMULATED {task} data to {out}.")


def main() -> None:
    # The processor time so far is what Python took to start, which a budget includes.
    started = monotonic() - min(process_time(), 1.0)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    warnings.showwarning = lambda message, *_, **__: print(f"Warning: {message}", file=sys.stderr)
    try:
        app(obj={"started": started}, prog_name="harness")
    except harness.HarnessError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
