import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import ndimage

import qtexture as qt
from tests import naive
from tests.naive import create_noise, create_quaternions


@pytest.mark.parametrize("path", ["direct", "fourier"])
@pytest.mark.parametrize("dtype, tolerance", [(np.float32, 2e-4), (np.float64, 1e-11)])
@pytest.mark.parametrize(
    "shape, window", [((50, 61), 5), ((170, 330), 4), ((3, 1), 7), ((30, 20), 25)]
)
def test_projection_paths_agree_with_the_definition(path, dtype, tolerance, shape, window):
    image = create_quaternions(*shape)[..., :3].astype(dtype)
    basis = create_quaternions(2, window, window)
    result = qt.project(image, basis, path)
    assert result.dtype == dtype
    assert_allclose(result, naive.project(image, basis), atol=tolerance)


@pytest.mark.parametrize("window", [13, 31, 32, 70])  # tiles of even and odd powers of two
def test_the_fourier_path_matches_the_direct_one_for_each_tile_size(window):
    image, basis = create_noise(150, 210, 3), create_quaternions(1, window, window) / window
    expected = qt.project(image.astype(float), basis, "direct")
    assert_allclose(qt.project(image, basis, "fourier"), expected, atol=1e-4)


@pytest.mark.parametrize("path", ["direct", "fourier"])
def test_a_large_image_matches_scipy(path):  # large enough for several threads
    image, basis = create_noise(1030, 1020, 3), create_quaternions(1, 3, 3) * [1, 0, 0, 0]
    expected = ndimage.correlate(image, basis[0, :, :, :1], mode="mirror")
    assert_allclose(qt.project(image, basis, path)[:, :, 0, 1:], expected, atol=1e-4)


def test_convolution_terms_follow_their_equations():
    image, filter = create_quaternions(20, 24)[..., :3], create_quaternions(5, 5)
    terms = qt.convolution_terms(image, filter)

    def convolve(part, channel):
        return ndimage.convolve(image[..., channel], filter[..., part], mode="mirror")

    assert_allclose(terms.conv1[..., 0], sum(convolve(c + 1, c) for c in range(3)), atol=1e-12)
    assert_allclose(terms.conv2[..., 2], convolve(0, 1), atol=1e-12)
    assert_allclose(terms.conv3[..., 1], convolve(2, 2) - convolve(3, 1), atol=1e-12)
    flipped = naive.conjugate(filter[None, ::-1, ::-1])
    assert_allclose(terms.total, naive.project(image, flipped)[:, :, 0], atol=1e-12)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: qt.project(np.ones((9, 9)), np.ones((1, 3, 3, 4))), "image must have the shape"),
        (lambda: qt.project(np.ones((9, 9, 3)), np.ones((1, 3, 2, 4))), "basis must have square"),
    ],
)
def test_errors_name_the_invalid_argument(call, message):
    with pytest.raises(ValueError, match=message):
        call()
