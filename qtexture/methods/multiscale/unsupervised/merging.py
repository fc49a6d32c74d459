"""Greedy merging of regions, adjacent or not, by Eq. 10 and the evidence along their border."""

import math
from typing import NamedTuple

import numpy as np

from ...._core.arrays import Array
from ...._core.jit import inner, nonallocating
from ...._core.simd import fast_log
from ....stages.merging import mahalanobis
from ....stages.morphology import relabel_sequential
from ..config import Config, MergeRule
from .clustering import ClassCountBounds
from .regions import FEATURE_DIFFERENCE, LENGTH, SHARPNESS, RegionStatistics

_STALE, _BOUND, _EXACT = range(3)  # what is known of the cost of a pair


class MergeTree(NamedTuple):
    """The merges that reduce R regions to one, in order."""

    pairs: Array  # (R - 1, 2): the kept region, and the absorbed one
    costs: Array  # (R - 1,): logarithms

    def count_classes(self, detail: float, config: Config) -> int:
        """Return the number of classes that are left when a cost first reaches the threshold."""
        threshold = config.max_merge_cost + config.relative_merge_cost * self.costs.max(initial=0)
        threshold -= math.log(detail)
        merge_count = int(np.maximum.accumulate(self.costs).searchsorted(threshold))
        return len(self.costs) + 1 - merge_count

    def cut(self, bounds: ClassCountBounds, config: Config) -> Array:
        """Return each region's class after the cheap merges, leaving at least two classes."""
        class_count = bounds.clip(max(self.count_classes(bounds.detail, config), 2))
        roots = np.arange(len(self.costs) + 1)
        merge_count = max(len(roots) - class_count, 0)
        # In reverse order, the root of `kept` is already final.
        for kept, absorbed in self.pairs[:merge_count][::-1].tolist():
            roots[absorbed] = roots[kept]
        return relabel_sequential(roots)


class _Summaries(NamedTuple):
    """What the cost of a merge needs of each region, and scratch space for one pair."""

    means: Array  # (R, d + D + 1): the slow features and the appearance
    covariances: Array  # (R, d, d): the lower triangles
    pair_covariance: Array  # (d, d)
    pair_difference: Array  # (d,)


@inner
def _log(x: float) -> float:
    return fast_log(np.float32(x))


@inner
def _summarize_region(
    regions: RegionStatistics, summaries: _Summaries, rule: MergeRule, i: int
) -> None:
    """Derive row `i` of `summaries` from the sums in `regions`."""
    moments = regions.moments
    last = moments.shape[1] - 1
    count = moments[i, last, last]
    for a in range(last):
        summaries.means[i, a] = moments[i, last, a] / count
    for a in range(summaries.covariances.shape[1]):
        for b in range(a + 1):
            scatter = moments[i, a, b] - summaries.means[i, a] * moments[i, last, b]
            summaries.covariances[i, a, b] = scatter / (count + rule.prior_cells)
        summaries.covariances[i, a, a] += rule.prior_cells / (count + rule.prior_cells)


@inner
def _compute_cost(
    regions: RegionStatistics,
    summaries: _Summaries,
    rule: MergeRule,
    i: int,
    j: int,
    is_exact: bool,
) -> float:
    """Return the log cost of merging the regions `i` and `j`.

    Unless `is_exact`, return a lower bound, from the largest Eq. 10 of any one feature.
    """
    means, covariances, covariance, difference = summaries
    size, slow_distance, separation = len(difference), 0.0, 0.0
    for a in range(size):
        difference[a] = means[i, a] - means[j, a]
        slow_distance += difference[a] ** 2
        variance = covariances[i, a, a] + covariances[j, a, a]
        separation = max(separation, difference[a] ** 2 / variance)
    if is_exact:
        for a in range(size):
            for b in range(a + 1):
                covariance[a, b] = covariances[i, a, b] + covariances[j, a, b]
        separation = mahalanobis(covariance, difference)
    appearance_distance = rule.min_appearance**2
    for a in range(size, means.shape[1]):
        appearance_distance += (means[i, a] - means[j, a]) ** 2

    areas, borders = regions.areas, regions.borders
    length = borders[i, j, LENGTH]
    abruptness = borders[i, j, FEATURE_DIFFERENCE] - length * _log(1 + slow_distance)
    evidence = rule.sharpness * borders[i, j, SHARPNESS] + rule.abruptness * abruptness
    return (
        _log(areas[i] * areas[j] / (areas[i] + areas[j]))
        + rule.separation * _log(_log(1 + separation) + 1e-3)
        + rule.appearance * _log(appearance_distance)
        + evidence / (length + rule.min_length)
        - rule.length * _log(length + rule.min_length)
    )


@inner
def _add_row(table: Array, kept: int, absorbed: int) -> None:
    rows = table.reshape(len(table), -1)
    for column in range(rows.shape[1]):
        rows[kept, column] += rows[absorbed, column]


@nonallocating
def _merge_greedily(
    regions: RegionStatistics,
    summaries: _Summaries,
    rule: MergeRule,
    costs: Array,
    states: Array,
    tree: MergeTree,
) -> None:
    """Fill `tree`. A cost is computed exactly only if its lower bound could be the minimum."""
    count = len(costs)
    for i in range(count):
        _summarize_region(regions, summaries, rule, i)
    for step in range(count - 1):
        min_cost, kept, absorbed = np.inf, 0, 0
        for i in range(count):
            if regions.areas[i] == 0:  # absorbed
                continue
            for j in range(i + 1, count):
                if states[i, j] == _STALE:
                    costs[i, j] = _compute_cost(regions, summaries, rule, i, j, np.bool_(False))
                    states[i, j] = _BOUND
                if states[i, j] == _BOUND and costs[i, j] < min_cost:
                    costs[i, j] = _compute_cost(regions, summaries, rule, i, j, np.bool_(True))
                    states[i, j] = _EXACT
                if costs[i, j] < min_cost:
                    min_cost, kept, absorbed = costs[i, j], i, j
        tree.pairs[step, 0], tree.pairs[step, 1], tree.costs[step] = kept, absorbed, min_cost
        regions.areas[kept] += regions.areas[absorbed]
        regions.areas[absorbed] = 0
        _add_row(regions.moments, kept, absorbed)
        _add_row(regions.borders, kept, absorbed)
        _summarize_region(regions, summaries, rule, kept)
        for k in range(count):
            if regions.areas[k] > 0:
                states[k, kept] = states[kept, k] = _STALE
            costs[k, absorbed], states[k, absorbed] = np.inf, _EXACT
            for term in range(regions.borders.shape[2]):
                regions.borders[k, kept, term] = regions.borders[kept, k, term]


def build_merge_tree(regions: RegionStatistics, slow_count: int, rule: MergeRule) -> MergeTree:
    """Merge the cheapest pair until one region is left. `slow_count` is d of the moments."""
    count = len(regions.areas)
    tree = MergeTree(np.empty((count - 1, 2), np.int64), np.empty(count - 1))
    _merge_greedily(
        RegionStatistics(*(table.copy() for table in regions)),
        _Summaries(
            np.empty((count, regions.moments.shape[1] - 1)),
            np.empty((count, slow_count, slow_count)),
            np.empty((slow_count, slow_count)),
            np.empty(slow_count),
        ),
        MergeRule(*map(float, rule)),
        np.empty((count, count)),
        np.full((count, count), _STALE, np.int8),
        tree,
    )
    return tree
