"""The classes of a job: their numbers, names and colours, from markers, a model and the options."""

import argparse
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._core.legend import Legend
from .._core.palette import Color
from .._core.validation import ParameterError, resolve_class_names
from .inputs import Input, is_directory
from .messages import format_error, print_message

if TYPE_CHECKING:
    from ..io.markers import MarkerLayer

type PageMarkers = dict[int, Any]  # the sparse markers of each page that has some, in page order


def create_legend(
    args: argparse.Namespace,
    classes: Iterable[int] = (),
    names: dict[int, str] | None = None,
    colors: dict[int, Color] | None = None,
) -> Legend:
    """Return the legend of `classes`, with `--class-names` applied over `names` and `colors`."""
    classes, names, colors = tuple(map(int, classes)), dict(names or {}), dict(colors or {})
    is_sequence = not any(each.has_number or each.color for each in args.class_names)
    if args.class_names and is_sequence:
        names = _apply_name_sequence([each.name for each in args.class_names], classes, names)
    else:
        names |= {each.number: each.name for each in args.class_names}
        colors |= {each.number: each.color for each in args.class_names if each.color}
    return Legend(names, colors)


def _apply_name_sequence(
    sequence: list[str], classes: tuple[int, ...], names: dict[int, str]
) -> dict[int, str]:
    """Return the names of `classes`: `sequence`, unless it has only ordered their `names`."""
    numbers = {name.casefold(): number for number, name in names.items()}
    current_numbers = [numbers.get(name.casefold()) for name in sequence]
    # Each name is already at its position, or is new and replaces no other.
    changes_nothing = all(
        number == position or (number is None and position not in names)
        for position, number in enumerate(current_numbers, 1)
    )
    if changes_nothing and any(current_numbers):
        return names
    renamed = resolve_class_names(sequence, classes)
    for number, name in renamed.items():
        if (current := numbers.get(name.casefold(), number)) != number:
            raise ParameterError(
                "class_names",
                f"cannot change the number of {name!r}, which is class {current}; to rename class "
                f"{number}, write {number}={name}",
            )
    return renamed


def get_class_options(args: argparse.Namespace) -> dict[str, Any]:
    """Return the keyword arguments that `segment` and `fit` share."""
    n_classes = args.classes
    if not (n_classes or args.markers or any(each.has_number for each in args.class_names)):
        n_classes = len(args.class_names)
    options = {"n_classes": n_classes, "detail": args.detail, "scale": args.scale}
    given_options = {name: value for name, value in options.items() if value}
    return given_options | {"random_state": args.seed}


def load_markers(
    inputs: list[Input], args: argparse.Namespace
) -> tuple[dict[Input, PageMarkers], Legend]:
    """Read all marker files, with one numbering, and print the key.

    The inputs that fail are reported, and left out of the result.
    """
    if not args.markers:
        return {each: {} for each in inputs}, create_legend(args, range(1, (args.classes or 0) + 1))
    from ..io.markers import MarkerClass, number_markers

    layers = _read_marker_layers(inputs, args)
    keys = [(each, page) for each, by_page in layers.items() for page in sorted(by_page)]
    if not keys:
        raise ValueError(f"{args.markers} has no usable markers inside any of the images")
    declared = [MarkerClass(each.number, each.name, each.color) for each in args.class_names]
    numbered, classes = number_markers([layers[each][page] for each, page in keys], declared)
    markers: dict[Input, PageMarkers] = {each: {} for each in layers}
    for (each, page), layer in zip(keys, numbered, strict=True):
        markers[each][page] = layer

    by_number = {each.number or 0: each for each in classes}
    names = {number: each.name for number, each in by_number.items() if each.name}
    colors = {number: each.color for number, each in by_number.items() if each.color}
    legend = create_legend(args, by_number, names, colors)
    descriptions = []
    for number in sorted(names | colors):
        source = names.get(number) or f"#{bytes(colors[number]).hex()}"
        new_name = legend.names.get(number, source)
        descriptions.append(
            f"{source} is class {number}" + ("" if new_name == source else f" ({new_name})")
        )
    if descriptions:
        print_message(", ".join(descriptions))
    return markers, legend


def _read_marker_layers(
    inputs: list[Input], args: argparse.Namespace
) -> dict[Input, dict[int, MarkerLayer]]:
    """Return the markers by input and page. An input that fails is reported and left out."""
    from ..io.markers import MarkerFile

    is_shared = len(inputs) > 1 and not is_directory(Path(args.markers))
    shared_file = MarkerFile(args.markers, args.class_field) if is_shared else None
    layers: dict[Input, dict[int, MarkerLayer]] = {}
    for each in inputs:
        if each.markers is None:
            layers[each] = {}
            continue
        try:
            raster, file = each.open(), shared_file or MarkerFile(each.markers, args.class_field)
            if is_shared and not file.has_map_coordinates(raster):
                break  # to the error below, which ends the command
            layers[each] = file.read(raster, each.get_pages(raster), is_shared)
        except Exception as error:
            report_input_error(error, each, len(inputs), args)
    else:
        return layers
    raise ValueError(
        "for several images, --markers must be a directory of files named like them, or a layer "
        "in the map coordinates of georeferenced images"
    )


def report_input_error(
    error: Exception, failed: Input, input_count: int, args: argparse.Namespace
) -> None:
    """Print the error of one input of a batch; raise it if it is the only input."""
    if args.debug or input_count == 1:
        raise error
    print_message(f"error: {format_error(error, failed.image)}")
