"""Ward's clustering of a grid against NumPy and scikit-learn."""

import numpy as np
import pytest
from scipy import ndimage
from sklearn.cluster import AgglomerativeClustering
from sklearn.feature_extraction.image import grid_to_graph
from sklearn.metrics import adjusted_rand_score

from qtexture.stages.ward import cluster_grid
from tests.methods.multiscale.images import generate_labels, generate_uniform


def cluster_naively(features, weights, cluster_count, min_weight):
    labels = np.arange(weights.size).reshape(weights.shape)

    def find_nearest(label):
        mask, candidates = labels == label, []
        mean, weight = np.average(features[mask], 0, weights[mask]), weights[mask].sum()
        for other in np.unique(labels[ndimage.binary_dilation(mask) & ~mask]):
            values, other_weights = features[labels == other], weights[labels == other]
            distance = np.square(np.average(values, 0, other_weights) - mean).sum()
            candidates.append((distance / (1 / weight + 1 / other_weights.sum()), other))
        cost, nearest = min(candidates)
        return weight >= min_weight, round(cost, 9), label, nearest

    while (count := len(np.unique(labels))) > cluster_count:
        merged = set()
        for *_, label, nearest in sorted(map(find_nearest, np.unique(labels)))[
            : min(count // 2, count - cluster_count)
        ]:
            if not merged & {label, nearest}:
                merged |= {label, nearest}
                labels[labels == label] = nearest
    return labels


@pytest.mark.parametrize(
    "shape, min_weight", [((6, 7), 0), ((6, 7), 3), ((1, 20), 0), ((20, 1), 3)]
)
def test_weighted_clustering_equals_numpy(shape, min_weight):
    features, weights = generate_uniform(*shape, 3), generate_uniform(*shape, seed=1) + 0.5
    labels = cluster_grid(features, weights, 5, min_weight)
    expected = cluster_naively(features, weights, 5, min_weight)
    assert adjusted_rand_score(labels.ravel(), expected.ravel()) == 1
    assert (labels.take(labels) == labels).all()


def test_the_sum_of_squares_is_near_that_of_sequential_merging():
    features = generate_uniform(24, 34, 5) + generate_labels(24, 34, 4)[..., None]
    samples = features.reshape(-1, 5)
    reference = AgglomerativeClustering(30, connectivity=grid_to_graph(24, 34)).fit_predict(samples)
    result, expected = (
        sum(samples[labels == k].var(0).sum() * (labels == k).sum() for k in set(labels))
        for labels in (cluster_grid(features, np.ones((24, 34), "f4"), 30, 0).ravel(), reference)
    )
    assert result < 1.1 * expected


@pytest.mark.parametrize("cluster_count", [1, 4, 30, 40])
def test_flat_features_of_zero_weight_give_the_requested_count(cluster_count):
    zeros = np.zeros((5, 6), np.float32)
    labels = cluster_grid(zeros[..., None], zeros, cluster_count, 2)
    assert len(np.unique(labels)) == min(cluster_count, 30)


def test_light_clusters_merge_first():
    features, weights = generate_uniform(12, 17, 3), np.ones((12, 17), np.float32)
    features[5, 5] = 100
    for min_weight, is_outlier_kept in (0, True), (4, False):
        sizes = np.unique(cluster_grid(features, weights, 9, min_weight), return_counts=True)[1]
        assert (sizes.min() < 4) == is_outlier_kept
