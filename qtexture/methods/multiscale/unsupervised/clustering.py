"""Classes as clusters in feature space, wherever their sites lie."""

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


class Clusters(NamedTuple):
    """The centres of clusters, and the quality of the first split."""

    centres: Array  # (K, D)
    deviation: float  # within the first two clusters, along the line between their centres
    score: float  # log(total variance / variance within those clusters), along that line


def bisect_samples(samples: Array, config: Config) -> tuple[Array, Array]:
    """Return the two k-means centres of (N, D) `samples`, and each sample's nearest one."""
    centres = kmeans(samples, 2, np.random.default_rng(0), config.kmeans_restarts)
    return centres, assign_clusters(samples, centres)


def cluster_samples(samples: Array, bounds: ClassCountBounds, config: Config) -> Clusters:
    """Split (N, D) `samples` in two, and then the most varied cluster, again and again.

    Splitting stops when the clusters explain enough of the variance.
    """
    centres, labels = bisect_samples(samples, config)
    axis = centres[-1] - centres[0]
    axis /= np.linalg.norm(axis) + 1e-9
    positions = samples @ axis
    within = np.square(positions - (centres @ axis)[labels]).mean() + config.pixel_noise**2
    score = float(np.log((positions.var() + config.pixel_noise**2) / within))

    labels, weights = relabel_sequential(labels), np.ones(len(samples), np.float32)
    centres = compute_class_means(samples, labels, weights)
    max_variance = config.max_unexplained * samples.var(0).sum() / bounds.detail
    while len(centres) < bounds.maximum:
        distances = np.square(samples - centres[labels]).sum(1)
        if len(centres) >= bounds.minimum and distances.mean() <= max_variance:
            break
        variances = np.bincount(labels, distances) / np.bincount(labels)
        members = np.flatnonzero(labels == variances.argmax())
        halves = bisect_samples(samples[members], config)[1]
        if halves.min() == halves.max():  # every cluster is one point
            break
        labels[members[halves == 1]] = len(centres)
        centres = compute_class_means(samples, labels, weights)
    return Clusters(centres, float(np.sqrt(within)), score)
