import itertools

import numpy as np
from scipy import ndimage

from qtexture.methods import hoang


def test_gabor_energies_match_spatial_convolution():
    channels = np.random.default_rng(0).random((39, 47, 2), np.float32)
    energies = hoang.compute_gabor_energies(channels)
    y, x = np.mgrid[-16:17, -16:17]
    filters = itertools.product(range(2), hoang.SCALES, hoang.ORIENTATIONS)
    for index, (channel, (sigma, frequency), angle) in enumerate(filters):
        envelope = np.exp(-(x**2 + y**2) / (2 * sigma**2)) / (2 * np.pi * sigma**2)
        wave = np.exp(2j * np.pi * frequency * (x * np.cos(angle) + y * np.sin(angle)))
        expected = np.abs(ndimage.convolve(channels[..., channel], envelope * wave))
        np.testing.assert_allclose(energies[..., index], expected[2::4, 2::4], atol=1e-3)
