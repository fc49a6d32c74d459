"""Morphology of label maps against SciPy and scikit-image."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from skimage.measure import label

from qtexture.stages import morphology
from tests.methods.multiscale.images import generate_labels, generate_uniform

LABELS = generate_labels(30, 41, 4)


def test_sequential_relabelling_equals_unique():
    assert_array_equal(morphology.relabel_sequential(3 * LABELS + 2), LABELS)


@pytest.mark.parametrize("height, width", [(1, 41), (3, 41), (30, 1), (30, 41)])
def test_the_interior_has_equal_minimum_and_maximum(height, width):
    labels = LABELS[:height, :width]
    expected = ndimage.maximum_filter(labels, 3) == ndimage.minimum_filter(labels, 3)
    assert_array_equal(morphology.find_interior(labels), expected)


@pytest.mark.parametrize("min_size", [1, 25, 60])
def test_small_components_join_the_nearest_large_one(min_size):
    components = label(LABELS + 1, connectivity=1)
    _, first_sites, sizes = np.unique(components, return_index=True, return_counts=True)
    distances = np.array(
        [
            ndimage.distance_transform_cdt(components != components.flat[site], "taxicab")
            for site in first_sites[sizes >= min_size]
        ]
    )
    assert (sizes < min_size).any() == (min_size > 1)
    result = morphology.absorb_small_components(LABELS, min_size)
    is_chosen = result == first_sites[sizes >= min_size, None, None]
    assert (is_chosen & (distances == distances.min(0))).any(0).all()
    assert_array_equal(morphology.remove_small_components(LABELS, min_size), LABELS.take(result))


def test_components_are_kept_if_all_are_small():
    assert_array_equal(LABELS.take(morphology.absorb_small_components(LABELS, 10**6)), LABELS)


@pytest.mark.parametrize("factor", [0.5, 0.75, 1, 2, 2.5, 3])
def test_upsampling_takes_the_largest_interpolated_margin(factor):
    margins, shape = generate_uniform(30, 41) + 0.1, (int(30 * factor) - 1, int(41 * factor))
    coordinates = (np.indices(shape) + 0.5) / factor - 0.5
    votes = np.array(
        [
            ndimage.map_coordinates(margins * (k == LABELS), coordinates, order=1, mode="nearest")
            for k in range(4)
        ]
    )
    labels = morphology.upsample_labels(LABELS, margins, factor, shape)
    assert_allclose(np.take_along_axis(votes, labels[None], 0)[0], votes.max(0), atol=1e-6)
