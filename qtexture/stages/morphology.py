"""Morphology of label maps: interiors, small components and upsampling."""

import numpy as np

from .._core.arrays import Array, as_contiguous
from .._core.jit import inner, nonallocating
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


@inner
def find_root(parents: Array, node: int) -> int:
    """Return the root of `node` in the union-find forest `parents`, and halve its path."""
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


@nonallocating
def _join_runs(bounds: Array, run_labels: Array, width: int, parents: Array) -> None:
    """Set `parents` to the first run of each run's component, by union-find."""
    above = 0  # the first run that can touch the current one from the previous row
    for run in range(len(parents)):
        while bounds[above + 1] <= bounds[run] - width:
            above += 1
        other = above
        while bounds[other] < bounds[run + 1] - width:
            if run_labels[other] == run_labels[run]:
                first, second = find_root(parents, other), find_root(parents, run)
                parents[max(first, second)] = min(first, second)
            other += 1
    for run in range(len(parents)):
        parents[run] = parents[parents[run]]


def _find_runs(labels: Array) -> tuple[Array, Array, Array]:
    """Return the flat start, the length and the component's first run of each run in a row."""
    sites, is_bound = labels.reshape(-1), np.empty(labels.size + 1, bool)
    np.not_equal(sites[1:], sites[:-1], out=is_bound[1:-1])
    is_bound[:: labels.shape[1]] = True
    bounds = np.flatnonzero(is_bound)
    starts, roots = bounds[:-1], np.arange(len(bounds) - 1)
    _join_runs(bounds, as_contiguous(sites[starts], np.int32), labels.shape[1], roots)
    return starts, bounds[1:] - starts, roots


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


def _overwrite_small_components(
    values: Array, lengths: Array, roots: Array, min_size: float
) -> None:
    """Give the sites of each component below `min_size` the nearest other site's `values`."""
    is_small = np.bincount(roots, lengths)[roots] < int(min_size)
    if is_small.all() or not is_small.any():
        return
    flat, width = values.reshape(-1), values.shape[1]
    sites = np.flatnonzero(is_small.repeat(lengths))
    flat[sites] = -1
    neighbours = np.add.outer((-width, -1, 1, width), sites).clip(0, len(flat) - 1)
    seeds = np.sort(neighbours[flat[neighbours] >= 0])
    _fill_from_neighbours(flat, width, np.concatenate([seeds, sites]), len(seeds))


def absorb_small_components(labels: Array, min_size: int) -> Array:
    """Give each 4-connected component of fewer than `min_size` sites to the nearest larger one.

    Return (H, W): the flat index of the first site of each site's component.
    """
    starts, lengths, roots = _find_runs(labels)
    components = starts[roots].astype(np.int32).repeat(lengths).reshape(labels.shape)
    if min_size > 1:
        _overwrite_small_components(components, lengths, roots, min_size)
    return components


def remove_small_components(labels: Array, min_size: float) -> Array:
    """Return the label of each site's component in `absorb_small_components`, as int32."""
    out = np.array(labels, np.int32, order="C")
    if min_size > 1:
        _overwrite_small_components(out, *_find_runs(out)[1:], min_size)
    return out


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
        return as_contiguous(labels[: shape[0], : shape[1]], np.int32)
    out = np.empty(shape, np.int32)
    arguments = as_contiguous(labels, np.int32), as_contiguous(margins), float(factor), out
    run_by_size(_upsample_rows, len(out), out.size, *arguments)
    return out
