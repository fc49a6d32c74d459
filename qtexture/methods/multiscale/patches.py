"""Student-t models of each class's pixel patches, and their costs on blocks."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from ..._core.arrays import Array
from ..._core.jit import inner, nonallocating, serial
from ..._core.simd import (
    LANES,
    fast_log,
    fast_min,
    load,
    load_scalar,
    pad_to_lanes,
    select_less,
    splat,
    store,
)
from ..._core.threads import run_by_size
from ...stages.correlation import get_window_indices
from ...stages.potts import FORBIDDEN_COST
from .working_image import Grid, WorkingImage


class PatchModels(NamedTuple):
    """Patch x has the squared distance |whiteners[k] x - centres[k]|² from class k."""

    whiteners: Array  # (K, n, w, w, D)
    centres: Array  # (K, n)
    log_scales: Array  # (K,): half the log determinant of the covariance


@nonallocating
def _copy_patches(
    values: Array, size: int, window: int, rows: Array, columns: Array, offsets: Array, out: Array
) -> None:
    """Copy the flat `offsets` of a patch in each (K, N) cell of `size` pixels to `out`."""
    height, width, channel_count = values.shape
    for k in range(len(rows)):
        dy = dx = 0
        for draw in range(rows.shape[1]):
            top = min(max(rows[k, draw] * size + dy - window // 2, 0), height - window)
            left = min(max(columns[k, draw] * size + dx - window // 2, 0), width - window)
            for i in range(len(offsets)):
                out[k, draw, i] = load_scalar(
                    values, (top * width + left) * channel_count + offsets[i]
                )
            # The offset within a cell varies, as a texture or a JPEG grid may have its period.
            dy += 1
            if dy == size:
                dy, dx = 0, (dx + 1) % size


def compute_patch_moments(
    image: WorkingImage, labels: Array, is_inside: Array, class_count: int, window: int, count: int
) -> Array:
    """Return each class's sum of v vᵀ, v = (patch, 1), over `count` patches or one for each site.

    `labels` are on cells. A class's patches come from its valid cells in `is_inside`, if those
    exceed `count` or a tenth of its cells by at least 8. Otherwise they come from all its cells.
    """
    size = len(image.values) // len(labels)
    is_inside = is_inside & (image.get_box_weights(size) > 0)
    # The key of a cell of class k is 2 k if it is inside, and otherwise 2 k + 1.
    keys = (2 * labels + ~is_inside).astype(np.uint16).ravel()  # 16 bits sort in linear time
    order = np.argsort(keys, kind="stable")
    key_starts = np.searchsorted(keys[order], np.arange(2 * class_count + 1, dtype=np.uint16))
    class_starts = key_starts[:-1:2]
    inside_counts = key_starts[1::2] - class_starts
    total_counts = key_starts[2::2] - class_starts
    has_enough_inside = inside_counts >= np.minimum(total_counts / 10, count) + 8
    site_counts = np.where(has_enough_inside, inside_counts, total_counts)
    ranks = class_starts[:, None] + np.arange(count) * site_counts[:, None] // count
    sites = order.astype(np.uint32).take(ranks, mode="clip")
    rows = sites // np.uint32(labels.shape[1])
    columns = sites - rows * np.uint32(labels.shape[1])
    row_starts = np.arange(window) * image.values[0].size
    offsets = np.add.outer(row_starts, np.arange(window * image.values.shape[2])).ravel()
    vectors = np.ones((class_count, count, len(offsets) + 1))
    _copy_patches(image.values, size, window, rows, columns, offsets, vectors)
    return vectors.mT @ vectors * np.minimum(site_counts / count, 1)[:, None, None]


def fit_patch_models(moments: Array, channel_count: int, noise: float) -> PatchModels:
    """Fit a model to each class's `moments`, with white `noise` of that deviation added."""
    # The last entry of a class's moments is its patch count. A class without patches, as when its
    # only cell also contains a marker of another class, gets the moments of all classes.
    moments = np.where(moments[:, -1:, -1:] > 0, moments, moments.sum(0))
    moments = moments / moments[:, -1:, -1:]
    means, size = moments[:, :-1, -1:], moments.shape[1] - 1
    covariances = moments[:, :-1, :-1] - means * means.mT
    roots = np.linalg.cholesky(covariances + noise**2 * np.eye(size))
    whiteners = np.linalg.inv(roots)
    window = round((size // channel_count) ** 0.5)
    return PatchModels(
        whiteners.reshape(-1, size, window, window, channel_count).astype(np.float32),
        (whiteners @ means)[..., 0].astype(np.float32),
        np.log(np.einsum("kii->ki", roots)).sum(1).astype(np.float32),
    )


@inner
def _list_classes(labels: Array, left: int, entries: Array) -> int:
    """Fill `entries` with each (class, slot) of `LANES` columns of `labels`; return their count."""
    count = 0
    for slot in range(len(labels)):
        first = count
        for x in range(left, left + LANES):
            k = int(load_scalar(labels, slot * labels.shape[1] + x))
            is_new = k >= 0
            for entry in range(first, count):
                is_new &= entries[entry, 0] != k
            if is_new:
                entries[count, 0], entries[count, 1] = k, slot
                count += 1
    return count


@inner
def _compute_distances(patches: Array, weights: Array, k: int) -> Any:
    """Return the squared distances of (n + 1, LANES) `patches`, which end in 1, from class `k`."""
    total = zero = splat(np.float32(0))
    for group in range(weights.shape[1]):
        a = b = c = d = zero
        for i in range(len(patches)):
            x = load(patches, i * LANES)
            index = ((k * weights.shape[1] + group) * len(patches) + i) * 4
            a = a + x * splat(load_scalar(weights, index))
            b = b + x * splat(load_scalar(weights, index + 1))
            c = c + x * splat(load_scalar(weights, index + 2))
            d = d + x * splat(load_scalar(weights, index + 3))
        total = total + (a * a + b * b) + (c * c + d * d)
    return total


@serial
def _add_costs(
    start: int,
    stop: int,
    values: Array,
    rows: Array,
    columns: Array,
    weights: Array,
    constants: Array,
    labels: Array,
    out: Array,
) -> None:
    """Add the patch costs of the cell rows `start` to `stop` to (block rows, slots, columns) `out`.

    `rows` and `columns` are (positions in a block, n, blocks): their sum indexes `values`.
    `constants` has the degrees of freedom, the exponent, the maximum cost, and each log scale.
    """
    slot_count, width = out.shape[1], out.shape[2]
    factor = len(out) // len(labels)  # blocks per cell
    size = weights.shape[2] - 1  # n, the values in a patch
    scale = splat(np.float32(1 / len(rows) ** 2))  # averages the patches of a block
    entries = np.empty((slot_count * LANES, 2), np.int64)
    buffer = np.empty((size + 1 + len(entries), LANES), np.float32)
    patches, costs = buffer[: size + 1], buffer[size + 1 :]
    zero, infinite = splat(np.float32(0)), splat(np.float32(np.inf))
    store(patches, size * LANES, splat(np.float32(1)))
    for row in range(start, stop):
        for x in range(0, width, LANES):
            count = _list_classes(labels[row], x, entries)
            if count <= 1:  # the best class costs 0
                continue
            # Each step is one row of blocks in the cell, and one patch position in those blocks.
            for step in range(factor * len(rows) ** 2):
                y, position = row * factor + step % factor, step // factor
                for i in range(size):
                    top = rows[position // len(rows), i, y]
                    left = ((position % len(rows)) * size + i) * width + x
                    for lane in range(LANES):
                        patches[i, lane] = load_scalar(
                            values, top + load_scalar(columns, left + lane)
                        )
                minimum = infinite
                for entry in range(count):
                    k, slot = entries[entry, 0], entries[entry, 1]
                    cost = fast_log(_compute_distances(patches, weights, k) + splat(constants[0]))
                    cost = cost * splat(constants[1]) + splat(constants[3 + k])
                    slot_labels = load(labels, (row * slot_count + slot) * width + x)
                    # The cost is infinite in the lanes whose slot has a class other than k.
                    mismatch = slot_labels - splat(np.float32(k))
                    cost = select_less(zero, mismatch * mismatch, infinite, cost)
                    store(costs, entry * LANES, cost)
                    minimum = fast_min(cost, minimum)
                for entry in range(count):
                    cost = load(costs, entry * LANES)
                    site = (y * slot_count + entries[entry, 1]) * width + x
                    excess = fast_min(cost - minimum, splat(constants[2])) * scale
                    store(out, site, load(out, site) + select_less(cost, infinite, excess, zero))


@functools.lru_cache(maxsize=8)
def _compute_patch_indices(shape: tuple[int, ...], window: int, grid: Grid) -> tuple[Array, Array]:
    """Return the `rows` and `columns` of `_add_costs`, for values of `shape`."""
    y, x, channel = np.indices((window, window, shape[2])).reshape(3, -1, 1)
    step = min(grid.sample_step, grid.block_size)
    positions = np.arange(step // 2, grid.block_size, step)[:, None, None]
    counts = shape[0] // grid.block_size, pad_to_lanes(shape[1] // grid.block_size)
    rows, columns = (
        indices.take(positions + offsets + grid.block_size * np.arange(count), mode="clip")
        for indices, offsets, count in zip(
            get_window_indices(shape, window), (y, x), counts, strict=True
        )
    )
    return rows * shape[1] * shape[2], columns * shape[2] + channel


def compute_patch_costs(
    values: Array,
    models: PatchModels,
    slot_to_label: Array,
    is_valid: Array,
    grid: Grid,
    degrees_of_freedom: float,
    max_cost: float,
) -> Array:
    """Return (rows, slots, columns) on blocks: the negative log-likelihood of each slot's class.

    `slot_to_label` and `is_valid` are on cells, and a slot of -1 is forbidden. The cost of a patch
    is relative to its best class and at most `max_cost`; a block has the mean of its patches.
    """
    class_count, size, window = models.whiteners.shape[:3]
    padded_size = math.ceil(size / 4) * 4  # `_compute_distances` takes 4 rows at once
    weights = np.zeros((class_count, padded_size, size + 1), np.float32)
    weights[:, :size, :-1] = models.whiteners.reshape(class_count, size, -1)
    weights[:, :size, -1] = -models.centres
    width = values.shape[1] // grid.block_size
    labels = np.full((*slot_to_label.shape[:2], pad_to_lanes(width)), -1, np.float32)
    labels[..., :width] = slot_to_label.repeat(grid.blocks_per_cell, 2)
    out = (FORBIDDEN_COST * (labels < 0)).repeat(grid.blocks_per_cell, 0)
    # The kernel skips labels of -1, so the permitted slots of an invalid cell keep the cost 0.
    np.copyto(labels[..., :width], -1, where=~is_valid.repeat(grid.blocks_per_cell, 1)[:, None])
    exponent = (degrees_of_freedom + size) / 2
    run_by_size(
        _add_costs,
        len(labels),
        out.size,
        values,
        *_compute_patch_indices(values.shape, window, grid),
        weights.reshape(class_count, -1, 4, size + 1).swapaxes(2, 3).copy(),
        np.append([degrees_of_freedom, exponent, max_cost], models.log_scales).astype(np.float32),
        labels,
        out,
    )
    return out[..., :width]
