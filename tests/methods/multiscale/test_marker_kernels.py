"""The kernels and solvers of the fit to markers, against plain NumPy and SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from scipy.spatial.distance import cdist

from qtexture.methods.multiscale.filters import create_filters, create_symmetrizer
from qtexture.methods.multiscale.kernel_ridge import KernelExpansion, RidgeProblem
from qtexture.methods.multiscale.pixel_classifier import (
    PixelEmbedding,
    compute_levels,
    gather_windows,
)
from qtexture.methods.multiscale.supervised.samples import assign_folds, measure_contrast


def generate_values(*shape, seed=0):
    return np.random.default_rng(seed).random(shape, np.float32)


@pytest.mark.parametrize("width, landmark_count", [(5, 1), (32, 8), (77, 13)])
def test_the_expansion_sums_limited_distances(width, landmark_count):
    planes, landmarks = generate_values(3, 6, width), generate_values(landmark_count, 6, seed=1)
    radii, biases = 0.5 + generate_values(landmark_count), generate_values(3)
    coefficients = generate_values(landmark_count, 3, seed=2) - 0.5
    distances = cdist(planes.swapaxes(1, 2).reshape(-1, 6), landmarks)
    expected = np.minimum(distances, radii) @ coefficients + biases
    costs = KernelExpansion(landmarks, radii, coefficients, biases).evaluate(planes)
    assert_allclose(costs.swapaxes(1, 2).reshape(-1, 3), expected, atol=1e-5)


def test_the_expansion_rounds_alike_at_every_position():
    planes = generate_values(2, 6, 99)
    expansion = KernelExpansion(
        *(generate_values(*shape) for shape in [(9, 6), (9,), (9, 2), (2,)])
    )
    for start in 3, 50, 90:
        expected = expansion.evaluate(planes)[..., start:]
        assert_array_equal(expansion.evaluate(planes[..., start:]), expected)


def test_with_every_sample_as_a_landmark_the_solution_is_kernel_ridge_regression():
    samples, targets = generate_values(40, 5), generate_values(40, 2, seed=1)
    weights, points = 0.5 + generate_values(40, seed=2), generate_values(20, 5, seed=3)
    problem = RidgeProblem(samples, np.arange(40), 0.01)
    expansion = problem.create_expansion(problem.solve(targets, weights), 0.25)
    system = np.pad(cdist(samples, samples) - np.diag(0.01 / weights), (0, 1), constant_values=1)
    system[-1, -1] = 0
    solution = np.linalg.solve(system, np.pad(targets, [(0, 1), (0, 0)]))
    expected = cdist(points, samples) @ solution[:-1] + solution[-1] + 0.25
    assert_allclose(-expansion.evaluate(points.T[None])[0].T, expected, atol=0.005)


def test_left_out_scores_equal_those_of_refits():
    samples, targets = generate_values(90, 5), generate_values(90, 2, seed=1)
    weights, folds = generate_values(90, seed=2) / 45, np.arange(90) % 3
    problem = RidgeProblem(samples, np.arange(0, 90, 5), 0.001)
    solution, fold_solutions = problem.solve_left_out(targets, weights, folds, 3)
    scores = problem.score_left_out(fold_solutions, folds)
    assert_allclose(solution, problem.solve(targets, weights), atol=1e-3)
    for fold in range(3):
        expected = problem.design @ problem.solve(targets, weights * (folds != fold))
        assert_allclose(scores[folds == fold], expected[folds == fold], atol=1e-3)


@pytest.mark.parametrize("channel_count, width", [(1, 16), (3, 40)])
def test_pixel_features_are_compressed_derivatives_and_colours(channel_count, width):
    values, sigmas = generate_values(24, width, channel_count), np.array([1.0, 3.0])
    units, gains = 0.01 + generate_values(8), 1 + generate_values(8 + channel_count)

    def blur(plane, sigma):
        return ndimage.gaussian_filter(plane, sigma, mode="mirror", truncate=3, axes=(0, 1))

    def correlate(plane, weights):
        return ndimage.correlate(plane, np.array(weights), mode="mirror")

    colours, derivatives = blur(values, 0.7), []
    for smooth in (blur(values[..., 0], sigma) for sigma in sigmas):
        xx, yy = correlate(smooth, [[1, -2, 1]]), correlate(smooth, [[1], [-2], [1]])
        xy = correlate(smooth, np.outer([-0.5, 0, 0.5], [-0.5, 0, 0.5]))
        low, high = np.linalg.eigvalsh(np.array([[xx, xy], [xy, yy]]).T).T
        x, y = correlate(smooth, [[-0.5, 0, 0.5]]), correlate(smooth, [[-0.5], [0], [0.5]])
        derivatives += [high, low, np.hypot(x, y), colours[..., 0] - smooth]
    derivatives = np.dstack(derivatives)
    expected = gains * np.dstack([derivatives / np.sqrt(abs(derivatives) + units), colours])

    embedding, levels = (
        PixelEmbedding(sigmas, 0.7, units, gains),
        compute_levels(values, sigmas, 0.7),
    )
    features = embedding.transform(levels, 0, 24)[..., :width].swapaxes(1, 2)
    assert_allclose(features, expected, atol=1e-5)
    rows, columns = np.array([0, 7, 23]), np.array([width - 1, 5, 0])
    windows = gather_windows(levels, rows, columns)
    assert_array_equal(embedding.transform_windows(windows), features[rows, columns])


@pytest.mark.parametrize("channel_count", [1, 3])
def test_symmetrized_energies_ignore_flips_and_quarter_turns(channel_count):
    patch, filters = generate_values(5, 5, channel_count), create_filters(5, channel_count)
    symmetrizer = create_symmetrizer((5,), channel_count)[channel_count:, channel_count:]
    energies = [
        abs(np.tensordot(filters, each, 3)) for each in (patch, patch[::-1], np.rot90(patch))
    ]
    for other in energies[1:]:
        assert not np.allclose(other, energies[0], atol=1e-3)
        assert_allclose(other @ symmetrizer, energies[0] @ symmetrizer, atol=1e-5)


def test_folds_hold_whole_components_unless_one_is_most_of_its_class():
    labels, components = np.repeat([0, 1], 40), np.repeat([3, 1, 8, 5, 9], [10, 10, 10, 10, 40])
    expected = np.repeat([1, 0, 3, 2, 0, 1, 2, 3], 10)
    assert_array_equal(assign_folds(labels, components, 4), expected)


def test_only_a_consistent_difference_from_the_neighbours_is_thin():
    labels = np.repeat([0, 1, 2], [200, 200, 1])
    differences = np.random.default_rng(0).normal(0, 0.2, (401, 3))
    differences[labels > 0] -= 0.3
    thinness = measure_contrast(differences, labels)[0]
    assert thinness[0] < 0.2 and thinness[1] > 2 and thinness[2] <= 0
