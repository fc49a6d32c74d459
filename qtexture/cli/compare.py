"""`qtexture compare`: every method on one image, side by side, with scores and times."""

import argparse
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from .._core.arrays import Array
from .._core.validation import get_option_names
from ..io.metadata import SpatialMetadata
from ..io.raster import check_same_size
from ..io.reading import read_labels
from ..io.writing import get_output_format, write_array
from ..methods import METHODS
from ..metrics import score
from ..segmentation import segment, segment_by_model
from ..visualization import create_montage, overlay, render_rgb
from .inputs import find_inputs, is_directory
from .messages import format_error, print_message
from .outputs import prepare_outputs

_WARM_UP_SIDE = 256  # of a window at the centre


def run_command(args: argparse.Namespace) -> int:
    """Write the montage, and print a line for each method. Return 1 if any failed."""
    if is_directory(Path(args.image)):
        raise ValueError(f"{args.image} is a directory, but compare takes one image")
    method_options = _distribute_options(dict(args.option))
    (only_input,) = find_inputs([Path(args.image)], args)
    get_output_format(args.output, "overlay")
    truth_paths = [Path(args.truth)] if args.truth else []
    prepare_outputs([("overlay", Path(args.output))], only_input.paths + truth_paths)
    raster = only_input.open()
    image = raster.read()
    if image.is_blank():
        raise ValueError(f"{args.image}: every pixel is masked")
    valid_mask = np.ones(image.shape, bool) if image.valid_mask is None else image.valid_mask
    rgb = render_rgb(image)
    # For a method that cannot estimate it: the truth's count, or else the first method's.
    cells, captions, truth, default_class_count = [rgb], ["image"], None, None
    if args.truth:
        truth = read_labels(args.truth)
        check_same_size(args.truth, truth.shape, raster)
        default_class_count = len(np.unique(truth[valid_mask]))
        cells.append(overlay(rgb, (np.unique(truth, return_inverse=True)[1] + 1) * valid_mask))
        captions.append(f"truth\n{default_class_count} classes")

    failed_count = 0
    for name, method in METHODS.items():
        n_classes = args.classes or (None if method.estimates_class_count else default_class_count)
        try:
            options = method_options[name] | {"n_classes": n_classes, "random_state": args.seed}
            labels, seconds = _time_method(name, image, options)
        except (ValueError, TypeError) as error:
            print_message(f"error: {format_error(error, name)}")
            failed_count += 1
            continue
        default_class_count = default_class_count or int(labels.max())
        lines = [
            f"{labels.max()} classes{' (given)' if n_classes else ''}, {1000 * seconds:.0f} ms"
        ]
        if truth is not None:
            scores = score(labels, truth, valid_mask)
            lines.append(", ".join(f"{k.upper()} {scores[k]:.3f}" for k in ("co", "cs", "ari")))
        print(f"{name:<18} {', '.join(lines)}")
        cells.append(overlay(rgb, labels))
        captions.append("\n".join([name, *lines]))
    if failed_count < len(METHODS):
        write_array(args.output, "overlay", create_montage(cells, captions), SpatialMetadata())
    return int(failed_count > 0)


def _distribute_options(options: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Return, for each method, those of `options` that it has."""
    distributed = {}
    for name, method in METHODS.items():
        function = segment_by_model if method.supports_models else method.load_module().segment
        distributed[name] = {k: v for k, v in options.items() if k in get_option_names(function)}
    if unknown := set(options).difference(*distributed.values()):
        raise ValueError(f"--option {min(unknown)} is not an option of any method")
    return distributed


def _time_method(method: str, image: Any, options: dict[str, Any]) -> tuple[Array, float]:
    """Return the labels and the time in seconds, after a warm-up call that compiles the kernels."""
    rows, columns = (
        slice(max(0, side - _WARM_UP_SIDE) // 2, (side + _WARM_UP_SIDE) // 2)
        for side in image.shape
    )
    with suppress(ValueError):  # an option may suit only the whole image
        segment(image.crop((rows, columns)), method, **options)
    start = time.perf_counter()
    labels = np.asarray(segment(image, method, **options))
    return labels, time.perf_counter() - start
