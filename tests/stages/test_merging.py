import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage

from qtexture.stages import merging
from tests.naive import create_noise


def compute_separation(a, b):
    difference = a.mean(0) - b.mean(0)
    covariance = np.cov(a.T, bias=True) + np.cov(b.T, bias=True)
    return difference @ np.linalg.solve(covariance, difference)


def merge_in_numpy(features, labels, valid_mask, threshold, n_classes, neighbours_only):
    order = []
    while len(classes := np.unique(labels)) > (n_classes or 1):
        groups = {k: features[valid_mask & (labels == k)].astype(float) for k in classes}
        separation, i, j = min(
            (compute_separation(groups[i], groups[j]), i, j)
            for i, j in itertools.combinations(classes, 2)
            if not neighbours_only or (ndimage.binary_dilation(labels == i) & (labels == j)).any()
        )
        if n_classes is None and separation >= threshold:
            break
        order.append((i, j, pytest.approx(separation, rel=1e-3)))
        labels = np.where(labels == j, i, labels)
    return labels, order


@pytest.mark.parametrize("neighbours_only", [False, True])
@pytest.mark.parametrize(
    ("dimension", "threshold", "n_classes"),
    [(3, 0, 2), (3, 2, None), (3, 5, None), (45, 0, 9)],
)
def test_merging_equals_recomputing_from_the_pixels(
    dimension, threshold, n_classes, neighbours_only
):
    rng = np.random.default_rng(1)
    labels = rng.permutation(12).reshape(3, 4).repeat(15, 0).repeat(15, 1)
    valid_mask = rng.random(labels.shape) > 0.2
    features = create_noise(*labels.shape, dimension) + 2 * create_noise(12, dimension)[labels]
    arguments = features, labels, valid_mask, threshold, n_classes, neighbours_only
    expected_labels, expected_order = merge_in_numpy(*arguments)
    result = merging.merge_clusters(*arguments)
    assert result.order == expected_order and 0 < len(expected_order) < 11
    assert_array_equal(result.labels, expected_labels)


def test_merges_apply_to_a_crop_that_lacks_their_labels():
    order = [merging.Merge(1, 7, 0.0), merging.Merge(0, 1, 0.0)]
    assert merging.apply_merges(np.array([[1, 2]]), order).tolist() == [[0, 2]]
