"""The multiscale method, top-down: sample the images, fit a class model, and number its classes.

Every front end calls `fit_examples`, and labels with the predictor of the resulting model.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..._core.arrays import Array
from ..._core.threads import limit_blas_threads
from ..._core.validation import (
    ParameterError,
    check_choice,
    check_class_count,
    check_maximum,
    check_positive,
    create_rng,
)
from ..._core.windows import get_full_window, get_window_shape
from ...stages.labels import count_labels, rank_by_area
from ...stages.morphology import upsample_labels
from .. import DEFAULT_METHOD, METHODS
from .anomaly import fit_anomaly_model
from .class_model import Fit
from .config import DEFAULTS, Config
from .features import get_cell_statistics
from .overrides import NO_OVERRIDES, LabelOverrides, create_overrides, read_digests
from .prediction import FittedModel, KnownImage, Predictor, create_predictor
from .supervised import Markers, fit_supervised
from .training_data import (
    MAX_WHOLE_PIXELS,
    Example,
    Part,
    TrainingData,
    check_marker_count,
    create_training_data,
    crop_markers,
)
from .unsupervised import ClassCountBounds, fit_unsupervised

MAX_CLASSES = METHODS[DEFAULT_METHOD].max_classes


class FitOptions(NamedTuple):
    """The validated options of `fit` and `segment`."""

    n_classes: int | None
    detail: float
    scale: float | None
    seed: int
    normalize: bool

    @staticmethod
    def validate(
        n_classes: Any, detail: Any, scale: Any, random_state: Any, normalize: Any = False
    ) -> FitOptions:
        """Check the arguments, before any image is read."""
        n_classes = check_class_count(n_classes)
        check_maximum("n_classes", n_classes or 1, MAX_CLASSES)
        return FitOptions(
            n_classes,
            check_positive("detail", detail),
            None if scale is None else check_positive("scale", scale),
            int(create_rng(random_state).integers(2**32)),
            bool(check_choice("normalize", normalize, (False, True))),
        )


class FitResult(NamedTuple):
    """A fitted model, with the training data and the intermediate results that led to it."""

    model: FittedModel
    fit: Fit
    data: TrainingData

    def create_predictor(self, example: Example) -> Predictor:
        """Return the model's predictor for `example`, which reuses the fit's work on that image."""
        predictor = create_predictor(self.model, example.source)
        for index, part in enumerate(self.data.parts):
            is_whole = part.window == get_full_window(example.source.shape)
            if part.example.source is example.source and is_whole:
                image, decoding = self.data.training.images[index], self.fit.decodings[index]
                known_image = KnownImage(
                    example.source.read(), image, decoding, example.get_digests()
                )
                return replace(predictor, known_image=known_image)
        return predictor

    def add_anomaly_model(self) -> FitResult:
        """Return the result with an anomaly model, which labels and probabilities do not need."""
        classes, images = self.model.classes, self.data.training.images
        with limit_blas_threads():
            anomaly = fit_anomaly_model(
                [get_cell_statistics(image, classes.bank, classes.grid) for image in images],
                [image.get_box_weights(classes.grid.cell_size) for image in images],
                images[0].values.shape[2],
                classes.grid.cell_size,
                classes.energy_floor,
            )
        return self._replace(model=self.model._replace(classes=classes._replace(anomaly=anomaly)))


def fit_examples(
    examples: list[Example], options: FitOptions, config: Config = DEFAULTS
) -> FitResult:
    """Fit a model to `examples`: to their markers if they have any."""
    with limit_blas_threads():
        data = create_training_data(
            examples, options.scale, options.normalize, options.seed, config
        )
        if len(examples[0].markers):
            return _fit_to_markers(examples, data, options)
        return _fit_without_markers(data, options)


def _assemble_result(
    fit: Fit, data: TrainingData, options: FitOptions, numbers: Array, overrides: LabelOverrides
) -> FitResult:
    transform, numbers = data.training.transform, numbers.astype(np.int32)
    model = FittedModel(fit.model, transform, numbers, data.profile, options.normalize, overrides)
    return FitResult(model, fit, data)


def _fit_to_markers(examples: list[Example], data: TrainingData, options: FitOptions) -> FitResult:
    numbers, markers = convert_markers([points for _, points in locate_markers(data)])
    if options.n_classes not in (None, len(numbers)):
        raise ParameterError(
            "n_classes", f"is {options.n_classes}, but the markers have {len(numbers)} classes"
        )
    fit = fit_supervised(data.training, markers)
    entries = []
    for example in examples:
        # A class whose markers are all masked is not in `numbers`.
        is_fitted = np.isin(example.markers[:, 2], numbers)
        entries.append((example.get_marker_digests()[is_fitted], example.markers[is_fitted, 2]))
    return _assemble_result(fit, data, options, numbers, create_overrides(entries))


def locate_markers(data: TrainingData) -> list[tuple[Array, Array]]:
    """Return each part's (N, 3) markers on valid pixels: in the input, and in the working image."""
    located = []
    for part, image in zip(data.parts, data.training.images, strict=True):
        points = crop_markers(part.example.markers, part.window)
        working_points = points.copy()
        working_points[:, :2] = (points[:, :2] + 0.5) / part.factor
        points[:, :2] += part.window[0].start, part.window[1].start
        if image.valid_fractions is not None:
            is_valid = image.valid_fractions[working_points[:, 0], working_points[:, 1], 0] > 0
            points, working_points = points[is_valid], working_points[is_valid]
        located.append((points, working_points))
    return located


def convert_markers(located: list[Array]) -> tuple[Array, list[Markers]]:
    """Return the marker IDs, and each part's (N, 3) `located` markers with class indices."""
    numbers = np.unique(np.concatenate([points[:, 2] for points in located]))
    check_marker_count(len(numbers))
    if len(numbers) > MAX_CLASSES:
        raise ParameterError(
            "markers", f"has {len(numbers)} classes, and the maximum is {MAX_CLASSES}"
        )
    return numbers, [
        Markers(rows, columns, numbers.searchsorted(marker_ids))
        for rows, columns, marker_ids in map(np.transpose, located)
    ]


def _fit_without_markers(data: TrainingData, options: FitOptions) -> FitResult:
    n_classes = options.n_classes
    bounds = ClassCountBounds(n_classes or 1, n_classes or MAX_CLASSES, options.detail)
    fit = fit_unsupervised(data.training, bounds)
    indices = np.arange(fit.model.class_count)
    result = _assemble_result(fit, data, options, indices + 1, NO_OVERRIDES)
    areas = _measure_areas(result)
    if n_classes and not areas.all():
        overrides = _restore_classes(result, indices[areas == 0])
        result = result._replace(model=result.model._replace(overrides=overrides))
        areas = _measure_areas(result)
    # Until here, the number of a class is its index + 1.
    numbers, overrides = rank_by_area(areas), result.model.overrides
    overrides = overrides._replace(numbers=numbers[overrides.numbers - 1])
    return _assemble_result(fit, data, options, numbers, overrides)


def _measure_areas(result: FitResult) -> Array:
    """Return the area of each class: exact for one image in one part, and otherwise estimated."""
    parts, class_count = result.data.parts, len(result.model.numbers)
    example = parts[0].example
    if len(parts) == 1 and np.prod(example.source.shape) <= MAX_WHOLE_PIXELS * parts[0].factor ** 2:
        counts = count_labels(result.create_predictor(example)(example.source.read())["labels"])
        return np.pad(counts, (0, class_count + 1 - len(counts)))[1:]
    areas = np.zeros(class_count)
    for index, (part, image) in enumerate(zip(parts, result.data.training.images, strict=True)):
        labels = result.fit.decodings[index].blocks.labels
        weights = image.get_box_weights(result.fit.model.grid.block_size)
        areas += part.weight * np.bincount(labels.ravel(), weights.ravel(), class_count)
    return areas


def _restore_classes(result: FitResult, class_indices: Array) -> LabelOverrides:
    """Return overrides that restore the partition's pixels of classes absent after decoding."""
    entries = []
    assert result.fit.get_training_labels is not None
    for index, part in enumerate(result.data.parts):
        blocks = result.fit.get_training_labels(index)
        points = _find_pixels(part, blocks, result.fit.model.grid.block_size, class_indices)
        entries.append((read_digests(part.example.source, points), points[:, 2] + 1))
    is_empty = not any(len(digests) for digests, _ in entries)
    return NO_OVERRIDES if is_empty else create_overrides(entries)


def _find_pixels(part: Part, blocks: Array, block_size: int, class_indices: Array) -> Array:
    """Return the (N, 3) rows, columns and classes of the pixels of `blocks` in `class_indices`."""
    shape = get_window_shape(part.window)
    labels = upsample_labels(blocks, np.ones(blocks.shape), part.factor * block_size, shape)
    rows, columns = np.nonzero(np.isin(labels, class_indices))
    return np.column_stack(
        [rows + part.window[0].start, columns + part.window[1].start, labels[rows, columns]]
    )
