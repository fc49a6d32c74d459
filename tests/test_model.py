"""`fit`, and the maps that a `Model` predicts."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from skimage import data

import qtexture as qt
from experiments.datasets import mosaics
from experiments.datasets.markers import simulate_markers
from qtexture.metrics import compute_co
from tests.methods.multiscale.images import generate_disc, generate_noise

TEXTURES = mosaics.generate_textures(5, 11)
MOSAICS = [mosaics.generate_random_mosaic(5, seed, 320, TEXTURES) for seed in range(10)]
IMAGES = [mosaic.image for mosaic in MOSAICS]


@pytest.fixture(scope="module")
def model():
    return qt.fit(iter(IMAGES))


def measure_joint_accuracy(model):
    labels = np.vstack([model.predict(image) for image in IMAGES])
    return compute_co(labels, np.vstack([mosaic.truth for mosaic in MOSAICS]))


def test_ten_mosaics_get_the_same_five_classes(model):
    for fitted in (model, qt.fit(IMAGES[0]), qt.fit(IMAGES[:3], n_classes=5)):
        assert fitted.n_classes == 5 and measure_joint_accuracy(fitted) > 0.98


def test_each_image_may_hold_one_class_and_may_be_grey():
    swatches = [texture[:200, :200] for texture in TEXTURES[:3]] + [TEXTURES[3][:150].mean(2)]
    model = qt.fit(swatches[::-1] + [TEXTURES[0][300:, 300:]])
    classes = [np.unique(model.predict(swatch)).tolist() for swatch in swatches]
    assert sorted(classes) == [[1], [2], [3], [4]] and classes[0] == [1]


def test_a_dark_tile_is_not_taken_for_twelve_bit_data():
    dark, bright = TEXTURES[0][:200, :200] / 17, TEXTURES[0][:200, :200]
    tiles = [(tile * 65535).astype(np.uint16) for tile in (bright, dark)]
    model = qt.fit(tiles, n_classes=2)
    assert sorted(np.unique(model.predict(tile)).tolist() for tile in tiles) == [[1], [2]]


def test_markers_on_one_image_define_the_classes_of_all():
    markers = 10 * simulate_markers(MOSAICS[0].truth, np.random.default_rng(0))
    model = qt.fit(IMAGES[:3], markers=[markers, None, None])
    assert (model.predict(IMAGES[7]) == 10 * MOSAICS[7].truth).mean() > 0.98


def test_masked_pixels_form_no_class():
    masks = [mosaic.truth != 2 for mosaic in MOSAICS[:2]]
    model = qt.fit(IMAGES[:2], mask=masks)
    assert model.n_classes == 4
    assert_array_equal(model.predict(IMAGES[0], mask=masks[0]) > 0, masks[0])


@pytest.mark.parametrize(
    "images, options, message",
    [
        ([], {}, "images"),
        (IMAGES[:2], {"mask": [None]}, "mask"),
        (IMAGES[0], {"method": "hoang"}, "method"),
    ],
)
def test_bad_training_input_is_named(images, options, message):
    with pytest.raises(ValueError, match=message):
        qt.fit(images, **options)


def test_a_model_can_be_pickled(model):
    copy = pickle.loads(pickle.dumps(model))
    assert_array_equal(copy.predict(IMAGES[4]), model.predict(IMAGES[4]))


def test_the_input_order_does_not_change_the_labels():
    first, second = qt.fit(IMAGES[:4]), qt.fit(IMAGES[3::-1])
    assert (first.predict(IMAGES[7]) == second.predict(IMAGES[7])).all()


@pytest.mark.parametrize(
    "first_image",
    [np.zeros_like(IMAGES[0]), np.ones_like(IMAGES[0]), IMAGES[5][:48, :48]],
    ids=["black", "white", "small"],
)
def test_a_blank_or_small_first_image_does_not_change_the_classes(first_image):
    model = qt.fit([first_image, *IMAGES[:3]])
    assert model.n_classes == 5 and measure_joint_accuracy(model) > 0.98


GAINS = pytest.mark.parametrize("gains", [0.5, (1.08, 0.95, 0.9)], ids=["exposure", "stain"])


@GAINS
@pytest.mark.parametrize("has_markers", [False, True])
def test_a_normalizing_model_compensates_for_channel_gains(gains, has_markers, tmp_path):
    markers = simulate_markers(MOSAICS[0].truth, np.random.default_rng(0)) if has_markers else None
    qt.fit(IMAGES[0], markers=markers, normalize=True).save(tmp_path / "model")
    model = qt.load(tmp_path / "model")
    for image in IMAGES[6:9]:
        assert (model.predict(image * np.float32(gains)) == model.predict(image)).mean() > 0.97


@GAINS
def test_a_normalizing_fit_compensates_for_channel_gains(gains):
    images = [*IMAGES[:2], IMAGES[2] * np.float32(gains)]
    model = qt.fit(images, normalize=True)
    labels = np.vstack([model.predict(image) for image in images])
    assert model.n_classes == 5
    assert compute_co(labels, np.vstack([mosaic.truth for mosaic in MOSAICS[:3]])) > 0.97


@pytest.mark.parametrize("has_markers", [False, True])
def test_classes_that_differ_only_in_brightness_stay_apart(has_markers):
    truth = 1 + (np.indices((320, 320))[1] >= 190)
    markers = simulate_markers(truth, np.random.default_rng(0)) if has_markers else None
    image = TEXTURES[0][:320, :320] / truth[..., None]
    model = qt.fit(image, markers=markers)
    assert (model.predict(image) == truth).mean() > 0.97
    for label in 1, 2:
        assert (model.predict(TEXTURES[0][320:, 320:] / label) == label).mean() > 0.97


def test_an_image_of_one_class_gets_that_class(model):
    labels = model.predict(IMAGES[0])
    for label, texture in enumerate(TEXTURES, start=1):
        expected = np.bincount(labels[MOSAICS[0].truth == label]).argmax()
        assert (model.predict(texture[:256, :256]) == expected).mean() > 0.98


@pytest.mark.parametrize("has_markers", [False, True])
def test_probabilities_sum_to_1_and_agree_with_the_labels(model, has_markers):
    if has_markers:
        markers = simulate_markers(MOSAICS[0].truth, np.random.default_rng(0))
        model = qt.fit(IMAGES[0], markers=np.array([0, 9, 2, 300, 9, 5])[markers])
    image, mask = IMAGES[7][:301, :311], ~generate_disc((301, 311), (0, 40), 60)
    probabilities, labels = model.predict_proba(image, mask), model.predict(image, mask)
    assert probabilities.shape == (301, 311, model.n_classes)
    assert probabilities.dtype == np.float32 and np.isnan(probabilities[~mask]).all()
    valid = probabilities[mask]
    assert valid.min() >= 0
    assert_allclose(valid.sum(1), 1, atol=1e-5)
    assert_array_equal(model.classes_[valid.argmax(1)], labels[mask])


def test_errors_have_low_confidence():
    markers = simulate_markers(MOSAICS[0].truth, np.random.default_rng(0))
    probabilities = qt.fit(IMAGES[0], markers=markers).predict_proba(IMAGES[7])
    confidence, is_error = probabilities.max(2), probabilities.argmax(2) + 1 != MOSAICS[7].truth
    assert (confidence[is_error] <= np.quantile(confidence, 0.1)).mean() > 0.5


def generate_fabric(seed):
    y, x = np.indices((384, 384)) + np.random.default_rng(seed).uniform(0, 8, (2, 1, 1))
    weave = np.sin(x * 2 * np.pi / 7) * np.sin(y * 2 * np.pi / 7)
    return 0.5 + 0.15 * weave + 0.03 * generate_noise((384, 384), 0.7, seed)


def test_anomaly_scores_exceed_1_only_at_defects():
    model, image = qt.fit(generate_fabric(0)), generate_fabric(1)
    assert (model.score_anomaly(image) > 1).mean() < 0.001
    hole, stain = np.s_[60:72, 60:72], np.s_[60:100, 260:300]
    missing_thread, other_texture = np.s_[200:203, 40:160], np.s_[280:320, 250:290]
    image[hole], image[missing_thread] = 0.1, 0.5
    image[stain] *= 0.75
    image[other_texture] = 0.5 + 0.08 * generate_noise((40, 40), 1.5)
    scores = model.score_anomaly(image)
    assert scores.dtype == np.float32 and (scores > 1).mean() < 0.15
    for defect in hole, stain, missing_thread, other_texture:
        assert scores[defect].max() > 1, defect


@pytest.mark.parametrize("gain, offset", [(0.7, 0), (0.5, 0.35)], ids=["dye", "faded"])
def test_a_wrong_colour_throughout_is_an_anomaly(gain, offset):
    scores = qt.fit(generate_fabric(0)).score_anomaly(gain * generate_fabric(1) + offset)
    assert (scores > 1).mean() > 0.5


def test_a_model_of_several_images_reproduces_contradictory_markers():
    images = [data.coffee()[:256, :256], data.chelsea()[:256, :256], data.astronaut()[:256, :256]]
    markers = np.zeros((3, 256, 256), int)
    for index, (row, column) in enumerate(np.random.default_rng(0).integers(220, size=(24, 2))):
        markers[index % 3, row : row + 3, column : column + 32] = 1 + index % 4
    model = qt.fit(images, markers=list(markers))
    labels = np.array([model.predict(image) for image in images])
    assert_array_equal(labels[markers > 0], markers[markers > 0])
