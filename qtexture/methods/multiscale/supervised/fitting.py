"""From the class scores to a model: the decoder's parameters, and the class areas of a mask."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...._core.arrays import Array
from ..class_model import ClassModel, Decoding, Fit
from ..decoding import NO_COST_LIMIT, DecoderParameters, add_cell_costs
from ..embedding import CellClassifier
from ..patches import PatchModels, fit_patch_models
from ..pixel_classifier import PixelClassifier
from ..training import TrainingSet
from .config import MARKER_DEFAULTS, MarkerConfig
from .embeddings import get_context_factor
from .regression import Mixture, fit_mixture
from .samples import Markers, gather_squares

_MAX_AREA_IMAGES = 3
_MAX_AREA_STEPS = 20
_MAX_LEFT_OUT_FOLDS = 32
_CHUNK_SIZE = 2**14  # marker pixels whose features are in memory at once


class _LazyDecodings(Sequence[Decoding]):
    """The decoding of each training image, computed when it is read."""

    def __init__(self, count: int, decode: Callable[[int], Decoding]) -> None:
        self._count, self._decode = count, decode

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: Any) -> Any:
        return self._decode(range(self._count)[index])


def fit_supervised(
    training: TrainingSet, markers: list[Markers], config: MarkerConfig = MARKER_DEFAULTS
) -> Fit:
    """Fit a class model to the `markers` of each image of `training`."""
    mixture = fit_mixture(training, markers, config)
    model = _create_model(training, mixture, config)
    if (mixture.samples.labels[mixture.samples.uniform] >= 0).mean() > config.min_mask_coverage:
        offsets = _match_areas(model, training, mixture, markers, config)
        mixture = mixture._replace(prior_scores=mixture.prior_scores - offsets)
        model = model._replace(classifier=_create_cell_classifier(mixture))

    def decode(index: int) -> Decoding:
        return model.decode(training.images[index], _compute_costs(model, mixture, index))

    return Fit(model, _LazyDecodings(len(markers), decode))


def _create_cell_classifier(mixture: Mixture) -> CellClassifier:
    expansion = mixture.cells.problem.create_expansion(mixture.cells.solution, mixture.prior_scores)
    return CellClassifier(mixture.embedded.cell_embedding, expansion)


def _create_model(training: TrainingSet, mixture: Mixture, config: MarkerConfig) -> ClassModel:
    """Choose the smoothing by the pixel weight and by how far the classes extend from markers."""
    samples, pixel_weight = mixture.samples, float(mixture.pixel_weights.mean())
    context = get_context_factor(training) ** 2
    compactness = float(np.interp(mixture.persistence, config.compactness_range, (0, 1)))
    compactness *= context * samples.reliability * (1 - pixel_weight)
    penalty = context * float(np.interp(pixel_weight, (0, 1), config.penalties)) * (1 + compactness)
    patch_weight = float(np.interp(pixel_weight, (0, 1), config.patch_weights))

    grid, pixel_classifier = training.fine_grid, None
    if pixel_weight > 0:
        expansion = mixture.pixels.problem.create_expansion(mixture.pixels.solution)
        pixel_classifier = PixelClassifier(mixture.embedded.pixel_embedding, expansion)
        grid, window = grid._replace(block_size=1), 1
    else:
        # A patch across a border fits the more varied class, so only compact classes have large
        # ones, and only in grey, where small ones tell too little.
        window = 4 if training.channel_count == 1 and compactness > 0.5 else 2
        patch_weight *= 1 + compactness
    decoder = DecoderParameters(
        cell_penalty=config.cell_penalty * compactness,
        min_component_cells=config.min_component_cells if pixel_weight > 0 else 0,
        search_radius=2 if compactness > 0.5 else 1,
        class_cost_weight=1 / patch_weight,
        degrees_of_freedom=config.degrees_of_freedom,
        max_patch_cost=NO_COST_LIMIT,
        block_penalty=penalty / patch_weight,
        edge_radius=config.edge_radius,
        edge_floor=config.noise,
        path_decay=config.path_decay,
        edge_channel_count=1 if pixel_weight > 0 else 3,  # pixel costs follow colour edges
    )
    return ClassModel(
        grid,
        training.bank,
        training.config.energy_floor,
        _create_cell_classifier(mixture),
        _fit_patches(training, mixture, window, config),
        decoder,
        float(np.interp(mixture.error_rate, (0, 1), config.temperatures)),
        pixel_classifier=pixel_classifier,
        label_bonus=config.label_bonus * compactness,
    )


def _fit_patches(
    training: TrainingSet, mixture: Mixture, window: int, config: MarkerConfig
) -> PatchModels:
    """Fit each class's patch model to the samples that are marked or predicted as that class."""
    samples, scores = mixture.samples, mixture.sample_scores
    labels = np.where(samples.labels >= 0, samples.labels, scores.argmax(1))
    patches = samples.gather(
        lambda index, y, x: gather_squares(training.images[index].values, y, x, window)
    )
    vectors = np.column_stack([patches.reshape(len(labels), -1), np.ones(len(labels))])
    moments = [vectors[labels == k].T @ vectors[labels == k] for k in range(scores.shape[1])]
    return fit_patch_models(np.array(moments), training.channel_count, config.noise)


def _compute_costs(model: ClassModel, mixture: Mixture, index: int) -> Array:
    """Return `model.compute_costs` of training image `index`, from the maps of the fit."""
    assert isinstance(model.classifier, CellClassifier)
    cells, pixel_costs = mixture.embedded.cells[index], None
    if isinstance(model.pixel_classifier, PixelClassifier):
        width = cells.shape[1] * model.grid.cell_size
        pixel_costs = model.pixel_classifier.evaluate_levels(mixture.embedded.levels[index], width)
    return add_cell_costs(pixel_costs, model.classifier.expansion.evaluate(cells.swapaxes(1, 2)))


def _match_areas(
    model: ClassModel,
    training: TrainingSet,
    mixture: Mixture,
    markers: list[Markers],
    config: MarkerConfig,
) -> Array:
    """Return the (K,) cost offsets that give each class as many marked pixels as it has markers."""
    class_count, size = model.class_count, model.grid.block_size
    indices = np.argsort([-len(each.labels) for each in markers], stable=True)[:_MAX_AREA_IMAGES]
    costs = {index: _compute_costs(model, mixture, index) for index in indices}
    expected = sum(np.bincount(markers[index].labels, None, class_count) for index in indices)

    def measure_errors(offsets: Array) -> Array:
        found = np.zeros(class_count)
        for index in indices:
            shifted = costs[index] + offsets[:, None].astype(np.float32)
            labels = model.decode(training.images[index], shifted).blocks.labels
            rows, columns, _ = markers[index]
            found += np.bincount(labels[rows // size, columns // size], None, class_count)
        return np.where(expected > 0, np.log((found + 1) / (expected + 1)), 0)

    # Each class has its own step size, which halves when its error changes sign.
    offsets, errors, steps = np.zeros(class_count), np.zeros(class_count), np.full(class_count, 0.2)
    trials = []
    for _ in range(_MAX_AREA_STEPS):
        previous_errors, errors = errors, measure_errors(offsets)
        trials.append((abs(errors).max(), offsets))
        if abs(errors).max() < config.area_tolerance:
            break
        steps *= np.where(errors * previous_errors < 0, 0.5, 1.25)
        offsets = offsets + steps * errors.clip(-1, 1)
    return min(trials, key=lambda trial: trial[0])[1]


def predict_left_out(
    training: TrainingSet,
    markers: list[Markers],
    groups: list[Array],
    config: MarkerConfig = MARKER_DEFAULTS,
) -> list[Array]:
    """Return the class index of each of `markers`, by regressions without its entry of `groups`.

    The mixture's weights and prior are those of all markers, and the labels are not smoothed.
    """
    mixture = fit_mixture(training, markers, config)
    samples, embedded = mixture.samples, mixture.embedded
    distinct_groups = np.unique(np.concatenate(groups))
    folds = [distinct_groups.searchsorted(each) % _MAX_LEFT_OUT_FOLDS for each in groups]
    fold_count = min(len(distinct_groups), _MAX_LEFT_OUT_FOLDS)

    # A neighbour leaves with its marker, and a uniform sample with the marker that it lies on.
    marked_folds = np.concatenate(folds)[samples.marker_indices]

    def read_folds(index: int, rows: Array, columns: Array) -> Array:
        fold_map = np.full(training.images[index].values.shape[:2], fold_count, np.int8)
        fold_map[markers[index].rows, markers[index].columns] = folds[index]
        return fold_map[rows, columns]

    uniform_folds = samples.gather(read_folds)[samples.uniform]
    sample_folds = np.concatenate([marked_folds, marked_folds, uniform_folds])
    parts = []
    for (problem, weights, _), read, weight in [
        (mixture.cells, embedded.read_cells, 1 - mixture.pixel_weights),
        (mixture.pixels, embedded.read_pixels, mixture.pixel_weights),
    ]:
        if weight.any():
            arguments = mixture.targets, weights, sample_folds, fold_count
            _, solutions = problem.solve_left_out(*arguments)
            parts.append((read, [problem.create_expansion(weight * each) for each in solutions]))

    predictions = [np.empty(len(each), int) for each in groups]
    for index, (rows, columns, _) in enumerate(markers):
        for fold in np.unique(folds[index]):
            (members,) = np.nonzero(folds[index] == fold)
            for chunk in np.array_split(members, len(members) // _CHUNK_SIZE + 1):
                costs = sum(
                    expansions[fold].evaluate(read(index, rows[chunk], columns[chunk]).T[None])[0]
                    for read, expansions in parts
                )
                predictions[index][chunk] = (costs - mixture.prior_scores[:, None]).argmin(0)
    return predictions
