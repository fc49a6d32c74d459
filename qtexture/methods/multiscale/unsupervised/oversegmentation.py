"""Over-segmentation: a few dozen connected regions, each within one texture."""

import numpy as np

from ...._core.arrays import Array
from ...._core.jit import nonallocating
from ....stages.morphology import (
    absorb_small_components,
    relabel_sequential,
    repeat_sites,
)
from ....stages.potts import FORBIDDEN_COST
from ....stages.slots import assign_slots, dilate_into_slots
from ....stages.ward import cluster_grid
from ..config import Config
from ..decoding import decode_blocks, label_cells
from ..features import project_features
from ..working_image import Grid, WorkingImage
from .cells import Cells
from .estimation import compute_sample_weights, create_decoder, fit_discriminants, fit_patches


def get_cell_labels(block_labels: Array, factor: int) -> Array:
    """Return the label of the central block of each cell of `factor` x `factor` blocks."""
    return np.ascontiguousarray(block_labels[factor // 2 :: factor, factor // 2 :: factor])


@nonallocating
def _compute_slot_costs(
    features: Array, weights: Array, slopes: Array, biases: Array, nearby: Array, out: Array
) -> None:
    """Write `LinearClassifier.compute_costs` among the `nearby` regions, times `weights`."""
    height, slot_count, width = nearby.shape
    for y in range(height):
        for x in range(width):
            minimum = np.float32(np.inf)
            for slot in range(slot_count):
                if nearby[y, slot, x] >= 0:
                    k = np.uint64(nearby[y, slot, x])
                    score = biases[k]
                    for a in range(features.shape[2]):
                        score -= slopes[k, a] * features[y, x, a]
                    out[y, slot, x], minimum = score, min(score, minimum)
            for slot in range(slot_count):
                cost = weights[y, x] * np.sqrt(out[y, slot, x] - minimum)
                out[y, slot, x] = FORBIDDEN_COST if nearby[y, slot, x] < 0 else cost


def reassign_cells(features: Array, weights: Array, labels: Array, config: Config) -> Array:
    """Return new regions of (H, W, F) `features`: the components of the moved `labels`."""
    samples = features.reshape(labels.size, -1)
    sample_weights = compute_sample_weights(labels, weights, config).ravel()
    slopes, biases, *_ = fit_discriminants(samples, labels.ravel(), sample_weights, config)
    reach = config.lag // 2  # the uncertainty of a border that was found at that lag
    slots = assign_slots(labels, len(biases), reach)
    nearby = dilate_into_slots(labels, slots, reach)
    costs = np.zeros(nearby.shape, np.float32)
    _compute_slot_costs(features, weights, slopes, biases, nearby, costs)
    labels = np.take_along_axis(nearby, label_cells(costs, config.region_penalty)[:, None], 1)[:, 0]
    return relabel_sequential(absorb_small_components(labels, int(config.min_component_cells)))


def refine_borders(image: WorkingImage, grid: Grid, labels: Array, config: Config) -> Array:
    """Return the regions `labels` on blocks, with their borders placed by the decoder."""
    count, factor = labels.max() + 1, grid.blocks_per_cell
    weights = image.get_box_weights(grid.cell_size)
    patch_models = fit_patches([image], [labels], [weights], config.region_patch_count, config)
    blocks = decode_blocks(
        image,
        grid,
        labels,
        None,
        patch_models,
        create_decoder(grid, config)._replace(search_radius=1),
    ).labels
    # A region that holds the centre of no cell has no features: it joins those of its cells.
    centres = get_cell_labels(blocks, factor)
    is_present = np.bincount(centres.ravel(), minlength=count) > 0
    return relabel_sequential(
        np.where(is_present.take(blocks), blocks, repeat_sites(centres, factor))
    )


def oversegment(
    cells: Cells, slow_axes: Array, slow_features: Array, count: int, grid: Grid, config: Config
) -> Array:
    """Return about `count` connected regions of `cells`, on blocks."""
    positions = config.position_weight * np.indices(cells.weights.shape, np.float32)
    features = np.dstack([slow_features, config.appearance_weight * cells.appearance, *positions])
    labels = relabel_sequential(
        cluster_grid(features, cells.weights, count, config.min_component_cells)
    )
    features = np.dstack([project_features(cells.features, slow_axes), cells.appearance])
    labels = reassign_cells(features, cells.weights, labels, config)
    return refine_borders(cells.image, grid, labels, config)
