"""Generated grey micrographs with a thin or a small class, and their markers."""

from functools import partial

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree
from skimage.draw import disk
from skimage.segmentation import find_boundaries

from experiments.datasets.loading import Case, Sample
from experiments.datasets.markers import simulate_markers
from qtexture._core.arrays import Array

GRAIN_SIZE = 48  # mean side of a grain, in pixels
PARTICLE_SPACING = 32  # mean distance between particles, in pixels
PARTICLE_RADII = (3, 9)


def generate_grain_boundaries(side: int, seed: int) -> Sample:
    """Return Voronoi grains (class 1) with boundaries two pixels wide (class 2)."""
    rng = np.random.default_rng(seed)
    centres = rng.uniform(0, side, (max(side // GRAIN_SIZE, 2) ** 2, 2))
    _, grains = KDTree(centres).query(np.moveaxis(np.indices((side, side)), 0, -1))
    return _render_sample(f"{seed:03}", find_boundaries(grains), rng)


def generate_particles(side: int, seed: int) -> Sample:
    """Return a matrix (class 1) with discs of random radii (class 2), some of which touch."""
    rng = np.random.default_rng(seed)
    is_particle = np.zeros((side, side), bool)
    for centre in rng.uniform(0, side, (max(side // PARTICLE_SPACING, 2) ** 2, 2)):
        is_particle[disk(centre, rng.uniform(*PARTICLE_RADII), shape=is_particle.shape)] = True
    return _render_sample(f"{seed:03}", is_particle, rng)


def generate_particle_cases(count: int, side: int, seed: int) -> list[Case]:
    """Return a data set of `count` images of particles, which differ in exposure."""
    return [
        Case(f"{index:03}", partial(generate_particles, side, index), has_marker_file=True)
        for index in range(seed, seed + count)
    ]


def _render_sample(name: str, is_dark: Array, rng: np.random.Generator) -> Sample:
    mottle = ndimage.gaussian_filter(rng.normal(size=is_dark.shape), 3)
    levels = ndimage.gaussian_filter(np.where(is_dark, 0.35, 0.6), 0.7) + 0.4 * mottle
    grey = rng.uniform(0.85, 1.15) * levels + rng.normal(0, 0.05, is_dark.shape)
    image = np.dstack([grey.clip(0, 1).astype(np.float32)] * 3)
    truth = np.where(is_dark, 2, 1)
    return Sample(name, image, [truth], simulate_markers(truth, rng, has_small_classes=True))
