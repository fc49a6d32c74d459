"""The score of a partition: how much of the samples' variance its classes explain."""

import math

import numpy as np

from ...._core.arrays import Array
from ....stages.moments import compute_class_means, compute_variances
from ....stages.morphology import relabel_sequential
from ..config import Config
from .cells import get_channel_gains
from .partitions import Partition
from .samples import Samples


def measure_variances(samples: Samples, labels: Array) -> list[Array]:
    """Return (2, F) for each support: each feature's total variance, and that within classes."""
    labels = relabel_sequential(labels)
    means = compute_class_means(samples.features, labels)
    fractions = np.bincount(labels) / len(labels)
    between = fractions @ np.square(means - fractions @ means)
    variances = np.array([samples.variances, np.maximum(samples.variances - between, 0)])
    return np.split(
        variances, np.cumsum([samples.colours.shape[1], samples.appearance.shape[1]]), 1
    )


def measure_explained_colour(samples: Samples, partition: Partition, config: Config) -> float:
    """Return the fraction of the variance of the unweighted colours that `partition` explains."""
    gains = get_channel_gains(samples.colours.shape[1], config)
    total, within = measure_variances(samples, partition.sample_labels)[0] @ gains**-2
    return float((total - within) / (total + 1e-12))


def score_partition(samples: Samples, partition: Partition, config: Config) -> float:
    """Return the sum over three supports of log(total variance / variance within the classes).

    Each support has a noise variance, so that a smaller difference counts little.
    """
    colours, appearance, slow_features = measure_variances(samples, partition.sample_labels)
    total, within = colours.sum(1) + config.pixel_noise**2
    # The variance within classes is at least that of adjacent pixels, so a fine pattern gains 0.
    score = math.log(total / max(within, samples.adjacent_variance))
    total, within = appearance.sum(1) + config.appearance_noise**2
    score += math.log(total / within)
    totals, withins = slow_features + 1  # the variance of each within a region
    score += config.slow_weight * np.log(totals / withins).sum()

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
