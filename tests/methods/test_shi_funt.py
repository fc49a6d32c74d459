import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import qtexture as qt
from experiments.datasets import mosaics
from qtexture.methods.shi_funt import trace
from qtexture.stages.labels import label_components
from qtexture.stages.merging import apply_merges
from qtexture.stages.windows import extract_quaternion_windows
from tests import naive

MOSAIC = mosaics.generate_hoang_mosaic(offset=0.1, shadow=False)


def test_the_trace_has_the_papers_stages():
    result = trace(MOSAIC.image)
    assert result.corners.shape == (676, 2) and result.centroids.shape == (15, 4)
    assert_allclose(result.feature_maps, naive.project(result.image, result.basis), atol=1e-4)
    assert result.merge_order and all(step.separation < 8.5 for step in result.merge_order)
    assert qt.score(result.labels, qt.segment(MOSAIC.image, "shi-funt"))["co"] == 1


def has_grid_corners(result, stride):
    return not (result.corners % stride).any()


def has_connected_clusters(result):
    return label_components(result.initial_labels + 1).max() == result.initial_labels.max() + 1


def has_incremental_variance(result):
    windows = extract_quaternion_windows(result.image, result.corners, 13)
    return result.explained_variance[0] == qt.IncrementalQPCA(4).fit(windows).explained_variance_[0]


def has_unsmoothed_labels(result):
    distances = ((result.feature_maps - result.centroids) ** 2).sum(axis=-1)
    return (distances.argmin(axis=-1) == result.initial_labels).mean() > 0.9999


@pytest.mark.parametrize(
    ("options", "has_effect"),
    [
        ({"sampling": "random"}, lambda result: not has_grid_corners(result, 7)),
        ({"sampling": "abutting"}, lambda result: has_grid_corners(result, 13)),
        ({"incremental": True}, has_incremental_variance),
        ({"n_components": 2}, lambda result: result.centroids.shape == (15, 8)),
        ({"n_clusters": 9}, lambda result: len(result.centroids) == 9),
        ({"merge": "regions"}, has_connected_clusters),
        ({"window": 8}, lambda result: result.basis.shape == (1, 8, 8, 4)),
        ({"sigma": 0}, has_unsmoothed_labels),
        ({"cleanup": False}, lambda result: (result.labels == result.merged_labels).all()),
    ],
)
def test_each_option_has_its_effect_and_separates_mean_colours(options, has_effect):
    result = trace(MOSAIC.image, **options)
    assert has_effect(result) and not has_effect(trace(MOSAIC.image))
    labels = qt.segment(MOSAIC.image, "shi-funt", **options)
    assert qt.score(labels, result.labels)["co"] == 1
    assert qt.score(labels, MOSAIC.truth)["co"] > 0.8


@pytest.mark.parametrize("threshold", [3, 8.5])
def test_merging_stops_at_the_first_separation_above_the_threshold(threshold):
    complete, result = trace(MOSAIC.image, 1), trace(MOSAIC.image, threshold=threshold)
    count = [merge.separation < threshold for merge in complete.merge_order].index(False)
    assert result.merge_order == complete.merge_order[:count]
    assert_array_equal(
        result.merged_labels, apply_merges(result.initial_labels, result.merge_order)
    )


def test_the_basis_is_the_first_qpca_vector_of_the_windows():
    result = trace(MOSAIC.image)
    model = qt.QPCA(2).fit(extract_quaternion_windows(result.image, result.corners, 13))
    assert_allclose(result.basis.reshape(169, 4), model.components_[0], atol=1e-4)


def test_an_image_without_valid_pixels_is_rejected():
    with pytest.raises(ValueError, match="image has no valid pixels"):
        trace(np.full((20, 20), np.nan))


@pytest.mark.parametrize("count", [1, 2, 5, 20])
def test_merging_down_to_a_number_of_classes(count):
    assert qt.segment(MOSAIC.image, "shi-funt", count).max() == count


def test_resizing_keeps_the_proportions_and_can_be_disabled():
    image = MOSAIC.image.repeat(4, 1)
    assert trace(image).image.shape == (96, 384, 3) and trace(image).labels.shape == (192, 768)
    assert_array_equal(trace(image, resize=False).image, image)


def test_the_weighting_removes_colour_or_intensity():
    assert np.ptp(trace(MOSAIC.image, colour_weight=0).image, axis=2).max() == 0
    assert_allclose(trace(MOSAIC.image, colour_weight=1).image.sum(2), 0, atol=1e-6)


@pytest.mark.parametrize("value", [0, 0.3])
@pytest.mark.parametrize("shape", [(13, 13), (500, 300)])
def test_a_constant_image_is_one_class(shape, value):
    assert (qt.segment(np.full(shape, value), "shi-funt") == 1).all()
