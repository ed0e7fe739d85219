"""Shape clusters: group a sample of sequences by the shape of a signal, then give every sequence its nearest group."""

from typing import Literal

import numpy as np

Distance = Literal["euclidean", "dtw"]

POINTS = 40  # that each sequence is resampled to, so that any lengths can be compared and averaged
WARP = 5  # points by which DTW may shift one curve against another
MOST_CLUSTERS = 40
NEIGHBOURS = 5


def resample(values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Sequences x POINTS, evenly spaced from each one's first step to its last. A missing value counts as zero."""
    places = offsets[:-1, None] + np.linspace(0, 1, POINTS) * (np.diff(offsets)[:, None] - 1)
    return np.interp(places, np.arange(len(values)), np.nan_to_num(values, posinf=0, neginf=0))


def distances(curves: np.ndarray, others: np.ndarray, distance: Distance) -> np.ndarray:
    if distance == "euclidean":
        from scipy.spatial.distance import cdist

        return np.asarray(cdist(curves, others))
    from dtaidistance import dtw

    both = np.concatenate([curves, others])
    block = ((0, len(curves)), (len(curves), len(both)))
    flat = dtw.distance_matrix_fast(both, block=block, window=WARP, compact=True, parallel=False, use_pruning=False)
    return np.asarray(flat).reshape(len(curves), len(others))


def mean_curves(curves: np.ndarray, distance: Distance) -> np.ndarray:
    """Distances, MDS into a plane, DBSCAN, and each cluster's mean, largest first. With no cluster, the mean of all."""
    from sklearn.cluster import DBSCAN
    from sklearn.manifold import MDS
    from sklearn.neighbors import NearestNeighbors

    overall = curves.mean(axis=0, keepdims=True)
    if len(curves) < 2 * NEIGHBOURS or (curves == curves[0]).all():
        return overall
    apart = distances(curves, curves, distance)
    scaling = MDS(2, metric="precomputed", init="classical_mds", n_init=1, max_iter=60, random_state=0)
    plane = scaling.fit_transform((apart + apart.T) / 2)
    # DBSCAN's default radius is in no unit of the data's. This one makes the denser half of the points cores.
    reach = NearestNeighbors(n_neighbors=NEIGHBOURS).fit(plane).kneighbors(plane)[0][:, -1]
    labels = DBSCAN(max(float(np.median(reach)), 1e-6 * apart.max()), min_samples=NEIGHBOURS).fit_predict(plane)
    largest = np.argsort(-np.bincount(labels[labels >= 0]), kind="stable")[:MOST_CLUSTERS]
    return np.array([curves[labels == label].mean(axis=0) for label in largest]) if len(largest) else overall
