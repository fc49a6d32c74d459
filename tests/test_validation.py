"""`cross_validate` leaves out whole images or whole strokes."""

import numpy as np
import pytest

import qtexture as qt
from experiments.datasets import mosaics
from experiments.datasets.markers import simulate_markers
from qtexture.session import FitSession
from qtexture.validation import validate_fit

TEXTURES = mosaics.generate_textures(3, 11)
MOSAICS = [mosaics.generate_random_mosaic(3, seed, 192, TEXTURES) for seed in range(5)]
IMAGES = [mosaic.image for mosaic in MOSAICS]
MARKERS = [simulate_markers(mosaic.truth, np.random.default_rng(0)) for mosaic in MOSAICS]


def test_an_image_with_exchanged_classes_is_the_worst():
    markers = [None, *MARKERS[1:4], np.array([0, 2, 1, 3])[MARKERS[4]]]
    result = qt.cross_validate(IMAGES, markers, class_names=["a", "b", "c"])
    assert result.unit == "image" and result.per_image["image"].tolist() == [1, 2, 3, 4]
    assert result.per_image["pixels"].tolist() == [np.count_nonzero(m) for m in markers[1:]]
    unchanged_fraction = (MARKERS[4] == 3).sum() / np.count_nonzero(MARKERS[4])
    assert result.per_image["accuracy"].iloc[3] == pytest.approx(unchanged_fraction, abs=0.05)
    confusion = result.confusion.to_numpy()
    assert result.accuracy == confusion.trace() / confusion.sum()
    assert result.per_class["recall"].tolist() == (confusion.diagonal() / confusion.sum(1)).tolist()
    assert result.per_class["recall"].idxmax() == 2
    assert "worst image v (" in result.format_summary("rstuv")


def test_strokes_of_one_image_are_left_out_whole():
    """Arbitrary classes on one texture are reproduced by the model, but cannot be predicted."""
    assert qt.cross_validate(IMAGES[0], MARKERS[0]).accuracy > 0.9
    markers = np.zeros((256, 256), int)
    for index, (row, column) in enumerate(np.ndindex(6, 6)):
        diagonal = np.arange(12)  # its pixels touch only at their corners
        markers[20 + 40 * row + diagonal, 20 + 40 * column + diagonal] = 1 + (index + row) % 2
    result = qt.cross_validate(np.random.default_rng(0).random((256, 256)), markers)
    assert result.unit == "stroke" and result.accuracy < 0.7


def test_a_class_that_is_marked_once_is_not_scored():
    markers = [MARKERS[0], MARKERS[1] * (MARKERS[1] < 3)]
    result = qt.cross_validate(IMAGES[:2], markers)
    assert result.per_class["pixels"].tolist()[2] == 0 and result.accuracy > 0.9
    assert result.format_summary().endswith("only one image has it: class 3")


def test_a_session_gives_the_same_estimate():
    session = FitSession()
    for index, image in enumerate(IMAGES[:3]):
        session.set_image(index, image)
    result = validate_fit(session.fit(dict(enumerate(MARKERS[:3]))))
    assert result.confusion.equals(qt.cross_validate(IMAGES[:3], MARKERS[:3]).confusion)


def test_markers_that_leave_nothing_to_test_are_refused():
    markers = np.zeros((192, 192), int)
    markers[10], markers[100] = 1, 2
    with pytest.raises(ValueError, match="two separate strokes"):
        qt.cross_validate(IMAGES[0], markers)
