"""Seeded texture mosaics with their ground truth."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from experiments.datasets import textures as patterns
from experiments.datasets.textures import Shape
from qtexture._core.arrays import Array

# The labels of the Hoang mosaic. The first four also number the tiles of a granite mosaic.
TOP_LEFT, TOP_RIGHT, BOTTOM_LEFT, BOTTOM_RIGHT, CENTRE = 1, 2, 3, 4, 5
SHADOW = 6  # in `label_shadow` only

# Brown and blue have the same intensity, because the upper quadrants match in grey.
BROWN, BLUE = (0.58, 0.40, 0.25), (0.25, 0.38, 0.60)
PALE_GREEN, GREY = (0.58, 0.72, 0.54), (0.54, 0.52, 0.53)

# Feldspar, quartz and mica of four granites, and their fractions.
MINERALS = {
    "pink": [(0.80, 0.52, 0.44), (0.74, 0.72, 0.70), (0.16, 0.15, 0.16)],
    "green": [(0.36, 0.50, 0.38), (0.66, 0.70, 0.64), (0.12, 0.15, 0.13)],
    "yellow": [(0.80, 0.68, 0.42), (0.76, 0.74, 0.68), (0.24, 0.18, 0.14)],
    "blue": [(0.40, 0.48, 0.64), (0.70, 0.72, 0.76), (0.12, 0.13, 0.18)],
}
MINERAL_FRACTIONS = (0.5, 0.3, 0.2)
GRANITE_KINDS = ("colour", "coarseness", "both")


@dataclass(frozen=True)
class Mosaic:
    """A float32 RGB image from 0 to 1, its labels from 1, and the mask of its shadow, if any."""

    image: Array
    truth: Array
    shadow: Array | None = None


def generate_hoang_mosaic(
    seed: int = 0, offset: float = 0, size: int = 192, shadow: bool = True
) -> Mosaic:
    """The five-region image that the caption of Shi and Funt's Fig. 3 describes.

    One ribbed pattern fills three quadrants: brown at the top left, brown and rotated by 90° below
    it, and blue and rotated by 45° at the top right. The left quadrants have exactly the same mean
    colour, until `offset` is added to every channel of the lower one. A soft shadow takes 40% of
    the light from part of the pale green quadrant, and belongs to that region in the truth.
    The textures' periods are proportional to `size`.
    """
    rng = np.random.default_rng(seed)
    shape, period = (size, size), size / 32
    y, x = (np.indices(shape) + 0.5) / size
    truth = _generate_quadrants(size)
    truth[np.hypot(y - 0.5, x - 0.5) < 0.2] = CENTRE
    regions = {
        TOP_LEFT: (BROWN, patterns.generate_stripes, 0),
        TOP_RIGHT: (BLUE, patterns.generate_stripes, 45),
        BOTTOM_LEFT: (BROWN, patterns.generate_stripes, 90),
        BOTTOM_RIGHT: (PALE_GREEN, patterns.generate_cells, 0),
        CENTRE: (GREY, patterns.generate_clouds, 0),
    }
    image = np.empty((*shape, 3))
    for label, (colour, pattern, degrees) in regions.items():
        inside = truth == label
        grey = pattern(shape, period, np.radians(degrees), rng)
        pattern_values = patterns.standardize(grey[inside])
        noise = rng.normal(0, 0.015, (len(pattern_values), 3))
        variation = 0.15 * pattern_values[:, None] * colour + noise
        image[inside] = colour + variation - variation.mean(axis=0)
    image[truth == BOTTOM_LEFT] += offset
    # An ellipse at the corner, with a penumbra of about a twentieth of the side.
    ellipse_radius = np.hypot((y - 1) / 0.26, (x - 0.95) / 0.3)
    shadow_depth = np.where(shadow & (truth == BOTTOM_RIGHT), expit(25 * (1 - ellipse_radius)), 0)
    image *= 1 - 0.4 * shadow_depth[..., None]
    return Mosaic(np.clip(image, 0, 1).astype(np.float32), truth, shadow_depth > 0.5)


def label_shadow(mosaic: Mosaic) -> Array:
    """Return the Hoang mosaic's ground truth, with the shadow as a sixth class."""
    assert mosaic.shadow is not None
    return np.where(mosaic.shadow, SHADOW, mosaic.truth)


def generate_granite_mosaic(alike: str, seed: int = 0, tile: int = 128) -> Mosaic:
    """Four speckled tiles, after Schettini and Pessina, that are alike in one of three ways.

    - "colour": one granite, with grains of 1, 2, 4 and 8 pixels.
    - "coarseness": four granites, all with grains of 4 pixels.
    - "both": grains of 3 to 6 pixels, and colours a quarter as far apart as the four granites'.

    Every grain is under half of that method's 21-pixel window, which must hold several.
    """
    if alike not in GRANITE_KINDS:
        raise ValueError(f"alike must be one of {GRANITE_KINDS}, not {alike!r}")
    spread, grains = {
        "colour": (0, (1, 2, 4, 8)),
        "coarseness": (1, (4, 4, 4, 4)),
        "both": (0.25, (3, 4, 5, 6)),
    }[alike]
    rng = np.random.default_rng(seed)
    pink, fractions = np.array(MINERALS["pink"]), np.array(MINERAL_FRACTIONS)
    tiles = [
        patterns.generate_granite(
            (tile, tile), grain, pink + spread * (minerals - pink), fractions, rng
        )
        for grain, minerals in zip(grains, np.array(list(MINERALS.values())), strict=True)
    ]
    image = np.vstack([np.hstack(tiles[:2]), np.hstack(tiles[2:])])
    return Mosaic(image, _generate_quadrants(2 * tile))


def generate_textures(
    count: int, seed: int = 0, size: int | Shape = 512, scale: float = 1, equal_means: bool = False
) -> list[Array]:
    """Return procedural textures. No family repeats until every family has been used.

    With `equal_means` they share one mean colour, so that only their patterns differ.
    """
    rng = np.random.default_rng(seed)
    families = np.resize(rng.permutation(list(patterns.FAMILIES)), count)
    colour = patterns.draw_colour(rng) if equal_means else None
    return [
        patterns.generate_texture(_to_shape(size), rng, family, scale, colour)
        for family in families
    ]


def generate_random_mosaic(
    n_classes: int,
    seed: int = 0,
    size: int | Shape = 512,
    textures: Sequence[Array] | None = None,
    n_regions: int | None = None,
) -> Mosaic:
    """Regions with wavy borders, filled with `n_classes` textures.

    `textures` are float RGB arrays, and new procedural ones by default. From a longer list,
    `n_classes` are drawn at random. From a list of exactly `n_classes`, label k is always texture
    k - 1, so mosaics of different seeds share their classes. With `n_regions` above `n_classes`,
    a class has several connected components.
    """
    rng = np.random.default_rng(seed)
    shape = _to_shape(size)
    if textures is None:
        textures = generate_textures(n_classes, int(rng.integers(2**32)), shape)
    if len(textures) < n_classes:
        raise ValueError(f"n_classes is {n_classes}, but there are only {len(textures)} textures")
    texture_indices = np.sort(rng.choice(len(textures), n_classes, replace=False))
    truth = generate_regions(shape, max(n_regions or 0, n_classes), rng) % n_classes + 1
    image = np.empty((*shape, 3), np.float32)
    for label, index in enumerate(texture_indices, start=1):
        inside = truth == label
        image[inside] = _crop_at_random(textures[index], shape, rng)[inside]
    return Mosaic(image, truth)


def generate_regions(shape: Shape, count: int, rng: np.random.Generator) -> Array:
    """Return warped Voronoi regions numbered from 0, with best-candidate sampling of the sites."""
    sites = rng.uniform(0, shape, (1, 2))
    while len(sites) < count:
        candidates = rng.uniform(0, shape, (8, 2))
        clearance = np.linalg.norm(candidates[:, None] - sites, axis=-1).min(axis=1)
        sites = np.vstack([sites, candidates[clearance.argmax()]])
    width = np.sqrt(shape[0] * shape[1] / count)
    y, x = (
        axis + 0.04 * width * patterns.generate_smooth_noise(shape, width / 6, width / 6, 0, rng)
        for axis in np.indices(shape)
    )
    distances = [(y - row) ** 2 + (x - column) ** 2 for row, column in sites]
    return np.argmin(distances, axis=0).astype(np.int32)


def _crop_at_random(texture: Array, shape: Shape, rng: np.random.Generator) -> Array:
    """Return a crop of `texture`, which is mirrored at its edges if smaller than `shape`."""
    padding = np.maximum(np.subtract(shape, texture.shape[:2]), 0)
    texture = np.pad(texture, [(0, padding[0]), (0, padding[1]), (0, 0)], mode="symmetric")
    top, left = rng.integers(np.subtract(texture.shape[:2], shape) + 1)
    return texture[top : top + shape[0], left : left + shape[1]]


def _generate_quadrants(size: int) -> Array:
    quadrants = np.array([[TOP_LEFT, TOP_RIGHT], [BOTTOM_LEFT, BOTTOM_RIGHT]], np.int32)
    rows, columns = 2 * np.indices((size, size)) // size
    return quadrants[rows, columns]


def _to_shape(size: int | Shape) -> Shape:
    return size if isinstance(size, tuple) else (size, size)
