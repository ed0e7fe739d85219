"""Recordings at a coarser step, with statistics of the samples that each step stands for."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from harness.data.alignment import statistics_of
from harness.data.schema import Step
from harness.data.sequences import Sequences


def step_numbers(time: np.ndarray, width: float) -> np.ndarray:
    return np.floor(time / width + 1e-9)


def coarsened(data: Sequences, step: Step, time: str, derived: Mapping[str, np.ndarray]) -> Sequences:
    """A row for each step that has samples. Its time, and all that is not summarised, are its middle sample's."""
    numbers = step_numbers(data.inputs[time], step.width)
    opens = np.append(True, numbers[1:] != numbers[:-1])
    opens[data.offsets[:-1]] = True
    first = np.flatnonzero(opens)
    last = np.append(first[1:], data.rows)
    coarse = data.at((first + last) // 2, np.searchsorted(first, data.offsets))

    samples = {**data.inputs, **derived}
    found = (statistics_of(samples[name][None], first, last, step.statistics)[0] for name in step.summarised)
    summaries = dict(zip(step.names, (column for each in found for column in each), strict=True))
    kept = {name: values for name, values in coarse.inputs.items() if name not in step.signals}
    return replace(coarse, inputs=kept | summaries)
