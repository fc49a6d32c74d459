"""Seeded procedural colour textures.

A pattern takes a shape, a period in pixels, an angle in radians and a generator, and returns a grey
map. `generate_texture` draws those settings and colours the result.
"""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from scipy import fft
from scipy.spatial import KDTree
from skimage.color import hsv2rgb

from qtexture._core.arrays import Array

type Shape = tuple[int, int]


def generate_smooth_noise(
    shape: Shape, along: float, across: float, angle: float, rng: Generator
) -> Array:
    """Return unit-variance noise, blurred with sigma `along` at `angle` and `across` it."""
    fy, fx = fft.fftfreq(shape[0])[:, None], fft.rfftfreq(shape[1])
    u, v = _rotate_coordinates(fy, fx, angle)
    response = np.exp(-2 * np.pi**2 * ((along * u) ** 2 + (across * v) ** 2)).astype(np.float32)
    white = rng.standard_normal(shape, dtype=np.float32)
    return standardize(fft.irfft2(fft.rfft2(white) * response, shape))


def standardize(values: Array) -> Array:
    """Shift and scale to zero mean and unit variance."""
    return (values - values.mean()) / values.std()


def generate_stripes(shape: Shape, period: float, angle: float, rng: Generator) -> Array:
    """Slightly wavy ribs."""
    return np.sin(2 * np.pi * _generate_lattice(shape, period, angle, rng)[1])


def generate_weave(shape: Shape, period: float, angle: float, rng: Generator) -> Array:
    """Threads that pass over and under each other."""
    u, v = _generate_lattice(shape, period, angle, rng)
    over = (np.floor(u) + np.floor(v)) % 2 == 0
    return np.abs(np.sin(np.pi * np.where(over, u, v))) + 0.3 * over


def generate_bricks(shape: Shape, period: float, angle: float, rng: Generator) -> Array:
    """Staggered courses with mortar between them."""
    u, v = _generate_lattice(shape, period, angle, rng)
    mortar = np.minimum(np.abs(v % 1 - 0.5), 2 * np.abs((u + np.round(v)) / 2 % 1 - 0.5))
    return np.minimum(mortar, 0.25)


def generate_dots(shape: Shape, period: float, angle: float, rng: Generator) -> Array:
    """A lattice of round spots."""
    u, v = _generate_lattice(shape, period, angle, rng)
    return np.tanh(12 * (0.3 - np.hypot(u % 1 - 0.5, v % 1 - 0.5)))


def generate_fibres(shape: Shape, period: float, angle: float, rng: Generator) -> Array:
    """Long streaks, as in wood or straw."""
    return generate_smooth_noise(shape, 0.8 * period, 0.1 * period, angle, rng)


def generate_clouds(shape: Shape, period: float, angle: float, rng: Generator) -> Array:
    """Three octaves of noise without a direction."""
    sigmas = period * np.array([0.06, 0.12, 0.25])
    return np.sum(
        [generate_smooth_noise(shape, sigma, sigma, angle, rng) for sigma in sigmas], axis=0
    )


def generate_blotches(shape: Shape, period: float, angle: float, rng: Generator) -> Array:
    """Sharp-edged spots of irregular shape."""
    return np.tanh(4 * (generate_smooth_noise(shape, 0.2 * period, 0.2 * period, angle, rng) - 0.5))


def generate_cells(shape: Shape, period: float, angle: float, rng: Generator) -> Array:
    """Rounded cells with dark cracks between them."""
    distances, _ = _find_nearest_sites(shape, period, rng, count=2)
    return np.tanh(4 * (distances[..., 1] - distances[..., 0]) / period)


FAMILIES: dict[str, Callable[[Shape, float, float, Generator], Array]] = {
    "stripes": generate_stripes,
    "weave": generate_weave,
    "bricks": generate_bricks,
    "dots": generate_dots,
    "fibres": generate_fibres,
    "clouds": generate_clouds,
    "blotches": generate_blotches,
    "cells": generate_cells,
}


def draw_colour(rng: Generator) -> Array:
    """Return a random RGB colour of moderate saturation and brightness."""
    return hsv2rgb(rng.uniform([0, 0.1, 0.4], [1, 0.6, 0.75]))


def generate_texture(
    shape: Shape,
    rng: Generator,
    family: str | None = None,
    scale: float = 1,
    colour: Array | None = None,
) -> Array:
    """Return an RGB texture of random direction, with a period of 5 to 14 times `scale` pixels.

    `colour` is its mean, and is random by default.
    """
    pattern = FAMILIES[family or str(rng.choice(list(FAMILIES)))]
    period, angle = scale * rng.uniform(5, 14), rng.uniform(0, np.pi)
    colour = draw_colour(rng) if colour is None else colour
    amplitude = colour * rng.uniform(0.12, 0.3) + rng.normal(0, 0.02, 3)
    image = colour + standardize(pattern(shape, period, angle, rng))[..., None] * amplitude
    # Uneven light and sensor noise, without which a texture is unrealistically easy.
    image *= 1 + 0.03 * generate_smooth_noise(shape, 20 * scale, 20 * scale, 0, rng)[..., None]
    image += rng.normal(0, 0.015, image.shape)
    return np.clip(image, 0, 1).astype(np.float32)


def generate_granite(
    shape: Shape, grain: float, minerals: Array, fractions: Array, rng: Generator
) -> Array:
    """Return crystals about `grain` pixels wide, of the (M, 3) `minerals` in `fractions`."""
    _, crystal = _find_nearest_sites(shape, grain, rng, count=1)
    count = crystal.max() + 1
    mineral_indices = rng.choice(len(minerals), count, p=fractions)
    colours = minerals[mineral_indices] * rng.normal(1, 0.08, (count, 1))
    return np.clip(colours[crystal] + rng.normal(0, 0.01, (*shape, 3)), 0, 1).astype(np.float32)


def _rotate_coordinates(y: Array, x: Array, angle: float) -> tuple[Array, Array]:
    return x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)


def _generate_lattice(
    shape: Shape, period: float, angle: float, rng: Generator
) -> tuple[Array, Array]:
    """Return rotated and slightly warped coordinates, in units of `period`."""
    u, v = _rotate_coordinates(
        np.arange(shape[0])[:, None] / period, np.arange(shape[1]) / period, angle
    )
    warp_u, warp_v = (0.1 * generate_smooth_noise(shape, period, period, 0, rng) for _ in range(2))
    return u + warp_u, v + warp_v


def _find_nearest_sites(
    shape: Shape, spacing: float, rng: Generator, count: int
) -> tuple[Array, Array]:
    """Return each pixel's distances to its `count` nearest random sites, and their indices."""
    sites = rng.uniform(0, shape, (max(2, round(shape[0] * shape[1] / spacing**2)), 2))
    return KDTree(sites).query(np.moveaxis(np.indices(shape), 0, -1), k=count)
