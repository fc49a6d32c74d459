"""Penalties for Potts labelling, from each colour difference relative to those around it."""

from typing import Any

import numpy as np

from ..._core.arrays import Array
from ..._core.jit import inner, nonallocating
from ..._core.simd import LANES, fast_min, load, pad_to_lanes, splat, store
from ...stages.correlation import get_mirror_indices
from ...stages.potts import STEPS


@inner
def _load_difference(planes: Array, index: int, lag: int) -> Any:
    difference = load(planes, index) - load(planes, index - lag)
    return -fast_min(difference, -difference)


@nonallocating
def _add_contrast_ratios(
    planes: Array, lags: Array, radius: int, floor: float, sums: Array, out: Array
) -> None:
    """Add |difference| / (its box mean + floor) of each plane, for each of the flat `lags`.

    `sums` is zeros, (planes, lags, padded width): the running sums of the box's columns.
    """
    height, _, width = out.shape
    size, pitch, sum_width = 2 * radius + 1, planes.shape[2], sums.shape[2]
    scale, offset = splat(np.float32(1 / size**2)), splat(np.float32(floor))
    for y in range(1 - size, height):
        for index in range(len(planes) * len(lags)):
            plane, step = index // len(lags), index % len(lags)
            top, lag = (plane * planes.shape[1] + y + 1) * pitch + 1, lags[step]
            for x in range(0, sum_width, LANES):
                total = load(sums, index * sum_width + x)
                total = total + _load_difference(planes, top + (size - 1) * pitch + x, lag)
                if y > 0:
                    total = total - _load_difference(planes, top - pitch + x, lag)
                store(sums, index * sum_width + x, total)
            for x in range(0, width if y >= 0 else 0, LANES):
                total = load(sums, index * sum_width + x)
                for dx in range(1, size, 2):
                    first = index * sum_width + x + dx
                    total = total + (load(sums, first) + load(sums, first + 1))
                centre = _load_difference(planes, top + radius * (pitch + 1) + x, lag)
                site = (y * len(lags) + step) * width + x
                store(out, site, load(out, site) + centre / (total * scale + offset))


def compute_edge_penalties(colours: Array, penalty: float, radius: int, floor: float) -> Array:
    """Return (H, 4, W): `penalty` / (1 + r²) for each Potts step, r the mean contrast ratio."""
    height, width, channel_count = colours[..., :3].shape
    sum_width = pad_to_lanes(width) + pad_to_lanes(2 * radius)
    rows = get_mirror_indices(height, radius + 1, radius + 1)
    columns = get_mirror_indices(width, radius + 1, sum_width + 1 - width - radius)
    planes = colours[..., :3].transpose(2, 0, 1).take(columns, 2).take(rows, 1)
    ratios = np.zeros((height, len(STEPS), pad_to_lanes(width)), np.float32)
    sums = np.zeros((channel_count, len(STEPS), sum_width), np.float32)
    _add_contrast_ratios(
        planes, np.dot(STEPS, (len(columns), 1)), radius, float(floor), sums, ratios
    )
    ratios *= ratios
    ratios += channel_count**2
    return np.divide(float(penalty) * channel_count**2, ratios[..., :width])
