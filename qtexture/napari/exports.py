"""Write the results of every page of an image, with one page in memory at a time.

An existing file is replaced, because the file dialog has asked the user.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import pandas as pd

from .._core.arrays import Array
from .._core.windows import get_full_window
from ..io.raster import check_decoded_size
from ..io.writing import open_map_writer, write_table
from ..measure import add_physical_columns, summarize
from ..objects import measure_objects
from .controller import Result
from .stacks import Plane


def export_model(path: str, result: Result) -> None:
    """Write the model, with the names and colours of its classes."""
    if result.classifier is None:
        raise ValueError("the method of these labels has no model")
    model, legend = result.classifier.get_model(), result.legend
    classes = model.classes_.tolist()
    replace(
        model,
        class_names={number: legend.names[number] for number in classes},
        class_colors={number: legend.colors[number] for number in classes},
    ).save(path, force=True)


def export_areas(path: str, result: Result) -> None:
    """Write a CSV row for each page and class."""
    _export_table(path, result, summarize)


def export_objects(path: str, result: Result, min_area: int, split: bool) -> None:
    """Write a CSV row for each connected component."""
    _export_table(path, result, partial(measure_objects, min_area=min_area, split=split))


def export_polygons(path: str, result: Result, min_area: int) -> None:
    """Write a polygon for each connected component."""
    from ..io.polygons import open_polygon_writer, trace_regions  # GDAL is slow to import

    stack, legend = result.plane.stack, result.legend
    window = get_full_window(stack.shape)
    with open_polygon_writer(
        path,
        stack.shape,
        stack.metadata,
        legend.names,
        legend.colors,
        force=True,
        min_area=min_area,
    ) as writer:
        for plane, labels in _iterate_labels(result):
            if stack.stack_shape:
                writer.set_page(plane.page, stack.metadata.get_plane(plane.page))
            writer.add(window, trace_regions(labels, window))


def export_labels(path: str, result: Result) -> None:
    """Write the labels with the image's axes and calibration."""
    stack, dtype = result.plane.stack, result.maps["labels"].dtype
    shape, colors = stack.stack_shape + stack.shape, dict(result.legend.colors)
    with open_map_writer(
        path, "labels", shape, dtype, stack.metadata, colors, force=True
    ) as writer:
        for _, labels in _iterate_labels(result):
            writer.add_plane(labels)


def _export_table(path: str, result: Result, measure: Callable[..., pd.DataFrame]) -> None:
    stack, names, tables = result.plane.stack, dict(result.legend.names), []
    for plane, labels in _iterate_labels(result):
        table = measure(labels, plane.open_source().read(), class_names=names, like=stack.metadata)
        if stack.stack_shape:
            table.insert(0, "page", plane.page)
        tables.append(add_physical_columns(table, stack.metadata))
    write_table(path, pd.concat(tables), force=True)


def _iterate_labels(result: Result) -> Iterator[tuple[Plane, Array]]:
    stack = result.plane.stack
    check_decoded_size(f"{stack.name} (use the command line)", (*stack.shape, 1))
    for plane in stack.planes:
        yield plane, result.compute_maps(plane.page, get_full_window(stack.shape))["labels"]
