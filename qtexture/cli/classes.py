"""The classes of a job: their numbers, names and colours, from markers, a model and the options."""

import argparse
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from .._core.palette import Color
from .._core.validation import resolve_class_names
from .inputs import Input
from .messages import format_error, print_message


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


def load_markers(inputs: list[Input], args: argparse.Namespace) -> tuple[dict[Input, Any], Legend]:
    """Read all marker files, with one numbering, and print the key.

    Returns the sparse markers, or None, of each input; those that failed are reported and omitted.
    """
    markers: dict[Input, Any] = dict.fromkeys(inputs)
    if not args.markers:
        return markers, create_legend(args, range(1, (args.classes or 0) + 1))
    from ..io.markers import MarkerClass, number_markers, read_markers

    layers = {}
    for each in inputs:
        try:
            if each.markers is not None:
                layers[each] = read_markers(each.markers, each.open())
        except Exception as error:
            report_input_error(error, each, len(inputs), args)
            del markers[each]
    if not layers:
        raise ValueError(f"no file in {args.markers} could be read")
    declared = [MarkerClass(*each) for each in _get_declared_classes(args)]
    numbered, classes = number_markers(list(layers.values()), declared)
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
    return markers | dict(zip(layers, numbered, strict=True)), legend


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
