"""Bounded samples of a large image.

A few dozen patches at random positions would miss a class that covers 1% of the image. So about a
thousand small probes are read first, and the patches are placed where the probes differ most.
"""

import math
from collections.abc import Callable

import numpy as np

from .._core.arrays import Array
from .._core.preprocessing import MAX_PIXELS, MIN_SIDE, MaskedImage
from .._core.windows import (
    Window,
    get_bounding_window,
    get_full_window,
    get_probe_windows,
    iterate_windows,
)
from ..stages.kmeans import kmeans
from .sources import ImageSource, read_windows

_SURVEY_PROBE_COUNT, _SURVEY_PROBE_SIDE = 1024, 64
_MAX_ROUNDS = 6  # a mostly masked image needs several to collect enough probes
_LAGS = (1, 2, 4, 8)
_COLOR_WEIGHT, _CONTRAST_WEIGHT = 5, 0.25
_CONTRAST_FLOOR = 0.007  # about two 8-bit levels
_SCAN_SIDE = 1024


def find_valid_box(source: ImageSource) -> Window | None:
    """Return the bounding box of the valid pixels, or None if there are none.

    A large image is scanned only if a probe has an invalid pixel. One past `MAX_PIXELS` never is.
    """
    full_window, pixel_count = get_full_window(source.shape), math.prod(source.shape)
    if pixel_count > _SCAN_SIDE**2:
        probes = read_windows(source, get_probe_windows(source.shape))
        if pixel_count > MAX_PIXELS or all(probe.valid_mask is None for probe in probes):
            return full_window
    has_row, has_column = (np.zeros(side, bool) for side in source.shape)
    for rows, columns in iterate_windows(source.shape, (_SCAN_SIDE, _SCAN_SIDE)):
        valid_mask = source.read((rows, columns)).valid_mask
        has_row[rows] |= True if valid_mask is None else valid_mask.any(1)
        has_column[columns] |= True if valid_mask is None else valid_mask.any(0)
    return get_bounding_window(has_row, has_column, MIN_SIDE) if has_row.any() else None


def read_probes(
    source: ImageSource, count: int, side: int, rng: np.random.Generator
) -> tuple[list[Window], list[MaskedImage]]:
    """Read about `count` windows of `side` pixels, spread evenly over the valid pixels."""
    windows: list[Window] = []
    probes: list[MaskedImage] = []
    for attempt in range(_MAX_ROUNDS):
        drawn = _draw_jittered_windows(
            source.shape, min(count * 4**attempt, _SURVEY_PROBE_COUNT), side, rng
        )
        for window, probe in zip(drawn, read_windows(source, drawn), strict=True):
            if not probe.is_blank():
                windows.append(window)
                probes.append(probe)
        if 2 * len(probes) >= min(count, len(drawn)):
            break
    return windows, probes


def _draw_jittered_windows(
    shape: tuple[int, int], count: int, side: int, rng: np.random.Generator
) -> list[Window]:
    """Draw one window in each rectangle of a grid. Those of a row share a file's strips."""
    spacing = max(side, np.sqrt(shape[0] * shape[1] / count))
    row_count, column_count = (int(np.clip(round(size / spacing), 1, count)) for size in shape)
    ys = (np.arange(row_count) + rng.random(row_count)) * shape[0] / row_count
    xs = (np.arange(column_count) + rng.random((row_count, column_count))) * shape[1] / column_count
    return [centre_window((y, x), side, shape) for y, row in zip(ys, xs, strict=True) for x in row]


def centre_window(centre: tuple[float, float], side: int, shape: tuple[int, int]) -> Window:
    """Return the square of `side` pixels around `centre`, shifted and clipped to lie in `shape`."""

    def get_span(position: float, size: int) -> slice:
        start = int(max(min(position - side / 2, size - side), 0))
        return slice(start, min(start + side, size))

    return get_span(centre[0], shape[0]), get_span(centre[1], shape[1])


def select_varied_windows(
    source: ImageSource,
    transform: Callable[[MaskedImage], Array],
    count: int,
    side: int,
    rng: np.random.Generator,
) -> tuple[list[Window], Array]:
    """Return up to `count` windows that hold every texture, and each one's fraction of the area.

    `transform` converts a probe to (h, w, D) values with a range of about 1.
    """
    windows, probes = read_probes(source, _SURVEY_PROBE_COUNT, _SURVEY_PROBE_SIDE, rng)
    # A probe with few valid pixels, at the edge of a mask, would form a cluster of its own.
    fractions = np.array([1 if p.valid_mask is None else p.valid_mask.mean() for p in probes])
    candidates = np.flatnonzero(fractions >= fractions.max() / 2)
    points, variations = _embed_probes(np.stack([transform(probes[index]) for index in candidates]))

    centroids = kmeans(points, count, rng, restarts=4)
    distances = ((points - centroids[:, None]) ** 2).sum(axis=2)  # (clusters, probes)
    representatives = (distances + variations).argmin(axis=1)  # typical and uniform probes
    chosen, counts = np.unique(representatives[distances.argmin(axis=0)], return_counts=True)
    centres = [
        [(span.start + span.stop) / 2 for span in windows[index]] for index in candidates[chosen]
    ]
    return [centre_window((y, x), side, source.shape) for y, x in centres], counts / counts.sum()


def _embed_probes(values: Array) -> tuple[Array, Array]:
    """Return the features of (N, h, w, D) probes, and their variance over each probe's quarters.

    The features are whitened by the variation within probes. Otherwise one common and uneven
    texture would take every cluster.
    """
    halves = np.array_split(values, 2, axis=1)
    quarters = [part for half in halves for part in np.array_split(half, 2, axis=2)]
    features = np.stack([_compute_probe_features(quarter) for quarter in quarters], axis=1)
    means = features.mean(axis=1)
    deviations = features - means[:, None]
    spreads = (deviations**2).sum(axis=(1, 2))
    is_uniform = spreads <= np.quantile(spreads, 0.7)  # the others may lie across a border
    within = np.concatenate(deviations[is_uniform])
    variances, axes = np.linalg.eigh(within.T @ within / len(within))
    whitener = axes / np.sqrt(abs(variances) + 0.02 * variances.mean() + 1e-9)
    return means @ whitener, ((deviations @ whitener) ** 2).sum(axis=2).mean(axis=1)


def _compute_probe_features(values: Array) -> Array:
    """Return the mean colour of (N, h, w, D) probes, and log contrasts by lag and direction."""
    grey, contrasts = values[..., 0], []
    for lag in (lag for lag in _LAGS if lag < min(grey.shape[1:])):
        head, tail, whole = slice(None, -lag), slice(lag, None), slice(None)
        for first, second in [
            ((head, whole), (tail, whole)),
            ((whole, head), (whole, tail)),
            ((head, head), (tail, tail)),
            ((head, tail), (tail, head)),
        ]:
            contrast = abs(grey[:, *first] - grey[:, *second]).mean(axis=(1, 2))
            contrasts.append(_CONTRAST_WEIGHT * np.log(contrast + _CONTRAST_FLOOR))
    return np.column_stack([_COLOR_WEIGHT * values.mean(axis=(1, 2)), *contrasts])
