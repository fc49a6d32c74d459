"""The class models that reproduce a partition on any image, by local operations alone."""

import numpy as np

from ...._core.arrays import Array
from ....stages.morphology import repeat_sites
from ..class_model import ClassModel, Fit
from ..discriminants import ColourClassifier, LinearClassifier
from ..training import TrainingSet
from ..working_image import Grid
from .cells import compute_appearance
from .estimation import (
    compute_sample_weights,
    create_decoder,
    fit_linear_classifier,
    fit_patches,
    split_groups,
)


def fit_colour_model(training: TrainingSet, grid: Grid, classifier: ColourClassifier) -> Fit:
    """Return the model that labels each pixel by `classifier`, with a uniform Potts penalty."""
    config = training.config
    decoder = create_decoder(grid, config)._replace(
        block_penalty=config.pixel_penalty,
        edge_radius=0,
        min_component_cells=0,
        path_decay=config.path_decay,
    )
    model = ClassModel(
        grid=grid._replace(block_size=1),
        bank=training.bank,
        energy_floor=config.energy_floor,
        classifier=None,
        patch_models=None,
        decoder=decoder,
        temperature=config.pixel_temperature,
        pixel_classifier=classifier,
    )
    images = training.images

    def get_labels(index: int) -> Array:
        return classifier.compute_costs(images[index].values).argmin(1)

    return Fit(model, [model.decode(image) for image in images], get_labels)


def fit_cell_model(
    training: TrainingSet, grid: Grid, labels: list[Array], weights: list[Array]
) -> Fit:
    """Fit a linear classifier and patch models to each image's cell `labels`, of `weights`."""
    config, images = training.config, training.images
    is_present = np.bincount(np.concatenate(labels, axis=None)) > 0
    old_to_new = is_present.cumsum(dtype=np.int32) - 1
    labels = [old_to_new.take(each) for each in labels]
    model = ClassModel(
        grid=grid,
        bank=training.bank,
        energy_floor=config.energy_floor,
        classifier=_fit_classifier(training, grid, labels, weights),
        patch_models=fit_patches(images, labels, weights, config.class_patch_count, config),
        decoder=create_decoder(grid, config)._replace(path_decay=config.path_decay),
        temperature=config.temperature,
    )
    decodings = [model.decode(image) for image in images]
    return Fit(model, decodings, lambda index: repeat_sites(labels[index], grid.blocks_per_cell))


def _fit_classifier(
    training: TrainingSet, grid: Grid, labels: list[Array], weights: list[Array]
) -> LinearClassifier:
    """Fit four prototypes to each class: above and below its mean brightness and contrast."""
    config, classes = training.config, np.concatenate(labels, axis=None)
    sample_weights = [
        compute_sample_weights(each, weight, config)
        for each, weight in zip(labels, weights, strict=True)
    ]
    sites = _select_cells(classes, np.concatenate(sample_weights, axis=None), config.sample_count)
    samples = _gather_cells(training.get_features(grid), sites)
    appearance = compute_appearance(samples, training.bank, config)
    prototypes = split_groups(appearance[:, [0, -1]], classes[sites])
    return fit_linear_classifier(samples, classes[sites], prototypes, config)


def _select_cells(labels: Array, weights: Array, count: int) -> Array:
    """Return the sorted indices of up to `count` evenly spaced cells of each label.

    Only cells with at least half of their label's highest weight are selected.
    """
    selected = []
    for label in range(labels.max() + 1):
        sites = np.flatnonzero(labels == label)
        sites = sites[2 * weights[sites] >= weights[sites].max()]
        selected.append(sites[:: len(sites) // count + 1])
    return np.sort(np.concatenate(selected))


def _gather_cells(maps: list[Array], sites: Array) -> Array:
    """Return the vectors at the sorted `sites`, which index the concatenated cells of `maps`."""
    parts, start = [], 0
    for values in maps:
        vectors = values.reshape(-1, values.shape[2])
        first, last = sites.searchsorted([start, start + len(vectors)])
        parts.append(vectors.take(sites[first:last] - start, 0))
        start += len(vectors)
    return np.concatenate(parts)
