"""The sections of `--report`: a model's training and validation, and the results of a batch."""

import argparse
import math
from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from .. import report
from .._core.legend import complete_class_names
from .._core.palette import get_label_colors
from .._core.preprocessing import MaskedImage
from .._core.windows import get_full_window
from ..io.raster import Raster
from ..measure import find_ignored_classes
from ..model import Model
from ..report import format_figures, format_paragraph, format_section, format_table
from ..tiling.sampling import centre_window
from ..tiling.sources import crop_source
from ..tiling.tiles import predict_source
from ..validation import ACCURACY_CAVEAT, CrossValidation, validate_fit
from ..visualization import THUMBNAIL_SIDE, draw_markers, encode_thumbnail, overlay
from .inputs import is_large, load_unless_large
from .job import Job, JobResult
from .parser import MAX_REPORT_IMAGES
from .training import NO_ACCURACY_ADVICE, TrainingPage, fit_pages, open_pages

_LARGE_IMAGE_CROP_SIDE = 2048
_MAX_HISTOGRAM_COUNT = 24
_MIN_ACCURACY_GAIN = 0.01  # a smaller difference is noise


def save_report(html: str, args: argparse.Namespace) -> None:
    """Write `--report`, with the command line as its last section."""
    html += format_section("Settings", format_paragraph(f"qtexture {args.command_line}"))
    title = "Texture model" if args.command == "fit" else "Segmentation"
    report.write_report(args.report, title, html, args.force)


def format_training_sections(
    model: Model,
    validation: CrossValidation | None,
    pages: list[TrainingPage],
    args: argparse.Namespace,
) -> str:
    """Return the left-out scores, if there are any, and the training images with their markers."""
    html, captions = "", [page.name for page in pages]
    if validation is not None:
        html = _format_validation(model, validation, pages, args)
        for index, accuracy in validation.per_image[["image", "accuracy"]].itertuples(index=False):
            captions[index] += f": {accuracy:.1%} of left-out marker pixels are right"
    elif args.markers:
        advice = format_paragraph(f"There is {NO_ACCURACY_ADVICE}.")
        html = format_section("Accuracy on left-out markers", advice)

    rasters = open_pages(pages[:MAX_REPORT_IMAGES])
    figures = [
        (report.format_image(_render_training_page(model, raster, page.markers, args)), caption)
        for raster, page, caption in zip(rasters, pages, captions, strict=False)
    ]
    properties = [
        f"{model.n_classes} classes",
        "normalized" if model.normalize else "not normalized",
    ]
    if model.pixel_size:
        sides = " x ".join(f"{side * 1e6:.4g}" for side in np.atleast_1d(model.pixel_size))
        properties.append(f"pixels of {sides} µm")
    if model.channel_names:
        properties.append(f"channels {', '.join(model.channel_names)}")
    text = f"The model ({'; '.join(properties)}) on {len(figures)} of its {len(pages)} images."
    return html + format_section("Training images", format_paragraph(text), format_figures(figures))


def _format_validation(
    model: Model, validation: CrossValidation, pages: list[TrainingPage], args: argparse.Namespace
) -> str:
    page_names = [page.name for page in pages]
    texts = [
        f"The {validation.format_summary(page_names)}.",
        ACCURACY_CAVEAT,
        _compare_normalization(validation, pages, args),
    ]
    names = complete_class_names(model.class_names, model.classes_)
    confusion = validation.confusion.rename(index=names, columns=names).rename_axis(columns=None)
    confusion = confusion.reset_index(names="marked as", allow_duplicates=True)
    caption = "Left-out marker pixels, by the class that was marked (rows) and predicted (columns)."
    per_image = validation.per_image.sort_values("accuracy")
    per_image["image"] = [page_names[index] for index in per_image["image"]]
    return (
        format_section("Accuracy on left-out markers", *map(format_paragraph, texts))
        + format_section("Classes", format_table(validation.per_class))
        + format_section("Confusion matrix", format_paragraph(caption), format_table(confusion))
        + format_section("Images, worst first", format_table(per_image))
    )


def _compare_normalization(
    validation: CrossValidation, pages: list[TrainingPage], args: argparse.Namespace
) -> str:
    other = None
    if validation.unit == "image":
        other = validate_fit(fit_pages(pages, args, normalize=not args.normalize))
    if other is None:
        return "Whether --normalize scores better can be measured only with two marked images."
    gain = other.accuracy - validation.accuracy
    if abs(gain) < _MIN_ACCURACY_GAIN:
        verdict = "about the same"
    else:
        verdict = "better" if gain > 0 else "worse"
    return (
        f"{'Without' if args.normalize else 'With'} --normalize the model would score {verdict}: "
        f"{other.accuracy:.1%} against {validation.accuracy:.1%}."
    )


def _render_training_page(
    model: Model, raster: Raster, markers: Any, args: argparse.Namespace
) -> bytes:
    """Return the overlay with the markers. Of a large image, a part around a marker is shown."""
    source, window = load_unless_large(raster, args), get_full_window(raster.shape)
    predictor = model.create_predictor(source)
    if is_large(raster, args):
        centre = raster.shape[0] / 2, raster.shape[1] / 2
        if markers is not None:
            centre = markers.row[markers.nnz // 2], markers.col[markers.nnz // 2]
        window = centre_window(centre, _LARGE_IMAGE_CROP_SIDE, raster.shape)
        source = crop_source(source, window)
    step = math.ceil(max(source.shape) / THUMBNAIL_SIDE)
    labels = predict_source(source, predictor)["labels"][::step, ::step]
    marker_map = np.zeros_like(labels)
    if markers is not None:
        visible = markers.tocsr()[window].tocoo()
        marker_map[visible.row // step, visible.col // step] = visible.data
    rendered = overlay(
        MaskedImage(source.read().values[::step, ::step], None),
        labels,
        class_names=complete_class_names(model.class_names, model.classes_),
        class_colors=model.class_colors,
    )
    return encode_thumbnail(draw_markers(rendered, marker_map, model.class_colors))


def format_result_sections(
    finished: Sequence[tuple[Job, JobResult]], table: pd.DataFrame, objects: pd.DataFrame | None
) -> str:
    """Return the size distributions of `objects`, the overlays, and the class `table`."""
    figures = [
        (report.format_image(result.thumbnail), str(job.input.image))
        for job, result in finished
        if result.thumbnail
    ]
    html = ""
    if objects is not None:
        html = format_section("Size distribution", _format_distributions(objects, finished[0][0]))
    note = format_paragraph(f"{len(figures)} of {len(finished)} images.")
    html += format_section("Overlays", note, format_figures(figures))
    shown_columns = [name for name in table if not name.startswith(("mean_", "area_m2"))]
    return html + format_section("Areas", format_table(table[shown_columns]))


def _format_distributions(objects: pd.DataFrame, job: Job) -> str:
    """Return a histogram for each class: over all images, unless each has its own classes."""
    ignored = find_ignored_classes(job.args.ignore_class, job.legend.names)
    objects = objects[~objects["label"].isin(ignored)]
    inner = objects[~objects["touches_border"]]
    note = (
        f"The equivalent diameters of {len(inner):,} of {len(objects):,} objects. The others touch "
        "a border, so their size is unknown."
    )
    if "length_unit" in inner:
        diameters = inner["physical_diameter"].fillna(inner["equivalent_diameter"])
        inner = inner.assign(diameter=diameters, unit=inner["length_unit"].fillna("pixels"))
    else:
        inner = inner.assign(diameter=inner["equivalent_diameter"], unit="pixels")
    if job.model is not None or job.args.markers:
        inner = inner.assign(file="")

    figures = []
    groups = inner.groupby(["file", "label", "name", "unit"])["diameter"]
    for (file, label, name, unit), diameters in islice(groups, _MAX_HISTOGRAM_COUNT):
        color = get_label_colors(np.array([label]), job.legend.colors)[0].tolist()
        low, median, high = map(report.format_number, diameters.quantile([0.1, 0.5, 0.9]))
        caption = (
            f"{name}{f' in {file}' if file else ''}: {len(diameters):,} objects, median "
            f"{median} {unit}, 10th to 90th percentile {low} to {high} {unit}"
        )
        axis_title = f"equivalent diameter ({unit})"
        figures.append((report.format_histogram(diameters.to_numpy(), color, axis_title), caption))
    return format_paragraph(note) + format_figures(figures)
