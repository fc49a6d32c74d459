import numpy as np
from numpy.testing import assert_allclose
from scipy import ndimage

import qtexture as qt
from experiments.datasets.mosaics import generate_granite_mosaic, generate_random_mosaic
from qtexture.methods import schettini_pessina


def test_angular_difference():
    first = np.array([[1, 0, 0], [1, 1, 0], [2, 4, 6], [0, 0, 0]], float)
    second = np.array([[0, 3, 0], [1, 0, 0], [1, 2, 3], [1, 1, 1]], float)
    np.testing.assert_allclose(
        schettini_pessina.compute_angular_difference(first.T, second.T), [1, 0.5, 0, 0]
    )


def test_features_follow_the_papers_formulas():
    image = np.random.default_rng(0).uniform(0.1, 1, (30, 30, 3))
    trace = schettini_pessina.trace(image, 2, window=5, macro_window=9)
    unit = image / np.linalg.norm(image, axis=-1, keepdims=True)
    mean = ndimage.uniform_filter(unit, (5, 5, 1))
    contrast = 2 / np.pi * np.arccos((unit * mean).sum(-1) / np.linalg.norm(mean, axis=-1))
    np.testing.assert_allclose(trace.mean_colour, mean, atol=1e-5)
    np.testing.assert_allclose(trace.contrast, contrast, atol=1e-5)
    assert trace.features.shape == (30, 30, 9)
    y, x = np.mgrid[-2:3, -2:3] / 2
    for index, (p, q) in enumerate(schettini_pessina.MOMENT_ORDERS):
        moment = ndimage.correlate(255 * contrast, x**p * y**q / 25)
        feature = ndimage.uniform_filter(np.abs(np.tanh(0.01 * (moment - moment.mean()))), 9)
        np.testing.assert_allclose(trace.features[..., index], feature, atol=1e-5)


def test_saturation_equals_tanh_over_the_range_of_moments():
    moment = np.linspace(-2, 2, 10_000, dtype=np.float32)
    expected = np.abs(np.tanh(schettini_pessina.TANH_GAIN * moment.astype(float)))
    feature = schettini_pessina.compute_macro_feature(moment[None], None, window=1)
    assert_allclose(feature[0], expected, atol=1e-6)


def test_a_full_basis_preserves_angles_and_two_rows_project():
    image = generate_granite_mosaic("coarseness", tile=48).image
    rgb, pca, plane = (
        schettini_pessina.trace(image, 4, colour_basis=basis).contrast
        for basis in ("rgb", "pca", np.eye(3)[:2])
    )
    np.testing.assert_allclose(pca, rgb, atol=1e-5)
    without_blue = schettini_pessina.trace(image * (1, 1, 0), 4).contrast
    np.testing.assert_allclose(plane, without_blue, atol=1e-5)


def test_a_grey_image_is_one_class():
    image = generate_random_mosaic(4, seed=1, size=128).image[..., 0]
    assert qt.segment(image, "schettini-pessina", 4).max() == 1
