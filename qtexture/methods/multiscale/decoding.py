"""The decoder: from class costs on cells or pixels to labels on blocks. Every step is local."""

from typing import NamedTuple

import numpy as np

from ..._core.arrays import Array
from ...stages.morphology import absorb_small_components
from ...stages.potts import STEPS, solve_potts
from ...stages.resizing import resize
from ...stages.slots import assign_slots, dilate_into_slots
from .edges import compute_edge_penalties
from .patches import PatchModels, compute_patch_costs
from .working_image import Grid, WorkingImage

NO_COST_LIMIT = 1e4  # nats: above the cost of any patch
_COLOUR_STEPS = np.float32(2**13)


class DecoderParameters(NamedTuple):
    """The decoder's constants, which a model stores."""

    cell_penalty: float  # of a label change between cells
    min_component_cells: float  # smaller components are absorbed
    search_radius: int  # cells by which a boundary may move
    class_cost_weight: float  # of the classifier's costs, beside the patch costs in nats
    degrees_of_freedom: float  # of the patch models
    max_patch_cost: float  # nats per pixel; only models of format 1 have a limit
    block_penalty: float  # of a label change between blocks, where there is no edge
    edge_radius: int  # blocks over which colour differences are averaged; 0 ignores edges
    edge_floor: float  # added to the mean colour difference
    path_decay: float = 1  # of a path's cost for each pixel; below 1, tiles agree more closely
    edge_channel_count: int = 3  # the leading channels in which edges count, at most 3


class BlockLabels(NamedTuple):
    """Class indices on blocks, with the margin of each over the second best class."""

    labels: Array
    margins: Array


def get_block_penalties(image: WorkingImage, grid: Grid, parameters: DecoderParameters) -> Array:
    """Return `compute_edge_penalties` of `image`, which is computed once."""
    if parameters.edge_radius == 0:
        return _fill_penalties(
            image.get_block_means(grid.block_size).shape, parameters.block_penalty
        )
    arguments = parameters.block_penalty, parameters.edge_radius, parameters.edge_floor

    def compute() -> Array:
        colours = image.get_block_means(grid.block_size)[..., : parameters.edge_channel_count]
        # Rounding makes the running sums exact, so that they do not depend on a tile's origin.
        colours = np.rint(colours * _COLOUR_STEPS)
        colours /= _COLOUR_STEPS
        return compute_edge_penalties(colours, *arguments)

    return image.memoize((grid.block_size, parameters.edge_channel_count, *arguments), compute)


def label_cells(costs: Array, penalty: float, decay: float = 1) -> Array:
    """Return the (H, W) Potts labelling of (H, K, W) `costs` with a uniform `penalty`."""
    if penalty == 0:
        return costs.argmin(1).astype(np.int32)
    return solve_potts(costs, _fill_penalties(costs[:, 0].shape, penalty), decay)[0]


def _fill_penalties(shape: tuple[int, ...], penalty: float) -> Array:
    return np.full((shape[0], len(STEPS), shape[1]), penalty, np.float32)


def add_cell_costs(pixel_costs: Array | None, cell_costs: Array) -> Array:
    """Add `cell_costs`, interpolated, to `pixel_costs` in place. Without those, return them."""
    if pixel_costs is None:
        return cell_costs
    pixel_costs += _upsample_costs(cell_costs, len(pixel_costs) // len(cell_costs))
    return pixel_costs


def decode_costs(
    image: WorkingImage,
    grid: Grid,
    costs: Array,
    patch_models: PatchModels | None,
    parameters: DecoderParameters,
) -> BlockLabels:
    """Label the blocks of `image` from (H, K, W) class `costs`.

    Costs on cells first label the cells, which limits the classes that a block may take.
    """
    if costs.shape[1] == 1:
        shape = [side // grid.block_size for side in image.values.shape[:2]]
        return BlockLabels(np.zeros(shape, np.int32), np.ones(shape, np.float32))
    if len(costs) == len(image.values):
        return _decode_pixels(image, grid, costs, patch_models, parameters)
    assert patch_models is not None
    weighted = costs * image.get_cell_weights(grid.cell_size)[:, None]
    cells = label_cells(
        weighted if parameters.cell_penalty else costs,
        parameters.cell_penalty,
        parameters.path_decay**grid.cell_size,
    )
    cells = _remove_small_components(cells, parameters.min_component_cells)
    return decode_blocks(image, grid, cells, weighted, patch_models, parameters)


def _decode_pixels(
    image: WorkingImage,
    grid: Grid,
    costs: Array,
    patch_models: PatchModels | None,
    parameters: DecoderParameters,
) -> BlockLabels:
    """Label each pixel with any class."""
    if patch_models is not None:
        is_valid = image.get_cell_weights(grid.cell_size) > 0
        slot_to_label = np.indices((len(is_valid), costs.shape[1], is_valid.shape[1]))[1]
        costs = np.float32(parameters.class_cost_weight) * costs
        costs += compute_patch_costs(
            image.values,
            patch_models,
            slot_to_label,
            is_valid,
            grid,
            parameters.degrees_of_freedom,
            parameters.max_patch_cost,
        )
    labels, margins = _label_blocks(image, grid, costs, parameters)
    # The paths may disagree where costs nearly tie. A small component with a wide margin is real.
    absorbed = _remove_small_components(labels, parameters.min_component_cells * grid.cell_size**2)
    return BlockLabels(np.where(margins < 2 * parameters.block_penalty, absorbed, labels), margins)


def _label_blocks(
    image: WorkingImage, grid: Grid, costs: Array, parameters: DecoderParameters
) -> BlockLabels:
    """Solve the Potts model. The margins are limited, so that a forbidden class has no effect."""
    penalties = get_block_penalties(image, grid, parameters)
    labels, margins = solve_potts(costs, penalties, parameters.path_decay**grid.block_size)
    return BlockLabels(labels, np.minimum(margins, 2 * len(STEPS) * parameters.block_penalty) + 1)


def decode_blocks(
    image: WorkingImage,
    grid: Grid,
    cell_labels: Array,
    cell_costs: Array | None,
    patch_models: PatchModels,
    parameters: DecoderParameters,
) -> BlockLabels:
    """Label each block with a class of the nearby cells, by edge-aware Potts labelling."""
    class_count, factor = len(patch_models.centres), grid.blocks_per_cell
    reach = parameters.search_radius + (parameters.class_cost_weight > 0)  # for the interpolation
    slots = assign_slots(cell_labels, class_count, reach)
    slot_to_label = dilate_into_slots(cell_labels, slots, parameters.search_radius)
    costs = compute_patch_costs(
        image.values,
        patch_models,
        slot_to_label,
        image.get_cell_weights(grid.cell_size) > 0,
        grid,
        parameters.degrees_of_freedom,
        parameters.max_patch_cost,
    )
    if cell_costs is not None and parameters.class_cost_weight:
        nearby = dilate_into_slots(cell_labels, slots, reach)
        slot_costs = np.take_along_axis(cell_costs, nearby, 1)
        costs += _upsample_costs(np.float32(parameters.class_cost_weight) * slot_costs, factor)
    block_slots, margins = _label_blocks(image, grid, costs, parameters)
    rows, columns = (np.arange(size, dtype=np.int32) // factor for size in block_slots.shape)
    slot_count, column_count = slot_to_label.shape[1:]
    labels = slot_to_label.take(
        (rows[:, None] * slot_count + block_slots) * column_count + columns
    ).astype(np.int32)
    return BlockLabels(
        _remove_small_components(labels, parameters.min_component_cells * factor**2),
        margins,
    )


def _upsample_costs(costs: Array, factor: int) -> Array:
    """Enlarge the first and last axes of (H, K, W) `costs` by linear interpolation."""
    height, count, width = costs.shape
    wide = resize(costs.transpose(2, 0, 1), (width * factor, height)).transpose(1, 2, 0)
    return resize(wide, (height * factor, count))


def _remove_small_components(labels: Array, min_size: float) -> Array:
    return labels.take(absorb_small_components(labels, int(min_size))) if min_size > 1 else labels
