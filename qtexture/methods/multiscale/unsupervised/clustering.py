"""Clusters of samples in a feature space, wherever their sites lie."""

import math
import sys
from typing import NamedTuple

import numpy as np

from ...._core.arrays import Array
from ....stages.kmeans import assign_clusters, kmeans
from ....stages.moments import compute_class_means
from ....stages.morphology import relabel_sequential
from ..config import Config


class ClassCountBounds(NamedTuple):
    """The number of classes to find. Between the bounds, a higher `detail` gives more."""

    minimum: int
    maximum: int
    detail: float

    def allows(self, count: int) -> bool:
        """Return whether `count` lies within the bounds."""
        return self.minimum <= count <= self.maximum

    def get_natural(self) -> ClassCountBounds:
        """Return the bounds without a minimum, at the default `detail`."""
        return self._replace(minimum=1, detail=1)

    def limit(self, maximum: int) -> ClassCountBounds:
        """Return the bounds with at most `maximum` classes."""
        return self._replace(maximum=min(self.maximum, maximum))

    def clip(self, count: int) -> int:
        """Return the count within the bounds that is nearest to `count`."""
        return min(max(count, self.minimum), self.maximum)


NO_BOUNDS = ClassCountBounds(1, sys.maxsize, 1)


def bisect_samples(samples: Array, config: Config) -> Array:
    """Return the labels of 2-means on (N, D) `samples`: all 0 if the samples are equal."""
    centres = kmeans(samples, 2, np.random.default_rng(0), config.kmeans_restarts)
    return relabel_sequential(assign_clusters(samples, centres))


def cluster_samples(samples: Array, bounds: ClassCountBounds, config: Config) -> Array:
    """Return the centres of the clusters, which arise by halving the most varied one repeatedly.

    If `bounds` demand more and that cluster has one mode, halving it would be arbitrary, so the
    outliers form the new cluster.
    """
    natural_count = max(round(config.cluster_count * math.sqrt(bounds.detail)), 2)
    labels = bisect_samples(samples, config)
    centres = compute_class_means(samples, labels)
    while len(centres) < bounds.clip(natural_count):
        residuals = samples - centres.take(labels, 0)
        distances = np.vecdot(residuals, residuals)
        sizes = np.bincount(labels)
        members = np.flatnonzero(labels == (np.bincount(labels, distances) / sizes).argmax())
        halves = bisect_samples(samples[members], config)
        if not halves.any():  # every cluster is one point
            break
        new_members = members[halves == 1]
        if len(centres) >= natural_count and not _has_two_modes(samples[members], halves, config):
            outliers = _find_outliers(samples, distances, config)
            if (np.bincount(labels[outliers], minlength=len(sizes)) < sizes).all():
                new_members = outliers
        labels[new_members] = len(centres)
        centres = compute_class_means(samples, labels)
    return centres


def measure_deviation(samples: Array, labels: Array, centres: Array) -> float:
    """Return the deviation within the clusters, along the line through the first two centres."""
    axis = centres[1] - centres[0]
    offsets = samples @ axis - (centres @ axis).take(labels)
    return math.sqrt(np.square(offsets).mean() / (axis @ axis))


def _has_two_modes(samples: Array, halves: Array, config: Config) -> bool:
    centres = compute_class_means(samples, halves)
    distance = np.linalg.norm(centres[1] - centres[0])
    return bool(distance > config.min_mode_distance * measure_deviation(samples, halves, centres))


def _find_outliers(samples: Array, distances: Array, config: Config) -> Array:
    """Return the indices of the larger of two groups among the highest `distances`."""
    indices = distances.argsort()[-math.ceil(config.tail_fraction * len(samples)) :]
    halves = bisect_samples(samples[indices], config)
    return indices[halves == np.bincount(halves).argmax()]
