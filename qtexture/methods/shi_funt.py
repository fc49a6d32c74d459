"""L. Shi and B. Funt, "Quaternion color texture segmentation" (2007), as published."""

import time
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._core.arrays import Array
from .._core.threads import run_kernels_serially
from .._core.validation import check_choice, check_integer, check_maximum, check_positive
from ..quaternion.algebra import fix_gauge
from ..quaternion.eigen import find_eigenpairs_iteratively
from ..quaternion.incremental import IncrementalQPCA
from ..quaternion.pca import QPCA
from ..stages.cleanup import clean_boundaries
from ..stages.kmeans import assign_clusters, kmeans
from ..stages.labels import count_labels, label_components
from ..stages.merging import Merge, merge_clusters
from ..stages.projection import project
from ..stages.resizing import resize_labels
from ..stages.smoothing import gaussian_blur
from ..stages.windows import (
    SAMPLINGS,
    create_scatter_operator,
    extract_quaternion_windows,
    sample_window_corners,
)
from ..stages.working_image import MAX_CLUSTERS, reduce_image
from .tracing import create_segment_function, trace_pipeline

WORKING_PIXELS = 192**2
MIN_THREADED_SIZE = (
    3 * 256**2
)  # image values; below this, waking a thread takes longer than a stage
EXTRA_RANK = 3  # section 4: the incremental model keeps more vectors than it returns
BATCH_SIZE = 64  # windows in memory at a time, in incremental QPCA


@dataclass(frozen=True)
class Trace:
    """The intermediate results of Shi and Funt's method, at the working size (h, w).

    Labels are cluster numbers from 0, with gaps after merging.

    Attributes
    ----------
    image : (h, w, 3) ndarray
        The reduced and weighted image.
    corners : (N, 2) ndarray
        The top left corners of the training windows, as (row, column).
    basis : (d, window, window, 4) ndarray
        The leading QPCA vectors of those windows.
    explained_variance : (d,) ndarray
        Their eigenvalues.
    feature_maps : (h, w, d, 4) ndarray
        The projection of each pixel's window on `basis`, before smoothing.
    centroids : (k, 4d) ndarray
        The k-means centroids.
    initial_labels : (h, w) ndarray
        The nearest centroid, or with `merge="regions"` its connected components.
    merge_order : list of Merge
        Each merge's `kept` label, `absorbed` label and `separation` by Eq. 10.
    merged_labels : (h, w) ndarray
        The labels after merging, before the clean-up.
    labels : (H, W) ndarray
        The result, at the input's size.
    times : dict of str to float
        Seconds for "preparation", "eigenbasis", "projection", "classification" and "merging".
    """

    image: Array
    corners: Array
    basis: Array
    explained_variance: Array
    feature_maps: Array
    centroids: Array
    initial_labels: Array
    merge_order: list[Merge]
    merged_labels: Array
    labels: Array
    times: dict[str, float]


def trace(
    image: ArrayLike,
    n_classes: int | None = None,
    random_state: int | np.random.Generator | None = 0,
    **options: Any,
) -> Trace:
    """Run Shi and Funt's method as `qtexture.segment` does, and keep every intermediate result.

    Parameters
    ----------
    image : (H, W) or (H, W, 3) array_like
        A grey or RGB image. Transparent and NaN pixels enter no statistic.
    n_classes : int, optional
        Merge down to this many classes. By default, merging stops at `threshold`.
    random_state : int, Generator or None, default 0
        The seed of k-means and of random sampling.
    **options
        `window=13`, `sampling="overlapping"`, `incremental=False`, `n_components=1`,
        `n_clusters=15`, `sigma=2.0`, `threshold=8.5`, `merge="clusters"`, `cleanup=True`,
        `colour_weight=0.5` and `resize=True`, as described in docs/reproduction.md.

    Returns
    -------
    Trace
        The result of each stage.

    References
    ----------
    .. [1] L. Shi and B. Funt, "Quaternion color texture segmentation", Computer Vision and Image
       Understanding 107, 88-96, 2007.

    Examples
    --------
    >>> from skimage import data
    >>> from qtexture.methods.shi_funt import trace
    >>> result = trace(data.astronaut(), n_classes=4)
    >>> result.basis.shape, len(result.merge_order), result.labels.shape
    ((1, 13, 13, 4), 11, (512, 512))
    """
    return trace_pipeline(run_pipeline, "shi-funt", image, n_classes, random_state, options)


def run_pipeline(
    image: Array,
    valid_mask: Array | None,
    n_classes: int | None,
    rng: np.random.Generator,
    *,
    window: int = 13,
    sampling: str = "overlapping",
    incremental: bool = False,
    n_components: int = 1,
    n_clusters: int = 15,
    sigma: float = 2.0,
    threshold: float = 8.5,
    merge: str = "clusters",
    cleanup: bool = True,
    colour_weight: float = 0.5,
    resize: bool = True,
) -> Trace:
    """Run the paper's Fig. 1. `colour_weight` is from 0 (intensity only) to 1 (colour only)."""
    window = check_integer("window", window)
    check_choice("sampling", sampling, SAMPLINGS)
    check_choice("merge", merge, ("clusters", "regions"))
    check_choice("incremental", incremental, (True, False))
    check_choice("cleanup", cleanup, (True, False))
    check_positive("threshold", threshold, allow_zero=True)
    check_maximum("n_components", check_integer("n_components", n_components), window**2)
    check_maximum("n_clusters", check_integer("n_clusters", n_clusters), MAX_CLUSTERS)
    check_maximum("n_classes", n_classes or 1, MAX_CLUSTERS)
    check_maximum("sigma", check_positive("sigma", sigma, allow_zero=True), max(image.shape))
    check_positive("colour_weight", colour_weight, allow_zero=True)
    check_maximum("colour_weight", colour_weight, 1)
    timestamps = {"start": time.perf_counter()}

    input_shape = image.shape
    image, valid_mask = reduce_image(image, valid_mask, resize, window, WORKING_PIXELS)
    image = weigh_colour(image, colour_weight)
    corners = sample_window_corners(image.shape, window, sampling, rng)
    if valid_mask is not None:
        has_valid_centre = valid_mask[*(corners + window // 2).T]
        if has_valid_centre.any():
            corners = corners[has_valid_centre]
    timestamps["preparation"] = time.perf_counter()

    with run_kernels_serially() if image.size < MIN_THREADED_SIZE else nullcontext():
        basis, variance = compute_texture_basis(image, corners, window, n_components, incremental)
        timestamps["eigenbasis"] = time.perf_counter()

        feature_maps = project(image, basis)
        timestamps["projection"] = time.perf_counter()

        features = feature_maps.reshape(*image.shape[:2], -1)
        k = max(n_clusters, n_classes or 1)
        centroids, smoothed, initial = classify(features, corners + window // 2, k, sigma, rng)
        timestamps["classification"] = time.perf_counter()

        if merge == "regions":
            initial = label_components(initial + 1) - 1
        merged, order = merge_clusters(
            smoothed, initial, valid_mask, threshold, n_classes, merge == "regions"
        )
        labels = clean_up(merged, valid_mask, window, n_classes) if cleanup else merged
        labels = resize_labels(labels, input_shape)
        timestamps["merging"] = time.perf_counter()

    times = {
        stage: timestamps[stage] - timestamps[previous] for previous, stage in pairwise(timestamps)
    }
    return Trace(
        image,
        corners,
        basis,
        variance,
        feature_maps,
        centroids,
        initial,
        order,
        merged,
        labels,
        times,
    )


def weigh_colour(image: Array, colour_weight: float) -> Array:
    """Scale the components across and along the grey axis. A weight of 0.5 changes nothing."""
    if colour_weight == 0.5:
        return image
    grey = image.mean(2, keepdims=True)
    return np.float32(2 * colour_weight) * (image - grey) + np.float32(2 - 2 * colour_weight) * grey


def compute_texture_basis(
    image: Array, corners: Array, window: int, n_components: int, incremental: bool
) -> tuple[Array, Array]:
    """Return the leading QPCA vectors of the training windows, (d, w, w, 4), and variances."""
    basis_shape = n_components, window, window, 4
    model: QPCA | IncrementalQPCA
    if incremental:
        model = IncrementalQPCA(min(n_components + EXTRA_RANK, window**2))
        for start in range(0, len(corners), BATCH_SIZE):
            batch = corners[start : start + BATCH_SIZE]
            model.partial_fit(extract_quaternion_windows(image, batch, window))
    else:
        if n_components == 1:  # the same as `QPCA`, without copying the windows
            operator = create_scatter_operator(image, corners, window)
            if eigenpairs := find_eigenpairs_iteratively(operator, window**2, image.dtype, 1):
                eigenvalues, vectors = eigenpairs
                basis = fix_gauge(vectors).astype(np.float32).reshape(basis_shape)
                return basis, eigenvalues / max(len(corners) - 1, 1)
        model = QPCA(n_components).fit(extract_quaternion_windows(image, corners, window))
    basis = model.components_[:n_components].reshape(basis_shape)
    return basis, model.explained_variance_[:n_components]


def classify(
    features: Array, centres: Array, k: int, sigma: float, rng: np.random.Generator
) -> tuple[Array, Array, Array]:
    """Return the centroids of the features at `centres`, the smoothed features, and the labels."""
    centroids = kmeans(features[centres[:, 0], centres[:, 1]], k, rng)
    smoothed = gaussian_blur(features, sigma)
    return centroids, smoothed, assign_clusters(smoothed, centroids)


def clean_up(labels: Array, valid_mask: Array | None, window: int, n_classes: int | None) -> Array:
    """Clean the boundaries. With `n_classes`, restore any class that this would remove."""
    cleaned = clean_boundaries(labels, window)
    if n_classes:
        areas = count_labels(cleaned, valid_mask)
        return np.where(np.isin(labels, np.flatnonzero(areas)), cleaned, labels)
    return cleaned


segment = create_segment_function(run_pipeline)
