"""The filter bank: the cosine basis of a window, which is close to the PCA basis of most images."""

import functools

import numpy as np

from ..._core.arrays import Array

# The last filters are half-wave rectified, for bright and dark spots. Part of the model format.
SPOT_FILTER_COUNT = 2


def _create_cosine_basis(window: int) -> Array:
    """Return (u, v, y, x): the orthonormal basis of the two-dimensional DCT-II."""
    indices = np.arange(window)
    cosines = np.cos(np.pi * indices[:, None] * (indices + 0.5) / window)
    cosines /= np.linalg.norm(cosines, axis=1, keepdims=True)
    return np.einsum("uy,vx->uvyx", cosines, cosines)


@functools.cache
def create_filters(window: int, channel_count: int) -> Array:
    """Return the (n, w, w, D) filters of one pyramid level.

    The first channel has the whole basis, and each other one the two gradients of 3 x 3 pixels.
    """
    if window == 0:
        return np.empty((0, 1, 1, channel_count), np.float32)
    basis = _create_cosine_basis(window)
    grey = [basis[0, 1], basis[1, 0]]
    for u, v in list(np.ndindex(window, window))[1:]:
        # The sum and the difference of (u, v) and (v, u) distinguish a pattern from its flip.
        is_paired = (u + v) % 2 == 1 and (u * v > 0 or u + v == 1)
        if is_paired:
            grey.append((basis[u, v] + np.sign(v - u) * basis[v, u]) / 2**0.5)
        else:
            grey.append(basis[u, v])
    small_basis = _create_cosine_basis(3)
    padding = window // 2 - 1
    gradients = [np.pad(small_basis[0, 1], padding), np.pad(small_basis[1, 0], padding)]
    spot = np.pad([[1.0]], window // 2) - 1 / window**2
    channels = np.eye(channel_count)
    return np.array(
        [
            *(weights[..., None] * channels[0] for weights in grey),
            *(weights[..., None] * channel for channel in channels[1:] for weights in gradients),
            *(weights[..., None] * channels[0] for weights in (spot, -spot)),
        ],
        np.float32,
    )


@functools.cache
def create_symmetrizer(windows: tuple[int, ...], channel_count: int) -> Array:
    """Return the (F, F) matrix that averages each cell feature over flips and quarter turns.

    Those permute the filters of a level, up to a sign that the rectification removes.
    """
    submatrices = [np.eye(channel_count)]  # along the diagonal
    for window in filter(None, windows):
        filters = create_filters(window, channel_count)[:-SPOT_FILTER_COUNT]
        turns = [np.rot90(filters, count, (1, 2)) for count in range(4)]
        transformed = np.array(turns + [each[:, ::-1] for each in turns])
        is_match = abs(np.einsum("iyxc,tjyxc->tij", filters, transformed)) > 0.999
        submatrices += [is_match.mean(0) / is_match.mean(0).sum(1), np.eye(SPOT_FILTER_COUNT)]
    starts = np.cumsum([0, *map(len, submatrices)])
    matrix = np.zeros((starts[-1], starts[-1]), np.float32)
    for start, submatrix in zip(starts, submatrices, strict=False):
        stop = start + len(submatrix)
        matrix[start:stop, start:stop] = submatrix
    return matrix
