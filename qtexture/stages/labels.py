"""Counting and renumbering of labels. Public labels are 1 to K by area, and 0 where invalid."""

import numpy as np

from .._core.arrays import Array


def count_labels(labels: Array, valid_mask: Array | None = None) -> Array:
    """Return the area within `valid_mask` of each label from 0 to the largest."""
    if valid_mask is None:
        return np.bincount(labels.ravel())
    return np.bincount(labels[valid_mask], minlength=labels.max() + 1)


def rank_by_area(areas: Array) -> Array:
    """Return each label's rank by descending area, from 1. Ties keep their order."""
    return (np.argsort(np.argsort(-areas, kind="stable")) + 1).astype(np.int32)


def relabel_by_area(labels: Array, valid_mask: Array | None) -> Array:
    """Renumber `labels` from 1 by descending area within `valid_mask`, with 0 outside it."""
    result = rank_by_area(count_labels(labels, valid_mask)).take(labels)
    if valid_mask is not None:
        result *= valid_mask
    return result


def label_components(labels: Array) -> Array:
    """Number the 4-connected components of the non-zero labels from 1, by descending area."""
    from skimage.measure import label

    return relabel_by_area(label(labels, connectivity=1), labels > 0)
