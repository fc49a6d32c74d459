"""Slow feature analysis: the directions that vary between regions more than within them."""

import numpy as np

from ...._core.arrays import Array, compute_mean_vector
from ..config import Config
from ..discriminants import regularize_covariance
from ..features import project_features, sample_sites
from .cells import Cells


def compute_slow_features(
    images: list[Cells], bank: list[Array], config: Config
) -> tuple[Array, list[Array]]:
    """Return the (F, d) slow axes of all `images`, and each one's centred features along them.

    The axes are the leading solutions of T v = λ W v with vᵀ W v = 1, where T is the total
    covariance. Cells `config.lag` apart mostly lie in one region, so their differences estimate
    the covariance W within regions.
    """
    features, weights = [cells.smoothed for cells in images], [cells.weights for cells in images]
    samples = sample_sites(features, weights, config.sample_count)
    mean = compute_mean_vector(samples)
    samples -= mean
    step = len(images) // 4 + 1  # keeps the differences of about four images
    differences = np.concatenate(
        [
            _sample_differences(values, weight, config.lag)[::step]
            for values, weight in zip(features, weights, strict=True)
        ]
    )
    within = _estimate_within(differences, config)
    within += config.exposure_variance * _compute_exposure_covariance(bank)
    whitener = np.linalg.inv(np.linalg.cholesky(within)).T
    axes = np.linalg.eigh(whitener.T @ (samples.T @ samples) @ whitener)[1]
    axes = (whitener @ axes[:, ::-1][:, : config.slow_feature_count]).astype(np.float32)
    return axes, [project_features(values, axes) - mean @ axes for values in features]


def _compute_exposure_covariance(bank: list[Array]) -> Array:
    """Return the (F, F) directions in which a change of the bands' gains moves the features.

    The colours and the energies of chroma move freely, and all other log energies together.
    """
    no_filters = np.zeros(bank[0].shape[3], bool)  # for the colours
    is_first_channel = np.concatenate([no_filters, *(each[..., 0].any((1, 2)) for each in bank)])
    return np.diag(~is_first_channel) + np.outer(is_first_channel, is_first_channel).astype(float)


def _estimate_within(differences: Array, config: Config) -> Array:
    """Return the covariance within regions, from the (N, F) `differences` of pairs of cells."""
    # The largest differences cross a border, or belong to a small region that must stand out.
    squares = np.square(differences)
    norms = squares @ (1 / (compute_mean_vector(squares) + 1e-9))
    max_norm = np.sort(norms)[int(config.inlier_fraction * len(norms))]
    inliers = differences.compress(norms <= max_norm, 0)
    return regularize_covariance(
        inliers.T @ inliers / (2 * len(inliers)), config.shrinkage, config.min_feature_spread
    )


def _sample_differences(features: Array, weights: Array, lag: int) -> Array:
    """Return (N, F) differences of valid cells about `lag` apart, on every sixth line."""
    differences = [np.zeros((1, features.shape[2]), np.float32)]
    for values, weight in (features, weights), (features.swapaxes(0, 1), weights.T):
        # Several lags, as a periodic texture is constant at a multiple of its period.
        for phase, shift in enumerate((lag - 1, lag, lag + 1)):
            lines = slice(2 * phase, None, 6)
            is_valid = weight[shift:, lines] * weight[:-shift, lines] > 0
            differences.append((values[shift:, lines] - values[:-shift, lines])[is_valid])
    return np.concatenate(differences)
