"""Markers simulated from a ground truth whose classes count from 1, with 0 for unlabelled."""

import numpy as np
from scipy import ndimage
from skimage.draw import line
from skimage.measure import label

from qtexture._core.arrays import Array

MIN_CLASS_FRACTION = 0.02  # of the labelled pixels, for a main class
STROKE_WIDTH = 3  # pixels
STROKE_LENGTH_FRACTION = 1 / 8  # of the image's shorter side


def get_main_classes(truth: Array) -> Array:
    """Return the classes that cover at least `MIN_CLASS_FRACTION` of the labelled pixels."""
    areas = np.bincount(truth.ravel())[1:]
    return np.flatnonzero(areas >= MIN_CLASS_FRACTION * areas.sum()) + 1


def simulate_markers(truth: Array, rng: np.random.Generator, stroke_count: int = 4) -> Array:
    """Draw `stroke_count` straight strokes inside each main class; return (H, W) int32 markers.

    A stroke starts at a random interior pixel: one at least as far from the class's boundary as
    the class's median pixel, or two stroke widths if that is less.
    """
    markers = np.zeros(truth.shape, np.int32)
    for class_id in get_main_classes(truth):
        region = truth == class_id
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
    is_error = (labels != truth) & np.isin(truth, get_main_classes(truth))
    components = label(truth * is_error, connectivity=1)
    if not components.any():
        return markers
    region = components == np.bincount(components.ravel())[1:].argmax() + 1
    start = np.unravel_index(_compute_boundary_distance(region).argmax(), region.shape)
    return np.where(_draw_stroke(region, np.array(start), rng), truth, markers)


def _compute_boundary_distance(region: Array) -> Array:
    return ndimage.distance_transform_cdt(np.pad(region, 1))[1:-1, 1:-1]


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
