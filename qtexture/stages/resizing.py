"""Resizing of images, feature maps and labels."""

import functools

import numpy as np

from .._core.arrays import Array, as_contiguous
from .._core.jit import serial
from .._core.threads import run_by_size
from .smoothing import sum_weighted_rows


@functools.lru_cache(maxsize=32)
def _compute_linear_taps(size: int, new_size: int) -> tuple[Array, Array]:
    """Return the source indices and weights of an anti-aliased triangle filter."""
    radius = max(size / new_size, 1.0)
    centres = (np.arange(new_size)[:, None] + 0.5) * size / new_size - 0.5
    indices = np.floor(centres - radius).astype(np.int64) + 1 + np.arange(int(np.ceil(2 * radius)))
    weights = np.maximum(1 - np.abs(indices - centres) / radius, 0)
    return indices.clip(0, size - 1), (weights / weights.sum(1, keepdims=True)).astype(np.float32)


@serial
def _resample_rows(
    start: int,
    stop: int,
    source: Array,
    row_size: int,
    row_starts: Array,
    row_weights: Array,
    column_starts: Array,
    column_weights: Array,
    out: Array,
) -> None:
    line = np.empty(row_size, np.float32)
    for y in range(start, stop):
        sum_weighted_rows(source, row_starts[y], row_weights[y], line)
        for x in range(out.shape[1]):
            for channel in range(out.shape[2]):
                total = np.float32(0)
                for t in range(column_weights.shape[1]):
                    # An unsigned index omits Numba's handling of negative indices.
                    total += column_weights[x, t] * line[np.uint64(column_starts[x, t] + channel)]
                out[y, x, channel] = total


def resample(
    values: Array, rows: Array, row_weights: Array, columns: Array, column_weights: Array
) -> Array:
    """Return weighted sums of the rows and columns of (H, W, C) `values`, as (h, w, C) float32.

    `rows` is (h, taps) source indices and `columns` (w, taps), each with weights of the same
    shape. The indices must be within `values`: they are not checked.
    """
    values = as_contiguous(values)
    channel_count, row_size = values.shape[2], values[0].size
    out = np.empty((len(rows), len(columns), channel_count), np.float32)
    vertical = as_contiguous(rows, np.int64) * row_size, as_contiguous(row_weights)
    horizontal = as_contiguous(columns, np.int64) * channel_count, as_contiguous(column_weights)
    arguments = values.reshape(-1), row_size, *vertical, *horizontal, out
    run_by_size(_resample_rows, len(out), max(values.size, out.size), *arguments)
    return out


def resize(values: Array, shape: tuple[int, ...]) -> Array:
    """Resize (H, W, C) `values` to `shape[:2]` by anti-aliased linear interpolation, in float32."""
    height, width = values.shape[:2]
    if (height, width) == tuple(shape[:2]):
        return as_contiguous(values)
    vertical = _compute_linear_taps(height, shape[0])
    return resample(values, *vertical, *_compute_linear_taps(width, shape[1]))


def resize_labels(labels: Array, shape: tuple[int, ...]) -> Array:
    """Resize labels or a mask to `shape[:2]` by nearest-neighbour interpolation."""
    for axis in (1, 0):
        size, new_size = labels.shape[axis], shape[axis]
        if size != new_size:
            labels = labels.take((2 * np.arange(new_size) + 1) * size // (2 * new_size), axis)
    return labels


def get_reduced_shape(shape: tuple[int, ...], pixel_count: float, min_side: int) -> tuple[int, int]:
    """Scale `shape` down to about `pixel_count` pixels, with no side below `min_side`."""
    factor = (pixel_count / (shape[0] * shape[1])) ** 0.5
    factor = min(max(factor, min_side / min(shape[:2])), 1.0)
    return round(shape[0] * factor), round(shape[1] * factor)
