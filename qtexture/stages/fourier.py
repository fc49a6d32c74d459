"""The correlation of `correlation.py` through the Fourier transform, for large windows.

Only the columns are transformed, so a butterfly works on whole rows and nothing is transposed.
Each frequency is then correlated along its row: w taps in place of w². The filters are real, so
two bands of the image are transformed together, as the real and imaginary parts of one signal.
"""

import math

import numpy as np
from numba import prange

from .._core.arrays import Array
from .._core.jit import inner, kernel, serial
from .._core.simd import BYTES, LANES, load, splat, store
from .._core.threads import run_by_size
from .correlation import (
    STRIP_WIDTH,
    correlate_row,
    gather_planes,
    get_mirror_indices,
    interleave_row,
)

_TILE_WIDTH = 96  # columns per task, a multiple of STRIP_WIDTH
_STAGE_TAPS = 2  # the cost of one FFT stage, in filter taps


@inner
def _apply_butterflies(
    signal: Array, twiddles: Array, half: int, width: int, inverse: bool
) -> None:
    """Apply one radix-2 stage to `width` columns of (real and imaginary, length, pitch)."""
    length, pitch = signal.shape[1:]
    imaginary, lanes = length * pitch, BYTES // signal.itemsize
    for start in range(0, length, 2 * half):
        for k in range(half):
            cos, sin = splat(twiddles[half + k, 0]), splat(twiddles[half + k, 1])
            for a in range((start + k) * pitch, (start + k) * pitch + width, lanes):
                b = a + half * pitch
                ar, ai = load(signal, a), load(signal, a + imaginary)
                br, bi = load(signal, b), load(signal, b + imaginary)
                if inverse:
                    br, bi = br * cos - bi * sin, bi * cos + br * sin
                store(signal, a, ar + br)
                store(signal, a + imaginary, ai + bi)
                br, bi = ar - br, ai - bi
                if not inverse:
                    br, bi = br * cos + bi * sin, bi * cos - br * sin
                store(signal, b, br)
                store(signal, b + imaginary, bi)


@serial
def _transform_columns(signal: Array, twiddles: Array, width: int, inverse: bool) -> None:
    """Compute an unscaled FFT in place. Frequencies are in bit-reversed order, both ways."""
    half = 1 if inverse else signal.shape[1] // 2
    while 0 < half < signal.shape[1]:
        _apply_butterflies(signal, twiddles, half, width, inverse)
        half = half * 2 if inverse else half // 2


@inner
def _fill_conjugate_taps(spectra: Array, frequency: int, taps: Array) -> None:
    """Write the product with conj(filter) as real `taps`, (2 outputs, channels, 2 inputs, 4w)."""
    size = taps.shape[3]
    for channel in range(taps.shape[1]):
        real = spectra[0, frequency, channel * size :]
        imaginary = spectra[1, frequency, channel * size :]
        for i in range(size):
            taps[0, channel, 0, i] = taps[1, channel, 1, i] = real[i]
            taps[0, channel, 1, i], taps[1, channel, 0, i] = imaginary[i], -imaginary[i]


@inner
def _filter_tile(planes: Array, spectra: Array, twiddles: Array, window: int, out: Array) -> None:
    """Filter the two consecutive bands of rows in `planes` into `out`, (h, w, groups, 4)."""
    channels, length, width = len(planes), len(twiddles), out.shape[1]
    signals = planes.reshape(channels, 2, length, -1)
    # With literal arguments, Numba would compile `_transform_columns` once for each value.
    forward, inverse = np.bool_(False), np.bool_(True)
    for channel in range(channels):
        _transform_columns(signals[channel], twiddles, width + window - 1, forward)
    taps = np.empty((2, channels, 2, 4 * window), planes.dtype)
    weights, inputs = taps.reshape(2, -1, 1, window, 4), planes.reshape(2 * channels, length, -1)
    sums = np.zeros((2, length, 4, -(-width // STRIP_WIDTH) * STRIP_WIDTH), planes.dtype)
    for group in range(len(spectra)):
        for frequency in range(length):
            _fill_conjugate_taps(spectra[group], frequency, taps)
            for band in range(2):
                row = sums[band, frequency]
                correlate_row(inputs, weights[band], frequency, 0, width, row)
        _transform_columns(sums.reshape(2, length, -1), twiddles, sums[0, 0].size, inverse)
        for y in range(len(out)):
            interleave_row(sums[divmod(y, length - window + 1)], group, out[y])


@kernel
def _correlate_tiles(
    start: int,
    stop: int,
    image: Array,
    spectra: Array,
    twiddles: Array,
    rows: Array,
    columns: Array,
    out: Array,
) -> None:
    """Filter the tiles from `start` to `stop`. `rows` has the row indices of each pair of bands."""
    window, tiles_per_row = len(columns) - out.shape[1] + 1, -(-out.shape[1] // _TILE_WIDTH)
    height = 2 * (len(twiddles) - window + 1)
    for tile in prange(start, stop):
        pair, left = tile // tiles_per_row, tile % tiles_per_row * _TILE_WIDTH
        planes = gather_planes(image, rows[pair], columns[left : left + _TILE_WIDTH + window - 1])
        target = out[pair * height : (pair + 1) * height, left : left + _TILE_WIDTH]
        _filter_tile(planes, spectra, twiddles, window, target)


def _choose_band_length(height: int, window: int) -> int:
    """Return the power of two that minimizes the cost of overlap-save on `height` rows."""

    def estimate_cost(stages: int) -> int:
        pairs = math.ceil(height / (2**stages - window + 1) / 2)
        return pairs * 2**stages * (window + _STAGE_TAPS * stages)

    return 2 ** min(range(window.bit_length(), window.bit_length() + 4), key=estimate_cost)


def correlate_by_fourier(image: Array, weights: Array) -> Array:
    """Correlate (H, W, C) `image` with `weights`, like `correlate_directly`."""
    (height, width), window = image.shape[:2], weights.shape[2]
    length = _choose_band_length(height, window)
    step = length - window + 1
    angles = 2 * np.pi * (np.frexp(np.arange(length))[0] - 0.5)  # entry half + k is pi k / half
    twiddles = np.column_stack([np.cos(angles), np.sin(angles)]).astype(image.dtype)

    size = weights[0, :, 0].size
    spectra = np.zeros((len(weights), 2, length, size + -size % LANES), image.dtype)
    spectra[:, 0, :window, :size] = weights.swapaxes(1, 2).reshape(-1, window, size) / length
    for spectrum in spectra:
        _transform_columns(spectrum, twiddles, size, False)

    rows = get_mirror_indices(height, window // 2, -height % (2 * step) + (window - 1) // 2)
    bands = rows[np.arange(0, len(rows) - window + 1, step)[:, None] + np.arange(length)]
    columns = get_mirror_indices(width, window // 2, (window - 1) // 2)
    out = np.empty((height, width, len(weights), 4), image.dtype)
    band_pairs = bands.reshape(-1, 2 * length)
    tile_count = len(band_pairs) * -(-width // _TILE_WIDTH)
    run_by_size(
        _correlate_tiles, tile_count, out.size, image, spectra, twiddles, band_pairs, columns, out
    )
    return out
