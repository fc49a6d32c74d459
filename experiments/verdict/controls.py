"""Shi and Funt's method with other features in place of the quaternion ones, all else equal."""

from collections.abc import Iterable, Iterator

import numpy as np
from scipy import linalg, ndimage, signal

from experiments.common.paper import CLUSTER_COUNT, SIGMA, THRESHOLD, WINDOW
from qtexture._core.arrays import Array
from qtexture.methods import shi_funt
from qtexture.stages.merging import merge_clusters
from qtexture.stages.windows import extract_quaternion_windows


def segment_features(
    features: Array,
    corners: Array,
    class_counts: Iterable[int | None],
    seed: int,
    cluster_count: int = CLUSTER_COUNT,
) -> Iterator[Array]:
    """Run the stages after the projection on (H, W, ...) `features`, for each class count."""
    features = np.ascontiguousarray(features.reshape(*features.shape[:2], -1), np.float32)
    centres, rng = corners + WINDOW // 2, np.random.default_rng(seed)
    _, smoothed, initial = shi_funt.classify(features, centres, cluster_count, SIGMA, rng)
    for n_classes in class_counts:
        merged = merge_clusters(smoothed, initial, None, THRESHOLD, n_classes).labels
        yield shi_funt.clean_up(merged, None, WINDOW, n_classes)


def compute_real_pca_features(image: Array, corners: Array) -> Array:
    """Return (H, W, 4), as many numbers as one quaternion, by real PCA of stacked RGB windows."""
    samples = extract_quaternion_windows(image, corners, WINDOW)[..., 1:].reshape(len(corners), -1)
    centred, size = samples - samples.mean(axis=0), samples.shape[1]
    vectors = linalg.eigh(centred.T @ centred, subset_by_index=(size - 4, size - 1))[1]
    flipped = vectors.reshape(WINDOW, WINDOW, 3, 4)[::-1, ::-1]
    margins = WINDOW // 2, WINDOW // 2
    padded = np.pad(image, [margins, margins, (0, 0)], "reflect")
    return signal.fftconvolve(padded[..., None], flipped, "valid", axes=(0, 1)).sum(axis=2)


def compute_mean_features(image: Array) -> Array:
    """Return (H, W, 3): each window's mean colour."""
    return ndimage.uniform_filter(image, WINDOW, mode="mirror", axes=(0, 1))
