"""Sampling of square windows from an image, as quaternion vectors."""

import numpy as np

from .._core.arrays import Array
from .._core.jit import nonallocating
from ..quaternion.planar import create_planes

SAMPLINGS = ("overlapping", "abutting", "random")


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


@nonallocating
def _copy_windows(image: Array, corners: Array, window: int, out: Array) -> None:
    """Fill the imaginary parts of `out`, (N, window², 4). A grey image supplies all three."""
    green, blue = min(1, image.shape[2] - 1), image.shape[2] - 1
    for n in range(len(corners)):
        for dy in range(window):
            source, target = image[corners[n, 0] + dy, corners[n, 1] :], out[n, dy * window :]
            for dx in range(window):
                target[dx, 1], target[dx, 2] = source[dx, 0], source[dx, green]
                target[dx, 3] = source[dx, blue]


def extract_quaternion_windows(image: Array, corners: Array, window: int) -> Array:
    """Return windows of an (H, W, 3) or (H, W, 1) image as pure quaternions, (N, window², 4)."""
    out = np.zeros((len(corners), window**2, 4), np.float32)
    _copy_windows(image, corners, window, out)
    return out


def extract_planar_windows(image: Array, corners: Array, window: int) -> Array:
    """Return `extract_quaternion_windows` in the layout of `quaternion.planar`."""
    planes = create_planes(len(corners), window**2, np.float32)
    _copy_windows(image, corners, window, planes.swapaxes(1, 2))
    return planes
