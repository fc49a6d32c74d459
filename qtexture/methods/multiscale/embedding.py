"""Class costs on cells, from the cell features' principal components at three supports."""

from typing import NamedTuple

import numpy as np

from ..._core.arrays import Array
from ..._core.jit import inner, nonallocating
from ...stages.smoothing import gaussian_blur
from .features import project_features
from .kernel_ridge import KernelExpansion


class Embedding(NamedTuple):
    """The principal components of a cell, with their means over two supports around it."""

    mean: Array  # (F,)
    axes: Array  # (F, d)
    sigma: float  # of the neighbourhood, in cells
    pooling_length: float  # of the edge-aware mean, in cells
    mean_adjacent_distance: float  # between cells; it scales the edges
    neighbourhood_gain: float = 1.5  # restores the variance that smoothing removes

    def transform(self, features: Array) -> Array:
        """Return (H, 3d, W): the components of (H, W, F) log `features`, and their two means."""
        components = project_features(features, self.axes)
        components -= self.mean @ self.axes
        height, width, count = components.shape
        planes = np.empty((height, 3 * count, width), np.float32)
        own, neighbourhood, context = np.split(planes.swapaxes(1, 2), 3, 2)
        own[...] = components
        neighbourhood[...] = gaussian_blur(components, self.sigma)
        neighbourhood *= self.neighbourhood_gain
        context[...] = smooth_within_edges(
            components, self.mean_adjacent_distance, self.pooling_length
        )
        return planes


class CellClassifier(NamedTuple):
    """Class costs on cells."""

    embedding: Embedding
    expansion: KernelExpansion

    def compute_costs(self, features: Array) -> Array:
        """Return the (H, K, W) class costs of (H, W, F) log `features`."""
        return self.expansion.evaluate(self.embedding.transform(features))


@inner
def _filter_line(values: Array, feedback: Array, first: int, step: int, count: int) -> None:
    """Run the recursion y[i] += a[i] (y[i - 1] - y[i]) forwards and backwards along a line."""
    for position in range(2 * count - 2):  # count - 1 steps in each direction
        is_forward = position < count - 1
        source = first + step * (position if is_forward else 2 * count - 2 - position)
        target = source + step if is_forward else source - step
        weight = feedback[max(source, target)]  # a pair's weight is stored at its higher index
        i, j = np.uint64(target), np.uint64(source)
        for channel in range(values.shape[1]):
            values[i, channel] += weight * (values[j, channel] - values[i, channel])


@nonallocating
def _filter_recursively(
    values: Array, width: int, scale: float, length: float, feedback: Array
) -> None:
    """Filter (H W, C) `values` in place, twice along the rows and the columns.

    `feedback` is (2, H W) scratch space. Here axis 0 runs along a row, and 1 along a column.
    """
    height = len(values) // width
    for axis in range(2):
        step = width if axis else 1
        for i in range(step, len(values)):
            distance = np.float32(0)
            for channel in range(values.shape[1]):
                distance += (values[i, channel] - values[np.uint64(i - step), channel]) ** 2
            feedback[axis, i] = np.exp(np.float32(-(1 + distance * scale) / length))
    for axis in (0, 1, 0, 1):
        for line in range(width if axis else height):
            first, step = (line, width) if axis else (line * width, 1)
            _filter_line(values, feedback[axis], first, step, height if axis else width)


def smooth_within_edges(values: Array, edge_scale: float, length: float) -> Array:
    """Smooth (H, W, C) `values` by the recursive domain transform (Gastal and Oliveira 2011).

    The feedback between neighbours is exp(-(1 + (distance / edge_scale)²) / length).
    """
    out = np.array(values, np.float32, order="C")
    flat = out.reshape(-1, out.shape[2])
    feedback = np.zeros((2, len(flat)), np.float32)
    _filter_recursively(flat, out.shape[1], edge_scale**-2.0, float(length), feedback)
    return out
