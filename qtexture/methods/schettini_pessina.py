"""Moments of a colour contrast image.

Schettini and Pessina, "Unsupervised Classification of Complex Color Texture Images", 1996.
"""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._core.arrays import Array
from .._core.threads import map_parallel
from .._core.validation import (
    ParameterError,
    check_choice,
    check_integer,
    check_maximum,
    check_positive,
)
from ..stages.kmeans import assign_clusters, kmeans
from ..stages.resizing import resize_labels
from ..stages.smoothing import apply_box_filter, correlate_separable
from ..stages.working_image import MAX_CLUSTERS, MIN_STANDARD_DEVIATION, reduce_image, select_valid
from .tracing import create_segment_function, trace_pipeline

MOMENT_ORDERS = ((0, 0), (1, 0), (0, 1), (1, 1), (0, 2), (2, 0), (2, 2))
TANH_GAIN = 0.01 * 255  # the paper's 0.01 is meant for a contrast image from 0 to 255
SAMPLE_FRACTION = 0.1
RESTART_COUNT = 3
MIN_COLOUR_NORM = 1e-6  # below the smallest 16-bit level, and above rounding errors
# Grey, and two directions across it. Angles are the same as in RGB.
OPPONENT_BASIS = np.array([[1, 1, 1], [1, -1, 0], [1, 1, -2]]) / np.sqrt([[3], [2], [6]])


@dataclass(frozen=True)
class Trace:
    """The intermediate results that the paper's Fig. 3 shows, at the working size (h, w).

    Attributes
    ----------
    contrast : (h, w) ndarray
        The angle between each pixel's colour and the mean colour, in units of a right angle.
    mean_colour : (h, w, 3) ndarray
        The mean unit colour of each pixel's window, in RGB.
    features : (h, w, 9) ndarray
        Seven texture features and two colour features, before standardization.
    labels : (H, W) ndarray
        Cluster numbers from 0, at the input's size.
    """

    contrast: Array
    mean_colour: Array
    features: Array
    labels: Array


def trace(
    image: ArrayLike,
    n_classes: int | None = None,
    random_state: int | np.random.Generator | None = 0,
    **options: Any,
) -> Trace:
    """Run Schettini and Pessina's method as `qtexture.segment` does, and keep its features.

    Parameters
    ----------
    image : (H, W, 3) array_like
        An RGB image. Transparent and NaN pixels enter no statistic.
    n_classes : int
        The number of classes. It is required, since the method cannot estimate it.
    random_state : int, Generator or None, default 0
        The seed of the sampling and of k-means.
    **options
        `window=21`, `macro_window=49`, `colour_basis="rgb"`, `colour_weight=3` and
        `resize=True`, as described in docs/baselines.md.

    Returns
    -------
    Trace
        The contrast image, the mean colour, the features and the labels.

    References
    ----------
    .. [1] R. Schettini and A. Pessina, "Unsupervised classification of complex color texture
       images", 1996.

    Examples
    --------
    >>> from skimage import data
    >>> from qtexture.methods.schettini_pessina import trace
    >>> trace(data.coffee(), n_classes=4).features.shape
    (400, 600, 9)
    """
    return trace_pipeline(
        run_pipeline, "schettini-pessina", image, n_classes, random_state, options
    )


def run_pipeline(
    image: Array,
    valid_mask: Array | None,
    n_classes: int | None,
    rng: np.random.Generator,
    *,
    window: int = 21,
    macro_window: int = 49,
    colour_basis: Any = "rgb",
    colour_weight: float = 3,
    resize: bool = True,
) -> Trace:
    """Label each pixel by its mean colour and by how the colours around it vary.

    `window` is the side for the mean colour and the moments, and `macro_window` for the features.
    `colour_basis` is "rgb", "pca", or two or three orthonormal rows with the dominant colour first.
    `colour_weight` multiplies the standardised colour features.
    """
    if n_classes is None:
        raise ParameterError("n_classes", "is required: schettini-pessina cannot estimate it")
    check_maximum("n_classes", n_classes, MAX_CLUSTERS)
    for name, side in ("window", window), ("macro_window", macro_window):
        check_integer(name, side, minimum=3)
        if side % 2 == 0:
            raise ParameterError(name, f"must be odd, not {side}")
    check_positive("colour_weight", colour_weight, allow_zero=True)
    reduced, valid_mask = reduce_image(image, valid_mask, resize, max(window, macro_window))

    # Colours and features are planar, (C, h, w), so that each plane is processed in the cache.
    basis, shape = _resolve_basis(colour_basis, reduced, valid_mask), reduced.shape[:2]
    colours = normalize_colours((basis @ reduced.reshape(-1, 3).T).reshape(3, *shape))
    mean_colour = np.stack([compute_moment(plane, window) for plane in colours])
    contrast = compute_angular_difference(colours, mean_colour)
    features, scaled = np.empty((2, len(MOMENT_ORDERS) + 2, *shape), np.float32)
    features[len(MOMENT_ORDERS) :] = normalize_colours(mean_colour)[1:]

    def compute_feature(index: int) -> None:
        is_texture = index < len(MOMENT_ORDERS)
        if is_texture:
            moment = compute_moment(contrast, window, *MOMENT_ORDERS[index])
            features[index] = compute_macro_feature(moment, valid_mask, macro_window)
        _standardize(features[index], valid_mask, 1 if is_texture else colour_weight, scaled[index])

    map_parallel(compute_feature, range(len(features)))
    pixels = np.arange(contrast.size) if valid_mask is None else np.flatnonzero(valid_mask)
    sample_count = min(len(pixels), max(round(SAMPLE_FRACTION * len(pixels)), n_classes))
    sampled_pixels = rng.choice(pixels, sample_count, replace=False)
    sample = scaled.reshape(len(scaled), -1).take(sampled_pixels, axis=1)
    centroids = kmeans(sample.T, n_classes, rng, restarts=RESTART_COUNT)
    labels = resize_labels(assign_clusters(np.moveaxis(scaled, 0, -1), centroids), image.shape[:2])
    mean_rgb = np.tensordot(basis.T, mean_colour, 1)
    return Trace(contrast, np.moveaxis(mean_rgb, 0, -1), np.moveaxis(features, 0, -1), labels)


segment = create_segment_function(run_pipeline)


def _compute_dot_products(first: Array, second: Array) -> Array:
    return np.einsum("c...,c...->...", first, second)


def normalize_colours(colours: Array) -> Array:
    """Scale (3, ...) `colours` to norm 1. Black has no direction, and stays zero."""
    norms = np.sqrt(_compute_dot_products(colours, colours))
    norms[norms <= MIN_COLOUR_NORM] = np.inf
    return colours / norms


def compute_angular_difference(first: Array, second: Array) -> Array:
    """Return the angles between (3, ...) colours in units of a right angle, and 0 for black."""
    # The paper's arccos of the cosine, in a form that keeps its precision at small angles.
    cross = (first[i] * second[i - 1] - first[i - 1] * second[i] for i in range(3))
    sine = np.sqrt(sum(component * component for component in cross))
    return 2 / np.pi * np.arctan2(sine, _compute_dot_products(first, second))


def compute_moment(plane: Array, window: int, p: int = 0, q: int = 0) -> Array:
    """Return each window's mean of (H, W) `plane` times x^p y^q, with x and y from -1 to 1."""
    rows, columns = (_get_symmetric_indices(size, window // 2) for size in plane.shape)
    if p == q == 0:
        return apply_box_filter(plane, rows, columns)
    ramp = np.linspace(-1, 1, window)
    return correlate_separable(plane, np.array([ramp**q, ramp**p]) / window, rows, columns)


@functools.lru_cache(maxsize=8)
def _get_symmetric_indices(size: int, radius: int) -> Array:
    return np.pad(np.arange(size), radius, "symmetric")


def _compute_valid_mean(plane: Array, valid_mask: Array | None) -> float:
    return float((plane if valid_mask is None else plane[valid_mask]).mean())


def compute_macro_feature(moment: Array, valid_mask: Array | None, window: int) -> Array:
    """Return each window's mean of |tanh(gain (moment - its mean))|. `moment` is overwritten."""
    moment -= _compute_valid_mean(moment, valid_mask)
    moment *= TANH_GAIN
    np.tanh(moment, out=moment)
    return compute_moment(np.abs(moment, out=moment), window)


def _standardize(plane: Array, valid_mask: Array | None, weight: float, out: Array) -> None:
    """Write `plane` to `out` with mean 0 and standard deviation `weight`, or 0 if constant."""
    np.subtract(plane, _compute_valid_mean(plane, valid_mask), out=out)
    deviation = _compute_valid_mean(np.square(out), valid_mask) ** 0.5
    out *= weight / deviation if deviation > MIN_STANDARD_DEVIATION else 0


def _resolve_basis(choice: Any, image: Array, valid_mask: Array | None) -> Array:
    """Return the colour basis as (3, 3) rows. A basis of two colours gets a row of zeros."""
    if isinstance(choice, str):
        check_choice("colour_basis", choice, ("rgb", "pca"))
        if choice == "rgb":
            return OPPONENT_BASIS.astype(np.float32)
        colours = normalize_colours(select_valid(image, valid_mask).T).astype(float)
        return np.linalg.eigh(colours @ colours.T)[1].T[::-1].astype(np.float32)
    rows = np.asarray(choice)
    is_valid = rows.dtype.kind in "iuf" and rows.shape in ((2, 3), (3, 3))
    if not is_valid or not np.allclose(rows @ rows.T, np.eye(len(rows)), atol=1e-3):
        raise ParameterError("colour_basis", "must be 'rgb', 'pca', or 2 or 3 orthonormal RGB rows")
    return np.pad(rows, [(0, 3 - len(rows)), (0, 0)]).astype(np.float32)
