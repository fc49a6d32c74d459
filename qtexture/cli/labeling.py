"""Label the pages of one job, tile by tile. A small image is a page of one tile."""

import math
from collections.abc import Generator, Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .._core.arrays import Array
from .._core.preprocessing import MaskedImage
from .._core.windows import get_full_window
from ..io.raster import ImageFileError, Raster, check_decoded_size
from ..methods import METHODS
from ..segmentation import fit_predictor, segment
from ..stages.labels import label_components
from ..tiling.sources import ImageSource
from ..tiling.tiles import (
    Predictor,
    TaskMapper,
    map_in_order,
    plan_tiles,
    predict_source,
    predict_tiles,
)
from .classes import get_class_options
from .inputs import is_large, load_unless_large
from .job import Job, JobResult
from .messages import print_message, show_progress
from .results import ResultWriter, TileResult
from .training import fit_stack, get_fit_options

_MAX_THREAD_PAGE_AREA = 4_000_000  # each thread takes a page of up to this many pixels


class _Page(NamedTuple):
    raster: Raster
    source: ImageSource  # `raster` itself, or its pixels in memory
    predictor: Predictor


@dataclass(frozen=True)
class _ComputedMaps:
    """A `Predictor` for the whole of one image, whose maps are already in memory."""

    maps: dict[str, Array]
    classes_: Array
    can_score_anomaly: bool = False
    halo: int = 0
    alignment: int = 1

    def __call__(self, tile: MaskedImage, outputs: Sequence[str] = ()) -> dict[str, Array]:
        return self.maps


def process_job(job: Job, raster: Raster, map_tasks: TaskMapper = map_in_order) -> JobResult:
    """Label `raster`, or all its pages, and write the results. `map_tasks` runs tiles or pages."""
    args, pages = job.args, job.input.get_pages(raster)
    _check_supported(job, raster, len(pages))
    if is_large(raster, args):
        print_message(f"{raster.name}: {raster.shape[1]} x {raster.shape[0]} pixels, in tiles")
    if len(pages) > 1 and job.model is None:
        job = _add_stack_model(job, raster)
    first_page, page_area = _prepare_page(job, raster), math.prod(raster.shape)

    with ExitStack() as stack:
        writer = ResultWriter(stack, job, raster, first_page.predictor.classes_)
        writer.result.conversions += getattr(first_page.predictor, "notes", ())

        def open_page(page_raster: Raster) -> _Page:
            if page_raster is raster:
                return first_page
            if page_raster.shape != raster.shape:
                raise ImageFileError(f"{raster.name} has pages of several sizes: choose a --page")
            return _prepare_page(job, page_raster)

        def label_small_page(page_raster: Raster) -> tuple[_Page, Iterable[TileResult]]:
            page = open_page(page_raster)
            return page, list(_label_tiles(job, page, writer, map_in_order))

        def label_pages_in_turn() -> Generator[tuple[_Page, Iterable[TileResult]]]:
            for page in map(open_page, page_rasters):
                with closing(_label_tiles(job, page, writer, map_tasks)) as tiles:
                    yield page, tiles

        # Selected in order on this thread, because an animation can only be decoded forwards.
        page_rasters = map(raster.select_page, pages)
        if len(pages) > 1 and page_area <= _MAX_THREAD_PAGE_AREA and not is_large(raster, args):
            labelled_pages = map_tasks(label_small_page, page_rasters)
        else:
            labelled_pages = label_pages_in_turn()
        stack.enter_context(closing(labelled_pages))
        is_slow = len(pages) > 1 or is_large(raster, args)
        progress = show_progress(len(pages) * page_area, "px", is_slow, unit_scale=True)
        advance = stack.enter_context(progress)
        for index, (page, tiles) in enumerate(labelled_pages):
            writer.add_page(index, page.raster, page.source, tiles, advance)
    return writer.result


def _add_stack_model(job: Job, raster: Raster) -> Job:
    """Return `job` with one model for all pages, each of which gets a table row for each class."""
    model = fit_stack(raster, job.markers, job.args)
    classes = [] if job.args.connected else job.classes + model.classes_.tolist()
    return replace(job, model=model, classes=classes)


def _label_tiles(
    job: Job, page: _Page, writer: ResultWriter, map_tasks: TaskMapper
) -> Generator[TileResult]:
    outputs = _get_outputs(job, page.predictor)
    if isinstance(page.predictor, _ComputedMaps):
        windows = [get_full_window(page.source.shape)]
    else:
        windows = plan_tiles(page.source, page.predictor, outputs, job.args.tile_size)
    encoder = writer.create_encoder(page.raster)
    return predict_tiles(page.source, page.predictor, outputs, windows, encoder, map_tasks)


def _prepare_page(job: Job, raster: Raster) -> _Page:
    args, source = job.args, load_unless_large(raster, job.args)
    if not METHODS[args.method].supports_models:
        options = get_class_options(args) | dict(args.option)
        labels = segment(source.read(), args.method, connected=args.connected, **options)
        return _Page(raster, source, _ComputedMaps({"labels": labels}, np.array([labels.max()])))

    predictor: Predictor
    if job.model is None:
        markers, outputs = job.markers.get(raster.page), _get_outputs(job, None)
        predictor = fit_predictor(source, markers, outputs=outputs, **get_fit_options(args))
    else:
        predictor = job.model.create_predictor(source)
    if args.connected or args.whole:
        maps = predict_source(source, predictor, _get_outputs(job, predictor))
        classes = predictor.classes_
        if args.connected:
            maps["labels"] = label_components(maps["labels"])
            # All pages have one type, and a later page may have more components.
            is_stack = len(job.input.get_pages(raster)) > 1
            classes = np.array([2**31 - 1 if is_stack else maps["labels"].max()])
        predictor = _ComputedMaps(maps, classes)
    return _Page(raster, source, predictor)


def _get_outputs(job: Job, predictor: Any) -> list[str]:
    """Return the maps to predict. A model's anomaly map gives the unfamiliar fraction."""
    outputs: list[str] = [kind for kind in ("labels", "probabilities") if kind in job.outputs]
    if "anomaly" in job.outputs or (job.model is not None and predictor.can_score_anomaly):
        outputs.append("anomaly")
    return outputs


def _check_supported(job: Job, raster: Raster, page_count: int) -> None:
    args, (height, width) = job.args, raster.shape
    supports_models = METHODS[args.method].supports_models
    if page_count > 1 and not supports_models:
        raise ValueError(
            f"it is a stack of {page_count} pages, and --method {args.method} cannot give them "
            "one set of classes: choose a --page"
        )
    if not is_large(raster, args):
        check_decoded_size(raster.name, raster.samples.shape)
    elif args.connected or not supports_models:
        flag = "--connected" if args.connected else f"--method {args.method}"
        raise ValueError(
            f"its {width} x {height} pixels are labelled in tiles, which rules out {flag}; "
            "--whole reads them all into memory"
        )
