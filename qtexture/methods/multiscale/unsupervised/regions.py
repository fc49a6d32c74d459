"""Statistics of regions and of their borders. Each is additive, so merging only sums them."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ...._core.arrays import Array
from ...._core.jit import inner, nonallocating
from ...._core.simd import fast_log, load_scalar
from ..config import Config
from .cells import Cells
from .estimation import compute_sample_weights
from .oversegmentation import get_cell_labels

LENGTH, SHARPNESS, FEATURE_DIFFERENCE = range(3)  # the last axis of a table of borders


class RegionStatistics(NamedTuple):
    """Areas are in pixels, and lengths in cells."""

    areas: Array  # (R,)
    moments: Array  # (R, n, n): weighted sums of v vᵀ, v = (slow features, appearance, 1)
    borders: Array  # (R, R, 3): the length, and two integrals along it


@inner
def _measure_sharpness(
    values: Array, first: int, step: int, border: int, length: int, floor: float
) -> float:
    """Return the log ratio of the largest of three pixel differences at `border` to six beside it.

    The line of `length` pixels starts at the flat index `first`, and `floor` is added to each
    difference.
    """
    peak = total = np.float32(0)
    for offset in range(-4, 5):
        a = first + min(max(border + offset - 1, 0), length - 1) * step
        b = first + min(max(border + offset, 0), length - 1) * step
        jump = np.float32(floor)
        for channel in range(values.shape[2]):
            jump += abs(load_scalar(values, a + channel) - load_scalar(values, b + channel))
        if abs(offset) <= 1:
            peak = max(peak, jump)
        else:
            total += jump
    return fast_log(np.float32(6) * peak / total)


@nonallocating
def _add_borders(
    values: Array, features: Array, weights: Array, labels: Array, floor: float, out: Array
) -> None:
    """Add to `out[i, j]` the terms of each pair of adjacent blocks with `labels` i and j."""
    height, width = labels.shape
    size, factor = len(values) // height, height // len(weights)
    shift = int(np.log2(factor))  # `>> shift` converts blocks to cells
    reach = factor + factor // 2  # blocks from the border, at which features are compared
    channel_count = values.shape[2]
    pitch = values.shape[1] * channel_count
    for dy in range(2):
        dx = 1 - dy
        for y in range(height - dy):
            for x in range(width - dx):
                i = load_scalar(labels, y * width + x)
                j = load_scalar(labels, (y + dy) * width + x + dx)
                if i == j:
                    continue
                top, left = max(y - dy * reach, 0) >> shift, max(x - dx * reach, 0) >> shift
                bottom = min(y + dy * (reach + 1), height - 1) >> shift
                right = min(x + dx * (reach + 1), width - 1) >> shift
                distance = np.float32(1)
                for a in range(features.shape[2]):
                    distance += (features[top, left, a] - features[bottom, right, a]) ** 2
                # The line of pixels runs down a column if `dy` is 1, and otherwise along a row.
                if dy:
                    first, step = size * x * channel_count, pitch
                    border, length = size * (y + 1), size * height
                else:
                    first, step = size * y * pitch, channel_count
                    border, length = size * (x + 1), size * width
                sharpness = _measure_sharpness(values, first, step, border, length, floor)
                weight = weights[y >> shift, x >> shift] / factor
                out[i, j, LENGTH] += weight
                out[i, j, SHARPNESS] += weight * sharpness
                out[i, j, FEATURE_DIFFERENCE] += weight * fast_log(distance)


def measure_borders(
    values: Array, features: Array, weights: Array, labels: Array, config: Config
) -> Array:
    """Return (R, R, 3): the length of each border in cells, and two integrals along it.

    `values` are on pixels, `features` and `weights` on cells, and the regions `labels` on blocks.
    """
    count = labels.max() + 1
    borders = np.zeros((count, count, 3))
    _add_borders(values, features, weights, labels, float(config.min_pixel_difference), borders)
    borders[..., SHARPNESS] -= config.sharpness_offset * borders[..., LENGTH]
    return borders + borders.swapaxes(0, 1)


def _compute_moments(
    cells: Cells, slow_features: Array, labels: Array, count: int, config: Config
) -> Array:
    vectors = np.dstack([slow_features, cells.appearance, np.ones_like(cells.weights)])
    vectors *= np.sqrt(compute_sample_weights(labels, cells.weights, config))[..., None]
    order = np.argsort(labels.ravel().astype(np.uint16), kind="stable")
    ends = np.cumsum(np.bincount(labels.ravel(), minlength=count)).tolist()
    vectors = vectors.reshape(labels.size, -1).take(order, 0)
    groups = (vectors[start:stop] for start, stop in pairwise([0, *ends]))
    return np.array([group.T.dot(group) for group in groups], float)


def measure_regions(
    images: list[Cells], slow_features: list[Array], block_labels: list[Array], config: Config
) -> RegionStatistics:
    """Return the statistics of the regions of all `images`, in order."""
    total_count = sum(labels.max() + 1 for labels in block_labels)
    areas, moments, borders = [], [], np.zeros((total_count, total_count, 3))
    start = 0
    for cells, features, labels in zip(images, slow_features, block_labels, strict=True):
        count = labels.max() + 1
        cell_labels = get_cell_labels(labels, len(labels) // len(features))
        cell_area = max(cells.image.values[..., 0].size, config.min_area_side**2) / cell_labels.size
        # The features of the outermost cells depend on the padding, so those add no area.
        widths = (min(side // 8, config.frame_width) for side in cell_labels.shape)
        inside = tuple(slice(width, -width or None) for width in widths)
        weights = cells.weights[inside].ravel()
        areas.append(cell_area * np.bincount(cell_labels[inside].ravel(), weights, count))
        moments.append(_compute_moments(cells, features, cell_labels, count, config))
        borders[start : start + count, start : start + count] = measure_borders(
            cells.image.values, features, cells.weights, labels, config
        )
        start += count
    # More images of the same classes must not give more classes.
    mean_areas = np.concatenate(areas) / len(images) + 1e-6
    return RegionStatistics(mean_areas, np.vstack(moments), borders)
