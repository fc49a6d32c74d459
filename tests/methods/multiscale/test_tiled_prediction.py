"""The default method gives the same result on whole images, tiles and Dask arrays."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import qtexture as qt
from qtexture.methods.multiscale import training_data
from qtexture.metrics import compute_co
from tests.methods.multiscale.images import generate_mosaic, measure_accuracy


@pytest.mark.parametrize("zoom", [1, 3])
def test_a_dask_array_is_segmented_like_a_numpy_array(zoom):
    mosaic = generate_mosaic(4, 1, 768, n_regions=30)
    image, truth = (a.repeat(zoom, 0).repeat(zoom, 1) for a in (mosaic.image, mosaic.truth))
    labels = qt.segment(da.from_array(image, (700, 700, 3), name=False))
    assert isinstance(labels, da.Array)
    labels = labels.compute()
    assert_array_equal(labels, qt.segment(image))
    assert compute_co(labels, truth) > 0.9


def test_a_lazy_array_is_fitted_at_the_given_scale():
    mosaic = generate_mosaic(4, 0, 256)
    image = (255 * mosaic.image).astype(np.uint8).repeat(4, 0).repeat(4, 1)
    model = qt.fit(da.from_array(image, (300, 300, 3), name=False), scale=32)
    assert repr(model) == "Model(n_classes=4, scale=32)"
    labels = model.predict(image)
    assert_array_equal(labels, qt.fit(image, scale=32).predict(image))
    assert compute_co(labels[::4, ::4], mosaic.truth) > 0.97


def test_fitting_on_tiles_is_as_accurate_as_on_the_whole_image(monkeypatch):
    mosaic = generate_mosaic(4, 2, (200, 3000))
    expected = measure_accuracy(mosaic.image, mosaic.truth, scale=8)
    monkeypatch.setattr(training_data, "MAX_WHOLE_PIXELS", mosaic.truth.size - 1)
    assert measure_accuracy(mosaic.image, mosaic.truth, scale=8) > max(expected - 0.03, 0.9)
