"""Morphology of label maps: interiors, small components and upsampling."""

import numpy as np

from .._core.arrays import Array, as_contiguous
from .._core.jit import nonallocating
from .._core.threads import run_by_size


def relabel_sequential(labels: Array) -> Array:
    """Return `labels` renumbered from 0 without gaps, as int32."""
    numbers = np.bincount(labels.reshape(-1)).astype(bool).cumsum(dtype=np.int32)
    return (numbers - 1).take(labels)


def repeat_sites(values: Array, factor: int) -> Array:
    """Enlarge the first and last axes of `values` by `factor`, by repetition."""
    return values.repeat(factor, -1).repeat(factor, 0)


@nonallocating
def _clear_mixed_squares(labels: Array, is_interior: Array) -> None:
    """Clear `is_interior` on each 2 x 2 square that holds two labels."""
    height, width = labels.shape
    for y in range(height):
        top, bottom = np.uint64(y), np.uint64(min(y + 1, height - 1))
        for x in range(width):
            left, right = np.uint64(x), np.uint64(min(x + 1, width - 1))
            k = labels[top, left]
            if (labels[top, right] ^ k) | (labels[bottom, left] ^ k) | (labels[bottom, right] ^ k):
                is_interior[top, left] = is_interior[top, right] = False
                is_interior[bottom, left] = is_interior[bottom, right] = False


def find_interior(labels: Array) -> Array:
    """Return whether the eight neighbours of each site have its label."""
    is_interior = np.ones(labels.shape, bool)
    _clear_mixed_squares(as_contiguous(labels, np.int32), is_interior)
    return is_interior


@nonallocating
def _find_components(labels: Array, width: int, components: Array, sizes: Array) -> None:
    """Find the first site of each site's component, by union-find of runs, and count its sites."""
    start, row_end = 0, width
    for stop in range(1, len(labels) + 1):
        if stop == row_end or labels[np.uint64(stop)] != labels[np.uint64(start)]:
            row_end += width * (stop == row_end)
            root = components[start] = start
            label = labels[start]
            for i in range(start if start >= width else stop, stop):
                other = i - width
                is_new = i == start or labels[np.uint64(other - 1)] != label
                if is_new and labels[np.uint64(other)] == label:
                    while components[other] != other:
                        components[other] = components[components[other]]
                        other = components[other]
                    components[max(root, other)] = min(root, other)
                    root = min(root, other)
            for i in range(start, stop):
                components[np.uint64(i)] = root
            sizes[start], start = stop - start, stop
    start = 0
    while start < len(labels):
        root, length = components[components[start]], sizes[start]
        sizes[root] += length * (root != start)
        for i in range(start, start + length):
            components[np.uint64(i)] = root
        start += length


@nonallocating
def _fill_from_neighbours(components: Array, width: int, queue: Array, end: int) -> None:
    """Spread the components of `queue[:end]` over the sites of -1, breadth first."""
    start = 0
    while start < end:
        i = queue[start]
        start += 1
        x = i % width
        for j in (i - width, i + width, i - 1 if x else i, i + 1 if x < width - 1 else i):
            if 0 <= j < len(components) and components[j] < 0:
                components[j], queue[end] = components[i], j
                end += 1


def absorb_small_components(labels: Array, min_size: int) -> Array:
    """Give each 4-connected component of fewer than `min_size` sites to the nearest larger one.

    Return (H, W): the flat index of the first site of each site's component.
    """
    components, sizes = np.zeros((2, labels.size), np.int32)
    _find_components(
        as_contiguous(labels, np.int32).reshape(-1), labels.shape[1], components, sizes
    )
    is_small = (sizes < min_size).take(components)
    if is_small.any() and not is_small.all():
        components[is_small] = -1
        seeds = np.flatnonzero(~(is_small | find_interior(is_small.reshape(labels.shape)).ravel()))
        queue = np.empty(labels.size, np.int64)
        queue[: len(seeds)] = seeds
        _fill_from_neighbours(components, labels.shape[1], queue, len(seeds))
    return components.reshape(labels.shape)


@nonallocating
def _upsample_rows(
    start: int, stop: int, labels: Array, margins: Array, factor: float, out: Array
) -> None:
    max_row, max_column = len(labels) - 1, labels.shape[1] - 1
    for y in range(start, stop):
        position = max((y + 0.5) / factor - 0.5, 0.0)
        top = min(int(position), max_row)
        bottom, dy, x = min(top + 1, max_row), position - top, 0
        for column in range(-1, max_column + 1):
            left, right = max(column, 0), min(column + 1, max_column)
            a, b = labels[top, left], labels[top, right]
            c, d = labels[bottom, left], labels[bottom, right]
            while x < out.shape[1] and x + 0.5 < (column + 1.5) * factor:
                out[y, x] = a
                if a != b or a != c or a != d:
                    dx, max_votes = (x + 0.5) / factor - 0.5 - column, 0.0
                    for label in (a, b, c, d):
                        votes = (1 - dy) * (1 - dx) * margins[top, left] * (a == label)
                        votes += (1 - dy) * dx * margins[top, right] * (b == label)
                        votes += dy * (1 - dx) * margins[bottom, left] * (c == label)
                        votes += dy * dx * margins[bottom, right] * (d == label)
                        if votes > max_votes:
                            out[y, x], max_votes = label, votes
                x += 1


def upsample_labels(labels: Array, margins: Array, factor: float, shape: tuple[int, ...]) -> Array:
    """Enlarge `labels` by `factor` and crop to `shape`.

    Of the four nearest sites, a pixel takes the label whose interpolated margin is largest.
    """
    if factor == 1:
        return np.array(labels[: shape[0], : shape[1]], np.int32)
    out = np.empty(shape, np.int32)
    arguments = as_contiguous(labels, np.int32), as_contiguous(margins), float(factor), out
    run_by_size(_upsample_rows, len(out), out.size, *arguments)
    return out
