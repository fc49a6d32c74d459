"""The decoder: from class costs on cells or pixels to labels on blocks. Every step is local."""

from typing import NamedTuple

import numpy as np

from ..._core.arrays import Array, as_contiguous
from ..._core.jit import serial
from ..._core.threads import run_by_size
from ...stages.morphology import remove_small_components
from ...stages.potts import STEPS, solve_potts
from ...stages.slots import assign_slots, dilate_into_slots
from .edges import compute_edge_penalties
from .patches import PatchModels, compute_patch_costs
from .working_image import Grid, WorkingImage

NO_COST_LIMIT = 1e4  # nats: above the cost of any patch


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


def _compute_block_penalties(
    image: WorkingImage, grid: Grid, parameters: DecoderParameters
) -> Array:
    """Return the (H, 4, W) penalties of a label change between the blocks of `image`."""
    colours, penalty = image.get_box_means(grid.block_size), parameters.block_penalty
    if parameters.edge_radius == 0:
        return _fill_penalties(colours.shape, penalty)
    return compute_edge_penalties(
        colours,
        penalty,
        parameters.edge_radius,
        parameters.edge_floor,
        parameters.edge_channel_count,
    )


def label_cells(costs: Array, penalty: float, decay: float = 1) -> Array:
    """Return the (H, W) Potts labelling of (H, K, W) `costs` with a uniform `penalty`."""
    if penalty == 0:
        return costs.argmin(1).astype(np.int32)
    return solve_potts(costs, _fill_penalties(costs[:, 0].shape, penalty), decay)[0]


def _fill_penalties(shape: tuple[int, ...], penalty: float) -> Array:
    return np.full((shape[0], len(STEPS), shape[1]), penalty, np.float32)


@serial
def _add_upsampled_rows(start: int, stop: int, costs: Array, out: Array) -> None:
    height, class_count, width = costs.shape
    factor = len(out) // height
    line = np.empty(width + 2, np.float32)  # with a copy of each end
    for y in range(start, stop):
        position = max((y + 0.5) / factor - 0.5, 0.0)
        top, dy = int(position), np.float32(position - int(position))
        for k in range(class_count):
            upper, lower, target = costs[top, k], costs[min(top + 1, height - 1), k], out[y, k]
            for x in range(width):
                line[x + 1] = upper[x] + dy * (lower[x] - upper[x])
            line[0], line[-1] = line[1], line[-2]
            for phase in range(factor):
                offset = (phase + 0.5) / factor - 0.5  # from the centre of the cell
                neighbours = line[2:] if offset > 0 else line[:-2]
                dx = np.float32(abs(offset))
                for x in range(width):
                    value = line[x + 1] + dx * (neighbours[x] - line[x + 1])
                    target[np.uint64(x * factor + phase)] += value


def add_upsampled_costs(cell_costs: Array, costs: Array) -> None:
    """Add (h, K, w) `cell_costs`, interpolated linearly, to (f h, K, f w or more) `costs`."""
    run_by_size(_add_upsampled_rows, len(costs), costs.size, as_contiguous(cell_costs), costs)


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
    if costs.shape[1] == 1:  # one class
        shape = [side // grid.block_size for side in image.values.shape[:2]]
        return BlockLabels(np.zeros(shape, np.int32), np.ones(shape, np.float32))
    if len(costs) == len(image.values):  # the costs are on pixels
        return _decode_pixels(image, grid, costs, patch_models, parameters)
    assert patch_models is not None
    weighted = costs * image.get_box_weights(grid.cell_size)[:, None]
    cells = label_cells(
        weighted if parameters.cell_penalty else costs,
        parameters.cell_penalty,
        parameters.path_decay**grid.cell_size,
    )
    cells = remove_small_components(cells, parameters.min_component_cells)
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
        is_valid = image.get_box_weights(grid.cell_size) > 0
        # Slot k of every cell has class k.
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
    # The Potts solver leaves small components where costs nearly tie. Absorb their pixels, except
    # those whose margin is at least two penalties. `_label_blocks` added 1 to each margin.
    absorbed = remove_small_components(labels, parameters.min_component_cells * grid.cell_size**2)
    sites = np.flatnonzero(absorbed != labels)
    sites = sites[margins.flat[sites] < 2 * parameters.block_penalty + 1]
    labels.flat[sites] = absorbed.flat[sites]
    return BlockLabels(labels, margins)


def _label_blocks(
    image: WorkingImage, grid: Grid, costs: Array, parameters: DecoderParameters
) -> BlockLabels:
    """Solve the Potts model. The margins are limited, so that a forbidden class has no effect."""
    penalties = _compute_block_penalties(image, grid, parameters)
    labels, margins = solve_potts(costs, penalties, parameters.path_decay**grid.block_size)
    margins = margins.clip(None, 2 * len(STEPS) * parameters.block_penalty, out=margins)
    margins += 1  # `upsample_labels` uses them as weights, which must be positive
    return BlockLabels(labels, margins)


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
    reach = parameters.search_radius
    if parameters.class_cost_weight > 0:
        reach += 1  # interpolating `cell_costs` reads the adjacent cells
    slots = assign_slots(cell_labels, class_count, reach)
    slot_to_label = dilate_into_slots(cell_labels, slots, parameters.search_radius)
    costs = compute_patch_costs(
        image.values,
        patch_models,
        slot_to_label,
        image.get_box_weights(grid.cell_size) > 0,
        grid,
        parameters.degrees_of_freedom,
        parameters.max_patch_cost,
    )
    if cell_costs is not None and parameters.class_cost_weight:
        nearby = dilate_into_slots(cell_labels, slots, reach)
        slot_costs = np.take_along_axis(cell_costs, nearby, 1)
        costs = as_contiguous(costs)
        add_upsampled_costs(np.float32(parameters.class_cost_weight) * slot_costs, costs)
    block_slots, margins = _label_blocks(image, grid, costs, parameters)
    rows, columns = (np.arange(size, dtype=np.int32) // factor for size in block_slots.shape)
    slot_count, column_count = slot_to_label.shape[1:]
    # slot_to_label[cell row, slot, cell column] of each block, by flat indices for speed
    labels = slot_to_label.take((rows[:, None] * slot_count + block_slots) * column_count + columns)
    min_size = parameters.min_component_cells * factor**2
    return BlockLabels(remove_small_components(labels, min_size), margins)
