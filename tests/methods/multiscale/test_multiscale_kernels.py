"""The image kernels of the multiscale method against NumPy or SciPy."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, stats
from skimage.measure import block_reduce

from qtexture._core.preprocessing import MaskedImage
from qtexture.methods.multiscale import features, patches, working_image
from qtexture.methods.multiscale.config import DEFAULTS
from qtexture.methods.multiscale.discriminants import (
    ColourClassifier,
    LinearClassifier,
    regularize_covariance,
)
from qtexture.methods.multiscale.edges import compute_edge_penalties
from qtexture.methods.multiscale.embedding import smooth_within_edges
from qtexture.methods.multiscale.filters import create_filters
from qtexture.methods.multiscale.intensity import ChannelTransform, transform_channels
from qtexture.methods.multiscale.unsupervised import oversegmentation
from qtexture.methods.multiscale.unsupervised.estimation import (
    fit_linear_classifier,
    split_groups,
)
from qtexture.methods.multiscale.unsupervised.regions import measure_borders
from qtexture.methods.multiscale.working_image import Grid, WorkingImage, create_working_image
from qtexture.stages.moments import compute_class_means
from qtexture.stages.morphology import find_interior, repeat_sites
from qtexture.stages.potts import FORBIDDEN_COST, STEPS
from tests.methods.multiscale.images import generate_uniform

IDENTITY = ChannelTransform(np.zeros(3), np.eye(3), np.full(3, 9.0))


def extract_windows(image, size):
    """Return the mirrored window of each pixel, (H, W, size, size, C)."""
    padded = np.pad(image, [(size // 2, (size - 1) // 2)] * 2 + [(0, 0)], "reflect")
    return np.moveaxis(sliding_window_view(padded, (size, size), (0, 1)), 2, -1)


@pytest.mark.parametrize("dtype, full_scale", [("f4", 1), ("f8", 1), ("u2", 65535)])
@pytest.mark.parametrize("band_count, channel_count", [(1, 1), (3, 3), (6, 4)])
def test_the_channel_transform_replaces_isolated_outliers(
    dtype, full_scale, band_count, channel_count
):
    values = 0.01 * generate_uniform(12, 37, band_count)
    values[0, 0] = values[3, 5, 0] = values[6, 20:22] = 1  # isolated
    values[9, 4:15], values[2:5, 30:33] = 0.1, 1  # a line and a square are only compressed
    values = (values * full_scale).astype(dtype)
    matrix = generate_uniform(band_count, channel_count, seed=1).astype(float)
    transform = ChannelTransform(np.full(band_count, 0.005), matrix, np.full(band_count, 0.015))

    centred = values / full_scale - 0.005
    is_outlier = abs(centred) > 0.015
    outlier_counts, inlier_counts, inlier_sums = (
        ndimage.correlate(terms.astype(float), np.ones((3, 3, 1)), mode="constant")
        for terms in (is_outlier, ~is_outlier, centred * ~is_outlier)
    )
    is_isolated = is_outlier & (outlier_counts < 3) & (inlier_counts >= 3)
    replaced = np.where(is_isolated, inlier_sums / inlier_counts.clip(1), centred)
    excess = np.log(np.maximum(abs(replaced) / 0.015, 1))
    compressed = replaced.clip(-0.015, 0.015) * np.minimum(1 + excess / 2, 3)
    result = transform_channels(MaskedImage(values, None), transform)
    assert_allclose(result, compressed @ matrix, atol=1e-6)


@pytest.mark.parametrize("stride", [3, 6, 8, 11, 16, 24])
def test_resampling_averages_boxes_of_the_mirrored_image(stride):
    image = generate_uniform(29, 43, 3)
    result = create_working_image(MaskedImage(image, None), IDENTITY, Grid(stride, 8, 4, 2)).values
    # On a grid of 16 subpixels per pixel, every box has integer bounds.
    expected, box_width = image, 2 * max(stride, 8)
    for size in image.shape[:2]:
        subpixels = np.pad(expected, [(1, 25), (0, 0), (0, 0)], "reflect").repeat(16, 0)
        starts = 16 + (2 * np.arange(-(-size // stride) * 8) + 1) * stride - box_width // 2
        expected = np.stack([subpixels[i : i + box_width].mean(0) for i in starts], 1)
    assert_allclose(result, expected, atol=1e-5)


def test_resampling_in_strips_equals_resampling_at_once(monkeypatch):
    image = MaskedImage(generate_uniform(70, 43, 3), None)
    expected = create_working_image(image, IDENTITY, Grid(11, 8, 4, 2)).values
    monkeypatch.setattr(working_image, "_MAX_STRIP_VALUES", 1)
    result = create_working_image(image, IDENTITY, Grid(11, 8, 4, 2)).values
    assert_allclose(result, expected, atol=1e-6)


@pytest.mark.parametrize("window", [3, 5])
@pytest.mark.parametrize("channel_count", [1, 3, 6])
def test_the_filters_ignore_the_mean_and_span_the_first_channel(window, channel_count):
    filters = create_filters(window, channel_count)
    assert_allclose(filters.sum((1, 2)), 0, atol=1e-6)
    assert np.linalg.matrix_rank(filters[..., 0].reshape(len(filters), -1), 1e-4) == window**2 - 1
    assert filters.any((0, 1, 2)).all()


@pytest.mark.parametrize(
    "channel_count, cell_size, step", [(1, 4, 1), (3, 8, 4), (5, 4, 2), (3, 4, 4)]
)
def test_cell_statistics_are_means_of_root_responses(channel_count, cell_size, step):
    image = generate_uniform(24, 88, channel_count)
    bank = [
        generate_uniform(count, size, size, channel_count, seed=count) - 0.5
        for count, size in [(19, 5), (8, 3), (5, 2)]
    ]
    bank[0][:16, 1, 2] = 0  # a tap that the kernel skips
    expected = [block_reduce(image, (cell_size, cell_size, 1), np.mean)]
    y, x = np.indices((24, 88))
    weights = (
        step * (x % step == np.array([0, 1, 3, 2, 2, 3, 1, 0])[y % cell_size] % step)[..., None]
    )
    for level, filters in enumerate(bank):
        reduced = block_reduce(image, (2**level, 2**level, 1), np.mean)
        responses = np.einsum("hwyxc,nyxc->hwn", extract_windows(reduced, len(filters[0])), filters)
        responses[..., -2:] = responses[..., -2:].clip(0)
        roots, size = np.sqrt(abs(responses)) * (1 if level else weights), cell_size >> level
        expected.append(block_reduce(roots, (size, size, 1), np.mean))
    result = features.compute_cell_statistics(WorkingImage(image, None), bank, cell_size, step)
    assert_allclose(result, np.dstack(expected), atol=1e-3)


def test_log_features_equal_numpy():
    statistics = 10 ** (6 * generate_uniform(5, 7, 9) - 4)
    expected = np.dstack([10 * statistics[..., :2], np.log(statistics[..., 2:] ** 2 + 0.01)])
    assert_allclose(features.compute_log_features(statistics, 2, 0.01), expected, atol=3e-5)


@pytest.mark.parametrize("channel_count, block_size, radius", [(1, 1, 7), (3, 2, 7), (5, 2, 2)])
def test_edge_penalties_follow_the_local_contrast_ratio(channel_count, block_size, radius):
    image, margin = generate_uniform(20, 90, channel_count), radius + 1
    colours = block_reduce(image[..., :3], (block_size, block_size, 1), np.mean)
    padded = np.pad(np.rint(colours * 2**13) / 2**13, [(margin, margin)] * 2 + [(0, 0)], "reflect")
    weights = compute_edge_penalties(colours, 2, radius, 0.01)
    for index, step in enumerate(STEPS):
        differences = abs(padded - np.roll(padded, step, (0, 1)))
        means = ndimage.uniform_filter(differences, 2 * radius + 1, axes=(0, 1))
        ratios = (differences / (means + 0.01)).mean(2)[margin:-margin, margin:-margin]
        assert_allclose(weights[:, index], 2 / (1 + ratios**2), atol=1e-5)


@pytest.mark.parametrize(
    "channel_count, size, block_size, step",
    [(3, 2, 2, 1), (1, 5, 1, 1), (5, 2, 2, 4), (1, 4, 2, 4)],
)
def test_patch_costs_are_student_t_likelihoods(channel_count, size, block_size, step):
    image, dimension = generate_uniform(16, 72, channel_count), size**2 * channel_count
    samples = [generate_uniform(200, dimension, seed=k) * (0.5 + 0.4 * k) for k in range(4)]
    augmented = np.dstack([samples, np.ones((4, 200, 1))])
    models = patches.fit_patch_models(augmented.mT @ augmented, channel_count, 0.003)
    slot_to_label = np.tile(np.array([2, 0, 1])[:, None], (2, 1, 9))
    slot_to_label[:, 0, 3:5], slot_to_label[1, 0, 5] = -1, 3
    grid = Grid(8, 8, 8, block_size, step)
    is_valid = np.arange(18).reshape(2, 9) != 7
    result = patches.compute_patch_costs(image, models, slot_to_label, is_valid, grid, 5.0, 15.0)

    vectors, ridge = extract_windows(image, size).reshape(16, 72, -1), 0.003**2 * np.eye(dimension)
    densities = [stats.multivariate_t(x.mean(0), np.cov(x.T, bias=1) + ridge, 5) for x in samples]
    costs = [*(-density.logpdf(vectors) for density in densities), np.full((16, 72), np.inf)]
    labels = repeat_sites(slot_to_label, 8)
    costs = np.take_along_axis(np.stack(costs, 1), labels, 1)
    costs = np.minimum(costs - costs.min(1, keepdims=True), 15) * repeat_sites(is_valid, 8)[:, None]
    costs[labels < 0] = FORBIDDEN_COST
    means = block_reduce(costs, (block_size, 1, block_size), np.mean)
    assert_allclose(result, means if step == 1 else costs[1::2, :, 1::2], atol=2e-3)


def test_patch_moments_are_those_of_each_class():
    labels = np.indices((16, 24))[1] // 12
    image = (labels.repeat(4, 0).repeat(4, 1) + 1)[..., None] * generate_uniform(64, 96, 1)
    moments = patches.compute_patch_moments(
        WorkingImage(image.astype("f4"), None), labels, find_interior(labels), 3, 2, 2000
    )
    means = moments[:2, -1, :-1] / moments[:2, -1, -1:]
    assert_allclose(means, [[0.5] * 4, [1] * 4], atol=0.05)
    assert not moments[2].any()


@pytest.mark.parametrize("channel_count, window", [(1, 4), (3, 2)])
def test_patch_moments_visit_each_offset_of_a_cell(channel_count, window):
    image, labels = generate_uniform(12, 12, channel_count), np.arange(9).reshape(3, 3)
    moments = patches.compute_patch_moments(
        WorkingImage(image, None), labels, labels < 0, 9, window, 16
    )
    vectors = np.insert(extract_windows(image, window)[4:8, 4:8].reshape(16, -1), 0, 1, 1)
    vectors = np.roll(vectors, -1, 1)
    assert_allclose(moments[4], vectors.T @ vectors / 16, atol=1e-5)


def test_colour_costs_are_half_the_squared_scaled_distances():
    values, centres = generate_uniform(5, 7, 3), generate_uniform(4, 3, seed=1)
    gains = generate_uniform(4, 3, seed=2)
    costs = np.square((values[:, :, None] - centres) * gains).sum(3).swapaxes(1, 2) / 2
    result = ColourClassifier(centres, gains).compute_costs(values)
    assert_allclose(result, costs - costs.min(1, keepdims=True), atol=1e-6)


def test_linear_costs_are_roots_of_excess_mahalanobis_distances():
    samples, labels = generate_uniform(90, 4), np.arange(90) // 30
    classifier = fit_linear_classifier(samples, labels, labels, DEFAULTS)
    means = samples.reshape(3, 30, 4).mean(1)
    covariance = regularize_covariance(
        np.cov((samples - means[labels]).T, bias=True),
        DEFAULTS.shrinkage,
        DEFAULTS.min_feature_spread,
    )
    offsets = samples[:, None] - means
    scores = np.vecdot(offsets @ np.linalg.inv(covariance), offsets) / 2
    expected = scores - scores.min(1, keepdims=True)
    assert_allclose(classifier.compute_costs(samples[None])[0].T ** 2, expected, atol=1e-3)


@pytest.mark.parametrize("shape", [(9, 14, 5), (1, 8, 2), (8, 1, 17)])
def test_recursive_smoothing_equals_the_recursion_in_numpy(shape):
    values = generate_uniform(*shape)
    expected = values.astype(float)
    for axis in 1, 0, 1, 0:
        distances = (np.diff(np.moveaxis(values, axis, 0), axis=0) ** 2).sum(2, keepdims=True)
        feedback, lines = np.exp(-(1 + distances / 0.7**2) / 6), np.moveaxis(expected, axis, 0)
        for i in range(len(feedback)):
            lines[i + 1] += feedback[i] * (lines[i] - lines[i + 1])
        for i in reversed(range(len(feedback))):
            lines[i] += feedback[i] * (lines[i + 1] - lines[i])
    assert_allclose(smooth_within_edges(values, 0.7, 6), expected, atol=1e-5)
    assert_array_equal(values, generate_uniform(*shape))


@pytest.mark.parametrize("factor, channel_count", [(2, 1), (4, 3)])
def test_border_sums_equal_numpy(factor, channel_count):
    labels = (3 * generate_uniform(3 * factor, 5 * factor)).astype(np.int32)
    image = generate_uniform(6 * factor, 10 * factor, channel_count, seed=1)
    cells, weights = generate_uniform(3, 5, 7, seed=2), generate_uniform(3, 5, seed=3)
    expected, reach = np.zeros((3, 3, 3)), 3 * factor // 2
    arrays = labels, image, cells, weights
    for blocks, pixels, values, weight in arrays, [array.swapaxes(0, 1) for array in arrays]:
        for y, x in np.argwhere(blocks[1:] != blocks[:-1]):
            line = pixels.take(2 * y + np.arange(-3, 7), 0, mode="clip")[:, 2 * x]
            jumps = abs(np.diff(line, axis=0)).sum(1) + 0.015
            sharpness = np.log(jumps[3:6].max() / np.delete(jumps, [3, 4, 5]).mean()) - 0.5
            rows = np.clip([y - reach, y + 1 + reach], 0, len(blocks) - 1) // factor
            distance = np.square(np.diff(values[rows, x // factor], axis=0)).sum()
            terms = np.array([1, sharpness, np.log1p(distance)])
            expected[blocks[y, x], blocks[y + 1, x]] += terms * weight[y // factor, x // factor]
    result = measure_borders(image, cells, weights, labels, DEFAULTS)
    assert_allclose(result, (expected + expected.swapaxes(0, 1)) / factor, atol=1e-3)


def test_slot_costs_are_those_of_the_nearby_prototypes():
    values, weights = generate_uniform(4, 9, 11), generate_uniform(4, 9, seed=1)
    slopes, biases = generate_uniform(3, 11, seed=2), generate_uniform(3, seed=3)
    nearby = np.tile(np.array([2, -1, 0], np.int16)[:, None], (4, 1, 9))
    result = np.zeros(nearby.shape, np.float32)
    oversegmentation._compute_slot_costs(values, weights, slopes, biases, nearby, result)
    expected = LinearClassifier(slopes[[2, 0]], biases[[2, 0]], np.arange(2)).compute_costs(values)
    assert_allclose(result[:, ::2], expected * weights[:, None], atol=1e-4)
    assert (result[:, 1] == FORBIDDEN_COST).all()


def test_class_means_equal_numpy():
    samples, weights, labels = (
        generate_uniform(50, 13),
        generate_uniform(50, seed=1),
        np.arange(50) % 4,
    )
    expected = [np.average(samples[k::4], 0, weights[k::4]) for k in range(4)]
    assert_allclose(compute_class_means(samples, labels, weights), expected, atol=1e-6)


def test_prototypes_separate_a_class_that_lies_on_both_sides_of_another():
    labels, samples = np.arange(400) // 200, 0.2 * generate_uniform(400, 4)
    samples[:, 0] += np.repeat([0, 2, 1, 1], 100)
    prototypes = split_groups(samples[:, :2], labels)
    assert_array_equal(np.unique(prototypes[labels == 1]), [4, 5, 6, 7])
    classifier = fit_linear_classifier(samples, labels, prototypes, DEFAULTS)
    assert_array_equal(classifier.compute_costs(samples[None]).argmin(1)[0], labels)
