"""The keys of an experiment file, and errors that name the key at fault."""

import re
import typing
from collections.abc import Iterable
from os import PathLike
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from harness.data.alignment import STATISTICS, Statistic
from harness.data.schema import TargetKind
from harness.data.sources import is_frame
from harness.data.validation import MOST_FOLDS
from harness.errors import InputError, suggest
from harness.learners.ensemble import Combination
from harness.metrics import Loss

FORMAT = 1
TARGET_KINDS: dict[str, TargetKind] = {
    "regression": "numbers",
    "classification": "classes",
    "probabilities": "probabilities",
}
_SECONDS = {"": 1, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600}
_BYTES = {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgt", 1)
    for suffix, base in (("", 1000), ("b", 1000), ("ib", 1024))
}


def _quantity(value: Any, units: dict[str, int], examples: str) -> float:
    match = re.fullmatch(r"(\d+\.?\d*|\.\d+)\s*([a-z]*)", str(value).strip().lower())
    if not match or match[2] not in units or float(match[1]) == 0:
        raise ValueError(f"write an amount above zero, like {examples}")
    return float(match[1]) * units[match[2]]


def _names(value: Any) -> list[Any]:
    # A DataFrame's column may be named by a number, and -999 is a way to write a missing value.
    values = value if isinstance(value, Iterable) and not isinstance(value, str | dict) else [value]
    return [str(each) if isinstance(each, int | float) else each for each in values]


def _tables(value: Any) -> Any:
    if is_frame(value):
        return value
    if (names := _names(value)) and all(isinstance(name, str | PathLike) for name in names):
        return names
    raise ValueError("give a file, or a list of them")


def _folds(value: Any) -> int | list[str]:
    if isinstance(value, str) and not re.fullmatch(r"-?\d+", value):
        return [name.strip() for name in value.split(",")]
    if value and isinstance(value, list) and all(isinstance(name, str) for name in value):
        return value
    if not re.fullmatch(r"\d+", str(value)) or not 2 <= int(value) <= MOST_FOLDS:
        raise ValueError(f"give a whole number of at least 2 and at most {MOST_FOLDS}, or the name of a column")
    return int(value)


Seconds = Annotated[float, BeforeValidator(lambda value: _quantity(value, _SECONDS, "300s, 5m or 2h"))]
Bytes = Annotated[float, BeforeValidator(lambda value: _quantity(value, _BYTES, "500MB or 4GB"))]
Names = Annotated[list[str], BeforeValidator(_names)]
Tables = Annotated[Any, BeforeValidator(_tables)]  # or, from Python, a DataFrame
Count = Annotated[int, Field(gt=0)]
Positive = Annotated[float, Field(gt=0)]
Statistics = Annotated[list[Statistic], Field(min_length=1), AfterValidator(lambda given: list(dict.fromkeys(given)))]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


class FeatureSection(Section):
    include: Names = []
    formulas: dict[str, str] = {}


class TrialSection(Section):
    learner: Names = Field(min_length=1)
    features: Names = Field(["raw"], min_length=1)
    per: Names = []
    min_sequences: Count = 20
    residual_of: str | None = None
    base_settings: dict[str, Any] = {}
    select: Count | None = None
    select_by: Literal["gain", "random"] = "gain"
    transfer: str | None = None
    transfer_settings: dict[str, Any] = {}
    time_of_day: bool = False
    loss: Loss | None = None
    solved_labels: bool = False
    pseudo_labels: bool = False
    seeds: Annotated[int, Field(gt=0, le=100)] = 1
    refits: Annotated[int, Field(ge=0, le=100)] = 0
    combine: Combination = "mean"
    share: Annotated[float, Field(gt=0)] = 1.0
    seconds: Seconds | None = None
    steps: Count | None = None
    fold_seconds: Seconds | None = None
    settings: dict[str, Any] = {}

    @model_validator(mode="after")
    def _one_allowance(self) -> "TrialSection":
        if self.seconds and (self.steps or self.fold_seconds or "share" in self.model_fields_set):
            raise ValueError("seconds cannot be combined with share, steps or fold_seconds")
        return self


class SimulateSection(Section):
    train: Count
    test: Count
    seed: int = Field(0, ge=0)


class EventsSection(Section):
    file: Tables
    tolerances: list[Positive] = []
    widen: list[Annotated[int, Field(ge=0, le=10_000)]] = Field([2, 1], min_length=2, max_length=2)
    fade: float = Field(2.0, ge=0, le=2_000)
    step: Positive | None = None
    statistics: Statistics = ["mean", "std"]


class StreamSection(Section):
    train: Tables
    test: Tables = None
    time: str | None = None
    signal: Names = []
    statistics: Statistics = list(STATISTICS)
    parts: list[Annotated[int, Field(gt=0, le=100)]] = Field([1, 2], min_length=1)
    start: str | None = None
    end: str | None = None
    state: str | None = None

    @model_validator(mode="after")
    def _samples_or_intervals(self) -> "StreamSection":
        of_intervals = self.model_fields_set & {"start", "end", "state"}
        if of_intervals and (self.model_fields_set & {"time", "signal", "statistics"} or not (self.start and self.end)):
            raise ValueError("give time, signal and statistics for samples; or else start, end and state for intervals")
        if len(set(self.parts)) < len(self.parts):
            raise ValueError("parts: give each count once")
        return self


class ClipsSection(Section):
    steps: list[Count] = Field([], min_length=2, max_length=2)
    cuts: Annotated[int, Field(gt=0, le=100)] = 1

    @model_validator(mode="after")
    def _ascending(self) -> "ClipsSection":
        if self.steps != sorted(self.steps):
            raise ValueError("steps: give the shortest length first")
        return self


class OwnTables(Section):
    """The roles of the columns of a user's own tables."""

    sequence: Names = []
    time: str | None = None
    target: Names = []
    id: str | None = None
    group: str | None = None
    weight: str | None = None
    scored: str | None = None
    unscored: str | None = None
    ignore: Names = []
    signal: Names = []
    constant: Names = []
    category: Names = []
    missing: Names = []
    known_start: int = Field(0, ge=0)
    keep_order: bool = False
    clock: str | None = None
    training_only: Names = []
    class_weights: dict[str, Positive] = {}
    events: EventsSection | None = None
    streams: dict[str, StreamSection] = {}


class Options(OwnTables):
    """The keys that the command line can override."""

    task: str | None = None
    metric: str | None = None
    causal: bool = False
    split: Literal["auto", "sequences", "blocks", "forward", "nights"] = "auto"
    gap: Annotated[int, Field(ge=0)] | None = None
    budget: Seconds = 300.0
    seed: int = Field(0, ge=0)
    folds: Annotated[int | list[str], BeforeValidator(_folds)] | None = None
    cores: Count | None = None
    memory: Bytes | None = None
    cache: Bytes = 10e9
    ray: Annotated[str, Field(min_length=1)] | None = None
    device: Literal["auto", "cpu", "cuda"] = "auto"
    sample: Count | None = None
    clips: ClipsSection | None = None
    ablate: str | None = None
    drop: Names = []


class ExperimentFile(Options):
    format: int = FORMAT
    train: Names = []
    test: Names = []
    data: str | None = None
    simulate: SimulateSection | None = None
    fold_seed: int = Field(0, ge=0)
    features: dict[str, FeatureSection] = {}
    trials: list[TrialSection] = []

    @property
    def has_own_tables(self) -> bool:
        return self.task is None or self.task in TARGET_KINDS

    @model_validator(mode="after")
    def _one_source(self) -> "ExperimentFile":
        if self.data and self.simulate:
            raise ValueError("data and simulate cannot both be given")
        if self.has_own_tables and (self.data or self.simulate):
            raise ValueError("task: this key is required with data or simulate")
        roles = sorted(self.model_fields_set & {*OwnTables.model_fields, "train", "test"})
        if roles and not self.has_own_tables:
            raise ValueError(
                f"{roles[0]} is for your own tables, and task {self.task!r} brings its own files and roles. "
                f"With your own, task is one of: {', '.join(TARGET_KINDS)}"
            )
        if self.events:
            keys = ("task", "id", "weight", "known_start", "keep_order", "causal", "clips", "class_weights")
            if given := [key for key in (*keys, "training_only") if getattr(self, key)]:
                raise ValueError(f"{given[0]} cannot be combined with events")
            if len(self.target) > 1:
                raise ValueError("target: with events, name the one column of their table that says which kind each is")
        if self.clips and self.known_start:
            raise ValueError("clips cannot be combined with known_start")
        if self.drop and not self.ablate:
            raise ValueError("drop names the groups of an ablation. Add --ablate LEARNER")
        return self


S = TypeVar("S", bound=Section)


def validate(section: type[S], values: dict[str, Any], prefix: str) -> S:
    try:
        return section.model_validate(values)
    except ValidationError as error:
        raise explain(error, prefix, section) from None


def explain(error: ValidationError, prefix: str, section: type[Section] | None = None) -> InputError:
    lines = []
    # A misspelt key also makes the right one missing; the suggestion is the useful line, so it comes first.
    for fault in sorted(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden"):
        key = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in fault["loc"]).lstrip(".")
        message = fault["msg"].removeprefix("Value error, ")
        if fault["type"] == "extra_forbidden" and section:
            message = f"unknown key. {suggest(str(fault['loc'][-1]), _keys_at(section, fault['loc'][:-1]))}"
        elif fault["type"] == "missing":
            message = "this key is required."
        elif not isinstance(fault["input"], dict):
            message += f" (found {fault['input']!r})."
        key = key.replace("_", "-") if prefix == "--" else key
        lines.append(f"{prefix}{key}: {message}" if key else f"{prefix}{message}")
    return InputError("\n".join(lines))


def _keys_at(section: type[Section], place: tuple[int | str, ...]) -> list[str]:
    if not place:
        return list(section.model_fields)
    inner = typing.get_args(section.model_fields[str(place[0])].annotation)
    return list(next(kind for kind in inner if issubclass(kind, Section)).model_fields)
