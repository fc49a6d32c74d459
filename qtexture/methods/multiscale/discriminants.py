"""The classifiers that a fit without markers gives: one of cells, and one of pixels."""

from typing import NamedTuple

import numpy as np

from ..._core.arrays import Array
from ...stages.smoothing import gaussian_blur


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


def regularize_covariance(covariance: Array, shrinkage: float, min_spread: float) -> Array:
    """Return `covariance` in float64, with a diagonal added that makes it invertible."""
    variances = covariance.diagonal().astype(float)
    mean = float(variances.sum()) / len(variances)
    # Without a minimum variance, every artefact of a filter in a noiseless image would be a class.
    shortfall = max(min_spread**2 - mean, 0)
    return covariance + np.diag(shrinkage * (variances + mean / 4) + shortfall)
