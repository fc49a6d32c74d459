"""Label an image in tiles, and write its results with only a few tiles in memory."""

from collections.abc import Generator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._core.arrays import Array
from .._core.preprocessing import MaskedImage
from .._core.windows import Window, get_window_shape
from ..io.atomic import attribute_errors
from ..io.overwriting import check_replaceable
from ..io.raster import Raster, check_decoded_size
from ..io.writing import get_output_format, open_map_writer
from ..methods import METHODS
from ..tiling.cluster import Cluster
from ..tiling.tiles import Predictor, map_in_order, plan_tiles, predict_window
from ..visualization import reduce_display_bands
from .job import Job, JobResult
from .messages import print_message, show_progress

_MAX_PREVIEW_SIDE = 1600


class _TileResult(NamedTuple):
    """What a worker returns for one tile."""

    window: Window
    blocks: dict[str, list[bytes]]  # of each map
    preview_values: Array
    preview_labels: Array
    statistics: Any  # `TileStatistics`, if there is a table
    regions: Any  # `Regions`, if there are polygons


@dataclass(frozen=True)
class _TileTask:
    """The picklable function that a worker applies to each window."""

    job: Job
    raster: Raster
    predictor: Predictor
    layouts: dict[str, Any]

    @property
    def preview_step(self) -> int:
        return -(-max(self.raster.shape) // _MAX_PREVIEW_SIDE)

    def get_dtype(self, kind: str) -> np.dtype[Any]:
        return (
            np.min_scalar_type(self.predictor.classes_.max())
            if kind == "labels"
            else np.dtype("f4")
        )

    def __call__(self, window: Window) -> _TileResult:
        maps, image = predict_window(self.raster, self.predictor, window, self.job.map_kinds)
        labels, statistics, regions = maps["labels"], None, None
        if self.job.args.table:
            from ..measure import compute_tile_statistics

            metadata = self.job.get_metadata(self.raster)
            statistics = compute_tile_statistics(labels, image, window, metadata)
        if "polygons" in self.job.outputs:
            from ..io.polygons import trace_regions

            regions = trace_regions(labels, window)
        step = self.preview_step
        samples = tuple(slice(-span.start % step, None, step) for span in window)
        return _TileResult(
            window,
            {k: self.layouts[k].compress(maps[k]) for k in self.job.map_kinds},
            reduce_display_bands(image.values[samples]).copy(),
            labels[samples].copy(),
            statistics,
            regions,
        )


def process_tiled(job: Job, raster: Raster, cluster: Cluster | None) -> JobResult:
    """Run `job` in tiles, on local threads or on `cluster`."""
    _check_supported(job, raster)
    height, width = raster.shape
    print_message(f"{job.input.image}: {width} x {height} pixels, in tiles")
    task = _TileTask(job, raster, job.create_predictor(raster), {})
    metadata, step, result = job.get_metadata(raster), task.preview_step, JobResult()
    preview_rows: dict[int, list[tuple[Array, Array]]] = {}
    with ExitStack() as stack:
        spools = {}
        for kind in job.map_kinds:
            bands = (len(task.predictor.classes_),) if kind == "probabilities" else ()
            shape, dtype = raster.shape + bands, task.get_dtype(kind)
            spools[kind] = stack.enter_context(
                open_map_writer(job.outputs[kind], kind, shape, dtype, metadata, job.legend.colors)
            )
            task.layouts[kind] = spools[kind].layout
        if job.args.table:
            from ..measure import TableAccumulator

            accumulator = TableAccumulator()
        if path := job.outputs.get("polygons"):
            from ..io.polygons import open_polygon_writer

            polygon_writer = stack.enter_context(
                open_polygon_writer(
                    path, raster.shape, metadata, job.legend.names, job.legend.colors
                )
            )
        for tile in stack.enter_context(closing(_process_tiles(task, cluster))):
            for kind, spool in spools.items():
                with attribute_errors(job.outputs[kind]):
                    spool.add_tile(0, tile.window, tile.blocks[kind])
            if tile.statistics is not None:
                accumulator.add(tile.window, tile.statistics)
            if tile.regions is not None:
                polygon_writer.add(tile.window, tile.regions)
            preview_row = preview_rows.setdefault(tile.window[0].start, [])
            preview_row.append((tile.preview_values, tile.preview_labels))
    if job.args.table:
        result.table = job.create_table(accumulator, raster)

    values, labels = (
        np.vstack([np.hstack([pair[index] for pair in row]) for row in preview_rows.values()])
        for index in (0, 1)
    )
    try:
        preview_path = job.outputs.get("overlay") or _get_preview_path(job.outputs["labels"])
    except ValueError as error:
        result.notes.append(f"no preview was written: {error}")
    else:
        job.write_overlay(
            preview_path, MaskedImage(values, None), labels, metadata.downsample(step)
        )
        result.notes.append(f"a preview is in {preview_path}")
    return result


def _process_tiles(task: _TileTask, cluster: Cluster | None) -> Generator[_TileResult]:
    args, shape = task.job.args, task.raster.shape
    windows = plan_tiles(task.raster, task.predictor, task.job.map_kinds, args.tile_size)
    with show_progress(shape[0] * shape[1], "px", unit_scale=True) as advance:
        for tile in (
            cluster.map_in_order(task, windows)
            if cluster
            else map_in_order(task, windows, args.threads)
        ):
            yield tile
            advance(int(np.prod(get_window_shape(tile.window))))


def _check_supported(job: Job, raster: Raster) -> None:
    args, path, (height, width) = job.args, job.outputs["labels"], raster.shape
    if args.connected or not METHODS[args.method].supports_models:
        flag = "--connected" if args.connected else f"--method {args.method}"
        raise ValueError(
            f"its {width} x {height} pixels are labelled in tiles, which rules out {flag}; "
            "--whole reads them all into memory"
        )
    if get_output_format(path, "labels") == "png":
        check_decoded_size(f"{path} (use .tif or .zarr)", (height, width, 1))


def _get_preview_path(labels_path: Path) -> Path:
    path = labels_path.with_name(f"{labels_path.stem}_preview.png")
    check_replaceable(path, "overlay")
    return path
