"""Plain images, with no options: flat regions, chessboards, particles and text."""

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

import qtexture as qt
from qtexture.metrics import compute_ari
from tests.methods.multiscale.images import generate_disc, generate_noise

MIN_ARI = 0.9
NO_NOISE = 1e6  # as a ratio of contrast to noise


def add_noise(values, deviation, rng):
    return (values + deviation * rng.normal(size=values.shape)).round().clip(0, 255).astype("u1")


def generate_flat_regions(seed):
    """Return 3 to 24 bands or Voronoi regions, in grey or in colour, and their labels."""
    rng = np.random.default_rng(seed)
    count, size = 3 + 3 * (seed % 8), rng.choice([128, 200, 256, 420, 700])
    y, x = np.indices((size, size))
    if seed % 3 == 0 and size >= 10 * count:
        truth = x * count // size
    else:
        rows, columns = size * rng.random((2, count))
        truth = np.hypot(y[..., None] - rows, x[..., None] - columns).argmin(2)
    if seed % 5 == 1:
        step = rng.uniform(20, 70)
        levels = 50 + step * rng.permutation(list(np.ndindex(3, 3, 3)))
    else:
        step = 220 / (count - 1) * rng.uniform(0.5, 1)
        levels = 18 + step * rng.permutation(count)
    return add_noise(levels[truth], step / rng.choice([5, 5, 8, 20, NO_NOISE]), rng), truth


def generate_chessboard(seed):
    rng = np.random.default_rng(seed)
    square, size = [12, 13, 16, 27, 40, 64][seed % 6], rng.choice([128, 256, 420, 1100])
    truth = ((np.indices((size, size)) + rng.integers(square)) // square).sum(0) % 2
    contrast = rng.uniform(30, 150)
    return add_noise(50 + contrast * truth, contrast / rng.choice([5, 8, NO_NOISE]), rng), truth


def generate_sparse_particles(seed):
    """Return dark or bright discs that cover 0.2% to 4% of the image, and their mask."""
    rng = np.random.default_rng(seed)
    size, radius = [128, 256, 512, 1024, 1536][seed % 5], rng.choice([2.5, 4, 6, 10])
    count = max(int(rng.choice([0.002, 0.01, 0.04]) * size**2 / (np.pi * radius**2)), 2)
    truth, distances = np.zeros((size, size), bool), np.hypot(*np.indices((23, 23)) - 11)
    for top, left in rng.integers(0, size - 23, (count, 2)):
        truth[top : top + 23, left : left + 23] |= distances < radius * rng.uniform(0.8, 1.1)
    contrast = rng.uniform(60, 120) * rng.choice([-1, 1])
    deviation = abs(contrast) / rng.choice([6, 10, 25, NO_NOISE])
    return add_noise(128 + contrast * truth, deviation, rng), truth


def generate_text(seed):
    """Return a page, perhaps antialiased, tinted and unevenly lit, and the mask of its ink."""
    rng = np.random.default_rng(seed)
    size, font_size = int(rng.choice([256, 512, 900])), int(rng.choice([14, 18, 24, 40]))
    page, margin = Image.new("L", (size, size)), int(rng.choice([4, size // 8]))
    draw, font = ImageDraw.Draw(page), ImageFont.load_default(font_size)
    draw.fontmode = "1" if seed % 2 else "L"
    for top in range(margin, size - margin - font_size, round(1.4 * font_size)):
        letters = rng.choice(list("abcdefghijklmnopqrstuvwxyz     "), 2 * size // font_size)
        draw.text((margin, top), "".join(letters), 255, font)
    coverage = np.asarray(page) / 255
    values = 230 - 190 * coverage
    if seed % 5 == 0:
        values *= np.linspace(1, 0.85, size)
    if seed % 3 == 0:
        values = values[..., None] * [1, 0.97, 0.9]
    return add_noise(values, rng.choice([0, 3, 8, 15]), rng), coverage > 0.5


@pytest.mark.parametrize("seed", range(16))
@pytest.mark.parametrize(
    "generate",
    [generate_flat_regions, generate_chessboard, generate_sparse_particles, generate_text],
)
def test_a_plain_image_is_segmented_without_options(generate, seed):
    image, truth = generate(seed)
    assert compute_ari(qt.segment(image), truth) > MIN_ARI


@pytest.mark.parametrize("generate", [generate_chessboard, generate_sparse_particles])
@pytest.mark.parametrize("seed", range(3))
def test_a_plain_image_is_segmented_with_two_classes_given(generate, seed):
    image, truth = generate(seed)
    assert compute_ari(qt.segment(image, n_classes=2), truth) > MIN_ARI


@pytest.mark.parametrize("n_classes", [2, 4, 9])
def test_flat_regions_give_the_requested_class_count(n_classes):
    image, _ = generate_flat_regions(1)
    assert len(np.unique(qt.segment(image, n_classes=n_classes))) == n_classes


@pytest.mark.parametrize("density, contrast", [(1e-4, 12), (8e-4, 7)])
def test_particles_on_a_grainy_background_are_found(density, contrast):
    rng = np.random.default_rng(0)
    truth = ndimage.distance_transform_edt(rng.random((512, 512)) > density) < 4
    grain = ndimage.gaussian_filter(rng.normal(size=truth.shape), 1)
    assert compute_ari(qt.segment(grain / grain.std() + contrast * truth), truth) > MIN_ARI


@pytest.mark.parametrize("side, radius", [(200, 2), (384, 3), (256, 5)])
def test_sparse_particles_on_a_grainy_matrix(side, radius):
    rng = np.random.default_rng(side)
    centres = rng.integers(side, size=(round(0.002 * side**2 / radius**2), 2))
    truth = np.any([generate_disc((side, side), centre, radius + 0.1) for centre in centres], 0)
    image = np.where(truth, 60, 170) + 8 * generate_noise((side, side), 1.5, side)
    assert compute_ari(qt.segment(image), truth) > 0.9
