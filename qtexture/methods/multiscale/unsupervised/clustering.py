"""Classes as clusters in feature space, wherever their sites lie."""

import math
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
    fraction: float  # of the samples, in the smaller of those clusters


def compute_variances(samples: Array) -> Array:
    """Return `samples.var(0)`, several times faster for the few columns of (N, D) `samples`."""
    return np.ascontiguousarray(samples.T).var(1)


def bisect_samples(samples: Array, config: Config) -> tuple[Array, float, float]:
    """Split (N, D) `samples` by 2-means. Return the labels, the deviation and the score."""
    centres = kmeans(samples, 2, np.random.default_rng(0), config.kmeans_restarts)
    labels, axis = assign_clusters(samples, centres), centres[-1] - centres[0]
    axis /= np.linalg.norm(axis) + 1e-9
    positions = samples @ axis
    within = np.square(positions - (centres @ axis).take(labels)).mean() + config.pixel_noise**2
    total = positions.var() + config.pixel_noise**2
    return relabel_sequential(labels), math.sqrt(within), math.log(total / within)


def cluster_samples(samples: Array, bounds: ClassCountBounds, config: Config) -> Clusters:
    """Split (N, D) `samples` in two, and then the most varied cluster, again and again.

    Splitting stops when the clusters explain enough of the variance. If `bounds` demand more and
    that cluster has one mode, halving it would be arbitrary, so the outliers form the new cluster.
    """
    labels, deviation, score = bisect_samples(samples, config)
    fraction = 0.5 - abs(float(labels.mean()) - 0.5)
    weights = np.ones(len(samples), np.float32)
    max_variance = config.max_unexplained * compute_variances(samples).sum() / bounds.detail
    while True:
        centres = compute_class_means(samples, labels, weights)
        residuals = samples - centres.take(labels, 0)
        distances = np.einsum("nd,nd->n", residuals, residuals)
        is_explained = distances.mean() <= max_variance
        if len(centres) >= (bounds.minimum if is_explained else bounds.maximum):
            break
        variances = np.bincount(labels, distances) / np.bincount(labels)
        members = np.flatnonzero(labels == variances.argmax())
        halves, _, split_score = bisect_samples(samples.take(members, 0), config)
        if not halves.any():  # every cluster is one point
            break
        new_members = members[halves == 1]
        if is_explained and split_score < config.min_split_score:
            outliers = _find_outliers(samples, distances, config)
            is_any_emptied = np.bincount(labels[outliers], minlength=len(centres)) == np.bincount(
                labels
            )
            new_members = new_members if is_any_emptied.any() else outliers
        labels[new_members] = len(centres)
    return Clusters(centres, deviation, score, fraction)


def _find_outliers(samples: Array, distances: Array, config: Config) -> Array:
    """Return the indices of the larger of two groups among the highest `distances`."""
    indices = distances.argsort()[-math.ceil(config.tail_fraction * len(samples)) :]
    halves = bisect_samples(samples.take(indices, 0), config)[0]
    return indices[halves == np.bincount(halves).argmax()]
