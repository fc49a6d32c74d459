from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import qtexture as qt
from qtexture.quaternion.algebra import matmul
from qtexture.quaternion.eigen import find_eigenpairs_iteratively
from qtexture.quaternion.lanczos import add_scatter_product
from qtexture.quaternion.planar import convert_to_planes
from tests import naive
from tests.naive import create_quaternions


@pytest.mark.parametrize("shape, rank", [((40, 9), 1), ((40, 9), 4), ((7, 20), 3), ((300, 150), 1)])
def test_qpca_matches_the_svd_and_fixes_the_gauge(shape, rank):
    x = create_quaternions(*shape)
    model = qt.QPCA(rank).fit(x)
    singular_values = naive.compute_singular_values((x - x.mean(0)).swapaxes(0, 1))
    expected = singular_values[:rank] ** 2 / (len(x) - 1)
    assert_allclose(model.explained_variance_, expected)
    assert_allclose((model.transform(x) ** 2).sum((0, 2)) / (len(x) - 1), expected)
    rotated = naive.hamilton(x[::-1], np.array([0.5, -0.5, 0.5, 0.5]))
    assert_allclose(qt.QPCA(rank).fit(rotated).components_, model.components_, atol=1e-9)
    for component in model.components_:
        largest = component[np.argmax((component**2).sum(1))]
        assert largest[0] > 0 and np.abs(largest[1:]).max() < 1e-12


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("leading", "is_iterative"),
    [([9, 7, 5, 3], True), ([9, 7, 7, 3], False), ([9, 9, 9, 9], False), ([9, 0, 0, 0], False)],
)
def test_qpca_finds_every_copy_of_a_repeated_eigenvalue(leading, is_iterative, dtype):
    u, _, v = qt.qsvd(create_quaternions(100, 200))
    singular_values = np.concatenate([leading, leading[-1] * 0.5 ** np.arange(1, 97)])
    half = matmul(u * singular_values[:, None], qt.conjugate(v).swapaxes(0, 1)).swapaxes(0, 1)
    x = np.concatenate([half, -half]).astype(dtype)
    model = qt.QPCA(4).fit(x)
    expected = 2 * np.square(leading) / (len(x) - 1)
    assert_allclose(model.explained_variance_, expected, rtol=1e-4, atol=1e-6)
    assert_allclose((model.transform(x) ** 2).sum((0, 2)) / 399, expected, rtol=1e-4, atol=1e-6)
    if is_iterative:
        operator = partial(add_scatter_product, convert_to_planes(x, dtype))
        assert find_eigenpairs_iteratively(operator, 100, x.dtype, 4) is not None


def test_transform_multiplies_on_the_left_and_is_invertible():
    x = create_quaternions(30, 6)
    model = qt.QPCA(6).fit(x)
    expected = naive.hamilton(naive.conjugate(model.components_), (x - model.mean_)[:, None]).sum(2)
    assert_allclose(model.transform(x), expected, atol=1e-12)
    assert_allclose(model.inverse_transform(expected), x, atol=1e-12)


@pytest.mark.parametrize("rank", [1, 2])
def test_fit_does_not_modify_the_samples(rank):
    x = create_quaternions(20, 16)
    qt.QPCA(rank).fit(x)
    assert_array_equal(x, create_quaternions(20, 16))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: qt.QPCA(5).fit(np.ones((9, 3, 4))), "n_components"),
        (lambda: qt.QPCA(1).transform(np.ones((9, 3, 4))), "not fitted"),
    ],
)
def test_errors_name_the_invalid_argument(call, message):
    with pytest.raises(ValueError, match=message):
        call()
