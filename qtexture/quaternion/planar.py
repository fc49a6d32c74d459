"""Kernels on quaternion vectors in planar layout: (4, n), zero-padded to whole SIMD vectors."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .._core.arrays import Array
from .._core.jit import inner, serial
from .._core.simd import BYTES, load, splat, store, sum_lanes
from .algebra import multiply

_ROW_BYTES = 64  # the widest SIMD vector, so that a pickled array suits every processor
_MIN_NORM_RATIO = 0.7  # a vector that shrinks further in one Gram-Schmidt pass gets a second


def create_planes(count: int, length: int, dtype: DTypeLike = np.float64) -> Array:
    """Return `count` zero vectors of `length` quaternions, in planar layout."""
    itemsize = np.dtype(dtype).itemsize
    lane_count = _ROW_BYTES // itemsize
    pitch = math.ceil(length / lane_count) * lane_count
    buffer = np.zeros(count * 4 * pitch * itemsize + _ROW_BYTES, np.uint8)
    offset = -buffer.ctypes.data % _ROW_BYTES  # no SIMD vector then spans two cache lines
    return np.ndarray((count, 4, pitch), dtype, buffer, offset)


def convert_to_planes(vectors: Array, dtype: DTypeLike = np.float64) -> Array:
    """Copy (count, n, 4) `vectors` to planar layout."""
    planes = create_planes(len(vectors), vectors.shape[1], dtype)
    planes[..., : vectors.shape[1]] = vectors.swapaxes(1, 2)
    return planes


def convert_from_planes(planes: Array, length: int) -> Array:
    """Copy planar vectors of `length` quaternions to (count, length, 4)."""
    return np.ascontiguousarray(planes[..., :length].swapaxes(1, 2))


def combine_vectors(coefficients: Array, planes: Array, length: int) -> Array:
    """Return the real linear combinations of planar vectors, as (combinations, length, 4)."""
    combined = coefficients @ planes.reshape(len(planes), -1)
    return convert_from_planes(combined.reshape(len(combined), 4, -1), length)


@inner
def load_quaternions(x: Array, i: int) -> Any:
    """Return one SIMD vector of each part of `x`, from entry i."""
    pitch = x.shape[1]
    return load(x, i), load(x, i + pitch), load(x, i + 2 * pitch), load(x, i + 3 * pitch)


@inner
def store_quaternions(x: Array, i: int, parts: Any) -> None:
    """Write one SIMD vector of each part of `x`, from entry i."""
    pitch = x.shape[1]
    store(x, i, parts[0])
    store(x, i + pitch, parts[1])
    store(x, i + 2 * pitch, parts[2])
    store(x, i + 3 * pitch, parts[3])


@inner
def compute_inner_product(a: Array, x: Array) -> Any:
    """Return the quaternion aᴴ x, as a tuple."""
    real = i = j = k = splat(x.dtype.type(0))
    for index in range(0, x.shape[1], BYTES // x.itemsize):
        p = load_quaternions(a, index)
        q = multiply((p[0], -p[1], -p[2], -p[3]), load_quaternions(x, index))
        real, i, j, k = real + q[0], i + q[1], j + q[2], k + q[3]
    return sum_lanes(real), sum_lanes(i), sum_lanes(j), sum_lanes(k)


@inner
def add_product(target: Array, a: Array, q: Any) -> None:
    """Add `a` times the quaternion tuple `q`, on the right, to `target`."""
    factor = splat(q[0]), splat(q[1]), splat(q[2]), splat(q[3])
    for i in range(0, a.shape[1], BYTES // a.itemsize):
        p, t = multiply(load_quaternions(a, i), factor), load_quaternions(target, i)
        store_quaternions(target, i, (t[0] + p[0], t[1] + p[1], t[2] + p[2], t[3] + p[3]))


@inner
def add_scaled(target: Array, scale: float, x: Array) -> None:
    """Add the real multiple `scale` of `x` to `target`."""
    factor = splat(x.dtype.type(scale))
    for i in range(0, x.size, BYTES // x.itemsize):
        store(target, i, load(target, i) + factor * load(x, i))


@inner
def assign_scaled(target: Array, scale: float, x: Array) -> None:
    """Set `target` to the real multiple `scale` of `x`."""
    factor = splat(x.dtype.type(scale))
    for i in range(0, x.size, BYTES // x.itemsize):
        store(target, i, factor * load(x, i))


@inner
def compute_norm(x: Array) -> float:
    """Return the Euclidean norm of `x`, summed in float64."""
    total = 0.0
    for part in range(4):
        for i in range(x.shape[1]):
            total += np.float64(x[part, i]) * x[part, i]
    return np.sqrt(total)


@serial
def extend_basis(basis: Array, count: int, length: int, x: Array) -> float:
    """Orthonormalize `x` against `basis[:count]` into `basis[count]`, and return its residual norm.

    `x` has `length` quaternions, and is overwritten. If it lies in the span of the basis, the
    result is 0 and the new vector is an arbitrary orthogonal one.
    """
    # About the square root of the smallest normal number, below which squares lose precision.
    min_norm, retry_count = 1e-19 if x.itemsize == 4 else 1e-154, 0
    while True:
        norm = compute_norm(x)
        for _ in range(2):
            for row in range(count):
                q = compute_inner_product(basis[row], x)
                add_product(x, basis[row], (-q[0], -q[1], -q[2], -q[3]))
            previous_norm, norm = norm, compute_norm(x)
            if norm > _MIN_NORM_RATIO * previous_norm + min_norm:
                assign_scaled(basis[count], 1 / norm, x)
                return 0.0 if retry_count else norm
        retry_count += 1
        for i in range(4 * length):  # a deterministic vector in general position
            x[i % 4, i // 4] = np.sin((count + retry_count) * (i + 1.0) * (i + 1.0))
