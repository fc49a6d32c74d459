"""Generated images that several test modules share. Cached results must not be modified."""

import functools

import numpy as np
from scipy import ndimage

import qtexture as qt
from experiments.datasets import mosaics
from qtexture.metrics import compute_co

generate_mosaic = functools.cache(mosaics.generate_random_mosaic)
generate_textures = functools.cache(mosaics.generate_textures)


def measure_accuracy(image, truth, **options):
    return compute_co(qt.segment(image, **options), truth)


def compute_iou(first, second):
    return (first & second).sum() / (first | second).sum()


def generate_noise(shape, sigma, seed=0):
    """Return Gaussian noise of unit variance, smoothed over `sigma` pixels."""
    values = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), sigma)
    return values / values.std()


def generate_disc(shape, centre, radius):
    y, x = np.indices(shape)
    return np.hypot(y - centre[0], x - centre[1]) < radius


def generate_particles():
    """Return an image of 49 dark particles in a grainy matrix, their mask and their centres."""
    rng, shape = np.random.default_rng(0), (320, 320)
    centres = np.argwhere(np.ones((7, 7))) * 44 + 28 + rng.integers(-10, 11, (49, 2))
    mask = np.any([generate_disc(shape, centre, rng.uniform(6, 12)) for centre in centres], 0)
    matrix, particles = generate_noise(shape, 1.5), generate_noise(shape, 0.7, 1)
    return np.where(mask, 0.35 + 0.06 * particles, 0.6 + 0.06 * matrix), mask, centres


def generate_uniform(*shape, seed=0):
    return np.random.default_rng(seed).random(shape, np.float32)


def generate_labels(height, width, label_count):
    """Return an int32 label map of irregular components, a few pixels wide."""
    scores = generate_noise((height, width, label_count), (2, 2, 0))
    return scores.argmax(2).astype(np.int32)
