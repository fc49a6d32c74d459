"""The observations of Fig. 3 as numbers. `truth` is the Hoang mosaic's, from `label_shadow`."""

import numpy as np

from experiments.common.matching import count_overlaps
from experiments.datasets.mosaics import SHADOW
from qtexture._core.arrays import Array
from qtexture.stages.merging import Merge, apply_merges


def compute_min_overlap(labels: Array, truth: Array) -> float:
    """Return the minimum over the five regions of the best class's overlap, outside the shadow.

    An overlap is a fraction of the region or of the class, whichever is larger.
    """
    overlaps = count_overlaps(labels, truth)[1:SHADOW]
    larger_areas = np.maximum(overlaps.sum(axis=1, keepdims=True), overlaps.sum(axis=0))
    return float((overlaps / larger_areas).max(axis=1).min())


def compute_separated_fraction(labels: Array, truth: Array, region: int, other: int) -> float:
    """Return the fraction of `region` outside the most frequent class of the region `other`."""
    overlaps = count_overlaps(labels, truth)
    return float(1 - overlaps[region, overlaps[other].argmax()] / overlaps[region].sum())


def intersect_histograms(labels: Array, truth: Array, first: int, second: int) -> float:
    """Return the intersection of two regions' class histograms: 0 if disjoint, 1 if equal."""
    histograms = count_overlaps(labels, truth)[[first, second]]
    return float((histograms / histograms.sum(axis=1, keepdims=True)).min(axis=0).sum())


def find_merge_rank(
    initial_labels: Array, merges: list[Merge], truth: Array, first: int, second: int
) -> int:
    """Return when two of the six regions permanently get the same main class, from 1 to 5.

    `merges` must end at one class. The result is 0 if their main classes never differ.
    """
    overlaps, rank = count_overlaps(initial_labels, truth), 0
    for step in range(len(merges)):
        targets = apply_merges(np.arange(overlaps.shape[1]), merges[:step])
        main_classes = (overlaps @ np.eye(len(targets))[targets]).argmax(axis=1)
        if main_classes[first] != main_classes[second]:
            merged_count = SHADOW - len(set(main_classes[1:]))  # the regions are 1 to SHADOW
            rank = merged_count + 1
    return rank
