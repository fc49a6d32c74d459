"""The method without markers: partition at three supports, keep the best, and fit a model to it."""

import math

import numpy as np

from ...._core.arrays import Array
from ..class_model import Fit
from ..config import Config
from ..discriminants import ColourClassifier
from ..training import TrainingSet
from ..working_image import Grid, WorkingImage
from .candidates import Partition, partition_cells, partition_pixels, partition_regions
from .cells import compute_cells
from .clustering import ClassCountBounds
from .levels import find_levels, find_particles, measure_contrast
from .margin import find_margin
from .models import fit_cell_model, fit_colour_model


def fit_unsupervised(training: TrainingSet, bounds: ClassCountBounds) -> Fit:
    """Find the classes of all training images together, and fit a class model to them."""
    config, images = training.config, training.images
    margin = find_margin(images, config) if bounds.maximum > 1 else None
    if margin:
        images = margin.crop_images(images)
        bounds = bounds._replace(minimum=max(bounds.minimum - 1, 1), maximum=bounds.maximum - 1)
    grid = choose_grid(images, training.fine_grid, config)
    classes = find_classes(images, training.bank, grid, bounds, config).classes
    if isinstance(classes, ColourClassifier):
        return fit_colour_model(training, grid, margin.add_colour(classes) if margin else classes)
    weights = [image.get_cell_weights(grid.cell_size) for image in training.images]
    if margin:
        classes, weights = margin.add_labels(training.images, classes, grid.cell_size, config)
    return fit_cell_model(training, grid, classes, weights)


def choose_grid(images: list[WorkingImage], grid: Grid, config: Config) -> Grid:
    """Return `grid`, with cells of twice the size unless all `images` are small."""
    is_small = max(image.values[..., 0].size for image in images) < config.coarse_side**2
    return grid if is_small else grid._replace(cell_size=2 * grid.cell_size)


def find_classes(
    images: list[WorkingImage],
    bank: list[Array],
    grid: Grid,
    bounds: ClassCountBounds,
    config: Config,
) -> Partition:
    """Return the partition of `images` with the highest score. One class has a score of NaN."""
    shapes = [image.get_cell_weights(grid.cell_size).shape for image in images]
    one_class = Partition(math.nan, [np.zeros(shape, np.int32) for shape in shapes])
    if bounds.maximum == 1:
        return one_class
    levels = find_levels(images, config)
    if levels and bounds.allows(len(levels.centres)):
        return Partition(math.inf, levels)

    cells = [compute_cells(image, bank, grid, config) for image in images]
    by_cells, spread = partition_cells(cells, bounds, grid, config)
    is_even = spread < config.max_particle_spread and bounds.allows(2)
    particles = find_particles(images, config) if is_even else None
    if particles and measure_contrast(particles, config) >= config.clear_particle_contrast:
        return Partition(math.inf, particles)
    by_pixels = partition_pixels(images, bounds, config)
    by_regions = partition_regions(cells, bounds, bank, grid, config)
    best = max(by_cells, by_pixels, by_regions, key=lambda partition: partition.score)
    if spread * bounds.detail >= config.min_spread:
        return best

    # The appearance is uniform, so its clusters mean nothing, and the others must be clear.
    if by_pixels.score >= max(config.clear_score, by_regions.score):
        return by_pixels
    if by_regions.score >= config.min_region_score:
        return by_regions
    if particles:
        return Partition(math.inf, particles)
    is_constant = all((image.values == images[0].values[0, 0]).all() for image in images)
    return one_class if bounds.allows(1) or is_constant else best


def has_clear_classes(training: TrainingSet) -> bool:
    """Return whether each image alone has clearly distinct classes, unless it is uniform.

    At least one must have.
    """
    config, is_any_clear = training.config, False
    bounds = ClassCountBounds(1, config.max_region_count, 1)
    grid = choose_grid(training.images, training.fine_grid, config)
    for image in training.images:
        score = find_classes([image], training.bank, grid, bounds, config).score
        if score < config.clear_score:
            return False
        is_any_clear |= not math.isnan(score)
    return is_any_clear
