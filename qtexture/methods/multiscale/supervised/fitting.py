"""From the class scores to a model: the decoder's parameters, and the class areas of a mask."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ...._core.arrays import Array
from ....stages.morphology import upsample_labels
from ..class_model import ClassModel, Decoding, Fit
from ..decoding import NO_COST_LIMIT, DecoderParameters, decode_costs
from ..embedding import CellClassifier
from ..patches import PatchModels, fit_patch_models
from ..pixel_classifier import PixelClassifier
from ..training import TrainingSet
from .config import MARKER_DEFAULTS, MarkerConfig
from .regression import Mixture, fit_mixture
from .samples import Markers, gather_points
from .spaces import CellSpace, get_context_factor, get_grid, get_lighting_factor

_MAX_AREA_IMAGES = 3
_MAX_AREA_STEPS = 20
_AREA_FLOOR = 16  # pixels; keeps a class of a few pixels from dominating the area errors
_MAX_LEFT_OUT_FOLDS = 32
_CHUNK_SIZE = 2**14  # marker pixels whose features are in memory at once


class _LazyDecodings(Sequence[Decoding]):
    """The decoding of each training image, computed when it is read."""

    def __init__(self, count: int, decode: Callable[[int], Decoding]) -> None:
        self._count, self._decode = count, decode

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: Any) -> Any:
        # Indexing a range resolves a negative `index`, and raises the IndexError that ends a loop.
        return self._decode(range(self._count)[index])


def fit_supervised(
    training: TrainingSet, markers: list[Markers], config: MarkerConfig = MARKER_DEFAULTS
) -> Fit:
    """Fit a class model to the `markers` of each image of `training`."""
    mixture = fit_mixture(training, markers, config)
    model = _create_model(training, mixture, config)
    is_marked = mixture.samples.marker_labels[mixture.samples.uniform] >= 0
    if is_marked.mean() > config.min_mask_coverage:
        offsets = _match_areas(model, training, mixture, markers, config)
        mixture = mixture._replace(prior_scores=mixture.prior_scores - offsets)
        model = _create_model(training, mixture, config)

    def decode(index: int) -> Decoding:
        return model.decode(training.images[index], _compute_cell_costs(model, mixture, index))

    return Fit(model, _LazyDecodings(len(markers), decode))


def _create_model(training: TrainingSet, mixture: Mixture, config: MarkerConfig) -> ClassModel:
    """Choose the smoothing by the pixel weight and by how far the classes extend from markers."""
    cell_classifier = pixel_classifier = None
    for regression in mixture.regressions:
        space, expansion = regression.space, regression.create_expansion(mixture.prior_scores)
        if isinstance(space, CellSpace):
            cell_classifier = CellClassifier(space.embedding, expansion)
        else:
            pixel_classifier = PixelClassifier(space.embedding, expansion)

    pixel_weight = mixture.pixel_weight
    context_area = get_context_factor(training) ** 2
    compactness = 0.0  # 0 to 1: how far the classes form large regions, which allow more smoothing
    if mixture.error_rate < config.max_compact_error:
        compactness = float(np.interp(mixture.persistence, config.compactness_range, (0, 1)))
        compactness *= context_area * mixture.samples.reliability * (1 - pixel_weight)
    base_penalty = float(np.interp(pixel_weight, (0, 1), config.penalties))
    penalty = context_area * base_penalty * (1 + compactness)
    patch_weight = float(np.interp(pixel_weight, (0, 1), config.patch_weights))
    if cell_classifier is None:
        patch_models, patch_weight = None, 1
    elif pixel_classifier:
        patch_models = _fit_patches(training, mixture, 1, config)
        patch_weight /= get_lighting_factor(training) ** 2  # these patches are absolute colours
    else:
        # A large patch across a border favours the class of higher variance. So the window is 4
        # only for compact classes in a grey image, where 2 x 2 patches discriminate poorly.
        window = 4 if training.channel_count == 1 and compactness > 0.5 else 2
        patch_models = _fit_patches(training, mixture, window, config)
        patch_weight *= 1 + compactness
    grid = get_grid(training, config)
    if pixel_classifier:
        grid = grid._replace(block_size=1)
    decoder = DecoderParameters(
        cell_penalty=config.cell_penalty * compactness,
        min_component_cells=config.min_component_cells if pixel_classifier else 0,
        search_radius=config.search_radius,
        class_cost_weight=1 / patch_weight,
        degrees_of_freedom=config.degrees_of_freedom,
        max_patch_cost=NO_COST_LIMIT,
        block_penalty=penalty / patch_weight,
        edge_radius=config.edge_radius,
        edge_floor=config.noise,
        path_decay=config.path_decay ** (1 / grid.block_size),
        edge_channel_count=1 if pixel_classifier else 3,  # pixel costs follow colour edges
    )
    return ClassModel(
        grid,
        training.bank,
        training.config.energy_floor,
        cell_classifier,
        patch_models,
        decoder,
        float(np.interp(mixture.error_rate, (0, 1), config.temperatures)),
        pixel_classifier=pixel_classifier,
        label_bonus=config.label_bonus * compactness,
    )


def _fit_patches(
    training: TrainingSet, mixture: Mixture, window: int, config: MarkerConfig
) -> PatchModels:
    """Fit each class's patch model to the samples that are marked or predicted as that class."""

    def read_patches(index: int, rows: Array, columns: Array) -> Array:
        patches = sliding_window_view(training.images[index].values, (window, window), (0, 1))
        tops = (rows - window // 2).clip(0, patches.shape[0] - 1)
        lefts = (columns - window // 2).clip(0, patches.shape[1] - 1)
        return patches[tops, lefts].transpose(0, 2, 3, 1).reshape(len(rows), -1)

    samples, labels = mixture.samples, mixture.sample_labels
    vectors = np.column_stack([gather_points(read_patches, samples.points), np.ones(len(labels))])
    members = (vectors[labels == k] for k in range(samples.class_count))
    moments = np.array([each.T @ each for each in members])
    space = mixture.regressions[0].space
    if isinstance(space, CellSpace) and not space.is_directed:
        # Sum the moments over the 8 flips and quarter turns. Each permutes the entries of a patch,
        # and leaves the constant 1 at the last index.
        indices = np.arange(vectors.shape[1] - 1).reshape(window, window, -1)
        turns = [np.rot90(each, count) for each in (indices, indices[::-1]) for count in range(4)]
        orders = [np.append(each, indices.size) for each in turns]
        moments = np.add.reduce([moments[:, order[:, None], order] for order in orders])
    return fit_patch_models(moments, training.channel_count, config.noise)


def _compute_cell_costs(model: ClassModel, mixture: Mixture, index: int) -> Array | None:
    """Return `model.compute_cell_costs` of training image `index`, from the maps of the fit."""
    space = mixture.regressions[0].space
    if not isinstance(space, CellSpace):
        return None
    assert isinstance(model.classifier, CellClassifier)
    return model.classifier.expansion.evaluate(space.maps[index])


def _match_areas(
    model: ClassModel,
    training: TrainingSet,
    mixture: Mixture,
    markers: list[Markers],
    config: MarkerConfig,
) -> Array:
    """Return the (K,) cost offsets that equate each class's predicted and marked pixel counts.

    The counts cover the marked pixels of the `_MAX_AREA_IMAGES` images with the highest count.
    """
    images, class_count, block_size = training.images, model.class_count, model.grid.block_size
    indices = np.argsort([-len(each.labels) for each in markers], stable=True)[:_MAX_AREA_IMAGES]
    costs = {
        index: model.compute_costs(images[index], _compute_cell_costs(model, mixture, index))
        for index in indices
    }
    expected = sum(np.bincount(markers[index].labels, minlength=class_count) for index in indices)

    def measure_errors(offsets: Array) -> Array:
        found = np.zeros(class_count)
        for index in indices:
            shifted = costs[index] + offsets[:, None].astype(np.float32)
            image = images[index]
            rows, columns, _ = markers[index]
            blocks = decode_costs(image, model.grid, shifted, model.patch_models, model.decoder)
            labels = upsample_labels(*blocks, block_size, image.values.shape[:2])
            found += np.bincount(labels[rows, columns], minlength=class_count)
        return np.where(expected > 0, np.log((found + _AREA_FLOOR) / (expected + _AREA_FLOOR)), 0)

    # Each class has its own step size, which halves when its error changes sign.
    offsets, errors, steps = np.zeros(class_count), np.zeros(class_count), np.full(class_count, 0.2)
    trials = []
    for _ in range(_MAX_AREA_STEPS):
        previous_errors, errors = errors, measure_errors(offsets)
        trials.append((errors @ errors, offsets))
        if abs(errors).max() < config.area_tolerance:
            break
        steps *= np.where(errors * previous_errors < 0, 0.5, 1.25)
        offsets = offsets + steps * errors.clip(-1, 1)
    _, best_offsets = min(trials, key=lambda trial: trial[0])
    return best_offsets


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
    samples = mixture.samples
    distinct_groups = np.unique(np.concatenate(groups))
    folds = [distinct_groups.searchsorted(each) % _MAX_LEFT_OUT_FOLDS for each in groups]
    fold_count = min(len(distinct_groups), _MAX_LEFT_OUT_FOLDS)

    def read_folds(index: int, rows: Array, columns: Array) -> Array:
        fold_map = np.full(training.images[index].values.shape[:2], -1, np.int8)
        fold_map[markers[index].rows, markers[index].columns] = folds[index]
        return fold_map[rows, columns]

    # A neighbour is in the fold of its marked sample. Any other sample is in the fold of the
    # marker at its pixel, or -1 without one.
    sample_folds = gather_points(read_folds, samples.points)
    marked_folds = np.concatenate(folds)[samples.marker_indices]
    sample_folds[samples.marked] = sample_folds[samples.neighbours] = marked_folds

    predictions = [np.empty(len(each), int) for each in groups]
    for fold in range(fold_count):
        refits = []
        for each in mixture.regressions:
            weights = each.sample_weights * (sample_folds != fold)
            refit = each._replace(solution=each.problem.solve(mixture.targets, weights))
            refits.append((each.space.read, refit.create_expansion(mixture.prior_scores)))
        for index, (rows, columns, _) in enumerate(markers):
            members = np.flatnonzero(folds[index] == fold)
            for start in range(0, len(members), _CHUNK_SIZE):
                chunk = members[start : start + _CHUNK_SIZE]
                # `evaluate` takes (H, d, W) planes, so the chunk is passed as one row.
                costs = sum(
                    expansion.evaluate(read(index, rows[chunk], columns[chunk]).T[None])[0]
                    for read, expansion in refits
                )
                predictions[index][chunk] = np.argmin(costs, 0)
    return predictions
