import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage

from qtexture.stages import cleanup


def test_a_thin_third_region_is_removed_and_a_stripe_of_two_labels_is_kept():
    sliver = np.tile(np.repeat([0, 1, 2], [20, 4, 20]), (30, 1))
    split = np.tile(np.repeat([0, 2], 22), (30, 1))
    assert_array_equal(cleanup.clean_boundaries(sliver, 13), split)
    assert_array_equal(cleanup.clean_boundaries(sliver.T, 13), split.T)
    assert_array_equal(cleanup.clean_boundaries(sliver % 2, 13), sliver % 2)


@pytest.mark.parametrize(("label_count", "window"), [(4, 5), (4, 1), (900, 3), (3, 120)])
def test_cleanup_equals_counting_each_neighbourhood(label_count, window):
    # Larger than one tile on both axes.
    labels = np.random.default_rng(0).integers(0, label_count, (15, 45)).repeat(7, 0).repeat(6, 1)
    classes, size = np.unique(labels), 2 * window - 1
    indicators = (labels == classes[:, None, None]).astype(np.float32)
    counts = np.rint(size**2 * ndimage.uniform_filter(indicators, (1, size, size), mode="constant"))
    expected = np.where((counts > 0).sum(axis=0) >= 3, classes[counts.argmax(axis=0)], labels)
    assert_array_equal(cleanup.clean_boundaries(labels, window), expected)
