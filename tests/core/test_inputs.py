"""Array layouts, masks and invalid input, for every method."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import qtexture as qt
from experiments.datasets import mosaics
from qtexture.methods import METHODS

MOSAIC = mosaics.generate_random_mosaic(3, 5, (160, 200))
IMAGE = np.rint(MOSAIC.image * 255).astype(np.uint8)
every_method = pytest.mark.parametrize("method", METHODS)


def copy_read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


VARIANTS = {
    "uint16": IMAGE.astype(np.uint16) * 257,
    "big-endian": (IMAGE.astype(np.uint16) * 257).astype(">u2"),
    "int64": IMAGE.astype(np.int64),
    "unit float": IMAGE / 255,
    "float32 to 255": IMAGE.astype(np.float32),
    "read-only": copy_read_only(IMAGE),
    "strided": IMAGE.repeat(2, 1)[:, ::2],
    "Fortran": np.asfortranarray(IMAGE),
    "channels first": IMAGE.transpose(2, 0, 1),
    "opaque alpha": np.dstack([IMAGE, np.full(IMAGE.shape[:2], 255, np.uint8)]),
}
TWELVE_BITS = np.rint(IMAGE * (4095 / 255)).astype(np.uint16)


@every_method
def test_array_variants_give_equal_labels_and_are_not_modified(method):
    expected = qt.segment(IMAGE, method, 3)
    for name, array in VARIANTS.items():
        before = array.copy()
        assert_array_equal(qt.segment(array, method, 3), expected, name)
        assert_array_equal(array, before)
    assert_array_equal(qt.segment(IMAGE.transpose(0, 2, 1), method, 3, channel_axis=1), expected)
    for array in (TWELVE_BITS, TWELVE_BITS / 65535):
        assert (qt.segment(array, method, 3) == expected).mean() > 0.99


def test_model_predicts_equal_labels_for_array_variants():
    model = qt.fit(IMAGE)
    expected = model.predict(IMAGE)
    for name, array in VARIANTS.items():
        assert_array_equal(model.predict(array), expected, name)
    for array in (TWELVE_BITS, TWELVE_BITS / 65535):
        assert (model.predict(array) == expected).mean() > 0.99


@every_method
def test_invalid_pixels_get_label_0_and_have_no_influence(method):
    y, x = np.indices(IMAGE.shape[:2])
    mask = (np.hypot(y - 60, x - 70) > 30) & (x + y < 320)
    expected = qt.segment(IMAGE, method, 3, mask=mask)
    assert_array_equal(expected > 0, mask)
    inside = mask[..., None]
    for labels in (
        qt.segment(np.where(inside, IMAGE, np.inf), method, 3, mask=mask * 255),
        qt.segment(np.dstack([IMAGE * inside, mask]), method, 3),
        qt.segment(
            np.ma.array(np.where(inside, IMAGE, 1e30), mask=~inside.repeat(3, 2)), method, 3
        ),
    ):
        assert_array_equal(labels, expected)


@every_method
def test_an_invalid_margin_has_no_influence(method):
    """A model's grid starts at the image's corner, so the margin moves borders by a pixel."""
    padded = np.pad(IMAGE / 255, ((9, 30), (5, 0), (0, 0)), constant_values=np.nan)
    labels, expected = qt.segment(padded, method, 3)[9:-30, 5:], qt.segment(IMAGE, method, 3)
    if METHODS[method].supports_models:
        assert (labels == expected).mean() > 0.99
        labels = qt.fit(padded, 3).predict(IMAGE / 255)
    assert_array_equal(labels, expected)


@every_method
def test_few_or_no_valid_pixels(method):
    mask = np.zeros(IMAGE.shape[:2], bool)
    assert not qt.segment(IMAGE, method, 2, mask=mask).any()
    for points in (np.s_[3, 198], np.s_[::37, ::41], np.s_[50]):
        mask[points] = True
        assert_array_equal(qt.segment(IMAGE, method, 2, mask=mask) > 0, mask)


@pytest.mark.parametrize(
    "image, options, error, message",
    [
        ("photo.png", {}, TypeError, "read_image"),
        (IMAGE.astype(complex), {}, TypeError, "complex"),
        (np.zeros((2, 64, 64, 3)), {}, ValueError, "pick one page"),
        (np.zeros((64, 64, 7)), {"method": "hoang"}, ValueError, "7 bands.*pick three"),
        (np.zeros((0, 64)), {}, ValueError, "empty"),
        (np.zeros((9, 64)), {}, ValueError, "minimum is 16x16"),
        (np.zeros((9, 64)), {"method": "shi-funt"}, ValueError, "minimum is 13x13"),
        (np.full((64, 64), np.inf), {}, ValueError, "infinite"),
        (np.broadcast_to(np.uint8(0), (2**15, 2**15)), {}, ValueError, "past the limit"),
        (IMAGE, {"method": "best"}, ValueError, "method must be one of"),
        (IMAGE, {"n_classes": 0}, ValueError, "n_classes"),
        (IMAGE, {"n_classes": 2.5}, TypeError, "n_classes"),
        (IMAGE, {"detail": -1}, ValueError, "detail"),
        (IMAGE, {"scale": 500}, ValueError, "scale"),
        (IMAGE, {"window": 5}, TypeError, "takes no 'window'"),
        (IMAGE, {"random_state": "a"}, TypeError, "random_state"),
        (IMAGE, {"mask": np.ones((3, 3))}, ValueError, "mask must have"),
        (IMAGE, {"markers": np.zeros(IMAGE.shape[:2])}, ValueError, "markers"),
        (IMAGE, {"markers": -MOSAIC.truth}, ValueError, "markers must be integers"),
        (IMAGE, {"markers": MOSAIC.truth, "n_classes": 2}, ValueError, "n_classes"),
        (IMAGE, {"markers": MOSAIC.truth, "method": "hoang"}, (TypeError, ValueError), "markers"),
        (IMAGE, {"method": "shi-funt", "colour_weight": 2}, ValueError, "colour_weight"),
    ],
)
def test_error_names_the_invalid_argument(image, options, error, message):
    with pytest.raises(error, match=message):
        qt.segment(image, **options)
