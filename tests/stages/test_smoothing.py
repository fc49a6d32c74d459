import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import ndimage

from qtexture.stages import smoothing
from tests.naive import create_noise


@pytest.mark.parametrize("shape", [(40, 50, 4), (3, 2, 1), (1, 70, 37), (150, 161, 3)])
def test_blur_equals_scipy(shape):
    expected = ndimage.gaussian_filter(create_noise(*shape), (2, 2, 0), mode="mirror", truncate=3)
    assert_allclose(smoothing.gaussian_blur(create_noise(*shape), 2), expected, atol=1e-6)


@pytest.mark.parametrize("window", [3, 5, 21, 49])
@pytest.mark.parametrize("shape", [(49, 49), (60, 131)])
def test_box_and_separable_filters_equal_scipy(shape, window):
    plane, taps = create_noise(*shape), create_noise(2, window) / window
    rows, columns = (np.pad(np.arange(size), window // 2, "symmetric") for size in shape)
    box = smoothing.apply_box_filter(plane, rows, columns)
    assert_allclose(box, ndimage.uniform_filter(plane, window), atol=1e-6)
    separable = smoothing.correlate_separable(plane, taps, rows, columns)
    assert_allclose(separable, ndimage.correlate(plane, np.outer(*taps)), atol=1e-6)
