"""The feature spaces of the two regressions, fitted to the training images."""

from typing import NamedTuple

import numpy as np

from ...._core.arrays import Array, compute_mean_vector
from ...._core.threads import map_parallel
from ..embedding import Embedding
from ..features import sample_sites
from ..filters import create_symmetrizer
from ..kernel_ridge import RidgeProblem, select_evenly
from ..pixel_classifier import PixelEmbedding, compute_levels, fit_pixel_embedding, gather_windows
from ..training import TrainingSet
from ..working_image import WorkingImage
from .config import MarkerConfig
from .samples import Samples, gather_squares

_CELL_SAMPLE_COUNT = 1000
_TEST_LANDMARK_COUNT = 24
_ERROR_FLOOR = 0.05  # a smaller difference between left-out errors is noise


class EmbeddedImages(NamedTuple):
    """The two embeddings, and the maps of each training image that they apply to."""

    cell_embedding: Embedding
    pixel_embedding: PixelEmbedding
    cells: list[Array]  # (H, W, d) embedded cells
    levels: list[Array]  # of `compute_levels`
    cell_size: int
    colours: Array  # (N, D): the smoothed colour of each sample
    separability: float  # 0 to 1: how well the colour of one pixel tells its class

    def read_cells(self, index: int, rows: Array, columns: Array) -> Array:
        """Return the (N, d) embedded cells that hold those pixels of image `index`."""
        return self.cells[index][rows // self.cell_size, columns // self.cell_size]

    def read_pixels(self, index: int, rows: Array, columns: Array) -> Array:
        """Return the (N, d) features of those pixels of image `index`."""
        windows = gather_windows(self.levels[index], rows, columns)
        return self.pixel_embedding.transform_windows(windows)


def embed_images(
    training: TrainingSet, samples: Samples, folds: Array, config: MarkerConfig
) -> EmbeddedImages:
    """Fit both embeddings. The errors on left-out `folds` weigh colour and direction."""
    grid = training.fine_grid
    sigmas = np.array(config.derivative_sigmas, float), config.colour_sigma

    def get_levels(image: WorkingImage) -> Array:
        key = "levels", config.derivative_sigmas, config.colour_sigma
        return image.memoize(key, lambda: compute_levels(image.values, *sigmas))

    features, levels = training.get_features(grid), map_parallel(get_levels, training.images)
    chosen = select_evenly(samples.labels[samples.marked], len(folds) // 3)
    subset = samples.take_marked(chosen)

    def measure_error(points: Array) -> float:
        return _measure_left_out_error(points, subset, folds[chosen], config)

    def read_cell_means(index: int, rows: Array, columns: Array) -> Array:
        cells = rows // grid.cell_size, columns // grid.cell_size
        side = min(3, *features[index].shape[:2])
        return gather_squares(features[index], *cells, side).mean((1, 2))

    means = subset.gather(read_cell_means)
    means -= compute_mean_vector(means)
    gains = 1 / ((means.std(0) + config.min_feature_spread) * means.shape[1] ** 0.5)
    projection = create_symmetrizer(training.config.windows, training.channel_count)
    errors = [measure_error(each * gains) + _ERROR_FLOOR for each in (means, means @ projection)]
    if errors[0] < config.max_direction_error * errors[1]:
        projection = np.eye(len(projection), dtype=np.float32)
    # The energies of a few cells are noisier than their colours.
    colour_weight = config.cell_colour_weight * (3 - 2 * samples.reliability)
    # Lighting varies between images, so a model of several relies less on absolute colour.
    image_count = len(training.images)
    colour_weight /= min(image_count, 4) ** 0.5
    cell_embedding = _fit_cell_embedding(training, projection, colour_weight, config)

    windows = samples.gather(lambda index, *pixels: gather_windows(levels[index], *pixels))
    colours = windows[:, len(config.derivative_sigmas) :, 1, 1]
    colour_error = measure_error(colours[chosen])
    separability = float(np.interp(colour_error, config.colour_error_range, (1, 0)))
    colour_weight = float(
        np.interp(separability / image_count**2, (0, 1), config.pixel_colour_weights)
    )
    pixel_embedding = fit_pixel_embedding(
        windows[samples.uniform], *sigmas, colour_weight, config.noise
    )
    cells = map_parallel(cell_embedding.transform, features)
    return EmbeddedImages(
        cell_embedding, pixel_embedding, cells, levels, grid.cell_size, colours, separability
    )


def get_context_factor(training: TrainingSet) -> float:
    """Return the factor of smoothing lengths, which is below 1 for an enlarged spectral image.

    With many bands one pixel tells its class, so enlarging must not widen the context.
    """
    return min(training.fine_grid.factor, 1) if training.channel_count > 3 else 1


def _measure_left_out_error(
    points: Array, samples: Samples, folds: Array, config: MarkerConfig
) -> float:
    """Return the squared error of a small regression on `points`, the features of `samples`."""
    targets = np.eye(samples.labels.max() + 1)[samples.labels]
    weights = samples.weights / samples.weights.sum()
    landmark_indices = select_evenly(samples.labels, _TEST_LANDMARK_COUNT)[
        :: len(weights) // 500 + 1
    ]
    problem = RidgeProblem(points, landmark_indices, config.shrinkage / targets.shape[1])
    solutions = problem.solve_left_out(targets, weights, folds, config.fold_count)[1]
    return float(weights @ np.square(problem.score_left_out(solutions, folds) - targets).sum(1))


def _fit_cell_embedding(
    training: TrainingSet, projection: Array, colour_weight: float, config: MarkerConfig
) -> Embedding:
    """Fit the principal axes of the standardized cell features, after `projection`."""
    grid, channel_count = training.fine_grid, training.channel_count
    features = training.get_features(grid)
    weights = [image.get_cell_weights(grid.cell_size) for image in training.images]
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

    differences = sample_sites(
        [np.diff(each[::5] @ axes, axis=1) for each in features],
        [each[::5, 1:] for each in weights],
        _CELL_SAMPLE_COUNT,
    )
    distance = float(np.linalg.norm(differences, axis=1).sum()) / max(len(differences), 1)
    lengths = config.cell_sigma * factor, config.pooling_length * factor
    return Embedding(mean, axes, *lengths, max(distance, 0.01))
