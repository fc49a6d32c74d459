"""How far a result can be trusted: its warnings, its accuracy, and the next image to mark."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from .._core.arrays import Array
from .._core.windows import Window, get_full_window
from ..inputs import select_training_planes
from ..tiling.tiles import MAX_UNFAMILIAR_FRACTION
from ..validation import ACCURACY_CAVEAT
from .controller import Classifier, Result
from .stacks import Plane, Stack


class Estimate(NamedTuple):
    """The result of cross-validation."""

    summary: str
    accuracies: dict[int, float]  # by the number of marked planes, if whole ones were left out


def list_warnings(result: Result) -> list[str]:
    """Return the predictor's notes, and a warning if most of the result is unfamiliar."""
    if result.classifier is None:
        return []
    predictor = result.classifier.get_model().create_predictor(result.plane.open_source())
    warnings = list(predictor.notes)
    if predictor.can_score_anomaly:
        scores = _compute_anomaly(result.classifier, result.plane, result.window)
        if scores.size and (fraction := np.mean(scores > 1)) > MAX_UNFAMILIAR_FRACTION:
            warnings.append(
                f"{fraction:.0%} of this image is unlike the training images, so its labels may "
                "be wrong. Paint markers on it."
            )
    return warnings


def estimate_accuracy(classifier: Classifier | None) -> Estimate:
    """Return the accuracy on left-out markers. The summary is empty without markers."""
    if classifier is None or classifier.validate is None:
        return Estimate("", {})
    if (validation := classifier.validate()) is None:
        return Estimate("To estimate the accuracy, paint each class at least twice.", {})
    validation.per_class["name"] = validation.per_class["label"].map(classifier.legend.names.get)
    names = [plane.name for plane in classifier.training_planes]
    summary = validation.format_summary(names)
    return Estimate(
        f"{summary[0].upper()}{summary[1:]}.\n{ACCURACY_CAVEAT}",
        {len(names): validation.accuracy} if validation.unit == "image" else {},
    )


def find_least_familiar[K](
    classifier: Classifier, candidates: Iterable[tuple[K, Callable[[], Stack], Iterable[int]]]
) -> tuple[K, int]:
    """Return the key and the page of the unmarked plane with the highest mean anomaly score.

    Each candidate has a key, a function that opens its stack, and its marked pages.
    """
    means = {}
    for key, open_stack, marked_pages in candidates:
        with suppress(ValueError, OSError):  # selecting such an image shows its error
            planes = [plane for plane in open_stack().planes if plane.page not in marked_pages]
            for index in select_training_planes(len(planes)):
                plane = planes[index]
                window = classifier.select_window(plane, get_full_window(plane.stack.shape))
                if (scores := _compute_anomaly(classifier, plane, window)).size:
                    means[key, plane.page] = scores.mean()
    if not means:
        raise ValueError("there is no unmarked image that the model can score")
    return max(means, key=means.__getitem__)


def _compute_anomaly(classifier: Classifier, plane: Plane, window: Window) -> Array:
    """Return the anomaly scores of the valid pixels of `window`."""
    scorer = Classifier(classifier.legend, classifier.get_model)  # keeps the labels' tiles cached
    scores = scorer.predict(plane, window, ("anomaly",))["anomaly"]
    return scores[np.isfinite(scores)]
