"""The conversion of input arrays to masked images."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import coo_array

from qtexture._core import preprocessing
from qtexture._core.preprocessing import prepare_rgb, validate_image, validate_markers
from qtexture._core.validation import ParameterError

RNG = np.random.default_rng(0)
RGB = RNG.integers(0, 256, (40, 50, 3), np.uint8)
DISC = np.hypot(*(np.indices(RGB.shape[:2]) - 20)) < 15


@pytest.mark.parametrize(
    "last_channel, is_alpha",
    [
        (DISC * 255, True),
        (DISC, True),
        (np.full(DISC.shape, 255), True),
        (np.where(RNG.random(DISC.shape) < 0.02, 128, DISC * 255), True),  # antialiased
        (RGB[..., 0] * DISC, False),  # infrared
        (RGB[..., 0] * (RNG.random(DISC.shape) < 0.02), False),  # sparse fluorescence
        (np.full(DISC.shape, 90), False),
    ],
)
@pytest.mark.parametrize("color_count", [1, 3])
def test_last_channel_is_alpha_only_if_binary(last_channel, is_alpha, color_count):
    array = np.dstack([RGB[..., :color_count], last_channel]).astype(np.uint8)
    assert validate_image(array).channel_count == color_count + (not is_alpha)
    assert validate_image(array, alpha=False).valid_mask is None
    values, valid_mask = validate_image(array, alpha=True)
    assert values.shape[2] == color_count
    assert_array_equal(True if valid_mask is None else valid_mask, last_channel > 0)


@pytest.mark.parametrize(
    "shape, channel_axis, expected",
    [
        ((3, 40, 50), -1, 0),
        ((6, 40, 50), -1, 0),
        ((9, 50, 3), -1, 2),
        ((100, 100, 198), -1, 2),
        ((198, 100, 100), 0, 0),
        ((198, 100, 100), 2, 2),
        ((40, 50), 0, None),
    ],
)
def test_resolve_channel_axis(shape, channel_axis, expected):
    assert preprocessing.resolve_channel_axis(shape, channel_axis) == expected


@pytest.mark.parametrize("shape", [(198, 100, 100), (20, 20, 513)])
def test_ambiguous_or_excessive_bands_name_channel_axis(shape):
    with pytest.raises(ParameterError) as raised:
        validate_image(np.broadcast_to(0, shape))
    assert pickle.loads(pickle.dumps(raised.value)).parameter == "channel_axis"


@pytest.mark.parametrize(
    "array",
    [
        RGB * np.uint16(257),
        RGB / 255,
        RGB.astype(int),
        RGB * 1.0,
        RGB * (4095 / 255),
        RGB + np.uint16(30_000),
        RGB / 25 + 290,
    ],
)
def test_prepare_rgb_is_independent_of_the_range(array):
    array = array.copy()
    array[0, 0] = 65535
    assert_allclose(prepare_rgb(validate_image(array))[1:], RGB[1:] / 255, atol=0.015)


def test_prepare_rgb_fills_invalid_pixels_from_valid_ones():
    rgb = prepare_rgb(validate_image(np.where(DISC, RGB[..., 0] // 2 + 128, 0).astype("u1"), DISC))
    assert rgb.shape == RGB.shape and rgb.min() > 0.5
    with pytest.raises(ParameterError, match="5 bands: pick three"):
        prepare_rgb(validate_image(np.zeros((40, 50, 5))))


def test_sparse_markers_equal_dense_markers():
    sparse = coo_array(([7, 7, 0, 2], ([3, 3, 4, 1], [5, 5, 4, 1])), shape=DISC.shape)
    dense = np.zeros(DISC.shape)
    dense[3, 5], dense[1, 1], dense[9, 9] = 7, 2, np.nan
    for markers in sparse, dense:
        result = validate_markers(markers, DISC.shape)
        assert result.dtype == np.int32 and result.data.tolist() == [2, 7]
        assert_array_equal(result.coords, [[1, 3], [1, 5]])
