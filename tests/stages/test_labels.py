import numpy as np
from numpy.testing import assert_array_equal

from qtexture.stages.labels import count_labels, label_components, relabel_by_area


def test_labels_are_ordered_by_valid_area():
    labels, valid_mask = np.array([[5, 5, 5, 2, 2, 0]]), np.array([[0, 0, 1, 1, 1, 0]], bool)
    assert relabel_by_area(labels, valid_mask).tolist() == [[0, 0, 2, 1, 1, 0]]
    assert label_components(np.array([[1, 0, 1, 1, 2]])).tolist() == [[2, 0, 1, 1, 3]]


def test_count_labels_has_an_entry_for_a_label_outside_the_mask():
    labels = np.array([[0, 2, 2, 3]])
    assert_array_equal(count_labels(labels), [1, 0, 2, 1])
    assert_array_equal(count_labels(labels, labels < 3), [1, 0, 2, 0])
