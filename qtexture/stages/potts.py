"""Potts labelling by semi-global matching (Hirschmüller 2008): dynamic programming on 8 paths.

Costs are (H, K, W), so that every inner loop runs along a row. Penalties are (H, 4, W): the cost
of a label change between site p and site p - STEPS[i].
"""

import numpy as np

from .._core.arrays import Array, as_contiguous
from .._core.jit import nonallocating, serial
from .._core.simd import (
    LANES,
    fast_min,
    load,
    pad_to_lanes,
    select_less,
    splat,
    store,
    transpose_tile,
)
from .._core.threads import run_tasks

STEPS = ((1, -1), (1, 0), (1, 1), (0, 1))  # the last two are the steps of the transposed pass
_BAND_HEIGHT = 32  # rows that are transposed together, so that whole cache lines are written
FORBIDDEN_COST = np.float32(2e4)  # exceeds any sum of penalties


@serial
def _sum_paths(costs: Array, penalties: Array, slope: int, decay: float) -> Array:
    """Return the sum of the path costs down and up the steps (1, 0) and (1, `slope`).

    `penalties` begins with those of the diagonal step and of the vertical one.
    """
    height, label_count, width = costs.shape
    out = np.empty(costs.shape, np.float32)
    # The path costs and their minimum, for two rows and both steps. Numba aligns its own arrays.
    rows = np.zeros((2, 2, label_count + 1, width + 2 * LANES), np.float32)
    pitch, gain = rows.shape[3], splat(np.float32(decay))
    last, size = label_count * pitch, (label_count + 1) * pitch
    for step in range(2 * height):
        is_downward = step < height
        y, shift = (step, -slope) if is_downward else (2 * height - 1 - step, slope)
        # A penalty is stored at the lower end of its edge. A path starts with a penalty of 0.
        edge = min(y + 1 - is_downward, height - 1) * penalties.shape[1] * width
        straight_edge, diagonal_edge = edge + width, edge + (shift if step > height else 0)
        scale = splat(np.float32(step != height))
        for x in range(0, width, LANES):
            i, target = step % 2 * 2 * size + LANES + x, (1 - step % 2) * 2 * size + LANES + x
            j, site = i + size + shift, y * label_count * width + x
            penalty_a = scale * load(penalties, straight_edge + x)
            penalty_b = scale * load(penalties, diagonal_edge + x)
            previous_min_a, previous_min_b = load(rows, i + last), load(rows, j + last)
            minimum_a = minimum_b = splat(np.float32(np.inf))
            for _ in range(label_count):
                cost = load(costs, site)
                a = cost + gain * fast_min(load(rows, i) - previous_min_a, penalty_a)
                b = cost + gain * fast_min(load(rows, j) - previous_min_b, penalty_b)
                store(rows, target, a)
                store(rows, target + size, b)
                store(out, site, a + b if is_downward else load(out, site) + (a + b))
                minimum_a, minimum_b = fast_min(a, minimum_a), fast_min(b, minimum_b)
                i, j, target, site = i + pitch, j + pitch, target + pitch, site + width
            store(rows, target, minimum_a)
            store(rows, target + size, minimum_b)
    return out


@nonallocating
def _select_labels(totals: Array, others: Array, labels: Array, margins: Array) -> None:
    """Find the two smallest of `totals` + `others`, (H, K, W), at each site."""
    height, label_count, width = totals.shape
    for y in range(height):
        for x in range(0, width, LANES):
            label = minimum = runner_up = splat(np.float32(np.inf))
            for k in range(label_count):
                site = (y * label_count + k) * width + x
                total = load(totals, site) + load(others, site)
                label = select_less(total, minimum, splat(np.float32(k)), label)
                runner_up = fast_min(select_less(total, minimum, minimum, total), runner_up)
                minimum = fast_min(total, minimum)
            store(labels, y * width + x, label)
            store(margins, y * width + x, runner_up - minimum)


@nonallocating
def _copy_transposed(source: Array, first: int, target: Array) -> None:
    """Set `target[x, k, y]` to `source[y, first + k, x]`."""
    width, count, height = target.shape
    pitch = source.shape[1] * width
    for top in range(0, height, _BAND_HEIGHT):
        for k in range(count):
            for x in range(0, width, LANES):
                for y in range(top, min(top + _BAND_HEIGHT, height), LANES):
                    index, at = y * pitch + (first + k) * width + x, (x * count + k) * height + y
                    transpose_tile(source, index, pitch, target, at, count * height)


def _transpose(values: Array, first: int = 0) -> Array:
    """Return `values[:, first:].T`, contiguous."""
    out = np.empty(values[:, first:].shape[::-1], np.float32)
    _copy_transposed(values, first, out)
    return out


def _pad_sites(values: Array) -> Array:
    """Pad H and W to whole vectors. Sites of zero cost and penalty send no message."""
    height, count, width = values.shape
    if height % LANES == width % LANES == 0:
        return as_contiguous(values)
    padded = np.zeros((pad_to_lanes(height), count, pad_to_lanes(width)), np.float32)
    padded[:height, :, :width] = values
    return padded


def solve_potts(costs: Array, penalties: Array, decay: float = 1) -> tuple[Array, Array]:
    """Return the (H, W) labels of least total path cost, and their margins over the second.

    Each step multiplies a path's cost by `decay`, which bounds the influence of distant sites.
    """
    box = slice(len(costs)), slice(costs.shape[2])
    costs, penalties, decay = _pad_sites(costs), _pad_sites(penalties), float(decay)
    totals = run_tasks(
        costs.size,
        lambda: _sum_paths(costs, penalties, -1, decay),
        lambda: _transpose(_sum_paths(_transpose(costs), _transpose(penalties, 2), 1, decay)),
    )
    labels, margins = np.empty((2, *costs[:, 0].shape), np.float32)
    _select_labels(*totals, labels, margins)
    return labels[box].astype(np.int32), margins[box]
