import numpy as np
import pytest

import qtexture as qt
from experiments.datasets.mosaics import generate_random_mosaic

BASELINES = ["schettini-pessina", "hoang", "panjwani-healey"]
# The 49-pixel window of Schettini and Pessina blurs much of a small mosaic.
MIN_CO = dict(zip(BASELINES, (0.7, 0.85, 0.85), strict=True))
for_each_baseline = pytest.mark.parametrize("method", BASELINES)


@pytest.fixture(scope="module")
def mosaic():
    return generate_random_mosaic(4, seed=1, size=256)


@for_each_baseline
def test_accuracy_and_exact_class_count(method, mosaic):
    labels = qt.segment(mosaic.image, method, 4)
    assert qt.score(labels, mosaic.truth)["co"] > MIN_CO[method]
    np.testing.assert_array_equal(labels, qt.segment(mosaic.image, method, 4))
    assert qt.segment(mosaic.image, method, 7).max() == 7


@pytest.mark.parametrize("method", BASELINES[1:])
def test_unknown_class_count(method, mosaic):
    assert qt.score(qt.segment(mosaic.image, method), mosaic.truth)["co"] > 0.7
    assert qt.segment(mosaic.image, method, threshold=1e6).max() == 1
    for level in (0, 0.4):
        assert qt.segment(np.full((100, 90), level), method).max() == 1


@pytest.mark.parametrize("method", BASELINES[1:])
def test_orientation_alone_separates_grey_textures(method):
    y, x = np.indices((128, 256))
    image = 0.5 + 0.2 * np.sin(np.where(x < 128, x, y))
    assert qt.score(qt.segment(image, method, 2), x < 128)["co"] > 0.95


@for_each_baseline
def test_masked_pixels_do_not_affect_the_labels(method, mosaic):
    mask = np.ones((256, 256), bool)
    mask[100:140] = False  # cuts the image in two
    labels = qt.segment(np.where(mask[..., None], mosaic.image, 1), method, 4, mask=mask)
    assert set(labels[mask]) == {1, 2, 3, 4}
    assert qt.score(labels, mosaic.truth, mask)["co"] > MIN_CO[method]
    np.testing.assert_array_equal(labels, qt.segment(mosaic.image, method, 4, mask=mask))


@for_each_baseline
def test_small_odd_and_large_images(method, mosaic):
    assert qt.segment(mosaic.image[:49, :53], method, 2).shape == (49, 53)
    with pytest.raises(ValueError, match="minimum"):
        qt.segment(mosaic.image[:5, :5], method, 2)
    image, truth = (each.repeat(4, 0).repeat(3, 1) for each in (mosaic.image, mosaic.truth))
    assert qt.score(qt.segment(image, method, 4), truth)["co"] > MIN_CO[method]


@pytest.mark.parametrize(
    ("method", "name", "value"),
    [
        ("schettini-pessina", "n_classes", None),
        ("schettini-pessina", "window", 20),
        ("schettini-pessina", "macro_window", 1),
        ("schettini-pessina", "colour_weight", -1),
        ("schettini-pessina", "colour_basis", "lab"),
        ("schettini-pessina", "colour_basis", np.ones((3, 3))),
        ("hoang", "n_classes", 10**6),
        ("hoang", "sigma", np.nan),
        ("hoang", "n_components", 61),
        ("hoang", "n_clusters", 0),
        ("hoang", "resize", "no"),
        ("panjwani-healey", "block", 1),
        ("panjwani-healey", "noise", -1),
        ("panjwani-healey", "threshold", -1),
    ],
)
def test_errors_name_the_invalid_option(method, name, value, mosaic):
    with pytest.raises(ValueError, match=name):
        qt.segment(mosaic.image, method, **{"n_classes": 2, name: value})
