"""The method without markers: propose partitions, keep the best, and fit a model to it."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ...._core.arrays import Array
from ...._core.threads import map_parallel
from ..class_model import Fit
from ..config import Config
from ..discriminants import ColourClassifier
from ..training import TrainingSet
from ..working_image import Grid, WorkingImage
from .cells import compute_cells
from .clustering import NO_BOUNDS, ClassCountBounds
from .margin import find_margin
from .models import fit_cell_model, fit_colour_model
from .partitions import CellClusters, ColourModes, Partition, PixelClusters, Proposal, RegionTree
from .samples import Samples, draw_samples
from .scoring import measure_explained_colour, measure_spread, score_partition
from .slow_features import compute_slow_features


def fit_unsupervised(training: TrainingSet, bounds: ClassCountBounds) -> Fit:
    """Find the classes of all training images together, and fit a class model to them."""
    config, images = training.config, training.images
    margin = find_margin(images, config) if bounds.maximum > 1 else None
    if margin:
        images = margin.crop_images(images)
        bounds = bounds._replace(minimum=max(bounds.minimum - 1, 1), maximum=bounds.maximum - 1)
    grid = choose_grid(images, training.fine_grid, config)
    if partition := find_classes(images, training.bank, grid, bounds, config):
        classes = partition.classes
    else:
        classes = [np.zeros_like(each.get_box_weights(grid.cell_size), int) for each in images]
    if isinstance(classes, ColourClassifier):
        return fit_colour_model(training, grid, margin.add_colour(classes) if margin else classes)
    weights = [image.get_box_weights(grid.cell_size) for image in training.images]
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
) -> Partition | None:
    """Return the partition of `images` with the highest score, or None for one class."""
    if bounds.maximum == 1:
        return None
    cells = [compute_cells(image, bank, grid, config) for image in images]
    axes, slow_features = compute_slow_features(cells, bank, config)
    samples = draw_samples(cells, slow_features, config)
    clusters = [PixelClusters(samples, config), CellClusters(cells, samples, config)]
    tasks: list[Callable[[], Any]] = [
        partial(RegionTree, cells, axes, slow_features, samples, 2 * bounds.minimum, grid, config),
        partial(ColourModes, samples, bounds, config),
        *(partial(each.cut, bounds.get_natural()) for each in clusters),  # fills their caches
    ]
    regions, modes, *_ = map_parallel(operator.call, tasks)
    is_clear = modes.separation > config.clear_separation
    if is_clear and not _has_more_structure(modes, regions, config):
        return modes.cut(bounds)

    # Each proposal needs its own evidence. Without any, the images are one texture.
    proposals: list[Proposal] = []
    if modes.separation > config.min_separation:
        proposals.append(modes)
    if regions.merges.count_classes(bounds.detail, config) > 1:
        proposals.append(regions)
    is_varied = measure_spread(samples, config) * bounds.detail > config.appearance_noise
    max_count = max((proposal.cut(bounds).class_count for proposal in proposals), default=1)
    if is_varied or max_count < bounds.minimum:
        proposals += clusters
    return select_best(proposals, samples, bounds, config)


def _has_more_structure(modes: ColourModes, regions: RegionTree, config: Config) -> bool:
    """Return whether `regions` find more than the layout of `modes`, such as lines of text."""
    samples, by_modes, by_regions = modes.samples, modes.cut(NO_BOUNDS), regions.cut(NO_BOUNDS)
    mode_fraction = measure_explained_colour(samples, by_modes, config)
    region_fraction = measure_explained_colour(samples, by_regions, config)
    if region_fraction > config.min_colour_fraction * mode_fraction:
        # The regions follow the modes, as around a specimen on a plain background.
        return by_regions.class_count > by_modes.class_count or modes.has_texture
    # The modes may be a few specks on several textures.
    is_rare = mode_fraction < config.min_colour_fraction
    return is_rare and score_partition(samples, by_regions, config) > config.min_clear_score


def select_best(
    proposals: list[Proposal], samples: Samples, bounds: ClassCountBounds, config: Config
) -> Partition | None:
    """Return the cut within `bounds` of the proposal that scores highest and has enough classes."""
    # The scores ignore `detail` and the minimum count, so that more classes refine the same winner.
    natural_bounds = bounds.get_natural()

    def score_proposal(proposal: Proposal) -> float:
        return score_partition(samples, proposal.cut(natural_bounds), config)

    best, best_count = None, 1
    for proposal in sorted(proposals, key=score_proposal, reverse=True):
        partition = proposal.cut(bounds)
        if partition.class_count > best_count:
            best, best_count = partition, partition.class_count
        if best and best_count >= bounds.minimum:
            break
    return best


def has_sharp_classes(training: TrainingSet) -> bool:
    """Return whether each image alone has sharp classes or is uniform, and at least one has."""
    config, is_any_sharp = training.config, False
    grid = choose_grid(training.images, training.fine_grid, config)
    for image in training.images:
        if partition := find_classes([image], training.bank, grid, NO_BOUNDS, config):
            if partition.sharpness < config.min_sharpness:
                return False
            is_any_sharp = True
    return is_any_sharp
