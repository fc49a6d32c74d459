"""The samples and the score by which partitions without markers compete."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from qtexture.methods.multiscale.config import DEFAULTS
from qtexture.methods.multiscale.unsupervised.modes import measure_windows
from qtexture.methods.multiscale.unsupervised.partitions import Partition
from qtexture.methods.multiscale.unsupervised.samples import Samples, Sites, select_sites
from qtexture.methods.multiscale.unsupervised.scoring import measure_variances, score_partition
from qtexture.methods.multiscale.working_image import WorkingImage

LABELS = np.arange(4000) % 4


def generate_samples(adjacent_variance=0):
    """Return samples whose four classes lie 3 deviations apart at every support."""
    noise = np.random.default_rng(0).normal(size=(len(LABELS), 8))
    values = (noise + 3 * LABELS[:, None]).astype(np.float32)
    return Samples([], *np.split(values, [1, 4], 1), adjacent_variance)


def compute_score(labels, samples=None, **fields):
    partition = Partition([], labels.max() + 1, labels, **fields)
    return score_partition(samples or generate_samples(), partition, DEFAULTS)


def test_variances_equal_numpy():
    samples = generate_samples()
    values = samples.appearance
    total, within = measure_variances(samples, 2 * LABELS)[1]
    assert_allclose(total, values.var(0), 1e-4)
    assert_allclose(within, np.mean([values[k == LABELS].var(0) for k in range(4)], 0), 1e-3)


def test_the_true_classes_outscore_merged_and_random_ones():
    random_labels = np.random.default_rng(1).integers(2, size=len(LABELS))
    assert compute_score(LABELS) > compute_score(LABELS // 2) > compute_score(random_labels)
    assert compute_score(random_labels) == pytest.approx(0, abs=0.01)


def test_only_classes_beyond_two_without_sharp_borders_have_a_cost():
    saving = compute_score(LABELS, sharpness=1) - compute_score(LABELS)
    assert saving == pytest.approx(DEFAULTS.class_cost * np.log(2))
    assert compute_score(LABELS // 2, sharpness=1) == compute_score(LABELS // 2)


def test_colour_that_varies_between_adjacent_pixels_explains_nothing():
    total, within = measure_variances(generate_samples(), LABELS)[0]
    loss = compute_score(LABELS) - compute_score(LABELS, generate_samples(total[0]))
    assert loss == pytest.approx(np.log(total[0] / within[0]), abs=1e-3)


@pytest.mark.parametrize("period", [2, 3, 4, 8, 16, 50])
def test_sites_visit_each_phase_of_a_pattern(period):
    _, rows, columns = select_sites(WorkingImage(np.zeros((400, 400, 1), np.float32), None), 8000)
    for positions in rows, columns:
        assert_allclose(np.bincount(positions % period) * period / 8000, 1, atol=0.1)


@pytest.mark.parametrize("side", [1, 40])
def test_sites_are_valid_pixels(side):
    fractions = np.zeros((64, 64, 1), np.float32)
    fractions[7 : 7 + side, 9 : 9 + side] = 1
    sites = select_sites(WorkingImage(fractions, fractions), 100)
    assert len(sites.rows) > 0 and sites.read(fractions).all()


def test_window_statistics_equal_numpy():
    values = np.random.default_rng(0).random((6, 7, 3), np.float32)
    rows, columns = np.indices((6, 7)).reshape(2, -1)
    means, variances = measure_windows(Sites(WorkingImage(values, None), rows, columns))
    windows = np.lib.stride_tricks.sliding_window_view(values, (3, 3), (0, 1))
    windows = windows[(rows - 1).clip(0, 3), (columns - 1).clip(0, 4)]
    assert_allclose(means, windows.mean((2, 3)), 1e-5)
    assert_allclose(variances, windows.var((2, 3)).mean(1), 1e-4)
