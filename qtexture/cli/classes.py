"""The classes of a job: their numbers, names and colours, from markers, a model and the options."""

import argparse
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from .._core.legend import Legend
from .._core.validation import ParameterError, resolve_class_names
from .inputs import Input, is_directory, skip_on_error
from .messages import print_message


def apply_class_names(args: argparse.Namespace, classes: Iterable[int], legend: Legend) -> Legend:
    """Return the `legend` of `classes`, with `--class-names` applied over it."""
    declared = args.class_names
    if declared and not any(each.has_number or each.color for each in declared):
        sequence = [each.name for each in declared]
        return Legend(_apply_name_sequence(sequence, list(classes), legend.names), legend.colors)
    return Legend(
        legend.names | {each.number: each.name for each in declared},
        legend.colors | {each.number: each.color for each in declared if each.color},
    )


def _apply_name_sequence(
    sequence: list[str], classes: list[int], names: dict[int, str]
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


def get_method_options(args: argparse.Namespace) -> dict[str, Any]:
    """Return the keyword arguments of `segment` or `fit` that the command's options set."""
    n_classes = args.classes
    if not (n_classes or args.markers or any(each.has_number for each in args.class_names)):
        n_classes = len(args.class_names)
    options = {name: getattr(args, name) for name in ("detail", "scale", "normalize")}
    options["n_classes"] = n_classes
    given_options = {name: value for name, value in options.items() if value}
    return given_options | {"random_state": args.seed}


def load_markers(inputs: list[Input], args: argparse.Namespace) -> tuple[list[Input], Legend]:
    """Return the inputs with their `markers`, in one numbering, and print the key to that.

    The inputs that fail are reported, and left out of the result.
    """
    if not args.markers:
        return inputs, apply_class_names(args, range(1, (args.classes or 0) + 1), Legend())
    from ..io.markers import MarkerClass, number_markers

    inputs = _read_marker_layers(inputs, args)
    keys = [(each, page) for each in inputs for page in each.markers]
    if not keys:
        raise ValueError(f"{args.markers} has no usable markers inside any of the images")
    declared = [MarkerClass(each.number, each.name, each.color) for each in args.class_names]
    numbered, classes = number_markers([each.markers[page] for each, page in keys], declared)
    for (each, page), markers in zip(keys, numbered, strict=True):
        each.markers[page] = markers

    by_number = {each.number or 0: each for each in classes}
    names = {number: each.name for number, each in by_number.items() if each.name}
    colors = {number: each.color for number, each in by_number.items() if each.color}
    legend = apply_class_names(args, by_number, Legend(names, colors))
    descriptions = []
    for number in sorted(names | colors):
        source = names.get(number) or f"#{bytes(colors[number]).hex()}"
        new_name = legend.names.get(number, source)
        suffix = "" if new_name == source else f" ({new_name})"
        descriptions.append(f"{source} is class {number}{suffix}")
    if descriptions:
        print_message(", ".join(descriptions))
    return inputs, legend


def _read_marker_layers(inputs: list[Input], args: argparse.Namespace) -> list[Input]:
    """Return the inputs that do not fail, with each marked page's `MarkerLayer` as `markers`."""
    from ..io.markers import MarkerFile

    is_shared = len(inputs) > 1 and not is_directory(Path(args.markers))
    shared_file = MarkerFile(args.markers, args.class_field) if is_shared else None
    results, can_share = [], True
    for each in inputs:
        with skip_on_error(each, len(inputs), args):
            layers = {}
            if each.marker_path is not None:
                raster = each.open()
                file = shared_file or MarkerFile(each.marker_path, args.class_field)
                can_share = not is_shared or file.has_map_coordinates(raster)
                if can_share:
                    layers = file.read(raster, each.get_pages(raster), is_shared)
            results.append(replace(each, markers=dict(sorted(layers.items()))))
        if not can_share:
            raise ValueError(
                "for several images, --markers must be a directory of files named like them, or a "
                "layer in the map coordinates of georeferenced images"
            )
    return results
