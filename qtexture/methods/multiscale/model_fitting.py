"""The class models, fitted to training labels: linear ones to maps, and a kernel one to markers."""

import numpy as np

from ..._core.arrays import Array
from ...stages.morphology import find_interior
from ...stages.smoothing import gaussian_blur
from .class_model import ClassModel, Fit
from .decoding import DecoderParameters, create_decoder
from .discriminants import (
    LinearClassifier,
    compute_sample_weights,
    fit_linear_classifier,
    split_groups,
)
from .kernel_ridge import select_evenly
from .patches import compute_patch_moments, fit_patch_models, get_patch_window
from .training import TrainingSet
from .working_image import Grid


def fit_compact(
    training: TrainingSet,
    cells: list[Array],
    min_size: float,
    exceptions: tuple[Array, Array] | None = None,
) -> Fit:
    """Fit the linear classifier to the labels of the coarse `cells`, to keep regions whole.

    Components of fewer than `min_size` cells are absorbed. The sites and labels in `exceptions`
    get prototypes of their own.
    """
    config, grid = training.config, training.coarse_grid
    features, weights = training.get_features(grid), training.get_cells(grid)[1]
    classes = np.concatenate(cells, axis=None)
    reliability = np.concatenate(
        list(map(compute_sample_weights, cells, weights, strict=True)), axis=None
    )
    class_count = classes.max() + 1
    highest = np.zeros(class_count, np.float32)
    np.maximum.at(highest, classes, reliability)
    sites = np.flatnonzero(2 * reliability >= highest.take(classes))
    sites = sites[select_evenly(classes[sites], class_count * config.sample_count)]
    labels, is_exception = classes[sites], np.zeros(len(sites), bool)
    if exceptions:
        sites, labels = np.hstack([(sites, labels), exceptions])
        is_exception = np.arange(len(sites)) >= len(is_exception)
    samples, axes = gather_sites(features, sites), training.get_principal_axes(grid)
    prototypes = split_groups(
        samples, 2 * labels + is_exception, axes[:, -config.prototype_depth :]
    )
    classifier = fit_linear_classifier(samples, labels, prototypes, np.ones(class_count), config)
    costs = [classifier.compute_costs(values) for values in features]
    decoder = create_decoder(config)._replace(min_component_cells=min_size)
    return _complete_fit(training, grid, classifier, costs, cells, decoder)


def fit_dispersed(training: TrainingSet, grid: Grid, cells: list[Array]) -> Fit:
    """Fit the linear classifier to the labels of `cells`, whose regions mix their classes.

    Plain distances in colour and contrast count as well, and a second fit learns the first one's
    predictions, so that thin and small parts leave the class of their region.
    """
    config, sigma = training.config, training.config.sigma / 2
    features = [gaussian_blur(values, sigma) for values in training.get_features(grid)]
    axes = np.float32(config.plain_weight) * training.get_principal_axes(grid)
    weights = np.concatenate(training.get_cells(grid)[1], axis=None)
    for _ in range(2):
        classes = np.concatenate(cells, axis=None)
        areas = np.bincount(classes, weights)
        sites = np.flatnonzero((weights > 0) | (areas == 0).take(classes))
        sites = sites[select_evenly(classes[sites], len(areas) * config.sample_count // 4)]
        samples, labels = gather_sites(features, sites), classes[sites]
        prototypes = split_groups(samples, labels, axes[:, -1:])
        classifier = fit_linear_classifier(samples, labels, prototypes, areas + 1, config, axes)
        costs = [classifier.compute_costs(values) for values in features]
        predicted = [values.argmin(1) for values in costs]
        if not np.bincount(np.concatenate(predicted, axis=None), weights, len(areas)).all():
            break
        cells = predicted
    decoder = create_decoder(config)._replace(
        cell_penalty=config.cell_penalty / 2, min_component_cells=0
    )
    return _complete_fit(training, grid, classifier._replace(sigma=sigma), costs, cells, decoder)


def gather_sites(maps: list[Array], sites: Array) -> Array:
    """Return the vectors at `sites`, which index the concatenated cells of all `maps`."""
    flat = [values.reshape(-1, values.shape[2]) for values in maps]
    if len(flat) == 1:
        return flat[0].take(sites, 0)
    starts = np.cumsum([0, *map(len, flat)])
    indices = np.searchsorted(starts, sites, "right") - 1
    out = np.empty((len(sites), maps[0].shape[2]), np.float32)
    for index in np.unique(indices):
        out[indices == index] = flat[index].take(sites[indices == index] - starts[index], 0)
    return out


def _complete_fit(
    training: TrainingSet,
    grid: Grid,
    classifier: LinearClassifier,
    costs: list[Array],
    cells: list[Array],
    decoder: DecoderParameters,
) -> Fit:
    """Fit the patch models to the labels `cells`, and decode each image's `costs`."""
    config, class_count = training.config, costs[0].shape[1]
    interiors = list(map(find_interior, cells))
    classes, is_interior = (np.concatenate(maps, axis=None) for maps in (cells, interiors))
    is_wide = all(
        2 * np.bincount(classes, is_interior, class_count) > np.bincount(classes, None, class_count)
    )
    arguments = class_count, get_patch_window(training.channel_count, is_wide, config)
    keeps_small_parts = decoder.min_component_cells == 0  # which are all border
    moments = [
        compute_patch_moments(
            image, labels, mask | keeps_small_parts, *arguments, config.sample_count // 2
        )
        for image, labels, mask in zip(training.images, cells, interiors, strict=True)
    ]
    model = ClassModel(
        grid,
        training.bank,
        config.energy_floor,
        classifier,
        fit_patch_models(np.sum(moments, 0), training.channel_count, config.pixel_noise),
        decoder,
        config.temperature,
    )
    return Fit(model, list(map(model.decode, training.images, costs, strict=True)), training)
