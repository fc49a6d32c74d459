"""Segmenters built from scikit-image and scikit-learn, with the signatures of qtexture's."""

import numpy as np
from scipy import ndimage
from skimage.color import rgb2lab
from skimage.feature import multiscale_basic_features
from skimage.measure import block_reduce, label
from skimage.segmentation import felzenszwalb
from sklearn.cluster import KMeans
from sklearn.preprocessing import scale

from experiments.reference.pixel_classifiers import drop_equal_channels
from qtexture._core.arrays import Array

POOL_SIZE = 4  # pixels: k-means sees smooth features, so it runs on the means of such squares
TEXTURE_SIGMA, COLOUR_SIGMA = 16, 6  # pixels


def segment_by_texture(
    image: Array, n_classes: int, connected: bool = False, random_state: int = 0
) -> Array:
    """Cluster the smoothed, standardised magnitudes of `multiscale_basic_features`."""
    channels = drop_equal_channels(image)
    responses = multiscale_basic_features(channels, sigma_min=0.5, sigma_max=2, channel_axis=-1)
    magnitudes = _downsample(np.abs(responses))
    smoothed = ndimage.gaussian_filter(magnitudes, TEXTURE_SIGMA / POOL_SIZE, axes=(0, 1))
    features = scale(smoothed.reshape(-1, smoothed.shape[-1]).astype(float)).reshape(smoothed.shape)
    labels = _upsample(_cluster(features, n_classes, random_state), image)
    return label(labels, connectivity=1) if connected else labels


def segment_by_colour(
    image: Array, n_classes: int, connected: bool = False, random_state: int = 0
) -> Array:
    """Cluster the smoothed Lab colours of an RGB image, or the spectra of any other."""
    if image.shape[-1] == 3:
        colours = _downsample(rgb2lab(image))
        smoothed = ndimage.gaussian_filter(colours, COLOUR_SIGMA / POOL_SIZE, axes=(0, 1))
        labels = _upsample(_cluster(smoothed, n_classes, random_state), image)
    else:
        labels = _cluster(image, n_classes, random_state)
    return label(labels, connectivity=1) if connected else labels


def segment_by_graph(
    image: Array, n_classes: None = None, connected: bool = True, random_state: int = 0
) -> Array:
    """Run Felzenszwalb and Huttenlocher's method, whose regions are always connected."""
    return felzenszwalb(image, scale=500, sigma=0.8, min_size=1000) + 1


def _downsample(features: Array) -> Array:
    height, width = (side - side % POOL_SIZE for side in features.shape[:2])
    return block_reduce(features[:height, :width], (POOL_SIZE, POOL_SIZE, 1), np.mean)


def _upsample(labels: Array, image: Array) -> Array:
    rows, columns = (np.arange(side) // POOL_SIZE for side in image.shape[:2])
    return labels.take(rows, axis=0, mode="clip").take(columns, axis=1, mode="clip")


def _cluster(features: Array, n_classes: int, random_state: int) -> Array:
    points = features.reshape(-1, features.shape[-1])
    labels = KMeans(n_classes, random_state=random_state).fit_predict(points)
    return labels.reshape(features.shape[:2]) + 1
