"""The multiscale method, top-down: features, training labels, a class model, and one decoder."""

import numpy as np

from .markers import (
    Markers,
    find_missed_markers,
    label_marked_regions,
    locate_marked_cells,
    select_marked_cells,
)
from .model_fitting import Fit, correct_fit, fit_compact, fit_dispersed, fit_kernel_model
from .oversegmentation import get_cell_labels
from .partition import (
    ClassCountBounds,
    cluster_phases,
    link_classes,
    partition_regions,
)
from .training import MAX_REGION_COUNT, TrainingSet

_MAX_MISSED_FRACTION = 0.02  # of the marked pixels, that a model may give another class
_CORRECTION_ROUNDS = 3


def fit_unsupervised(training: TrainingSet, bounds: ClassCountBounds) -> Fit:
    """Partition each image, link the images' classes, and fit a class model to the result."""
    config, grid, count = training.config, training.coarse_grid, len(training.images)
    own_bounds = bounds._replace(
        minimum=-(-bounds.minimum // count),
        maximum=min(bounds.maximum, max(MAX_REGION_COUNT // count, 8)),
    )
    regions = [training.get_regions(i, own_bounds.minimum, bounds.detail) for i in range(count)]
    partitions = [partition_regions(each, own_bounds, config) for each in regions]
    labels = [each.classes.take(own.labels) for each, own in zip(partitions, regions, strict=True)]
    is_compact = 2 * sum(each.is_compact or not each.classes.any() for each in partitions) > count
    if count > 1:
        # An image of one class may differ from the others by its brightness alone.
        training = training.align_exposures([i for i in range(count) if labels[i].any()])
        maps = training.compute_feature_maps(list(range(count)))
        labels = link_classes(training.images, maps, labels, bounds, config)
    elif not is_compact and bounds.minimum > 1:
        phases = cluster_phases(training.images[0], labels[0], training.seed, config)
        labels, grid = (labels, grid) if phases is None else ([phases], training.fine_grid)
    cells = [get_cell_labels(blocks, grid.blocks_per_cell) for blocks in labels]
    if is_compact or "dispersed" in config.disabled_stages:
        fit = fit_compact(training, cells, config.min_component_cells)
    else:
        fit = fit_dispersed(training, grid, cells)
    return fit._replace(training_labels=labels)


def fit_supervised(training: TrainingSet, markers: list[Markers]) -> Fit:
    """Fit a class model to the regions that the markers name, or else to the markers themselves."""
    config = training.config
    if "compact" not in config.disabled_stages and (
        cells := label_marked_regions(training, markers)
    ):
        sites, labels = locate_marked_cells(training, markers, training.coarse_grid.cell_size)
        exceptions = None
        for _ in range(_CORRECTION_ROUNDS):
            # More is absorbed than without markers, as a lost marker rejects this model.
            fit = fit_compact(training, cells, 2 * config.min_component_cells, exceptions)
            is_missed = find_missed_markers(fit, markers)
            if is_missed.mean() <= _MAX_MISSED_FRACTION:
                return fit
            exceptions = select_marked_cells(sites[is_missed], labels[is_missed], config)
    sites, labels = locate_marked_cells(training, markers, training.fine_grid.cell_size)
    fit = fit_kernel_model(training, *select_marked_cells(sites, labels, config))
    # Dense masks are not corrected: their misses are borders and noise, in unbounded number.
    is_dense = 8 * len(sites) > sum(image.values[..., 0].size for image in training.images)
    for _ in range(0 if is_dense else _CORRECTION_ROUNDS):
        is_missed = find_missed_markers(fit, markers)
        is_class_lost = np.bincount(labels, is_missed) > np.bincount(labels) / 2
        if is_missed.mean() <= _MAX_MISSED_FRACTION and not is_class_lost.any():
            break
        fit = correct_fit(fit, *select_marked_cells(sites[is_missed], labels[is_missed], config))
    return fit
