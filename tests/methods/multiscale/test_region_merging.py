"""Greedy merging, which skips pairs by a lower bound, against exact costs in NumPy."""

from itertools import combinations

import numpy as np
import pytest

from qtexture.methods.multiscale.config import DEFAULTS, Config
from qtexture.methods.multiscale.unsupervised.clustering import ClassCountBounds
from qtexture.methods.multiscale.unsupervised.merging import MergeTree, build_merge_tree
from qtexture.methods.multiscale.unsupervised.regions import RegionStatistics

REGION_COUNT, SLOW_COUNT = 10, 4


def generate_regions(seed):
    """Return each region's vectors, with correlated features, and their statistics."""
    rng, size = np.random.default_rng(seed), SLOW_COUNT + 2
    mixing = rng.normal(size=(size, size))
    vectors = [
        rng.normal(size=(count, size)) @ mixing + rng.normal(0, 2, size)
        for count in rng.integers(10, 200, REGION_COUNT)
    ]
    augmented = [np.column_stack([x, np.ones(len(x))]) for x in vectors]
    moments = np.array([x.T @ x for x in augmented])
    lengths = np.triu(rng.uniform(-25, 25, (REGION_COUNT, REGION_COUNT)).clip(0), 1)
    borders = lengths[..., None] * rng.random((REGION_COUNT, REGION_COUNT, 3))
    areas = moments[:, -1, -1].copy()
    return vectors, RegionStatistics(areas, moments, borders + borders.swapaxes(0, 1))


def compute_exact_cost(vectors, regions, rule, groups):
    """Return the log cost of merging two `groups` of region indices."""
    samples = [np.vstack([vectors[index] for index in group]) for group in groups]
    slow, appearance = np.split(samples[0].mean(0) - samples[1].mean(0), [SLOW_COUNT])
    prior = rule.prior_cells * np.eye(SLOW_COUNT)
    covariance = sum(
        (len(x) * np.cov(x[:, :SLOW_COUNT].T, bias=True) + prior) / (len(x) + rule.prior_cells)
        for x in samples
    )
    separation = slow @ np.linalg.solve(covariance, slow)
    areas = np.array([len(x) for x in samples])
    length, sharpness, step = regions.borders[np.ix_(*groups)].sum((0, 1))
    abruptness = step - length * np.log1p(slow @ slow)
    return (
        np.log(areas.prod() / areas.sum())
        + rule.separation * np.log(np.log1p(separation) + 1e-3)
        + rule.appearance * np.log(appearance @ appearance + rule.min_appearance**2)
        + (rule.sharpness * sharpness + rule.abruptness * abruptness) / (length + rule.min_length)
        - rule.length * np.log(length + rule.min_length)
    )


@pytest.mark.parametrize("seed", range(6))
def test_the_merge_order_equals_that_of_exact_costs(seed):
    (vectors, regions), rule = generate_regions(seed), DEFAULTS.merge_rule
    groups = {index: [index] for index in range(REGION_COUNT)}
    tree = build_merge_tree(regions, SLOW_COUNT, rule)
    for (kept, absorbed), cost in zip(tree.pairs, tree.costs, strict=True):
        expected_cost, *expected_pair = min(
            (compute_exact_cost(vectors, regions, rule, (groups[i], groups[j])), i, j)
            for i, j in combinations(groups, 2)
        )
        assert [kept, absorbed] == expected_pair
        assert cost == pytest.approx(expected_cost, abs=2e-3)
        groups[kept] += groups.pop(absorbed)
    assert len(groups) == 1


@pytest.mark.parametrize(
    "min_count, max_count, detail, expected",
    [(1, 9, 1, 3), (1, 9, 3, 4), (1, 9, 0.3, 2), (4, 9, 1, 4), (1, 2, 1, 2), (9, 9, 1, 5)],
)
def test_the_cut_follows_detail_within_the_bounds(min_count, max_count, detail, expected):
    tree = MergeTree(np.array([[0, 1], [0, 2], [0, 3], [0, 4]]), np.array([-2, -0.5, 0.5, -3]))
    bounds = ClassCountBounds(min_count, max_count, detail)
    classes = tree.cut(bounds, Config(max_merge_cost=-0.25, relative_merge_cost=0.5))
    assert classes.max() + 1 == expected
