"""The proposals that compete: modes and clusters of pixels, clusters of cells, and regions."""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from ...._core.arrays import Array
from ....stages.kmeans import assign_clusters
from ..config import Config
from ..discriminants import ColourClassifier
from ..working_image import Grid
from .cells import Cells, get_channel_gains
from .clustering import ClassCountBounds, cluster_samples, measure_deviation
from .merging import build_merge_tree
from .modes import find_modes
from .oversegmentation import get_cell_labels, oversegment
from .regions import LENGTH, SHARPNESS, measure_regions
from .samples import Samples, read_colours, read_maps


class Partition(NamedTuple):
    """Classes, as a classifier of pixels or as labels on each image's cells."""

    classes: ColourClassifier | list[Array]
    class_count: int
    sample_labels: Array
    sharpness: float = 0  # the mean along its borders, as in `measure_borders`
    is_distinct: bool = False  # whether its classes are separate, unlike the halves of one mode


class Proposal(ABC):
    """One way to divide the images into classes."""

    def __init__(self, samples: Samples, config: Config) -> None:
        self.samples, self.config = samples, config
        self._partitions: dict[ClassCountBounds, Partition] = {}

    def cut(self, bounds: ClassCountBounds) -> Partition:
        """Return the partition within `bounds`, or the nearest that the proposal has."""
        if bounds not in self._partitions:
            self._partitions[bounds] = self._compute_partition(bounds)
        return self._partitions[bounds]

    @abstractmethod
    def _compute_partition(self, bounds: ClassCountBounds) -> Partition: ...


class ColourModes(Proposal):
    """The distinct colours of the pixels, with the properties of their `Modes`."""

    def __init__(self, samples: Samples, bounds: ClassCountBounds, config: Config) -> None:
        super().__init__(samples, config)
        modes = find_modes(samples.sites, bounds, config)
        self.centres, self.separation, _, self.has_texture = modes

    def _compute_partition(self, bounds: ClassCountBounds) -> Partition:
        gains = np.ones_like(self.centres[0])
        partition = _assign_colours(self.samples, self.centres, gains, self.config)
        is_distinct = self.separation > self.config.clear_separation
        return partition._replace(sharpness=math.inf, is_distinct=is_distinct)


class PixelClusters(Proposal):
    """Clusters of the pixels' colours."""

    def _compute_partition(self, bounds: ClassCountBounds) -> Partition:
        colours, config = self.samples.colours, self.config
        gains = get_channel_gains(colours.shape[1], config)
        centres = cluster_samples(colours, bounds.limit(config.max_colour_count), config)
        return _assign_colours(self.samples, centres / gains, gains, config)


def _assign_colours(samples: Samples, centres: Array, gains: Array, config: Config) -> Partition:
    """Give each pixel the nearest of (K, D) `centres`, with the channels weighted by `gains`."""
    colours = gains * read_colours(samples.sites)
    labels = assign_clusters(colours, gains * centres)
    deviation = measure_deviation(colours, labels, gains * centres) if len(centres) > 1 else 0
    scaled_gains = gains / math.hypot(deviation, config.pixel_noise)
    classifier = ColourClassifier(centres, np.tile(scaled_gains, (len(centres), 1)))
    return Partition(classifier, len(centres), labels)


class CellClusters(Proposal):
    """Clusters of the cells' smoothed appearance."""

    def __init__(self, images: list[Cells], samples: Samples, config: Config) -> None:
        super().__init__(samples, config)
        self.images = images

    def _compute_partition(self, bounds: ClassCountBounds) -> Partition:
        centres = cluster_samples(self.samples.appearance, bounds, self.config)
        labels = [assign_clusters(cells.smoothed_appearance, centres) for cells in self.images]
        return Partition(labels, len(centres), read_maps(self.samples.sites, labels))


class RegionTree(Proposal):
    """At least `min_count` connected regions of all images, merged pair by pair into one."""

    def __init__(
        self,
        images: list[Cells],
        slow_axes: Array,
        slow_features: list[Array],
        samples: Samples,
        min_count: int,
        grid: Grid,
        config: Config,
    ) -> None:
        super().__init__(samples, config)
        self.grid, self.block_labels = grid, []
        for cells, features in zip(images, slow_features, strict=True):
            # The count grows with the side of a large image, and falls slowly in a small one.
            relative_side = math.sqrt(cells.weights.sum()) * grid.cell_size / config.working_side
            count = config.region_count * max(relative_side, math.sqrt(relative_side))
            count = max(count, min_count / len(images))
            count = math.ceil(min(count, config.max_region_count / len(images)))
            self.block_labels.append(oversegment(cells, slow_axes, features, count, grid, config))
        self.regions = measure_regions(images, slow_features, self.block_labels, config)
        self.merges = build_merge_tree(self.regions, slow_axes.shape[1], config.merge_rule)

    def _compute_partition(self, bounds: ClassCountBounds) -> Partition:
        classes = self.merges.cut(bounds, self.config)
        block_labels, first_region = [], 0
        for labels in self.block_labels:
            block_labels.append(classes[first_region:].take(labels))
            first_region += labels.max() + 1
        border = self.regions.borders[classes[:, None] != classes].sum(0)
        return Partition(
            [get_cell_labels(labels, self.grid.blocks_per_cell) for labels in block_labels],
            classes.max() + 1,
            read_maps(self.samples.sites, block_labels),
            border[SHARPNESS] / (border[LENGTH] + self.config.merge_rule.min_length),
            self.merges.count_classes(1, self.config) > 1,
        )
