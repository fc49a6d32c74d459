"""Repeated fits to the same images as their markers change, with the features computed once."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ._core.arrays import Array
from ._core.palette import ClassColors
from ._core.validation import ClassNames, ParameterError
from .methods.multiscale.pipeline import FitOptions, FitResult, fit_examples
from .methods.multiscale.prediction import Predictor
from .methods.multiscale.training_data import Example, create_example, select_examples
from .model import Model, create_model
from .tiling.sources import as_source
from .tiling.tiles import predict_source
from .validation import CrossValidation, validate_fit


class FitSession:
    """Images by key, and the latest fit to some of them. It equals `qtexture.fit`'s.

    Calls must not overlap. A `copy.copy` may run `create_model` and `cross_validate` on another
    thread, because those read only the latest fit, which a later one replaces but never changes.
    """

    def __init__(self) -> None:
        self._examples: dict[Hashable, Example] = {}
        self._result: FitResult | None = None

    def set_image(
        self,
        key: Hashable,
        image: Any,
        mask: Any = None,
        channel_axis: int | None = -1,
        alpha: bool | None = None,
    ) -> None:
        """Add or replace the image `key`. The other arguments are those of `qtexture.segment`."""
        example = create_example(as_source(image, mask, channel_axis, alpha))
        if example is None:
            raise ParameterError("image", "has no valid pixels: all are masked, transparent or NaN")
        self._examples[key] = example

    def remove_image(self, key: Hashable) -> None:
        """Free the image `key` and its features, if it was set."""
        self._examples.pop(key, None)

    def fit(
        self,
        markers: Mapping[Any, Any],
        n_classes: int | None = None,
        detail: float = 1.0,
        scale: float | None = None,
        normalize: bool = False,
    ) -> None:
        """Fit to the images that are keys of `markers`; without markers if every value is None."""
        options = FitOptions.validate(n_classes, detail, scale, 0, normalize)
        examples = [
            replace(self._examples[key].attach_markers(layer), index=index)
            for index, (key, layer) in enumerate(markers.items())
        ]
        has_markers = any(layer is not None for layer in markers.values())
        self._result = fit_examples(select_examples(examples, has_markers), options)

    def create_predictor(self, key: Hashable) -> Predictor:
        """Return the latest fit's predictor for the image `key`."""
        return self._get_result().create_predictor(self._examples[key])

    def predict(self, key: Hashable, outputs: Sequence[str] = ("labels",)) -> dict[str, Array]:
        """Return the maps `outputs` of the image `key`: "labels", "probabilities" or "anomaly"."""
        if "anomaly" in outputs and self._get_result().model.classes.anomaly is None:
            self._result = self._get_result().add_anomaly_model()
        return predict_source(self._examples[key].source, self.create_predictor(key), outputs)

    def create_model(
        self, class_names: ClassNames | None = None, class_colors: ClassColors | None = None
    ) -> Model:
        """Return the latest fit as a `Model`."""
        return create_model(self._get_result(), class_names, class_colors)

    def cross_validate(self, class_names: ClassNames | None = None) -> CrossValidation | None:
        """Return the latest fit's left-out accuracy, or None if no class is marked twice."""
        return validate_fit(self._get_result(), class_names)

    def _get_result(self) -> FitResult:
        if self._result is None:
            raise RuntimeError("FitSession.fit has not been called")
        return self._result
