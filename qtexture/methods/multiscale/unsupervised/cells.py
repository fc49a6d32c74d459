"""The cell features of one image, in the forms that the partitions need."""

from typing import NamedTuple

import numpy as np

from ...._core.arrays import Array
from ....stages.smoothing import gaussian_blur
from ..config import Config
from ..features import COLOUR_GAIN, compute_log_features, get_cell_statistics, get_log_features
from ..working_image import Grid, WorkingImage


class Cells(NamedTuple):
    """Maps on the cells of `image`."""

    image: WorkingImage
    weights: Array  # (H, W): the valid fraction
    features: Array  # (H, W, F): the colour, and the log energy of each filter
    smoothed: Array  # (H, W, F): the same, from energies averaged over `Config.sigma`
    appearance: Array  # (H, W, D + 1): the weighted colour, and the mean log energy
    smoothed_appearance: Array  # (H, W, D + 1): the same, averaged over `Config.appearance_sigma`


def get_channel_gains(channel_count: int, config: Config) -> Array:
    """Return the weight of each working channel in a difference of colour."""
    return np.array([1] + [config.chroma_weight] * (channel_count - 1), np.float32)


def compute_appearance(features: Array, bank: list[Array], config: Config) -> Array:
    """Return (..., D + 1): the weighted colour, and the first channel's mean log energy."""
    filter_count, _, _, channel_count = bank[0].shape
    matrix = np.zeros((features.shape[-1], channel_count + 1), np.float32)
    np.fill_diagonal(matrix[:channel_count], get_channel_gains(channel_count, config) / COLOUR_GAIN)
    is_first_channel = bank[0][..., 0].any((1, 2))
    rows = slice(channel_count, channel_count + filter_count)
    matrix[rows, -1] = config.contrast_weight * is_first_channel / is_first_channel.sum()
    return (features.reshape(-1, len(matrix)) @ matrix).reshape(*features.shape[:-1], -1)


def compute_cells(image: WorkingImage, bank: list[Array], grid: Grid, config: Config) -> Cells:
    """Return the maps of `image` on `grid`."""
    statistics = get_cell_statistics(image, bank, grid)
    features = get_log_features(image, bank, grid, config.energy_floor)
    appearance = compute_appearance(features, bank, config)
    return Cells(
        image,
        image.get_box_weights(grid.cell_size),
        features,
        compute_log_features(statistics, image.values.shape[2], config.energy_floor, config.sigma),
        appearance,
        gaussian_blur(appearance, config.appearance_sigma / grid.cell_size),
    )
