"""Split touching objects at their necks, by a watershed of the distance transform."""

import numpy as np
from scipy import ndimage

from .._core.arrays import Array
from .._core.jit import serial
from .morphology import find_root

# Two basins stay apart if the distance at their saddle is below this fraction of the lower peak,
# and more than a pixel below it. Two equal discs meet that up to an overlap of half a diameter.
_MAX_SADDLE_RATIO = 0.85


def split_components(components: Array) -> Array:
    """Return a positive ID for each part of the 4-connected `components`, and 0 where they are 0.

    A component that reaches all four sides of the others is their matrix, and stays whole.
    """
    is_interior = np.ones(components.shape, bool)
    for first, second in (np.s_[:-1], np.s_[1:]), (np.s_[:, :-1], np.s_[:, 1:]):
        is_same = components[first] == components[second]
        is_interior[first] &= is_same
        is_interior[second] &= is_same
    if is_interior.all():
        return components
    distances = np.pad(ndimage.distance_transform_edt(is_interior).astype(np.float32) + 1, 1)
    is_matrix = np.isin(components, _find_spanning_components(components))
    padded = np.pad(np.where(is_matrix, 0, components).astype(np.int64), 1)
    pixels = np.flatnonzero(padded)
    order = pixels[np.argsort(-distances.ravel()[pixels], kind="stable")]
    basins = _flood_basins(padded.ravel(), distances.ravel(), order, padded.shape[1])
    return np.where(is_matrix, padded.size, basins.reshape(padded.shape)[1:-1, 1:-1])


def _find_spanning_components(components: Array) -> list[int]:
    """Return the component, if any, that touches each side of the bounding box of them all."""
    rows, columns = (np.flatnonzero(components.any(axis=axis)) for axis in (1, 0))
    sides = [*components[rows[[0, -1]]], *components[:, columns[[0, -1]]].T]
    spanning = set.intersection(*(set(side.tolist()) for side in sides)) - {0}
    # A single component on a background of 0 is a cluster of objects, and no matrix.
    return list(spanning) if components.max() > 1 else []


@serial
def _flood_basins(components: Array, distances: Array, order: Array, width: int) -> Array:
    """Return the flat index of each pixel's peak, visiting the pixels in `order`.

    A pixel joins the basin of its highest visited neighbour in its component. The arrays are
    flattened, and have a border of component 0.
    """
    parents = np.zeros(len(components), np.int64)  # a union-find forest; 0 if not visited
    for pixel in order:
        neighbours = (pixel - width, pixel - 1, pixel + 1, pixel + width)
        highest = pixel
        for neighbour in neighbours:
            is_visited = parents[neighbour] > 0 and components[neighbour] == components[pixel]
            if is_visited and (highest == pixel or distances[neighbour] > distances[highest]):
                highest = neighbour
        parents[pixel] = highest
        for neighbour in neighbours:
            if parents[neighbour] > 0 and components[neighbour] == components[pixel]:
                high_peak, low_peak = find_root(parents, pixel), find_root(parents, neighbour)
                if distances[high_peak] < distances[low_peak]:
                    high_peak, low_peak = low_peak, high_peak
                height = distances[low_peak]
                if distances[pixel] >= min(_MAX_SADDLE_RATIO * height, height - 1):
                    parents[low_peak] = high_peak
    for pixel in order:
        parents[pixel] = find_root(parents, pixel)
    return parents
