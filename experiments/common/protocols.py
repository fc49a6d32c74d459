"""The evaluation protocols. Each takes a function with the signature of `qt.segment` or `qt.fit`.

docs/benchmarks.md defines the scores.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import qtexture as qt
from experiments.common.matching import count_overlaps
from experiments.datasets.loading import Sample, create_named_rng
from experiments.datasets.markers import add_corrective_stroke, get_marked_classes
from qtexture._core.arrays import Array

MODES = ("unknown", "given")  # whether the segmenter is given the number of classes
TRANSFER_STEP = 4  # every fourth image is a training image
CORRECTION_ROUNDS = 5
CALIBRATION_BINS = 15
LOW_CONFIDENCE_FRACTION = 0.1

type Segmenter = Callable[..., Array]
type Fitter = Callable[..., Any]  # like `qt.fit`


def evaluate_unsupervised(segment: Segmenter, sample: Sample, mode: str) -> dict[str, float]:
    """Score `segment(image, n_classes=..., connected=...)` in one of `MODES`.

    Several annotators' maps number regions, not classes, so they are compared with connected
    components.
    """
    n_classes = sample.class_count if mode == "given" else None
    labels = segment(sample.image, n_classes=n_classes, connected=len(sample.truths) > 1)
    return score_labels(labels, sample)


def score_labels(labels: Array, sample: Sample) -> dict[str, float]:
    """Return `qt.score` on the labelled pixels, as a mean over annotators, and the class count."""
    scores = [qt.score(labels, truth, mask=truth > 0) for truth in sample.truths]
    means = {name: float(np.mean([each[name] for each in scores])) for name in scores[0]}
    return means | {"found": len(np.unique(labels)), "annotators": len(scores)}


def evaluate_corrections(
    segment: Segmenter, sample: Sample, labels: Array, round_count: int = CORRECTION_ROUNDS
) -> list[float]:
    """Return the mean IoU of `labels`, then that of `segment` after each corrective stroke."""
    markers, rng = sample.markers, create_named_rng(sample.name)
    scores = [score_marked_classes(labels, sample)]
    for _ in range(round_count):
        markers = add_corrective_stroke(markers, labels, sample.truth, rng)
        labels = segment(sample.image, markers=markers)
        scores.append(score_marked_classes(labels, sample))
    return scores


def score_marked_classes(labels: Array, sample: Sample) -> float:
    """Return the mean IoU of the classes that have markers in `sample`."""
    classes = get_marked_classes(sample.markers)
    return compute_mean_iou(count_confusions(labels, sample.truth, classes))


def compute_area_error(labels: Array, sample: Sample) -> float:
    """Return the larger over the smaller of the smallest marked class's true and found areas."""
    classes = get_marked_classes(sample.markers)
    _, true_areas, found_areas = count_confusions(labels, sample.truth, classes)
    smallest = true_areas.argmin()
    return float(compute_error_factor(found_areas[smallest], true_areas[smallest]))


def compute_error_factor(found: Array, true: Array) -> Array:
    """Return the larger over the smaller value. Each is at least 1, so a lost class is finite."""
    ratio = np.maximum(found, 1) / np.maximum(true, 1)
    return np.maximum(ratio, 1 / ratio)


def split_for_transfer(
    samples: Sequence[Sample], step: int = TRANSFER_STEP
) -> tuple[list[Sample], list[Sample]]:
    """Return the training images 0, `step`, 2 `step`, ..., and the others."""
    others = [sample for index, sample in enumerate(samples) if index % step]
    return list(samples[::step]), others


def fit_samples(fit: Fitter, samples: Sequence[Sample]) -> Any:
    """Return the model of the images and markers of `samples`."""
    return fit([each.image for each in samples], markers=[each.markers for each in samples])


def evaluate_transfer(fit: Fitter, samples: Sequence[Sample]) -> float:
    """Fit on images 0, 4, 8, ... and return the marked classes' mean IoU on the rest, pooled."""
    training, others = split_for_transfer(samples)
    model = fit_samples(fit, training)
    confusions = [
        count_confusions(model.predict(sample.image), sample.truth, model.classes_)
        for sample in others
    ]
    return compute_mean_iou(np.sum(confusions, axis=0))


def evaluate_calibration(model: Any, sample: Sample) -> dict[str, float]:
    """Score `predict_proba` of a model fitted to the sample's markers, on the unmarked pixels."""
    is_scored = np.isin(sample.truth, model.classes_) & (sample.markers == 0)
    probabilities = model.predict_proba(sample.image)[is_scored]
    is_correct = model.classes_[probabilities.argmax(axis=1)] == sample.truth[is_scored]
    return score_confidence(probabilities.max(axis=1), is_correct)


def score_confidence(confidence: Array, is_correct: Array) -> dict[str, float]:
    """Return the expected calibration error, and the errors' share in the least confident tenth."""
    bins = np.minimum((confidence * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
    calibration_error = np.abs(np.bincount(bins, confidence - is_correct)).sum() / len(bins)
    # Interpolating between distinct confidences shares the errors of tied pixels evenly.
    _, ranks, counts = np.unique(confidence, return_inverse=True, return_counts=True)
    pixels = np.cumulative_sum(counts, include_initial=True)
    errors = np.cumulative_sum(np.bincount(ranks, ~is_correct), include_initial=True)
    captured = np.interp(LOW_CONFIDENCE_FRACTION * len(bins), pixels, errors)
    return {
        "calibration_error": float(calibration_error),
        "low_confidence_error_share": float(captured / errors[-1]) if errors[-1] else np.nan,
    }


def count_confusions(labels: Array, truth: Array, classes: Array) -> Array:
    """Return (3, K) pixel counts for `classes`: correct, true and predicted.

    Pixels whose true class is not in `classes` are left out.
    """
    table = count_overlaps(labels, truth)
    size = max(*table.shape, classes.max() + 1)
    table = np.pad(table, [(0, size - length) for length in table.shape])[classes]
    return np.stack([table[:, classes].diagonal(), table.sum(axis=1), table.sum(axis=0)[classes]])


def compute_mean_iou(confusions: Array) -> float:
    """Return the mean intersection over union of the classes that are true or predicted."""
    correct, true, predicted = confusions
    union = true + predicted - correct
    return float(np.mean(correct[union > 0] / union[union > 0]))
