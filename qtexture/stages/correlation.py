"""Direct correlation of an image's channels with real filters, and the padding that it uses.

The image is mirrored about its edge pixels, and the centre of a window of side w is pixel w // 2.
"""

import functools

import numpy as np

from .._core.arrays import Array
from .._core.jit import serial
from .._core.threads import run_by_size


@functools.lru_cache(maxsize=64)
def get_mirror_indices(size: int, before: int, after: int) -> Array:
    """Return the indices that pad an axis by mirroring. They must not be modified."""
    return np.pad(np.arange(size), (before, after), "reflect")


def get_window_indices(shape: tuple[int, ...], window: int) -> list[Array]:
    """Return the row and column indices that pad an image so that every window is complete."""
    return [get_mirror_indices(size, window // 2, (window - 1) // 2) for size in shape[:2]]


@serial
def _correlate_rows(start: int, stop: int, padded: Array, weights: Array, out: Array) -> None:
    filter_count, channel_count, window = weights.shape[:3]
    width = out.shape[1]
    sums = np.empty(width, out.dtype)
    for y in range(start, stop):
        for index in range(filter_count):
            sums[:] = 0
            for channel, dy, dx in np.ndindex(channel_count, window, window):
                weight, row = weights[index, channel, dy, dx], padded[channel, y + dy, dx:]
                for x in range(width):
                    sums[x] += weight * row[x]
            for x in range(width):
                out[y, x, index] = sums[x]


def correlate_directly(image: Array, weights: Array) -> Array:
    """Correlate (H, W, C) `image` with (F, C, w, w) `weights`, and return (H, W, F)."""
    rows, columns = get_window_indices(image.shape, weights.shape[2])
    padded = np.moveaxis(image, 2, 0).take(rows, axis=1).take(columns, axis=2)
    out = np.empty((*image.shape[:2], len(weights)), image.dtype)
    run_by_size(_correlate_rows, len(out), out.size, padded, weights, out)
    return out
