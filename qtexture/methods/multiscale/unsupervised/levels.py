"""Plain images: flat colour levels with pixel noise, and the few pixels that lie far from them."""

import numpy as np

from ...._core.arrays import Array
from ....stages.kmeans import assign_clusters
from ....stages.morphology import find_interior
from ..config import Config
from ..discriminants import ColourClassifier
from ..features import sample_sites
from ..working_image import BLOCK_SIZE, WorkingImage, compute_block_means

_LLOYD_ITERATIONS = 5


def find_levels(images: list[WorkingImage], config: Config) -> ColourClassifier | None:
    """Return the classifier of the flat levels of `images`, or None if they have a texture."""
    size = config.cell_size
    weights = [image.get_cell_weights(size) for image in images]

    def sample_cells(maps: list[Array]) -> Array:
        return sample_sites(maps, weights, config.cluster_sample_count)

    def sample_variances(site_size: int) -> Array:
        """Return the variance of the sites within each cell, in the channel where it is highest."""
        squares = [np.square(image.get_block_means(site_size)) for image in images]
        means = [compute_block_means(values, size // site_size) for values in squares]
        return np.ascontiguousarray((sample_cells(means) - colours**2).T).max(0).clip(0)

    colours = sample_cells([image.get_block_means(size) for image in images])
    variances = sample_variances(1) + config.pixel_noise**2
    noise = float(np.sort(variances)[int(config.noise_quantile * len(variances))]) ** 0.5
    is_flat = variances < config.max_flat_variance * noise**2
    block_variance = sample_variances(BLOCK_SIZE)[is_flat].mean()
    if block_variance > config.max_block_variance * variances[is_flat].mean():
        return None

    flat_colours = colours[is_flat]
    levels = _cluster_levels(flat_colours, noise, config)
    classifier = add_outliers(images, np.array(levels), noise, config) if levels else None
    # Otherwise there may be one level that drifts, as that of unevenly lit paper does.
    classifier = classifier or _add_outliers_of(images, flat_colours, noise, config)
    if classifier is None:
        return None
    # The flat cells may still differ by a faint texture, which only a strong contrast outweighs.
    residuals = flat_colours - classifier.centres[assign_clusters(flat_colours, classifier.centres)]
    blocks = [image.get_block_means(BLOCK_SIZE) for image in images]
    block_weights = [image.get_cell_weights(BLOCK_SIZE) for image in images]
    total = sample_sites(blocks, block_weights, config.cluster_sample_count).var(0).max()
    excess = residuals.var(0).max() - variances[is_flat].mean() / size**2
    return classifier if excess < config.max_level_residual * total else None


def _cluster_levels(colours: Array, noise: float, config: Config) -> list[Array]:
    """Take levels from the (N, D) cell `colours`, until one varies more than `noise` explains."""
    min_count = config.min_level_fraction * len(colours)
    colours = colours[colours[:, 0].argsort()]
    levels: list[Array] = []
    while len(colours) and len(levels) < config.max_colour_count:
        level = colours[len(colours) // 2]
        for _ in range(2):
            is_member = np.linalg.norm(colours - level, axis=1) < config.level_radius * noise
            level = colours[is_member].mean(0)
        members, colours = colours[is_member], colours[~is_member]
        if len(members) > min_count:
            if members.std(0).max() > config.max_level_spread * noise:
                break
            levels.append(level)
    return levels


def find_particles(images: list[WorkingImage], config: Config) -> ColourClassifier | None:
    """Return the classifier of a uniform texture and its outliers, or None if it has none."""
    values = [image.values for image in images]
    weights = [image.get_cell_weights(1) for image in images]
    colours = sample_sites(values, weights, config.cluster_sample_count)
    return _add_outliers_of(images, colours, config.pixel_noise, config)


def measure_contrast(particles: ColourClassifier, config: Config) -> float:
    """Return the distance between the two colours of `particles`, in deviations of the image."""
    centres, gains = particles
    return float(np.linalg.norm((centres[1] - centres[0]) * gains[0])) / config.level_gain


def _add_outliers_of(
    images: list[WorkingImage], colours: Array, noise: float, config: Config
) -> ColourClassifier | None:
    """Return `add_outliers` for the mean of (N, D) `colours`, with their variance added."""
    deviation = float(np.sqrt(colours.var(0).sum() + noise**2))
    return add_outliers(images, colours.mean(0, keepdims=True), deviation, config)


def _find_centre(colours: Array, level: Array) -> Array:
    """Return the k-means centre of the (N, D) outlying `colours`, beside the fixed `level`."""
    offsets = colours - level
    centre = offsets.mean(0)
    for _ in range(_LLOYD_ITERATIONS):
        centre = offsets[offsets @ centre >= centre @ centre / 2].mean(0)
    return level + centre


def add_outliers(
    images: list[WorkingImage], levels: Array, noise: float, config: Config
) -> ColourClassifier | None:
    """Return the classifier of the (K, D) `levels`, or None if they miss many blocks or wide areas.

    A single level needs a second class: the blocks far from it, such as text or particles.
    """
    colours, block_count, interior_count, square_sum = [], 0, 0, 0.0
    for image in images:
        blocks, is_valid = image.get_block_means(BLOCK_SIZE), image.get_cell_weights(BLOCK_SIZE) > 0
        residuals = blocks - levels.take(assign_clusters(blocks, levels), 0)
        squares = np.square(residuals) @ np.ones(levels.shape[1], np.float32)
        is_outlier = is_valid & (squares > (config.outlier_radius * noise) ** 2)
        colours.append(image.values[::BLOCK_SIZE, ::BLOCK_SIZE][is_outlier])
        square_sum += squares[is_outlier].sum()
        block_count += int(is_valid.sum())
        interior_count += int((is_outlier & find_interior(is_outlier)).sum())
    outlier_count = sum(map(len, colours))
    is_thin = interior_count <= config.max_outlier_interior * outlier_count
    if outlier_count > config.max_outlier_fraction * block_count or not is_thin:
        return None
    if len(levels) > 1 and square_sum > block_count * levels.var(0).sum():
        return None  # the levels are rounding steps of a background
    if len(levels) == 1:
        if outlier_count < config.min_outlier_count:
            return None
        # Outliers on all sides of the level are a texture of higher contrast, and have no colour.
        outliers = np.concatenate(colours)
        if np.linalg.norm(outliers.mean(0) - levels[0]) < config.outlier_radius * noise:
            return None
        levels = np.vstack([levels, _find_centre(outliers, levels[0])])
    return ColourClassifier(levels, np.full_like(levels, config.level_gain / noise))
