"""The classes of marker pixels under fits that leave them out."""

import numpy as np

from ..._core.arrays import Array
from .markers import Markers
from .supervised import fit_supervised
from .training import TrainingSet

_MAX_FOLD_COUNT = 5


def predict_left_out(
    training: TrainingSet, markers: list[Markers], groups: list[Array]
) -> list[Array]:
    """Return the class index of each of `markers`, by a fit without the markers of its group."""
    distinct_groups = np.unique(np.concatenate(groups))
    folds = [distinct_groups.searchsorted(each) % _MAX_FOLD_COUNT for each in groups]
    predictions = [np.zeros(len(each), int) for each in groups]
    for fold in np.unique(np.concatenate(folds)):
        kept = [
            Markers(*(values[f != fold] for values in m))
            for m, f in zip(markers, folds, strict=True)
        ]
        classes = np.unique(np.concatenate([each.labels for each in kept]))
        kept = [each._replace(labels=classes.searchsorted(each.labels)) for each in kept]
        fit = fit_supervised(training, kept)
        for index, (each, own_folds) in enumerate(zip(markers, folds, strict=True)):
            is_left_out, size = own_folds == fold, fit.model.grid.block_size
            sites = each.rows[is_left_out] // size, each.columns[is_left_out] // size
            predictions[index][is_left_out] = classes[fit.decodings[index].blocks.labels[sites]]
    return predictions
