"""From probabilities at each step to events: the peaks of each kind, no two closer than a distance."""

from collections.abc import Sequence

import numpy as np

from harness.data.schema import Problem
from harness.data.sequences import Sequences
from harness.events.precision import EventList

LOWEST_PEAK = 1e-3
SMOOTHING = 0.5  # of the least tolerance
FARTHEST = 2  # times the largest tolerance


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
    tolerances = np.array(problem.columns.events.tolerances) / (problem.interval or 1)
    spread, reaches = max(SMOOTHING * tolerances.min(), 0.1), np.ceil(tolerances - 1e-9).astype(int) - 1
    # All sequences lie on one line, so far apart that none can touch the next.
    margin = int(max(*distances(problem), 8 * spread, 2 * reaches.max())) + 2
    place = rows + margin * (1 + data.sequences_of(rows))
    row_at = np.full(data.rows + margin * (len(data) + 1), -1)
    row_at[place] = rows
    found: list[list[EventList]] = [[] for _ in apart]
    for kind in range(len(problem.columns.events.names)):
        line = np.zeros(len(row_at))
        line[place] = chances[:, kind]
        smooth = gaussian_filter1d(line, spread) * (row_at >= 0)
        before = np.append(0, np.cumsum(line)) / problem.columns.events.shape.sum()
        for own, distance in zip(found, apart, strict=True):
            at = find_peaks(smooth, height=LOWEST_PEAK, distance=distance)[0]
            row, time = row_at[at], data.inputs[problem.columns.time]
            score = _worth(at, smooth[at], before, reaches)
            own.append(EventList(data.sequences_of(row), np.full(len(at), kind), time[row], score, row)[score > 0])
    return list(map(EventList.join, found))


def _worth(at: np.ndarray, height: np.ndarray, before: np.ndarray, reaches: np.ndarray) -> np.ndarray:
    """Each peak's chance of a hit: the probability within reach that no higher peak has in its own reach.

    `before` is the probability that lies before each place.
    """
    far = 2 * int(reaches.max()) + 1
    left, right = at - far, at + far  # the nearest higher peaks
    for apart in range(1, len(at)):
        if (at[apart:] - at[:-apart]).min() > far:
            break
        earlier_wins = height[:-apart] >= height[apart:]
        left[apart:] = np.where(earlier_wins, np.maximum(left[apart:], at[:-apart]), left[apart:])
        right[:-apart] = np.where(earlier_wins, right[:-apart], np.minimum(right[:-apart], at[apart:]))
    reach = reaches[:, None]
    low, high = np.maximum(at - reach, left + reach + 1), np.minimum(at + reach + 1, right - reach)
    # Rounded, so that what lies before a sequence in the line cannot change its scores.
    return np.maximum(before[high] - before[low], 0).mean(axis=0).round(7)
