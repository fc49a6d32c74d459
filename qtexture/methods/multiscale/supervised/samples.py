"""The pixels that a fit to markers learns from. Their number is bounded, whatever the markers."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...._core.arrays import Array
from ...._core.threads import map_parallel
from ....stages.morphology import absorb_small_components
from ..kernel_ridge import select_evenly
from ..working_image import WorkingImage
from .config import MarkerConfig

_CELL_SIZE = 4  # pixels; markers in adjacent cells belong to one component
_MIN_CLASS_LANDMARKS = 8
_MAX_LANDMARKS = 600  # the time of a fit is cubic in their number


class Markers(NamedTuple):
    """The marked pixels of one image."""

    rows: Array  # working pixels
    columns: Array
    labels: Array  # class indices


class Samples(NamedTuple):
    """M marked pixels, then a neighbour of each, and then pixels drawn from the whole images."""

    images: Array  # (N,): the index of each sample's image
    rows: Array
    columns: Array
    labels: Array  # the class of the sample's marker, or -1
    marker_indices: Array  # (M,): into the concatenated markers of all images
    components: Array  # (M,): the connected component of each marked sample
    weights: Array  # (M,): of the marked samples, with an equal sum for each class and 1 in all

    @property
    def marked(self) -> slice:
        """The marked samples."""
        return slice(len(self.components))

    @property
    def neighbours(self) -> slice:
        """The neighbour of each marked sample."""
        return slice(len(self.components), 2 * len(self.components))

    @property
    def uniform(self) -> slice:
        """The samples that represent the whole images."""
        return slice(2 * len(self.components), None)

    @property
    def reliability(self) -> float:
        """1, or less if a class has too few marked samples to tell its extent."""
        return min(int(np.bincount(self.labels[self.marked]).min()) / _MIN_CLASS_LANDMARKS, 1)

    def select_landmarks(self, count: int) -> Array:
        """Return about `count` marked samples, equally many of each class, spread by weight."""
        labels = self.labels[self.marked]
        class_count = labels.max() + 1
        minimum = np.clip(_MAX_LANDMARKS // class_count, 1, _MIN_CLASS_LANDMARKS)
        count = max(count // class_count, minimum) * class_count
        order = np.lexsort((self.components, labels))
        return np.unique(
            order[self.weights[order].cumsum().searchsorted((np.arange(count) + 0.5) / count)]
        )

    def take_marked(self, indices: Array) -> Samples:
        """Return the marked samples `indices` alone."""
        return Samples(*(values[indices] for values in self))

    def extend_neighbours(self, images: list[WorkingImage], distance: float) -> Samples:
        """Return the pixels at `distance` from the marked samples, towards their neighbours."""
        points = np.array([self.images, self.rows, self.columns])
        offsets = points[1:, self.neighbours] - points[1:, self.marked]
        offsets = np.rint(offsets * distance / np.hypot(*offsets).clip(1)).astype(int)
        _, rows, columns = _shift_points(images, points[:, self.marked], offsets)
        return self.take_marked(np.arange(len(rows)))._replace(rows=rows, columns=columns)

    def gather(self, read: Callable[[int, Array, Array], Array]) -> Array:
        """Return `read(image index, rows, columns)` for all samples, along the first axis."""
        if self.images.min() == self.images.max():
            return read(self.images[0], self.rows, self.columns)
        order = np.argsort(self.images, stable=True)
        parts = np.split(order, np.flatnonzero(np.diff(self.images[order])) + 1)
        values = map_parallel(
            lambda part: read(self.images[part[0]], self.rows[part], self.columns[part]), parts
        )
        return np.concatenate(values)[order.argsort()]


def draw_samples(
    images: list[WorkingImage], markers: list[Markers], config: MarkerConfig
) -> Samples:
    """Sample each class's markers equally, their neighbourhoods, and the valid pixels."""
    rng, factor = np.random.default_rng(0), min(len(images), 4) ** 0.5
    labels = np.concatenate([each.labels for each in markers])
    chosen = select_evenly(labels, round(factor * config.marked_sample_count))
    marked = np.stack(
        [
            np.cumsum([len(each.labels) for each in markers]).searchsorted(chosen, "right"),
            np.concatenate([each.rows for each in markers])[chosen],
            np.concatenate([each.columns for each in markers])[chosen],
        ]
    )
    neighbours = _shift_points(
        images, marked, draw_offsets(len(chosen), config.neighbour_distances, rng)
    )
    uniform = _draw_uniform(images, round(factor * config.uniform_sample_count), rng)
    points = np.hstack([marked, neighbours, uniform])
    samples = Samples(
        points[0], points[1], points[2], labels, chosen, chosen, chosen
    )  # completed below

    def read_markers(index: int, rows: Array, columns: Array) -> Array:
        each, label_map = markers[index], np.full(images[index].values.shape[:2], -1, np.int16)
        label_map[each.rows, each.columns] = each.labels
        cells = np.full([side // _CELL_SIZE for side in label_map.shape], -1, np.int32)
        cells[each.rows // _CELL_SIZE, each.columns // _CELL_SIZE] = each.labels
        components = absorb_small_components(cells, 0)[rows // _CELL_SIZE, columns // _CELL_SIZE]
        return np.column_stack([label_map[rows, columns], (index << 32) + components.astype(int)])

    sample_labels, components = samples.gather(read_markers).T
    sample_labels[samples.marked] = labels[chosen]  # a reduced pixel may hold several classes
    components = components[samples.marked]
    weights = _compute_weights(labels[chosen], components)
    return samples._replace(labels=sample_labels, components=components, weights=weights)


def _compute_weights(labels: Array, components: Array) -> Array:
    """Weigh each class equally, and its components by the root of their size."""
    indices = np.unique_inverse(components).inverse_indices
    weights = np.bincount(indices)[indices] ** -0.5
    totals = np.bincount(labels, weights)
    return weights / (totals[labels] * len(totals))


def draw_offsets(count: int, distances: tuple[float, float], rng: np.random.Generator) -> Array:
    """Return (2, `count`) integer offsets in random directions, with lengths within `distances`."""
    offsets = rng.uniform(*distances, count) * np.exp(2j * np.pi * rng.random(count))
    return np.rint([offsets.real, offsets.imag]).astype(int)


def _shift_points(images: list[WorkingImage], points: Array, offsets: Array) -> Array:
    """Add (2, M) `offsets` to (3, M) image indices, rows and columns, within their images."""
    shapes = np.array([image.values.shape[:2] for image in images])[points[0]].T
    return np.vstack([points[0], (points[1:] + offsets).clip(0, shapes - 1)])


def _draw_uniform(images: list[WorkingImage], count: int, rng: np.random.Generator) -> Array:
    """Return (3, `count`) pixels: one from each of `count` equal parts of the valid area."""
    weights = [image.get_cell_weights(_CELL_SIZE) for image in images]
    areas = np.cumsum(np.concatenate(weights, axis=None), dtype=float)
    sites = areas.searchsorted((np.arange(count) + rng.random(count)) * areas[-1] / count, "right")
    starts = np.cumsum([0, *(each.size for each in weights)])
    indices = starts.searchsorted(sites, "right") - 1
    widths = np.array([each.shape[1] for each in weights])
    cells = np.array(np.divmod(sites - starts[indices], widths[indices]))
    return np.vstack([indices, cells * _CELL_SIZE + rng.integers(_CELL_SIZE, size=(2, count))])


def assign_folds(labels: Array, components: Array, fold_count: int) -> Array:
    """Divide each class into folds of whole components. One that is most of a class is split."""
    folds = np.empty(len(labels), int)
    for label in np.unique(labels):
        (members,) = np.nonzero(labels == label)
        members = members[np.argsort(components[members], stable=True)]
        sizes = np.unique_counts(components[members]).counts
        centres = (sizes.cumsum() - sizes / 2).repeat(sizes)
        is_split = sizes.repeat(sizes) > 0.75 * len(members)
        positions = np.where(is_split, np.arange(len(members)), centres)
        folds[members] = positions * fold_count // len(members)
    return folds


def measure_contrast(differences: Array, labels: Array) -> tuple[Array, Array]:
    """Return each class's thinness, and each neighbour's contrast relative to its class's.

    `differences` is (M, D): the colours of the marked samples less those of their neighbours.
    Thinness is the mean difference over its standard deviation, which is near 0 in a wide class.
    """
    thinness, contrasts = np.zeros(labels.max() + 1), np.zeros(len(labels))
    for label in np.unique(labels):
        is_member = labels == label
        mean = differences[is_member].mean(0)
        steps = differences[is_member] @ mean / (np.linalg.norm(mean) + 1e-9)
        # Few samples underestimate the deviation, and their mean differs from 0 by chance.
        chance = len(steps) ** -0.5
        deviation = np.hypot(steps.std(), chance * steps.mean()) + 0.01
        thinness[label] = steps.mean() / deviation - chance
        contrasts[is_member] = steps / (steps[steps >= np.median(steps)].mean() + 1e-9)
    return thinness, contrasts


def gather_squares(values: Array, rows: Array, columns: Array, side: int) -> Array:
    """Return (N, side, side, C): the squares of (H, W, C) `values` around `rows` and `columns`."""
    offsets = np.arange(side)
    tops = (rows - side // 2).clip(0, values.shape[0] - side)
    lefts = (columns - side // 2).clip(0, values.shape[1] - side)
    sites = (tops * values.shape[1] + lefts)[:, None, None] + offsets[:, None] * values.shape[1]
    return values.reshape(-1, values.shape[2]).take(sites + offsets, 0)
