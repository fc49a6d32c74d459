"""Write the results of every page of an image, with one page in memory at a time.

An existing file is replaced, because the file dialog has asked the user.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import pandas as pd

from .._core.arrays import Array
from .._core.windows import get_full_window
from ..io.raster import check_decoded_size
from ..io.writing import open_map_writer, write_table
from ..measure import add_page_columns, summarize
from .classifier import Result
from .stacks import Plane


def export_model(path: str, result: Result) -> None:
    """Write the model, with the names and colours of its classes."""
    if result.classifier is None:
        raise ValueError("the method of these labels has no model")
    model, legend = result.classifier.model, result.legend
    names = {number: legend.names[number] for number in model.classes_.tolist()}
    colors = {number: legend.colors[number] for number in names}
    replace(model, class_names=names, class_colors=colors).save(path, force=True)


def export_table(
    path: str, result: Result, measure: Callable[..., pd.DataFrame] = summarize, **options: object
) -> None:
    """Write the rows of `measure`, `summarize` or `measure_objects`, for each page."""
    metadata, names, tables = result.plane.stack.metadata, dict(result.legend.names), []
    for plane, labels in _iterate_labels(result):
        image = plane.open_source().read()
        table = measure(labels, image, class_names=names, like=metadata, **options)
        tables.append(add_page_columns(table, metadata, plane.page))
    write_table(path, pd.concat(tables), force=True)


def export_polygons(path: str, result: Result, min_area: int) -> None:
    """Write a polygon for each connected component."""
    from ..io.polygons import open_polygon_writer, trace_regions  # GDAL is slow to import

    stack, names, colors = result.plane.stack, result.legend.names, result.legend.colors
    window = get_full_window(stack.shape)
    with open_polygon_writer(
        path, stack.shape, stack.metadata, names, colors, force=True, min_area=min_area
    ) as writer:
        for plane, labels in _iterate_labels(result):
            if stack.stack_shape:
                writer.set_page(plane.page, stack.metadata.get_plane(plane.page))
            writer.add(window, trace_regions(labels, window))


def export_labels(path: str, result: Result) -> None:
    """Write the labels with the image's axes and calibration."""
    stack, dtype = result.plane.stack, result.maps["labels"].dtype
    shape, colors = stack.stack_shape + stack.shape, dict(result.legend.colors)
    with open_map_writer(path, "labels", shape, dtype, stack.metadata, colors, force=True) as spool:
        for _, labels in _iterate_labels(result):
            spool.add_plane(labels)


def _iterate_labels(result: Result) -> Iterator[tuple[Plane, Array]]:
    stack = result.plane.stack
    check_decoded_size(f"{stack.name} (use the command line)", (*stack.shape, 1))
    for plane in stack.planes:
        yield plane, result.compute_map("labels", get_full_window(stack.shape), plane.page)
