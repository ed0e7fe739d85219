"""The stretches of rows that a net reads at once: whole sequences, or windows of long ones."""

from dataclasses import dataclass

import numpy as np

from harness.data.sequences import steps_of

SORTED_BATCHES = 16  # are made at a time from windows sorted by length, so that they hold little padding


@dataclass(frozen=True)
class Windows:
    sequences: np.ndarray
    starts: np.ndarray  # rows
    lengths: np.ndarray

    @classmethod
    def covering(cls, offsets: np.ndarray, size: int, stride: int, random: np.random.Generator | None) -> "Windows":
        """Windows inside each sequence that leave out no row. With `random`, their borders move."""
        lengths = np.diff(offsets)
        spare = np.maximum(lengths - size, 0)
        shift = np.where(spare > 0, random.integers(stride, size=len(spare)), 0) if random else np.zeros_like(spare)
        counts = 1 + -(-(spare + shift) // stride)
        sequences = np.repeat(np.arange(len(lengths)), counts)
        starts = np.clip(steps_of(np.cumsum([0, *counts])) * stride - shift[sequences], 0, spare[sequences])
        return cls(sequences, offsets[sequences] + starts, np.minimum(lengths, size)[sequences])

    @classmethod
    def marching(cls, offsets: np.ndarray, size: int, stride: int) -> "Windows":
        """One from every `stride`th row, so that which of them hold a row does not depend on how many rows follow."""
        counts = -(-np.diff(offsets) // stride)
        sequences = np.repeat(np.arange(len(counts)), counts)
        starts = offsets[sequences] + stride * steps_of(np.cumsum([0, *counts]))
        return cls(sequences, starts, np.minimum(offsets[sequences + 1] - starts, size))

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, chosen: np.ndarray | slice) -> "Windows":
        return Windows(self.sequences[chosen], self.starts[chosen], self.lengths[chosen])

    def with_any(self, rows: np.ndarray) -> "Windows":
        """Those that hold a row of this mask."""
        before = np.concatenate([[0], np.cumsum(rows)])
        return self[before[self.starts + self.lengths] > before[self.starts]]

    def rows(self, steps: int) -> tuple[np.ndarray, np.ndarray]:
        """The row behind each place of a batch that is padded to `steps`, and which places are not padding."""
        places, lengths = np.arange(steps), self.lengths[:, None]
        return self.starts[:, None] + np.minimum(places, lengths - 1), places < lengths

    def shuffled(self, batch_size: int, random: np.random.Generator) -> list["Windows"]:
        """Full batches of similar lengths. Some windows come twice, to fill the last."""
        order = np.resize(random.permutation(len(self)), -(-len(self) // batch_size) * batch_size)
        order = order[np.lexsort((self.lengths[order], np.arange(len(order)) // (SORTED_BATCHES * batch_size)))]
        return [self[batch] for batch in random.permutation(order.reshape(-1, batch_size))]
