"""Event detection average precision."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np


@dataclass(frozen=True)
class EventList:
    sequence: np.ndarray  # numbers
    kind: np.ndarray
    time: np.ndarray
    score: np.ndarray  # how sure a predicted one is
    row: np.ndarray  # at which it was found, or which is nearest to it

    @classmethod
    def join(cls, parts: Sequence["EventList"]) -> "EventList":
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, chosen: np.ndarray) -> "EventList":
        return EventList(*(getattr(self, field.name)[chosen] for field in fields(self)))


def average_precision(truth: EventList, found: EventList, tolerances: Sequence[float]) -> float:
    """The mean over the tolerances, and over the kinds of event that truly occur."""
    scores = []
    for kind in np.unique(truth.kind):
        true, guessed = truth[truth.kind == kind], found[found.kind == kind]
        guessed = guessed[np.argsort(-guessed.score, kind="stable")]
        guess, event, distance = _pairs(true, guessed, max(tolerances))
        last_of_score = np.flatnonzero(np.diff(guessed.score, append=-np.inf))  # equal scores enter together
        for tolerance in tolerances:
            near = distance < tolerance
            hits = np.cumsum(_matched(guess[near], event[near], len(guessed)))[last_of_score]
            scores.append((hits / (last_of_score + 1)) @ np.diff(hits, prepend=0) / len(true))
    return float(np.mean(scores)) if scores else np.nan


def _pairs(true: EventList, guessed: EventList, reach: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each guess with each true event within reach: by guess, then by distance, then by the event's time."""
    # Complex numbers sort by their real part first, which searches sequences and times at once.
    events = np.sort(true.sequence + 1j * true.time)
    low, high = (np.searchsorted(events, guessed.sequence + 1j * (guessed.time + side * reach)) for side in (-1, 1))
    guess = np.repeat(np.arange(len(guessed)), high - low)
    event = low[guess] + np.arange(len(guess)) - np.searchsorted(guess, guess)
    distance = np.abs(events.imag[event] - guessed.time[guess])
    order = np.lexsort((event, distance, guess))
    return guess[order], event[order], distance[order]


def _matched(guess: np.ndarray, event: np.ndarray, guesses: int) -> np.ndarray:
    """Which guesses get an event, if each in turn takes the nearest that is free."""
    hit = np.zeros(guesses, dtype=bool)
    while len(guess):
        # A pair is settled once the event is the guess's nearest, and no surer guess can still take it.
        nearest, surest = (np.unique(each, return_index=True)[1] for each in (guess, event))
        settled = np.intersect1d(nearest, surest, assume_unique=True)
        hit[guess[settled]] = True
        left = ~hit[guess] & ~np.isin(event, event[settled])
        guess, event = guess[left], event[left]
    return hit
