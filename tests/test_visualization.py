"""Overlays."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import qtexture as qt
from qtexture._core.palette import PALETTE

LABELS = np.repeat([[1] * 100 + [2] * 100], 120, axis=0)
NOISE = np.random.default_rng(0).random((*LABELS.shape, 7))


@pytest.mark.parametrize("gray", [np.uint8(100), np.uint16(25700), 100 / 255])
def test_overlay_tints_and_outlines(gray):
    rendered = qt.overlay(np.full(LABELS.shape, gray), LABELS, opacity=0.5)
    assert rendered.dtype == np.uint8
    assert_array_equal(rendered[0, 99:101], PALETTE[1:3])
    assert_allclose(rendered[0, [0, -1]], PALETTE[1:3] / 2 + 50, atol=1)


@pytest.mark.parametrize("band_count", [1, 2, 3, 4, 7])
@pytest.mark.parametrize(
    "image",
    [
        (NOISE * 255 + 30_000).astype("u2"),
        (NOISE * 900).astype("u2"),
        NOISE * 10 + 290,
        NOISE / 1e4,
    ],
)
def test_any_range_is_stretched_despite_outliers(image, band_count):
    image = image[..., :band_count].copy()
    image[0, :5], image[-20:] = 65535, 0  # hot pixels, and an undeclared fill
    rendered = qt.overlay(image, LABELS, opacity=0)[10:90, :90]
    assert 100 < rendered.mean() < 155 and rendered.std() > 40


def test_legend_shows_the_class_colors():
    options = {"class_colors": {1: (250, 0, 0), 2: (0, 250, 0)}}
    plain = qt.overlay(NOISE[..., 0], LABELS, **options)
    named = qt.overlay(NOISE[..., 0], LABELS, class_names=["tumour", "stroma"], **options)
    assert_array_equal(named[60:], plain[60:])
    assert {(250, 0, 0), (0, 250, 0)} <= set(map(tuple, named[:60, :60].reshape(-1, 3).tolist()))
    renamed = qt.overlay(NOISE[..., 0], LABELS, class_names=["tumour", "fat"], **options)
    assert (named != renamed).any()
