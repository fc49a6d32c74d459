import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy import ndimage

from qtexture.stages import resizing
from tests.naive import create_noise


@pytest.mark.parametrize("shape", [(32, 40), (17, 33), (100, 90)])
def test_resize_equals_pillow_in_the_interior(shape):
    image = create_noise(64, 80, 3)
    expected = Image.fromarray(image[..., 1]).resize(shape[::-1], Image.Resampling.BILINEAR)
    inside = np.s_[1:-1, 1:-1]
    assert_allclose(
        resizing.resize(image, shape)[..., 1][inside], np.array(expected)[inside], atol=1e-5
    )


@pytest.mark.parametrize("shape", [(7, 9), (45, 31)])
def test_resize_labels_equals_scipy(shape):
    labels = np.arange(21 * 23).reshape(21, 23)
    zoom = np.divide(shape, labels.shape)
    expected = ndimage.zoom(labels, zoom, order=0, mode="nearest", grid_mode=True)
    assert_array_equal(resizing.resize_labels(labels, shape), expected)


def test_resample_equals_weighted_sums():
    rng = np.random.default_rng(0)
    values, row_weights, column_weights = create_noise(9, 20, 3), *rng.random((2, 5, 4))
    rows, columns = rng.integers(0, 9, (2, 5, 4))
    taps = values[rows][:, :, columns]
    expected = np.einsum("yaxbc,ya,xb->yxc", taps, row_weights, column_weights)
    result = resizing.resample(values, rows, row_weights, columns, column_weights)
    assert_allclose(result, expected, atol=1e-5)
