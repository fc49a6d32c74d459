"""Separable, box and Gaussian filters."""

import functools

import numpy as np

from .._core.arrays import Array, as_contiguous
from .._core.jit import inner, serial
from .._core.simd import LANES, load, splat, store
from .._core.threads import run_by_size
from .correlation import get_mirror_indices

_TRUNCATE = 3.0  # the Gaussian's radius, in standard deviations


@inner
def sum_weighted_rows(source: Array, starts: Array, weights: Array, out: Array) -> None:
    """Set out[i] to the sum over t of weights[t] * source[starts[t] + i]. No array may overlap."""
    block_size = 4 * LANES
    if len(out) < block_size:
        for i in range(len(out)):
            out[i] = 0
        for t in range(len(weights)):  # the same order of sums as below, so the same rounding
            for i in range(len(out)):
                out[i] += weights[t] * source[starts[t] + i]
        return
    for block_start in range(0, len(out), block_size):
        i = min(block_start, len(out) - block_size)  # the last block overlaps the previous one
        sum0 = sum1 = sum2 = sum3 = splat(np.float32(0))
        for t in range(len(weights)):
            weight, index = splat(weights[t]), starts[t] + i
            sum0 = sum0 + weight * load(source, index)
            sum1 = sum1 + weight * load(source, index + LANES)
            sum2 = sum2 + weight * load(source, index + 2 * LANES)
            sum3 = sum3 + weight * load(source, index + 3 * LANES)
        store(out, i, sum0)
        store(out, i + LANES, sum1)
        store(out, i + 2 * LANES, sum2)
        store(out, i + 3 * LANES, sum3)


@serial
def _filter_rows(
    start: int,
    stop: int,
    source: Array,
    taps: Array,
    row_starts: Array,
    columns: Array,
    tap_offsets: Array,
    dilation: int,
    out: Array,
) -> None:
    """Filter vertically into a padded line buffer, then horizontally into each row of `out`."""
    radius = (len(row_starts) - len(out)) // 2
    channel_count = tap_offsets[1] // dilation
    line, starts = np.empty(len(columns) * channel_count, np.float32), np.empty_like(tap_offsets)
    interior = line[radius * channel_count : radius * channel_count + out.shape[1]]
    for y in range(start, stop):
        for tap in range(len(starts)):
            starts[tap] = row_starts[y + tap * dilation]
        sum_weighted_rows(source, starts, taps[0], interior)
        for margin in range(2 * radius):
            x = margin if margin < radius else margin + len(columns) - 2 * radius
            for channel in range(channel_count):
                line[x * channel_count + channel] = interior[columns[x] * channel_count + channel]
        sum_weighted_rows(line, tap_offsets, taps[1], out[y])


def correlate_separable(
    values: Array, taps: Array, rows: Array, columns: Array, dilation: int = 1
) -> Array:
    """Correlate each channel of (H, W) or (H, W, C) `values` with a separable filter, in float32.

    `taps` is (2, w): the vertical and horizontal factors, with w odd and at least 3, `dilation`
    pixels apart. `rows` and `columns` are the indices that pad each axis by the filter's radius.
    """
    values = as_contiguous(values)
    out, row_size = np.empty_like(values), values[0].size
    tap_offsets = np.arange(taps.shape[1]) * (dilation * row_size // values.shape[1])
    arguments = values.reshape(-1), as_contiguous(taps), rows * row_size, columns, tap_offsets
    run_by_size(_filter_rows, len(out), out.size, *arguments, dilation, out.reshape(len(out), -1))
    return out


@serial
def _average_windows(plane: Array, rows: Array, columns: Array, taps: Array, out: Array) -> None:
    """Average vertically by running sums, and horizontally by sums of blocks of `block` pixels.

    `taps` has the offsets of the pixels in a block, and then those of the terms of a window.
    """
    window, width = len(rows) - len(out) + 1, out.shape[1]
    block, radius, padded_width = int(np.sqrt(window)), window // 2, len(columns)
    column_sums, buffer = np.zeros(width), np.zeros(2 * padded_width, np.float32)
    weights = np.full(len(taps), 1 / window, np.float32)
    weights[:block] = 1
    interior, block_sums = buffer[radius:], buffer[padded_width : len(buffer) - block + 1]
    for y in range(len(rows)):
        entering, leaving = plane[rows[y]], plane[rows[max(y - window, 0)]]
        leaving_weight, scale = np.float64(y >= window), 1 / window
        for x in range(width):
            column_sums[x] += np.float64(entering[x]) - leaving_weight * leaving[x]
            interior[x] = column_sums[x] * scale
        if y >= window - 1:
            for x in range(radius):
                buffer[x] = interior[columns[x]]
                buffer[padded_width - 1 - x] = interior[columns[padded_width - 1 - x]]
            sum_weighted_rows(buffer, taps[:block], weights[:block], block_sums)
            sum_weighted_rows(buffer, taps[block:], weights[block:], out[y - window + 1])


def apply_box_filter(plane: Array, rows: Array, columns: Array) -> Array:
    """Return the mean of each odd square window of (H, W) `plane`, in float32.

    `rows` and `columns` are the indices that pad each axis by half a window at both ends.
    """
    out, window = np.empty(plane.shape, np.float32), len(rows) - len(plane) + 1
    block = int(np.sqrt(window))
    covered = window - window % block
    block_offsets = range(len(columns), len(columns) + covered, block)
    taps = np.array([*range(block), *block_offsets, *range(covered, window)])
    _average_windows(as_contiguous(plane), rows, columns, taps, out)
    return out


@functools.lru_cache(maxsize=32)
def _compute_gaussian_taps(sigma: float) -> Array:
    radius = int(_TRUNCATE * sigma + 0.5)
    taps = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    return np.array([taps / taps.sum()] * 2, np.float32)


def gaussian_blur(values: Array, sigma: float, dilation: int = 1) -> Array:
    """Smooth each channel of (H, W, C) `values`, mirrored about its edge pixels.

    The filter reads every `dilation`th pixel, which suffices if `values` is smooth at that length.
    """
    radius = dilation * int(_TRUNCATE * (sigma / dilation) + 0.5)
    if radius == 0:
        return as_contiguous(values)
    rows, columns = (get_mirror_indices(size, radius, radius) for size in values.shape[:2])
    taps = _compute_gaussian_taps(sigma / dilation)
    return correlate_separable(values, taps, rows, columns, dilation)
