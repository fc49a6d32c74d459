"""Unsupervised segmentation by the default method, on generated images."""

import numpy as np
import pytest
from scipy import ndimage
from skimage import data
from skimage.measure import block_reduce

import qtexture as qt
from experiments.datasets import mosaics
from qtexture.metrics import compute_ari, compute_co
from tests.methods.multiscale.images import (
    compute_iou,
    generate_disc,
    generate_mosaic,
    generate_noise,
    generate_particles,
    generate_textures,
    measure_accuracy,
)

Y, X = np.indices((256, 256))


@pytest.mark.parametrize("is_grey", [False, True])
@pytest.mark.parametrize("is_count_given", [False, True])
def test_accuracy_floor(is_grey, is_count_given):
    scores = []
    for seed in range(8):
        mosaic = generate_mosaic(count := 3 + seed % 5, seed, 384)
        image = mosaic.image.mean(2) if is_grey else mosaic.image
        scores.append(
            measure_accuracy(image, mosaic.truth, n_classes=count if is_count_given else None)
        )
    assert np.mean(scores) > 0.97


@pytest.mark.parametrize("size", [192, 512, 1024])
def test_the_hoang_mosaic_has_five_regions_with_the_shadow_inside_one(size):
    mosaic = mosaics.generate_hoang_mosaic(size=size)
    labels = qt.segment(mosaic.image)
    assert labels.max() == 5 and compute_co(labels, mosaic.truth) > 0.98


@pytest.mark.parametrize("size", [48, 128, 512])
def test_a_flat_image_or_single_texture_is_one_class(size):
    noise = np.random.default_rng(0).random((size, size, 3))
    for image in noise * 0, noise * 0 + 0.4, noise, noise[..., 0]:
        assert (qt.segment(image) == 1).all()
    # Where the evidence is weak, two classes are preferred to one.
    counts = [qt.segment(each).max() for each in generate_textures(12, 1, size, size / 512 + 0.2)]
    assert counts.count(1) >= 8


def test_a_flat_image_is_one_class_even_if_more_are_requested():
    assert (qt.segment(np.zeros((128, 128, 3)), n_classes=3) == 1).all()


def generate_grating(angle, period):
    return 0.5 + 0.3 * np.sin((X * np.cos(angle) + Y * np.sin(angle)) * 2 * np.pi / period)


@pytest.mark.parametrize("period", [4, 5, 6, 7, 10, 12, 14, 16])
@pytest.mark.parametrize("angle", [0, np.pi / 4])
def test_noiseless_gratings_differ_by_orientation_alone(angle, period):
    image = np.where(
        X < 120, generate_grating(angle, period), generate_grating(angle + np.pi / 2, period)
    )
    assert measure_accuracy(image, X < 120) > 0.97


def test_small_noiseless_gratings_differ_by_orientation_alone():
    y, x = np.indices((128, 128))
    images = [np.sin(frequency * np.where(x < 80, x, y)) for frequency in (0.7, 1, 1.3, 2)]
    assert np.mean([measure_accuracy(image, x < 80) for image in images]) > 0.95


def test_patterns_of_colour_alone_are_seen():
    wave = np.where(X < 120, generate_grating(0, 8), generate_grating(np.pi / 2, 8))
    assert measure_accuracy(np.dstack([wave, 1 - wave, X * 0 + 0.5]), X < 120) > 0.97


@pytest.mark.parametrize("radius", [25, 50, 90])
def test_a_flat_disc_is_found(radius):
    disc = np.hypot(X - 99, Y - 110) < radius
    assert measure_accuracy(0.2 + 0.5 * disc, disc) > 0.995


@pytest.mark.parametrize("size", [128, 256, 512])
@pytest.mark.parametrize("channel_count", [1, 3])
def test_noiseless_flat_regions_differ_by_colour(channel_count, size):
    scores = []
    for count in 3, 4, 5:
        truth = generate_mosaic(count, count, size).truth
        colours = np.random.default_rng(count).permuted(np.indices((6, channel_count))[0], axis=0)
        scores.append(measure_accuracy(colours[truth] / 5, truth))
    assert np.mean(scores) > 0.97


@pytest.mark.parametrize("squares", [2, 4, 5, 6])
def test_a_chequerboard_has_two_classes_in_many_components(squares):
    truth = (np.indices((512, 512)) * squares // 512).sum(0) % 2
    image = np.where(truth[..., None], *generate_textures(2, 3))
    labels = qt.segment(image)
    assert labels.max() == 2 and compute_co(labels, truth) > 0.98
    assert qt.segment(image, connected=True).max() > squares


@pytest.mark.parametrize("n_classes", [None, 2])
def test_the_squares_of_a_chessboard_are_not_taken_for_one_coarse_texture(n_classes):
    truth = (np.indices((512, 512)) // 64).sum(0) % 2
    images = [np.where(truth[..., None], *generate_textures(2, seed)) for seed in range(6)]
    assert np.mean([measure_accuracy(image, truth, n_classes=n_classes) for image in images]) > 0.95


@pytest.mark.parametrize("count", [1, 2, 3, 7, 20, 40])
def test_the_number_of_classes_is_met(count):
    labels = qt.segment(generate_mosaic(4, 0, 256).image, n_classes=count)
    areas = np.bincount(labels.ravel())
    assert len(areas) == count + 1 and areas[0] == 0 and areas[1:].all()
    assert (np.diff(areas[1:]) <= 0).all()


def test_the_class_count_rises_with_detail():
    counts = [qt.segment(data.astronaut(), detail=detail).max() for detail in (0.3, 1, 3)]
    assert counts[0] < counts[1] < counts[2]


@pytest.mark.parametrize(
    "shape, zoom", [((256, 256), 1), ((256, 256), 5), ((200, 3000), 1), ((97, 131), 1)]
)
def test_the_working_scale_suits_the_image(shape, zoom):
    mosaic = generate_mosaic(4, 2, shape)
    image = ndimage.zoom(mosaic.image, (zoom, zoom, 1), order=1)
    assert measure_accuracy(image, mosaic.truth.repeat(zoom, 0).repeat(zoom, 1)) > 0.95


def test_a_fine_grain_in_a_large_image_is_not_averaged_away():
    y, x = np.indices((2048, 2048))
    assert measure_accuracy(np.where(x < 900, x // 2 % 2, y // 2 % 2).astype(bool), x < 900) > 0.99


def test_a_small_scale_finds_many_small_regions():
    mosaic = generate_mosaic(4, 1, 1280, n_regions=60)
    assert measure_accuracy(mosaic.image, mosaic.truth, scale=8) > 0.97


@pytest.mark.parametrize("period", [4, 5, 8, 9, 13, 16, 18, 24, 29, 33])
def test_a_noiseless_grating_is_one_class(period):
    assert (qt.segment(generate_grating(0, period)) == 1).all()


@pytest.mark.parametrize("size", [128, 512])
def test_noise_of_two_strengths_is_two_textures_not_particles(size):
    truth = np.indices((size, size))[1] < size // 2
    assert measure_accuracy(np.where(truth, 6, 36) * generate_noise(truth.shape, 0), truth) > 0.97


def test_a_larger_scale_makes_wide_stripes_one_class():
    assert (qt.segment(generate_grating(0, 44), scale=12) == 1).all()


def test_each_scale_gives_other_labels():
    image = data.astronaut()[::2, ::2]
    results = {qt.segment(image, scale=scale).tobytes() for scale in (3, 4, 5, 6, 8, 10, 16)}
    assert len(results) == 7


@pytest.mark.parametrize("shape", [(16, 16), (16, 3000), (3000, 16), (17, 23)])
@pytest.mark.parametrize("n_classes", [None, 2])
def test_small_and_elongated_images(shape, n_classes):
    axis = np.argmax(shape)
    truth = np.indices(shape)[axis] < shape[axis] // 2
    image = truth + 0.05 * generate_noise(shape, 0)
    assert measure_accuracy(image, truth, n_classes=n_classes) > 0.9
    assert compute_co(qt.fit(image, n_classes).predict(image), truth) > 0.9


def test_a_texture_under_a_vignette_is_one_class():
    vignette = 1 - 0.3 * (np.hypot(X - 128, Y - 128)[..., None] / 181) ** 2
    counts = [qt.segment(texture * vignette).max() for texture in generate_textures(8, 2, 256)]
    assert counts.count(1) >= 6


@pytest.mark.parametrize("width", [192, 256])
@pytest.mark.parametrize("level, noise", [(1, 0), (0, 0), (0.9, 0.01)])
def test_a_plain_margin_does_not_change_the_classes(width, level, noise):
    mosaic, side = generate_mosaic(6, 3, 512), 512 + 2 * width
    image = level + noise * np.random.default_rng(0).standard_normal((side, side, 3), np.float32)
    image[width:-width, width:-width] = mosaic.image
    accuracy = compute_co(qt.segment(image)[width:-width, width:-width], mosaic.truth)
    assert accuracy > measure_accuracy(mosaic.image, mosaic.truth) - 0.03


@pytest.mark.parametrize("side", [5, 6, 8])
def test_many_textures(side):
    tiles = np.reshape(generate_textures(side**2, 0, 128), (side, side, 128, 128, 3))
    image = tiles.swapaxes(1, 2).reshape(side * 128, side * 128, 3)
    truth = np.arange(side**2).reshape(side, side).repeat(128, 0).repeat(128, 1)
    assert measure_accuracy(image, truth) > 0.9


@pytest.mark.parametrize("squares", [4, 7, 10])
def test_a_chequerboard_of_photographed_textures(squares):
    truth = (np.indices((512, 512)) * squares // 512).sum(0) % 2
    assert measure_accuracy(np.where(truth, data.brick(), data.grass()), truth, n_classes=2) > 0.9


@pytest.mark.parametrize("kind", ["disc", "band"])
def test_a_small_region_is_found(kind):
    mask = generate_disc((512, 512), (200, 310), 29)  # 1% of the image
    if kind == "band":
        mask = abs(np.indices((512, 512))[1] - 250.5) < 8
    found_count = 0
    for seed in range(6):
        labels = qt.segment(np.where(mask[..., None], *generate_textures(2, seed)))
        found_count += compute_iou(labels == np.bincount(labels[mask]).argmax(), mask) > 0.5
    assert found_count >= 5


@pytest.mark.parametrize("step", [1, 2, 3])
def test_stained_tissue_is_told_from_its_stroma(step):
    image = block_reduce(data.immunohistochemistry()[:510, :510], (step, step, 1), np.mean)
    labels = qt.segment(image)
    assert labels[100 // step, 100 // step] != labels[290 // step, 280 // step]


def test_particles_with_two_classes_given():
    image, mask, _ = generate_particles()
    assert measure_accuracy(image, mask, n_classes=2) > 0.95


@pytest.mark.parametrize("radius", [16, 45])
@pytest.mark.parametrize("n_classes", [None, 2])
def test_a_small_specimen_on_blank_glass(n_classes, radius):
    specimen = generate_disc((512, 512), (170, 330), radius)
    glass = np.random.default_rng(0).normal(240, 2, (512, 512, 3))
    image = np.where(specimen[..., None], data.immunohistochemistry()[::-1], glass)
    labels = qt.segment(image.astype(np.uint8), n_classes=n_classes)
    assert compute_iou(labels > 1, specimen) > 0.8


def test_a_crop_rarely_changes_the_class_count_of_a_generated_mosaic():
    images = [generate_mosaic(3 + seed % 5, seed, 256).image for seed in range(20)]
    assert sum(qt.segment(each).max() != qt.segment(each[1:, 1:]).max() for each in images) <= 1


def test_the_labels_do_not_depend_on_the_seed():
    image = data.astronaut()[::2, ::2]
    assert len({qt.segment(image, random_state=seed).tobytes() for seed in range(3)}) == 1


@pytest.mark.parametrize(
    "transform", [lambda a: a[1:, 1:], np.fliplr, np.rot90], ids=["crop", "flip", "rotation"]
)
def test_the_labels_of_photographs_are_stable(transform):
    names = "immunohistochemistry", "coins", "cell", "camera", "page", "moon"
    names += "coffee", "chelsea", "rocket", "text", "clock"
    scores = []
    for name in names:
        image = getattr(data, name)()
        scores.append(compute_ari(qt.segment(transform(image)), transform(qt.segment(image))))
    assert np.mean(scores) > 0.8


@pytest.mark.parametrize("width, level", [(32, 255), (50, 0), (256, 128)])
def test_a_plain_margin_around_a_photograph_is_one_more_class(width, level):
    image = data.immunohistochemistry()[:400, :400]
    labels = qt.segment(np.pad(image, [(width, width)] * 2 + [(0, 0)], constant_values=level))
    inside = labels[width:-width, width:-width]
    assert compute_ari(inside, qt.segment(image)) > 0.9
    assert (labels[: width - 4] == labels[0, 0]).all() and (inside == labels[0, 0]).mean() < 0.02


def test_a_mosaic_that_is_mirrored_far_out_keeps_its_classes():
    mosaic = generate_mosaic(6, 3, 512)
    image = np.pad((255 * mosaic.image).astype("u1"), [(0, 3584)] * 2 + [(0, 0)], "symmetric")
    assert compute_co(qt.fit(image, n_classes=6).predict(image[:512, :512]), mosaic.truth) > 0.95


@pytest.mark.parametrize("background, part", [("grass", "gravel"), ("gravel", "grass")])
def test_a_small_disc_of_another_natural_texture_is_found(background, part):
    disc = generate_disc((512, 512), (200, 300), 36)
    labels = qt.segment(np.where(disc, 0.6 * getattr(data, part)(), getattr(data, background)()))
    assert compute_iou(labels == labels[200, 300], disc) > 0.7


@pytest.mark.parametrize("seed", range(3))
def test_a_few_specks_do_not_hide_textures_of_equal_colour(seed):
    textures = mosaics.generate_textures(4, seed, 384, equal_means=True)
    mosaic = mosaics.generate_random_mosaic(4, seed, 384, textures)
    image = mosaic.image.copy()
    for centre in np.random.default_rng(seed).integers(384, size=(5, 2)):
        image[generate_disc(image.shape[:2], centre, 3)] = 2
    assert measure_accuracy(image, mosaic.truth) > 0.9
