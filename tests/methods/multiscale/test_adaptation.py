"""A model on images of another data type, channel order or pixel size."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from skimage import data

import qtexture as qt
from qtexture.tiling.sources import describe_source
from tests.methods.multiscale.images import generate_mosaic

IMAGE = data.coins()
MARKERS = ((IMAGE < 50) + 2 * (IMAGE > 180)) * (np.indices(IMAGE.shape)[0] % 32 == 0)
MOSAIC = generate_mosaic(3, 0, 192)
MOSAIC_MARKERS = MOSAIC.truth * (np.indices(MOSAIC.truth.shape)[0] % 24 == 0)
COPIES = {
    "8 bits": IMAGE,
    "8 bits in 16": IMAGE.astype("u2"),
    "10 bits": IMAGE.astype("u2") * 4,
    "12 bits in 32": IMAGE.astype("i4") * 16,
    "14 bits": IMAGE.astype("u2") * 64,
    "14 bits as fractions of 16": IMAGE.astype("f4") * 64 / 65535,
    "16 bits": IMAGE.astype("u2") * 257,
    "floats to 255": IMAGE.astype(float),
    "declared 12 bits": describe_source((IMAGE * np.float32(16)) / 4095, bit_depth=12),
}


def enlarge_twice(image):
    return image.repeat(2, axis=0).repeat(2, axis=1)


@pytest.mark.parametrize("name", list(COPIES)[1:])
def test_another_type_is_converted_with_a_note_in_both_directions(name, caplog):
    for training_image, image in (IMAGE, COPIES[name]), (COPIES[name], IMAGE):
        model = qt.fit(training_image, markers=MARKERS)
        caplog.clear()
        assert (model.predict(image) == model.predict(training_image)).mean() > 0.98
        assert "to the unit of the model's training images" in caplog.text


def test_values_of_the_training_type_are_taken_as_they_are():
    model = qt.fit(COPIES["14 bits"], markers=MARKERS)
    assert model.create_predictor(COPIES["10 bits"]).notes == ()
    assert (model.score_anomaly(COPIES["16 bits"]) > 1).mean() > 0.5


def test_an_ambiguous_unit_is_refused_with_both_ranges():
    dark_tile = np.random.default_rng(0).integers(2500, 3001, (64, 64), np.uint16)
    with pytest.raises(ValueError, match=r"\(uint16, 25\d\d to \d+\).*\(uint8, \d+ to 2\d\d\)"):
        qt.fit(IMAGE, markers=MARKERS).predict(dark_tile)


def test_training_images_of_two_types_share_their_classes():
    model = qt.fit([IMAGE, COPIES["14 bits"][:300]], markers=[MARKERS, MARKERS[:300]])
    assert (model.predict(IMAGE) == qt.segment(IMAGE, markers=MARKERS)).mean() > 0.95


def test_channels_are_matched_by_name(tmp_path):
    names = ["DAPI", "GFP", "RFP"]
    qt.fit(MOSAIC.image, markers=MOSAIC_MARKERS, channel_names=names).save(tmp_path / "model")
    model = qt.load(tmp_path / "model")
    assert model.channel_names == tuple(names)
    image = MOSAIC.image[::-1]
    shuffled = np.dstack([image[..., 2], 1 - image[..., 0], image[..., :2]])
    labels = model.predict(shuffled, channel_names=["RFP", "Cy5", "dapi", "GFP"])
    assert (labels == model.predict(image)).mean() > 0.999
    with pytest.raises(ValueError, match="one channel named 'GFP'"):
        model.predict(image, channel_names=["DAPI", "Cy5", "RFP"])


def test_training_images_are_matched_by_channel_name():
    images = [MOSAIC.image, MOSAIC.image[::-1, :180]]
    markers = [MOSAIC_MARKERS, MOSAIC_MARKERS[::-1, :180]]
    sources = [
        describe_source(images[0], channel_names=["a", "b", "c"]),
        describe_source(images[1][..., ::-1], channel_names=["c", "b", "a"]),
    ]
    labels = qt.fit(sources, markers=markers).predict(sources[1])
    assert (labels == MOSAIC.truth[::-1, :180]).mean() > 0.97


def test_another_pixel_size_is_resampled(tmp_path):
    qt.fit(MOSAIC.image, markers=MOSAIC_MARKERS, pixel_size=5e-7).save(tmp_path / "model")
    model = qt.load(tmp_path / "model")
    assert model.pixel_size == 5e-7
    enlarged = enlarge_twice(MOSAIC.image)
    labels = model.predict(enlarged, pixel_size=2.5e-7)
    assert (labels[::2, ::2] == MOSAIC.truth).mean() > 0.97
    assert_array_equal(model.predict(enlarged, pixel_size=5e-7), model.predict(enlarged))
    with pytest.raises(ValueError, match="85 µm.*0.5 µm"):
        model.predict(enlarged, pixel_size=8.5e-5)


def test_training_images_of_two_pixel_sizes_share_their_classes():
    enlarged, truth = enlarge_twice(MOSAIC.image), enlarge_twice(MOSAIC.truth)
    sources = [describe_source(MOSAIC.image, 2.0), describe_source(enlarged, 1.0)]
    markers = [
        np.where(MOSAIC_MARKERS < 3, MOSAIC_MARKERS, 0),
        enlarge_twice(np.where(MOSAIC_MARKERS == 3, 3, 0)),
    ]
    model = qt.fit(sources, markers=markers)
    assert (model.predict(sources[0]) == MOSAIC.truth).mean() > 0.95
    assert (model.predict(sources[1]) == truth).mean() > 0.95
