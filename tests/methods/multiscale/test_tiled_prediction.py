"""The default method gives the same result on whole images, tiles and Dask arrays."""

import dask.array as da
import numpy as np
import pytest

import qtexture as qt
from experiments.datasets.markers import simulate_markers
from qtexture import prediction, training_data
from qtexture.metrics import compute_co
from tests.methods.multiscale.images import generate_mosaic, measure_accuracy


@pytest.mark.parametrize("has_markers, scale", [(True, 8), (False, 6)])
def test_tiles_agree_with_the_whole_image(has_markers, scale, monkeypatch):
    mosaic = generate_mosaic(4, 2, (200, 3000))
    image, truth = mosaic.image[:, :2200], mosaic.truth[:, :2200]
    markers = simulate_markers(truth, np.random.default_rng(0)) if has_markers else None
    model = qt.fit(image, markers=markers, scale=scale)
    labels, probabilities = model.predict(image), model.predict_proba(image)
    scores = model.score_anomaly(image)
    monkeypatch.setattr(prediction, "MAX_WHOLE_PIXELS", 0)
    assert (model.predict(image) == labels).mean() > 0.995
    assert abs(model.predict_proba(image) - probabilities).mean() < 0.002
    assert abs(model.score_anomaly(image) - scores).max() < 0.01


@pytest.mark.parametrize("zoom", [1, 3])
def test_a_dask_array_is_segmented_like_a_numpy_array(zoom):
    mosaic = generate_mosaic(4, 1, 768, n_regions=30)
    image, truth = (a.repeat(zoom, 0).repeat(zoom, 1) for a in (mosaic.image, mosaic.truth))
    labels = qt.segment(da.from_array(image, (700, 700, 3), name=False))
    assert isinstance(labels, da.Array)
    accuracy = measure_accuracy(image, truth)
    assert accuracy > 0.9 and abs(compute_co(labels.compute(), truth) - accuracy) < 0.03


def test_a_lazy_array_is_fitted_at_the_given_scale():
    mosaic = generate_mosaic(4, 0, 256)
    image = (255 * mosaic.image).astype(np.uint8).repeat(4, 0).repeat(4, 1)
    model = qt.fit(da.from_array(image, (300, 300, 3), name=False), scale=32)
    assert repr(model) == "Model(n_classes=4, scale=32)"
    labels = model.predict(image)
    assert (labels == qt.fit(image, scale=32).predict(image)).mean() > 0.99
    assert compute_co(labels[::4, ::4], mosaic.truth) > 0.97


def test_fitting_on_tiles_is_as_accurate_as_on_the_whole_image(monkeypatch):
    mosaic = generate_mosaic(4, 2, (200, 3000))
    expected = measure_accuracy(mosaic.image, mosaic.truth, scale=8)
    monkeypatch.setattr(training_data, "MAX_WHOLE_PIXELS", mosaic.truth.size - 1)
    assert measure_accuracy(mosaic.image, mosaic.truth, scale=8) > max(expected - 0.03, 0.9)
