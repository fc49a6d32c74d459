"""Markers simulated from a ground truth whose classes count from 1, with 0 for unlabelled."""

import numpy as np
from scipy import ndimage
from skimage.draw import disk, line
from skimage.measure import label
from skimage.morphology import flood, skeletonize

from qtexture._core.arrays import Array

MIN_CLASS_FRACTION = 0.02  # of the labelled pixels, for a main class
MIN_SMALL_CLASS_FRACTION = 0.002  # the same, in a set with small classes
MAX_THIN_DISTANCE = 2  # pixels: the median distance to the boundary, in a thin class
STROKE_WIDTH = 3  # pixels
STROKE_LENGTH_FRACTION = 1 / 8  # of the image's shorter side


def get_main_classes(truth: Array, has_small_classes: bool = False) -> Array:
    """Return the classes that cover at least the minimum fraction of the labelled pixels."""
    min_fraction = MIN_SMALL_CLASS_FRACTION if has_small_classes else MIN_CLASS_FRACTION
    areas = np.bincount(truth.ravel())[1:]
    return np.flatnonzero(areas >= min_fraction * areas.sum()) + 1


def get_marked_classes(markers: Array) -> Array:
    """Return the classes that have markers, in ascending order."""
    return np.unique(markers[markers > 0])


def simulate_markers(
    truth: Array, rng: np.random.Generator, stroke_count: int = 4, has_small_classes: bool = False
) -> Array:
    """Draw `stroke_count` straight strokes inside each main class; return (H, W) int32 markers.

    A stroke starts at a random interior pixel: one at least as far from the class's boundary as
    the class's median pixel, or two stroke widths if that is less. With `has_small_classes`, the
    strokes of a thin class follow its skeleton instead.
    """
    markers = np.zeros(truth.shape, np.int32)
    for class_id in get_main_classes(truth, has_small_classes):
        region = truth == class_id
        if has_small_classes and _is_thin(region):
            skeleton = skeletonize(region)
            for centre in rng.choice(np.argwhere(skeleton), stroke_count):
                markers[_trace_skeleton(skeleton, centre) & region] = class_id
        else:
            distance = _compute_boundary_distance(region)
            interior = np.argwhere(distance >= min(np.median(distance[region]), 2 * STROKE_WIDTH))
            for start in rng.choice(interior, stroke_count):
                markers[_draw_stroke(region, start, rng)] = class_id
    return markers


def add_corrective_stroke(
    markers: Array, labels: Array, truth: Array, rng: np.random.Generator
) -> Array:
    """Return `markers` with one more stroke, on the largest connected error of `labels`.

    The stroke starts at the error's innermost pixel and stays inside the error.
    """
    is_error = (labels != truth) & np.isin(truth, get_marked_classes(markers))
    components = label(truth * is_error, connectivity=1)
    if not components.any():
        return markers
    region = components == np.bincount(components.ravel())[1:].argmax() + 1
    start = np.unravel_index(_compute_boundary_distance(region).argmax(), region.shape)
    return np.where(_draw_stroke(region, np.array(start), rng), truth, markers)


def _compute_boundary_distance(region: Array) -> Array:
    return ndimage.distance_transform_cdt(np.pad(region, 1))[1:-1, 1:-1]


def _is_thin(region: Array) -> bool:
    return bool(np.median(ndimage.distance_transform_edt(region)[region]) <= MAX_THIN_DISTANCE)


def _trace_skeleton(skeleton: Array, centre: Array) -> Array:
    """Return the mask of a stroke on the part of `skeleton` that is near and joined to `centre`."""
    is_near = np.zeros(skeleton.shape, bool)
    radius = STROKE_LENGTH_FRACTION * min(skeleton.shape) / 2
    is_near[disk(centre, radius, shape=skeleton.shape)] = True
    return ndimage.maximum_filter(flood(skeleton & is_near, tuple(centre)), STROKE_WIDTH)


def _draw_stroke(region: Array, start: Array, rng: np.random.Generator) -> Array:
    """Return the mask of a line from `start` at a random angle, cut where it leaves `region`."""
    angle = rng.uniform(0, 2 * np.pi)
    offset = STROKE_LENGTH_FRACTION * min(region.shape) * np.array([np.sin(angle), np.cos(angle)])
    end = np.clip(start + offset, 0, np.array(region.shape) - 1).astype(int)
    rows, columns = line(*start, *end)
    is_inside = np.logical_and.accumulate(region[rows, columns])
    stroke = np.zeros(region.shape, bool)
    stroke[rows[is_inside], columns[is_inside]] = True
    return ndimage.maximum_filter(stroke, STROKE_WIDTH) & region
