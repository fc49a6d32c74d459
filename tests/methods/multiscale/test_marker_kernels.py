"""The kernels and solvers of the fit to markers, against plain NumPy and SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from scipy.spatial.distance import cdist

from qtexture.methods.multiscale import pixel_classifier
from qtexture.methods.multiscale.decoding import add_upsampled_costs
from qtexture.methods.multiscale.filters import create_filters, create_symmetrizer
from qtexture.methods.multiscale.kernel_ridge import KernelExpansion, RidgeProblem
from qtexture.methods.multiscale.supervised.samples import (
    Samples,
    group_samples,
    measure_contrast,
    sample_smoothed,
)
from qtexture.methods.multiscale.supervised.spaces import measure_left_out_error
from qtexture.methods.multiscale.working_image import WorkingImage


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


@pytest.mark.parametrize("count, step", [(12, 1), (90, 3)])
def test_the_left_out_error_is_that_of_the_nearest_sample_in_another_group(count, step):
    features, weights = 100 + generate_values(count, 5), generate_values(count, seed=1)
    labels, groups = np.arange(3).repeat(count // 3), np.arange(count) // 2
    distances = cdist(features, features) + 1e9 * (groups[:, None] == groups)
    is_missed = labels[::step][distances[:, ::step].argmin(1)] != labels
    samples = Samples(None, None, labels, None, groups, weights)
    assert_allclose(measure_left_out_error(features, samples), weights @ is_missed, rtol=1e-5)


def test_smoothed_samples_are_binomial_means():
    values, pixels = generate_values(9, 7, 3), np.indices((9, 7)).reshape(2, -1)
    expected = ndimage.correlate(values, np.outer([1, 2, 1], [1, 2, 1])[..., None] / 16)
    assert_allclose(sample_smoothed(values, *pixels), expected.reshape(-1, 3), atol=1e-6)


@pytest.mark.parametrize("factor", [1, 2, 4])
def test_cell_costs_are_added_by_linear_interpolation(factor):
    cell_costs, costs = generate_values(5, 3, 11), generate_values(5 * factor, 3, 11 * factor)
    zoom = factor, 1, factor
    expected = costs + ndimage.zoom(cell_costs, zoom, order=1, mode="nearest", grid_mode=True)
    add_upsampled_costs(cell_costs, costs)
    assert_allclose(costs, expected, atol=1e-6)


def test_levels_are_close_to_gaussians_of_the_image():
    values, sigmas = generate_values(80, 70, 3), np.array([1.0, 3.0, 9.0])
    planes = [(values[..., 0], sigma) for sigma in sigmas] + [(each.T, 0.7) for each in values.T]
    levels = pixel_classifier.compute_levels(values, sigmas, 0.7)
    for level, (plane, sigma) in zip(levels, planes, strict=True):
        expected = np.pad(ndimage.gaussian_filter(plane, sigma, mode="mirror"), 1, "reflect")
        assert_allclose(level[:, :72], expected, atol=0.03 * expected.std())


@pytest.mark.parametrize("channel_count, width", [(1, 16), (3, 40)])
def test_pixel_features_are_compressed_derivatives_and_colours(channel_count, width):
    values, sigmas = generate_values(24, width, channel_count), np.array([1.0, 3.0])
    units, gains = 0.1 + generate_values(8), 1 + generate_values(8 + channel_count)

    def correlate(plane, weights):
        return ndimage.correlate(plane, np.array(weights), mode="mirror")

    levels = pixel_classifier.compute_levels(values, sigmas, 0.7)
    planes = levels[:, 1:-1, 1 : width + 1]
    colours, derivatives = planes[2:].transpose(1, 2, 0), []
    for smooth in planes[:2]:
        xx, yy = correlate(smooth, [[1, -2, 1]]), correlate(smooth, [[1], [-2], [1]])
        xy = correlate(smooth, np.outer([-0.5, 0, 0.5], [-0.5, 0, 0.5]))
        low, high = np.linalg.eigvalsh(np.array([[xx, xy], [xy, yy]]).T).T
        x, y = correlate(smooth, [[-0.5, 0, 0.5]]), correlate(smooth, [[-0.5], [0], [0.5]])
        derivatives += [high, low, np.hypot(x, y), colours[..., 0] - smooth]
    derivatives = np.dstack(derivatives)
    expected = gains * np.dstack([derivatives / (abs(derivatives) + units), colours])

    embedding = pixel_classifier.PixelEmbedding(sigmas, 0.7, units, gains)
    pixels = np.indices((24, width)).reshape(2, -1)[:, 1:]
    features = embedding.compress(pixel_classifier.sample_derivatives(levels, 2, *pixels))
    assert_allclose(features, expected[*pixels], atol=1e-5)

    shapes = (5, len(gains)), (5,), (5, 2), (2,)
    expansion = KernelExpansion(*(1 + generate_values(*shape) for shape in shapes))
    expansion = expansion._replace(radii=np.full(5, 1e9, np.float32))
    classifier = pixel_classifier.PixelClassifier(embedding, expansion)
    costs = classifier.compute_costs(WorkingImage(values, None))
    assert_allclose(costs, expansion.evaluate(expected.swapaxes(1, 2)), rtol=1e-5)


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


def test_groups_are_whole_components_unless_one_exceeds_75_percent_of_its_class():
    labels, components = np.repeat([0, 1], 40), np.repeat([3, 1, 8, 9], [4, 16, 20, 40])
    groups, weights = group_samples(labels, components)
    assert np.diff(groups).nonzero()[0].tolist() == [3, 19, 39, 49, 59, 69]
    assert len(np.unique(groups)) == 7
    assert_allclose(np.bincount(labels, weights), 0.5)
    assert_allclose(weights[4:20].sum(), 2 * weights[:4].sum())


def test_only_a_consistent_difference_from_the_neighbours_is_thin():
    labels = np.repeat([0, 1, 2], [200, 200, 1])
    differences = np.random.default_rng(0).normal(0, 0.2, (401, 3))
    differences[labels > 0] -= 0.3
    thinness = measure_contrast(differences, labels)[0]
    assert thinness[0] < 0.2 and thinness[1] > 2 and thinness[2] <= 0
