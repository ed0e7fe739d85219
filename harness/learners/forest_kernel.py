"""Walking the trees of a saved forest."""

import numpy as np

from harness.features.compiling import compiled

_SIGNATURE = "f8[:, ::1](f4[:, ::1], i4[::1], f8[::1], b1[::1], i4[::1], i4[::1], f4[:, ::1], i8[::1], i8[::1])"


def _mean_of_leaves(
    x: np.ndarray,
    feature: np.ndarray,
    threshold: np.ndarray,
    missing_left: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    values: np.ndarray,
    node_ends: np.ndarray,
    leaf_ends: np.ndarray,
) -> np.ndarray:
    total = np.zeros((len(x), values.shape[1]))
    for tree in range(len(node_ends)):
        root, first_leaf = (node_ends[tree - 1], leaf_ends[tree - 1]) if tree else (0, 0)
        for row in range(len(x)):
            node = root
            while feature[node] >= 0:
                value = x[row, feature[node]]
                goes_left = missing_left[node] if np.isnan(value) else value <= threshold[node]
                node = root + (left[node] if goes_left else right[node])
            for target in range(values.shape[1]):
                total[row, target] += values[first_leaf + left[node], target]
    return total / len(node_ends)


mean_of_leaves = compiled(_mean_of_leaves, _SIGNATURE)  # on import, and so before a job's clock starts
