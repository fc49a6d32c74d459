"""The Hamilton product, and the matrix operations built on it."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._core.arrays import Array, as_contiguous
from .._core.jit import inner, nonallocating
from .._core.threads import run_by_size
from .._core.validation import ParameterError, check_numeric

_CONJUGATE_SIGNS = np.array([1, -1, -1, -1], np.int8)
# e_a e_b = sum over c of STRUCTURE_CONSTANTS[a, b, c] e_c, for the units e = (1, i, j, k).
_PRODUCT_UNITS = np.array([[0, 1, 2, 3], [1, 0, 3, 2], [2, 3, 0, 1], [3, 2, 1, 0]])
_PRODUCT_SIGNS = np.array([[1, 1, 1, 1], [1, -1, 1, -1], [1, -1, -1, 1], [1, 1, -1, -1]], np.int8)
STRUCTURE_CONSTANTS = np.eye(4, dtype=np.int8)[_PRODUCT_UNITS] * _PRODUCT_SIGNS[..., None]
_GAUGE_TOLERANCE = 1e-3
_FLOAT64 = np.dtype(np.float64)


def validate_quaternions(
    name: str, values: ArrayLike, axes: tuple[str, ...] | None = None
) -> Array:
    """Return `values` as a float32 or float64 array whose last axis has length 4.

    If the other `axes` are named, the array must have them, and be finite and non-empty.
    """
    array = np.asarray(values)
    check_numeric(name, array.dtype)
    if array.shape[-1:] != (4,) or (axes and array.ndim != len(axes) + 1):
        expected = ", ".join(axes or ("...",))
        raise ParameterError(name, f"must have the shape ({expected}, 4), not {array.shape}")
    if axes and array.size == 0:
        raise ParameterError(name, f"is empty: its shape is {array.shape}")
    if axes and not np.isfinite(array).all():
        raise ParameterError(name, "has NaN or infinite values")
    return array if array.dtype == np.float32 else array.astype(np.float64, copy=False)


@inner
def multiply(a: Any, b: Any) -> Any:
    """Return the product of two 4-tuples of scalars or of vectors (Shi and Funt's Eq. 1)."""
    return (
        a[0] * b[0] - a[1] * b[1] - a[2] * b[2] - a[3] * b[3],
        a[1] * b[0] + a[0] * b[1] - a[3] * b[2] + a[2] * b[3],
        a[2] * b[0] + a[3] * b[1] + a[0] * b[2] - a[1] * b[3],
        a[3] * b[0] - a[2] * b[1] + a[1] * b[2] + a[0] * b[3],
    )


@nonallocating
def _multiply_range(start: int, stop: int, a: Array, b: Array, out: Array) -> None:
    """Multiply the quaternions `start` to `stop` of the flat arrays `a` and `b`."""
    a, b, out = a[4 * start :], b[4 * start :], out[4 * start :]  # indices from 0 are vectorized
    for index in range(stop - start):
        i = 4 * index
        out[i], out[i + 1], out[i + 2], out[i + 3] = multiply(
            (a[i], a[i + 1], a[i + 2], a[i + 3]), (b[i], b[i + 1], b[i + 2], b[i + 3])
        )


def hamilton(a: Any, b: Any) -> Array:
    """Compute the Hamilton product of two quaternion arrays.

    Parameters
    ----------
    a, b : (..., 4) array_like
        The left and right factors, as (real, i, j, k). The leading axes broadcast.

    Returns
    -------
    (..., 4) ndarray
        The products `a b`: float32 if both factors are, otherwise float64.

    References
    ----------
    .. [1] L. Shi and B. Funt, "Quaternion color texture segmentation", Computer Vision and Image
       Understanding 107, 88-96, 2007, Eq. 1.

    Examples
    --------
    >>> import qtexture as qt
    >>> qt.hamilton([0, 1, 0, 0], [0, 0, 1, 0])  # i j = k
    array([0., 0., 0., 1.])
    """
    # For a thousand products, validation and broadcasting would cost more than the kernel.
    is_float64 = type(a) is np.ndarray and type(b) is np.ndarray and a.dtype is b.dtype is _FLOAT64
    if not (is_float64 and a.shape == b.shape and a.shape[-1:] == (4,)):
        a, b = _broadcast_factors(a, b)
    out = np.empty(a.shape, a.dtype)
    run_by_size(_multiply_range, out.size // 4, out.size, a.ravel(), b.ravel(), out.ravel())
    return out


def _broadcast_factors(a: ArrayLike, b: ArrayLike) -> list[Array]:
    """Return `a` and `b` as quaternion arrays of one shape and type."""
    a, b = validate_quaternions("a", a), validate_quaternions("b", b)
    try:
        shape = np.broadcast_shapes(a.shape, b.shape)
    except ValueError:
        raise ValueError(f"a and b do not broadcast: shapes {a.shape} and {b.shape}") from None
    factors = (each if each.shape == shape else np.broadcast_to(each, shape) for each in (a, b))
    return [as_contiguous(each, np.result_type(a, b)) for each in factors]


def conjugate(q: ArrayLike) -> Array:
    """Negate the imaginary parts of a quaternion array.

    Parameters
    ----------
    q : (..., 4) array_like
        Quaternions, as (real, i, j, k).

    Returns
    -------
    (..., 4) ndarray
        The conjugates: float32 if `q` is, otherwise float64.

    Examples
    --------
    >>> import qtexture as qt
    >>> qt.conjugate([1, 2, 3, 4])
    array([ 1., -2., -3., -4.])
    """
    return validate_quaternions("q", q) * _CONJUGATE_SIGNS


def matmul(a: Array, b: Array) -> Array:
    """Multiply the quaternion matrices (m, n, 4) and (n, p, 4), as one real matrix product."""
    right = np.tensordot(b, STRUCTURE_CONSTANTS, (2, 1)).transpose(0, 2, 1, 3)
    return (a.reshape(len(a), -1) @ right.reshape(4 * len(b), -1)).reshape(len(a), -1, 4)


def compute_gram_matrix(vectors: Array) -> Array:
    """Return the sum of x xᴴ over the rows x of (m, n, 4), as an (n, n, 4) array of columns."""
    flat = vectors.reshape(len(vectors), -1)
    n = vectors.shape[1]
    moments = (flat.T @ flat).reshape(n, 4, 4 * n)
    # Entry [j, i] is x_i conj(x_j): the sum over a, b of x_ia x_jb e_a conj(e_b).
    units = (STRUCTURE_CONSTANTS * _CONJUGATE_SIGNS[:, None]).astype(flat.dtype)
    return np.sum([moments[:, b].reshape(n, n, 4) @ units[:, b] for b in range(4)], axis=0)


def compute_gauge_factors(vectors: Array) -> Array:
    """Return the unit right factors, (r, 4), that make each row's largest entry real and positive.

    `vectors` is (r, n, 4). The first entry within 0.1% of the largest is used, so that rounding
    cannot decide a tie.
    """
    norms = np.sqrt(np.einsum("rnq,rnq->rn", vectors, vectors))
    pivots = np.argmax(norms >= (1 - _GAUGE_TOLERANCE) * norms.max(1, keepdims=True), axis=1)
    rows = np.arange(len(vectors))
    return vectors[rows, pivots] * _CONJUGATE_SIGNS / norms[rows, pivots, None]


def multiply_rows(vectors: Array, factors: Array) -> Array:
    """Multiply each row of (r, n, 4) `vectors` on the right by its quaternion in (r, 4)."""
    return vectors @ np.einsum("rb,abc->rac", factors, STRUCTURE_CONSTANTS)


def fix_gauge(vectors: Array) -> Array:
    """Return the rows of (r, n, 4) `vectors`, each with its largest entry real and positive."""
    return multiply_rows(vectors, compute_gauge_factors(vectors))
