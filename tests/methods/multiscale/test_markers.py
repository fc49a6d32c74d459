"""Segmentation and models from markers."""

import numpy as np
import pytest
from skimage import data

import qtexture as qt
from experiments.datasets.markers import simulate_markers
from tests.methods.multiscale.images import (
    compute_iou,
    generate_disc,
    generate_mosaic,
    generate_noise,
    generate_particles,
    generate_textures,
)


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
def test_a_model_reproduces_its_markers_and_agrees_with_segment(name):
    image, markers = generate_marked_image(name)
    labels = qt.fit(image, markers=markers).predict(image)
    assert (labels == markers)[markers > 0].mean() >= 0.98
    assert (labels == qt.segment(image, markers=markers)).mean() >= 0.99


@pytest.mark.parametrize("scale", [None, 4])
def test_markers_define_the_classes_and_keep_their_numbers(scale):
    mosaic = generate_mosaic(5, 4, 384)
    numbers = np.array([0, 7, 300, 7, 2, 40])  # two different textures form class 7
    markers = numbers[simulate_markers(mosaic.truth, np.random.default_rng(0))]
    labels = qt.segment(mosaic.image, markers=markers, scale=scale)
    assert (labels == numbers[mosaic.truth]).mean() > 0.98
    assert (labels == markers)[markers > 0].all()


def test_adjacent_markers_are_all_kept():
    markers = np.zeros((256, 256), int)
    markers[100, 100:103] = 1, 2, 3
    labels = qt.segment(generate_noise((256, 256), 2), markers=markers)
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


def test_a_dense_mask_works_as_markers():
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
