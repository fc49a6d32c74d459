"""The fit to markers."""

import numpy as np

from .markers import (
    Markers,
    find_missed_markers,
    label_marked_regions,
    locate_marked_cells,
    select_marked_cells,
)
from .model_fitting import Fit, correct_fit, fit_compact, fit_kernel_model
from .training import TrainingSet

_MAX_MISSED_FRACTION = 0.02  # of the marked pixels, that a model may give another class
_CORRECTION_ROUNDS = 3


def fit_supervised(training: TrainingSet, markers: list[Markers]) -> Fit:
    """Fit a class model to the regions that the markers name, or else to the markers themselves."""
    config = training.config
    if "compact" not in config.disabled_stages and (
        cells := label_marked_regions(training, markers)
    ):
        sites, labels = locate_marked_cells(training, markers, training.coarse_grid.cell_size)
        exceptions = None
        for _ in range(_CORRECTION_ROUNDS):
            # More is absorbed than without markers, as a lost marker rejects this model.
            fit = fit_compact(training, cells, 2 * config.min_component_cells, exceptions)
            is_missed = find_missed_markers(fit, markers)
            if is_missed.mean() <= _MAX_MISSED_FRACTION:
                return fit
            exceptions = select_marked_cells(sites[is_missed], labels[is_missed], config)
    sites, labels = locate_marked_cells(training, markers, training.fine_grid.cell_size)
    fit = fit_kernel_model(training, *select_marked_cells(sites, labels, config))
    # Dense masks are not corrected: their misses are borders and noise, in unbounded number.
    is_dense = 8 * len(sites) > sum(image.values[..., 0].size for image in training.images)
    for _ in range(0 if is_dense else _CORRECTION_ROUNDS):
        is_missed = find_missed_markers(fit, markers)
        is_class_lost = np.bincount(labels, is_missed) > np.bincount(labels) / 2
        if is_missed.mean() <= _MAX_MISSED_FRACTION and not is_class_lost.any():
            break
        fit = correct_fit(fit, *select_marked_cells(sites[is_missed], labels[is_missed], config))
    return fit
