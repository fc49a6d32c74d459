"""The one output path: turn the tiles of each page into files, table rows and notes.

The modules of the optional results are imported on demand, which keeps the start-up short.
"""

import math
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._core.arrays import Array
from .._core.preprocessing import MaskedImage
from .._core.windows import Window, get_window_shape
from ..io.atomic import attribute_errors
from ..io.chunks import ChunkSpool, MapLayout
from ..io.metadata import SpatialMetadata
from ..io.overwriting import OutputKind, check_replaceable
from ..io.raster import Raster
from ..io.writing import get_output_format, open_map_writer
from ..tiling.sources import ImageSource
from ..tiling.tiles import MAX_UNFAMILIAR_FRACTION, Tile
from .inputs import describe_page, is_large
from .job import Job, JobResult

if TYPE_CHECKING:
    from pandas import DataFrame

    from ..measure import TableAccumulator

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
            int(np.count_nonzero(maps["anomaly"] > 1)) if "anomaly" in maps else None,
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
        legend, force = job.legend, job.args.force
        self._spools: dict[OutputKind, ChunkSpool] = {}
        for kind, (shape, dtype, metadata) in planes.items():
            if path := self._paths.get(kind):
                self._spools[kind] = stack.enter_context(
                    open_map_writer(
                        path, kind, stack_shape + shape, dtype, metadata, legend.colors, force
                    )
                )
        self._polygon_writer = None
        if path := self._paths.get("polygons"):
            from ..io.polygons import open_polygon_writer

            self._polygon_writer = stack.enter_context(
                open_polygon_writer(
                    path,
                    raster.shape,
                    raster.metadata,
                    legend.names,
                    legend.colors,
                    min_area=job.args.min_area or 0,
                    force=force,
                )
            )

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
        self,
        index: int,
        raster: Raster,
        source: ImageSource,
        tiles: Iterable[TileResult],
        advance: Callable[[int], object],
    ) -> None:
        """Write plane `index` from its `tiles`, and call `advance` with the area of each."""
        accumulator, preview_rows = None, dict[int, list[tuple[Array, Array]]]()
        valid_count, unfamiliar_count = 0, None
        if self._has_table:
            from ..measure import TableAccumulator

            accumulator = TableAccumulator()
        if self._polygon_writer and raster.page_count > 1:
            self._polygon_writer.set_page(raster.page, raster.plane)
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
            valid_count += tile.valid_count
            if tile.unfamiliar_count is not None:
                unfamiliar_count = (unfamiliar_count or 0) + tile.unfamiliar_count
            advance(math.prod(get_window_shape(tile.window)))

        fraction = None if unfamiliar_count is None else unfamiliar_count / max(valid_count, 1)
        self._add_notes(raster, valid_count, fraction)
        if accumulator:
            self._add_table(raster, accumulator, fraction)
        if self._args.objects:
            self._add_objects(index, raster, source)
        if preview_rows:
            self._add_overlay(list(preview_rows.values()))

    def _add_notes(
        self, raster: Raster, valid_count: int, unfamiliar_fraction: float | None
    ) -> None:
        name = describe_page(raster.name, raster.page, raster.page_count > 1)
        if valid_count == 0:
            self.result.notes.append(f"{name}: every pixel is masked, so every label is 0")
        if unfamiliar_fraction is not None and unfamiliar_fraction > MAX_UNFAMILIAR_FRACTION:
            self.result.notes.append(
                f"warning: {unfamiliar_fraction:.0%} of {name} is unlike the training images, so "
                "its labels may be wrong; fit on images like it, or with --normalize if the "
                "exposure differs"
            )

    def _add_table(
        self, raster: Raster, accumulator: TableAccumulator, unfamiliar_fraction: float | None
    ) -> None:
        from ..measure import find_ignored_classes

        legend = self._job.legend
        ignored = find_ignored_classes(self._args.ignore_class, legend.names)
        table = accumulator.create_table(legend.names, self._job.classes, ignored)
        if unfamiliar_fraction is not None:
            table["unfamiliar_fraction"] = unfamiliar_fraction
        self.result.table.append(self._complete_table(table, raster))

    def _add_objects(self, index: int, raster: Raster, source: ImageSource) -> None:
        from ..objects import create_object_table, sum_objects

        def read_labels(window: Window) -> Array:
            return self._spools["labels"].read(index, window)

        args, metadata, names = self._args, raster.metadata, self._job.legend.names
        sums = sum_objects(raster.shape, read_labels, source.read, metadata, args.split_objects)
        table = create_object_table(sums, raster.shape, metadata, names, args.min_area or 0)
        self.result.objects.append(self._complete_table(table, raster))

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

    def _complete_table(self, table: DataFrame, raster: Raster) -> DataFrame:
        """Add the file, the page and sizes in the file's unit, and number the bands as stored."""
        from ..measure import add_physical_columns

        band_columns = {
            f"mean_band_{position}": f"mean_band_{band + 1}"
            for position, band in enumerate(raster.bands, 1)
        }
        table = table.rename(columns=band_columns)
        table = table.loc[:, ~table.columns.duplicated()].copy()  # --bands may repeat a band
        if raster.page_count > 1:
            table.insert(0, "page", raster.page)
        table.insert(0, "file", str(self._job.input.image))
        return add_physical_columns(table, raster.metadata)
