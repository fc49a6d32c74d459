"""The anomaly score: the distance of a cell's features from those of the training images."""

from typing import NamedTuple

import numpy as np

from ..._core.arrays import Array
from ...stages.kmeans import assign_clusters, partition_by_farthest_points
from ...stages.moments import compute_class_means
from ...stages.morphology import relabel_sequential
from .discriminants import regularize_covariance
from .features import compute_log_features, sample_sites

_SAMPLE_COUNT = 4000  # cells
_MAX_PROTOTYPE_COUNT = 64
_SAMPLES_PER_PROTOTYPE = 64
_KMEANS_STEPS = 2
_SMOOTHING_PIXELS = 4.8  # the standard deviation of the support, in working pixels
_MIN_SPREAD = 0.1  # of a log feature; a smaller standard deviation is an artefact
_SHRINKAGE = 0.015  # of the covariance, toward its diagonal
_HIGH_QUANTILE, _MARGIN = 0.99, 1.5  # the score is 1 at `_MARGIN` times this training quantile
_STRIP_SIZE = 2**19  # features whose temporary arrays are in memory at once
_MAX_UNFAMILIAR_FRACTION = 0.5  # of an image; the front ends warn above it


class AnomalyModel(NamedTuple):
    """Prototypes of smoothed cell features, with the covariance of the features around them."""

    prototypes: Array  # (P, F)
    whitener: Array  # (F, F)
    sigma: float  # cells
    max_distance: float  # the Mahalanobis distance at which the score is 1

    def compute_distances(self, features: Array) -> Array:
        """Return the Mahalanobis distance of (N, F) `features` from the nearest prototype."""
        centre = self.prototypes.mean(0)
        points = (features - centre) @ self.whitener
        prototypes = (self.prototypes - centre) @ self.whitener
        points -= prototypes[assign_clusters(points, prototypes)]
        return np.sqrt(np.vecdot(points, points))

    def compute_scores(self, statistics: Array, channel_count: int, energy_floor: float) -> Array:
        """Return the (H, W) scores of the cell `statistics`."""
        features = compute_log_features(statistics, channel_count, energy_floor, self.sigma)
        strips = np.array_split(features, features.size // _STRIP_SIZE + 1)
        vectors = (strip.reshape(-1, features.shape[2]) for strip in strips)
        distances = np.concatenate([self.compute_distances(each) for each in vectors])
        return distances.reshape(features.shape[:2]) / np.float32(self.max_distance)


def count_unfamiliar(scores: Array) -> int:
    """Return the number of pixels whose anomaly score means that they are unlike every class."""
    return int(np.count_nonzero(scores > 1))


def describe_unfamiliarity(fraction: float, image_name: str) -> str | None:
    """Return a warning if `fraction` of an image is too unfamiliar to trust its labels."""
    if fraction <= _MAX_UNFAMILIAR_FRACTION:
        return None
    return (
        f"{fraction:.0%} of {image_name} is unlike the training images, so its labels may be "
        "wrong; add markers on it, or normalize if its exposure differs"
    )


def fit_anomaly_model(
    statistics: list[Array],
    weights: list[Array],
    channel_count: int,
    cell_size: int,
    energy_floor: float,
) -> AnomalyModel:
    """Fit the model to each image's cell `statistics` where its `weights` are positive."""
    sigma = _SMOOTHING_PIXELS / cell_size
    maps = [compute_log_features(each, channel_count, energy_floor, sigma) for each in statistics]
    samples = sample_sites(maps, weights, _SAMPLE_COUNT)
    standardized = (samples - samples.mean(0)) / np.hypot(samples.std(0), _MIN_SPREAD)
    count = min(_MAX_PROTOTYPE_COUNT, len(samples) // _SAMPLES_PER_PROTOTYPE + 1)
    # Farthest points give a rare texture its own prototypes, and k-means then evens their sizes.
    nearest = relabel_sequential(partition_by_farthest_points(standardized, count))
    for _ in range(_KMEANS_STEPS):
        centroids = compute_class_means(standardized, nearest)
        nearest = relabel_sequential(assign_clusters(standardized, centroids))
    prototypes = compute_class_means(samples, nearest)

    residuals = samples - prototypes[nearest]
    covariance = residuals.T @ residuals / len(samples)
    covariance = regularize_covariance(covariance, _SHRINKAGE, _MIN_SPREAD)
    whitener = np.linalg.inv(np.linalg.cholesky(covariance)).T

    model = AnomalyModel(prototypes, whitener.astype(np.float32), sigma, 1)
    high_distance = float(np.quantile(model.compute_distances(samples), _HIGH_QUANTILE))
    return model._replace(max_distance=_MARGIN * max(high_distance, 1))
