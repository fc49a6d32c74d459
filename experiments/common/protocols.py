"""The evaluation protocols. Each takes a function with the signature of `qt.segment` or `qt.fit`.

docs/benchmarks.md defines the scores.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import qtexture as qt
from experiments.common.matching import count_overlaps
from experiments.datasets.loading import Case, Sample, create_named_rng
from experiments.datasets.markers import add_corrective_stroke, get_main_classes
from qtexture._core.arrays import Array

MODES = ("unknown", "given")  # whether the segmenter is given the number of classes
TRANSFER_STEP = 4  # every fourth image is a training image
CORRECTION_ROUNDS = 5
CALIBRATION_BINS = 15
LOW_CONFIDENCE_FRACTION = 0.1

type Segmenter = Callable[..., Array]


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


def evaluate_markers(segment: Segmenter, sample: Sample, round_count: int = 0) -> list[float]:
    """Return the mean IoU of `segment(image, markers=...)`, then after each corrective stroke."""
    markers, rng = sample.markers, create_named_rng(sample.name)
    classes, scores = get_main_classes(sample.truth), []
    for round_index in range(round_count + 1):
        labels = segment(sample.image, markers=markers)
        scores.append(compute_mean_iou(count_confusions(labels, sample.truth, classes)))
        if round_index < round_count:
            markers = add_corrective_stroke(markers, labels, sample.truth, rng)
    return scores


def evaluate_transfer(fit: Callable[..., Any], cases: Sequence[Case]) -> float:
    """Fit on images 0, 4, 8, ... and return the marked classes' mean IoU on the rest, pooled."""
    training = [case.load() for case in cases[::TRANSFER_STEP]]
    markers = [sample.markers for sample in training]
    model = fit([sample.image for sample in training], markers=markers)
    classes = np.unique(np.concatenate([each[each > 0] for each in markers]))
    samples = (case.load() for index, case in enumerate(cases) if index % TRANSFER_STEP)
    confusions = [
        count_confusions(model.predict(sample.image), sample.truth, classes) for sample in samples
    ]
    return compute_mean_iou(np.sum(confusions, axis=0))


def evaluate_calibration(fit: Callable[..., Any], sample: Sample) -> dict[str, float]:
    """Score `predict_proba` of a model fitted to the sample's markers, on the unmarked pixels."""
    model = fit([sample.image], markers=[sample.markers])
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
    errors = np.cumsum(np.r_[0, np.bincount(ranks, ~is_correct)])
    captured = np.interp(LOW_CONFIDENCE_FRACTION * len(bins), np.cumsum(np.r_[0, counts]), errors)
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
