"""The F-measure of two label maps' boundaries.

A boundary point is the midpoint of two adjacent valid pixels with different labels.
"""

import numpy as np

from .._core.arrays import Array
from .._core.threads import map_parallel


def _find_boundary_points(labels: Array, valid_mask: Array | None) -> Array:
    """Return the (N, 2) coordinates of the boundary points."""
    differs_below, differs_right = labels[1:] != labels[:-1], labels[:, 1:] != labels[:, :-1]
    if valid_mask is not None:
        differs_below &= valid_mask[1:] & valid_mask[:-1]
        differs_right &= valid_mask[:, 1:] & valid_mask[:, :-1]
    below, right = np.argwhere(differs_below), np.argwhere(differs_right)
    return np.concatenate([below + (0.5, 0), right + (0, 0.5)])


def compute_boundary_f_measure(
    labels: Array, truth: Array, valid_mask: Array | None, tolerance: float
) -> float:
    """Return the harmonic mean of boundary precision and recall.

    A point matches if the other map has one at a distance below `tolerance`, in pixels.
    """
    from scipy.spatial import KDTree

    found, expected = (_find_boundary_points(each, valid_mask) for each in (labels, truth))
    if len(found) == 0 or len(expected) == 0:
        return float(len(found) == len(expected))

    def compute_matched_fraction(points: Array, targets: Array) -> float:
        tree = KDTree(targets, balanced_tree=False, compact_nodes=False)  # the fastest to build
        distances, _ = tree.query(points, distance_upper_bound=tolerance)
        return float(np.mean(distances < tolerance))

    precision, recall = map_parallel(compute_matched_fraction, (found, expected), (expected, found))
    return 2 * precision * recall / (precision + recall) if precision else 0.0
