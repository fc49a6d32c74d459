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
_DIRECTION_LANDMARK_COUNT = 32
_ERROR_FLOOR = 0.05  # a smaller difference between left-out errors is noise


class EmbeddedImages(NamedTuple):
    """The two embeddings, and the maps of each training image that they apply to."""

    cell_embedding: Embedding
    pixel_embedding: PixelEmbedding
    cells: list[Array]  # (H, W, d) embedded cells
    levels: list[Array]  # of `compute_levels`
    cell_size: int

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
    """Fit both embeddings. The marked samples, in `folds`, decide whether direction counts."""
    grid = training.fine_grid
    features = training.get_features(grid)
    projection = create_symmetrizer(training.config.windows, training.channel_count)
    chosen = select_evenly(samples.labels[samples.marked], len(folds) // 3)
    if _is_directional(
        features, projection, samples.take_marked(chosen), folds[chosen], grid.cell_size, config
    ):
        projection = np.eye(len(projection), dtype=np.float32)
    cell_embedding = _fit_cell_embedding(training, projection, config)
    sigmas = np.array(config.derivative_sigmas, float), config.colour_sigma

    def get_levels(image: WorkingImage) -> Array:
        key = "levels", config.derivative_sigmas, config.colour_sigma
        return image.memoize(key, lambda: compute_levels(image.values, *sigmas))

    levels = map_parallel(get_levels, training.images)
    uniform = Samples(*(values[samples.uniform] for values in samples))
    windows = uniform.gather(lambda index, *pixels: gather_windows(levels[index], *pixels))
    pixel_embedding = fit_pixel_embedding(
        windows, *sigmas, config.pixel_colour_weight, config.noise
    )
    cells = map_parallel(cell_embedding.transform, features)
    return EmbeddedImages(cell_embedding, pixel_embedding, cells, levels, grid.cell_size)


def get_context_factor(training: TrainingSet) -> float:
    """Return the factor of smoothing lengths, which is below 1 for an enlarged spectral image.

    With many bands one pixel tells its class, so enlarging must not widen the context.
    """
    return min(training.fine_grid.factor, 1) if training.channel_count > 3 else 1


def _is_directional(
    features: list[Array],
    symmetrizer: Array,
    samples: Samples,
    folds: Array,
    cell_size: int,
    config: MarkerConfig,
) -> bool:
    """Return whether the left-out error is much lower without the `symmetrizer`."""

    def read_means(index: int, rows: Array, columns: Array) -> Array:
        cells = rows // cell_size, columns // cell_size
        return gather_squares(features[index], *cells, min(3, *features[index].shape[:2])).mean(
            (1, 2)
        )

    values = samples.gather(read_means)
    values -= compute_mean_vector(values)
    gains = 1 / ((values.std(0) + config.min_feature_spread) * values.shape[1] ** 0.5)
    targets = np.eye(samples.labels.max() + 1)[samples.labels]
    weights = samples.weights / samples.weights.sum()
    landmark_indices = select_evenly(samples.labels, _DIRECTION_LANDMARK_COUNT)
    errors = []
    for points in values, values @ symmetrizer:
        problem = RidgeProblem(points * gains, landmark_indices, config.shrinkage)
        solutions = problem.solve_left_out(targets, weights, folds, config.fold_count)[1]
        scores = problem.score_left_out(solutions, folds)
        errors.append(weights @ np.square(scores - targets).sum(1) + _ERROR_FLOOR)
    return bool(errors[0] < config.max_direction_error * errors[1])


def _fit_cell_embedding(
    training: TrainingSet, projection: Array, config: MarkerConfig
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
    gains[:channel_count] *= config.cell_colour_weight / factor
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
