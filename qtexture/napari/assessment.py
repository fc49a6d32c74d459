"""How far a result can be trusted: its warnings, its accuracy, and the next image to mark."""

from collections.abc import Callable, Iterable
from contextlib import suppress

from .._core.windows import get_full_window
from ..inputs import select_training_planes
from ..methods.multiscale.anomaly import count_unfamiliar, describe_unfamiliarity
from ..validation import ACCURACY_CAVEAT
from .classifier import Classifier, Result
from .stacks import Stack

_MAX_LISTED_ACCURACIES = 6


def describe_warnings(result: Result) -> str:
    """Return the predictor's notes, and a warning if most of the result is unfamiliar."""
    if result.classifier is None:
        return ""
    _, predictor = result.classifier.prepare_plane(result.plane)
    warnings = list(predictor.notes)
    if predictor.can_score_anomaly:
        scores = result.classifier.score_anomaly(result.plane, result.window)
        fraction = count_unfamiliar(scores) / max(scores.size, 1)
        if warning := describe_unfamiliarity(fraction, "this image"):
            warnings.append(warning)
    return "\n".join(warnings)


def describe_accuracy(classifier: Classifier | None, history: dict[int, float]) -> str:
    """Return the accuracy on left-out markers as text, which is empty without markers.

    The accuracy is added to `history`, which holds one for each number of marked planes.
    """
    if classifier is None or not classifier.marked_planes:
        return ""
    if (validation := classifier.validation) is None:
        return "To estimate the accuracy, paint each class at least twice."
    validation.per_class["name"] = validation.per_class["label"].map(classifier.legend.names.get)
    names = [plane.name for plane in classifier.marked_planes]
    summary = validation.format_summary(names)
    paragraphs = [f"{summary[0].upper()}{summary[1:]}."]
    if validation.unit == "image":
        history[len(names)] = validation.accuracy
        counts = sorted(count for count in history if count <= len(names))[-_MAX_LISTED_ACCURACIES:]
        if len(counts) > 1:
            listed = ", ".join(f"{history[count]:.0%} ({count})" for count in counts)
            paragraphs.append(f"By the number of marked images: {listed}.")
    return "\n\n".join([*paragraphs, ACCURACY_CAVEAT])


def find_max_anomaly_key[K](
    classifier: Classifier, candidates: Iterable[tuple[K, Callable[[], Stack], Iterable[int]]]
) -> tuple[K, int]:
    """Return the key and the page of the unmarked plane with the highest mean anomaly score.

    Each candidate has a key, a function that opens its stack, and its marked pages.
    """
    means = {}
    for key, open_stack, marked_pages in candidates:
        with suppress(ValueError, OSError):  # selecting such an image shows its error
            stack = open_stack()
            view = stack.limit_view(get_full_window(stack.shape))
            unmarked = [plane for plane in stack.planes if plane.page not in marked_pages]
            for plane in select_training_planes(unmarked):
                if (scores := classifier.score_anomaly(plane, view)).size:
                    means[key, plane.page] = scores.mean()
    if not means:
        raise ValueError("there is no unmarked image that the model can score")
    return max(means, key=means.__getitem__)
