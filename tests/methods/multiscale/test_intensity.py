"""Invariance to the intensity range, and images with any number of bands."""

import numpy as np
import pytest

import qtexture as qt
from qtexture.methods.multiscale.config import DEFAULTS
from qtexture.methods.multiscale.intensity import estimate_range
from qtexture.metrics import compute_co
from tests.methods.multiscale.images import generate_mosaic, measure_accuracy


@pytest.mark.parametrize("seed", range(6))
def test_labels_are_invariant_to_gain_and_offset(seed):
    rng, image = np.random.default_rng(seed), generate_mosaic(4, seed % 3, 256).image
    image = image.mean(2) if seed % 2 else image
    gain, offset = 10 ** rng.uniform(-12, 12), rng.uniform(-1000, 1000)
    assert measure_accuracy(gain * (image.astype(float) + offset), qt.segment(image)) > 0.99


@pytest.mark.parametrize(
    "dtype, gain, offset",
    [("u1", 255, 0), ("u2", 4095, 0), ("u2", 255, 30000), ("i2", 2000, -5000), ("f4", 10, 290)],
)
def test_labels_are_invariant_to_the_storage_type(dtype, gain, offset):
    image = generate_mosaic(4, 0, 256).image
    assert measure_accuracy((gain * image + offset).astype(dtype), qt.segment(image)) > 0.99


@pytest.mark.parametrize("seed", range(3))
def test_hot_pixels_do_not_change_the_labels(seed):
    clean = (1000 * generate_mosaic(4, seed, 256).image).astype(np.uint16)
    image = clean.copy()
    image[np.random.default_rng(seed).random((256, 256)) < 0.002] = 65535
    assert measure_accuracy(image, qt.segment(clean)) > 0.99


@pytest.mark.parametrize("value", [-3.4e38, 1e30])
@pytest.mark.parametrize("position", [(0, 0), (7, 9)])
def test_one_extreme_pixel_does_not_change_the_labels(value, position):
    clean = generate_mosaic(4, 0, 256).image
    image = clean.copy()
    image[position] = value
    expected = qt.segment(clean)
    assert measure_accuracy(image, expected) > 0.99
    assert compute_co(qt.fit(clean).predict(image), expected) > 0.99


def test_a_model_of_12_bit_data_labels_the_8_bit_copy_alike():
    image = generate_mosaic(4, 0, 256).image
    copies = (4095 * image).astype(np.uint16), (255 * image).astype(np.uint8)
    for training_image in copies:
        model = qt.fit(training_image)
        assert model.n_classes == 4
        assert (model.predict(copies[0]) == model.predict(copies[1])).mean() > 0.99


def generate_cubes(band_count):
    """Return two images whose classes differ in the first and last bands, and their labels."""
    truth, group_size = generate_mosaic(3, 0, 128).truth, max(band_count // 10, 1)
    image, other = np.random.default_rng(0).normal(1, 0.05, (2, 128, 128, band_count))
    for values in image, other:
        values[truth == 2, :group_size] += 0.3
        values[truth == 3, -group_size:] += 0.3
    return image, other, truth


@pytest.mark.parametrize("band_count", [2, 4, 5, 6, 8, 200])
def test_the_class_count_is_estimated_from_all_bands(band_count):
    image, _, truth = generate_cubes(band_count)
    assert measure_accuracy(image, truth) > 0.95


@pytest.mark.parametrize("band_count", [2, 4, 6, 200])
def test_a_model_uses_all_bands(band_count):
    image, other, truth = generate_cubes(band_count)
    assert compute_co(qt.fit(image, 3).predict(other), truth) > 0.95
    markers = np.zeros_like(truth)
    markers[::16] = truth[::16]
    assert (qt.fit(image, markers=markers).predict(other) == truth).mean() > 0.95


def test_an_unsupported_band_count_is_refused():
    image = np.random.default_rng(0).random((32, 32, 513), np.float32)
    with pytest.raises(ValueError, match="512"):
        qt.segment(image, channel_axis=2)
    with pytest.raises(ValueError, match="has 5 bands, but the model was fitted on 6"):
        qt.fit(image[..., :6]).predict(image[..., :5])


def test_rounding_errors_of_the_middle_level_are_not_taken_for_the_range():
    wave = 0.5 + 0.3 * np.sin(np.arange(4000) * np.pi / 2)
    centre, width = estimate_range(wave[:, None], DEFAULTS)
    assert (centre[0], width[0]) == pytest.approx((0.5, 0.6))
