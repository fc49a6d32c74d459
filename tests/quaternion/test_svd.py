import numpy as np
import pytest
from numpy.testing import assert_allclose

import qtexture as qt
from tests import naive
from tests.naive import create_low_rank_matrix, create_quaternions

MATRICES = {
    "tall": lambda: create_quaternions(30, 11),
    "wide": lambda: create_quaternions(11, 30),
    "row": lambda: create_quaternions(1, 5),
    "single": lambda: create_quaternions(1, 1),
    "zero": lambda: np.zeros((9, 7, 4)),
    "constant": lambda: np.ones((9, 12, 4)),
    "identity": lambda: naive.identity(10),
    "deficient": lambda: create_low_rank_matrix(20, 14, [3, 1]),
    "repeated": lambda: create_low_rank_matrix(20, 14, [5, 5, 5, 2, 2, 1]),
    "graded": lambda: create_low_rank_matrix(20, 14, np.logspace(0, -39, 14)),
    "huge": lambda: create_quaternions(8, 9) * 1e200,
    "tiny": lambda: create_quaternions(8, 9) * 1e-200,
}


@pytest.mark.parametrize("rank", [None, 1, 3])
@pytest.mark.parametrize("name", MATRICES)
def test_qsvd_reconstructs_and_stays_orthonormal(name, rank):
    a = MATRICES[name]()
    rank = rank and min(rank, *a.shape[:2])
    u, s, v = qt.qsvd(a, rank)
    tolerance = 1e-12 * np.abs(a).max()
    assert_allclose(s, naive.compute_singular_values(a)[:rank], rtol=0, atol=tolerance)
    for side in (u, v):
        assert_allclose(
            naive.matmul(naive.hermitian(side), side), naive.identity(len(s)), atol=1e-12
        )
    scaled = u * s[:, None]
    assert_allclose(naive.matmul(a, v), scaled, rtol=0, atol=tolerance)
    assert_allclose(naive.matmul(naive.hermitian(a), u), v * s[:, None], rtol=0, atol=tolerance)
    if rank is None:
        assert_allclose(naive.matmul(scaled, naive.hermitian(v)), a, rtol=0, atol=tolerance)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: qt.qsvd(np.full((3, 3, 4), np.nan)), "NaN"),
        (lambda: qt.qsvd(np.ones((3, 3, 4)), 4), "rank must be at most 3"),
    ],
)
def test_errors_name_the_invalid_argument(call, message):
    with pytest.raises(ValueError, match=message):
        call()
