"""Agglomerative merging of squares under a colour Gauss-Markov random field.

Panjwani and Healey, "Markov random field models for unsupervised segmentation of textured color
images", 1995.

A pixel's vector z has 16 entries: 1, the colour sums of its four opposite pairs of neighbours,
and its own colour. A region's scatter matrix, the sum of z zᵀ, is a sufficient statistic.
"""

import math

import numpy as np

from .._core.arrays import Array
from .._core.jit import inner, serial
from .._core.simd import BYTES, load, splat, store
from .._core.threads import run_by_size
from .._core.validation import check_integer, check_positive
from ..stages.region_graph import (
    RegionGraph,
    contract_nodes,
    create_graph,
    find_adjacent_pairs,
    update_queue,
)
from ..stages.resizing import resize_labels
from ..stages.working_image import MIN_STANDARD_DEVIATION, reduce_image, select_valid

# One (dy, dx) of each opposite pair of the eight neighbours. A pair shares its weights.
NEIGHBOURS = ((0, 1), (1, 0), (1, 1), (1, -1))
MIN_NOISE = 1e-6
_SIZE = 16  # of z
_LANES = BYTES // 8  # of float64


def segment(
    image: Array,
    valid_mask: Array | None,
    n_classes: int | None,
    rng: np.random.Generator,
    *,
    block: int = 8,
    noise: float = 0.15,
    threshold: float = 0.003,
    resize: bool = True,
) -> Array:
    """Repeatedly merge the two adjacent regions whose union loses least pseudo-likelihood.

    Regions start as squares of side `block`. Without `n_classes`, merging stops when the loss
    would exceed `threshold` nats per pixel of the image. The model assumes white noise with
    `noise` times the image's variance, which regularizes the fit of small regions.
    """
    block = check_integer("block", block, minimum=4)
    check_positive("threshold", threshold, allow_zero=True)
    noise = max(check_positive("noise", noise, allow_zero=True), MIN_NOISE)
    reduced, valid_mask = reduce_image(image, valid_mask, resize, block)
    scatters = compute_square_scatters(
        _normalize_image(reduced, valid_mask), valid_mask, block, noise
    )
    max_cost = np.inf if n_classes else threshold * scatters[..., 0, 0].sum()
    labels = merge_squares(scatters, n_classes or 1, max_cost)
    rows, columns = (np.arange(side) // block for side in reduced.shape[:2])
    return resize_labels(labels.take(columns, axis=1)[rows], image.shape[:2])


def _normalize_image(image: Array, valid_mask: Array | None) -> Array:
    """Return (3, H, W) float64 planes with zero means and a mean variance of 1."""
    planes = np.moveaxis(image, -1, 0).astype(float, order="C")
    pixels = np.moveaxis(planes, 0, -1)
    planes -= select_valid(pixels, valid_mask).mean(axis=0)[:, None, None]
    centred = select_valid(pixels, valid_mask).ravel("K")
    planes /= max(np.sqrt(centred @ centred / centred.size), MIN_STANDARD_DEVIATION)
    return planes


@inner
def _add_outer_products(vectors: Array, count: int, scatter: Array) -> None:
    """Add z zᵀ to the upper triangle of `scatter`, for the first `count` rows z of `vectors`."""
    for row in range(0, _SIZE, 4):
        for column in range(row - row % _LANES, _SIZE, _LANES):
            index = row * _SIZE + column
            sum0, sum1 = load(scatter, index), load(scatter, index + _SIZE)
            sum2, sum3 = load(scatter, index + 2 * _SIZE), load(scatter, index + 3 * _SIZE)
            for n in range(count):
                z = load(vectors, n * _SIZE + column)
                sum0 = sum0 + splat(vectors[n, row]) * z
                sum1 = sum1 + splat(vectors[n, row + 1]) * z
                sum2 = sum2 + splat(vectors[n, row + 2]) * z
                sum3 = sum3 + splat(vectors[n, row + 3]) * z
            store(scatter, index, sum0)
            store(scatter, index + _SIZE, sum1)
            store(scatter, index + 2 * _SIZE, sum2)
            store(scatter, index + 3 * _SIZE, sum3)


@serial
def _accumulate_scatters(
    start: int, stop: int, padded: Array, valid_mask: Array, side: int, noise: float, out: Array
) -> None:
    """Fill the rows `start` to `stop` of `out` from the flattened (3, H + 2, W + 2) `padded`."""
    height, width = valid_mask.shape
    vectors = np.empty((side * side, _SIZE))
    for row in range(start, stop):
        for column in range(out.shape[1]):
            count = 0
            for y in range(row * side + 1, min((row + 1) * side, height) + 1):
                for x in range(column * side + 1, min((column + 1) * side, width) + 1):
                    vectors[count, 0] = 1
                    for channel in range(3):
                        centre = (channel * (height + 2) + y) * (width + 2) + x
                        for pair in range(len(NEIGHBOURS)):
                            step = NEIGHBOURS[pair][0] * (width + 2) + NEIGHBOURS[pair][1]
                            # Unsigned indices omit Numba's handling of negative indices.
                            a, b = np.uint64(centre + step), np.uint64(centre - step)
                            vectors[count, 1 + 3 * pair + channel] = padded[a] + padded[b]
                        vectors[count, _SIZE - 3 + channel] = padded[np.uint64(centre)]
                    count += int(valid_mask[y - 1, x - 1])  # an invalid pixel's row is reused
            scatter = out[row, column]
            _add_outer_products(vectors, count, scatter)
            for i in range(1, _SIZE):  # a sum of two pixels has twice the noise variance
                scatter[i, i] += noise * count * (2 if i < _SIZE - 3 else 1)


def compute_square_scatters(
    planes: Array, valid_mask: Array | None, side: int, noise: float
) -> Array:
    """Return the scatter matrices of the squares of (3, H, W) `planes`: (rows, columns, 16, 16).

    Only the upper triangles are complete. They include white noise of variance `noise`.
    """
    height, width = planes.shape[1:]
    valid_mask = np.ones((height, width), bool) if valid_mask is None else valid_mask.copy()
    padded = np.pad(planes, [(0, 0), (1, 1), (1, 1)], mode="reflect").ravel()
    out = np.zeros((math.ceil(height / side), math.ceil(width / side), _SIZE, _SIZE))
    run_by_size(_accumulate_scatters, len(out), out.size, padded, valid_mask, side, noise, out)
    return out


@inner
def _compute_loss(first: Array, second: Array, scatter: Array) -> float:
    """Return the negative log pseudo-likelihood of the union of two regions, up to a constant.

    That is n/2 log det Σ, where Σ is the covariance of the residuals when each channel is
    regressed on all channels of the neighbours. det(nΣ) is the product of the last three pivots
    of Gaussian elimination on the scatter matrix. `scatter` is a buffer.
    """
    for i in range(0, _SIZE * _SIZE, _LANES):
        store(scatter, i, load(first, i) + load(second, i))
    count, determinant = scatter[0, 0], 1.0
    if count == 0:
        return 0.0
    for pivot in range(_SIZE):
        scale = 1 / scatter[pivot, pivot]
        if pivot >= _SIZE - 3:
            determinant *= scatter[pivot, pivot] / count
        for row in range(pivot + 1, _SIZE):
            factor = splat(scatter[pivot, row] * scale)
            for column in range(row - row % _LANES, _SIZE, _LANES):
                index, pivot_row = row * _SIZE + column, load(scatter, pivot * _SIZE + column)
                store(scatter, index, load(scatter, index) - factor * pivot_row)
    return count / 2 * np.log(determinant)


@serial
def _merge_regions(
    graph: RegionGraph, scatters: Array, min_count: int, max_cost: float, parents: Array
) -> None:
    """Merge regions greedily, in `scatters`. `parents` receives the region that absorbed each."""
    square_count, edges = len(scatters), graph.edges
    buffer, empty_region = np.zeros((_SIZE, _SIZE)), np.zeros((_SIZE, _SIZE))
    losses, union_losses = np.zeros(square_count), np.zeros(len(edges))
    # Equal costs are ordered by region number. A union gets a new number, as in a dendrogram.
    numbers = parents.copy()
    for region in range(square_count):
        losses[region] = _compute_loss(scatters[region], empty_region, buffer)
    stale_count = len(edges)
    for step in range(square_count - min_count):
        for edge in graph.stale_edges[:stale_count]:
            a, b = edges[edge, 0], edges[edge, 1]
            union_losses[edge] = _compute_loss(scatters[a], scatters[b], buffer)
            # Regions with no valid pixel merge first, so that none remains as a class.
            is_empty = scatters[a, 0, 0] * scatters[b, 0, 0] == 0
            graph.costs[edge] = -np.inf if is_empty else union_losses[edge] - losses[a] - losses[b]
            low, high = min(numbers[a], numbers[b]), max(numbers[a], numbers[b])
            first, second = (high, low) if step else (low, high)
            graph.tie_keys[edge] = 2 * square_count * first + second
            update_queue(graph, edge)
        best = graph.tree[1]
        if not graph.costs[best] <= max_cost:
            return
        kept, absorbed = min(edges[best, 0], edges[best, 1]), max(edges[best, 0], edges[best, 1])
        for i in range(0, _SIZE * _SIZE, _LANES):
            store(scatters[kept], i, load(scatters[kept], i) + load(scatters[absorbed], i))
        losses[kept] = union_losses[best]
        numbers[kept] = square_count + step
        parents[absorbed] = kept
        stale_count = contract_nodes(graph, kept, absorbed)


def merge_squares(scatters: Array, min_count: int, max_cost: float) -> Array:
    """Merge squares until `min_count` regions remain or the cost exceeds `max_cost`.

    Return (rows, columns) labels from 0. `scatters` is overwritten.
    """
    parents = np.arange(scatters.shape[0] * scatters.shape[1])
    if len(parents) > min_count:
        graph = create_graph(find_adjacent_pairs(parents.reshape(scatters.shape[:2])), len(parents))
        _merge_regions(graph, scatters.reshape(-1, _SIZE, _SIZE), min_count, max_cost, parents)
    # Follow the links until each square has the root of its region.
    while not np.array_equal(grandparents := parents[parents], parents):
        parents = grandparents
    return np.unique(parents, return_inverse=True)[1].astype(np.int32).reshape(scatters.shape[:2])
