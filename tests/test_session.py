"""`FitSession` gives the results of `fit`, whatever it has fitted before."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from qtexture.interactive import FitSession

import qtexture as qt
from experiments.datasets.markers import simulate_markers
from qtexture.model import create_model
from tests.methods.multiscale.images import generate_mosaic


@pytest.mark.parametrize("has_mask", [False, True])
def test_successive_fits_equal_fit(has_mask):
    mosaic = generate_mosaic(4, 0, 256)
    image, mask = mosaic.image, (np.indices((256, 256)).min(0) >= 30) if has_mask else None
    markers = simulate_markers(mosaic.truth, np.random.default_rng(0))
    session = FitSession(image, mask)
    for options in [
        {"markers": markers},
        {},
        {"markers": np.where(markers == 3, 1, markers)},
        {"n_classes": 7},
        {"detail": 3},
        {"markers": markers},
    ]:
        result, model = session.fit(**options), qt.fit(image, mask=mask, **options)
        expected = model.predict(image, mask)
        assert_array_equal(create_model(result).predict(image, mask), expected)
        assert (session.predict(result) == expected).mean() > 0.999
    assert_allclose(
        session.predict(result, "probabilities"), model.predict_proba(image, mask), atol=0.01
    )


def test_input_without_valid_pixels_is_refused():
    with pytest.raises(ValueError, match="no valid pixels"):
        FitSession(np.full((32, 32), np.nan))
    with pytest.raises(ValueError, match="no marker"):
        FitSession(np.eye(32)).fit(np.zeros((32, 32), int))
