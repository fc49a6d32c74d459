import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from qtexture.methods import panjwani_healey
from qtexture.stages.region_graph import find_adjacent_pairs


def compute_vectors(image):
    """Return each pixel's z, (H, W, 16)."""
    padded = np.pad(image, [(1, 1), (1, 1), (0, 0)], "reflect")
    pairs = [
        (np.roll(padded, step, (0, 1)) + np.roll(padded, np.negative(step), (0, 1)))[1:-1, 1:-1]
        for step in panjwani_healey.NEIGHBOURS
    ]
    return np.dstack([np.ones(image.shape[:2]), *pairs, image])


def compute_loss(vectors):
    predictors, colours = vectors[:, :-3], vectors[:, -3:]
    residuals = colours - predictors @ np.linalg.lstsq(predictors, colours)[0]
    return len(vectors) / 2 * np.linalg.slogdet(residuals.T @ residuals / len(vectors))[1]


def test_square_scatters_equal_sums_of_outer_products():
    rng = np.random.default_rng(0)
    image, valid_mask = rng.random((14, 15, 3)), rng.random((14, 15)) < 0.9
    scatters = panjwani_healey.compute_square_scatters(
        np.moveaxis(image, -1, 0), valid_mask, 4, 0.5
    )
    vectors = compute_vectors(image) * valid_mask[..., None]
    for row, column in np.ndindex(4, 4):
        z = vectors[4 * row : 4 * row + 4, 4 * column : 4 * column + 4].reshape(-1, 16)
        expected = z.T @ z + 0.5 * z[:, 0].sum() * np.diag([0] + [2] * 12 + [1] * 3)
        assert_allclose(np.triu(scatters[row, column]), np.triu(expected))


@pytest.mark.parametrize(("min_count", "max_cost"), [(3, np.inf), (8, np.inf), (1, 40.0)])
def test_merging_equals_greedy_least_squares(min_count, max_cost):
    rng = np.random.default_rng(0)
    labels = np.arange(12).reshape(3, 4).repeat(8, 0).repeat(8, 1)
    image = rng.random((24, 32, 3)) * rng.uniform(0.3, 1, (12, 3))[labels]
    vectors = compute_vectors(image)
    while len(np.unique(labels)) > min_count:
        losses = {k: compute_loss(vectors[labels == k]) for k in np.unique(labels)}
        cost, a, b = min(
            (compute_loss(vectors[np.isin(labels, (a, b))]) - losses[a] - losses[b], a, b)
            for a, b in find_adjacent_pairs(labels)
        )
        if cost > max_cost:
            break
        labels[labels == b] = a
    scatters = panjwani_healey.compute_square_scatters(np.moveaxis(image, -1, 0), None, 8, 0.0)
    expected = np.unique(labels[::8, ::8], return_inverse=True)[1]
    assert 0 < expected.max() < 11
    assert_array_equal(panjwani_healey.merge_squares(scatters, min_count, max_cost), expected)
