"""Quaternion correlation through the Fourier transform, by overlap-save on square tiles.

A complex plane is a (2, n, n + LANES) array of real and imaginary parts; the padding avoids cache
conflicts. A butterfly combines whole rows, so a 2-D transform is two column transforms with a
transposition between them. Each part of the filter is real, so two tiles are transformed together,
as the real and imaginary parts of one plane.
"""

import functools
import math
from typing import Any

import numpy as np

from .._core.arrays import Array
from .._core.jit import inner, serial
from .._core.simd import BYTES, LANES, load, splat, store, transpose_tile
from .._core.threads import run_by_size
from ..quaternion.algebra import multiply
from .correlation import get_mirror_indices

_MIN_TILE_SIDE = 32


@inner
def _load_complex(plane: Array, index: int) -> Any:
    return load(plane, index), load(plane, index + plane.size // 2)


@inner
def _store_complex(plane: Array, index: int, value: Any) -> None:
    store(plane, index, value[0])
    store(plane, index + plane.size // 2, value[1])


@inner
def _add_and_subtract(a: Any, b: Any) -> Any:
    return (a[0] + b[0], a[1] + b[1]), (a[0] - b[0], a[1] - b[1])


@inner
def _rotate(value: Any, twiddles: Array, index: int) -> Any:
    """Multiply the complex vector `value` by the complex number `twiddles[index]`."""
    cos, sin = splat(twiddles[index, 0]), splat(twiddles[index, 1])
    return value[0] * cos - value[1] * sin, value[1] * cos + value[0] * sin


@inner
def _apply_radix_4_stage(plane: Array, twiddles: Array, quarter: int, is_inverse: bool) -> None:
    """Combine rows that are `quarter` apart, with the factors `twiddles` of that direction."""
    side, pitch = plane.shape[1:]
    step, twiddle_step = quarter * pitch, side // (4 * quarter)
    for first_row in range(0, side, 4 * quarter):
        for offset in range(quarter):
            k, start = np.uint64(offset * twiddle_step), (first_row + offset) * pitch
            for i in range(start, start + side, BYTES // plane.itemsize):
                a, b = _load_complex(plane, i), _load_complex(plane, i + step)
                c, d = _load_complex(plane, i + 2 * step), _load_complex(plane, i + 3 * step)
                if is_inverse:
                    a, b = _add_and_subtract(a, _rotate(b, twiddles, k + k))
                    c, d = _add_and_subtract(
                        _rotate(c, twiddles, k), _rotate(d, twiddles, k + k + k)
                    )
                    a, c = _add_and_subtract(a, c)
                    b, d = _add_and_subtract(b, (-d[1], d[0]))
                else:
                    a, c = _add_and_subtract(a, c)
                    b, d = _add_and_subtract(b, d)
                    a, b = _add_and_subtract(a, b)
                    c, d = _add_and_subtract(c, (d[1], -d[0]))
                    b = _rotate(b, twiddles, k + k)
                    c, d = _rotate(c, twiddles, k), _rotate(d, twiddles, k + k + k)
                _store_complex(plane, i, a)
                _store_complex(plane, i + step, b)
                _store_complex(plane, i + 2 * step, c)
                _store_complex(plane, i + 3 * step, d)


@inner
def _apply_radix_2_stage(plane: Array) -> None:
    """Replace each pair of adjacent rows by their sum and difference."""
    side, pitch = plane.shape[1:]
    for start in range(0, side * pitch, 2 * pitch):
        for i in range(start, start + side, BYTES // plane.itemsize):
            a, b = _add_and_subtract(_load_complex(plane, i), _load_complex(plane, i + pitch))
            _store_complex(plane, i, a)
            _store_complex(plane, i + pitch, b)


@inner
def _transform_columns(plane: Array, twiddles: Array, is_inverse: bool) -> None:
    """Compute an unscaled FFT in place. Frequencies are in bit-reversed order, both ways."""
    # The side is 4 ** stage_count, or twice that, which needs one radix-2 stage.
    stage_count, is_odd = divmod(round(np.log2(plane.shape[1])), 2)
    if is_odd and is_inverse:
        _apply_radix_2_stage(plane)
    for step in range(stage_count):
        stage = step if is_inverse else stage_count - 1 - step
        _apply_radix_4_stage(plane, twiddles, 1 << (2 * stage + is_odd), is_inverse)
    if is_odd and not is_inverse:
        _apply_radix_2_stage(plane)


@inner
def _transpose(source: Array, target: Array) -> None:
    side, pitch = source.shape[1:]
    if isinstance(source[0, 0, 0], np.float32):
        for first in (0, side * pitch):
            for y in range(0, side, LANES):
                for x in range(0, side, LANES):
                    index, transposed_index = first + y * pitch + x, first + x * pitch + y
                    transpose_tile(source, index, pitch, target, transposed_index, pitch)
    else:
        for part in range(2):
            for y in range(side):
                for x in range(side):
                    target[part, x, y] = source[part, y, x]


@serial
def _transform_plane(source: Array, target: Array, twiddles: Array, is_inverse: bool) -> None:
    """Write the transposed 2-D FFT of `source` to `target`. `source` is overwritten."""
    factors = twiddles[int(is_inverse)]
    _transform_columns(source, factors, is_inverse)
    _transpose(source, target)
    _transform_columns(target, factors, is_inverse)


@inner
def _multiply_spectra(filters: Array, colours: Array, out: Array) -> None:
    """Set `out` to the quaternion product of the complex conjugate of `filters` with `colours`.

    `colours` has three complex planes, and the others four.
    The complex unit commutes with i, j and k.
    """
    side, pitch = out.shape[2:]
    size, zero = side * pitch, splat(out.dtype.type(0))
    for start in range(0, size, pitch):
        for i in range(start, start + side, BYTES // out.itemsize):
            red, green = _load_complex(colours[0], i), _load_complex(colours[1], i)
            blue = _load_complex(colours[2], i)
            real, imaginary = (zero, red[0], green[0], blue[0]), (zero, red[1], green[1], blue[1])
            f0, f1 = _load_complex(filters[0], i), _load_complex(filters[1], i)
            f2, f3 = _load_complex(filters[2], i), _load_complex(filters[3], i)
            filter_real = f0[0], f1[0], f2[0], f3[0]
            filter_imaginary = f0[1], f1[1], f2[1], f3[1]
            rr, ii = multiply(filter_real, real), multiply(filter_imaginary, imaginary)
            ri, ir = multiply(filter_real, imaginary), multiply(filter_imaginary, real)
            _store_complex(out[0], i, (rr[0] + ii[0], ri[0] - ir[0]))
            _store_complex(out[1], i, (rr[1] + ii[1], ri[1] - ir[1]))
            _store_complex(out[2], i, (rr[2] + ii[2], ri[2] - ir[2]))
            _store_complex(out[3], i, (rr[3] + ii[3], ri[3] - ir[3]))


@inner
def _read_tile(image: Array, rows: Array, columns: Array, part: int, planes: Array) -> None:
    """Copy the first n `rows` and `columns` of `image` to `part` of three `planes`."""
    side = planes.shape[2]
    for y in range(side):
        row = image[rows[y]].reshape(-1)
        red, green, blue = planes[0, part, y], planes[1, part, y], planes[2, part, y]
        for x in range(side):
            # Unsigned indices omit Numba's handling of negative ones.
            i = np.uint64(3 * columns[x])
            red[x], green[x], blue[x] = row[i], row[i + np.uint64(1)], row[i + np.uint64(2)]


@inner
def _write_tile(planes: Array, part: int, top: int, left: int, step: int, out: Array) -> None:
    """Interleave `step` rows and columns of `part` of four `planes` into `out`, (H, 4W)."""
    for y in range(min(step, len(out) - top)):
        row = out[top + y, 4 * left : 4 * (left + step)]
        for x in range(len(row) // 4):
            row[4 * x], row[4 * x + 1] = planes[0, part, y, x], planes[1, part, y, x]
            row[4 * x + 2], row[4 * x + 3] = planes[2, part, y, x], planes[3, part, y, x]


@serial
def _filter_tile_pairs(
    start: int,
    stop: int,
    corners: Array,
    step: int,
    image: Array,
    rows: Array,
    columns: Array,
    spectra: Array,
    twiddles: Array,
    out: Array,
) -> None:
    """Filter the pairs of tiles at `corners[start:stop]`. A tile fills `step`² pixels of `out`."""
    # Each transform writes to the plane before its source, which the last one left in the cache.
    colours = np.empty((4, *spectra.shape[2:]), image.dtype)
    products = np.empty((5, *spectra.shape[2:]), image.dtype)
    # With literal arguments, Numba would compile `_transform_plane` once for each value.
    forward, inverse = np.bool_(False), np.bool_(True)
    for pair in corners[start:stop]:
        for part in range(2):
            _read_tile(image, rows[pair[part, 0] :], columns[pair[part, 1] :], part, colours[1:])
        for index in range(3):
            _transform_plane(colours[index + 1], colours[index], twiddles, forward)
        for vector in range(len(spectra)):
            _multiply_spectra(spectra[vector], colours, products[1:])
            for index in range(4):
                _transform_plane(products[index + 1], products[index], twiddles, inverse)
            for part in range(2):
                _write_tile(products, part, pair[part, 0], pair[part, 1], step, out[vector])


@functools.lru_cache(maxsize=16)
def _get_twiddles(side: int, dtype: np.dtype) -> Array:
    """Return exp(∓2πik / side) as (forward or inverse, k, cosine or sine)."""
    angles = np.outer([-1, 1], 2 * np.pi * np.arange(side) / side)
    return np.dstack([np.cos(angles), np.sin(angles)]).astype(dtype)


@functools.lru_cache(maxsize=16)
def _plan_tiles(height: int, width: int, window: int) -> tuple[int, Array]:
    """Return the cheapest tile side, a power of two, and the corners as (pairs, 2, 2)."""

    def estimate_cost(side: int) -> float:
        step = side - window + 1
        pair_count = math.ceil(math.ceil(height / step) * math.ceil(width / step) / 2)
        # A pair has 3 forward and 4 inverse transforms, and the filter has 4.
        transform_count = 7 * pair_count + 4
        return transform_count * side**2 * math.log2(side) ** 2  # squared, for cache misses

    min_side = max(_MIN_TILE_SIDE, 2 ** window.bit_length())
    side = min((min_side * factor for factor in (1, 2, 4, 8)), key=estimate_cost)
    step = side - window + 1
    corners = [(top, left) for top in range(0, height, step) for left in range(0, width, step)]
    if len(corners) % 2:
        corners.append(corners[-1])
    return side, np.reshape(corners, (-1, 2, 2))


def correlate_by_fourier(image: Array, filters: Array) -> Array:
    """Return the sum of filter times pixel over each window, as (H, W, d, 4).

    `image` is (H, W, 3), and `filters` (d, w, w, 4) of the same type.
    """
    (height, width), window = image.shape[:2], filters.shape[1]
    side, corners = _plan_tiles(height, width, window)
    twiddles = _get_twiddles(side, image.dtype)
    padded = np.zeros((len(filters), 4, 2, side, side + LANES), image.dtype)
    padded[:, :, 0, :window, :window] = filters.transpose(0, 3, 1, 2) / side**2
    spectra = np.empty_like(padded)
    for index in np.ndindex(len(filters), 4):
        _transform_plane(padded[index], spectra[index], twiddles, False)

    rows, columns = (get_mirror_indices(size, window // 2, side) for size in (height, width))
    out = np.empty((len(filters), height, 4 * width), image.dtype)
    arguments = corners, side - window + 1, image, rows, columns, spectra, twiddles, out
    run_by_size(_filter_tile_pairs, len(corners), out.size, *arguments)
    return np.ascontiguousarray(out.reshape(-1, height, width, 4).transpose(1, 2, 0, 3))
