"""Colours that lie far apart for the noise of a pixel, such as flat regions, particles or ink."""

import math
from typing import NamedTuple

import numpy as np

from ...._core.arrays import Array, as_contiguous
from ...._core.jit import nonallocating
from ....stages.kmeans import assign_clusters, partition_by_farthest_points
from ....stages.merging import merge_clusters
from ....stages.moments import compute_class_means, compute_median, compute_variances
from ....stages.morphology import relabel_sequential
from ..config import Config
from ..working_image import BLOCK_SIZE, WorkingImage
from .clustering import ClassCountBounds, cluster_samples
from .samples import Sites, read_colours

_WINDOW_SIDE = 3
_BLOCK_OFFSETS = np.indices((BLOCK_SIZE, BLOCK_SIZE)).reshape(2, -1, 1)


class Modes(NamedTuple):
    """Colours, and how well they describe the pixels."""

    centres: Array  # (K, D)
    separation: float = 0  # the median distance from a centre to the next, in deviations
    variance: float = math.inf  # of the pixels around their nearest centres
    has_texture: bool = True  # whether one class varies too much for `Config.min_separation`


def find_modes(sites: list[Sites], bounds: ClassCountBounds, config: Config) -> Modes:
    """Return the most distinct colours around `sites`, with a class count within `bounds`.

    They are the modes of the flat windows or, as thin lines hold no window, clusters of pixels.
    """
    step = math.ceil(sum(len(each.rows) for each in sites) / config.mode_sample_count)
    sites = [Sites(image, rows[::step], columns[::step]) for image, rows, columns in sites]
    colours = read_colours(sites)
    extreme_count = config.extreme_block_count // len(sites) + 1
    sites += [_find_extremes(each.image, colours.mean(0), extreme_count) for each in sites]
    means, variances = map(np.concatenate, zip(*map(measure_windows, sites), strict=True))
    variances += config.pixel_noise**2
    is_flat = variances < config.max_flat_variance * compute_median(variances)
    noise_variance = float(variances[is_flat].mean())

    centres = _merge_into_modes(means[is_flat], noise_variance / _WINDOW_SIDE**2, config)
    if len(centres) > 1:
        # A step of k-means moves a mode that is only the end of a tail back towards the rest.
        pixels = read_colours(sites)
        labels = assign_clusters(pixels, centres)
        weights = np.full(len(means), config.extreme_weight, np.float32)
        weights[: len(colours)] = 1
        # A pixel whose window has another mode is noise, or lies on a border.
        is_used = labels == assign_clusters(means, centres)
        labels = relabel_sequential(labels[is_used])
        centres = compute_class_means(pixels[is_used], labels, weights[is_used])
    natural_bounds = bounds.limit(config.max_colour_count)._replace(detail=1)
    candidates = [
        _measure_modes(each, colours, noise_variance, config)
        for each in (centres, cluster_samples(colours, natural_bounds, config))
        if len(each) > 1 and bounds.allows(len(each))
    ]
    distinct = [each for each in candidates if each.separation > config.min_separation]
    return min(distinct, key=lambda each: each.variance, default=Modes(centres))


def _merge_into_modes(samples: Array, noise_variance: float, config: Config) -> Array:
    """Return the modes of (N, D) `samples`, by merging many small clusters as Shi and Funt do."""
    clusters = partition_by_farthest_points(samples, config.max_colour_count)
    threshold, min_variance = config.min_separation**2, noise_variance + config.pixel_noise**2
    merged = merge_clusters(
        samples[None], clusters[None], None, threshold, None, min_variance=min_variance
    )
    labels = relabel_sequential(merged.labels[0])
    return compute_class_means(samples, labels)[np.bincount(labels) >= config.min_mode_samples]


def _measure_modes(centres: Array, colours: Array, noise_variance: float, config: Config) -> Modes:
    labels = assign_clusters(colours, centres)
    residuals = colours - centres.take(labels, 0)
    variance = float(compute_variances(residuals).max())
    squares = np.square(centres[:, None] - centres).sum(2)
    np.fill_diagonal(squares, np.inf)
    squared_distance = compute_median(squares.min(1))
    separation = math.sqrt(squared_distance / max(variance, noise_variance))
    excess = (
        np.einsum("nd,nd->n", residuals, residuals) - squared_distance / config.min_separation**2
    )
    return Modes(centres, separation, variance, np.bincount(labels, excess).max() > 0)


def _find_extremes(image: WorkingImage, colour: Array, count: int) -> Sites:
    """Return the pixels of the `count` blocks furthest from `colour`, which samples may miss."""
    blocks = image.get_box_means(BLOCK_SIZE)
    # Whole rows are faster to subtract than a broadcast colour.
    offsets = blocks.reshape(len(blocks), -1) - np.tile(colour, blocks.shape[1])
    distances = np.square(offsets).reshape(-1, len(colour)) @ np.ones_like(colour)
    distances *= image.get_box_weights(BLOCK_SIZE).ravel()
    count = min(count, int(np.count_nonzero(distances))) or 1
    corners = np.array(np.divmod(distances.argpartition(-count)[-count:], blocks.shape[1]))
    rows, columns = BLOCK_SIZE * corners[:, None] + _BLOCK_OFFSETS
    return Sites(image, rows.ravel(), columns.ravel())


@nonallocating
def _measure_windows(
    values: Array, rows: Array, columns: Array, means: Array, variances: Array
) -> None:
    height, width, channel_count = values.shape
    for n in range(len(rows)):
        top = min(max(rows[n] - 1, 0), height - _WINDOW_SIDE)
        left = min(max(columns[n] - 1, 0), width - _WINDOW_SIDE)
        for channel in range(channel_count):
            total = square_total = 0.0
            for y in range(top, top + _WINDOW_SIDE):
                for x in range(left, left + _WINDOW_SIDE):
                    value = np.float64(values[y, x, channel])
                    total, square_total = total + value, square_total + value * value
            means[n, channel] = mean = total / _WINDOW_SIDE**2
            variances[n] += (square_total / _WINDOW_SIDE**2 - mean * mean) / channel_count


def measure_windows(sites: Sites) -> tuple[Array, Array]:
    """Return the (N, D) mean of 3 x 3 pixels at `sites`, and their (N,) variance per channel."""
    values, count = sites.image.values, len(sites.rows)
    means, variances = np.empty((count, values.shape[2]), np.float32), np.zeros(count, np.float32)
    rows, columns = as_contiguous(sites.rows, np.int64), as_contiguous(sites.columns, np.int64)
    _measure_windows(values, rows, columns, means, variances)
    return means, variances
