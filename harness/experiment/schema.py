"""The keys of an experiment file, and errors that name the key at fault."""

import re
import typing
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from harness.errors import InputError, suggest
from harness.learners.ensemble import Combination

FORMAT = 1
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


def _folds(value: Any) -> int | list[str]:
    if isinstance(value, str) and not re.fullmatch(r"-?\d+", value):
        return [name.strip() for name in value.split(",")]
    if value and isinstance(value, list) and all(isinstance(name, str) for name in value):
        return value
    if not re.fullmatch(r"\d+", str(value)) or int(value) < 2:
        raise ValueError("give a whole number of at least 2, or the name of a column")
    return int(value)


Seconds = Annotated[float, BeforeValidator(lambda value: _quantity(value, _SECONDS, "300s, 5m or 2h"))]
Bytes = Annotated[float, BeforeValidator(lambda value: _quantity(value, _BYTES, "500MB or 4GB"))]
Names = Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]
Count = Annotated[int, Field(gt=0)]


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


class Options(Section):
    """The keys that the command line can override."""

    budget: Seconds = 300.0
    seed: int = Field(0, ge=0)
    folds: Annotated[int | list[str], BeforeValidator(_folds)] = 5
    cores: Count | None = None
    memory: Bytes | None = None
    device: Literal["auto", "cpu", "cuda"] = "auto"


class ExperimentFile(Options):
    format: int = FORMAT
    task: str
    data: str | None = None
    simulate: SimulateSection | None = None
    metric: str | None = None
    fold_seed: int = Field(0, ge=0)
    features: dict[str, FeatureSection] = {}
    trials: list[TrialSection] = Field(min_length=1)

    @model_validator(mode="after")
    def _one_source(self) -> "ExperimentFile":
        if self.data and self.simulate:
            raise ValueError("data and simulate cannot both be given")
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
        lines.append(f"{prefix}{key}: {message}" if key else f"{prefix}{message}")
    return InputError("\n".join(lines))


def _keys_at(section: type[Section], place: tuple[int | str, ...]) -> list[str]:
    if not place:
        return list(section.model_fields)
    inner = typing.get_args(section.model_fields[str(place[0])].annotation)
    return list(next(kind for kind in inner if issubclass(kind, Section)).model_fields)
