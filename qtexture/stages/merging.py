"""Merging of clusters by Shi and Funt's Eq. 10, from counts, sums and scatter matrices."""

from typing import NamedTuple

import numpy as np

from .._core.arrays import Array, as_contiguous
from .._core.jit import inner, serial
from .region_graph import (
    RegionGraph,
    contract_nodes,
    create_graph,
    find_adjacent_pairs,
    update_queue,
)

# The ridge added to covariances, which are singular for grey and constant clusters.
_VARIANCE_RIDGE = 1e-6  # times the features' mean variance
_ROUNDING_RIDGE = 1e-10  # times their mean square, to ignore float32 rounding
_MAX_RUN_LENGTH = 200


class Merge(NamedTuple):
    """One step of merging: cluster `absorbed` joined cluster `kept`, at `separation` by Eq. 10."""

    kept: int
    absorbed: int
    separation: float


class MergeResult(NamedTuple):
    """The labels after merging, and the merges in order."""

    labels: Array  # each merged cluster has the lowest label among its parts
    order: list[Merge]


@serial
def _accumulate_moments(
    points: Array, labels: Array, counts: Array, sums: Array, scatters: Array
) -> None:
    """Add `points` to their labels' moments, by runs. Only the lower triangles are filled.

    Points with the label -1 are skipped.
    """
    dimension, start = points.shape[1], 0
    run = np.empty((dimension, _MAX_RUN_LENGTH))  # transposed, so that the sums are vectorized
    while start < len(points):
        k, length = labels[start], 0
        while start < len(points) and labels[start] == k and length < _MAX_RUN_LENGTH:
            for a in range(dimension):
                run[a, length] = points[start, a]
            start, length = start + 1, length + 1
        if k < 0:
            continue
        counts[k] += length
        for a in range(dimension):
            total = 0.0
            for i in range(length):
                total += run[a, i]
            sums[k, a] += total
            for b in range(a + 1):
                total = 0.0
                for i in range(length):
                    total += run[a, i] * run[b, i]
                scatters[k, a, b] += total


@inner
def mahalanobis(matrix: Array, difference: Array) -> float:
    """Return differenceᵀ matrix⁻¹ difference, by Gaussian elimination that overwrites both.

    `matrix` is symmetric positive definite, and only its lower triangle is read.
    """
    total, size = 0.0, len(difference)
    for pivot in range(size):
        scale = 1 / matrix[pivot, pivot]
        total += difference[pivot] * difference[pivot] * scale
        for a in range(pivot + 1, size):
            matrix[pivot, a] = matrix[a, pivot]  # a row is faster to read than a column
        for a in range(pivot + 1, size):
            factor = matrix[pivot, a] * scale
            difference[a] -= factor * difference[pivot]
            # Unsigned indices omit the handling of negative ones, which prevents vectorization.
            for b in range(np.uint64(pivot + 1), np.uint64(a + 1)):
                matrix[a, b] -= factor * matrix[pivot, b]
    return total


@inner
def _compute_separation(
    counts: Array, sums: Array, scatters: Array, ridge: float, i: int, j: int
) -> float:
    """Return Eq. 10 for clusters i and j: (μi - μj)ᵀ (Σi + Σj)⁻¹ (μi - μj)."""
    dimension = sums.shape[1]
    buffer = np.empty((dimension + 1, dimension))
    covariance, difference = buffer[:dimension], buffer[dimension]
    for a in range(dimension):
        difference[a] = sums[i, a] / counts[i] - sums[j, a] / counts[j]
        for b in range(a + 1):
            total = ridge if a == b else 0.0
            for k in (i, j):
                total += (scatters[k, a, b] - sums[k, a] * sums[k, b] / counts[k]) / counts[k]
            covariance[a, b] = total
    return mahalanobis(covariance, difference)


@serial
def _merge_greedily(
    graph: RegionGraph,
    counts: Array,
    sums: Array,
    scatters: Array,
    ridge: float,
    threshold: float,
    order: Array,
) -> int:
    """Merge the closest pair until none is below `threshold` or `order` is full.

    Return the number of merges. Each row of `order` receives the fields of a `Merge`.
    """
    edges, costs = graph.edges, graph.costs
    stale_count = len(edges)
    for step in range(len(order)):
        for edge in graph.stale_edges[:stale_count]:
            i, j = edges[edge, 0], edges[edge, 1]
            costs[edge] = _compute_separation(counts, sums, scatters, ridge, i, j)
            update_queue(graph, edge)
        best = graph.tree[1]
        if not costs[best] < threshold:
            return step
        kept, absorbed = min(edges[best, 0], edges[best, 1]), max(edges[best, 0], edges[best, 1])
        order[step, 0], order[step, 1], order[step, 2] = kept, absorbed, costs[best]
        counts[kept] += counts[absorbed]
        for a in range(sums.shape[1]):
            sums[kept, a] += sums[absorbed, a]
            for b in range(a + 1):
                scatters[kept, a, b] += scatters[absorbed, a, b]
        stale_count = contract_nodes(graph, kept, absorbed)
    return len(order)


def merge_clusters(
    features: Array,
    labels: Array,
    valid_mask: Array | None,
    threshold: float,
    n_classes: int | None,
    neighbours_only: bool = False,
    min_variance: float = 0,
) -> MergeResult:
    """Merge the closest pair of clusters until none is below `threshold`, or down to `n_classes`.

    `features` is (H, W, D) and `labels` (H, W). Pixels outside `valid_mask` enter no statistic.
    With `neighbours_only`, only clusters that touch can merge. `min_variance` is added to each
    cluster's variance in every direction.
    """
    points = as_contiguous(features).reshape(-1, features.shape[-1])
    valid_labels = labels if valid_mask is None else np.where(valid_mask, labels, -1)
    k, dimension = int(labels.max()) + 1, points.shape[1]
    counts, sums = np.zeros(k), np.zeros((k, dimension))
    scatters = np.zeros((k, dimension, dimension))
    _accumulate_moments(
        points, as_contiguous(valid_labels, np.int32).reshape(-1), counts, sums, scatters
    )
    mean_square = np.einsum("kaa->", scatters) / counts.sum() / dimension
    variance = max(mean_square - np.mean((sums.sum(0) / counts.sum()) ** 2), 0)
    ridge = _VARIANCE_RIDGE * variance + _ROUNDING_RIDGE * mean_square + np.finfo(np.float32).tiny
    ridge += 2 * min_variance

    pairs = find_adjacent_pairs(labels) if neighbours_only else np.transpose(np.triu_indices(k, 1))
    pairs = pairs[counts[pairs].all(axis=1)]  # without the clusters that have no valid pixel
    order = []
    if len(pairs):
        max_step_count = max(int(np.count_nonzero(counts)) - (n_classes or 1), 0)
        steps = np.empty((max_step_count, 3))
        threshold = np.inf if n_classes else float(threshold)
        graph = create_graph(pairs, k)
        step_count = _merge_greedily(graph, counts, sums, scatters, ridge, threshold, steps)
        order = [Merge(int(a), int(b), value) for a, b, value in steps[:step_count].tolist()]
    return MergeResult(apply_merges(labels, order), order)


def apply_merges(labels: Array, order: list[Merge]) -> Array:
    """Apply a sequence of merges to a label map.

    Parameters
    ----------
    labels : (H, W) ndarray of int
        Non-negative cluster labels, such as `initial_labels` of a `shi_funt.trace`.
    order : list of Merge
        The merges, such as the first few of the trace's `merge_order`.

    Returns
    -------
    (H, W) ndarray of int32
        `labels`, with each `absorbed` label replaced by the `kept` one.

    References
    ----------
    .. [1] L. Shi and B. Funt, "Quaternion color texture segmentation", Computer Vision and Image
       Understanding 107, 88-96, 2007, Eq. 10.

    Examples
    --------
    >>> import numpy as np
    >>> from qtexture.stages.merging import Merge, apply_merges
    >>> apply_merges(np.array([[0, 1, 2, 3]]), [Merge(1, 3, 0.5), Merge(0, 1, 2.0)]).tolist()
    [[0, 0, 2, 0]]
    """
    max_label = max([int(labels.max()), *(max(merge[:2]) for merge in order)])
    targets = np.arange(max_label + 1, dtype=np.int32)
    for kept, absorbed, _ in reversed(order):
        targets[absorbed] = targets[kept]
    return targets.take(labels)
