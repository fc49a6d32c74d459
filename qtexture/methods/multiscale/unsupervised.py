"""The fit without markers."""

from .model_fitting import Fit, fit_compact, fit_dispersed
from .oversegmentation import get_cell_labels
from .partition import ClassCountBounds, cluster_phases, link_classes, partition_regions
from .training import MAX_REGION_COUNT, TrainingSet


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
