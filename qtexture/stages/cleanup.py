"""Removal of the false regions that windows produce where they straddle a boundary."""

import math

import numpy as np

from .._core.arrays import Array, as_contiguous
from .._core.jit import inner, serial
from .._core.threads import run_by_size

# A tile keeps counts only for its own labels, so the cost per pixel is bounded.
_TILE_HEIGHT, _TILE_WIDTH = 96, 256
_MIN_LABEL_COUNT = 3  # distinct labels in a neighbourhood, from which the mode replaces a pixel


@inner
def _count_row(
    row: Array, sign: int, left: int, radius: int, slots: Array, counts: Array, areas: Array
) -> None:
    """Add `sign` times each run of `row` to the counts of the neighbourhoods that it overlaps.

    `counts[slots[label], x]` belongs to the neighbourhood centred on `row[left + x]`.
    """
    start = 0
    for stop in range(1, len(row) + 1):
        if stop == len(row) or row[stop] != row[start]:
            slot, first = slots[row[start]], max(start - radius - left, 0)
            areas[slot] += sign * (stop - start)
            target = counts[slot, first : max(stop + radius - left, 0)]
            # Relative to `target`, in int32 so that the loop has the full vector width.
            run_start, run_stop = np.int32(start - left - first), np.int32(stop - left - first)
            for x in range(len(target)):
                overlap_start = max(run_start, np.int32(x - radius))
                overlap_stop = min(run_stop, np.int32(x + radius + 1))
                target[x] += np.int32(sign * (overlap_stop - overlap_start))
            start = stop


@inner
def _clean_tile(
    labels: Array, label_count: int, radius: int, top: int, left: int, out: Array
) -> None:
    """Apply `clean_boundaries` to the tile whose top left pixel is (`top`, `left`)."""
    bottom, right = min(top + _TILE_HEIGHT, len(out)), min(left + _TILE_WIDTH, out.shape[1])
    halo_top, halo_left, width = max(top - radius, 0), max(left - radius, 0), right - left
    # Give each label in the tile or its halo a slot: a row of `counts`.
    slots, slot_labels = np.zeros(label_count, np.int32), np.zeros(label_count, np.int32)
    for y in range(halo_top, min(bottom + radius, len(labels))):
        for label in labels[y, halo_left : right + radius]:
            slots[label] = 1
    slot_count = 0
    for label in range(label_count):
        if slots[label]:
            slots[label], slot_labels[slot_count] = slot_count, label
            slot_count += 1

    counts, areas = np.zeros((slot_count, width), np.int32), np.zeros(slot_count, np.int32)
    max_counts, distinct_counts = np.zeros(width, np.int32), np.zeros(width, np.int32)
    for y in range(top - 2 * radius, bottom):
        # Slide the neighbourhoods down: add the row that enters, and subtract the one that leaves.
        for row_index, sign in ((y + radius, 1), (y - radius - 1, -1)):
            if halo_top <= row_index < len(labels):
                row = labels[row_index, halo_left : right + radius]
                _count_row(row, sign, left - halo_left, radius, slots, counts, areas)
        if y < top:
            continue
        modes, original = out[y, left:right], labels[y, left:right]
        for slot in range(slot_count):
            if areas[slot] == 0:
                continue
            label = slot_labels[slot]
            for x in range(width):
                count = counts[slot, x]
                distinct_counts[x] += np.int32(count > 0)
                modes[x] = label if count > max_counts[x] else modes[x]
                max_counts[x] = max(count, max_counts[x])
        for x in range(width):
            modes[x] = modes[x] if distinct_counts[x] >= _MIN_LABEL_COUNT else original[x]
            max_counts[x] = distinct_counts[x] = 0


@serial
def _clean_bands(
    start: int, stop: int, labels: Array, label_count: int, radius: int, out: Array
) -> None:
    for band in range(start, stop):
        for left in range(0, labels.shape[1], _TILE_WIDTH):
            _clean_tile(labels, label_count, radius, band * _TILE_HEIGHT, left, out)


def clean_boundaries(labels: Array, window: int) -> Array:
    """Replace each label by the mode of its neighbourhood, if that has three or more labels.

    The neighbourhood is the union of the windows that contain the pixel. The lowest label wins
    a tie.
    """
    labels, out = as_contiguous(labels, np.int32), np.zeros(labels.shape, np.int32)
    band_count, label_count = math.ceil(len(labels) / _TILE_HEIGHT), int(labels.max()) + 1
    size = 4 * out.size  # a pixel costs about as much as four elements of other kernels
    run_by_size(_clean_bands, band_count, size, labels, label_count, window - 1, out)
    return out
