"""Counting and renumbering of labels. Public labels are 1 to K by area, and 0 where invalid."""

import numpy as np

from .._core.arrays import Array, as_contiguous
from .._core.jit import nonallocating


@nonallocating
def _accumulate_areas(labels: Array, areas: Array) -> None:
    start = 0
    for i in range(1, len(labels) + 1):  # by runs, which avoids a chain of dependent stores
        if i == len(labels) or labels[i] != labels[start]:
            areas[labels[start]] += i - start
            start = i


def count_labels(labels: Array) -> Array:
    """Return `np.bincount(labels.ravel())`, faster for long runs. Labels must not be negative."""
    areas = np.zeros(int(labels.max(initial=0)) + 1, np.int64)
    _accumulate_areas(as_contiguous(labels, np.int32).reshape(-1), areas)
    return areas


def rank_by_area(areas: Array) -> Array:
    """Return each label's rank by descending area, from 1. Ties keep their order."""
    return (np.argsort(np.argsort(-areas, kind="stable")) + 1).astype(np.int32)


def map_labels(labels: Array, numbers: Array, valid_mask: Array | None) -> Array:
    """Return `numbers[labels]` as int32, with 0 outside `valid_mask`."""
    result = numbers.astype(np.int32).take(labels)
    if valid_mask is not None:
        result *= valid_mask
    return result


def relabel_by_area(labels: Array, valid_mask: Array | None) -> Array:
    """Renumber `labels` from 1 by descending area within `valid_mask`, with 0 outside it."""
    areas = count_labels(labels if valid_mask is None else labels[valid_mask])
    if valid_mask is not None:  # the highest labels may occur only outside the mask
        areas = np.pad(areas, (0, int(labels.max()) + 1 - len(areas)))
    return map_labels(labels, rank_by_area(areas), valid_mask)


def label_components(labels: Array) -> Array:
    """Number the 4-connected components of the non-zero labels from 1, by descending area."""
    from skimage.measure import label

    return relabel_by_area(label(labels, connectivity=1), labels > 0)
