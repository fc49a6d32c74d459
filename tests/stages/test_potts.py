"""Semi-global Potts labelling against dynamic programming in NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from qtexture.stages.potts import STEPS, solve_potts
from tests.methods.multiscale.images import generate_uniform


@pytest.mark.parametrize("height, width", [(9, 21), (32, 16), (19, 3), (1, 7), (7, 1), (1, 1)])
@pytest.mark.parametrize("label_count", [2, 5])
def test_potts_equals_dynamic_programming_on_each_path(height, width, label_count):
    costs = 5 * generate_uniform(height, label_count, width)
    penalties = 3 * generate_uniform(height, len(STEPS), width, seed=1)
    totals = np.zeros((height, width, label_count))
    for index, (dy, dx) in enumerate(STEPS):
        for sign in 1, -1:
            path_costs = costs.transpose(0, 2, 1).astype(float)
            for y, x in list(np.ndindex(height, width))[::sign]:
                previous = y - sign * dy, x - sign * dx
                if 0 <= previous[0] < height and 0 <= previous[1] < width:
                    row, column = (y, x) if sign == 1 else previous
                    excess = path_costs[previous] - path_costs[previous].min()
                    path_costs[y, x] += np.minimum(excess, penalties[row, index, column])
            totals += path_costs
    labels, margins = solve_potts(costs, penalties)
    assert_array_equal(labels, totals.argmin(2))
    assert_allclose(margins, np.diff(np.sort(totals))[..., 0], atol=1e-4)


def test_decay_bounds_the_influence_of_distant_sites():
    costs, penalties = np.zeros((1, 2, 200), np.float32), np.full((1, 4, 200), 50, np.float32)
    costs[0, 0], costs[0, 1, 0] = 0.001, 50  # only the first site prefers label 0
    assert not solve_potts(costs, penalties)[0].any()
    labels = solve_potts(costs, penalties, 0.9)[0][0]
    assert not labels[:50].any() and labels[100:].all()
