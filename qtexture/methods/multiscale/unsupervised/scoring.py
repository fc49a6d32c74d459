"""The score of a partition: how much of the samples' variance its classes explain."""

import math

import numpy as np

from ...._core.arrays import Array
from ....stages.moments import compute_class_means, compute_variances
from ....stages.morphology import relabel_sequential
from ..config import Config
from .clustering import bisect_samples
from .samples import Samples


def measure_gain(values: Array, labels: Array, noise_variance: float) -> float:
    """Return log(total variance / variance within the classes) of (N, F) `values`.

    `noise_variance` is added to both, so that a smaller difference counts little.
    """
    labels = relabel_sequential(labels)
    residuals = values - compute_class_means(values, labels).take(labels, 0)
    within = np.vdot(residuals, residuals) / len(labels)
    return math.log((compute_variances(values).sum() + noise_variance) / (within + noise_variance))


def measure_explained_colour(samples: Samples, labels: Array, config: Config) -> float:
    """Return the fraction of the variance of the pixels' colours that `labels` explain."""
    return 1 - math.exp(-measure_gain(samples.colours, labels, config.pixel_noise**2))


def score_partition(samples: Samples, labels: Array, config: Config) -> float:
    """Return the sum of the gains of the samples' `labels` at the three supports."""
    slow_noise_variance = samples.slow_features.shape[1]  # 1 for each, within a region
    return (
        measure_gain(samples.colours, labels, config.pixel_noise**2)
        + measure_gain(samples.appearance, labels, config.appearance_noise**2)
        + config.slow_weight * measure_gain(samples.slow_features, labels, slow_noise_variance)
    )


def has_varied_appearance(samples: Samples, detail: float, config: Config) -> bool:
    """Return whether splitting the appearance gains enough, once uneven lighting is removed.

    The lighting is a quadratic function of the position.
    """
    y = np.concatenate([sites.rows / len(sites.image.values) for sites in samples.sites])
    x = np.concatenate([sites.columns / sites.image.values.shape[1] for sites in samples.sites])
    terms = np.array([np.ones_like(y), y, x, y * y, y * x, x * x])
    coefficients = np.linalg.lstsq(terms @ terms.T, terms @ samples.appearance)[0]
    residuals = (samples.appearance - terms.T @ coefficients).astype(np.float32)
    gain = measure_gain(residuals, bisect_samples(residuals, config), config.appearance_noise**2)
    return gain * detail > config.min_appearance_gain
