"""Working out what each column of a user's table is, wherever they have not said."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow.compute as pc

from harness.data.reading import Order, class_labels, encode, places
from harness.data.schema import Columns, TargetKind
from harness.data.table import Table
from harness.errors import InputError

MOST_TARGETS = MOST_CLASSES = 200
MOST_LABELS = 1000  # of a category
FEWEST_UNNAMED = 5  # values that make a numbered column an id whatever its name; fewer are as likely settings
MOST_REPEATS = 0.05  # of the rows at the time of the one before; with more, times are too coarse to measure steps
NO_GROUP = "none"

_SUBJECTS = (
    "animal|athlete|batch|battery|bearing|cell|device|driver|engine|individual|machine|motor|operator|pack|"
    "participant|patient|person|rig|robot|serial|site|specimen|station|subj|subject|turbine|unit|user|vehicle|"
    "volunteer|wearer"
)
_NUMBERING = "id|idx|index|key|name|no|nr|num|number|uid|uuid"


@dataclass(frozen=True)
class Wishes:
    """The roles that the user has given."""

    sequence: Sequence[str]
    time: str
    target: Sequence[str]
    id: str | None = None
    group: str | None = None
    weight: str | None = None
    scored: str | None = None
    unscored: str | None = None
    ignore: Sequence[str] = ()
    signal: Sequence[str] = ()
    constant: Sequence[str] = ()
    category: Sequence[str] = ()
    missing: Sequence[str] = ()
    known_start: int = 0
    keep_order: bool = False
    clock: str | None = None
    training_only: Sequence[str] = ()
    has_streams: bool = False

    @property
    def inputs(self) -> list[str]:
        return [*self.signal, *self.constant, *self.category]

    @property
    def grouping(self) -> str | None:
        return None if self.group == NO_GROUP else self.group

    @property
    def others(self) -> list[str]:
        """Those that have another job than to be an input."""
        single = (self.time, self.id, self.grouping, self.weight, self.scored, self.unscored, self.clock)
        return [*self.sequence, *self.target, *self.training_only, *filter(None, single)]

    def check(self) -> None:
        roles = (self.sequence, [self.time], self.target, [self.id], [self.weight], [self.scored], [self.unscored])
        named = [name for role in (*roles, self.ignore, self.training_only) for name in role if name]
        clashes = {name for name in named if named.count(name) > 1} | {*self.signal} & {*self.constant}
        clashes |= {*self.inputs, self.grouping or ""} & {*self.target} | {*self.inputs} & {*self.ignore}
        clashes |= {*self.inputs} & {*self.training_only, self.clock or ""}
        clashes |= {self.time} & {*self.constant, *self.category} | {self.grouping or ""} & {*self.inputs}
        if clashes:
            raise InputError(f"Column {min(clashes)!r} is given two roles that exclude each other. Give it one.")
        if len(self.target) > MOST_TARGETS:
            raise InputError(f"There are {len(self.target)} targets; the limit is {MOST_TARGETS}.")


@dataclass(frozen=True)
class Roles:
    columns: Columns
    target_kind: TargetKind
    ignored: dict[str, str] = field(default_factory=dict)  # and why
    why_grouped: str = ""


@dataclass(frozen=True)
class _Column:
    order: Order
    name: str
    is_text: bool
    missing: Sequence[str]

    @cached_property
    def labels(self) -> list[str]:
        return encode(class_labels(self.order.table, self.name, self.missing).drop_null())[0].to_pylist()

    @cached_property
    def values(self) -> np.ndarray:
        """In order; for text, the places of its labels."""
        if not self.is_text:
            return self.order.table.numbers(self.name)[self.order.rows]
        codes = places(self.order.table.labels(self.name, complete=False), self.labels)[self.order.rows]
        return np.where(codes < 0, np.nan, codes)

    @cached_property
    def per_sequence(self) -> np.ndarray | None:
        """None if it varies within one."""
        low, high = (extreme.reduceat(self.values, self.order.offsets[:-1]) for extreme in (np.fmin, np.fmax))
        return None if (low < high).any() else low

    @cached_property
    def distinct(self) -> np.ndarray:
        return np.unique(self.values[~np.isnan(self.values)])

    @cached_property
    def is_marker(self) -> bool:
        """Whether it marks some rows with one value, and leaves the others blank."""
        return len(self.distinct) == 1 and np.isnan(self.values).mean() > 0.2

    @cached_property
    def names_a_subject(self) -> bool:
        return names_a_subject(self.name) and _are_whole(self.distinct)

    @cached_property
    def is_id_like(self) -> bool:
        if self.names_a_subject or (is_named_like_an_id(self.name) and _are_whole(self.distinct)):
            return True
        # Such as P01, P02, P03.
        stems = {re.sub(r"\d+$", "#", label) for label in self.labels[:MOST_LABELS]} if self.is_text else {"#"}
        return len(stems) == 1 and stems != {"#"} and len(self.labels) >= FEWEST_UNNAMED

    @cached_property
    def spans_sequences(self) -> bool:
        return self.per_sequence is not None and 1 < len(self.distinct) < len(self.per_sequence)

    def lies_within(self, other: "_Column") -> bool:
        """Whether each of its values goes with one value of the other."""
        pairs = np.column_stack([self.values, other.values])[self.order.offsets[:-1]]
        return len(np.unique(pairs, axis=0)) == len(self.distinct)

    @cached_property
    def is_clock(self) -> bool:
        """Whether it rises evenly with the rows or with the time."""
        rises, waits = (
            np.delete(np.diff(each), self.order.offsets[1:-1] - 1) for each in (self.values, self.order.time)
        )
        if self.is_text or len(rises) < 5 or not (rises > 0).all():
            return False
        paces = (rises, rises[waits > 0] / waits[waits > 0])
        return any(len(pace) and np.ptp(pace) <= 0.01 * pace.min() for pace in paces)

    def new_share(self, test: Table) -> float:
        """Of the test file's values, those that training lacks."""
        if not self.is_text:
            values = np.unique(test.numbers(self.name))
            return float(1 - np.isin(values, self.values).mean())
        return float((places(pc.unique(test.labels(self.name, complete=False)), self.labels) < 0).mean())

    def counts_on_into(self, test: Table) -> bool:
        """Whether both files' values together are about 1, 2, 3 and so on."""
        values = np.union1d(self.values, test.numbers(self.name))
        return _are_whole(values) and len(values) >= FEWEST_UNNAMED and bool(np.ptp(values) < 1.5 * len(values))


def _are_whole(values: np.ndarray) -> bool:
    return bool(np.all(np.round(values) == values))


def words(name: str) -> str:
    """`Cell ID` and `cellId` as cell_id."""
    return re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)).strip("_").lower()


def names_a_subject(name: str) -> bool:
    return bool(re.fullmatch(f"pid|((test|study)_)?({_SUBJECTS})s?_?({_NUMBERING}|code)?", words(name)))


def is_named_like_an_id(name: str) -> bool:
    return bool(re.fullmatch(rf"(.*_)?({_NUMBERING})|row|column_\d+|unnamed_\d+", words(name)))


def infer_roles(order: Order, test: Table | None, wishes: Wishes, kind: TargetKind | None) -> Roles:
    train = order.table

    def column(name: str) -> _Column:
        is_text = name in (*wishes.category, *wishes.sequence) or train.kind(name) in ("text", "time", "empty")
        return _Column(order, name, is_text, wishes.missing)

    free = [name for name in train.names if name in wishes.inputs or name not in (*wishes.others, *wishes.ignore)]
    found = {name: column(name) for name in free if name != wishes.time}
    group, why_grouped = wishes.grouping, ""
    if wishes.group is None:
        parts = [column(name) for name in wishes.sequence]
        group, why_grouped = _group(
            [each for each in (*parts, *found.values()) if each.name not in wishes.inputs], test, wishes.sequence
        )

    ignored = dict.fromkeys(wishes.ignore, "as asked")
    signals: list[str] = []
    constants: list[str] = []
    categories = {}
    for name, each in found.items():
        if name == group:
            continue
        if name not in wishes.inputs and (reason := _uselessness(each, test, group)):
            ignored[name] = reason
            continue
        looks_constant = each.per_sequence is not None and not each.is_marker
        is_constant = name in wishes.constant or (looks_constant and name not in wishes.signal)
        (constants if is_constant else signals).append(name)
        if each.is_text or each.is_marker or (each.is_id_like and is_constant and name not in wishes.inputs):
            if len(each.labels) > MOST_LABELS:
                raise InputError(
                    f"{train.path}: column {name!r} has {len(each.labels):,} labels, such as {each.labels[0]!r}; the "
                    f"limit for a category is {MOST_LABELS:,}. Leave it out with --ignore."
                )
            categories[name] = tuple(each.labels)
    _check_test_columns(train, test, [name for name in found if test and name not in test and name in ignored])
    if not (signals or constants or wishes.known_start or wishes.has_streams or wishes.time in wishes.signal):
        reasons = "".join(f" {name!r}: {reason}." for name, reason in list(ignored.items())[:10])
        raise InputError(f"{train.path} has no column to predict from.{reasons} Add one, or name one with --signal.")

    kind = kind or ("classes" if any(train.kind(name) in ("text", "flag") for name in wishes.target) else "numbers")
    columns = Columns(
        wishes.id,
        tuple(wishes.sequence),
        wishes.time,
        tuple(signals),
        tuple(wishes.target),
        tuple(constants),
        unscored=wishes.unscored,
        group=group,
        scored=wishes.scored,
        weight=wishes.weight,
        categories=categories,
        classes=_classes(train, wishes) if kind == "classes" else (),
        known_start=wishes.known_start,
        time_is_input=wishes.time in wishes.signal,
        keep_order=wishes.keep_order,
        counts_rows=bool(np.mean(np.diff(order.time, prepend=np.nan) == 0) > MOST_REPEATS) and wishes.keep_order,
        missing=tuple(wishes.missing),
    )
    if taken := {*columns.known} & {*train.names} or {*columns.outputs} & {*columns.row_names}:
        raise InputError(f"{train.path}: the name of column {min(taken)!r} is needed for a target. Rename it.")
    return Roles(columns, kind, ignored, why_grouped)


def _group(candidates: list[_Column], test: Table | None, keys: Sequence[str]) -> tuple[str | None, str]:
    """The column whose values will be new when the model is used, and so must be new in validation."""

    def reason(column: _Column) -> str:
        if test is None or column.name not in test:
            # Of a compound key, the later parts number the repeats of the first.
            is_id = column.names_a_subject or (column.name == keys[0] if column.name in keys else column.is_id_like)
            return "it looks like an id and spans several sequences" if is_id else ""
        new = column.new_share(test)
        if new > 0.5 if column.is_id_like else new == 1 and (column.is_text or column.counts_on_into(test)):
            return "it spans several sequences, and the test data has new values of it"
        return ""

    reasons = {each.name: why for each in candidates if each.spans_sequences and (why := reason(each))}
    found = [each for each in candidates if each.name in reasons]
    if not found:
        return None, ""
    finest = max(found, key=lambda each: (each.names_a_subject, len(each.distinct)))
    best = min(
        (each for each in found if each is finest or finest.lies_within(each)), key=lambda each: len(each.distinct)
    )
    return best.name, reasons[best.name]


def _uselessness(column: _Column, test: Table | None, group: str | None) -> str:
    if test is not None and column.name not in test:
        return "the test data lacks it"
    if len(column.distinct) < 2 and not column.is_marker:
        return "it never changes"
    if column.is_marker:
        return ""
    if column.order.table.kind(column.name) == "time" or column.is_clock:
        return "it counts time or rows"
    if column.per_sequence is None:
        could_name_rows = column.is_text or column.is_id_like
        return "it names rows" if could_name_rows and len(column.distinct) > 0.9 * len(column.values) else ""
    if (column.is_text or column.is_id_like) and len(np.unique(column.per_sequence)) == len(column.per_sequence):
        return "it names sequences" if column.is_id_like or len(column.per_sequence) > 4 else ""
    if column.is_id_like and (column.new_share(test) == 1 if test else group):
        return "it is an id, whose values will be new"
    return ""


def _check_test_columns(train: Table, test: Table | None, lacking: list[str]) -> None:
    """A column that only training has is no input, unless it seems to be there under another name."""
    if (
        test
        and lacking
        and (extra := [name for name in test.names if name not in train and not is_named_like_an_id(name)])
    ):
        raise InputError(
            f"{test.path} has no column {lacking[0]!r}, but has {extra[0]!r}, which {train.path} lacks. "
            f"Give them one name if they are the same, and otherwise add --ignore {lacking[0]!r}."
        )


def _classes(train: Table, wishes: Wishes) -> tuple[str, ...]:
    if len(wishes.target) > 1:
        raise InputError(
            f"{train.path}: classes need a single target, and there are {len(wishes.target)}. Run each on its own; "
            "or, for a column of 0 and 1 for each class, use --task probabilities."
        )
    labels = encode(class_labels(train, wishes.target[0], wishes.missing).drop_null())[0]
    if not 2 <= len(labels) <= MOST_CLASSES:
        raise InputError(
            f"{train.path}: column {wishes.target[0]!r} has {len(labels):,} classes ({labels[:3].to_pylist()}); "
            f"there must be 2 to {MOST_CLASSES}. For numbers, use --task regression."
        )
    return tuple(labels.to_pylist())
