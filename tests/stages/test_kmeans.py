import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from qtexture.stages import kmeans
from tests.naive import create_noise


def compute_squared_distances(points, centroids):
    return ((points[:, None].astype(float) - centroids) ** 2).sum(axis=2)


def seed_in_numpy(points, draws):
    centroids = points[[int(draws[0, 0] * len(points))]]
    for trial_draws in draws[1:]:
        distances = compute_squared_distances(points, centroids).min(axis=1)
        candidates = points[np.searchsorted(distances.cumsum(), trial_draws * distances.sum())]
        inertias = np.minimum(compute_squared_distances(points, candidates).T, distances).sum(
            axis=1
        )
        centroids = np.vstack([centroids, candidates[inertias.argmin()]])
    return centroids


def run_lloyd_in_numpy(points, centroids, max_iterations):
    inertia = 0
    for _ in range(max_iterations):
        distances, previous = compute_squared_distances(points, centroids), centroids
        labels, inertia = distances.argmin(axis=1), distances.min(axis=1).sum()
        centroids = np.array([points[labels == k].mean(axis=0) for k in range(len(centroids))])
        if ((centroids - previous) ** 2).sum() <= 1e-4 * points.var(axis=0).mean():
            break
    return inertia, centroids


@pytest.mark.parametrize(("restarts", "iterations"), [(1, 0), (1, 1), (1, 300), (4, 300)])
@pytest.mark.parametrize("shape", [(37, 1), (500, 3), (1201, 9)])
def test_kmeans_equals_greedy_seeding_and_lloyd_in_numpy(shape, restarts, iterations):
    points = create_noise(*shape)
    draws = np.random.default_rng(1).random((restarts, 6, 3))
    runs = [run_lloyd_in_numpy(points, seed_in_numpy(points, each), iterations) for each in draws]
    centroids = kmeans.kmeans(points, 6, np.random.default_rng(1), restarts, iterations)
    assert_allclose(centroids, min(runs, key=lambda run: run[0])[1], atol=1e-5)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("shape", [(1, 3), (225, 1), (20_003, 5)])
def test_assignment_equals_argmin(shape, order):
    points, centroids = create_noise(*shape).copy(order), 0.7 * create_noise(7, shape[1])
    expected = compute_squared_distances(points, centroids).argmin(axis=1)
    assert_array_equal(kmeans.assign_clusters(points, centroids), expected)


def test_identical_points_give_finite_centroids():
    assert_array_equal(kmeans.kmeans(np.ones((5, 2)), 9, np.random.default_rng(0)), np.ones((5, 2)))


def test_kmeans_recovers_separated_clusters():
    points = create_noise(1500, 5) + 20 * np.eye(5, dtype=np.float32)[np.arange(1500) % 5]
    centroids = kmeans.kmeans(points, 5, np.random.default_rng(0), restarts=2)
    nearest = ((points[:, None] - centroids) ** 2).sum(2).argmin(1)
    assert_array_equal(kmeans.assign_clusters(points, centroids), nearest)
    assert_allclose(centroids, [points[nearest == k].mean(0) for k in range(5)], atol=1e-4)
    assert np.bincount(nearest).tolist() == [300] * 5


@pytest.mark.parametrize("dimension", [1, 3])
def test_farthest_points_equal_those_of_numpy(dimension):
    points = np.random.default_rng(0).normal(size=(300, dimension)).astype(np.float32)
    centres = points[:1]
    while len(centres) < 9:
        distances = compute_squared_distances(points, centres).min(1)
        centres = np.vstack([centres, points[distances.argmax()]])
    expected = compute_squared_distances(points, centres).argmin(1)
    assert_array_equal(kmeans.partition_by_farthest_points(points, 9), expected)
