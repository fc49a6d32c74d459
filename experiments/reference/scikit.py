"""Segmenters built from scikit-image and scikit-learn, with the signatures of qtexture's."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage
from skimage.color import rgb2lab
from skimage.feature import multiscale_basic_features
from skimage.measure import block_reduce, label
from skimage.segmentation import felzenszwalb
from sklearn.cluster import KMeans
from sklearn.ensemble import RandomForestClassifier
from sklearn.preprocessing import scale

from qtexture._core.arrays import Array

BLOCK_SIZE = 4  # pixels: k-means sees smooth features, so it runs on block means
TEXTURE_SIGMA, COLOUR_SIGMA, PROBABILITY_SIGMA = 16, 6, 4  # pixels
MAX_FILTERED_BANDS = 4  # with more bands, each pixel's spectrum is the better feature


def segment_by_texture(
    image: Array, n_classes: int, connected: bool = False, random_state: int = 0
) -> Array:
    """Cluster the smoothed, standardised magnitudes of `multiscale_basic_features`."""
    magnitudes = _compute_block_means(np.abs(_compute_features(image, 0.5, 2)))
    smoothed = ndimage.gaussian_filter(magnitudes, TEXTURE_SIGMA / BLOCK_SIZE, axes=(0, 1))
    features = scale(smoothed.reshape(-1, smoothed.shape[-1]).astype(float)).reshape(smoothed.shape)
    labels = _expand_blocks(_cluster(features, n_classes, random_state), image)
    return label(labels, connectivity=1) if connected else labels


def segment_by_colour(
    image: Array, n_classes: int, connected: bool = False, random_state: int = 0
) -> Array:
    """Cluster the smoothed Lab colours of an RGB image, or the spectra of any other."""
    if image.shape[-1] == 3:
        colours = _compute_block_means(rgb2lab(image))
        smoothed = ndimage.gaussian_filter(colours, COLOUR_SIGMA / BLOCK_SIZE, axes=(0, 1))
        labels = _expand_blocks(_cluster(smoothed, n_classes, random_state), image)
    else:
        labels = _cluster(image, n_classes, random_state)
    return label(labels, connectivity=1) if connected else labels


def segment_by_graph(
    image: Array, n_classes: None = None, connected: bool = True, random_state: int = 0
) -> Array:
    """Run Felzenszwalb and Huttenlocher's method, whose regions are always connected."""
    return felzenszwalb(image, scale=500, sigma=0.8, min_size=1000) + 1


class Forest:
    """ilastik's recipe: a random forest on multiscale features, with smoothed probabilities."""

    def __init__(
        self, features: Sequence[Array], markers: Sequence[Array], random_state: int = 0
    ) -> None:
        self.classifier = RandomForestClassifier(50, n_jobs=-1, random_state=random_state)
        self.classifier.fit(np.concatenate(features), np.concatenate(markers))
        self.classes_ = self.classifier.classes_

    def predict_proba(self, image: Array, features: Array | None = None) -> Array:
        """Return (H, W, K) probabilities. `features` avoids computing the image's again."""
        features = _compute_forest_features(image) if features is None else features
        probabilities = self.classifier.predict_proba(features.reshape(-1, features.shape[-1]))
        sigma = PROBABILITY_SIGMA if image.shape[-1] <= MAX_FILTERED_BANDS else 0
        maps = probabilities.astype(np.float32).reshape(*image.shape[:2], -1)
        return ndimage.gaussian_filter(maps, sigma, axes=(0, 1))

    def predict(self, image: Array, features: Array | None = None) -> Array:
        """Return (H, W) class numbers."""
        return self.classes_[self.predict_proba(image, features).argmax(axis=-1)]


def fit_forest(images: Sequence[Array], markers: Sequence[Array], random_state: int = 0) -> Forest:
    """Fit a forest to the marked pixels of several images."""
    features = [
        _compute_forest_features(image)[each > 0]
        for image, each in zip(images, markers, strict=True)
    ]
    return Forest(features, [each[each > 0] for each in markers], random_state)


def segment_by_forest(image: Array, markers: Array, random_state: int = 0) -> Array:
    """Fit a forest to one image's markers, and label that image."""
    features = _compute_forest_features(image)
    forest = Forest([features[markers > 0]], [markers[markers > 0]], random_state)
    return forest.predict(image, features)


def _compute_forest_features(image: Array) -> Array:
    return image if image.shape[-1] > MAX_FILTERED_BANDS else _compute_features(image, 1, 16)


def _compute_features(image: Array, sigma_min: float, sigma_max: float) -> Array:
    is_grey = (image == image[..., :1]).all()
    return multiscale_basic_features(
        image[..., :1] if is_grey else image,
        sigma_min=sigma_min,
        sigma_max=sigma_max,
        channel_axis=-1,
    )


def _compute_block_means(features: Array) -> Array:
    height, width = (side - side % BLOCK_SIZE for side in features.shape[:2])
    return block_reduce(features[:height, :width], (BLOCK_SIZE, BLOCK_SIZE, 1), np.mean)


def _expand_blocks(labels: Array, image: Array) -> Array:
    rows, columns = (np.arange(side) // BLOCK_SIZE for side in image.shape[:2])
    return labels.take(rows, axis=0, mode="clip").take(columns, axis=1, mode="clip")


def _cluster(features: Array, n_classes: int, random_state: int) -> Array:
    model = KMeans(n_classes, random_state=random_state)
    return (
        model.fit_predict(features.reshape(-1, features.shape[-1])).reshape(features.shape[:2]) + 1
    )
