"""`stack_axis` in `segment`, `fit` and `predict`."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import qtexture as qt
from experiments.datasets import mosaics
from qtexture.metrics import compute_co

TEXTURES = mosaics.generate_textures(3, 11)
MOSAICS = [mosaics.generate_random_mosaic(3, seed, (160, 192), TEXTURES) for seed in range(3)]
STACK = np.stack([mosaic.image for mosaic in MOSAICS])
TRUTH = np.stack([mosaic.truth for mosaic in MOSAICS])
MARKERS = np.zeros_like(TRUTH)
MARKERS[0, ::16] = TRUTH[0, ::16] * (TRUTH[0, ::16] < 3)
MARKERS[2, ::16] = TRUTH[2, ::16] * (TRUTH[2, ::16] > 1)


def test_all_planes_share_their_classes():
    labels = qt.segment(STACK, stack_axis=0, n_classes=3)
    assert compute_co(np.vstack(labels), np.vstack(TRUTH)) > 0.95
    assert_array_equal(qt.segment(list(STACK), stack_axis=0, n_classes=3), labels)


def test_markers_on_any_planes_equal_a_fit_to_the_list_of_planes():
    model = qt.fit(list(STACK), markers=list(MARKERS))
    expected = np.stack([model.predict(plane) for plane in STACK])
    assert (expected == TRUTH).mean() > 0.95
    for markers in MARKERS, sparse.coo_array(MARKERS), [MARKERS[0], None, MARKERS[2]]:
        assert_array_equal(qt.segment(STACK, markers=markers, stack_axis=0), expected)
    assert model.predict_proba(STACK, stack_axis=0).shape == (*TRUTH.shape, 3)
    lazy = model.predict(da.from_array(STACK), stack_axis=0)
    assert isinstance(lazy, da.Array)
    assert_array_equal(lazy.compute(), expected)


@pytest.mark.parametrize(
    "order, stack_axis, channel_axis, label_order",
    [
        ((0, 3, 1, 2), 0, 1, (0, 1, 2)),
        ((3, 0, 1, 2), 1, 0, (0, 1, 2)),
        ((1, 2, 0, 3), 2, -1, (1, 2, 0)),
        ((1, 2, 3, 0), -1, 2, (1, 2, 0)),
    ],
)
def test_the_result_keeps_the_axis(order, stack_axis, channel_axis, label_order):
    mask = np.indices(TRUTH.shape[1:])[0] > 10
    expected = qt.segment(STACK, markers=MARKERS, mask=mask, stack_axis=0)
    assert_array_equal(expected[1] > 0, mask)
    labels = qt.segment(
        STACK.transpose(order),
        markers=MARKERS.transpose(label_order),
        mask=mask,
        stack_axis=stack_axis,
        channel_axis=channel_axis,
    )
    assert_array_equal(labels, expected.transpose(label_order))


def test_another_method_labels_each_plane_alone():
    labels = qt.segment(STACK[..., 0], "shi-funt", stack_axis=0)
    assert_array_equal(labels[1], qt.segment(STACK[1, ..., 0], "shi-funt"))


@pytest.mark.parametrize(
    "image, options, message",
    [
        (STACK[0, ..., 0], {"stack_axis": 0}, "3 or 4 axes"),
        (STACK, {"stack_axis": 4}, "stack_axis must be below 4"),
        (STACK, {"stack_axis": 0, "channel_axis": 0}, "must differ"),
        (STACK, {"stack_axis": 0, "channel_axis": 7}, "channel_axis must be below 4"),
        (STACK, {"stack_axis": 0, "markers": MARKERS[0]}, "markers must have the stack's 3 planes"),
    ],
)
def test_an_invalid_stack_is_named(image, options, message):
    with pytest.raises(ValueError, match=message):
        qt.segment(image, **options)
