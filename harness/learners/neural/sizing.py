"""The size of a net and of its batches, from the data and from the work that the allowance pays for."""

from dataclasses import dataclass

import numpy as np

from harness.learners.base import Allowance
from harness.learners.neural.hardware import Hardware
from harness.learners.neural.settings import NetSettings

# What did best on 36,000 scored rows in 30 s on one core. Other cases are scaled from this one.
WIDTH, BATCH_ROWS, WORK, SCORED_ROWS = 64, 2000, 3.5e6, 36_000
LEARNING_RATES = {"muon": 8e-3, "adamw": 4e-3}
NARROWEST, WIDEST, FEWEST_WINDOWS = 32, 512, 8
REAL_PASSES = 30  # up to which real sequences are still new enough for synthetic ones to add nothing
SYNTHETIC_WORTH = 10  # times the real rows
MOST_POOL_ROWS = 300_000


@dataclass(frozen=True)
class Size:
    width: int
    batch: int  # windows
    learning_rate: float
    synthetic: float  # the share of each batch
    pool_rows: int  # synthetic ones that are drawn at a time

    @classmethod
    def choose(
        cls, settings: NetSettings, allowance: Allowance, hardware: Hardware, lengths: np.ndarray, scored_rows: int
    ) -> "Size":
        """`lengths` are those of the windows that cover the training data."""
        work: float  # the rows that a net of the reference width would get through
        if allowance.steps:
            work = allowance.steps * (settings.batch_size * lengths.mean() if settings.batch_size else BATCH_ROWS)
        else:
            work = max(allowance.left(), 0.1) * hardware.rows_a_second
        # Size goes with the root of the work, once the fixed cost of each step no longer favours a larger net.
        growth = min(work / WORK, (work / WORK + 3) / 4) ** 0.25
        synthetic = min(settings.synthetic, 1 - REAL_PASSES * lengths.sum() / work)
        synthetic = synthetic if synthetic >= settings.synthetic / 3 else 0.0

        data_allows = (scored_rows * (SYNTHETIC_WORTH if synthetic else 1) / SCORED_ROWS) ** 0.5
        width = settings.width or int(np.clip(16 * round(WIDTH * min(growth, data_allows) / 16), NARROWEST, WIDEST))
        batch = settings.batch_size or max(round(BATCH_ROWS * growth / lengths.mean() / 8) * 8, FEWEST_WINDOWS)
        rate = settings.learning_rate or LEARNING_RATES[settings.optimiser] * (WIDTH / width) ** 0.5
        pool_rows = np.clip(work * synthetic / settings.synthetic_passes, 1, MOST_POOL_ROWS)
        return cls(width, min(batch, len(lengths)), rate, float(synthetic), int(pool_rows))
