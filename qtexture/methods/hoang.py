"""Gabor energies on the Gaussian colour model.

Hoang, Geusebroek and Smeulders, "Color texture measurement and segmentation", 2005.
"""

import math
from typing import Any

import numpy as np
from scipy import fft

from .._core.arrays import Array
from .._core.validation import check_integer, check_maximum, check_positive
from ..stages import resizing
from ..stages.kmeans import assign_clusters, kmeans
from ..stages.merging import merge_clusters
from ..stages.smoothing import gaussian_blur
from ..stages.working_image import MAX_CLUSTERS, reduce_image, reduce_mask, select_valid

# Intensity, blue against yellow, and red against green.
COLOUR_MODEL = np.array([[0.06, 0.63, 0.27], [0.30, 0.04, -0.35], [0.34, -0.60, 0.17]], np.float32)
# Each filter's sigma in pixels, and its frequency in cycles per pixel.
SCALES = ((4.0, 0.05), (3.5, 0.08), (2.95, 0.14), (2.35, 0.22), (1.75, 0.33))
ORIENTATIONS = np.radians([0, 45, 90, 135])
STRIDE = 4  # energies are smooth, so they are measured at every fourth pixel
MARGIN = 12  # 3 times the largest sigma, so that the Fourier transform does not wrap around
ENERGY_FLOOR = 1e-4  # keeps the logarithm finite where the image is flat
MIN_STANDARD_DEVIATION = 0.01  # log energies that vary less than this vary only by rounding
MAX_SIGMA = 1000
SAMPLE_COUNT = 4096
RESTART_COUNT = 3


def segment(
    image: Array,
    valid_mask: Array | None,
    n_classes: int | None,
    rng: np.random.Generator,
    *,
    sigma: float = 16,
    n_components: int = 8,
    n_clusters: int = 15,
    threshold: float = 12,
    resize: bool = True,
) -> Array:
    """Cluster the first `n_components` principal components of log energies, smoothed by `sigma`.

    With `n_classes`, k-means finds that many. Without it, k-means finds `n_clusters`, which merge
    while Shi and Funt's Eq. 10 is below `threshold`.
    """
    filter_count = len(COLOUR_MODEL) * len(SCALES) * len(ORIENTATIONS)
    check_maximum("sigma", check_positive("sigma", sigma, allow_zero=True), MAX_SIGMA)
    check_maximum("n_components", check_integer("n_components", n_components), filter_count)
    check_maximum("n_clusters", check_integer("n_clusters", n_clusters), MAX_CLUSTERS)
    check_maximum("n_classes", n_classes or 1, MAX_CLUSTERS)
    check_positive("threshold", threshold, allow_zero=True)
    reduced, valid_mask = reduce_image(image, valid_mask, resize, 2 * MARGIN + 1)

    energies = compute_gabor_energies(reduced @ COLOUR_MODEL.T)
    smoothed = gaussian_blur(np.log(energies + ENERGY_FLOOR), sigma / STRIDE)
    valid_sites = reduce_mask(valid_mask, smoothed.shape)
    components = compute_principal_components(smoothed, valid_sites, n_components)

    points = select_valid(components, valid_sites)
    sample = rng.choice(points, min(SAMPLE_COUNT, len(points)), replace=False)
    centroids = kmeans(sample, n_classes or n_clusters, rng, RESTART_COUNT)
    features = resizing.resize(components, reduced.shape)
    labels = assign_clusters(features, centroids)
    if n_classes is None:
        labels = merge_clusters(features, labels, valid_mask, threshold, None).labels
    return resizing.resize_labels(labels, image.shape)


def compute_gabor_energies(channels: Array) -> Array:
    """Return the response magnitudes at the centre of each 4×4 square of (H, W, C) `channels`.

    The last axis of the result is ordered by channel, scale and orientation.
    """
    grid_shape = [math.ceil(side / STRIDE) for side in channels.shape[:2]]
    margin = MARGIN // STRIDE
    rows, columns = (fft.next_fast_len(count + 2 * margin) for count in grid_shape)
    before = MARGIN - STRIDE // 2
    padding = [
        (before, STRIDE * count - side - before)
        for count, side in zip((rows, columns), channels.shape[:2], strict=True)
    ]
    spectrum = fft.fft2(np.pad(np.moveaxis(channels, -1, 0), [(0, 0), *padding], "symmetric"))
    spectrum = spectrum.reshape(-1, STRIDE, rows, STRIDE, columns)
    energies = []
    for sigma, frequency in SCALES:
        for angle in ORIENTATIONS:
            vertical = _compute_gabor_spectrum(STRIDE * rows, sigma, frequency * np.sin(angle))
            horizontal = _compute_gabor_spectrum(STRIDE * columns, sigma, frequency * np.cos(angle))
            # Summing a spectrum's aliases subsamples its image exactly.
            folded: Any = sum(spectrum[:, k] * vertical[k, :, None, None] for k in range(STRIDE))
            folded = sum(folded[:, :, k] * horizontal[k] for k in range(STRIDE))
            response = fft.ifft2(folded)[:, margin:, margin:]
            energies.append(np.abs(response[:, : grid_shape[0], : grid_shape[1]]))
    return np.ascontiguousarray(np.transpose(energies, (2, 3, 1, 0))).reshape(*grid_shape, -1)


def compute_principal_components(features: Array, valid_mask: Array | None, count: int) -> Array:
    """Project (H, W, D) `features` on the `count` leading principal axes of the valid pixels."""
    points = select_valid(features, valid_mask)
    mean = points.mean(axis=0, dtype=float).astype(np.float32)
    centred = points - mean
    variances, directions = np.linalg.eigh(centred.T @ centred / len(points))
    directions[:, variances < MIN_STANDARD_DEVIATION**2] = 0
    return (features - mean) @ directions[:, -count:]


def _compute_gabor_spectrum(length: int, sigma: float, frequency: float) -> Array:
    """Return one axis of a filter's spectrum, a Gaussian at `frequency`, split into its aliases."""
    distance = (fft.fftfreq(length) - frequency + 0.5) % 1 - 0.5
    response = np.exp(-2 * (np.pi * sigma * distance) ** 2) / STRIDE
    response[response < 1e-9] = 0  # denormal numbers are slow
    return response.astype(np.float32).reshape(STRIDE, -1)
