"""Cell features: the mean colour, and the energies of a filter bank on each pyramid level."""

from typing import Any

import numpy as np

from ..._core.arrays import Array
from ..._core.jit import inner, nonallocating, serial
from ..._core.simd import (
    LANES,
    fast_log,
    fast_min,
    load,
    load_scalar,
    pad_to_lanes,
    splat,
    sqrt_lanes,
    store,
)
from ..._core.threads import run_by_size
from ...stages.correlation import get_mirror_indices
from ...stages.smoothing import gaussian_blur
from .filters import SPOT_FILTER_COUNT
from .working_image import Grid, WorkingImage

COLOUR_GAIN = 10  # the working range in the colour features; part of the model format
_STRIP_WIDTH = 8  # pixels whose responses stay in registers


@inner
def _add_root(sums: Array, index: int, response: Any, slopes: Any) -> None:
    """Add the root of the rectified `response` r: |r| where `slopes` is 1, max(r, 0) where 0."""
    root = sqrt_lanes(-fast_min(-response, slopes * response))
    store(sums, index, load(sums, index) + root)


@serial
def _pool_responses(
    start: int,
    stop: int,
    level: Array,
    rows: Array,
    columns: Array,
    offsets: Array,
    weights: Array,
    cells: Array,
    first: int,
    count: int,
    stride: int,
    out: Array,
) -> None:
    """Write each cell's mean of sqrt|response| to `out[..., first : first + count]`.

    Each lane is a filter. `weights` is (groups, taps + 1, LANES), and ends with 1 for a full-wave
    rectified filter and 0 for a half-wave one. `offsets` has each tap's index in the padded rows,
    and ends with the group's number of taps. `cells` has each column's index in the sums.
    """
    size = len(level) // len(out)  # of a cell, in pixels of `level`
    step = stride * level.shape[2]  # values between consecutive responses
    tap_count = offsets.shape[1] - 1
    height = len(rows) - len(level) + size  # of one row of cells, with its padding
    pitch = len(columns)
    scale = np.float32(stride / size**2)
    pixels = np.empty(height * pitch, np.float32)
    sums = np.empty(cells[-1] + LANES, np.float32)
    margin = (height - size + 1) // 2 * level.shape[2]  # mirrored values at the left of a row
    row_size = level[0].size
    whole_size = row_size - row_size % LANES  # the part of a row that fills whole vectors
    for row in range(start, stop):
        for y in range(height):
            source = rows[row * size + y] * row_size
            for i in range(0, whole_size, LANES):
                store(pixels, y * pitch + margin + i, load(level, source + i))
            for i in range(pitch - whole_size):  # the mirrored ends
                x = i if i < margin else i + whole_size
                pixels[y * pitch + x] = load_scalar(level, source + columns[x])
        for group in range(len(weights)):
            for i in range(0, len(sums), LANES):
                store(sums, i, splat(np.float32(0)))
            slopes = load(weights, (group * (tap_count + 1) + tap_count) * LANES)
            for y in range(size):
                # The Gray code staggers the rows, so that each phase of a stripe is sampled.
                phase = (y ^ (y >> 1)) % stride
                top = y * pitch + phase * level.shape[2]
                for x in range(0, level.shape[1] // stride, _STRIP_WIDTH):
                    a = b = c = d = e = f = g = h = splat(np.float32(0))
                    for tap in range(offsets[group, tap_count]):
                        w = load(weights, (group * (tap_count + 1) + tap) * LANES)
                        i = top + x * step + offsets[group, tap]
                        a = a + w * splat(load_scalar(pixels, i))
                        b = b + w * splat(load_scalar(pixels, i + step))
                        c = c + w * splat(load_scalar(pixels, i + 2 * step))
                        d = d + w * splat(load_scalar(pixels, i + 3 * step))
                        e = e + w * splat(load_scalar(pixels, i + 4 * step))
                        f = f + w * splat(load_scalar(pixels, i + 5 * step))
                        g = g + w * splat(load_scalar(pixels, i + 6 * step))
                        h = h + w * splat(load_scalar(pixels, i + 7 * step))
                    _add_root(sums, cells[x], a, slopes)
                    _add_root(sums, cells[x + 1], b, slopes)
                    _add_root(sums, cells[x + 2], c, slopes)
                    _add_root(sums, cells[x + 3], d, slopes)
                    _add_root(sums, cells[x + 4], e, slopes)
                    _add_root(sums, cells[x + 5], f, slopes)
                    _add_root(sums, cells[x + 6], g, slopes)
                    _add_root(sums, cells[x + 7], h, slopes)
            for column in range(out.shape[1]):
                for i in range(min(LANES, count - group * LANES)):
                    # Unsigned indices omit Numba's handling of negative indices.
                    index = np.uint64(first + group * LANES + i)
                    out[row, column, index] = scale * sums[np.uint64(column * LANES + i)]


def _pack_taps(filters: Array, pitch: int) -> tuple[Array, Array]:
    """Return the `offsets` and `weights` of `_pool_responses`. Taps of zero weight come last."""
    count, window = filters.shape[:2]
    weights = np.zeros((pad_to_lanes(count), filters[0].size + 1), np.float32)
    weights[:count, :-1] = filters.reshape(count, -1)
    weights[: count - SPOT_FILTER_COUNT, -1] = 1  # full-wave rectification
    weights = weights.reshape(-1, LANES, weights.shape[1]).swapaxes(1, 2).copy()
    is_unused = ~weights[:, :-1].any(2)
    order = is_unused.argsort(stable=True)
    weights[:, :-1] = weights[np.arange(len(weights))[:, None], order]
    y, x = np.divmod(order, filters[0].size // window)
    tap_counts = (~is_unused).sum(1, keepdims=True)
    return np.hstack([y * pitch + x, tap_counts]), weights


def get_cell_statistics(image: WorkingImage, bank: list[Array], grid: Grid) -> Array:
    """Return `compute_cell_statistics` of `image`, which is computed once for each cell size."""
    return image.memoize(
        ("statistics", grid.cell_size, grid.sample_step),
        lambda: compute_cell_statistics(image, bank, grid.cell_size, grid.sample_step),
    )


def compute_cell_statistics(
    image: WorkingImage, bank: list[Array], cell_size: int, stride: int
) -> Array:
    """Return (rows, columns, D + filters): each cell's mean colour and means of sqrt|response|.

    On the first level, the responses are `stride` pixels apart along a row, and staggered by row.
    The square root limits the influence of one strong edge. Both parts are linear in the pixels
    that they pool, so they can be averaged further.
    """
    colours = image.get_box_means(cell_size)
    first = channel_count = colours.shape[2]
    out = np.empty((*colours.shape[:2], first + sum(map(len, bank))), np.float32)
    out[..., :first] = colours
    for index, filters in enumerate(bank):
        if len(filters) == 0:
            continue
        level, window = image.get_box_means(2**index), filters.shape[1]
        height, width = level.shape[:2]
        rows = get_mirror_indices(height, window // 2, (window - 1) // 2)
        columns = get_mirror_indices(width, window // 2, window // 2 + stride * _STRIP_WIDTH)
        columns = (columns[:, None] * channel_count + np.arange(channel_count)).ravel()
        cells = np.arange(0, width + stride * _STRIP_WIDTH, stride) // (cell_size >> index) * LANES
        arguments = (
            level,
            rows,
            columns,
            *_pack_taps(filters, len(columns)),
            cells,
            first,
            len(filters),
            stride,
            out,
        )
        run_by_size(_pool_responses, len(out), height * width * len(filters), *arguments)
        first += len(filters)
        stride = 1  # only the first level is subsampled
    return out


@nonallocating
def _take_logarithms(
    values: Array, size: int, channel_count: int, floor: float, out: Array
) -> None:
    for i in range(len(values)):
        out[i] = fast_log(values[i] * values[i] + np.float32(floor))
    for channel in range(channel_count):
        for i in range(channel, len(values), size):
            out[np.uint64(i)] = np.float32(COLOUR_GAIN) * values[np.uint64(i)]


def compute_log_features(
    statistics: Array, channel_count: int, energy_floor: float, sigma: float = 0
) -> Array:
    """Smooth cell `statistics` over `sigma` cells, and convert the responses to log energies."""
    statistics = gaussian_blur(statistics, sigma)
    out = np.empty_like(statistics)
    size = statistics.shape[2]
    _take_logarithms(
        statistics.reshape(-1), size, channel_count, float(energy_floor), out.reshape(-1)
    )
    return out


def get_log_features(image: WorkingImage, bank: list[Array], grid: Grid, floor: float) -> Array:
    """Return the unsmoothed log features of `image`, which are computed once for each cell size."""
    statistics = get_cell_statistics(image, bank, grid)
    return image.memoize(
        ("features", grid.cell_size, grid.sample_step),
        lambda: compute_log_features(statistics, image.values.shape[2], floor),
    )


def project_features(features: Array, matrix: Array) -> Array:
    """Return `features @ matrix` for (H, W, F) `features`, as one matrix product."""
    return (features.reshape(-1, len(matrix)) @ matrix).reshape(*features.shape[:2], -1)


def sample_sites(maps: list[Array], weights: list[Array], count: int) -> Array:
    """Return about `count` vectors, (N, F), spread evenly over the sites of positive weight."""
    site_count = sum(map(np.count_nonzero, weights))
    step = (site_count // count) | 1  # odd, so that it does not align with an even width
    return np.concatenate(
        [
            values.reshape(weight.size, -1).take(np.flatnonzero(weight > 0)[::step], 0)
            for values, weight in zip(maps, weights, strict=True)
        ]
    )
