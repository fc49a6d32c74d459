import numpy as np
import pytest
from scipy.spatial import KDTree

from qtexture.stages.boundary_matching import compute_boundary_f_measure


def find_points(labels, valid_mask):
    below = (labels[1:] != labels[:-1]) & valid_mask[1:] & valid_mask[:-1]
    beside = (labels[:, 1:] != labels[:, :-1]) & valid_mask[:, 1:] & valid_mask[:, :-1]
    return np.vstack([np.argwhere(below) + (0.5, 0), np.argwhere(beside) + (0, 0.5)])


@pytest.mark.parametrize("tolerance", [0.3, 1, 2.5, 5, 7.3, 140])
@pytest.mark.parametrize("shape", [(60, 70), (1, 3000), (3000, 1)])
def test_f_measure_equals_a_nearest_neighbour_search(shape, tolerance):
    rng = np.random.default_rng(0)
    labels, truth = rng.random((2, *shape)) < 0.005
    labels |= truth & (rng.random(shape) < 0.3)
    valid_mask = rng.random(shape) < 0.9
    points = [find_points(each, valid_mask) for each in (labels, truth)]
    precision, recall = (
        (KDTree(b).query(a)[0] < tolerance).mean() for a, b in (points, points[::-1])
    )
    expected = 2 * precision * recall / (precision + recall)
    assert compute_boundary_f_measure(labels, truth, valid_mask, tolerance) == pytest.approx(
        expected
    )
