"""Agreement between a label map and a ground truth."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from skimage.metrics import variation_of_information

from ._core.arrays import Array
from ._core.validation import ParameterError, check_choice, validate_integer_map
from .stages.boundary_matching import compute_boundary_f_measure

REGION_OVERLAP = 0.75  # the Prague benchmark's threshold for CS, over- and under-segmentation
BOUNDARY_TOLERANCE = 0.0075  # a fraction of the image's diagonal
MAX_CLASS_PAIRS = 25_000_000  # the contingency table is dense


def score(
    labels: ArrayLike, truth: ArrayLike, mask: ArrayLike | None = None, match: bool = True
) -> dict[str, float]:
    """Compare a label map with a ground truth.

    Parameters
    ----------
    labels, truth : (H, W) array_like
        Integer-valued label maps. Every value is a class, including 0, because public ground
        truths are numbered from 0.
    mask : (H, W) array_like of bool, optional
        True at the pixels to score, such as `labels > 0`. The default is all pixels.
    match : bool, default True
        Whether to match the classes, regardless of how each map numbers them. If False, the
        numbers must agree, and the result also has `accuracy` and `mean_iou`.

    Returns
    -------
    dict of str to float
        Higher is better and 1 is perfect for:

        - `co`: the fraction of correct pixels under the best one-to-one matching of classes.
        - `cs`: the fraction of pixels in pairs of classes that overlap by 75% of each.
        - `ari`: the adjusted Rand index.
        - `covering`: each true class's best intersection over union, weighted by its area.
        - `boundary_f`: the F-measure of boundary points, within 0.75% of the image's diagonal.
        - `accuracy`: the fraction of pixels whose label equals the truth.
        - `mean_iou`: the mean intersection over union of the classes in either map.

        Lower is better and 0 is perfect for:

        - `over_segmentation`: the fraction of pixels in true classes that were split.
        - `under_segmentation`: the fraction of pixels in true classes that were merged.
        - `variation_of_information`, in bits.

    Examples
    --------
    >>> import qtexture as qt
    >>> qt.score([[7, 7, 7, 3]], [[0, 0, 1, 1]])["co"]
    0.75
    >>> qt.score([[2, 2, 2, 1]], [[1, 1, 2, 2]], match=False)["accuracy"]
    0.25
    """
    labels, truth, valid_mask = _validate_maps(labels, truth, mask)
    overlap, true_classes, predicted_classes = count_overlaps(labels, truth, valid_mask)
    total, tolerance = overlap.sum(), BOUNDARY_TOLERANCE * np.hypot(*truth.shape)
    true_area = overlap.sum(axis=1, keepdims=True)
    predicted_area = overlap.sum(axis=0, keepdims=True)
    best_iou = (overlap / (true_area + predicted_area - overlap)).max(axis=1, keepdims=True)
    correct = overlap >= REGION_OVERLAP * np.maximum(true_area, predicted_area)
    entropies = variation_of_information(truth, labels, table=sparse.csr_array(overlap / total))
    scores = {
        "co": _compute_matched_fraction(overlap),
        "cs": overlap[correct].sum() / total,
        "over_segmentation": _compute_split_area(overlap, correct) / total,
        "under_segmentation": _compute_split_area(overlap.T, correct.T) / total,
        "ari": _compute_adjusted_rand_index(overlap),
        "covering": (true_area * best_iou).sum() / total,
        "variation_of_information": abs(entropies.sum()),
        "boundary_f": compute_boundary_f_measure(labels, truth, valid_mask, tolerance),
    }
    if not check_choice("match", match, (True, False)):
        _, rows, columns = np.intersect1d(true_classes, predicted_classes, return_indices=True)
        shared = overlap[rows, columns]
        unions = true_area[rows, 0] + predicted_area[0, columns] - shared
        class_count = len(np.union1d(true_classes, predicted_classes))
        scores["accuracy"] = shared.sum() / total
        scores["mean_iou"] = (shared / unions).sum() / class_count
    return {name: float(value) for name, value in scores.items()}


def compute_co(labels: ArrayLike, truth: ArrayLike, mask: ArrayLike | None = None) -> float:
    """Return `score(labels, truth, mask)["co"]`, without computing the other scores."""
    table = count_overlaps(*_validate_maps(labels, truth, mask))[0]
    return _compute_matched_fraction(table)


def compute_ari(labels: ArrayLike, truth: ArrayLike, mask: ArrayLike | None = None) -> float:
    """Return `score(labels, truth, mask)["ari"]`, without computing the other scores."""
    table = count_overlaps(*_validate_maps(labels, truth, mask))[0]
    return _compute_adjusted_rand_index(table)


def _validate_maps(
    labels: ArrayLike, truth: ArrayLike, mask: ArrayLike | None
) -> tuple[Array, Array, Array | None]:
    labels, truth = validate_integer_map("labels", labels), validate_integer_map("truth", truth)
    valid_mask = None if mask is None else validate_integer_map("mask", mask) != 0
    for name, array in ("labels", labels), ("mask", valid_mask):
        if array is not None and array.shape != truth.shape:
            raise ParameterError(name, f"has shape {array.shape}, but truth has {truth.shape}")
    if valid_mask is not None and not valid_mask.any():
        raise ParameterError("mask", "leaves no pixel to score")
    return labels, truth, valid_mask


def count_overlaps(
    labels: Array, truth: Array, valid_mask: Array | None
) -> tuple[Array, Array, Array]:
    """Return the valid pixels by true class (row) and predicted class (column), and the classes.

    `skimage.metrics.contingency_table` needs small non-negative labels, and sorts every pixel.
    """
    if valid_mask is not None:
        labels, truth = labels[valid_mask], truth[valid_mask]
    labels, truth = labels.ravel(), truth.ravel()
    # Label maps have long runs of one value, so count runs instead of pixels.
    starts = np.flatnonzero(np.r_[True, (truth[1:] != truth[:-1]) | (labels[1:] != labels[:-1])])
    run_lengths = np.diff(starts, append=truth.size)
    labels, truth = labels[starts], truth[starts]
    true_classes, predicted_classes = np.unique(truth), np.unique(labels)
    row_count, column_count = len(true_classes), len(predicted_classes)
    if row_count * column_count > MAX_CLASS_PAIRS:
        raise ValueError(
            f"truth has {row_count} classes and labels has {column_count}: "
            f"their product exceeds the limit of {MAX_CLASS_PAIRS:,}"
        )
    pairs = true_classes.searchsorted(truth) * column_count + predicted_classes.searchsorted(labels)
    counts = np.bincount(pairs, run_lengths, row_count * column_count)
    return counts.reshape(row_count, column_count), true_classes, predicted_classes


def _compute_matched_fraction(overlap: Array) -> float:
    return float(overlap[linear_sum_assignment(overlap, maximize=True)].sum() / overlap.sum())


def _compute_split_area(overlap: Array, correct: Array) -> float:
    """Return the area of the rows that match no column, but that several columns cover together.

    A column is a part of a row if 75% of it lies there, and the parts must cover 75% of the row.
    """
    part_areas = (overlap * (overlap >= REGION_OVERLAP * overlap.sum(axis=0))).sum(axis=1)
    split = (part_areas >= REGION_OVERLAP * overlap.sum(axis=1)) & ~correct.any(axis=1)
    return part_areas[split].sum()


def _compute_adjusted_rand_index(overlap: Array) -> float:
    def count_pairs(counts: Array) -> int:
        # A Python integer, because a product of two pair counts overflows 64 bits.
        return int((counts * (counts - 1)).sum())

    both, total = count_pairs(overlap), count_pairs(overlap.sum())
    true, predicted = count_pairs(overlap.sum(axis=1)), count_pairs(overlap.sum(axis=0))
    if both == true == predicted:
        return 1.0
    chance = true * predicted
    return 2 * (both * total - chance) / ((true + predicted) * total - 2 * chance)
