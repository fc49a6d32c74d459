"""Colours that lie far apart for the noise of a pixel, such as flat regions, particles or ink."""

import math
from typing import NamedTuple

import numpy as np

from ...._core.arrays import Array
from ....stages.kmeans import assign_clusters, partition_by_farthest_points
from ....stages.merging import merge_clusters
from ....stages.moments import compute_class_means, compute_variances
from ....stages.morphology import relabel_sequential
from ..config import Config
from ..working_image import BLOCK_SIZE, WorkingImage
from .clustering import ClassCountBounds, cluster_samples
from .samples import Sites, read_maps

_WINDOW_SIDE = 3


class Modes(NamedTuple):
    """Colours, and the median distance from one to the next in deviations of the pixels."""

    centres: Array  # (K, D)
    separation: float
    variance: float  # of the pixels around their nearest colours
    has_texture: bool  # whether one class varies too much for `Config.min_separation`


def find_modes(sites: list[Sites], bounds: ClassCountBounds, config: Config) -> Modes:
    """Return the most distinct colours around `sites`, with a class count within `bounds`.

    They are the modes of the flat windows or, as thin lines hold no window, clusters of pixels.
    """
    colours = read_maps(sites, [each.image.values for each in sites])
    extremes = [_find_extremes(each.image, colours.mean(0), len(sites), config) for each in sites]
    windows = np.concatenate([_read_windows(each) for each in sites + extremes], 2)
    means, variances = windows.mean(0).T, windows.var(0).mean(0)
    noise_variance = float(np.median(variances)) + config.pixel_noise**2

    def measure_modes(centres: Array) -> Modes:
        if len(centres) < 2 or not bounds.allows(len(centres)):
            return Modes(centres, 0, math.inf, True)
        labels = assign_clusters(colours, centres)
        residuals = colours - centres.take(labels, 0)
        variance = float(compute_variances(residuals).max())
        squares = np.square(centres[:, None] - centres).sum(2)
        # The first of each sorted row is from a centre to itself.
        squared_distance = np.median(np.sort(squares)[:, 1])
        excess = np.vecdot(residuals, residuals) - squared_distance / config.min_separation**2
        separation = math.sqrt(squared_distance / max(variance, noise_variance))
        return Modes(centres, separation, variance, np.bincount(labels, excess).max() > 0)

    is_flat = variances < config.max_flat_variance * noise_variance
    centres = _merge_into_modes(means[is_flat], noise_variance / _WINDOW_SIDE**2, config)
    if len(centres) > 1:
        # A step of k-means moves a mode that is only the end of a tail back towards the rest.
        pixels = windows[_WINDOW_SIDE**2 // 2].T
        centres = compute_class_means(pixels, relabel_sequential(assign_clusters(pixels, centres)))
    natural_bounds = bounds.limit(config.max_colour_count)._replace(detail=1)
    both = measure_modes(centres), measure_modes(cluster_samples(colours, natural_bounds, config))
    # Prefer separated modes, and then those that leave less variance.
    return min(both, key=lambda each: (each.separation < config.min_separation, each.variance))


def _merge_into_modes(samples: Array, noise_variance: float, config: Config) -> Array:
    """Return the modes of (N, D) `samples`, by merging many small clusters as Shi and Funt do."""
    labels = partition_by_farthest_points(samples, config.max_mode_count)
    min_variance = noise_variance + config.pixel_noise**2
    merged = merge_clusters(
        samples[None], labels[None], None, config.min_separation**2, None, min_variance=min_variance
    )
    labels = relabel_sequential(merged.labels[0])
    return compute_class_means(samples, labels)[np.bincount(labels) >= config.min_mode_samples]


def _find_extremes(image: WorkingImage, colour: Array, image_count: int, config: Config) -> Sites:
    """Return the pixels of the blocks furthest from `colour`, which even samples may miss."""
    blocks = image.get_box_means(BLOCK_SIZE)
    offsets = blocks.reshape(len(blocks), -1) - np.tile(colour, blocks.shape[1])
    distances = np.square(offsets).reshape(-1, len(colour)) @ np.ones_like(colour)
    distances *= image.get_box_weights(BLOCK_SIZE).ravel()
    count = min(config.extreme_block_count // image_count + 1, len(distances))
    rows, columns = np.divmod(distances.argpartition(-count)[-count:], blocks.shape[1])
    dy, dx = np.indices((BLOCK_SIZE, BLOCK_SIZE)).reshape(2, -1, 1)
    return Sites(image, (BLOCK_SIZE * rows + dy).ravel(), (BLOCK_SIZE * columns + dx).ravel())


def _read_windows(sites: Sites) -> Array:
    """Return (9, D, N): the pixels around `sites`."""
    height, width, channel_count = sites.image.values.shape
    tops = (sites.rows - 1).clip(0, height - _WINDOW_SIDE)
    lefts = (sites.columns - 1).clip(0, width - _WINDOW_SIDE)
    dy, dx, channel = np.indices((_WINDOW_SIDE, _WINDOW_SIDE, channel_count))
    offsets = ((dy * width + dx) * channel_count + channel).reshape(-1, channel_count, 1)
    return sites.image.values.take(offsets + (tops * width + lefts) * channel_count)
