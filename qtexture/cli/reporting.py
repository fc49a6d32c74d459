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
from ..report import Section
from ..tiling.sampling import centre_window
from ..tiling.tiles import predict_source, predict_window
from ..validation import ACCURACY_CAVEAT, CrossValidation, cross_validate
from ..visualization import THUMBNAIL_SIDE, draw_markers, encode_thumbnail, overlay
from .inputs import is_large, load_unless_large
from .job import Job, JobResult
from .parser import MAX_REPORT_IMAGES
from .training import NO_ACCURACY_ADVICE, TrainingPages, get_fit_options, get_page_names

_LARGE_IMAGE_CROP_SIDE = 2048
_MAX_HISTOGRAM_COUNT = 24
_MIN_ACCURACY_GAIN = 0.01  # a smaller difference is noise


def save_report(sections: list[Section], args: argparse.Namespace) -> None:
    """Write `--report`, with the command line as its last section."""
    settings = report.format_paragraph(f"qtexture {args.command_line}")
    title = "Texture model" if args.command == "fit" else "Segmentation"
    report.write_report(args.report, title, [*sections, Section("Settings", settings)], args.force)


def create_training_sections(
    model: Model,
    validation: CrossValidation | None,
    training: TrainingPages,
    args: argparse.Namespace,
) -> list[Section]:
    """Return the left-out scores, if there are any, and the training images with their markers."""
    names, sections = get_page_names(training), []
    markers = training.get_markers() or [None] * len(names)
    captions = list(names)
    if validation is not None:
        summary = report.format_paragraph(f"The {validation.format_summary(names)}.")
        summary += report.format_paragraph(ACCURACY_CAVEAT)
        summary += report.format_paragraph(_compare_normalization(validation, training, args))
        sections = [
            Section("Accuracy on left-out markers", summary),
            *_create_score_sections(model, validation, names),
        ]
        for index, accuracy in validation.per_image[["image", "accuracy"]].itertuples(index=False):
            captions[index] += f": {accuracy:.1%} of left-out marker pixels are right"
    elif args.markers:
        advice = report.format_paragraph(f"There is {NO_ACCURACY_ADVICE}.")
        sections = [Section("Accuracy on left-out markers", advice)]

    pages = zip(training.open_pages(), markers, captions, strict=True)
    figures = [
        (report.format_image(_render_training_page(model, raster, layer, args)), caption)
        for raster, layer, caption in islice(pages, MAX_REPORT_IMAGES)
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
    text = f"The model ({'; '.join(properties)}) on {len(figures)} of its {len(names)} images."
    html = report.format_paragraph(text) + report.format_figures(figures)
    return [*sections, Section("Training images", html)]


def _compare_normalization(
    validation: CrossValidation, training: TrainingPages, args: argparse.Namespace
) -> str:
    if validation.unit != "image":
        return "Whether --normalize scores better can be measured only with two marked images."
    options: dict[str, Any] = get_fit_options(args) | {"normalize": not args.normalize}
    other = cross_validate(training.open_pages(), training.get_markers(), **options).accuracy
    gain = other - validation.accuracy
    if abs(gain) < _MIN_ACCURACY_GAIN:
        verdict = "about the same"
    else:
        verdict = "better" if gain > 0 else "worse"
    return (
        f"{'Without' if args.normalize else 'With'} --normalize the model would score {verdict}: "
        f"{other:.1%} against {validation.accuracy:.1%}."
    )


def _create_score_sections(
    model: Model, validation: CrossValidation, image_names: list[str]
) -> list[Section]:
    names = complete_class_names(model.class_names, model.classes_)
    named_confusion = validation.confusion.rename(index=names, columns=names)
    counts, confusion = named_confusion.to_numpy(), named_confusion.reset_index(drop=True)
    confusion.insert(0, "marked as", named_confusion.index, allow_duplicates=True)
    row_fractions = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    confusion_html = report.format_paragraph(
        "Left-out marker pixels, by the class that was marked (rows) and predicted (columns)."
    ) + report.format_table(confusion, np.pad(row_fractions, [(0, 0), (1, 0)]))
    per_image = validation.per_image.sort_values("accuracy")
    per_image["image"] = [image_names[index] for index in per_image["image"]]
    return [
        Section("Classes", report.format_table(validation.per_class)),
        Section("Confusion matrix", confusion_html),
        Section("Images, worst first", report.format_table(per_image)),
    ]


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
        maps, image = predict_window(source, predictor, window, ["labels"])
    else:
        maps, image = predict_source(source, predictor), source.read()
    step = math.ceil(max(image.shape) / THUMBNAIL_SIDE)
    labels = maps["labels"][::step, ::step]
    marker_map = np.zeros_like(labels)
    if markers is not None:
        visible = markers.tocsr()[window].tocoo()
        marker_map[visible.row // step, visible.col // step] = visible.data
    rendered = overlay(
        MaskedImage(image.values[::step, ::step], None),
        labels,
        class_names=complete_class_names(model.class_names, model.classes_),
        class_colors=model.class_colors,
    )
    return encode_thumbnail(draw_markers(rendered, marker_map, model.class_colors))


def create_result_sections(
    finished: Sequence[tuple[Job, JobResult]], table: pd.DataFrame, objects: pd.DataFrame | None
) -> list[Section]:
    """Return the size distributions of `objects`, the overlays, and the class `table`."""
    figures = [
        (report.format_image(result.thumbnail), str(job.input.image))
        for job, result in finished
        if result.thumbnail
    ]
    note = report.format_paragraph(f"{len(figures)} of {len(finished)} images.")
    shown_columns = [name for name in table if not name.startswith(("mean_", "area_m2"))]
    sections = [
        Section("Overlays", note + report.format_figures(figures)),
        Section("Areas", report.format_table(table[shown_columns])),
    ]
    if objects is None:
        return sections
    return [Section("Size distribution", _format_distributions(objects, finished[0][0])), *sections]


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
        low, median, high = map(report.format_value, diameters.quantile([0.1, 0.5, 0.9]))
        caption = (
            f"{name}{f' in {file}' if file else ''}: {len(diameters):,} objects, median "
            f"{median} {unit}, 10th to 90th percentile {low} to {high} {unit}"
        )
        axis_title = f"equivalent diameter ({unit})"
        figures.append((report.format_histogram(diameters.to_numpy(), color, axis_title), caption))
    return report.format_paragraph(note) + report.format_figures(figures)
