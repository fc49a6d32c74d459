"""The F-measure of two label maps' boundaries, in time proportional to the number of pixels.

A boundary point is the midpoint of two adjacent valid pixels with different labels. The points
lie on a (2H - 1, 2W - 1) grid of half pixels, in which all distances here are measured.
"""

import numpy as np

from .._core.arrays import Array
from .._core.jit import serial
from .._core.threads import map_parallel


def _find_boundary_points(labels: Array, valid_mask: Array | None) -> Array:
    grid = np.zeros([2 * size - 1 for size in labels.shape], bool)
    grid[1::2, ::2], grid[::2, 1::2] = labels[1:] != labels[:-1], labels[:, 1:] != labels[:, :-1]
    if valid_mask is not None:
        grid[1::2, ::2] &= valid_mask[1:] & valid_mask[:-1]
        grid[::2, 1::2] &= valid_mask[:, 1:] & valid_mask[:, :-1]
    return grid


@serial
def _count_matches(points: Array, targets: Array, half_widths: Array, distances: Array) -> int:
    """Count the `points` inside the disc around any of the `targets`.

    The disc covers |dx| <= `half_widths[|dy|]`, and the last half width is -1. `distances` is a
    buffer for the vertical distance to the nearest target, clipped to that last index.
    """
    height, width = points.shape
    max_distance, count = len(half_widths) - 1, 0
    for y in range(height):
        for x in range(width):
            from_above = min(int(distances[y - 1, x]) + 1, max_distance) if y else max_distance
            distances[y, x] = 0 if targets[y, x] else from_above
    is_covered = np.empty(width, np.bool_)
    for y in range(height - 1, -1, -1):
        if y < height - 1:
            for x in range(width):
                distances[y, x] = min(int(distances[y, x]), int(distances[y + 1, x]) + 1)
        right, left = -1, width  # the extent of the discs centred before, and after, x
        for x in range(width):
            right = max(right, x + half_widths[distances[y, x]])
            is_covered[x] = x <= right
        for x in range(width - 1, -1, -1):
            left = min(left, x - half_widths[distances[y, x]])
            count += int(points[y, x] & (is_covered[x] | (x >= left)))
    return count


def compute_boundary_f_measure(
    labels: Array, truth: Array, valid_mask: Array | None, tolerance: float
) -> float:
    """Return the harmonic mean of boundary precision and recall.

    A point matches if the other map has one at a distance below `tolerance`, in pixels.
    """
    grids = [_find_boundary_points(each, valid_mask) for each in (labels, truth)]
    point_counts = [np.count_nonzero(grid) for grid in grids]
    if not all(point_counts):
        return float(not any(point_counts))
    squares = np.arange(int(2 * tolerance) + 2) ** 2
    half_widths = np.searchsorted(squares, (2 * tolerance) ** 2 - squares) - 1

    def count_matches(points: Array, targets: Array) -> int:
        distances = np.empty(points.shape, np.min_scalar_type(len(half_widths)))
        return _count_matches(points, targets, half_widths, distances)

    precision, recall = np.divide(map_parallel(count_matches, grids, grids[::-1]), point_counts)
    return float(2 * precision * recall / (precision + recall)) if precision else 0.0
