"""Slots: the few labels that compete at each site, of the many in a label map.

The time of Potts labelling then depends on the number of slots, not of labels.
"""

import numpy as np

from .._core.arrays import Array, as_contiguous
from .._core.jit import nonallocating
from .morphology import find_interior


@nonallocating
def _colour_greedily(
    labels: Array, is_interior: Array, distance: int, order: Array, is_near: Array, slots: Array
) -> None:
    """Give each label of `order` the first slot without a label within `distance` of it."""
    height, width = labels.shape
    for y in range(height):
        for x in range(width):
            if is_interior[y, x]:  # a site nearer to the other label has the same label
                continue
            k = np.uint64(labels[y, x])
            for row in range(y, min(y + distance + 1, height)):
                for column in range(max(x - distance, 0), min(x + distance + 1, width)):
                    is_near[k, np.uint64(labels[np.uint64(row), np.uint64(column)])] = True
    for k in order:
        slot, other = 0, 0
        while other < len(slots):
            is_taken = slots[other] == slot and (is_near[k, other] or is_near[other, k])
            slot, other = (slot + 1, 0) if is_taken else (slot, other + 1)
        slots[k] = slot


def assign_slots(labels: Array, label_count: int, radius: int) -> Array:
    """Give each label a slot, so that those in one slot do not touch when dilated by `radius`."""
    labels, slots = as_contiguous(labels, np.int32), np.full(label_count, -1)
    order = np.argsort(-np.bincount(labels.ravel(), minlength=label_count), stable=True)
    is_near = np.zeros((label_count, label_count), bool)
    _colour_greedily(labels, find_interior(labels), 2 * radius + 1, order, is_near, slots)
    return slots


@nonallocating
def _dilate_runs(labels: Array, slots: Array, half_widths: Array, out: Array) -> None:
    height, width = labels.shape
    radius = len(half_widths) - 1
    for y in range(height):
        start = 0
        for stop in range(1, width + 1):
            if stop == width or labels[y, stop] != labels[y, start]:
                label = labels[y, start]
                for row in range(max(y - radius, 0), min(y + radius + 1, height)):
                    reach, slot = half_widths[abs(row - y)], np.uint64(slots[label])
                    for x in range(max(start - reach, 0), min(stop + reach, width)):
                        out[np.uint64(row), slot, np.uint64(x)] = label
                start = stop


def dilate_into_slots(labels: Array, slots: Array, radius: int) -> Array:
    """Return (H, slots, W): label k in `slots[k]` within `radius` of its sites, or else -1."""
    out = np.full((labels.shape[0], slots.max() + 1, labels.shape[1]), -1, np.int16)
    half_widths = np.sqrt(radius * (radius + 1) - np.arange(radius + 1) ** 2).astype(np.int64)
    _dilate_runs(as_contiguous(labels, np.int32), slots, half_widths, out)
    return out
