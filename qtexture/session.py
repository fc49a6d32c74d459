"""Repeated fits to the same images as their markers change, with the features computed once."""

from collections.abc import Container, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ._core.arrays import Array
from ._core.validation import ParameterError
from .methods.multiscale.pipeline import FitResult, fit_examples
from .methods.multiscale.training_data import Example, create_example, select_examples
from .model import validate_options
from .tiling.sources import ImageSource, as_source
from .tiling.tiles import Predictor, predict_source


class FitSession:
    """Images by key, and the latest fit to some of them. Calls must not overlap."""

    _result: FitResult  # set by `fit`

    def __init__(self) -> None:
        self._examples: dict[Hashable, Example] = {}

    def __contains__(self, key: Hashable) -> bool:
        return key in self._examples

    def set_image(self, key: Hashable, image: Any, mask: Any = None) -> None:
        """Add or replace the image `key`."""
        example = create_example(as_source(image, mask))
        if example is None:
            raise ParameterError("image", "has no valid pixels: all are masked, transparent or NaN")
        self._examples[key] = example

    def retain_images(self, keys: Container[Any]) -> None:
        """Free every image that is not in `keys`, with its features."""
        self._examples = {key: each for key, each in self._examples.items() if key in keys}

    def fit(self, markers: Mapping[Any, Any], **options: Any) -> FitResult:
        """Fit, like `qtexture.fit`, to the keys of `markers`; without markers if all are None.

        Later fits do not change the result, so another thread may use it.
        """
        examples = [
            replace(self._examples[key].attach_markers(layer), index=index)
            for index, (key, layer) in enumerate(markers.items())
        ]
        has_markers = any(layer is not None for layer in markers.values())
        examples = select_examples(examples, has_markers)
        self._result = fit_examples(examples, validate_options(**options))
        return self._result

    def prepare_image(self, key: Hashable) -> tuple[ImageSource, Predictor]:
        """Return the image `key`, and a predictor that reuses the latest fit's work on it."""
        example = self._examples[key]
        return example.source, self._result.create_predictor(example)

    def predict(self, key: Hashable, outputs: Sequence[str] = ("labels",)) -> dict[str, Array]:
        """Return the latest fit's "labels" or "probabilities" of the image `key`."""
        return predict_source(*self.prepare_image(key), outputs)
