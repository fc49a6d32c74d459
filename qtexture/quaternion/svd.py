"""The singular value decomposition of a quaternion matrix."""

import numpy as np
from numpy.typing import ArrayLike

from .._core.arrays import Array
from .._core.validation import ParameterError, check_integer
from .algebra import (
    compute_gauge_factors,
    conjugate,
    matmul,
    multiply_rows,
    validate_quaternions,
)
from .eigen import find_eigenpairs_directly
from .lanczos import bidiagonalize
from .planar import combine_vectors, convert_to_planes, create_planes

_MIN_GRAM_RATIO = 1e-3  # singular values below this fraction of the largest lose digits in Aᴴ A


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

    References
    ----------
    .. [1] N. Le Bihan and S. J. Sangwine, "Quaternion principal component analysis of color
       images", IEEE International Conference on Image Processing, 809-812, 2003.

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


def _decompose(columns: Array) -> tuple[Array, Array, Array]:
    """Return the SVD of the tall matrix with these `columns`. Singular vectors are rows."""
    n, m = columns.shape[:2]
    left, right, band = create_planes(n, m), create_planes(n, n), np.zeros((n, n))
    bidiagonalize(convert_to_planes(columns), m, left, right, band)
    u, s, vt = np.linalg.svd(band)
    return combine_vectors(u.T, left, m), s, combine_vectors(vt, right, n)


def _decompose_truncated(columns: Array, rank: int) -> tuple[Array, Array, Array]:
    """Find the leading right subspace from Aᴴ A, then decompose A on that subspace."""
    rows = np.ascontiguousarray(columns.swapaxes(0, 1))
    subspace = find_eigenpairs_directly(conjugate(rows), rank)[1].swapaxes(0, 1)
    left, s, right = _decompose(matmul(rows, subspace).swapaxes(0, 1))
    if s[-1] < _MIN_GRAM_RATIO * s[0]:
        return _decompose(columns)
    return left, s, matmul(subspace, right.swapaxes(0, 1)).swapaxes(0, 1)
