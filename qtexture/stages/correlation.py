"""Correlation of a few image channels with real filters, four outputs at a time.

Weights are (groups, channels, w, w, 4), and results (H, W, groups, 4). The image is mirrored
about its edge pixels, and the window's centre is its pixel w // 2.
"""

import functools
import math
from typing import Any

import numpy as np
from numba import prange

from .._core.arrays import Array
from .._core.jit import inner, kernel
from .._core.simd import BYTES, load, splat, store
from .._core.threads import run_by_size

_STRIP_WIDTH = 3 * BYTES // 4  # float32 pixels per iteration, and the padding after each row
_BAND_HEIGHT = 48  # rows per task


@functools.lru_cache(maxsize=64)
def get_mirror_indices(size: int, before: int, after: int) -> Array:
    """Return `np.pad(np.arange(size), (before, after), "reflect")`, which must not be modified."""
    period = max(2 * size - 2, 1)
    folded = np.arange(-before, size + after) % period
    return np.minimum(folded, period - folded)


def get_window_indices(shape: tuple[int, ...], window: int) -> list[Array]:
    """Return the row and column indices that pad an image so that every window is complete."""
    return [get_mirror_indices(size, window // 2, (window - 1) // 2) for size in shape[:2]]


@inner
def _gather_planes(image: Array, rows: Array, columns: Array) -> Array:
    """Copy `rows` and `columns` of (H, W, C) to (C, len(rows), len(columns) + _STRIP_WIDTH)."""
    planes = np.zeros((image.shape[2], len(rows), len(columns) + _STRIP_WIDTH), image.dtype)
    for y in range(len(rows)):
        for channel in range(image.shape[2]):
            for x in range(len(columns)):
                # An unsigned index omits Numba's handling of negative indices.
                planes[channel, y, x] = image[rows[y], np.uint64(columns[x]), channel]
    return planes


@inner
def _store_strip(out: Array, index: int, first: Any, second: Any, third: Any) -> None:
    lanes = BYTES // out.itemsize
    store(out, index, first)
    store(out, index + lanes, second)
    store(out, index + 2 * lanes, third)


@inner
def _correlate_row(
    planes: Array, weights: Array, y: int, left: int, width: int, out: Array
) -> None:
    """Write the responses of four filters to `out`, (4, width + _STRIP_WIDTH).

    `weights` is (channels, height, w, 4), and the first window's top left pixel is (y, left).
    The loop is unrolled to keep 12 sums in registers: filters a to d, times vectors 0 to 2.
    """
    lanes, pitch = BYTES // planes.itemsize, out.shape[1]
    for x in range(0, width, 3 * lanes):
        a0 = a1 = a2 = b0 = b1 = b2 = c0 = c1 = c2 = d0 = d1 = d2 = splat(planes.dtype.type(0))
        for channel in range(weights.shape[0]):
            for dy in range(weights.shape[1]):
                start = (channel * planes.shape[1] + y + dy) * planes.shape[2] + left + x
                for dx in range(weights.shape[2]):
                    p0 = load(planes, start + dx)
                    p1 = load(planes, start + dx + lanes)
                    p2 = load(planes, start + dx + 2 * lanes)
                    w = splat(weights[channel, dy, dx, 0])
                    a0, a1, a2 = a0 + w * p0, a1 + w * p1, a2 + w * p2
                    w = splat(weights[channel, dy, dx, 1])
                    b0, b1, b2 = b0 + w * p0, b1 + w * p1, b2 + w * p2
                    w = splat(weights[channel, dy, dx, 2])
                    c0, c1, c2 = c0 + w * p0, c1 + w * p1, c2 + w * p2
                    w = splat(weights[channel, dy, dx, 3])
                    d0, d1, d2 = d0 + w * p0, d1 + w * p1, d2 + w * p2
        _store_strip(out, x, a0, a1, a2)
        _store_strip(out, x + pitch, b0, b1, b2)
        _store_strip(out, x + 2 * pitch, c0, c1, c2)
        _store_strip(out, x + 3 * pitch, d0, d1, d2)


@inner
def _interleave_row(responses: Array, group: int, out: Array) -> None:
    """Copy the planar `responses`, (4, at least W), into `out[:, group]` of (W, groups, 4)."""
    for x in range(len(out)):
        for part in range(4):
            out[x, group, part] = responses[part, x]


@inner
def _correlate_band(planes: Array, weights: Array, out: Array) -> None:
    height, width = out.shape[:2]
    responses = np.empty((4, width + _STRIP_WIDTH), planes.dtype)
    for y in range(height):
        for group in range(len(weights)):
            _correlate_row(planes, weights[group], y, 0, width, responses)
            _interleave_row(responses, group, out[y])


@kernel
def _correlate_bands(
    start: int, stop: int, image: Array, weights: Array, rows: Array, columns: Array, out: Array
) -> None:
    for band in prange(start, stop):
        top = band * _BAND_HEIGHT
        bottom = top + _BAND_HEIGHT
        planes = _gather_planes(image, rows[top : bottom + weights.shape[2] - 1], columns)
        _correlate_band(planes, weights, out[top:bottom])


def correlate_directly(image: Array, weights: Array) -> Array:
    """Correlate (H, W, C) `image` with `weights`, at w² taps per pixel and channel."""
    rows, columns = get_window_indices(image.shape, weights.shape[2])
    out = np.empty((*image.shape[:2], len(weights), 4), image.dtype)
    band_count = math.ceil(len(out) / _BAND_HEIGHT)
    run_by_size(_correlate_bands, band_count, out.size, image, weights, rows, columns, out)
    return out
