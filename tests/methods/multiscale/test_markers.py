"""Segmentation and models from markers."""

import tracemalloc

import numpy as np
import pytest
from scipy import ndimage
from skimage import data

import qtexture as qt
from experiments.datasets.markers import simulate_markers
from qtexture.methods.multiscale import class_model
from qtexture.methods.multiscale.overrides import LabelOverrides
from tests.methods.multiscale.images import (
    compute_iou,
    generate_disc,
    generate_mosaic,
    generate_noise,
    generate_particles,
    generate_textures,
)


@pytest.fixture
def without_overrides(monkeypatch):
    """Disable the table that keeps marker pixels, so that the classifier alone is tested."""
    monkeypatch.setattr(LabelOverrides, "apply", lambda *arguments: None)


def generate_cracks(shape=(256, 256), seed=0, spacing=64):
    """Return a noisy image with dark, winding lines 2 pixels wide, and their mask."""
    rows, columns = np.indices(shape)
    is_crack = (columns + np.rint(9 * np.sin(rows / 20))) % spacing // 2 == 16
    noise = np.random.default_rng(seed).normal(0, 0.04, shape)
    return 0.6 + noise - 0.25 * is_crack, is_crack


def mark_cracks(is_crack):
    markers = np.zeros(is_crack.shape, int)
    markers[20:100, 60:63] = markers[150:230, 130:133] = 1
    for window in np.s_[30:70, :64], np.s_[150:190, 128:192]:
        markers[window][is_crack[window]] = 2
    return markers


def generate_marked_image(name):
    if name == "mosaic":
        mosaic = generate_mosaic(5, 2, 384)
        return mosaic.image, simulate_markers(mosaic.truth, np.random.default_rng(0))
    # Arbitrary strokes on a photograph, which no partition into textures agrees with
    image = getattr(data, name)()
    markers = np.zeros(image.shape[:2], int)
    markers[30:33, 20:90], markers[130:133, 250:320], markers[300:303, 130:190] = 3, 7, 40
    markers[200:260, 400:403], markers[330:380, 450:453] = 3, 7
    return image, markers


@pytest.mark.parametrize("name", ["mosaic", "coffee", "immunohistochemistry", "camera"])
def test_the_classifier_alone_reproduces_its_markers(name, without_overrides):
    image, markers = generate_marked_image(name)
    labels = qt.fit(image, markers=markers).predict(image)
    assert (labels == markers)[markers > 0].mean() >= 0.98


@pytest.mark.parametrize("scale", [None, 4])
def test_markers_define_the_classes_and_keep_their_numbers(scale, without_overrides):
    mosaic = generate_mosaic(5, 4, 384)
    numbers = np.array([0, 7, 300, 7, 2, 40])  # two different textures form class 7
    markers = numbers[simulate_markers(mosaic.truth, np.random.default_rng(0))]
    labels = qt.segment(mosaic.image, markers=markers, scale=scale)
    assert (labels == numbers[mosaic.truth]).mean() > 0.98
    assert (labels == markers)[markers > 0].mean() > 0.98


def test_adjacent_markers_are_all_kept():
    markers = np.zeros((256, 256), int)
    markers[100, 100:103] = 1, 2, 3
    image = generate_noise((256, 256), 2)
    labels = qt.fit(image, markers=markers).predict(image)
    assert labels[100, 100:103].tolist() == [1, 2, 3] and labels.min() == 1


@pytest.mark.parametrize("side", [16, 24, 40, 64, 100])
def test_point_markers_on_a_small_image(side):
    truth = 1 + (np.indices((side, side))[1] >= side // 2)
    image, markers = truth + 0.05 * generate_noise((side, side), 0), np.zeros_like(truth)
    markers[side // 2, side // 4], markers[-1, -1] = 1, 2
    assert (qt.fit(image, markers=markers).predict(image) == truth).mean() > 0.9


@pytest.mark.parametrize("side", [16, 24, 40, 64])
def test_each_point_marker_on_a_small_image_gives_a_class(side):
    image, markers = generate_noise((side, side), 1), np.zeros((side, side), int)
    markers[0, 0], markers[side // 2, side // 4], markers[-1, -1] = 2, 5, 9
    model = qt.fit(image, markers=markers)
    assert model.classes_.tolist() == [2, 5, 9]
    assert np.isin(model.predict(image), [2, 5, 9]).all()


def test_a_dense_mask_works_as_markers(without_overrides):
    mosaic = generate_mosaic(5, 2, 384)
    model = qt.fit(mosaic.image, markers=mosaic.truth)
    assert (model.predict(mosaic.image) == mosaic.truth).mean() > 0.98


def test_markers_on_a_few_particles_label_them_all():
    image, mask, centres = generate_particles()
    markers = np.zeros(mask.shape, int)
    markers[49:52, 20:200], markers[100:250, 137:140] = 1, 1
    markers[mask] = 0
    for y, x in centres[[3, 20, 40]]:
        markers[y - 1 : y + 2, x - 4 : x + 5] = 2
    labels = qt.fit(image, markers=markers).predict(image)
    assert (labels == 1 + mask).mean() > 0.97
    assert (labels[tuple(centres.T)] == 2).mean() > 0.95


@pytest.mark.parametrize("seed", range(4))
def test_a_marked_disc_of_24_pixels_is_found(seed):
    disc, markers = generate_disc((512, 512), (200, 310), 12), np.zeros((512, 512), int)
    markers[199:202, 303:318], markers[60:63, 40:400], markers[150:450, 100:103] = 2, 1, 1
    image = np.where(disc[..., None], *generate_textures(2, seed))
    assert compute_iou(qt.fit(image, markers=markers).predict(image) == 2, disc) > 0.7


def test_thin_lines_are_found_to_the_pixel(without_overrides):
    image, is_crack = generate_cracks()
    model = qt.fit(image, markers=mark_cracks(is_crack))
    for each in image, generate_cracks(seed=1)[0]:
        assert compute_iou(model.predict(each) == 2, is_crack) > 0.95


def test_strokes_on_a_few_blobs_give_all_outlines(without_overrides):
    truth = np.zeros((256, 256), bool)
    for index, centre in enumerate(np.ndindex(4, 4)):
        truth |= generate_disc(truth.shape, 64 * np.array(centre) + 31, 7 + index)
    image = 0.2 + 0.5 * truth + np.random.default_rng(0).normal(0, 0.05, truth.shape)
    markers = np.zeros(truth.shape, int)
    markers[62:65, 20:200] = 1
    markers[30:33, 27:36] = markers[158:161, 88:103] = markers[222:225, 215:231] = 2
    assert (qt.segment(image, markers=markers) != 1 + truth).mean() < 0.002


def test_neighbouring_coins_stay_separate():
    markers = np.zeros(data.coins().shape, int)
    markers[84:87, 10:370] = markers[160:163, 10:300] = markers[296:299, 10:370] = 1
    for row, column in (54, 45), (124, 205), (195, 275), (262, 357), (265, 115):
        markers[row - 1 : row + 2, column - 14 : column + 15] = 2
    components = ndimage.label(qt.segment(data.coins(), markers=markers) == 2)[0]
    assert (np.bincount(components.ravel())[1:] > 200).sum() == 24


def test_one_image_holds_thin_and_wide_classes(without_overrides):
    is_crack, truth = generate_cracks()[1], 1 + (np.indices((256, 256))[0] >= 128)
    textures = [generate_noise(truth.shape, sigma) for sigma in (0, 2)]
    image = 0.04 * np.choose(truth - 1, [each / each.std() for each in textures]) - 0.3 * is_crack
    markers = np.choose(mark_cracks(is_crack), [0, truth, 3])
    markers[20:100, 190:193], markers[150:230, 60:63] = 1, 2
    truth[is_crack] = 3
    labels = qt.segment(image, markers=markers)
    assert min(compute_iou(labels == k, truth == k) for k in (1, 2, 3)) > 0.9


def test_a_large_image_keeps_full_resolution_only_for_a_thin_class():
    shape = 1536, 1536
    is_crack = generate_cracks(shape, spacing=1024)[1]
    image = ndimage.zoom(generate_noise((96, 96), 1), 16, order=1) / 8 - is_crack
    markers = np.zeros(shape, int)
    markers[100:900:200, 200:400], markers[100:900:200, 1200:1400] = 1, 2
    assert qt.fit(image, markers=markers).create_predictor(image).alignment > 8
    markers[:300][is_crack[:300]] = 3
    assert qt.fit(image, markers=markers).create_predictor(image).alignment == 8


@pytest.mark.parametrize("seed", range(2))
def test_a_whole_mask_gives_the_area_of_every_class(seed, without_overrides):
    rng = np.random.default_rng(seed)
    truth = np.where(generate_cracks()[1], 2, 1)
    field = generate_noise(truth.shape, 2, seed)
    truth[field > np.quantile(field, 0.97)] = 3
    image = ndimage.gaussian_filter(np.array([0, 0.5, 0.2, 0.7])[truth], 1)
    image += rng.normal(0, 0.1, truth.shape)
    areas = np.bincount(qt.segment(image, markers=truth).ravel(), minlength=4)
    assert abs(areas[1:] / np.bincount(truth.ravel())[1:] - 1).max() < 0.1


@pytest.mark.parametrize("transform", [np.fliplr, np.rot90])
@pytest.mark.parametrize("name", ["immunohistochemistry", "camera"])
def test_a_flipped_or_rotated_copy_is_labelled_alike(name, transform):
    image, markers = generate_marked_image(name)
    model = qt.fit(image, markers=markers)
    assert (model.predict(transform(image)) == transform(model.predict(image))).mean() >= 0.97


def test_classes_that_differ_only_by_direction_are_separated():
    rows, columns = np.indices((192, 192))
    truth = 1 + (columns >= 96)
    image = np.sin(np.where(truth == 1, rows, columns)) + generate_noise(truth.shape, 0) / 4
    markers = simulate_markers(truth, np.random.default_rng(0))
    assert (qt.segment(image, markers=markers) == truth).mean() > 0.97


def test_a_stray_stroke_changes_little_far_from_it():
    mosaic = generate_mosaic(5, 2, 384)
    markers = simulate_markers(mosaic.truth, np.random.default_rng(0))
    labels, stray = qt.segment(mosaic.image, markers=markers), np.zeros(markers.shape, bool)
    stray[190:193, 180:200] = True
    markers[stray] = mosaic.truth[191, 190] % 5 + 1
    is_far = ndimage.distance_transform_edt(~stray) > 48
    assert (qt.segment(mosaic.image, markers=markers) == labels)[is_far].mean() > 0.98


def test_a_stroke_on_a_mistake_corrects_its_kind():
    image, is_crack = generate_cracks()
    is_stain = np.any([generate_disc(image.shape, (y, 192), 5) for y in range(20, 256, 40)], 0)
    image, markers = image - 0.25 * is_stain, mark_cracks(is_crack)
    assert (qt.segment(image, markers=markers) == 2)[is_stain].mean() > 0.5
    markers[19:22, 187:198] = 1
    labels = qt.segment(image, markers=markers)
    assert (labels == 2)[is_stain].mean() < 0.2 and (labels == 2)[is_crack].mean() > 0.9


def test_probabilities_are_per_pixel_and_low_inside_an_ambiguous_region():
    image, is_crack = generate_cracks()
    model = qt.fit(image, markers=mark_cracks(is_crack))
    probabilities = model.predict_proba(generate_cracks(seed=1)[0])[..., 1]
    assert np.median(probabilities[is_crack]) > 0.8
    assert np.median(probabilities[np.roll(is_crack, 3, 1)]) < 0.1

    truth = np.indices((128, 288))[1] // 96
    image = truth / 2 + np.random.default_rng(0).normal(0, 0.05, truth.shape)
    markers = np.zeros(truth.shape, int)
    markers[20:100:25, 20:70], markers[20:100:25, 220:270] = 1, 2
    confidence = qt.fit(image, markers=markers).predict_proba(image).max(2)
    assert confidence[:, 130:160].mean() < 0.8 and confidence[:, :60].mean() > 0.95


def test_left_out_strokes_of_many_flat_classes_are_recognized():
    truth = np.arange(1, 65).reshape(8, 8).repeat(40, 0).repeat(40, 1)
    image = np.random.default_rng(0).random((65, 3))[truth]
    rows, columns = np.indices(truth.shape) % 40
    markers = truth * (np.isin(rows, [16, 24]) & (abs(columns - 20) < 4))
    assert qt.cross_validate(image, markers).accuracy > 0.95


def test_many_flat_classes_get_exact_outlines(without_overrides):
    truth = np.arange(1, 26).reshape(5, 5).repeat(31, 0).repeat(31, 1)
    rng = np.random.default_rng(0)
    image = rng.random((26, 3))[truth] + rng.normal(0, 0.01, (*truth.shape, 3))
    rows, columns = np.indices(truth.shape) % 31
    markers = truth * (np.isin(rows, [12, 18]) & (abs(columns - 15) < 4))
    assert (qt.segment(image, markers=markers) == truth).mean() > 0.995


@pytest.mark.parametrize("has_cells", [False, True])
def test_windows_of_bounded_memory_give_the_labels_of_the_whole_image(has_cells, monkeypatch):
    image, is_crack = generate_cracks()
    markers = mark_cracks(is_crack)
    markers[200:230, 190:193] = 3 * has_cells
    model = qt.fit(image, markers=markers)
    assert (model.create_predictor(image).model.classes.classifier is not None) == has_cells
    image = generate_cracks((300, 410), seed=1)[0]
    expected = model.predict(image)
    monkeypatch.setattr(class_model, "_MAX_WINDOW_BYTES", 2**22)
    assert (model.predict(image) == expected).all()


@pytest.mark.parametrize("name", ["mosaic", "cracks"])
def test_a_tile_takes_at_most_60_bytes_per_pixel(name):
    image, is_crack = generate_cracks()
    image, markers = (
        generate_marked_image(name) if name == "mosaic" else (image, mark_cracks(is_crack))
    )
    model = qt.fit(image, markers=markers)
    tile = np.tile(image, (5, 5, 1)[: image.ndim])[:1280, :1280].astype(np.float32)
    model.predict(image)  # compiles the kernels
    tracemalloc.start()
    try:
        model.predict(tile)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes <= 60 * 1280**2


def test_noise_leaves_no_isolated_pixels_along_soft_borders():
    truth = np.any(
        [generate_disc((256, 256), 64 * np.array(c) + 31, 10) for c in np.ndindex(4, 4)], 0
    )
    image = ndimage.gaussian_filter(1.0 * truth, 3) + np.random.default_rng(0).normal(
        0, 0.3, truth.shape
    )
    markers = np.zeros(truth.shape, int)
    markers[62:65, 20:200] = 1
    markers[30:33, 25:38] = markers[158:161, 89:102] = markers[222:225, 217:230] = 2
    components, count = ndimage.label(qt.segment(image, markers=markers) == 2)
    assert count >= 16 and np.bincount(components.ravel()).min() >= 8
