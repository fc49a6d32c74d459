"""The one output path: turn the tiles of each page into files, table rows and notes.

The modules of the optional results are imported on demand, which keeps the start-up short.
"""

import math
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._core.arrays import Array
from .._core.preprocessing import MaskedImage
from .._core.windows import Window
from ..io.atomic import attribute_errors
from ..io.chunks import ChunkSpool, MapLayout
from ..io.metadata import SpatialMetadata
from ..io.overwriting import OutputKind, check_replaceable
from ..io.raster import Raster
from ..io.writing import get_output_format, open_map_writer
from ..methods.multiscale.anomaly import count_unfamiliar, describe_unfamiliarity
from ..tiling.sources import ImageSource
from ..tiling.tiles import Tile
from .inputs import describe_page, is_large
from .job import Job, JobResult

_MAX_PREVIEW_SIDE = 1600


class TileResult(NamedTuple):
    """What a worker returns for one tile."""

    window: Window
    chunks: dict[OutputKind, list[bytes]]
    valid_count: int
    unfamiliar_count: int | None
    preview: tuple[Array, Array] | None  # subsampled values and labels
    statistics: Any  # `TileStatistics`, if there is a table
    regions: Any  # `Regions`, if there are polygons


@dataclass(frozen=True)
class _TileEncoder:
    """The picklable function that reduces a tile to what the results need of it."""

    layouts: dict[OutputKind, MapLayout]
    metadata: SpatialMetadata
    preview_step: int | None
    is_large: bool
    has_table: bool
    has_polygons: bool

    def __call__(self, tile: Tile) -> TileResult:
        window, maps, image = tile
        labels, preview, statistics, regions = maps["labels"], None, None, None
        if self.preview_step is not None:
            from ..visualization import reduce_display_bands

            step = self.preview_step
            # The rows and columns whose index in the whole image is a multiple of `step`.
            samples = tuple(slice(-span.start % step, None, step) for span in window)
            values = image.values[samples]
            values = reduce_display_bands(values) if self.is_large else values
            preview = values.copy(), labels[samples].copy()  # a view would keep the whole tile
        if self.has_table:
            from ..measure import compute_tile_statistics

            statistics = compute_tile_statistics(labels, image, window, self.metadata)
        if self.has_polygons:
            from ..io.polygons import trace_regions

            regions = trace_regions(labels, window)
        return TileResult(
            window,
            {kind: layout.compress(maps[kind]) for kind, layout in self.layouts.items()},
            int(np.count_nonzero(labels)),
            count_unfamiliar(maps["anomaly"]) if "anomaly" in maps else None,
            preview,
            statistics,
            regions,
        )


class ResultWriter:
    """Takes the pages of one job in order. Its files appear when `stack` closes without error."""

    def __init__(self, stack: ExitStack, job: Job, raster: Raster, classes: Array) -> None:
        self.result = JobResult()
        self._job, self._args, self._paths = job, job.args, dict(job.outputs)
        self._is_large = is_large(raster, job.args)
        self._has_table = bool(job.args.table or job.args.report)
        self._step = math.ceil(max(raster.shape) / _MAX_PREVIEW_SIDE) if self._is_large else 1
        stack_shape = () if job.args.page else tuple(axis.size for axis in raster.stack_axes)
        if self._is_large and not stack_shape and "overlay" not in self._paths:
            self._add_preview_path()
        if stack_shape and not {axis.name for axis in raster.stack_axes} & {"z", "t"}:
            self.result.notes.append(
                f"{raster.name}: labelled as a stack of {raster.page_count} pages; "
                "if those are bands, give --channel-axis"
            )

        label_type = np.min_scalar_type(classes.max())
        if get_output_format(self._paths["labels"], "labels") == "npy" and not self._is_large:
            label_type = np.dtype(np.int32)  # the type that `qt.segment` returns
        preview_shape = tuple(math.ceil(side / self._step) for side in raster.shape)
        planes: dict[OutputKind, tuple[tuple[int, ...], Any, SpatialMetadata]] = {
            "overlay": ((*preview_shape, 3), np.uint8, raster.metadata.downsample(self._step)),
            "probabilities": ((*raster.shape, len(classes)), np.float32, raster.metadata),
            "anomaly": (raster.shape, np.float32, raster.metadata),
            "labels": (raster.shape, label_type, raster.metadata),
        }
        names, colors, force = job.legend.names, job.legend.colors, job.args.force
        self._spools: dict[OutputKind, ChunkSpool] = {}
        for kind, (plane_shape, dtype, metadata) in planes.items():
            if path := self._paths.get(kind):
                shape = stack_shape + plane_shape
                writer = open_map_writer(path, kind, shape, dtype, metadata, colors, force)
                self._spools[kind] = stack.enter_context(writer)
        self._polygon_writer = None
        if path := self._paths.get("polygons"):
            from ..io.polygons import open_polygon_writer

            min_area = job.args.min_area or 0
            polygon_writer = open_polygon_writer(
                path, raster.shape, raster.metadata, names, colors, force, min_area
            )
            self._polygon_writer = stack.enter_context(polygon_writer)

    def _add_preview_path(self) -> None:
        path = self._paths["labels"].with_name(f"{self._paths['labels'].stem}_preview.png")
        try:
            check_replaceable(path, "overlay")
        except ValueError:
            self.result.notes.append(f"no preview was written, because {path} holds other data")
        else:
            self._paths["overlay"] = path
            self.result.notes.append(f"a preview is in {path}")

    def create_encoder(self, raster: Raster) -> Callable[[Tile], TileResult]:
        """Return the function that a worker applies to each tile of the page `raster`."""
        has_preview = "overlay" in self._paths or self._job.is_in_report
        return _TileEncoder(
            {kind: spool.layout for kind, spool in self._spools.items() if kind != "overlay"},
            raster.metadata,
            self._step if has_preview else None,
            self._is_large,
            has_table=self._has_table,
            has_polygons="polygons" in self._paths,
        )

    def add_page(
        self, index: int, raster: Raster, source: ImageSource, tiles: Iterable[TileResult]
    ) -> None:
        """Write plane `index` of each result from its `tiles`."""
        accumulator = None
        if self._has_table:
            from ..measure import TableAccumulator

            accumulator = TableAccumulator()
        if self._polygon_writer and raster.page_count > 1:
            self._polygon_writer.set_page(raster.page, raster.plane)
        preview_rows: dict[int, list[tuple[Array, Array]]] = {}
        valid_count, unfamiliar_counts = 0, []
        for tile in tiles:
            for kind, chunks in tile.chunks.items():
                with attribute_errors(self._paths[kind]):
                    self._spools[kind].add_tile(index, tile.window, chunks)
            if accumulator:
                accumulator.add(tile.window, tile.statistics)
            if self._polygon_writer:
                self._polygon_writer.add(tile.window, tile.regions)
            if tile.preview:
                preview_rows.setdefault(tile.window[0].start, []).append(tile.preview)
            if tile.unfamiliar_count is not None:
                unfamiliar_counts.append(tile.unfamiliar_count)
            valid_count += tile.valid_count

        name = describe_page(raster, raster.page)
        if valid_count == 0:
            self.result.notes.append(f"{name}: every pixel is masked, so every label is 0")
        unfamiliar_fraction = sum(unfamiliar_counts) / max(valid_count, 1)
        if warning := describe_unfamiliarity(unfamiliar_fraction, name):
            self.result.notes.append(f"warning: {warning}")
        if accumulator:
            from .tables import add_file_columns

            names, classes = self._job.legend.names, self._job.classes
            table = accumulator.create_table(names, classes, self._args.ignore_class)
            if unfamiliar_counts:
                table["unfamiliar_fraction"] = unfamiliar_fraction
            self.result.table.append(add_file_columns(table, self._job.input.image, raster))
        if self._args.objects:
            self._add_objects(index, raster, source)
        if preview_rows:
            self._add_overlay(list(preview_rows.values()))

    def _add_objects(self, index: int, raster: Raster, source: ImageSource) -> None:
        from ..objects import create_object_table, sum_objects
        from .tables import add_file_columns

        args, metadata, names = self._args, raster.metadata, self._job.legend.names
        read_labels = partial(self._spools["labels"].read, index)
        sums = sum_objects(
            raster.shape, read_labels, source.read, metadata, args.split_objects, args.threads
        )
        table = create_object_table(sums, raster.shape, metadata, names, args.min_area or 0)
        self.result.objects.append(add_file_columns(table, self._job.input.image, raster))

    def _add_overlay(self, rows: list[list[tuple[Array, Array]]]) -> None:
        from ..visualization import DEFAULT_OPACITY, encode_thumbnail, overlay

        values = np.vstack([np.hstack([values for values, _ in row]) for row in rows])
        labels = np.vstack([np.hstack([labels for _, labels in row]) for row in rows])
        rendered = overlay(
            MaskedImage(values, None),
            labels,
            0 if self._args.outlines else DEFAULT_OPACITY,
            class_names=self._job.legend.names or None,
            class_colors=self._job.legend.colors,
        )
        if "overlay" in self._spools:
            with attribute_errors(self._paths["overlay"]):
                self._spools["overlay"].add_plane(rendered)
        if self._job.is_in_report and self.result.thumbnail is None:
            self.result.thumbnail = encode_thumbnail(rendered)
