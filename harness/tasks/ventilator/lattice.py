"""Solving a breath's controller for its pressures, from the inputs alone.

While the valve is not clipped, `u = Kp * e + J + bump`, where `e` is the target less the pressure and `J`, the integral
term, decays and gathers `e`. A weighted sum of such steps can be made to cancel all that is not a pressure:

- a *link*, two steps without a bump, cancels `J`;
- a *line*, three neighbours on one side of a bump and any step without one, cancels `J` and the bump's straight edge.

What is left is one linear equation in a few pressures. These are whole numbers of grid steps, and the equation holds to
ten digits or more, so as a rule it has one solution or none. A solution is kept only if it is the only one, and if the
chance of its being a coincidence, which follows from how many candidates were tried at what tolerance, is tiny.

Everything is in one module, since numba's cache notices changes only in a function's own file.
"""

from typing import NamedTuple

import numpy as np

from harness.features.compiling import compiled, lean

UNKNOWN = -1
MOST_STEPS = 64  # that are solved in one breath
MOST_UNKNOWNS = 6
MOST_HITS = 64
GAINS_CHANCE, PRESSURE_CHANCE = 1e-6, 2e-4  # the highest chances of a coincidence that are accepted
OPEN_WORK, CLOSED_WORK = 2e5, 1.5e6  # candidates for one equation; closed: both its ends are known to have no bump
LEAST_EXPLAINED = 0.35  # equations that tie in with earlier ones, for each unclipped step
LARGEST_ERROR = 40.0  # bounds |e - J / Ki|, by which an error in time is multiplied
STEEPEST_BUMP = 200.0  # a second; steeper ones are too short for a line anyway

# Places in Breath.numbers.
KP, KI, LEVEL, GRID_STEP, GRID_SIZE, U_ERROR, TIME_ERROR, RIGHT_SIDE, TOLERANCE = range(9)


class Breath(NamedTuple):
    u: np.ndarray
    time: np.ndarray
    share: np.ndarray  # of each step's error in the integral
    decay: np.ndarray  # of the integral, from the first step to each
    free: np.ndarray  # neither clipped nor missing
    numbers: np.ndarray  # LEVEL is the error at grid index 0
    weights: np.ndarray  # the rest is room for the current equation: sum(slopes * index[unknowns]) = RIGHT_SIDE
    unknowns: np.ndarray
    slopes: np.ndarray
    windows: np.ndarray


@lean
def _equation(breath: Breath, index: np.ndarray, anchor: int, step: int, line: bool) -> int:
    """Set up the link from `anchor` to `step`, or the line that starts at `step`. Returns how many unknowns it has."""
    numbers, weights, decay, time = breath.numbers, breath.weights, breath.decay, breath.time
    end = step + 2 if line else step
    first, last = min(anchor, step), max(anchor, end)
    for n in range(first, last + 1):
        weights[n] = 0.0
    weights[step] = 1.0
    left_over = decay[step]
    if line:
        weights[end] = (time[step + 1] - time[step]) / (time[end] - time[step + 1])
        weights[step + 1] = -1.0 - weights[end]
        left_over += weights[step + 1] * decay[step + 1] + weights[end] * decay[end]
    weights[anchor] = -left_over / decay[anchor]

    count, later, right, signed, unsigned, weight = 0, 0.0, 0.0, 0.0, 0.0, 0.0
    for n in range(last, first - 1, -1):
        later += weights[n] * decay[n]
        slope = numbers[KP] * weights[n]
        if n > first:
            slope += numbers[KI] * breath.share[n] * later / decay[n]
        if weights[n] != 0:
            right -= weights[n] * breath.u[n] / numbers[GRID_STEP]
        signed, unsigned, weight = signed + slope, unsigned + abs(slope), weight + abs(weights[n])
        if index[n] != UNKNOWN:
            right -= slope * index[n]
        elif slope != 0:
            if count == MOST_UNKNOWNS:
                return count + 1
            breath.unknowns[count], breath.slopes[count] = n, slope
            count += 1
    numbers[RIGHT_SIDE] = right + signed * numbers[LEVEL] / numbers[GRID_STEP]
    by_time = 2 * LARGEST_ERROR * numbers[KI] + (STEEPEST_BUMP if line else 0.0)
    from_inputs = weight * (numbers[U_ERROR] + by_time * numbers[TIME_ERROR]) / numbers[GRID_STEP]
    # The published grid is itself off by up to 5e-11 steps, all in one direction.
    numbers[TOLERANCE] = from_inputs + 7e-11 * abs(signed) + 2e-12 * unsigned
    return count


@lean
def _guess(index: np.ndarray, step: int) -> float:
    """Between the nearest known neighbours."""
    before, after = step, step
    while before >= 0 and index[before] == UNKNOWN:
        before -= 1
    while after < len(index) and index[after] == UNKNOWN:
        after += 1
    if before < 0 or after == len(index):
        return float(index[before] if before >= 0 else index[after] if after < len(index) else 250)
    return index[before] + (index[after] - index[before]) * (step - before) / (after - before)


@lean
def _comes_near_whole(start: float, stride: float, count: int, tolerance: float) -> bool:
    """Whether `start + k * stride` might for some k below `count`. Nearly all of the time goes here.

    Fractions are held as 32-bit integers, which wrap around as fractions do, and of which a vector holds many.
    """
    margin = np.int64(tolerance * 2**32) + count + 2
    fraction = np.uint32(np.int64((start - np.floor(start)) * 2**32) + margin)
    step = np.uint32(np.int64((stride - np.floor(stride)) * 2**32))
    least = fraction
    for _ in range(count):
        least = min(least, fraction)
        fraction = np.uint32(fraction + step)
    return bool(least <= 2 * margin)


@lean
def _solve(
    breath: Breath, index: np.ndarray, count: int, work: float, expected: float, hits: np.ndarray
) -> tuple[int, float]:
    """Fill `hits` with the current equation's solutions. Returns their number, and how many chance would give.

    The unknown with the largest slope is solved for. The others range over windows around a guess, as wide as `work`
    candidates and `expected` chance solutions allow.
    """
    unknowns, slopes, windows, size = breath.unknowns, breath.slopes, breath.windows, int(breath.numbers[GRID_SIZE])
    pivot = 0
    for j in range(count):
        pivot = j if abs(slopes[j]) > abs(slopes[pivot]) else pivot
    unknowns[0], unknowns[pivot] = unknowns[pivot], unknowns[0]
    slopes[0], slopes[pivot] = slopes[pivot], slopes[0]
    tolerance, right = breath.numbers[TOLERANCE] / abs(slopes[0]), breath.numbers[RIGHT_SIDE] / slopes[0]
    most = min(work, expected / (2 * tolerance))
    width = 1 if count == 1 else int(min(size, most if count == 2 else most ** (1 / (count - 1))))
    if not tolerance < 0.01 or (count > 1 and width < 12):
        return 0, 1.0
    chance = 2 * tolerance
    for j in range(1, count):
        low = 0 if width == size else min(max(int(_guess(index, unknowns[j])) - width // 2, 0), size - width)
        windows[0, j] = windows[1, j] = low
        chance *= width

    inner, low = (slopes[1] / slopes[0], windows[0, 1]) if count > 1 else (0.0, 0)
    found = 0
    while True:
        start = right - inner * low
        for j in range(2, count):
            start -= slopes[j] / slopes[0] * windows[1, j]
        for k in range(width if _comes_near_whole(start, -inner, width, tolerance) else 0):
            value = start - inner * k
            if abs(value - np.rint(value)) < tolerance and -0.5 < value < size - 0.5:
                if found == len(hits):
                    return 0, 1.0
                hits[found, 0], hits[found, 1] = np.rint(value), low + k
                for j in range(2, count):
                    hits[found, j] = windows[1, j]
                found += 1
        j = 2
        while j < count and windows[1, j] == windows[0, j] + width - 1:
            windows[1, j] = windows[0, j]
            j += 1
        if j >= count:
            return found, chance
        windows[1, j] += 1


@lean
def _confirm(breath: Breath, index: np.ndarray, anchor: int, step: int, line: bool, hit: np.ndarray) -> float:
    """Carry a solution on to its neighbours, writing into `index`. Returns the chance of getting as far by luck."""
    chance, steps = 1.0, len(index)
    for direction in (1, -1):
        at = step if line else max(anchor, step) if direction > 0 else min(anchor, step)
        while chance > 1e-14:
            previous, at = at, at + direction
            if not line and 0 <= at < steps and not breath.free[at]:
                at += direction
            newest = at + 2 if line and direction > 0 else at
            if not 0 <= newest < steps or not breath.free[newest] or newest == anchor:
                break
            count = _equation(breath, index, anchor if line else previous, at, line)
            if not 1 <= count <= 2:
                break
            found, luck = _solve(breath, index, count, OPEN_WORK, 0.1, hit)
            if found != 1:
                break
            for j in range(count):
                index[breath.unknowns[j]] = hit[0, j]
            chance *= luck
    return chance


@compiled
def _attempt(
    breath: Breath, index: np.ndarray, anchor: int, step: int, line: bool, count: int, closed: bool, hits: np.ndarray
) -> tuple[float, float]:
    """Solve the current equation into `index`.

    Returns the chance of a coincidence for it alone, and with its neighbours' support: 1 if nothing was written.
    """
    work, expected = (CLOSED_WORK, PRESSURE_CHANCE) if closed else (OPEN_WORK, MOST_HITS / 4)
    found, chance = _solve(breath, index, count, work, expected, hits)
    if found == 0:
        return 1.0, 1.0
    unknowns, spare = breath.unknowns.copy(), np.empty((2, MOST_UNKNOWNS), np.int64)
    accepted, chosen, support = 0, 0, 1.0
    for number in range(found):
        trial = index.copy()
        for j in range(count):
            trial[unknowns[j]] = hits[number, j]
        luck = chance * _confirm(breath, trial, anchor, step, line, spare)
        if luck <= PRESSURE_CHANCE:
            accepted, chosen, support = accepted + 1, number, luck
    if accepted != 1:
        return 1.0, 1.0
    for j in range(count):
        index[unknowns[j]] = hits[chosen, j]
    return chance, support


@compiled
def _spread(
    breath: Breath, index: np.ndarray, clean: np.ndarray, doubt: np.ndarray, deepest: int, hits: np.ndarray
) -> tuple[int, float]:
    """Solve outwards from what is known, taking the equations with the fewest unknowns first, up to `deepest`.

    Returns how many equations were solved that tie in with earlier ones, and the chance of all being luck.
    """
    steps, free = len(index), breath.free
    tried = np.zeros((2, steps, steps), np.int8)  # with how many unknowns an equation last failed
    solved, luck, most = 0, 1.0, 1
    while most <= deepest:
        progress = False
        for kind in range(2):
            line = kind == 1
            for step in range(steps - 2 if line else steps):
                if not free[step] or (line and not (free[step + 1] and free[step + 2])):
                    continue
                for way in range(2 if line else 3):
                    anchor = _anchor(free, clean, step, line, way)
                    if anchor == UNKNOWN:
                        continue
                    count = _equation(breath, index, anchor, step, line)
                    closed = not line and clean[anchor] and clean[step]
                    if not 1 <= count <= (most if closed else min(most, 3)) or tried[kind, anchor, step] == count:
                        continue
                    tried[kind, anchor, step] = count
                    chance, support = _attempt(breath, index, anchor, step, line, count, closed, hits)
                    if support < 1:
                        progress, luck = True, luck * min(chance * steps, 1.0)
                        solved += clean[anchor]
                        if not line:
                            clean[anchor] = clean[step] = True
                        _note_doubt(index, doubt, support)
        most = 1 if progress else most + 1
    return solved, luck


@lean
def _anchor(free: np.ndarray, clean: np.ndarray, step: int, line: bool, way: int) -> int:
    """The nearest step before (way 0) or after (1) known to have no bump; or (2), to start afresh, the last one."""
    if way == 2:
        return step - 1 if step > 0 and free[step - 1] and not clean[step - 1] and not clean[step] else UNKNOWN
    if way == 1 and clean[step] and not line:
        return UNKNOWN  # the other end tries this link
    direction = 1 if way else -1
    anchor = step + (3 if line and way else direction)
    while 0 <= anchor < len(clean) and not clean[anchor]:
        anchor += direction
    return anchor if anchor < len(clean) else UNKNOWN


@compiled
def _note_doubt(index: np.ndarray, doubt: np.ndarray, chance: float) -> None:
    """Newly solved steps rest on the earlier ones, and so add to their doubt."""
    inherited = 0.0
    for n in range(len(index)):
        inherited = max(inherited, doubt[n] if doubt[n] < 1 else 0.0)
    for n in range(len(index)):
        if index[n] != UNKNOWN and doubt[n] == 1:
            doubt[n] = inherited + chance


@compiled
def _try_pair(
    breath: Breath,
    step: int,
    settings: np.ndarray,
    index: np.ndarray,
    clean: np.ndarray,
    doubt: np.ndarray,
    hits: np.ndarray,
) -> int:
    """Try every setting on a step and the one before, and fill in the breath from the one that explains most.

    Settings with the same target and sum of gains can each fit a pair exactly, so pairs on their own, or a
    tie, decide nothing.
    """
    no, steps = np.bool_(False), len(index)
    best, most_solved = UNKNOWN, 0  # with none, `best` stays unknown
    trial = np.full(steps, UNKNOWN)
    for number in range(len(settings)):
        _use(breath, settings, number)
        count = _equation(breath, trial, step - 1, step, no)
        if _solve(breath, trial, count, OPEN_WORK, MOST_HITS / 4, hits)[0] == 0:
            continue  # as _attempt would find, at several times the cost
        chance, support = _attempt(breath, trial, step - 1, step, no, count, no, hits)
        if support == 1:
            continue
        trial_clean, trial_doubt = np.zeros(steps, np.bool_), np.ones(steps)
        trial_clean[step - 1] = trial_clean[step] = True
        _note_doubt(trial, trial_doubt, 0.0)
        solved, luck = _spread(breath, trial, trial_clean, trial_doubt, np.int64(2), hits)
        luck *= chance * len(settings)
        if luck <= GAINS_CHANCE:
            solved += _spread(breath, trial, trial_clean, trial_doubt, np.int64(MOST_UNKNOWNS), hits)[0]
            if solved >= most_solved:
                sound = solved > most_solved and _is_convincing(breath, trial, trial_clean, solved)
                best, most_solved = number if sound else UNKNOWN, solved
                for n in range(steps):
                    index[n], clean[n], doubt[n] = trial[n], trial_clean[n], min(trial_doubt[n] + luck, 1.0)
        trial = np.full(steps, UNKNOWN)
    return best


@lean
def _is_convincing(breath: Breath, index: np.ndarray, clean: np.ndarray, solved: int) -> bool:
    """A wrong setting can fit a pair here and there, or a level stretch, but not the links between them."""
    previous, free, changes = UNKNOWN, 0, 0
    for step in range(len(index)):
        free += breath.free[step]
        if clean[step]:
            known = previous != UNKNOWN and _equation(breath, index, previous, step, np.bool_(False)) == 0
            if known and abs(breath.numbers[RIGHT_SIDE]) > 10 * breath.numbers[TOLERANCE]:
                return False
            changes += previous != UNKNOWN and index[step] != index[previous]
            previous = step
    return changes >= 2 and solved >= LEAST_EXPLAINED * free


@lean
def _use(breath: Breath, settings: np.ndarray, number: int) -> None:
    for place in (KP, KI, LEVEL):
        breath.numbers[place] = settings[number, place]


@compiled
def _describe(breath: Breath, index: np.ndarray, clean: np.ndarray, integral: np.ndarray, gap: np.ndarray) -> None:
    """What is known short of a pressure: the integral term, and the weighted mean index of each unsolved gap."""
    numbers, share, steps = breath.numbers, breath.share, len(index)
    error = np.empty(steps)
    for n in range(steps):
        error[n] = np.nan if index[n] == UNKNOWN else numbers[LEVEL] - numbers[GRID_STEP] * index[n]
        if clean[n]:
            integral[n] = breath.u[n] - (numbers[KP] * error[n] if numbers[KP] else 0.0)
        elif n > 0:
            integral[n] = (1 - share[n]) * integral[n - 1] + share[n] * numbers[KI] * error[n]
    for n in range(steps - 1, 0, -1):
        if np.isnan(integral[n - 1]):
            integral[n - 1] = (integral[n] - share[n] * numbers[KI] * error[n]) / (1 - share[n])
    previous = -1
    for n in range(steps):
        if np.isnan(integral[n]):
            continue
        if previous >= 0 and n > previous + 1 and numbers[KI] > 0:
            kept = breath.decay[n] / breath.decay[previous]
            mean_error = (integral[n] - kept * integral[previous]) / (numbers[KI] * (1 - kept))
            for inside in range(previous + 1, n + 1):
                gap[inside] = (numbers[LEVEL] - mean_error) / numbers[GRID_STEP]
        previous = n


@compiled
def solve_breath(
    breath: Breath, settings: np.ndarray, index: np.ndarray, doubt: np.ndarray, integral: np.ndarray, gap: np.ndarray
) -> int:
    """Fill in the grid index of each step that can be solved. Returns the row of `settings` that drove the breath."""
    clean, hits = np.zeros(len(index), np.bool_), np.zeros((MOST_HITS, MOST_UNKNOWNS), np.int64)
    for phase in (2, 5, 3, 6, 4, 1, 0):  # in strides, so that one bump cannot spoil many tries in a row
        for step in range(phase + 1, len(index), 7):
            if breath.free[step - 1] and breath.free[step]:
                setting = _try_pair(breath, step, settings, index, clean, doubt, hits)
                if setting != UNKNOWN:
                    _use(breath, settings, setting)
                    _describe(breath, index, clean, integral, gap)
                    return setting
    for n in range(len(index)):
        index[n], doubt[n] = UNKNOWN, 1.0
    return UNKNOWN


@compiled
def solve_breaths(
    u: np.ndarray,
    time: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    numbers: np.ndarray,
    settings: np.ndarray,
    integral_seconds: float,
    chosen: np.ndarray,
    index: np.ndarray,
    doubt: np.ndarray,
    integral: np.ndarray,
    gap: np.ndarray,
) -> None:
    """Releases the interpreter's lock, so that threads can each take some. None may be longer than MOST_STEPS."""
    weights, slopes = np.zeros(MOST_STEPS), np.zeros(MOST_UNKNOWNS)
    unknowns, windows = np.zeros(MOST_UNKNOWNS, np.int64), np.zeros((2, MOST_UNKNOWNS), np.int64)
    for number in range(len(starts)):
        a, b = starts[number], stops[number]
        share, decay, free = np.zeros(b - a), np.ones(b - a), np.zeros(b - a, np.bool_)
        for n in range(b - a):
            free[n] = 0 < u[a + n] < 100
            if n:
                dt = time[a + n] - time[a + n - 1]
                share[n] = dt / (dt + integral_seconds)
                decay[n] = decay[n - 1] * (1 - share[n])
        breath = Breath(u[a:b], time[a:b], share, decay, free, numbers[number], weights, unknowns, slopes, windows)
        chosen[number] = solve_breath(breath, settings, index[a:b], doubt[a:b], integral[a:b], gap[a:b])
