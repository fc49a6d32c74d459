import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from qtexture.quaternion.planar import convert_to_planes
from qtexture.stages import windows
from tests import naive
from tests.naive import create_noise, create_quaternions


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


@pytest.mark.parametrize(("shape", "window"), [((120, 130), 5), ((40, 31), 13), ((9, 9), 1)])
def test_scatter_operator_matches_the_definition(shape, window):
    image, vector = create_noise(*shape, 3), create_quaternions(1, window**2)
    corners = windows.get_grid_corners(shape, window, 2)
    samples = windows.extract_quaternion_windows(image, corners, window).astype(float)
    samples -= samples.mean(axis=0)
    coefficients = naive.hamilton(naive.conjugate(samples), vector).sum(axis=1, keepdims=True)
    expected = naive.hamilton(samples, coefficients).sum(axis=0)
    target, planes = convert_to_planes(np.concatenate([0 * vector, vector]), np.float32)
    windows.create_scatter_operator(image, corners, window)(target, planes)
    assert_allclose(target[:, : window**2].T, expected, atol=1e-5 * np.abs(expected).max())
    assert not target[:, window**2 :].any()
