"""The classes of a job: their numbers, names and colours, from markers, a model and the options."""

import argparse
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

from .._core.palette import Color
from .._core.validation import resolve_class_names
from ..io.raster import ImageFileError
from .inputs import Input, is_directory
from .messages import format_error, print_message

type PageMarkers = dict[int, Any]  # the sparse markers of each page that has some, in page order


class _UnpairedMarkersError(Exception):
    """One file of pixel coordinates was given for several images, which ends the command."""


@dataclass(frozen=True)
class Legend:
    """The classes that all images of a job share. It is empty if each image has its own."""

    classes: tuple[int, ...] = ()
    names: dict[int, str] = field(default_factory=dict)
    colors: dict[int, Color] = field(default_factory=dict)


def create_legend(
    args: argparse.Namespace,
    classes: Iterable[int] = (),
    names: dict[int, str] | None = None,
    colors: dict[int, Color] | None = None,
) -> Legend:
    """Return the legend of `classes`, with `--class-names` applied over `names` and `colors`."""
    classes, names, colors = tuple(map(int, classes)), dict(names or {}), dict(colors or {})
    declared_names = {name.casefold() for _, name, _ in args.class_names}
    is_sequence = not any(number or color for number, _, color in args.class_names)
    if args.class_names and is_sequence:
        if declared_names.isdisjoint(map(str.casefold, names.values())):
            names = resolve_class_names([name for _, name, _ in args.class_names], classes)
        # Otherwise the names have set the order of classes that were already named.
    else:
        for number, name, color in _get_declared_classes(args):
            names[number] = name
            colors |= {number: color} if color else {}
    return Legend(classes, names, colors)


def get_class_options(args: argparse.Namespace) -> dict[str, Any]:
    """Return the keyword arguments that `segment` and `fit` share."""
    n_classes = args.classes
    if not (n_classes or args.markers or any(number for number, _, _ in args.class_names)):
        n_classes = len(args.class_names)
    options = {"n_classes": n_classes, "detail": args.detail, "scale": args.scale}
    return {name: value for name, value in options.items() if value} | {"random_state": args.seed}


def load_markers(
    inputs: list[Input], args: argparse.Namespace
) -> tuple[dict[Input, PageMarkers], Legend]:
    """Read all marker files, with one numbering, and print the key.

    The inputs that fail are reported, and left out of the result.
    """
    markers: dict[Input, PageMarkers] = {each: {} for each in inputs}
    if not args.markers:
        return markers, create_legend(args, range(1, (args.classes or 0) + 1))
    from ..io.markers import MarkerClass, MarkerFile, MarkerLayer, number_markers

    open_markers = lru_cache(maxsize=1)(MarkerFile)  # one layer may serve many images
    is_shared = len(inputs) > 1 and not is_directory(Path(args.markers))
    if is_shared:
        open_markers(Path(args.markers), args.class_field)  # a bad file fails once
    layers: dict[tuple[Input, int], MarkerLayer] = {}
    for each in inputs:
        if each.markers is None:
            continue
        try:
            raster, file = each.open(), open_markers(each.markers, args.class_field)
            if is_shared and not file.has_map_coordinates(raster):
                raise _UnpairedMarkersError
            by_page = file.read(raster, each.get_pages(raster), is_shared)
            if not (by_page or is_shared):
                raise ImageFileError(f"{each.markers} has no markers inside {each.image}")
            layers |= {(each, page): by_page[page] for page in sorted(by_page)}
        except _UnpairedMarkersError:
            raise ValueError(
                "for several images, --markers must be a directory of files named like them, or "
                "a layer in the map coordinates of georeferenced images"
            ) from None
        except Exception as error:
            report_input_error(error, each, len(inputs), args)
            del markers[each]
    if not layers:
        raise ValueError(f"{args.markers} has no usable markers inside any of the images")
    declared = [MarkerClass(*each) for each in _get_declared_classes(args)]
    numbered, classes = number_markers(list(layers.values()), declared)
    for (each, page), layer in zip(layers, numbered, strict=True):
        markers[each][page] = layer
    by_number = {each.number or 0: each for each in classes}
    legend = create_legend(
        args,
        by_number,
        {number: each.name for number, each in by_number.items() if each.name},
        {number: each.color for number, each in by_number.items() if each.color},
    )
    key = [
        f"{each.name or '#' + bytes(each.color or ()).hex()} is class {number}"
        + (f" ({legend.names[number]})" if number in legend.names and not each.name else "")
        for number, each in by_number.items()
        if each.name or each.color
    ]
    if key:
        print_message(", ".join(key))
    return markers, legend


def report_input_error(
    error: Exception, failed: Input, input_count: int, args: argparse.Namespace
) -> None:
    """Print the error of one input of a batch; raise it if it is the only input."""
    if args.debug or input_count == 1:
        raise error
    print_message(f"error: {format_error(error, failed.image)}")


def _get_declared_classes(args: argparse.Namespace) -> list[tuple[int, str, Color | None]]:
    return [
        (number or position, name, color)
        for position, (number, name, color) in enumerate(args.class_names, 1)
    ]
