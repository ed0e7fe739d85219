"""From probabilities at each step to events: the peaks of each kind, no two closer than a distance."""

from collections.abc import Sequence

import numpy as np

from harness.data.schema import Problem
from harness.data.sequences import Sequences
from harness.events.precision import EventList

LOWEST_PEAK = 1e-3
SMOOTHING = 0.5  # of the least tolerance; a score counts what lies that near, and not one step's height alone
FARTHEST = 8  # times the largest tolerance


def distances(problem: Problem) -> list[int]:
    """In steps, those worth trying: the least tolerance, twice that, and so on."""
    assert problem.columns.events
    tolerances = np.array(problem.columns.events.tolerances) / (problem.interval or 1)
    least = max(round(tolerances.min()), 1)
    return [least * 2**power for power in range(int(np.log2(max(FARTHEST * tolerances.max() / least, 1))) + 1)]


def peaks(
    problem: Problem, data: Sequences, rows: np.ndarray, chances: np.ndarray, apart: Sequence[int]
) -> list[EventList]:
    """The events in the `chances` of these rows, for each of the distances."""
    from scipy.ndimage import gaussian_filter1d
    from scipy.signal import find_peaks

    assert problem.columns.events
    spread = max(SMOOTHING * min(problem.columns.events.tolerances) / (problem.interval or 1), 0.1)
    # All sequences lie on one line, so far apart that none can touch the next.
    margin = int(max(*distances(problem), 8 * spread)) + 2
    place = rows + margin * (1 + data.sequences_of(rows))
    row_at = np.full(data.rows + margin * (len(data) + 1), -1)
    row_at[place] = rows
    found: list[list[EventList]] = [[] for _ in apart]
    for kind in range(len(problem.columns.events.names)):
        line = np.zeros(len(row_at))
        line[place] = chances[:, kind]
        line = gaussian_filter1d(line, spread) * (row_at >= 0)
        for own, distance in zip(found, apart, strict=True):
            at = find_peaks(line, height=LOWEST_PEAK, distance=distance)[0]
            row, time = row_at[at], data.inputs[problem.columns.time]
            own.append(EventList(data.sequences_of(row), np.full(len(at), kind), time[row], line[at], row))
    return list(map(EventList.join, found))
