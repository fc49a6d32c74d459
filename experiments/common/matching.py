"""Correspondence between a label map and a ground truth."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from skimage.metrics import contingency_table

from qtexture._core.arrays import Array


def count_overlaps(labels: Array, truth: Array) -> Array:
    """Return a table whose entry [t, l] counts the pixels of true class t and label l."""
    return contingency_table(truth, labels, sparse_type="array").toarray()


def match_labels(labels: Array, truth: Array) -> Array:
    """Renumber `labels` by their best one-to-one match in `truth`; unmatched ones come after."""
    overlaps = count_overlaps(labels, truth)[1:]
    rows, columns = linear_sum_assignment(overlaps, maximize=True)
    is_unmatched = overlaps.sum(axis=0) > 0
    is_unmatched[columns] = False
    new_labels = len(overlaps) + np.cumsum(is_unmatched)
    new_labels[columns] = rows + 1
    return new_labels[labels]
