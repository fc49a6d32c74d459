"""`qtexture compare`: every method, or one model, on one image, with scores and times."""

import argparse
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from .._core.arrays import Array
from .._core.legend import complete_class_names
from .._core.preprocessing import MaskedImage
from .._core.validation import get_option_names
from ..io.masks import open_companion, select_companion_page
from ..io.metadata import SpatialMetadata
from ..io.raster import Raster
from ..io.reading import decode_labels
from ..io.writing import get_output_format, write_array
from ..methods import METHODS
from ..metrics import score
from ..model import Model, load
from ..segmentation import load_method_function, segment
from ..tiling.sampling import centre_window
from ..tiling.sources import ImageSource
from ..visualization import create_montage, overlay, render_rgb
from .inputs import find_inputs, is_directory, load_unless_large
from .messages import format_error, print_message
from .outputs import prepare_outputs

_WARM_UP_SIDE = 256  # of a window at the centre

type _Overlays = dict[str, Array]  # by caption


def run_command(args: argparse.Namespace) -> int:
    """Print a line for each method or for the model, and write the montage. Return 1 on failure."""
    if is_directory(Path(args.image)):
        raise ValueError(f"{args.image} is a directory, but compare takes one image")
    method_options = _distribute_options(dict(args.option))
    (only_input,) = find_inputs([Path(args.image)], args)
    if args.output:
        get_output_format(args.output, "overlay")
    prepare_outputs([("overlay", args.output)], [only_input], args)
    raster = only_input.open()
    if len(only_input.get_pages(raster)) > 1:
        raise ValueError(f"{args.image} is a stack of {raster.page_count} pages: choose a --page")
    source = load_unless_large(raster, args)
    image = source.read()
    if image.is_blank():
        raise ValueError(f"{args.image}: every pixel is masked")
    truth_raster = None
    if args.truth:
        truth_stack = open_companion(args.truth, raster)
        truth_raster = select_companion_page(truth_stack, raster) or truth_stack

    if args.model:
        overlays = _check_model(source, image, truth_raster, args)
    else:
        overlays = _compare_methods(image, truth_raster, method_options, args)
    result_count = len(overlays) - 1 if args.truth else len(overlays)
    if args.output and result_count > 0:
        montage = create_montage({"image": render_rgb(image)} | overlays)
        write_array(args.output, "overlay", montage, SpatialMetadata(), force=args.force)
    return 0 if args.model or result_count == len(METHODS) else 1


def _check_model(
    source: ImageSource, image: MaskedImage, truth_raster: Raster | None, args: argparse.Namespace
) -> _Overlays:
    """Print the scores of `--model`, whose class numbers must be those of the truth."""
    model = load(args.model)
    labels = model.predict(source)
    names = complete_class_names(model.class_names, model.classes_)
    render = partial(overlay, image, class_names=names, class_colors=model.class_colors)
    if truth_raster is None:
        return {"model": render(labels)}
    truth = np.where(labels > 0, _number_truth(truth_raster, model), 0)
    is_scored = truth > 0
    scores = score(labels, truth, is_scored, match=False)
    line = f"accuracy {scores['accuracy']:.3f}, mean IoU {scores['mean_iou']:.3f}"
    print(line)
    for label, name in names.items():
        is_true, is_predicted = truth == label, (labels == label) & is_scored
        if union := np.count_nonzero(is_true | is_predicted):
            print(f"IoU {np.count_nonzero(is_true & is_predicted) / union:.3f}  {name}")
    if (unscored_fraction := 1 - is_scored[labels > 0].mean()) > 0:
        print_message(f"{unscored_fraction:.1%} of {args.truth} is 0, and is not scored")
    return {"truth": render(truth), f"model\n{line}": render(labels)}


def _number_truth(raster: Raster, model: Model) -> Array:
    """Return the truth in the model's class numbers: by its colours if they are the model's."""
    truth, colors = decode_labels(raster), raster.decode().values
    if colors.shape[2] == 3 and model.class_colors:
        by_color = np.zeros_like(truth)
        for label, color in model.class_colors.items():
            by_color[(colors == color).all(axis=2)] = label
        if by_color.any() and not colors[by_color == 0].any():  # black is unlabelled
            return by_color
    values = np.setdiff1d(truth, [0])
    if not len(values) or not np.isin(values, model.classes_).all():
        raise ValueError(
            f"{raster.name} must hold the model's class numbers {model.classes_.tolist()} or its "
            f"colours, but has the values {values[:10].tolist()}"
        )
    return truth


def _compare_methods(
    image: MaskedImage,
    truth_raster: Raster | None,
    method_options: dict[str, dict[str, Any]],
    args: argparse.Namespace,
) -> _Overlays:
    """Print each method's time and scores, or its error."""
    valid_mask = np.ones(image.shape, bool) if image.valid_mask is None else image.valid_mask
    rgb, overlays = render_rgb(image), {}
    truth = None if truth_raster is None else decode_labels(truth_raster)
    # For a method that cannot estimate it: the truth's count, or else the first method's.
    default_class_count = None
    if truth is not None:
        default_class_count = len(np.unique(truth[valid_mask]))
        ranks = np.unique(truth, return_inverse=True)[1] + 1
        overlays[f"truth\n{default_class_count} classes"] = overlay(rgb, ranks * valid_mask)

    for name, method in METHODS.items():
        n_classes = args.classes or (None if method.estimates_class_count else default_class_count)
        try:
            options = method_options[name] | {"n_classes": n_classes, "random_state": args.seed}
            labels, seconds = _time_method(name, image, options)
        except (ValueError, TypeError) as error:
            print_message(f"error: {format_error(error, name)}")
            continue
        default_class_count = default_class_count or int(labels.max())
        origin = " (given)" if n_classes else ""
        lines = [f"{labels.max()} classes{origin}, {1000 * seconds:.0f} ms"]
        if truth is not None:
            scores = score(labels, truth, valid_mask)
            lines.append(", ".join(f"{k.upper()} {scores[k]:.3f}" for k in ("co", "cs", "ari")))
        print(f"{name:<18} {', '.join(lines)}")
        overlays["\n".join([name, *lines])] = overlay(rgb, labels)
    return overlays


def _distribute_options(options: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Return, for each method, those of `options` that it has."""
    distributed = {}
    for method in METHODS:
        known = get_option_names(load_method_function(method))
        distributed[method] = {name: value for name, value in options.items() if name in known}
    if unknown := set(options).difference(*distributed.values()):
        raise ValueError(f"--option {min(unknown)} is not an option of any method")
    return distributed


def _time_method(method: str, image: Any, options: dict[str, Any]) -> tuple[Array, float]:
    """Return the labels and the time in seconds, after a warm-up call that compiles the kernels."""
    centre = image.shape[0] / 2, image.shape[1] / 2
    with suppress(ValueError):  # an option may suit only the whole image
        segment(image.crop(centre_window(centre, _WARM_UP_SIDE, image.shape)), method, **options)
    start = time.perf_counter()
    labels = np.asarray(segment(image, method, **options))
    return labels, time.perf_counter() - start
