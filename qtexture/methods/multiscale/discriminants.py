"""Linear discriminant analysis of cell features, with several prototypes for each class."""

from typing import NamedTuple

import numpy as np

from ..._core.arrays import Array, as_contiguous, compute_mean_vector
from ...stages.moments import compute_class_means
from ...stages.morphology import find_interior, relabel_sequential
from ...stages.smoothing import gaussian_blur
from .config import Config

_BORDER_WEIGHT = 0.08


class LinearClassifier(NamedTuple):
    """Prototype p has the score biases[p] - weights[p] @ x: half a squared Mahalanobis distance,
    less a term that all prototypes share.
    """

    weights: Array  # (P, F)
    biases: Array  # (P,)
    prototype_offsets: Array  # (K,): the index of each class's first prototype
    sigma: float = 0  # cells over which the features are smoothed

    def compute_costs(self, features: Array) -> Array:
        """Return (H, K, W) costs: roots of the excess scores, in which outliers weigh little."""
        scores = self.weights @ gaussian_blur(features, self.sigma).swapaxes(1, 2)
        np.subtract(self.biases[:, None], scores, out=scores)
        if len(self.prototype_offsets) < len(self.biases):
            # A class with fewer prototypes repeats its last.
            lasts = np.append(self.prototype_offsets[1:], len(self.biases)) - 1
            ranks = np.arange((lasts - self.prototype_offsets).max() + 1)[:, None]
            scores = scores[:, np.minimum(self.prototype_offsets + ranks, lasts)].min(1)
        scores -= scores.min(1, keepdims=True)
        return np.sqrt(scores, out=scores)


class ColourClassifier(NamedTuple):
    """Classes that differ in the colour of single pixels."""

    centres: Array  # (K, D)
    gains: Array  # (K, D): the reciprocal of each class's standard deviation in each channel

    def compute_costs(self, values: Array) -> Array:
        """Return the (H, K, W) costs of (H, W, D) `values`: half the squared distances."""
        costs = np.zeros((len(values), len(self.centres), values.shape[1]), np.float32)
        for channel in range(values.shape[2]):
            differences = values[:, None, :, channel].copy() - self.centres[:, channel, None]
            differences *= self.gains[:, channel, None]
            costs += np.square(differences, out=differences)
        costs -= costs.min(1, keepdims=True)
        return costs / 2


def regularize_covariance(covariance: Array, config: Config) -> Array:
    """Return `covariance` in float64, with a diagonal added that makes it invertible."""
    variances = covariance.diagonal().astype(float)
    mean = float(variances.sum()) / len(variances)
    # Without a minimum variance, every artefact of a filter in a noiseless image would be a class.
    shortfall = max(config.min_feature_spread**2 - mean, 0)
    return covariance + np.diag(config.shrinkage * (variances + mean / 4) + shortfall)


def compute_whitener(covariance: Array) -> Array:
    """Return the matrix A for which x @ A has unit covariance, if x has `covariance`."""
    return np.linalg.inv(np.linalg.cholesky(covariance)).T


def compute_sample_weights(labels: Array, weights: Array) -> Array:
    """Return positive weights of cells, low where their filters cover a border or the padding."""
    is_interior = find_interior(labels)
    is_interior[[0, -1]] = is_interior[:, [0, -1]] = False
    return np.where(is_interior, weights, _BORDER_WEIGHT * weights) + np.float32(1e-6)


def fit_discriminants(
    samples: Array, labels: Array, weights: Array, config: Config, plain_axes: Array | None = None
) -> LinearClassifier:
    """Fit one prototype for each label to (N, F) `samples`, which have positive `weights`.

    The squared distance along any (F, d) `plain_axes` is added to the Mahalanobis one.
    """
    means = compute_class_means(samples, labels, weights)
    residuals = samples - means.take(labels, 0)
    residuals *= np.sqrt(weights / weights.sum())[:, None]
    centre = compute_mean_vector(means)  # keeps the scores small, for float32
    covariance = regularize_covariance(residuals.T @ residuals, config)
    slopes = np.linalg.solve(covariance, (means - centre).T).T
    if plain_axes is not None:
        slopes += (means - centre) @ plain_axes @ plain_axes.T
    biases = np.vecdot(slopes, means + centre) / 2
    return LinearClassifier(as_contiguous(slopes), biases.astype(np.float32), np.arange(len(means)))


def split_groups(samples: Array, groups: Array, axes: Array) -> Array:
    """Number the orthants of the (F, d) `axes` around the mean of each group of `samples`."""
    points, groups = samples @ axes, relabel_sequential(groups)
    means = compute_class_means(points, groups, np.ones(len(groups), np.float32))
    bits = 1 << np.arange(points.shape[1] + 1)
    return relabel_sequential(groups * bits[-1] + (points > means.take(groups, 0)) @ bits[:-1])


def fit_linear_classifier(
    samples: Array,
    labels: Array,
    prototypes: Array,
    class_priors: Array,
    config: Config,
    plain_axes: Array | None = None,
) -> LinearClassifier:
    """Fit to (N, F) `samples` of the classes `labels`, divided into ascending `prototypes`."""
    class_indices = np.empty(prototypes.max() + 1, int)
    class_indices[prototypes] = labels
    weights = np.ones(len(labels), np.float32)
    slopes, biases, *_ = fit_discriminants(samples, prototypes, weights, config, plain_axes)
    # Without priors, a few mislabelled samples would claim their texture for another class too.
    biases -= np.log(np.bincount(prototypes) * (class_priors / np.bincount(labels))[class_indices])
    return LinearClassifier(slopes, biases, class_indices.searchsorted(range(len(class_priors))))
