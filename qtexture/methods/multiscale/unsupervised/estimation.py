"""Estimates from labelled cells: covariances, linear discriminants and patch models."""

import math

import numpy as np

from ...._core.arrays import Array, as_contiguous, compute_mean_vector
from ....stages.moments import compute_class_means
from ....stages.morphology import find_interior, relabel_sequential
from ..config import Config
from ..decoding import NO_COST_LIMIT, DecoderParameters
from ..discriminants import LinearClassifier, regularize_covariance
from ..patches import PatchModels, compute_patch_moments, fit_patch_models
from ..working_image import Grid, WorkingImage


def create_decoder(grid: Grid, config: Config) -> DecoderParameters:
    """Return the parameters that keep regions whole."""
    return DecoderParameters(
        cell_penalty=config.cell_penalty,
        min_component_cells=config.min_component_cells,
        search_radius=math.ceil(config.search_distance / grid.cell_size),
        class_cost_weight=0,
        degrees_of_freedom=config.degrees_of_freedom,
        max_patch_cost=NO_COST_LIMIT,
        block_penalty=config.block_penalty,
        edge_radius=config.edge_radius,
        edge_floor=config.pixel_noise,
    )


def compute_sample_weights(labels: Array, weights: Array, config: Config) -> Array:
    """Return positive weights of cells, low where their filters cover a border or the padding."""
    is_interior = find_interior(labels)
    is_interior[[0, -1]] = is_interior[:, [0, -1]] = False
    return np.where(is_interior, weights, config.border_weight * weights).clip(1e-6, 1)


def fit_discriminants(
    samples: Array, labels: Array, weights: Array, config: Config
) -> LinearClassifier:
    """Fit one prototype for each label to (N, F) `samples`, which have positive `weights`."""
    means = compute_class_means(samples, labels, weights)
    residuals = samples - means.take(labels, 0)
    residuals *= np.sqrt(weights / weights.sum())[:, None]
    centre = compute_mean_vector(means)  # keeps the scores small, for float32
    covariance = regularize_covariance(
        residuals.T @ residuals, config.shrinkage, config.min_feature_spread
    )
    slopes = np.linalg.solve(covariance, (means - centre).T).T
    biases = np.vecdot(slopes, means + centre) / 2
    return LinearClassifier(as_contiguous(slopes), biases.astype(np.float32), np.arange(len(means)))


def split_groups(points: Array, groups: Array) -> Array:
    """Number the orthants around the mean of each group of (N, d) `points`, in group order."""
    means = compute_class_means(points, groups, np.ones(len(groups), np.float32))
    # Bit i of an orthant is set if coordinate i exceeds the group's mean.
    orthants = (points > means.take(groups, 0)) @ 2 ** np.arange(points.shape[1])
    return relabel_sequential(groups * 2 ** points.shape[1] + orthants)


def fit_linear_classifier(
    samples: Array, labels: Array, prototypes: Array, config: Config
) -> LinearClassifier:
    """Fit to (N, F) `samples` of the classes `labels`, divided into ascending `prototypes`."""
    class_indices = np.empty(prototypes.max() + 1, int)
    class_indices[prototypes] = labels
    weights = np.ones(len(labels), np.float32)
    slopes, biases, *_ = fit_discriminants(samples, prototypes, weights, config)
    # Without priors, a few mislabelled samples would claim their texture for another class too.
    biases -= np.log(np.bincount(prototypes) / np.bincount(labels)[class_indices])
    return LinearClassifier(slopes, biases, class_indices.searchsorted(range(labels.max() + 1)))


def fit_patches(
    images: list[WorkingImage],
    labels: list[Array],
    weights: list[Array],
    patch_count: int,
    config: Config,
) -> PatchModels:
    """Fit a model to `patch_count` patches of each label in each image, away from its borders."""
    channel_count, label_count = images[0].values.shape[2], max(map(np.max, labels)) + 1
    side = config.grey_patch_side if channel_count == 1 else config.patch_side
    moments = [
        compute_patch_moments(
            image, cells, find_interior(cells) & (weight > 0), label_count, side, patch_count
        )
        for image, cells, weight in zip(images, labels, weights, strict=True)
    ]
    return fit_patch_models(np.sum(moments, 0), channel_count, config.pixel_noise)
