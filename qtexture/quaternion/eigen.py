"""The leading eigenpairs of the scatter matrix H: the sum of x xᴴ over quaternion vectors x.

Eigenvalues are (rank,), in descending order, and eigenvectors (rank, n, 4).
"""

from collections.abc import Callable

import numpy as np

from .._core.arrays import Array
from .algebra import compute_gram_matrix
from .lanczos import add_matrix_product, extend_tridiagonal
from .planar import combine_vectors, convert_to_planes, create_planes, extend_basis

# A function of the planar vectors (target, x) that adds H x to target.
type Operator = Callable[[Array, Array], None]

_MIN_STEPS_PER_PAIR = 4  # before the first test of convergence
_MAX_STEP_FRACTION = 0.25  # of n; more steps cost about as much as the direct method
_MIN_STEP_LIMIT, _MAX_STEP_LIMIT = 32, 96
# A start vector in general position has a larger component than this along any eigenvector.
_MIN_START_COMPONENT = 1e-4


def find_eigenpairs_directly(vectors: Array, rank: int) -> tuple[Array, Array]:
    """Form H from (m, n, 4) `vectors`, and reduce all of it to a real tridiagonal matrix."""
    length = vectors.shape[1]
    basis, band = _create_workspace(length, length, np.dtype(np.float64))
    columns = convert_to_planes(compute_gram_matrix(vectors))
    for k in range(length):
        add_matrix_product(columns, basis[k + 1], basis[k])
        extend_tridiagonal(k, length, basis, band)
    values, coefficients = _compute_ritz_pairs(band[:length, :length])
    return np.maximum(values[:rank], 0), combine_vectors(coefficients[:rank], basis[:-1], length)


def find_eigenpairs_iteratively(
    operator: Operator, length: int, dtype: np.dtype, rank: int
) -> tuple[Array, Array] | None:
    """Run Lanczos on vectors of `length` entries, with one call of `operator` a step.

    Return None if it does not converge quickly, or if it may have missed a repeated eigenvalue.
    """
    step_limit = np.clip(int(_MAX_STEP_FRACTION * length), _MIN_STEP_LIMIT, _MAX_STEP_LIMIT)
    step_limit = min(step_limit, length - 1)
    basis, band = _create_workspace(step_limit, length, dtype)
    tolerance = 100 * np.finfo(dtype).eps
    for stop in range(1, step_limit + 1):
        operator(basis[stop], basis[stop - 1])
        extend_tridiagonal(stop - 1, length, basis, band)
        if stop < _MIN_STEPS_PER_PAIR * rank:
            continue
        values, coefficients = _compute_ritz_pairs(band[:stop, :stop])
        residuals = np.abs(band[stop, stop - 1] * coefficients[:, -1])
        if residuals[:rank].max() <= tolerance * values[0]:
            break
    else:
        return None
    if rank > 1:
        is_converged = residuals <= np.sqrt(tolerance) * values[rank - 1]
        is_converged[:rank] = True
        found = combine_vectors(coefficients[is_converged], basis[:stop], length).astype(dtype)
        if not _is_remaining_spectrum_below(values[rank - 1], found, operator, step_limit):
            return None
    return np.maximum(values[:rank], 0), combine_vectors(coefficients[:rank], basis[:stop], length)


def _is_remaining_spectrum_below(
    bound: float, eigenvectors: Array, operator: Operator, step_limit: int
) -> bool:
    """Return whether every eigenvalue of H, but those of `eigenvectors`, is shown to be < `bound`.

    One Lanczos run finds only one eigenvector of a repeated eigenvalue, so a second run starts
    from another vector, orthogonal to `eigenvectors`. That vector's component along an eigenvector
    above `bound` is at most the product of β / (bound - θ), over the off-diagonal entries β and
    the Ritz values θ.
    """
    first, length = eigenvectors.shape[:2]
    basis = create_planes(step_limit + 1, length, eigenvectors.dtype)
    basis[:first] = convert_to_planes(eigenvectors, eigenvectors.dtype)
    extend_basis(basis, first, length, basis[first])  # replaces zero by an arbitrary unit vector
    band = np.zeros((len(basis), len(basis)))
    for stop in range(first + 1, step_limit + 1):
        operator(basis[stop], basis[stop - 1])
        extend_tridiagonal(stop - 1, length, basis, band)
        values = np.linalg.eigvalsh(band[first:stop, first:stop])
        if values[-1] >= bound:
            return False
        if np.prod(band.diagonal(-1)[first:stop] / (bound - values)) < _MIN_START_COMPONENT:
            return True
    return False


def _create_workspace(step_count: int, length: int, dtype: np.dtype) -> tuple[Array, Array]:
    """Return the `basis`, with its start vector, and the `band` of `extend_tridiagonal`."""
    basis = create_planes(step_count + 1, length, dtype)
    # In general position, so that it misses no eigenvector, and near that of image windows.
    basis[0, :, :length] = 0.1 * np.sin(np.arange(1.0, 4 * length + 1) ** 2).reshape(length, 4).T
    basis[0, 0, :length] += 1
    basis[0] /= np.linalg.norm(basis[0])
    return basis, np.zeros((step_count + 1, step_count + 1))


def _compute_ritz_pairs(band: Array) -> tuple[Array, Array]:
    """Return the descending eigenvalues of the symmetric `band`, and its eigenvectors as rows."""
    values, vectors = np.linalg.eigh(band)
    return values[::-1], vectors.T[::-1]
