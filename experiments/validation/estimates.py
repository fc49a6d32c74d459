"""The estimate of `qt.cross_validate`, beside the accuracies that it estimates."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

import qtexture as qt
from experiments.common.protocols import TRANSFER_STEP, split_for_transfer
from experiments.datasets.loading import Sample
from qtexture._core.arrays import Array

STEPS = (TRANSFER_STEP, 2)  # between the marked images


def compare_estimates(samples: Sequence[Sample], seed: int) -> Iterator[dict[str, Any]]:
    """Yield a row for each of `STEPS`, then one for every fourth image on its own."""
    for step in STEPS:
        training, others = split_for_transfer(samples, step)
        estimate, predictions = _validate_and_predict(training, others, seed)
        yield {
            "unit": "image",
            "step": step,
            "marked_images": len(training),
            "estimate": estimate,
            "marker_accuracy": compute_accuracy(predictions, [each.markers for each in others]),
            "pixel_accuracy": compute_accuracy(predictions, [each.truth for each in others]),
        }
    for sample in samples[::TRANSFER_STEP]:
        estimate, predictions = _validate_and_predict([sample], [sample], seed)
        yield {
            "unit": "stroke",
            "image": sample.name,
            "marked_images": 1,
            "estimate": estimate,
            "pixel_accuracy": compute_accuracy(predictions, [sample.truth]),
        }


def compute_accuracy(predictions: Sequence[Array], truths: Sequence[Array]) -> float:
    """Return the fraction of the nonzero pixels of all `truths` that `predictions` equal."""
    pairs = zip(predictions, truths, strict=True)
    return float(np.concatenate([(labels == truth)[truth > 0] for labels, truth in pairs]).mean())


def _validate_and_predict(
    training: Sequence[Sample], targets: Sequence[Sample], seed: int
) -> tuple[float, list[Array]]:
    images = [sample.image for sample in training]
    markers = [sample.markers for sample in training]
    estimate = qt.cross_validate(images, markers, random_state=seed).accuracy
    model = qt.fit(images, markers=markers, random_state=seed)
    return estimate, [model.predict(sample.image) for sample in targets]
