"""Singular value and eigenvector decompositions of quaternion matrices."""

import numpy as np
from numpy.typing import ArrayLike

from .._core.arrays import Array
from .._core.validation import ParameterError, check_integer
from .algebra import (
    compute_gauge_factors,
    compute_gram_matrix,
    conjugate,
    matmul,
    multiply_rows,
    validate_quaternions,
)
from .lanczos import bidiagonalize, tridiagonalize
from .planar import convert_from_planes, convert_to_planes, create_planes

_MIN_GRAM_RATIO = 1e-3  # singular values below this fraction of the largest lose digits in Aᴴ A
_MAX_ITERATIONS = 96  # for one eigenvector, before the complete reduction is used instead


def qsvd(a: ArrayLike, rank: int | None = None) -> tuple[Array, Array, Array]:
    """Compute the singular value decomposition a = u diag(s) vᴴ of a quaternion matrix.

    Parameters
    ----------
    a : (m, n, 4) array_like
        The matrix, with finite entries.
    rank : int, optional
        The number r of leading singular values to return. The default is min(m, n).

    Returns
    -------
    u : (m, r, 4) ndarray of float64
        Orthonormal left singular vectors. The largest entry of each is real and positive.
    s : (r,) ndarray of float64
        The singular values, in descending order.
    v : (n, r, 4) ndarray of float64
        Orthonormal right singular vectors.

    Examples
    --------
    >>> import numpy as np
    >>> import qtexture as qt
    >>> a = np.zeros((2, 2, 4))
    >>> a[0, 0], a[1, 1] = (0, 2, 0, 0), (3, 0, 0, 4)  # diag(2i, 3 + 4k)
    >>> u, s, v = qt.qsvd(a)
    >>> s.round(6)
    array([5., 2.])
    """
    a = validate_quaternions("a", a, ("m", "n"))
    m, n = a.shape[:2]
    rank = min(m, n) if rank is None else check_integer("rank", rank)
    if rank > min(m, n):
        raise ParameterError(
            "rank", f"must be at most {min(m, n)} for a {m}x{n} matrix, not {rank}"
        )
    scale = max(float(a.max()), -float(a.min())) or 1.0  # prevents overflow of squares
    columns = np.divide(a.swapaxes(0, 1) if m >= n else conjugate(a), scale, dtype=float)
    is_low_rank = 2 * rank < min(m, n)
    left, s, right = _decompose_truncated(columns, rank) if is_low_rank else _decompose(columns)
    u, v = (left[:rank], right[:rank]) if m >= n else (right[:rank], left[:rank])
    factors = compute_gauge_factors(u)
    u, v = (np.ascontiguousarray(multiply_rows(side, factors).swapaxes(0, 1)) for side in (u, v))
    return u, s[:rank] * scale, v


def _combine_vectors(coefficients: Array, planes: Array, length: int) -> Array:
    """Return the real linear combinations of planar vectors, as (combinations, length, 4)."""
    combined = coefficients @ planes.reshape(len(planes), -1)
    return convert_from_planes(combined.reshape(len(combined), 4, -1), length)


def _decompose(columns: Array) -> tuple[Array, Array, Array]:
    """Return the SVD of the tall matrix with these `columns`. Singular vectors are rows."""
    n, m = columns.shape[:2]
    left, right, band = create_planes(n, m), create_planes(n, n), np.zeros((n, n))
    bidiagonalize(convert_to_planes(columns), m, left, right, band)
    u, s, vt = np.linalg.svd(band)
    return _combine_vectors(u.T, left, m), s, _combine_vectors(vt, right, n)


def _decompose_truncated(columns: Array, rank: int) -> tuple[Array, Array, Array]:
    """Find the leading right subspace from Aᴴ A, then decompose A on that subspace."""
    rows = np.ascontiguousarray(columns.swapaxes(0, 1))
    subspace = find_leading_eigenpairs(conjugate(rows), rank)[1].swapaxes(0, 1)
    left, s, right = _decompose(matmul(rows, subspace).swapaxes(0, 1))
    if s[-1] < _MIN_GRAM_RATIO * s[0]:
        return _decompose(columns)
    return left, s, matmul(subspace, right.swapaxes(0, 1)).swapaxes(0, 1)


def find_leading_eigenpairs(vectors: Array, rank: int) -> tuple[Array, Array]:
    """Return the `rank` largest eigenvalues of the sum of x xᴴ over the rows x of (m, n, 4).

    The second result is their eigenvectors, (rank, n, 4).
    """
    if rank == 1:
        return find_first_eigenpair(convert_to_planes(vectors, vectors.dtype), vectors.shape[1])
    # Stopping Lanczos early could miss a repeated eigenvalue.
    return _reduce_gram_matrix(vectors, rank)


def find_first_eigenpair(planes: Array, length: int) -> tuple[Array, Array]:
    """Return `find_leading_eigenpairs` at rank 1, for planar vectors of `length` quaternions."""
    max_steps = min(length, _MAX_ITERATIONS)
    eigenpair = _run_lanczos(planes, length, True, 1, [*range(4, max_steps, 2), max_steps])
    return eigenpair or _reduce_gram_matrix(convert_from_planes(planes, length), 1)


def _reduce_gram_matrix(vectors: Array, rank: int) -> tuple[Array, Array]:
    n = vectors.shape[1]
    eigenpairs = _run_lanczos(convert_to_planes(compute_gram_matrix(vectors)), n, False, rank, [n])
    assert eigenpairs, "a complete reduction has no residual"
    return eigenpairs


def _run_lanczos(
    columns: Array, length: int, is_factor: bool, rank: int, checkpoints: list[int]
) -> tuple[Array, Array] | None:
    """Return the leading eigenpairs at the first step count in `checkpoints` that converges."""
    basis = create_planes(checkpoints[-1] + 1, length, columns.dtype)
    band = np.zeros((len(basis), len(basis)))
    # In general position, so that it misses no eigenvector, and near that of image windows.
    initial = 0.1 * np.sin(np.arange(1.0, 4 * length + 1) ** 2).reshape(length, 4) + (1, 0, 0, 0)
    basis[0, :, :length] = initial.T / np.linalg.norm(initial)
    tolerance = 100 * np.finfo(columns.dtype).eps
    for start, stop in zip([0, *checkpoints], checkpoints, strict=False):
        tridiagonalize(start, stop, columns, length, is_factor, basis, band)
        values, ritz_vectors = np.linalg.eigh(band[:stop, :stop])
        if abs(band[stop, stop - 1] * ritz_vectors[-1, -1]) <= tolerance * abs(values[-1]):
            vectors = _combine_vectors(ritz_vectors[:, ::-1][:, :rank].T, basis[:stop], length)
            return np.maximum(values[::-1][:rank], 0), vectors
    return None
