"""Penalties for Potts labelling, from each colour difference relative to those around it."""

from typing import Any

import numpy as np

from ..._core.arrays import Array, as_contiguous
from ..._core.jit import inner, nonallocating, serial
from ..._core.simd import LANES, fast_min, load, pad_to_lanes, splat, store
from ..._core.threads import run_by_size
from ...stages.correlation import get_mirror_indices
from ...stages.potts import STEPS

# Colours are rounded to multiples of its reciprocal. That makes the running sums exact, so that
# they do not depend on a tile's origin.
_COLOUR_STEPS = np.float32(2**13)


@nonallocating
def _copy_rounded(
    start: int, stop: int, colours: Array, rows: Array, columns: Array, out: Array
) -> None:
    """Copy the `rows` and `columns` of (H, W, C) `colours` to the planes `out`, in whole steps."""
    for y in range(start, stop):
        row = colours[rows[y]]
        for plane in range(len(out)):
            for x in range(len(columns)):
                out[plane, y, x] = np.rint(_COLOUR_STEPS * row[np.uint64(columns[x]), plane])


@inner
def _load_difference(planes: Array, index: int, lag: int) -> Any:
    """Return the absolute difference between the vectors at `index` and `index` - `lag`."""
    difference = load(planes, index) - load(planes, index - lag)
    return -fast_min(difference, -difference)


@serial
def _compute_penalty_rows(
    start: int,
    stop: int,
    planes: Array,
    lags: Array,
    radius: int,
    floor: float,
    penalty: float,
    out: Array,
) -> None:
    """Write `penalty` / (1 + r²) for each of the flat `lags` to rows `start` to `stop` of `out`.

    r is the mean over `planes` of |difference| / (its box mean + `floor`). The rows before `start`
    only fill the running column sums.
    """
    size = 2 * radius + 1  # of the box
    pitch, width = planes.shape[2], out.shape[2]
    sum_width = pitch - 2
    sums = np.zeros(len(planes) * len(lags) * sum_width, np.float32)  # of the box's columns
    ratios = np.zeros(width, np.float32)  # summed over the planes
    scale, offset = splat(np.float32(1 / size**2)), splat(np.float32(floor))
    unit = splat(np.float32(len(planes) ** 2))  # the value of ratio² at r = 1
    for y in range(start + 1 - size, stop):
        for step in range(len(lags)):
            for plane in range(len(planes)):
                top, lag = (plane * planes.shape[1] + y + 1) * pitch + 1, lags[step]
                first = (step * len(planes) + plane) * sum_width
                for x in range(0, sum_width, LANES):
                    total = load(sums, first + x)
                    total = total + _load_difference(planes, top + (size - 1) * pitch + x, lag)
                    if y > start:
                        total = total - _load_difference(planes, top - pitch + x, lag)
                    store(sums, first + x, total)
                for x in range(0, width if y >= start else 0, LANES):
                    total = load(sums, first + x)
                    for i in range(first + x + 1, first + x + size, 2):
                        total = total + (load(sums, i) + load(sums, i + 1))
                    difference = _load_difference(planes, top + radius * (pitch + 1) + x, lag)
                    ratio = difference / (total * scale + offset)
                    store(ratios, x, load(ratios, x) + ratio if plane else ratio)
            for x in range(0, width if y >= start else 0, LANES):
                ratio = load(ratios, x)
                value = splat(np.float32(penalty)) * unit / (unit + ratio * ratio)
                store(out, (y * len(lags) + step) * width + x, value)


def compute_edge_penalties(
    colours: Array, penalty: float, radius: int, floor: float, max_channel_count: int = 3
) -> Array:
    """Return (H, 4, W): `penalty` / (1 + r²) for each Potts step.

    r is the mean contrast ratio of the first `max_channel_count` channels of `colours`.
    """
    height, width, channel_count = colours.shape
    sum_width = pad_to_lanes(width) + pad_to_lanes(2 * radius)
    rows = get_mirror_indices(height, radius + 1, radius + 1)
    columns = get_mirror_indices(width, radius + 1, sum_width + 1 - width - radius)
    planes = np.empty((min(channel_count, max_channel_count), len(rows), len(columns)), np.float32)
    run_by_size(
        _copy_rounded, len(rows), planes.size, as_contiguous(colours), rows, columns, planes
    )
    out = np.empty((height, len(STEPS), pad_to_lanes(width)), np.float32)
    lags = np.array([dy * len(columns) + dx for dy, dx in STEPS])
    arguments = planes, lags, radius, floor * float(_COLOUR_STEPS), float(penalty), out
    run_by_size(_compute_penalty_rows, height, out.size, *arguments)
    return out[..., :width]
