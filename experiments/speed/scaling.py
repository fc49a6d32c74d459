"""One qtexture call against another: extra steps, and inputs of ten times the size."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import qtexture as qt
from experiments.common.timing import time_call, time_interleaved
from experiments.datasets.micrographs import generate_grain_boundaries
from experiments.speed.cases import generate_marker_samples
from experiments.speed.measuring import Function
from experiments.speed.report import RELATIVE_GROUP
from qtexture._core.arrays import Array

MARKED_IMAGE_COUNTS = (1, 4, 20)
OBJECT_COUNTS = (100_000, 1_000_000)
OBJECT_PERIOD = 5  # pixels between the corners of neighbouring objects

type Row = dict[str, Any]


def measure_relative_times() -> Iterator[Row]:
    """Yield the rows of `RELATIVE_GROUP`."""
    for kind, sample in generate_marker_samples(512).items():
        yield _compare_calls(
            f"`fit` then `predict`, {kind} classes, 512²",
            partial(_fit_and_predict, sample.image, sample.markers),
            "`segment`",
            partial(qt.segment, sample.image, markers=sample.markers),
        )
    for count in MARKED_IMAGE_COUNTS:
        samples = [generate_grain_boundaries(256, seed) for seed in range(count)]
        images, markers = [each.image for each in samples], [each.markers for each in samples]
        yield _compare_calls(
            f"`cross_validate`, {count} × 256²",
            partial(qt.cross_validate, images, markers),
            "`fit`",
            partial(qt.fit, images, markers=markers),
        )
    qt.measure_objects(*generate_objects(100))  # imports and compiles
    small_seconds, large_seconds = (
        time_call(partial(qt.measure_objects, *generate_objects(count))) for count in OBJECT_COUNTS
    )
    small_name, large_name = (f"{count:,} objects" for count in OBJECT_COUNTS)
    yield _create_row(f"`measure_objects`, {large_name}", large_seconds, small_name, small_seconds)


def generate_objects(count: int) -> tuple[Array, Array]:
    """Return labels and a grey image of about `count` rectangles, with sides of 2 to 4 pixels."""
    rng, grid_side = np.random.default_rng(0), round(count**0.5)
    heights, widths = rng.integers(2, OBJECT_PERIOD, (2, grid_side, 1, grid_side, 1))
    offsets = np.arange(OBJECT_PERIOD)
    # The axes are grid row, pixel row, grid column and pixel column.
    is_object = (offsets[:, None, None] < heights) & (offsets < widths)
    labels = is_object.reshape(grid_side * OBJECT_PERIOD, -1).astype(np.uint8)
    return labels, rng.random(labels.shape, np.float32)


def _fit_and_predict(image: Array, markers: Array) -> Array:
    return qt.fit(image, markers=markers).predict(image)


def _compare_calls(task: str, function: Function, reference_name: str, reference: Function) -> Row:
    seconds = time_interleaved({task: function, reference_name: reference}, repeat_count=3)
    return _create_row(task, seconds[task], reference_name, seconds[reference_name])


def _create_row(task: str, seconds: float, reference_name: str, reference_seconds: float) -> Row:
    return {
        "group": RELATIVE_GROUP,
        "size": task,
        "ms": 1000 * seconds,
        "peer": reference_name,
        "peer_ms": 1000 * reference_seconds,
        "time_ratio": seconds / reference_seconds,
    }
