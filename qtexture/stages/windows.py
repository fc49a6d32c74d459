"""Sampling of square windows from an image, as quaternion vectors."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .._core.arrays import Array, as_contiguous
from .._core.jit import inner, nonallocating, serial
from .._core.simd import LANES, load, splat, store, sum_lanes
from .._core.threads import map_parallel
from ..quaternion.algebra import multiply
from ..quaternion.eigen import Operator
from ..quaternion.planar import load_quaternions, store_quaternions

SAMPLINGS = ("overlapping", "abutting", "random")
_BATCH_SIZE = 900  # windows per task; fixed, so that the sums do not depend on the thread count
_IMAGINARY_UNITS = np.eye(4, dtype=np.float32)[1:]


def get_grid_corners(shape: tuple[int, ...], window: int, stride: int) -> Array:
    """Return the top left corners, (N, 2), of windows on a regular grid."""
    counts = [(size - window) // stride + 1 for size in shape[:2]]
    return np.ascontiguousarray(np.indices(counts).reshape(2, -1).T * stride)


def sample_window_corners(
    shape: tuple[int, ...], window: int, sampling: str, rng: np.random.Generator
) -> Array:
    """Return (N, 2) corners by one of `SAMPLINGS`. "random" has the same N as "overlapping"."""
    stride = window if sampling == "abutting" else (window + 1) // 2
    corners = get_grid_corners(shape, window, stride)
    if sampling == "random":
        return rng.integers(0, np.array(shape[:2]) - window + 1, corners.shape)
    return corners


def extract_quaternion_windows(image: Array, corners: Array, window: int) -> Array:
    """Return windows of an (H, W, 3) or (H, W, 1) image as pure quaternions, (N, window², 4)."""
    windows = sliding_window_view(image, (window, window), axis=(0, 1))[tuple(corners.T)]
    out = np.zeros((len(corners), window, window, 4), np.float32)
    out[..., 1:] = windows.transpose(0, 2, 3, 1)
    return out.reshape(len(corners), -1, 4)


@nonallocating
def _sum_windows(pixels: Array, starts: Array, offsets: Array, sums: Array) -> None:
    """Add the real windows to `sums`. Each is the SIMD vectors at its start plus `offsets`."""
    for start in starts:
        for index in range(len(offsets)):
            total = load(sums, index * LANES) + load(pixels, start + offsets[index])
            store(sums, index * LANES, total)


@inner
def _accumulate_windows(
    pixels: Array, starts: Array, offsets: Array, mean: Array, weights: Array, sums: Array
) -> None:
    """Add x (xᵀ `weights`) to `sums`, both (4, len(mean)), for each centred real window x."""
    window = np.empty_like(mean)
    for start in starts:
        real = i = j = k = splat(np.float32(0))
        for index in range(len(offsets)):
            x = load(pixels, start + offsets[index]) - load(mean, index * LANES)
            store(window, index * LANES, x)
            w = load_quaternions(weights, index * LANES)
            real, i, j, k = real + x * w[0], i + x * w[1], j + x * w[2], k + x * w[3]
        real, i = splat(sum_lanes(real)), splat(sum_lanes(i))
        j, k = splat(sum_lanes(j)), splat(sum_lanes(k))
        for index in range(0, len(window), LANES):
            x, s = load(window, index), load_quaternions(sums, index)
            store_quaternions(
                sums, index, (s[0] + x * real, s[1] + x * i, s[2] + x * j, s[3] + x * k)
            )


@serial
def _multiply_by_scatter(
    pixels: Array, starts: Array, offsets: Array, mean: Array, indices: Array, vector: Array
) -> Array:
    """Return the sum of x (xᴴ `vector`) over the centred windows x, in planar layout.

    `indices[entry, channel]` is the index of that value in a real window, such as `mean`.
    """
    weights, sums = np.zeros((4, len(mean)), np.float32), np.zeros((4, len(mean)), np.float32)
    # A colour is a real combination of the units i, j and k, whose conjugates are their negatives.
    for entry, channel in np.ndindex(indices.shape):
        product = multiply(_IMAGINARY_UNITS[channel], vector[:, entry])
        for part in range(4):
            weights[part, indices[entry, channel]] = -product[part]
    _accumulate_windows(pixels, starts, offsets, mean, weights, sums)
    result = np.zeros_like(vector)
    for entry, channel in np.ndindex(indices.shape):
        product = multiply(_IMAGINARY_UNITS[channel], sums[:, indices[entry, channel]])
        for part in range(4):
            result[part, entry] += product[part]
    return result


def create_scatter_operator(image: Array, corners: Array, window: int) -> Operator:
    """Return the product with the scatter matrix of the centred windows of (H, W, 3) `image`.

    The windows are read from the image, which fits in the cache when their copies would not.
    Each row of a window is read as whole SIMD vectors, whose surplus values get zero weights.
    """
    pixels, row_size = np.append(as_contiguous(image), np.zeros(LANES, np.float32)), image[0].size
    starts = corners @ (row_size, 3)
    offsets = np.add.outer(np.arange(window) * row_size, np.arange(0, 3 * window, LANES)).ravel()
    batches = [starts[first : first + _BATCH_SIZE] for first in range(0, len(starts), _BATCH_SIZE)]
    sums = np.zeros((len(batches), len(offsets) * LANES), np.float32)
    for batch, batch_sums in zip(batches, sums, strict=True):
        _sum_windows(pixels, batch, offsets, batch_sums)
    mean = sums.sum(axis=0) / np.float32(len(starts))
    indices = np.arange(len(mean)).reshape(window, -1)[:, : 3 * window].reshape(-1, 3).copy()

    def add_scatter_product(target: Array, vector: Array) -> None:
        for product in map_parallel(
            lambda batch: _multiply_by_scatter(pixels, batch, offsets, mean, indices, vector),
            batches,
        ):
            target += product

    return add_scatter_product
