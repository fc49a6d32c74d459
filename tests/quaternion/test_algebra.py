import numpy as np
import pytest
from numpy.testing import assert_allclose

import qtexture as qt
from tests import naive
from tests.naive import create_quaternions


@pytest.mark.parametrize("shapes", [((), ()), ((7,), ()), ((3, 1), (5,)), ((0,), ()), ((9,), (9,))])
def test_hamilton_broadcasts_like_numpy(shapes):
    a, b = create_quaternions(*shapes[0]), create_quaternions(*shapes[1], seed=1)
    assert_allclose(qt.hamilton(a, b), naive.hamilton(a, b), atol=1e-14)
    assert a.flags.writeable and b.flags.writeable


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("count", [1024, 1025, 20_001, 1_050_001])  # on one thread and on several
def test_hamilton_matches_numpy_at_each_size(count, dtype):
    a, b = create_quaternions(2, count).astype(dtype)
    for left, right in (a, b), (a[0], b), (a, b[0]), (a[::-1], np.asfortranarray(b)):
        product = qt.hamilton(left, right)
        assert product.dtype == dtype
        assert_allclose(product, naive.hamilton(left, right), atol=100 * np.finfo(dtype).eps)


@pytest.mark.parametrize("seed", range(5))
def test_hamilton_is_associative_and_preserves_norms(seed):
    a, b, c = create_quaternions(3, 50, seed=seed)
    ab = qt.hamilton(a, b)
    assert_allclose(qt.hamilton(ab, c), qt.hamilton(a, qt.hamilton(b, c)), atol=1e-12)
    assert_allclose(qt.conjugate(ab), qt.hamilton(qt.conjugate(b), qt.conjugate(a)), atol=1e-12)
    assert_allclose((ab**2).sum(1), (a**2).sum(1) * (b**2).sum(1))
    assert qt.hamilton([0, 1, 0, 0], [0, 0, 1, 0]).tolist() == [0, 0, 0, 1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: qt.hamilton(np.ones(3), np.ones(4)), "a must have the shape"),
        (lambda: qt.hamilton(np.ones((4, 3)), np.ones((4, 3))), "a must have the shape"),
        (lambda: qt.hamilton(np.ones((2, 4)), np.ones((3, 4))), "do not broadcast"),
    ],
)
def test_errors_name_the_invalid_argument(call, message):
    with pytest.raises(ValueError, match=message):
        call()
