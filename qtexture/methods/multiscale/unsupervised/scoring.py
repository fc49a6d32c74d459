"""The score of a partition: how much of the samples' variance its classes explain."""

import math

import numpy as np

from ...._core.arrays import Array
from ....stages.moments import compute_class_means, compute_variances
from ....stages.morphology import relabel_sequential
from ..config import Config
from .partitions import Partition
from .samples import Samples


def measure_variances(values: Array, labels: Array) -> tuple[Array, Array]:
    """Return the total variance of each column of (N, F) `values`, and that within the classes."""
    labels = relabel_sequential(labels)
    means, fractions = compute_class_means(values, labels), np.bincount(labels) / len(labels)
    total = compute_variances(values)
    between = fractions @ np.square(means - fractions @ means)
    return total, np.maximum(total - between, 0)


def measure_explained_colour(samples: Samples, partition: Partition) -> float:
    """Return the variance of the pixels' colours between the classes of `partition`."""
    total, within = measure_variances(samples.colours, partition.sample_labels)
    return float(total.sum() - within.sum())


def score_partition(samples: Samples, partition: Partition, config: Config) -> float:
    """Return the sum over three supports of log(total variance / variance within the classes).

    Each support has a noise variance, so that a smaller difference counts little.
    """
    labels = partition.sample_labels
    total, within = measure_variances(samples.colours, labels)
    noise = config.pixel_noise**2
    # The variance within classes is at least that of adjacent pixels, so a fine pattern gains 0.
    score = math.log((total.sum() + noise) / (max(within.sum(), samples.adjacent_variance) + noise))

    total, within = measure_variances(samples.appearance, labels)
    noise = config.appearance_noise**2
    score += math.log((total.sum() + noise) / (within.sum() + noise))

    total, within = measure_variances(samples.slow_features, labels)
    score += config.slow_weight * np.log((total + 1) / (within + 1)).sum()

    # More classes always explain more of a gradient, so they cost unless their borders are sharp.
    blur = np.clip(1 - partition.sharpness / config.min_sharpness, 0, 1)
    score -= config.class_cost * blur * math.log(max(partition.class_count / 2, 1))
    # A small distinct class explains little variance, yet outranks an arbitrary split.
    return float(max(score, config.min_distinct_score) if partition.is_distinct else score)


def measure_spread(samples: Samples, config: Config) -> float:
    """Return the deviation of the appearance, less a quadratic trend such as uneven lighting."""
    y = np.concatenate([sites.rows / len(sites.image.values) for sites in samples.sites])
    x = np.concatenate([sites.columns / sites.image.values.shape[1] for sites in samples.sites])
    terms = np.array([np.ones_like(y), y, x, y * y, y * x, x * x])
    coefficients = np.linalg.lstsq(terms @ terms.T, terms @ samples.appearance)[0]
    variances = compute_variances(samples.appearance - terms.T @ coefficients)
    variances[1:-1] /= config.chroma_weight  # the full weight would amplify the noise of chroma
    return math.sqrt(variances.sum())
