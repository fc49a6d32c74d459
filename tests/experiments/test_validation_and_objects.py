"""The benchmarks of `qt.cross_validate` and `qt.measure_objects`."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import qtexture as qt
from experiments import objects, validation
from experiments.datasets.loading import Sample
from experiments.speed.scaling import generate_objects
from experiments.validation.estimates import compute_accuracy
from experiments.validation.next_image import select_images


def test_accuracy_pools_the_labelled_pixels():
    predictions = [np.array([1, 1, 1, 1]), np.array([2, 2])]
    assert compute_accuracy(predictions, [np.array([1, 1, 1, 0]), np.array([1, 0])]) == 0.75


def test_next_image_maximizes_the_criterion_of_the_current_model():
    samples = [Sample("", level, [], np.ones(1)) for level in (0, 1, 4, 9, 10)]

    def fit(images, markers):
        return SimpleNamespace(levels=images)

    def compute_distance(model, image):
        return min(abs(image - level) for level in model.levels)

    assert select_images(fit, samples, 0, compute_distance) == [0, 4, 2]


def test_validation_without_starts_keeps_the_stored_choices(tmp_path):
    for start_count in "1", "0":
        validation.main(["--out", str(tmp_path), "--size", "96", "--starts", start_count])
    estimates = pd.read_csv(tmp_path / "validation_generated.csv")
    assert list(estimates["unit"]) == ["image", "image", "stroke", "stroke"]
    assert estimates[["estimate", "pixel_accuracy"]].min(axis=None) > 0.6
    assert len(pd.read_csv(tmp_path / "validation_generated_next_image.csv")) == 1
    assert "## The next image to mark" in (tmp_path / "validation_generated.md").read_text("utf-8")


def test_speck_counts_as_an_object_unless_it_is_below_the_minimum_area():
    truth = np.ones((32, 32), int)
    truth[2:8, 2:8] = truth[20:26, 20:26] = 2
    labels = truth.copy()
    labels[14, 14] = 2
    rows = pd.DataFrame(objects.compare_objects(labels, Sample("", None, [truth], truth)))
    assert rows[["min_area", "true_count", "count"]].to_numpy().tolist() == [[0, 2, 3], [10, 2, 2]]
    assert list(rows["diameter"]) == pytest.approx([2 * np.sqrt(36 / np.pi)] * 2)


def test_objects_benchmark_counts_generated_particles(tmp_path):
    objects.main(["--out", str(tmp_path), "--count", "1", "--methods", "random-forest"])
    row = pd.read_csv(tmp_path / "objects_generated.csv").iloc[-1]
    assert row["count"] == pytest.approx(row["true_count"], rel=0.3)
    page = (tmp_path / "objects_generated.md").read_text("utf-8")
    assert "| generated | 0 of 1 | 2 | random-forest |" in page


def test_speed_input_has_the_requested_number_of_objects():
    assert len(qt.measure_objects(*generate_objects(400))) == 400
