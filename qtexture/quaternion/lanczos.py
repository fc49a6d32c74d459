"""Lanczos recurrences, which reduce a quaternion matrix to a small *real* banded one.

Their bases are orthonormal by construction, so repeated singular values need no special care,
unlike the paired columns of the complex adjoint. A matrix is an array of its columns in planar
layout. Output arrays must be zero on entry.
"""

from .._core.arrays import Array
from .._core.jit import serial
from .planar import add_product, add_scaled, compute_inner_product, extend_basis


@serial
def add_matrix_product(columns: Array, target: Array, x: Array) -> None:
    """Add A x to `target`, for the matrix A with these `columns`."""
    for j in range(len(columns)):
        add_product(target, columns[j], (x[0, j], x[1, j], x[2, j], x[3, j]))


@serial
def bidiagonalize(columns: Array, length: int, left: Array, right: Array, band: Array) -> None:
    """Fill U, V and the upper bidiagonal B with A V = U B, by Golub and Kahan's recurrence.

    A has n `columns` of `length` >= n entries. `left`, `right` and `band` receive U, V and B.
    """
    n = len(columns)
    for k in range(n):
        y, x = right[k], left[k]
        if k:  # otherwise y is zero, and `extend_basis` chooses the start vector
            for j in range(n):
                y[0, j], y[1, j], y[2, j], y[3, j] = compute_inner_product(columns[j], left[k - 1])
            add_scaled(y, -band[k - 1, k - 1], right[k - 1])
        norm = extend_basis(right, k, n, y)
        add_matrix_product(columns, x, y)
        if k:
            band[k - 1, k] = norm
            add_scaled(x, -norm, left[k - 1])
        band[k, k] = extend_basis(left, k, length, x)


@serial
def add_scatter_product(columns: Array, target: Array, x: Array) -> None:
    """Add A Aᴴ x to `target`, for the matrix A with these `columns`."""
    for j in range(len(columns)):
        add_product(target, columns[j], compute_inner_product(columns[j], x))


@serial
def extend_tridiagonal(k: int, length: int, basis: Array, band: Array) -> None:
    """Finish step `k` of H Q = Q T for a Hermitian H, given H `basis[k]` in `basis[k + 1]`.

    `basis` receives Q, whose vectors have `length` entries, and `band` the lower triangle of T.
    """
    vector, x = basis[k], basis[k + 1]
    band[k, k] = compute_inner_product(vector, x)[0]
    add_scaled(x, -band[k, k], vector)
    if k:
        add_scaled(x, -band[k, k - 1], basis[k - 1])
    if k + 1 < length:
        band[k + 1, k] = extend_basis(basis, k + 1, length, x)
