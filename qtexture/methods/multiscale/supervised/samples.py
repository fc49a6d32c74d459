"""The pixels that a fit to markers learns from. Their number is bounded, whatever the markers."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...._core.arrays import Array
from ...._core.jit import nonallocating
from ...._core.threads import map_parallel
from ....stages.morphology import absorb_small_components
from ..working_image import WorkingImage
from .config import MarkerConfig

_BIN_SIZE = 4  # working pixels; markers in adjacent square bins belong to one component
_MIN_CLASS_SAMPLES = 8
_MAX_LANDMARK_FACTOR = 4  # by which many classes may raise the number of landmarks
_SPLIT_COUNT = 4  # groups into which a component is split if it is most of its class

type Reader = Callable[[int, Array, Array], Array]  # (image index, rows, columns) to (N, ...)


class Markers(NamedTuple):
    """The marked pixels of one image."""

    rows: Array  # working pixels
    columns: Array
    labels: Array  # class indices


class Samples(NamedTuple):
    """Four kinds of samples: M marked pixels, M neighbours, M surroundings, and uniform ones.

    The neighbour and the surroundings of a marked pixel lie in one direction from it.
    """

    points: Array  # (3, N): the image index, row and column
    marker_labels: Array  # (N,): the class of the marker at each sample, or -1
    # Of the marked samples, (M,)
    labels: Array
    marker_indices: Array  # into the concatenated markers of all images
    groups: Array  # samples that are left out together
    weights: Array  # with an equal sum for each class, and 1 in all

    @property
    def marked(self) -> slice:
        """The marked samples."""
        return slice(len(self.labels))

    @property
    def neighbours(self) -> slice:
        """The pixel a short distance from each marked sample."""
        return slice(len(self.labels), 2 * len(self.labels))

    @property
    def surroundings(self) -> slice:
        """The pixel further out, where the marked class does not disturb the features."""
        return slice(2 * len(self.labels), 3 * len(self.labels))

    @property
    def uniform(self) -> slice:
        """The samples that represent the whole images."""
        return slice(3 * len(self.labels), None)

    @property
    def class_count(self) -> int:
        """K. The marked samples are sorted by class."""
        return int(self.labels[-1]) + 1

    @property
    def reliability(self) -> float:
        """1, or less if a class has too few marked samples to estimate its extent."""
        return min(int(np.bincount(self.labels).min()) / _MIN_CLASS_SAMPLES, 1)

    def select_landmarks(self, count: int) -> Array:
        """Return about `count` marked samples, equally many of each class, spread by weight."""
        max_per_class = max(_MAX_LANDMARK_FACTOR * count // self.class_count, 1)
        min_per_class = min(max_per_class, _MIN_CLASS_SAMPLES)
        count = max(count // self.class_count, min_per_class) * self.class_count
        order = np.lexsort((self.groups, self.labels))
        ranks = self.weights[order].cumsum().searchsorted((np.arange(count) + 0.5) / count)
        return np.flatnonzero(np.bincount(order[ranks]))  # sorted, without duplicates


def scale_count(count: int, markers: list[Markers], config: MarkerConfig) -> int:
    """Scale `count` in proportion to the number of `markers`, within `marker_count_range`."""
    minimum, maximum = config.marker_count_range
    marker_count = sum(len(each.labels) for each in markers)
    return count * min(max(marker_count, minimum), maximum) // minimum


def gather_points(read: Reader, points: Array) -> Array:
    """Return `read(image index, rows, columns)` for all (3, N) `points`, along the first axis."""
    indices, rows, columns = points
    if not indices.any():  # all points are in the first image
        return read(0, rows, columns)
    order = np.argsort(indices, stable=True)
    parts = np.split(order, np.flatnonzero(np.diff(indices[order])) + 1)
    values = map_parallel(lambda part: read(indices[part[0]], rows[part], columns[part]), parts)
    return np.concatenate(values)[order.argsort()]


def draw_samples(
    images: list[WorkingImage], markers: list[Markers], config: MarkerConfig
) -> Samples:
    """Sample each class's markers equally, their neighbourhoods, and the valid pixels."""
    count = scale_count(config.sample_count, markers, config)
    rows, columns, labels = map(np.concatenate, zip(*markers, strict=True))
    chosen = select_evenly(labels, count)
    labels = labels[chosen]
    indices = np.cumsum([len(each.labels) for each in markers]).searchsorted(chosen, "right")
    marked = np.array([indices, rows[chosen], columns[chosen]])

    # The largest (image index, row, column) of each image, to which shifted points are clipped
    last_points = np.array([(len(images), *image.values.shape[:2]) for image in images]) - 1
    surroundings_distances = config.surroundings_distance, config.surroundings_distance
    parts = [marked]
    for distances in config.neighbour_distances, surroundings_distances:
        shifted = marked.copy()
        shifted[1:] += draw_offsets(len(chosen), distances)
        parts.append(np.minimum(np.maximum(shifted, 0), last_points[indices].T))
    points = np.concatenate([*parts, _draw_uniform(images, count)], 1)

    def read_labels(index: int, rows: Array, columns: Array) -> Array:
        label_map = np.full(images[index].values.shape[:2], -1, np.int16)
        label_map[markers[index].rows, markers[index].columns] = markers[index].labels
        return label_map[rows, columns]

    def read_components(index: int, rows: Array, columns: Array) -> Array:
        each, shape = markers[index], images[index].values.shape[:2]
        bin_labels = np.full([side // _BIN_SIZE for side in shape], -1, np.int32)
        bin_labels[each.rows // _BIN_SIZE, each.columns // _BIN_SIZE] = each.labels
        components = absorb_small_components(bin_labels, 0)  # with size 0, it only numbers them
        image_offset = np.int64(index << 32)  # makes the numbers unique across images
        return components[rows // _BIN_SIZE, columns // _BIN_SIZE] + image_offset

    groups, weights = group_samples(labels, gather_points(read_components, marked))
    marker_labels = gather_points(read_labels, points)
    marker_labels[: len(labels)] = labels  # a reduced pixel may hold markers of several classes
    return Samples(points, marker_labels, labels, chosen, groups, weights)


def select_evenly(labels: Array, count: int) -> Array:
    """Return the indices of about `count` entries: an equal number of each label, evenly spaced."""
    order, sizes = labels.astype(np.uint16).argsort(stable=True), np.bincount(labels)
    quotas = np.minimum(sizes, max(count // len(sizes), _MIN_CLASS_SAMPLES))
    classes = np.arange(len(sizes)).repeat(quotas)
    output_starts = quotas.cumsum() - quotas  # of each class
    input_starts = sizes.cumsum() - sizes  # of each class in `order`
    ranks = np.arange(len(classes)) - output_starts[classes]
    positions = (ranks + 0.5) * (sizes / quotas)[classes]
    return order[input_starts[classes] + positions.astype(int)]


def group_samples(labels: Array, components: Array) -> tuple[Array, Array]:
    """Return the `groups` and `weights` of samples with ascending `labels`.

    A group is a connected component, or a part of one that is most of its class. A component's
    weight grows with the root of its size, so that a short corrective marker counts.
    """
    _, indices, sizes = np.unique(components, return_inverse=True, return_counts=True)
    sizes, class_sizes = sizes[indices], np.bincount(labels)[labels]
    ranks = np.arange(len(labels)) - labels.searchsorted(labels)  # within the class
    parts = np.where(sizes > 0.75 * class_sizes, ranks * _SPLIT_COUNT // class_sizes, 0)
    weights = sizes**-0.5
    totals = np.bincount(labels, weights)
    groups = indices * _SPLIT_COUNT + parts  # one number for each (component, part)
    return groups, weights / (totals[labels] * len(totals))


@functools.lru_cache(maxsize=8)
def _draw_fractions(count: int) -> Array:
    """Return (3, `count`) uniform random numbers, which must not be modified."""
    return np.random.default_rng(0).random((3, count))


@functools.lru_cache(maxsize=8)
def draw_offsets(count: int, distances: tuple[float, float]) -> Array:
    """Return (2, `count`) integer offsets with lengths within `distances`.

    Their directions are random, and depend only on `count`.
    """
    turns, fractions, _ = _draw_fractions(count)
    offsets = np.exp(2j * np.pi * turns) * np.interp(fractions, (0, 1), distances)
    return np.rint([offsets.real, offsets.imag]).astype(int)


def _draw_uniform(images: list[WorkingImage], count: int) -> Array:
    """Return (3, `count`) pixels: one from each of `count` equal parts of the valid area."""
    jitter = _draw_fractions(count)
    weights = [image.get_box_weights(_BIN_SIZE) for image in images]
    areas = np.concatenate(weights, axis=None).cumsum(dtype=float)
    sites = areas.searchsorted((np.arange(count) + jitter[0]) * (areas[-1] / count), "right")
    starts = np.cumsum([0, *(each.size for each in weights)])
    indices = starts.searchsorted(sites, "right") - 1
    widths = np.array([each.shape[1] for each in weights])
    bin_positions = np.divmod(sites - starts[indices], widths[indices])
    rows, columns = (bin_positions + jitter[1:]) * _BIN_SIZE
    return np.array([indices, rows, columns], int)


@nonallocating
def _add_binomial_means(values: Array, rows: Array, columns: Array, out: Array) -> None:
    height, width, channel_count = values.shape
    for i in range(len(rows)):
        for dy in range(-1, 2):
            y = min(max(rows[i] + dy, 0), height - 1)
            for dx in range(-1, 2):
                x = min(max(columns[i] + dx, 0), width - 1)
                weight = np.float32((2 - abs(dy)) * (2 - abs(dx)) / 16)
                for channel in range(channel_count):
                    out[i, channel] += weight * values[y, x, channel]


def sample_smoothed(values: Array, rows: Array, columns: Array) -> Array:
    """Return (N, C): the 3 x 3 binomial means of (H, W, C) `values` at `rows` and `columns`."""
    out = np.zeros((len(rows), values.shape[2]), np.float32)
    _add_binomial_means(values, rows, columns, out)
    return out


def measure_contrast(differences: Array, labels: Array) -> tuple[Array, Array]:
    """Return each class's thinness, and each neighbour's contrast relative to its class's.

    `differences` is (M, D): the colours of the marked samples less those of their neighbours.
    Thinness is the mean difference over its standard deviation, which is near 0 in a wide class.
    """
    counts = np.bincount(labels).clip(1)
    means = np.array([np.bincount(labels, each) / counts for each in differences.T]).T
    lengths = np.sqrt(np.vecdot(means, means))
    steps = np.vecdot(differences, means[labels]) / (lengths[labels] + 1e-9)  # along the mean
    variances = np.bincount(labels, np.square(steps - lengths[labels])) / counts
    # Few samples underestimate the deviation, and their mean differs from 0 by chance.
    thinness = lengths / (np.sqrt(variances + lengths**2 / counts) + 0.01) - counts**-0.5
    typical_steps = lengths + 0.8 * np.sqrt(variances)  # the mean of a normal's upper half
    return thinness, steps / (typical_steps[labels] + 1e-9)
