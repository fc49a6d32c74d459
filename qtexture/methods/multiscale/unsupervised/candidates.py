"""The partitions of pixels, of cells and of regions, each with a score of its quality.

Every score is based on log(total variance / variance within the classes).
"""

import math
from typing import NamedTuple

import numpy as np

from ...._core.arrays import Array
from ....stages.kmeans import assign_clusters
from ....stages.smoothing import gaussian_blur
from ..config import Config
from ..discriminants import ColourClassifier
from ..features import sample_sites
from ..working_image import BLOCK_SIZE, Grid, WorkingImage
from .cells import Cells, get_channel_gains
from .clustering import ClassCountBounds, cluster_samples, compute_variances
from .merging import MergeTree, build_merge_tree
from .oversegmentation import get_cell_labels, oversegment
from .regions import LENGTH, SHARPNESS, RegionStatistics, measure_regions
from .slow_features import compute_slow_features


class Partition(NamedTuple):
    """Classes, as a classifier of pixels or as labels on each image's cells."""

    score: float
    classes: ColourClassifier | list[Array]


def balance_score(score: float, fraction: float, min_fraction: float) -> float:
    """Return the `score` that a class of `fraction` of the area would have at `min_fraction`."""
    # The variance between two classes is proportional to the product of their fractions.
    scored_fraction = max(fraction, min_fraction)
    gain = scored_fraction * (1 - scored_fraction) / (fraction * (1 - fraction) + 1e-3)
    return math.log1p(gain * math.expm1(max(score, 0)))


def partition_pixels(
    images: list[WorkingImage], bounds: ClassCountBounds, config: Config
) -> Partition:
    """Cluster the colours of the pixels."""
    gains = get_channel_gains(images[0].values.shape[2], config)
    area = sum(image.values[..., 0].size for image in images)
    count = math.ceil(min(config.cluster_sample_count, area / config.cell_size**2) / len(images))
    samples = np.concatenate([_sample_colours(image, count) for image in images]) * gains
    maximum = min(bounds.maximum, config.max_colour_count)
    bounds = bounds._replace(maximum=maximum)
    centres, deviation, score, fraction = cluster_samples(samples, bounds, config)
    classifier = ColourClassifier(centres / gains, np.tile(gains / deviation, (len(centres), 1)))
    balanced_score = balance_score(score, fraction, config.min_scored_fraction)
    score = max(score, min(balanced_score, config.clear_score))
    has_enough = len(centres) >= bounds.minimum
    return Partition(score + config.pixel_bias if has_enough else -math.inf, classifier)


def _sample_colours(image: WorkingImage, count: int) -> Array:
    """Return about `count` colours, interpolated at offsets that no periodic pattern shares."""
    height, width, channel_count = image.values.shape
    blocks = np.flatnonzero(image.get_cell_weights(BLOCK_SIZE) > 0)
    rows, columns = np.divmod(blocks[:: len(blocks) // count | 1], width // BLOCK_SIZE)
    offsets = BLOCK_SIZE * np.random.default_rng(0).random((2, len(rows)), np.float32)
    top = np.minimum(BLOCK_SIZE * rows + offsets[0].astype(int), height - 2)
    left = np.minimum(BLOCK_SIZE * columns + offsets[1].astype(int), width - 2)
    indices = top * width + left + np.array([[[0], [1]], [[width], [width + 1]]])
    corners = image.values.reshape(-1, channel_count).take(indices, 0)  # (2, 2, N, D)
    fractions = offsets - np.floor(offsets)
    row_weights, column_weights = np.stack([1 - fractions, fractions], 1)
    return np.einsum("yxn,yxnd->nd", row_weights[:, None] * column_weights, corners)


def partition_cells(
    images: list[Cells], bounds: ClassCountBounds, grid: Grid, config: Config
) -> tuple[Partition, float]:
    """Cluster the smoothed appearance of the cells. Also return `measure_spread` of it."""
    sigma = config.appearance_sigma / grid.cell_size
    maps = [gaussian_blur(cells.appearance, sigma) for cells in images]
    weights = [cells.weights for cells in images]
    samples = sample_sites(maps, weights, config.cluster_sample_count)
    centres, _, score, _ = cluster_samples(samples, bounds, config)
    labels = [assign_clusters(values, centres) for values in maps]
    # Clear regions refine even the best clusters of cells, which see no orientation or pattern.
    return Partition(min(score, config.clear_score), labels), measure_spread(maps, weights, config)


def measure_spread(maps: list[Array], weights: list[Array], config: Config) -> float:
    """Return the standard deviation of `maps`, less each one's quadratic trend, as of lighting."""
    residuals = []
    for values, weight in zip(maps, weights, strict=True):
        sites = np.flatnonzero(weight > 0)
        sites = sites[:: len(sites) * len(maps) // config.sample_count | 1]
        y, x = np.array(np.divmod(sites, weight.shape[1])) / max(weight.shape)
        terms = np.array([y, x, y * y, y * x, x * x])
        terms -= terms.mean(1, keepdims=True)
        samples = values.reshape(weight.size, -1).take(sites, 0)
        slopes = np.linalg.solve(terms @ terms.T + 1e-6 * np.eye(len(terms)), terms @ samples)
        residuals.append(samples - terms.T @ slopes)
    variances = compute_variances(np.concatenate(residuals))
    variances[1:-1] /= config.chroma_weight  # the full weight would amplify the noise of chroma
    return math.sqrt(variances.sum())


def partition_regions(
    images: list[Cells], bounds: ClassCountBounds, bank: list[Array], grid: Grid, config: Config
) -> Partition:
    """Over-segment each image, and merge the regions of all images into classes."""
    axes, slow_features = compute_slow_features(images, bank, config)
    block_labels = []
    for cells, features in zip(images, slow_features, strict=True):
        count = max(_count_regions(cells, grid, config), 2 * bounds.minimum / len(images))
        count = min(count, config.max_region_count / len(images))
        block_labels.append(oversegment(cells, axes, features, math.ceil(count), grid, config))
    regions = measure_regions(images, slow_features, block_labels, config)
    tree = build_merge_tree(regions, axes.shape[1], config.merge_rule)

    # The score does not depend on `detail`, so that the class count rises with it.
    score = score_regions(regions, cut_tree(tree, bounds._replace(detail=1), config), config)
    classes, labels = cut_tree(tree, bounds, config), []
    has_enough = len(classes) >= bounds.minimum
    for blocks in block_labels:
        labels.append(classes.take(get_cell_labels(blocks, grid.blocks_per_cell)))
        classes = classes[blocks.max() + 1 :]
    return Partition(score if has_enough else -math.inf, labels)


def _count_regions(cells: Cells, grid: Grid, config: Config) -> float:
    """Return a count that grows with the side of a large image, and falls slowly in a small one."""
    side = math.sqrt(cells.weights.sum()) * grid.cell_size / config.working_side
    return config.region_count * max(side, math.sqrt(side))


def cut_tree(tree: MergeTree, bounds: ClassCountBounds, config: Config) -> Array:
    """Return each region's class after the cheap merges, leaving at least two classes."""
    threshold = config.max_merge_cost + config.relative_merge_cost * tree.costs.max(initial=0)
    count = tree.count_classes(threshold - math.log(bounds.detail))
    return tree.cut(min(max(count, bounds.minimum, 2), bounds.maximum))


def score_regions(regions: RegionStatistics, classes: Array, config: Config) -> float:
    """Score `classes` by the slowest features' variance, and by the sharpness of their borders."""
    if not classes.any():
        return -math.inf
    class_sums = (classes == np.arange(classes.max() + 1)[:, None]) @ regions.moments[:, -1]
    weights = class_sums[:, -1:]
    count = config.scored_feature_count
    sums = class_sums[:, :count]
    squares = regions.moments.diagonal(0, 1, 2)[:, :count].sum(0)
    # Regions vary by about 1 along each slow axis, so a smaller variance is an artefact.
    total = np.maximum(squares - sums.sum(0) ** 2 / weights.sum(), weights.sum())
    within = np.maximum(squares - (sums**2 / weights).sum(0), weights.sum())
    border = regions.borders[classes[:, None] != classes].sum(0) / 2
    sharpness = max(border[SHARPNESS], 0) / (border[LENGTH] + config.prior_length)
    # The means of K classes span K - 1 dimensions. A sliver along a border is no class.
    class_count = np.count_nonzero(weights > config.min_class_fraction * weights.sum())
    unexplained = np.sort(within / total)[: max(class_count - 1, 1)].mean()
    effective_count = min(weights.sum() ** 2 / np.square(weights).sum(), count)
    bonus = config.sharpness_gain * sharpness + math.log(effective_count) + config.region_bias
    score = -math.log(unexplained)
    # A small distinct region explains little variance, yet outranks an arbitrary split.
    fraction = 1 - weights.max() / weights.sum()
    balanced_score = balance_score(score, fraction, config.min_region_fraction)
    return float(max(score + bonus, min(balanced_score + bonus, config.max_small_region_score)))
