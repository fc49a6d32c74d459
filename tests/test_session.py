"""`FitSession` gives the results of `fit`, whatever it has fitted before."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from skimage import data

import qtexture as qt
from qtexture.model import create_model
from qtexture.session import FitSession

IMAGES = {"coffee": data.coffee()[100:356, 200:456], "cat": data.chelsea()[:256, :256]}
MARKERS = np.zeros((256, 256), int)
MARKERS[40:43, 40:90], MARKERS[120:123, 100:160], MARKERS[200:240, 200:203] = 1, 2, 3


@pytest.mark.parametrize("has_mask", [False, True])
def test_successive_fits_equal_fit(has_mask):
    mask = (np.indices((256, 256)).min(0) >= 30) if has_mask else None
    session = FitSession()
    for key, image in IMAGES.items():
        session.set_image(key, image, mask)
    for markers, options in [
        ({"coffee": MARKERS}, {}),
        ({"coffee": None}, {}),
        ({"coffee": MARKERS, "cat": MARKERS.T}, {}),
        ({"coffee": np.where(MARKERS == 3, 1, MARKERS), "cat": None}, {"normalize": True}),
        ({"cat": None}, {"n_classes": 7}),
        ({"cat": None, "coffee": None}, {"detail": 3}),
        ({"coffee": MARKERS}, {}),
    ]:
        result = session.fit(markers, **options)
        layers = list(markers.values()) if markers.get("coffee") is not None else None
        model = qt.fit([IMAGES[key] for key in markers], mask=mask, markers=layers, **options)
        for key, image in IMAGES.items():
            assert_array_equal(session.predict(key)["labels"], model.predict(image, mask))
    maps, image = session.predict("coffee", ["probabilities"]), IMAGES["coffee"]
    assert_allclose(maps["probabilities"], model.predict_proba(image, mask), atol=1e-5)
    assert_array_equal(create_model(result).score_anomaly(image), model.score_anomaly(image))
    assert_array_equal(create_model(result).predict(image), model.predict(image))


def test_input_without_valid_pixels_is_refused():
    session = FitSession()
    with pytest.raises(ValueError, match="no valid pixels"):
        session.set_image(0, np.full((32, 32), np.nan))
    session.set_image(0, np.eye(32))
    with pytest.raises(ValueError, match="no marker"):
        session.fit({0: np.zeros((32, 32), int)})
