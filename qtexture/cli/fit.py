"""`qtexture fit`: learn the classes of some images, and save them as a model."""

import argparse
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .._core.preprocessing import MIN_SIDE
from .._core.validation import check_min_size
from ..io.raster import ImageFileError
from ..model import Model, fit
from .classes import get_class_options, load_markers, report_input_error
from .inputs import Input, find_inputs, needs_tiles
from .messages import print_message, show_progress
from .outputs import prepare_outputs


def run_command(args: argparse.Namespace) -> int:
    """Fit and save the model. Return 1 if an image had to be skipped."""
    inputs = find_inputs([Path(name) for name in args.images], args)
    prepare_outputs([("model", Path(args.output))], [p for each in inputs for p in each.paths])
    model, usable = fit_model(inputs, args)
    model.save(args.output)
    print_message(f"learned {model.n_classes} classes from {len(usable)} of {len(inputs)} images")
    return int(len(usable) < len(inputs))


def fit_model(inputs: list[Input], args: argparse.Namespace) -> tuple[Model, list[Input]]:
    """Fit one model on the usable inputs, and return both. The others are reported."""
    markers, legend = load_markers(inputs, args)
    usable = _find_usable(list(markers), len(inputs), args)

    def open_images() -> Iterator[Any]:
        with show_progress(len(usable), "image", desc="learning") as advance:
            for each in usable:
                raster = each.open()
                yield raster if needs_tiles(raster, args) else raster.read()
                advance(1)

    model = fit(
        open_images(),
        markers=[markers[each] for each in usable] if args.markers else None,
        class_names=legend.names or None,
        class_colors=legend.colors or None,
        **get_class_options(args),
    )
    return model, usable


def _find_usable(inputs: list[Input], input_count: int, args: argparse.Namespace) -> list[Input]:
    """Read each input once beforehand, because `fit` cannot skip one that fails."""
    band_counts = {}
    with show_progress(len(inputs), "image", desc="checking") as advance:
        for each in inputs:
            try:
                raster = each.open()
                check_min_size(raster.shape, MIN_SIDE)
                if input_count > 1 and not needs_tiles(raster, args):
                    raster.read()
                band_counts[each] = 3 if raster.channel_count == 1 else raster.channel_count
            except Exception as error:
                report_input_error(error, each, input_count, args)
            advance(1)
    if not band_counts:
        raise ValueError("no image could be read")
    expected = Counter(band_counts.values()).most_common(1)[0][0]
    for each, count in band_counts.items():
        if count != expected:
            reason = f"{each.image} does not have the {expected} bands of the other images"
            report_input_error(ImageFileError(reason), each, input_count, args)
    return [each for each, count in band_counts.items() if count == expected]
