"""Greedy merging, which skips pairs by a lower bound, against exact costs in NumPy."""

from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose

from qtexture.methods.multiscale.config import DEFAULTS
from qtexture.methods.multiscale.merging import MergeTree, build_merge_tree
from qtexture.methods.multiscale.partition import ClassCountBounds
from qtexture.methods.multiscale.regions import RegionStatistics

REGION_COUNT, FEATURE_COUNT = 10, 4


def generate_regions(seed):
    """Return each region's vectors, with correlated features, and their statistics."""
    rng, size = np.random.default_rng(seed), FEATURE_COUNT + 2
    mixing = rng.normal(size=(size, size))
    vectors = [
        rng.normal(size=(count, size)) @ mixing + rng.normal(0, 2, size)
        for count in rng.integers(10, 200, REGION_COUNT)
    ]
    areas = np.array([len(x) for x in vectors]) / 64**2
    augmented = [np.column_stack([x, np.ones(len(x))]) for x in vectors]
    histograms = rng.dirichlet(np.ones(6), (REGION_COUNT, 2)) * areas[:, None, None]
    lengths = np.triu(rng.uniform(-0.4, 0.4, (REGION_COUNT, REGION_COUNT)).clip(0), 1)
    borders = lengths[..., None] * rng.random((REGION_COUNT, REGION_COUNT, 4))
    moments = np.array([x.T @ x for x in augmented])
    return vectors, RegionStatistics(areas, moments, histograms, borders + borders.swapaxes(0, 1))


def compute_exact_cost(vectors, regions, rule, groups):
    """Return the log cost and the salience of merging two `groups` of region indices."""
    samples = [np.vstack([vectors[index] for index in group]) for group in groups]
    first_mean, second_mean = (x.mean(0) for x in samples)
    difference, identity = (first_mean - second_mean)[:-2], np.eye(FEATURE_COUNT)
    covariance = 0.4 * identity + sum(
        (len(x) * np.cov(x[:, :-2].T, bias=True) + 20 * identity) / (len(x) + 20) for x in samples
    )
    separation = difference @ np.linalg.solve(covariance, difference)
    areas = np.array([regions.areas[group].sum() for group in groups])
    joint_area = areas.prod() / areas.sum()
    histograms = [regions.histograms[group].sum(0) for group in groups]
    overlaps = np.sqrt(histograms[0] * histograms[1] / areas.prod()).sum(1)
    length, sharpness, step, cannot_link_area = regions.borders[np.ix_(*groups)].sum((0, 1))
    abruptness = step - length * np.log1p(difference @ difference)
    cost = (
        np.log(joint_area)
        + rule.separation * np.log(np.log1p(separation) + 0.01)
        + rule.brightness * np.log(abs(first_mean[-2] - second_mean[-2]) + 0.5)
        + rule.contrast * (first_mean[-1] + second_mean[-1])
        + np.log(-np.log(0.98 * overlaps + 0.01)) @ (rule.textons, rule.colours)
        + (rule.sharpness * sharpness + rule.abruptness * abruptness) / (length + 0.02)
        + rule.length * np.log(min(length, 2) + 0.04)
        + rule.cannot_link * min(cannot_link_area / areas.min(), 1)
    )
    salience = np.log(np.log1p(separation) + 0.01) + sharpness / (length + 0.02)
    return cost, salience * min(joint_area * 64**2 / 40, 1) ** 2


@pytest.mark.parametrize("rule_name", ["compact", "dispersed", "between_images"])
@pytest.mark.parametrize("seed", range(3))
def test_the_merge_order_equals_that_of_exact_costs(rule_name, seed):
    (vectors, regions), rule = generate_regions(seed), getattr(DEFAULTS.merge_rule, rule_name)
    groups, tree = (
        {index: [index] for index in range(REGION_COUNT)},
        build_merge_tree(regions, rule),
    )
    for (kept, absorbed), *terms in zip(tree.pairs, tree.costs, tree.saliences, strict=True):
        expected_terms, *expected_pair = min(
            (compute_exact_cost(vectors, regions, rule, (groups[i], groups[j])), i, j)
            for i, j in combinations(groups, 2)
        )
        assert [kept, absorbed] == expected_pair
        assert_allclose(terms, expected_terms, atol=2e-3)
        groups[kept] += groups.pop(absorbed)
    assert len(groups) == 1


def test_regions_merge_by_marker_id_and_never_across():
    marker_ids = np.array([0, 1, 0, 2, 0, 3, 1, 0, 2, 0])
    tree = build_merge_tree(generate_regions(0)[1], DEFAULTS.merge_rule.compact, marker_ids)
    assert sorted(tree.pairs[:2].tolist()) == [[1, 6], [3, 8]]
    classes = tree.cut(1)
    assert sorted(classes[[1, 3, 5]]) == [0, 1, 2] and classes.max() == 2


@pytest.mark.parametrize(
    "min_count, max_count, detail, expected",
    [(1, 9, 1, 3), (1, 9, 3, 4), (1, 9, 0.3, 1), (4, 9, 1, 4), (1, 2, 1, 2), (9, 9, 1, 5)],
)
def test_the_cut_follows_detail_within_the_bounds(min_count, max_count, detail, expected):
    pairs, costs = np.array([[0, 1], [0, 2], [0, 3], [0, 4]]), np.array([-2, -0.5, 0.5, -3])
    tree = MergeTree(pairs, costs, 5, np.zeros(4))
    classes = tree.cut(ClassCountBounds(min_count, max_count, detail).count_classes(tree))
    assert classes.max() + 1 == expected
