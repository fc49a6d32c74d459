"""Ward's agglomerative clustering of a grid, in which only 4-neighbours merge."""

import numpy as np

from .._core.arrays import Array
from .._core.jit import nonallocating
from .._core.simd import LANES, load, load_scalar, pad_to_lanes, splat, store, sum_lanes

_MIN_WEIGHT = 1e-6
_NO_KEY, _INDEX_MASK = 2**63 - 1, 2**32 - 1


@nonallocating
def _find_nearest_neighbours(
    means: Array, weights: Array, parents: Array, edges: Array, keys: Array
) -> int:
    """Find each cluster's merge of minimum increase in the sum of squares, as its minimum key.

    A key has the bits of that increase above the index of the neighbour, so that no branch is
    needed. Also move the `edges` to the merged clusters, and return the number that are left.
    """
    size, edge_count, previous_i, previous_j = means.shape[1], 0, -1, -1
    for edge in range(len(edges)):
        i, j = load_scalar(parents, edges[edge, 0]), load_scalar(parents, edges[edge, 1])
        edges[np.uint64(edge_count), 0], edges[np.uint64(edge_count), 1] = i, j
        # Loops are dropped, and repeats, which shortens each straight border to one edge.
        edge_count += (i != j) & ((i != previous_i) | (j != previous_j))
        previous_i, previous_j = i, j
    for edge in range(edge_count):
        i, j, squares = edges[edge, 0], edges[edge, 1], splat(np.float32(0))
        for d in range(0, size, LANES):
            difference = load(means, i * size + d) - load(means, j * size + d)
            squares = squares + difference * difference
        a, b = load_scalar(weights, i), load_scalar(weights, j)
        # In a flat area, small clusters merge first.
        cost = np.float32((sum_lanes(squares) + np.float32(1e-9)) * a * b / (a + b))
        key = np.int64(cost.view(np.int32)) << 32
        keys[np.uint64(i)] = min(load_scalar(keys, i), key | j)
        keys[np.uint64(j)] = min(load_scalar(keys, j), key | i)
    return edge_count


@nonallocating
def _rank_clusters(roots: Array, keys: Array, weights: Array, min_weight: float) -> None:
    """Put the cost of each root's merge in the bits above it, negative below `min_weight`."""
    for index, i in enumerate(roots):
        roots[index] = (keys[i] & ~_INDEX_MASK) | np.int64(weights[i] < min_weight) << 63 | i


@nonallocating
def _merge_pairs(
    means: Array, weights: Array, parents: Array, keys: Array, roots: Array, count: int
) -> int:
    """Merge the first `count` of the ranked `roots` into their nearest clusters, in disjoint pairs.

    Move the other roots to the front, without their keys, and return their number.
    """
    size, root_count = means.shape[1], 0
    for index in range(len(roots)):
        i = roots[index] & _INDEX_MASK
        j = keys[i] & _INDEX_MASK
        if index < count and keys[i] < _NO_KEY and keys[j] < _NO_KEY:
            fraction = splat(weights[i] / (weights[i] + weights[j]))
            for d in range(0, size, LANES):
                mean = load(means, j * size + d)
                store(means, j * size + d, mean + (load(means, i * size + d) - mean) * fraction)
            weights[j] += weights[i]
            parents[i] = j
            keys[i] = keys[j] = _NO_KEY
        else:
            roots[root_count] = i
            root_count += 1
    for i in roots[:root_count]:
        keys[i] = _NO_KEY
    return root_count


def cluster_grid(features: Array, weights: Array, cluster_count: int, min_weight: float) -> Array:
    """Merge the sites of (H, W, D) `features`, of (H, W) `weights`, into connected clusters.

    In each round, the cheaper half of the clusters merge with their nearest neighbours, in
    disjoint pairs. Clusters lighter than `min_weight` come first.
    Return (H, W): the flat index of one site of each site's cluster.
    """
    sites = np.arange(weights.size).reshape(weights.shape)
    means = np.zeros((sites.size, pad_to_lanes(features.shape[2])), np.float32)
    means[:, : features.shape[2]] = features.reshape(sites.size, -1)
    weights = np.add(weights.reshape(-1), _MIN_WEIGHT, dtype=np.float32)
    pairs = (sites[1:], sites[:-1]), (sites.T[1:], sites.T[:-1])
    edges = np.concatenate([np.stack(pair, 2).reshape(-1, 2) for pair in pairs])
    roots, parents = np.tile(sites.reshape(-1), (2, 1))
    keys = np.full(sites.size, _NO_KEY)
    while len(roots) > cluster_count:
        edges = edges[: _find_nearest_neighbours(means, weights, parents, edges, keys)]
        _rank_clusters(roots, keys, weights, float(min_weight))
        roots.sort()
        count = min(len(roots) // 2, len(roots) - cluster_count)
        roots = roots[: _merge_pairs(means, weights, parents, keys, roots, count)]
    while not np.array_equal(grandparents := parents[parents], parents):
        parents = grandparents
    return parents.reshape(sites.shape)
