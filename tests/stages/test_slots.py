"""Slots of label maps against SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage

from qtexture.stages.slots import assign_slots, dilate_into_slots
from tests.methods.multiscale.images import generate_labels


@pytest.mark.parametrize("radius", [0, 1, 3, 50])
def test_dilation_equals_a_thresholded_distance_transform(radius):
    labels = generate_labels(30, 41, 4)
    distances = np.stack([ndimage.distance_transform_edt(k != labels) for k in range(4)], 1)
    assert_array_equal(
        dilate_into_slots(labels, np.arange(4), radius),
        np.where(distances < radius + 0.5, np.arange(4)[:, None], -1),
    )


@pytest.mark.parametrize("radius", [0, 1, 2])
def test_each_label_takes_the_first_slot_in_which_it_touches_no_larger_one(radius):
    labels = generate_labels(30, 41, 40)
    supports = [ndimage.maximum_filter(labels == k, 2 * radius + 1) for k in range(41)]
    occupied, expected = np.zeros((41, 30, 41), bool), np.empty(41, int)
    for k in np.argsort(-np.bincount(labels.ravel(), minlength=41), stable=True):
        expected[k] = (occupied & supports[k]).any((1, 2)).argmin()
        occupied[expected[k]] |= ndimage.maximum_filter(supports[k], 3)
    assert_array_equal(assign_slots(labels, 41, radius), expected)
