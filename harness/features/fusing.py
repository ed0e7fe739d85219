"""Formulas as one compiled pass over large data. It gives the same numbers as evaluating them one by one.

Shifts, sums and arithmetic cost less than moving their results through memory, so they are done while the rows are in
the processor's cache, and without Python's lock. All else is evaluated as usual, and handed in.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from harness.features import kernels, transforms
from harness.features.formulas import Formula, column, constant, evaluated
from harness.features.transforms import Chunk

_OPERATIONS: dict[Any, int] = {
    np.add: kernels.ADD,
    np.subtract: kernels.SUBTRACT,
    np.multiply: kernels.MULTIPLY,
    np.divide: kernels.DIVIDE,
    constant: kernels.CONSTANT,
    transforms.lag: kernels.LAG,
    transforms.neighbour: kernels.NEIGHBOUR,
    transforms.cumsum: kernels.CUMSUM,
    transforms.seq_max: kernels.MAX,
    transforms.seq_mean: kernels.MEAN,
}


class Fused:
    def __init__(self, formulas: Sequence[Formula], time: str) -> None:
        self.time = time
        self.given: list[Formula] = []
        self.steps: list[tuple[int, int, int]] = []
        self.numbers: list[float] = []
        self.places: dict[Formula, int] = {}
        self.wanted = [self._place(formula) for formula in formulas]

    def write(self, chunk: Chunk, further: Sequence[np.ndarray], out: np.ndarray) -> None:
        """The formulas' columns, and then the further ones."""
        given = np.array([*evaluated(self.given, chunk), *further], dtype=np.float64).reshape(-1, len(out))
        steps = [*self.steps, *((kernels.LOAD, place, 0) for place in range(len(self.given), len(given)))]
        wanted, numbers = [*self.wanted, *range(len(self.steps), len(steps))], self.numbers + [0.0] * len(further)
        kernels.run(np.array(steps), np.array(numbers), given, chunk.offsets, np.array(wanted), out)

    def _place(self, formula: Formula) -> int:
        if formula not in self.places:
            self.places[formula] = self._lowered(formula)
        return self.places[formula]

    def _lowered(self, formula: Formula) -> int:
        function, arguments = formula.function, formula.arguments
        if function is transforms.diff:
            return self._place(Formula(np.subtract, (arguments[0], Formula(transforms.lag, arguments))))
        if function is transforms.dt:
            return self._add(kernels.DT, self._place(Formula(column, (self.time,))))
        if function not in _OPERATIONS:
            self.given.append(formula)
            return self._add(kernels.LOAD, len(self.given) - 1)
        operands = [self._place(each) for each in arguments if isinstance(each, Formula)]
        number = next((float(each) for each in arguments if not isinstance(each, Formula)), 0.0)
        return self._add(_OPERATIONS[function], *operands, number=number)

    def _add(self, operation: int, one: int = 0, other: int = 0, *, number: float = 0.0) -> int:
        self.steps.append((operation, one, other))
        self.numbers.append(number)
        return len(self.steps) - 1
