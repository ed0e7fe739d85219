"""Feature formulas such as `integral(flow) / C`: Python's syntax, parsed and never executed."""

import ast
import inspect
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from harness.errors import InputError, suggest
from harness.features.transforms import FITTED, SEE_THE_END, SHIFTS, TRANSFORMS, WINDOWS, Chunk

_OPERATORS: dict[type, np.ufunc] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
}


@dataclass(frozen=True)
class Formula:
    """A node of a parsed formula. Equal nodes are computed once, whichever features they appear in."""

    function: Callable[..., np.ndarray]
    arguments: tuple["Formula | float | str", ...]

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        return hash((self.function, self.arguments))

    @property
    def is_fitted(self) -> bool:
        return self.function in FITTED or any(item.is_fitted for item in self.arguments if isinstance(item, Formula))

    @property
    def sees_future(self) -> bool:
        steps = self.arguments[-1] if self.function in SHIFTS else 0
        inner = (item.sees_future for item in self.arguments if isinstance(item, Formula))
        return self.function in SEE_THE_END or (isinstance(steps, int | float) and steps < 0) or any(inner)

    @property
    def inputs(self) -> set[str]:
        """The columns that it reads."""
        inner = (item.inputs for item in self.arguments if isinstance(item, Formula))
        return {str(self.arguments[0])} if self.function is column else set().union(*inner)

    @property
    def plain_input(self) -> str | None:
        """The input that it is, or that it tests for one value."""
        if self.function is np.equal:
            one, other = self.arguments
            is_level = isinstance(other, Formula) and other.function is constant
            return one.plain_input if isinstance(one, Formula) and is_level else None
        return str(self.arguments[0]) if self.function is column else None

    def evaluate(self, chunk: Chunk, known: dict["Formula", np.ndarray]) -> np.ndarray:
        if (found := known.get(self)) is None:
            values = [item.evaluate(chunk, known) if isinstance(item, Formula) else item for item in self.arguments]
            result = self.function(*values) if isinstance(self.function, np.ufunc) else self.function(chunk, *values)
            found = known[self] = np.asarray(result, dtype=np.float64)
        return found


def evaluated(formulas: Sequence[Formula], chunk: Chunk) -> list[np.ndarray]:
    known: dict[Formula, np.ndarray] = {}
    with np.errstate(all="ignore"):
        return [formula.evaluate(chunk, known) for formula in formulas]


def column(chunk: Chunk, name: str) -> np.ndarray:
    return chunk.inputs[name]


def constant(chunk: Chunk, value: float) -> np.ndarray:
    return np.full(chunk.offsets[-1], value)


def parse(text: str, inputs: Collection[str]) -> Formula:
    try:
        return _formula(ast.parse(text.strip(), mode="eval").body, inputs)
    except (SyntaxError, ValueError) as error:
        raise InputError(f"{text!r} is not a formula: {error}.") from error


def _formula(node: ast.expr, inputs: Collection[str]) -> Formula:
    match node:
        case ast.Name(id=name) | ast.Call(func=ast.Name(id="col"), args=[ast.Constant(value=str(name))]):
            if name not in inputs:
                raise InputError(f"{name!r} is not an input column. {suggest(name, inputs)}")
            return Formula(column, (name,))
        case ast.Constant(value=int(number) | float(number)):
            return Formula(constant, (float(number),))
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return Formula(np.negative, (_formula(operand, inputs),))
        case ast.BinOp(left=left, op=op, right=right) | ast.Compare(left=left, ops=[op], comparators=[right]) if (
            type(op) in _OPERATORS
        ):
            return Formula(_OPERATORS[type(op)], (_formula(left, inputs), _formula(right, inputs)))
        case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]):
            return _call(name, arguments, inputs)
    raise InputError(f"{ast.unparse(node)!r} is not allowed in a formula. Use columns, arithmetic and transforms.")


def _call(name: str, arguments: list[ast.expr], inputs: Collection[str]) -> Formula:
    if name not in TRANSFORMS:
        raise InputError(f"Unknown transform {name!r}. {suggest(name, TRANSFORMS)}")
    parameters = list(inspect.signature(TRANSFORMS[name]).parameters.values())[1:]
    key = []
    if TRANSFORMS[name] in FITTED:  # its last parameter names what it has learnt
        parameters, key = parameters[:-1], [f"{name}({', '.join(map(ast.unparse, arguments))})"]
    usage = f"{name}({', '.join(parameter.name for parameter in parameters)})"
    if len(arguments) != len(parameters):
        raise InputError(f"{name} was given {len(arguments)} arguments. Write {usage}.")

    def convert(parameter: inspect.Parameter, node: ast.expr) -> Any:
        if parameter.annotation is np.ndarray:
            return _formula(node, inputs)
        try:
            return parameter.annotation(ast.unparse(node))
        except ValueError:
            kind = "a whole number" if parameter.annotation is int else "a number"
            raise InputError(f"In {usage}, {parameter.name} must be {kind}, not {ast.unparse(node)}.") from None

    values: list[Any] = [*map(convert, parameters, arguments), *key]
    if TRANSFORMS[name] in WINDOWS and values[-1] < 1:
        raise InputError(f"In {usage}, steps must be at least 1.")
    return Formula(TRANSFORMS[name], tuple(values))
