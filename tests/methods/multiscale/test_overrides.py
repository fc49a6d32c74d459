"""The digests by which a model recognizes its marker pixels."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_array_equal

from qtexture._core.preprocessing import MaskedImage
from qtexture.methods.multiscale import overrides
from qtexture.tiling.sources import as_source


def compute_digests_naively(values, radius):
    bits = np.broadcast_to(values, (*values.shape[:2], max(values.shape[2], 3))).view(np.uint32)
    pixels = np.ones(values.shape[:2], np.uint64)
    for band in np.moveaxis(bits, 2, 0):
        pixels = (pixels + band) * np.uint64(overrides._BAND_BASE)
    side = 2 * radius + 1
    row_weights, column_weights = (
        np.array([pow(base, side - 1 - index, 2**64) for index in range(side)], np.uint64)
        for base in (overrides._ROW_BASE, overrides._COLUMN_BASE)
    )
    windows = sliding_window_view(np.pad(pixels ^ (pixels >> 32), radius), (side, side))
    return (windows * np.outer(row_weights, column_weights)).sum((2, 3))


@pytest.mark.parametrize("shape, radius", [((9, 21, 1), 2), ((20, 7, 5), 16), ((1, 1, 3), 1)])
def test_digests_equal_their_numpy_twin(shape, radius):
    values = np.random.default_rng(0).random(shape, np.float32)
    digests = overrides.compute_digests(MaskedImage(values, None), radius)
    assert_array_equal(digests, compute_digests_naively(values, radius))


def test_digests_read_by_tile_equal_those_of_the_whole_image():
    rng = np.random.default_rng(0)
    source = as_source(rng.integers(256, size=(40, 2100), dtype=np.uint8))
    points = rng.integers(source.shape, size=(500, 2))
    expected = overrides.compute_digests(source.read())[*points.T]
    assert_array_equal(overrides.read_digests(source, points), expected)


def test_only_consistently_marked_neighbourhoods_are_overridden():
    image = MaskedImage(np.random.default_rng(0).random((8, 8, 1)), None)
    digests = overrides.compute_digests(image)[0, [1, 1, 2, 2, 3]]
    table = overrides.create_overrides([(digests, np.array([5, 5, 5, 7, 7]))])
    maps = {"labels": np.zeros((8, 8), int), "probabilities": np.full((8, 8, 2), 0.5)}
    table.apply(image, maps, np.array([5, 7]))
    assert maps["labels"][0, :4].tolist() == [0, 5, 0, 7] and maps["labels"].sum() == 12
    assert maps["probabilities"][0, :4, 0].tolist() == [0.5, 1, 0.5, 0]
