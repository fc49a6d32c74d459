import numpy as np
import pytest
from numpy.testing import assert_array_equal

from qtexture.quaternion.planar import convert_from_planes
from qtexture.stages import windows
from tests.naive import create_noise


@pytest.mark.parametrize(
    "sampling, count", [("overlapping", 676), ("abutting", 196), ("random", 676)]
)
def test_window_counts_match_the_paper_and_contents_match_slices(sampling, count):
    image = create_noise(192, 192, 3)
    corners = windows.sample_window_corners(image.shape, 13, sampling, np.random.default_rng(0))
    vectors = windows.extract_quaternion_windows(image, corners, 13)
    expected = [image[y : y + 13, x : x + 13].reshape(169, 3) for y, x in corners]
    assert vectors.shape == (count, 169, 4) and not vectors[..., 0].any()
    assert_array_equal(vectors[..., 1:], expected)
    planes = windows.extract_planar_windows(image, corners, 13)
    assert_array_equal(convert_from_planes(planes, 169), vectors)
    assert not planes[..., 169:].any()
