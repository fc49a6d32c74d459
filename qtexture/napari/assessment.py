"""How far a result can be trusted: its warnings, its accuracy, and the next image to mark."""

from collections.abc import Callable, Iterable
from contextlib import suppress

import numpy as np

from .._core.arrays import Array
from .._core.windows import Window, get_full_window
from ..inputs import select_training_planes
from ..tiling.tiles import MAX_UNFAMILIAR_FRACTION
from ..validation import ACCURACY_CAVEAT
from .controller import Classifier, Result
from .stacks import Plane, Stack

_MAX_LISTED_ACCURACIES = 6


def describe_warnings(result: Result) -> str:
    """Return the predictor's notes, and a warning if most of the result is unfamiliar."""
    if result.classifier is None:
        return ""
    predictor = result.classifier.get_model().create_predictor(result.plane.open_source())
    warnings = list(predictor.notes)
    if predictor.can_score_anomaly:
        scores = _compute_anomaly(result.classifier, result.plane, result.window)
        if scores.size and (fraction := np.mean(scores > 1)) > MAX_UNFAMILIAR_FRACTION:
            warnings.append(
                f"{fraction:.0%} of this image is unlike the training images, so its labels may "
                "be wrong. Paint markers on it."
            )
    return "\n".join(warnings)


def describe_accuracy(classifier: Classifier | None, history: dict[int, float]) -> str:
    """Return the accuracy on left-out markers as text, which is empty without markers.

    The accuracy is added to `history`, which holds one for each number of marked planes.
    """
    if classifier is None or classifier.validate is None:
        return ""
    if (validation := classifier.validate()) is None:
        return "To estimate the accuracy, paint each class at least twice."
    validation.per_class["name"] = validation.per_class["label"].map(classifier.legend.names.get)
    names = [plane.name for plane in classifier.training_planes]
    summary = validation.format_summary(names)
    paragraphs = [f"{summary[0].upper()}{summary[1:]}."]
    if validation.unit == "image":
        history[len(names)] = validation.accuracy
        counts = sorted(count for count in history if count <= len(names))[-_MAX_LISTED_ACCURACIES:]
        if len(counts) > 1:
            listed = ", ".join(f"{history[count]:.0%} ({count})" for count in counts)
            paragraphs.append(f"By the number of marked images: {listed}.")
    return "\n\n".join([*paragraphs, ACCURACY_CAVEAT])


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
