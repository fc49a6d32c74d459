"""The peers with markers: classifiers of each pixel's filter responses, as in ilastik."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import cv2
import numpy as np
from lightgbm import LGBMClassifier
from scipy import ndimage
from skimage.feature import multiscale_basic_features
from sklearn.ensemble import RandomForestClassifier

from qtexture._core.arrays import Array

BLURS = (0, 1, 4)  # candidate sigmas, in pixels, of the Gaussian that smooths the probabilities
DERIVATIVE_SIGMAS = (0.7, 1.6, 3.5, 10)
MAX_FILTERED_BANDS = 4  # with more bands, each pixel's spectrum is the better feature
MAX_CACHE_BYTES = 1.5e9


class Peer:
    """A feature function and a scikit-learn classifier. It caches recent images' features."""

    def __init__(
        self, compute_features: Callable[[Array], Array], create_classifier: Callable[[], Any]
    ) -> None:
        self._compute_features = compute_features
        self._create_classifier = create_classifier
        # By `id(image)`. An entry holds its image, so that the ID is not reused.
        self._cache: dict[int, tuple[Array, Array]] = {}

    def get_features(self, image: Array) -> Array:
        """Return the (H, W, F) features of an (H, W, C) image."""
        if image.shape[-1] > MAX_FILTERED_BANDS:
            return image
        if id(image) not in self._cache:
            if sum(features.nbytes for _, features in self._cache.values()) > MAX_CACHE_BYTES:
                self._cache.clear()
            self._cache[id(image)] = image, self._compute_features(drop_equal_channels(image))
        return self._cache[id(image)][1]

    def fit(self, images: Sequence[Array], markers: Sequence[Array], blur: float = 0) -> PeerModel:
        """Fit a classifier to the marked pixels of `images`."""
        pairs = zip(images, markers, strict=True)
        features = np.concatenate([self.get_features(image)[each > 0] for image, each in pairs])
        targets = np.concatenate([each[each > 0] for each in markers])
        return PeerModel(self, self._create_classifier().fit(features, targets), blur)


class PeerModel:
    """A fitted peer, with the prediction methods of `qt.Model`. `blur` may be changed."""

    def __init__(self, peer: Peer, classifier: Any, blur: float) -> None:
        self.peer = peer
        self.classifier = classifier
        self.classes_ = classifier.classes_
        self.blur = blur
        self._last_image: Array | None = None
        self._last_probabilities = np.empty(0, np.float32)

    def predict_proba(self, image: Array) -> Array:
        """Return (H, W, K) smoothed probabilities. The last image is not classified again."""
        if image is not self._last_image:
            features = self.peer.get_features(image)
            rows = self.classifier.predict_proba(features.reshape(-1, features.shape[-1]))
            self._last_probabilities = rows.astype(np.float32).reshape(*image.shape[:2], -1)
            self._last_image = image
        return ndimage.gaussian_filter(self._last_probabilities, self.blur, axes=(0, 1))

    def predict(self, image: Array) -> Array:
        """Return (H, W) class numbers."""
        return self.classes_[self.predict_proba(image).argmax(axis=-1)]


def create_forest(random_state: int = 0, sigma_min: float = 0.5) -> Peer:
    """Create a random forest of 50 trees on scikit-image's multiscale features."""
    return Peer(
        partial(multiscale_basic_features, sigma_min=sigma_min, sigma_max=16, channel_axis=-1),
        partial(RandomForestClassifier, 50, n_jobs=-1, random_state=random_state),
    )


def create_boosted_trees(random_state: int = 0) -> Peer:
    """Create LightGBM's classifier, with 20 rounds of 15 leaves, on OpenCV's derivatives."""
    create_classifier = partial(
        LGBMClassifier,
        n_estimators=20,
        num_leaves=15,
        learning_rate=0.3,
        reg_lambda=1,  # bounds the values of nearly pure leaves
        # A few strokes are often separable by one feature. These two make the trees use others.
        colsample_bytree=0.3,
        extra_trees=True,
        n_jobs=cv2.getNumThreads(),
        random_state=random_state,
        verbose=-1,
    )
    return Peer(compute_derivatives, create_classifier)


def compute_derivatives(image: Array) -> Array:
    """Return five features for each channel and sigma of `DERIVATIVE_SIGMAS`.

    They are the Gaussian, its gradient magnitude, that magnitude smoothed by twice the sigma, and
    the two eigenvalues of the Hessian.
    """
    features = []
    for sigma in DERIVATIVE_SIGMAS:
        smoothed = cv2.GaussianBlur(image, (0, 0), sigma)
        dx, dy, dxx, dyy = (
            cv2.Sobel(smoothed, -1, *order, ksize=1) for order in ((1, 0), (0, 1), (2, 0), (0, 2))
        )
        dxy = cv2.Sobel(smoothed, -1, 1, 1, scale=0.25)
        gradient = cv2.magnitude(dx, dy)
        pooled_gradient = cv2.GaussianBlur(gradient, (0, 0), 2 * sigma)
        mean, radius = (dxx + dyy) / 2, cv2.magnitude((dxx - dyy) / 2, dxy)
        features += [smoothed, gradient, pooled_gradient, mean + radius, mean - radius]
    return cv2.merge(features)


def drop_equal_channels(image: Array) -> Array:
    """Return one channel of a grey image that is stored as RGB, or else `image`."""
    is_grey = (image == image[..., :1]).all()
    return image[..., :1].copy() if is_grey else image
