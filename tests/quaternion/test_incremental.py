import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import qtexture as qt
from tests import naive
from tests.naive import create_low_rank_matrix, create_quaternions


@pytest.mark.parametrize("options", [{"n_components": 8}, {"epsilon": 1e-9}])
def test_incremental_at_full_rank_equals_batch(options):
    x = create_quaternions(50, 8)
    batch, model = qt.QPCA(8).fit(x), qt.IncrementalQPCA(**options)
    for sample in x[:20]:
        model.partial_fit(sample)
    model.partial_fit(x[20:])
    assert_allclose(model.mean_, batch.mean_, atol=1e-12)
    assert_allclose(model.explained_variance_, batch.explained_variance_)
    assert_allclose(model.components_, batch.components_, atol=1e-9)


def test_incremental_grows_to_the_rank_of_the_data_in_constant_memory():
    x = create_low_rank_matrix(400, 12, [9, 5, 2])
    model = qt.IncrementalQPCA(epsilon=1e-8).fit(x[:300])
    size = len(pickle.dumps(model))
    model.partial_fit(x[300:])
    assert len(pickle.dumps(model)) == size
    assert_allclose(model.inverse_transform(model.transform(x)), x, atol=1e-7)
    assert len(qt.IncrementalQPCA(2, epsilon=1e-8).fit(x).components_) == 2
    assert len(qt.IncrementalQPCA(epsilon=1e3).fit(x).components_) == 1


@pytest.mark.parametrize("rank", [1, 4, 12])
def test_truncated_updates_match_truncating_the_covariance(rank):
    x = create_quaternions(40, 15) * np.linspace(3, 1, 15)[:, None]
    covariance = np.zeros((30, 30), complex)
    for count in range(1, len(x)):
        offset = naive.compute_adjoint((x[count] - x[:count].mean(0))[:, None])
        covariance = count / (count + 1) * (covariance + offset @ offset.conj().T / (count + 1))
        values, vectors = np.linalg.eigh(covariance)
        values[: -2 * rank] = 0
        covariance = vectors * values @ vectors.conj().T
    model = qt.IncrementalQPCA(rank).fit(x)
    factor = model.components_ * np.sqrt(model.explained_variance_ * 39 / 40)[:, None, None]
    adjoint = naive.compute_adjoint(factor.swapaxes(0, 1))
    assert_allclose(adjoint @ adjoint.conj().T, covariance, atol=1e-10)


@pytest.mark.parametrize("noise", [0, 1e-9, 0.02, 1])
def test_components_stay_orthonormal_over_many_samples(noise):
    x = naive.matmul(create_quaternions(20_000, 2), create_quaternions(2, 9, seed=1))
    model = qt.IncrementalQPCA(4).fit(x + noise * create_quaternions(20_000, 9, seed=2))
    columns = model.components_.swapaxes(0, 1)
    assert_allclose(naive.matmul(naive.hermitian(columns), columns), naive.identity(4), atol=1e-9)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: qt.IncrementalQPCA(1).fit(np.ones((9, 3, 4))).partial_fit(np.ones((4, 4))),
            "3 features",
        ),
        (lambda: qt.IncrementalQPCA(4).fit(np.ones((9, 3, 4))), "n_components"),
    ],
)
def test_errors_name_the_invalid_argument(call, message):
    with pytest.raises(ValueError, match=message):
        call()
