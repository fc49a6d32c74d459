"""Label the pages of one job, tile by tile. A small image is a page of one tile."""

import math
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing
from typing import Any, NamedTuple

import numpy as np

from .._core.arrays import Array
from .._core.preprocessing import MaskedImage
from .._core.windows import Window, get_full_window
from ..io.raster import ImageFileError, Raster, check_decoded_size
from ..methods import METHODS
from ..model import create_model
from ..segmentation import fit_predictor, segment
from ..stages.labels import label_components
from ..tiling.sources import ImageSource
from ..tiling.tiles import TaskMapper, map_in_order, plan_tiles, predict_source, predict_tiles
from .classes import get_method_options
from .inputs import is_large, load_unless_large
from .job import Job, JobResult
from .messages import print_message, show_progress
from .results import ResultWriter, TileResult
from .training import fit_pages, list_training_pages

_MAX_THREAD_PAGE_AREA = 4_000_000  # each thread takes a page of up to this many pixels


class _Page(NamedTuple):
    """A page, and the arguments of `predict_tiles` for it."""

    raster: Raster
    source: ImageSource  # `raster` itself, or its pixels in memory
    predictor: Any
    outputs: Sequence[str]
    windows: list[Window]


class _ComputedMaps(NamedTuple):
    """A predictor for the whole of one image, whose maps are already in memory."""

    maps: dict[str, Array]
    classes_: Array
    notes: Sequence[str] = ()
    halo: int = 0
    alignment: int = 1

    def __call__(self, tile: MaskedImage, outputs: Sequence[str]) -> dict[str, Array]:
        return self.maps


def process_job(job: Job, raster: Raster, map_tasks: TaskMapper) -> JobResult:
    """Label `raster`, or all its pages, and write the results. `map_tasks` runs tiles or pages."""
    page_numbers, is_tiled = job.input.get_pages(raster), is_large(raster, job.args)
    is_stack = len(page_numbers) > 1
    _check_supported(job, raster, is_stack)
    if is_tiled:
        print_message(f"{raster.name}: {raster.shape[1]} x {raster.shape[0]} pixels, in tiles")
    if is_stack and job.model is None:  # one model for all pages
        model = create_model(fit_pages(list_training_pages(job.input, raster), job.args))
        classes = [] if job.args.connected else job.classes + model.classes_.tolist()
        job = job._replace(model=model, classes=classes)
    first_page = _prepare_page(job, raster)
    is_small = not is_tiled and math.prod(raster.shape) <= _MAX_THREAD_PAGE_AREA

    with ExitStack() as stack:
        writer = ResultWriter(stack, job, raster, first_page.predictor.classes_)
        writer.result.notes += first_page.predictor.notes

        def label_page(page_raster: Raster) -> tuple[_Page, Iterable[TileResult]]:
            if page_raster.shape != raster.shape:
                raise ImageFileError(f"{raster.name} has pages of several sizes: choose a --page")
            page = first_page if page_raster is raster else _prepare_page(job, page_raster)
            arguments = page.source, page.predictor, page.outputs, page.windows
            encoder = writer.create_encoder(page_raster)
            if is_stack and is_small:  # this call is itself a task
                return page, list(predict_tiles(*arguments, encoder, map_in_order))
            tiles = stack.enter_context(closing(predict_tiles(*arguments, encoder, map_tasks)))
            return page, show_progress(tiles, len(page.windows), "tiles") if is_tiled else tiles

        # Selected in order on this thread, because an animation can only be decoded forwards.
        page_rasters = map(raster.select_page, page_numbers)
        pages: Iterable[tuple[_Page, Iterable[TileResult]]]
        if is_stack and is_small:
            pages = stack.enter_context(closing(map_tasks(label_page, page_rasters)))
        else:
            pages = map(label_page, page_rasters)
        for index, (page, tiles) in enumerate(show_progress(pages, len(page_numbers), "pages")):
            writer.add_page(index, page.raster, page.source, tiles)
    return writer.result


def _prepare_page(job: Job, raster: Raster) -> _Page:
    args, source = job.args, load_unless_large(raster, job.args)
    options, whole = get_method_options(args), [get_full_window(raster.shape)]
    outputs = [kind for kind in ("labels", "probabilities", "anomaly") if kind in job.outputs]
    if not METHODS[args.method].supports_models:
        options |= dict(args.option)
        labels = segment(source.read(), args.method, connected=args.connected, **options)
        computed = _ComputedMaps({"labels": labels}, np.array([labels.max()]))
        return _Page(raster, source, computed, outputs, whole)

    if job.model is None:
        predictor = fit_predictor(source, job.input.markers.get(raster.page), outputs, **options)
    else:
        predictor = job.model.create_predictor(source)
        if predictor.can_score_anomaly and "anomaly" not in outputs:
            outputs.append("anomaly")  # for the unfamiliar fraction
    if not args.connected:
        windows = plan_tiles(source, predictor, outputs, args.tile_size)
        return _Page(raster, source, predictor, outputs, windows)
    maps = predict_source(source, predictor, outputs)
    maps["labels"] = label_components(maps["labels"])
    # All pages have one data type, and a later page may have more components.
    max_label = 2**31 - 1 if len(job.input.get_pages(raster)) > 1 else maps["labels"].max()
    computed = _ComputedMaps(maps, np.array([max_label]), predictor.notes)
    return _Page(raster, source, computed, outputs, whole)


def _check_supported(job: Job, raster: Raster, is_stack: bool) -> None:
    args, (height, width) = job.args, raster.shape
    supports_models = METHODS[args.method].supports_models
    if is_stack and not supports_models:
        raise ValueError(
            f"it is a stack of {raster.page_count} pages, and --method {args.method} cannot give "
            "them one set of classes: choose a --page"
        )
    if not is_large(raster, args):
        check_decoded_size(raster.name, raster.samples.shape)
    elif args.connected or not supports_models:
        flag = "--connected" if args.connected else f"--method {args.method}"
        raise ValueError(
            f"its {width} x {height} pixels are labelled in tiles, which rules out {flag}; "
            "--whole reads them all into memory"
        )
