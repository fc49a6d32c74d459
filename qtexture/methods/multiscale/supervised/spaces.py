"""The feature spaces of the cell and the pixel regression, fitted to the training images."""

from typing import NamedTuple

import numpy as np

from ...._core.arrays import Array, compute_mean_vector
from ...._core.jit import nonallocating
from ...._core.threads import map_parallel
from ..embedding import Embedding
from ..features import sample_sites
from ..filters import create_symmetrizer
from ..kernel_ridge import compute_squared_distances
from ..pixel_classifier import PixelEmbedding, fit_pixel_embedding, get_levels, sample_derivatives
from ..training import TrainingSet
from ..working_image import Grid
from .config import MarkerConfig
from .samples import Reader, Samples, gather_points, sample_smoothed

_CELL_SAMPLE_COUNT = 1000
_CANDIDATE_STEP = 3  # between the marked samples that may be a nearest neighbour
_ERROR_FLOOR = 0.05  # a smaller difference between left-out errors is noise


class CellSpace(NamedTuple):
    """An embedding of cells, with its results on the samples and on each training image."""

    embedding: Embedding
    features: Array  # (N, d)
    read: Reader
    maps: list[Array]  # (H, d, W)
    is_directed: bool  # False if the classes look alike when flipped or turned


class PixelSpace(NamedTuple):
    """An embedding of pixels, with its results on the samples."""

    embedding: PixelEmbedding
    features: Array  # (N, d)
    read: Reader


@nonallocating
def _sum_missed_weights(
    distances: Array, step: int, labels: Array, groups: Array, weights: Array
) -> float:
    """Sum the `weights` of samples whose nearest neighbour in another group has another label.

    `distances` is (M, M / `step`): from each sample to every `step`th one.
    """
    total = 0.0
    for sample in range(len(distances)):
        min_distance, label, group = np.float32(np.inf), labels[sample], groups[sample]
        for column in range(distances.shape[1]):
            other = np.uint64(column * step)
            if distances[sample, column] < min_distance and groups[other] != group:
                min_distance, label = distances[sample, column], labels[other]
        total += weights[sample] * (label != labels[sample])
    return total


def measure_left_out_error(features: Array, samples: Samples) -> float:
    """Return the error rate of a nearest-neighbour classifier that leaves out a sample's group.

    `features` begins with those of the marked samples.
    """
    step = _CANDIDATE_STEP if samples.reliability == 1 else 1
    points, labels = features[samples.marked], samples.labels
    distances = compute_squared_distances(points, points[::step])
    can_leave_out = np.bincount(labels) > 1  # for each class
    weights = samples.weights * can_leave_out[labels]
    return _sum_missed_weights(distances, step, labels, samples.groups, weights)


def get_grid(training: TrainingSet, config: MarkerConfig) -> Grid:
    """Return the grid of the cell features."""
    return training.fine_grid._replace(sample_step=config.sample_step)


def get_lighting_factor(training: TrainingSet) -> float:
    """Return 1 for one image, rising to 2 for four: colours vary with the lighting of each."""
    return min(len(training.images), 4) ** 0.5


def get_context_factor(training: TrainingSet) -> float:
    """Return the factor of smoothing lengths, which is below 1 for an enlarged spectral image.

    With many bands one pixel determines its class, so enlarging must not widen the context.
    """
    return min(training.fine_grid.factor, 1) if training.channel_count > 3 else 1


def fit_pixel_space(
    training: TrainingSet, samples: Samples, separability: float, config: MarkerConfig
) -> PixelSpace:
    """Standardize the pixel features. Colour counts more if it separates the classes."""
    derivative_sigmas = np.array(config.derivative_sigmas, float)

    def read_derivatives(index: int, rows: Array, columns: Array) -> Array:
        levels = get_levels(training.images[index], derivative_sigmas, config.colour_sigma)
        return sample_derivatives(levels, len(derivative_sigmas), rows, columns)

    # Lighting varies between images, so a model of several relies less on absolute colour.
    colour_reliance = separability / len(training.images) ** 2
    colour_weight = float(np.interp(colour_reliance, (0, 1), config.pixel_colour_weights))
    # With more classes, their colours lie closer together.
    colour_weight *= (samples.class_count / 2) ** (colour_reliance / 2)
    derivatives = gather_points(read_derivatives, samples.points)
    embedding = fit_pixel_embedding(
        derivatives[samples.uniform],
        derivative_sigmas,
        config.colour_sigma,
        colour_weight,
        config.noise,
    )
    return PixelSpace(
        embedding,
        embedding.compress(derivatives),
        lambda *pixels: embedding.compress(read_derivatives(*pixels)),
    )


def fit_cell_space(training: TrainingSet, samples: Samples, config: MarkerConfig) -> CellSpace:
    """Embed the cells by their principal components, without direction unless classes need it."""
    grid = get_grid(training, config)
    size, features = grid.cell_size, training.get_features(grid)

    def read_means(index: int, rows: Array, columns: Array) -> Array:
        return sample_smoothed(features[index], rows // size, columns // size)

    means = gather_points(read_means, samples.points[:, samples.marked])
    means -= compute_mean_vector(means)
    gains = 1 / (means.std(0) + config.min_feature_spread)
    projection = create_symmetrizer(training.config.windows, training.channel_count)
    directed_error, symmetric_error = (
        measure_left_out_error(each * gains, samples) + _ERROR_FLOOR
        for each in (means, means @ projection)
    )
    is_directed = directed_error < config.max_direction_error * symmetric_error
    if is_directed:
        projection = np.eye(len(projection), dtype=np.float32)

    # With few marked samples, energies are noisier than colours: up to triple the colour weight.
    colour_weight = config.cell_colour_weight * (3 - 2 * samples.reliability)
    colour_weight /= get_lighting_factor(training)
    embedding = _fit_cell_embedding(training, projection, colour_weight, config)
    maps = map_parallel(embedding.transform, features)

    def read(index: int, rows: Array, columns: Array) -> Array:
        return maps[index][rows // size, :, columns // size]

    return CellSpace(embedding, gather_points(read, samples.points), read, maps, is_directed)


def _fit_cell_embedding(
    training: TrainingSet, projection: Array, colour_weight: float, config: MarkerConfig
) -> Embedding:
    """Fit the principal axes of the standardized cell features, after `projection`."""
    grid, channel_count = get_grid(training, config), training.channel_count
    features = training.get_features(grid)
    weights = [image.get_box_weights(grid.cell_size) for image in training.images]
    factor = get_context_factor(training)

    values = sample_sites(features, weights, _CELL_SAMPLE_COUNT)
    mean = compute_mean_vector(values)
    values = (values - mean) @ projection
    covariance = values.T @ values / len(values)
    gains = (covariance.diagonal() + config.min_feature_spread**2) ** -0.5
    gains[:channel_count] *= colour_weight / factor
    variances, axes = np.linalg.eigh(covariance * gains * gains[:, None])
    strongest = slice(-config.component_count, None)
    total_variance = variances[strongest].clip(1e-6).sum()  # is scaled to 1/2
    axes = projection @ (gains[:, None] * axes[:, strongest]) / np.sqrt(2 * total_variance)
    axes = axes.astype(np.float32)

    # The mean distance between horizontally adjacent cells, in every fifth row
    differences = sample_sites(
        [np.diff(each[::5] @ axes, axis=1) for each in features],
        [each[::5, 1:] for each in weights],
        _CELL_SAMPLE_COUNT,
    )
    distance = float(np.linalg.norm(differences, axis=1).sum()) / max(len(differences), 1)
    return Embedding(
        mean,
        axes,
        sigma=config.cell_sigma * factor,
        pooling_length=config.pooling_length * factor,
        mean_adjacent_distance=max(distance, 0.01),
    )
