"""Per-sequence loops over flat values and offsets. None reads past its own sequence; NaN is a missing value."""

import numpy as np

from harness.features.compiling import compiled

ADD, SUBTRACT, MULTIPLY, DIVIDE, LOAD, CONSTANT, LAG, NEIGHBOUR, DT, CUMSUM, MAX, MEAN = range(12)
TILE, INTERLEAVED = 1024, 128  # rows that stay in the processor's second and first cache


@compiled
def shift(values: np.ndarray, offsets: np.ndarray, steps: int, fill: float, out: np.ndarray) -> np.ndarray:
    back, ahead = max(steps, 0), max(-steps, 0)
    moved, source = out[back:], values[ahead:]
    for row in range(len(values) - abs(steps)):  # all at once, and then the edges
        moved[row] = source[row]
    for sequence in range(len(offsets) - 1):
        start, stop = offsets[sequence], offsets[sequence + 1]
        for row in range(start, min(start + back, stop)):
            out[row] = fill
        for row in range(max(stop - ahead, start), stop):
            out[row] = fill
    return out


@compiled
def recur(values: np.ndarray, offsets: np.ndarray, keep: np.ndarray | None, out: np.ndarray) -> np.ndarray:
    """state = keep * state + value, from zero. A missing value leaves the state as it was."""
    for sequence in range(len(offsets) - 1):
        state = 0.0
        for row in range(np.uint64(offsets[sequence]), np.uint64(offsets[sequence + 1])):
            following = (state if keep is None else keep[row] * state) + values[row]
            if following == following:
                state = following
            out[row] = state
    return out


@compiled
def intervals(time: np.ndarray, offsets: np.ndarray, out: np.ndarray) -> np.ndarray:
    later, steps = time[1:], out[1:]
    for row in range(len(later)):
        steps[row] = later[row] - time[row]
    for sequence in range(len(offsets) - 1):
        out[offsets[sequence]] = 0.0
    return out


@compiled
def summarise(values: np.ndarray, offsets: np.ndarray, mean: bool, out: np.ndarray) -> np.ndarray:
    """Each sequence's mean or else its maximum, on all of its rows."""
    for sequence in range(len(offsets) - 1):
        rows = range(np.uint64(offsets[sequence]), np.uint64(offsets[sequence + 1]))
        total, most, count = 0.0, -np.inf, 0
        for row in rows:
            if values[row] == values[row]:
                total, most, count = total + values[row], max(most, values[row]), count + 1
        summary = np.nan if count == 0 else total / count if mean else most
        for row in rows:
            out[row] = summary
    return out


@compiled
def run(
    program: np.ndarray,
    numbers: np.ndarray,
    given: np.ndarray,
    offsets: np.ndarray,
    wanted: np.ndarray,
    out: np.ndarray,
) -> None:
    """Work through (operation, one, other) on a few sequences at a time, and put the wanted results side by side."""
    room = TILE
    for sequence in range(len(offsets) - 1):
        room = max(room, offsets[sequence + 1] - offsets[sequence])
    results, first = np.empty((len(program), room + 8)), 0  # padded, or all would compete for one line of the cache
    while first < len(offsets) - 1:
        last = first + 1
        while last < len(offsets) - 1 and offsets[last + 1] - offsets[first] <= room:
            last += 1
        start, rows, own = offsets[first], offsets[last] - offsets[first], offsets[first : last + 1].copy()
        for sequence in range(len(own)):
            own[sequence] -= start
        for place in range(len(program)):
            operation, one, other = program[place, 0], program[place, 1], program[place, 2]
            x = given[one, start : start + rows] if operation == LOAD else results[one, :rows]
            _step(operation, x, results[other, :rows], numbers[place], own, results[place, :rows])
        for row in range(0, rows, INTERLEAVED):
            _interleave(results, row, wanted, out[start + row : start + min(row + INTERLEAVED, rows)])
        first = last


@compiled
def _step(operation: int, x: np.ndarray, y: np.ndarray, number: float, offsets: np.ndarray, out: np.ndarray) -> None:
    if operation in (LAG, NEIGHBOUR):
        shift(x, offsets, int(number), 0.0 if operation == LAG else np.nan, out)
    elif operation in (MAX, MEAN):
        summarise(x, offsets, operation == MEAN, out)
    elif operation == CUMSUM:
        recur(x, offsets, None, out)
    elif operation == DT:
        intervals(x, offsets, out)
    elif operation in (LOAD, CONSTANT):
        for row in range(len(out)):
            out[row] = x[row] if operation == LOAD else number
    elif operation in (ADD, SUBTRACT):
        for row in range(len(out)):
            out[row] = x[row] + y[row] if operation == ADD else x[row] - y[row]
    elif operation == MULTIPLY:
        for row in range(len(out)):
            out[row] = x[row] * y[row]
    else:
        for row in range(len(out)):
            out[row] = x[row] / y[row]


@compiled
def _interleave(results: np.ndarray, first: int, wanted: np.ndarray, out: np.ndarray) -> None:
    width, cells = np.uint64(len(wanted)), out.ravel()
    for feature in range(width):
        values = results[wanted[feature], first : first + len(out)]
        for row in range(np.uint64(len(values))):
            cells[row * width + feature] = values[row]
    for cell in range(len(cells)):
        cells[cell] = cells[cell] if abs(cells[cell]) < np.inf else np.float32(np.nan)
