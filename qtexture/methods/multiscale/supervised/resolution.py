"""The working scale of a large image, as far as its markers limit it."""

import math
from typing import NamedTuple

import numpy as np

from ...._core.arrays import Array
from ...._core.windows import pad_window
from ....tiling.sources import ImageSource
from ..intensity import ChannelTransform, transform_channels
from .config import MARKER_DEFAULTS, MarkerConfig
from .samples import draw_offsets, measure_contrast, sample_smoothed, select_evenly

_SAMPLES_PER_CLASS = 100
_TILE_SIZE = 256  # input pixels that are read at once


class MarkedSource(NamedTuple):
    """An input image with its markers."""

    source: ImageSource
    transform: ChannelTransform
    markers: Array  # (N, 3): row, column, marker ID


def limit_factor(
    inputs: list[MarkedSource], factor: float, config: MarkerConfig = MARKER_DEFAULTS
) -> float:
    """Return the least power of 2 below `factor` at which a class is thin, or else `factor`.

    A factor is the number of input pixels per working pixel.
    """
    candidates = 2 ** np.arange(math.ceil(math.log2(factor)))
    if len(candidates) == 0:
        return factor
    points = np.concatenate([each.markers for each in inputs])
    labels = np.unique_inverse(points[:, 2]).inverse_indices
    chosen = select_evenly(labels, _SAMPLES_PER_CLASS * min(int(labels.max()) + 1, 10))
    indices = np.cumsum([len(each.markers) for each in inputs]).searchsorted(chosen, "right")
    offsets = draw_offsets(len(chosen), config.neighbour_distances)
    # (2, 1 + candidates, N): each marker, and its neighbour at each factor
    offset_factors = np.append(0, candidates)[:, None]
    positions = points[chosen, :2].T[:, None] + offsets[:, None] * offset_factors

    colours = np.empty((*positions.shape[1:], inputs[0].transform.matrix.shape[1]), np.float32)
    # Each key is (input index, tile row, tile column), and each tile is read once.
    keys = np.column_stack([indices, points[chosen, :2] // _TILE_SIZE])
    for key in np.unique(keys, axis=0):
        is_member = (keys == key).all(1)
        rows, columns = positions[:, :, is_member]
        colours[:, is_member] = _read_colours(inputs[key[0]], rows, columns)
    for candidate, neighbours in zip(candidates, colours[1:], strict=True):
        thinness, _ = measure_contrast(colours[0] - neighbours, labels[chosen])
        if thinness.max() > np.mean(config.thinness_range):
            return float(candidate)
    return factor


def _read_colours(marked: MarkedSource, rows: Array, columns: Array) -> Array:
    """Return the smoothed working colour at each of `rows` and `columns`."""
    box = slice(rows.min(), rows.max() + 1), slice(columns.min(), columns.max() + 1)
    window = pad_window(box, 1, marked.source.shape)
    values = transform_channels(marked.source.read(window), marked.transform)
    pixels = rows.ravel() - window[0].start, columns.ravel() - window[1].start
    return sample_smoothed(values, *pixels).reshape(*rows.shape, -1)
