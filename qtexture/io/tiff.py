"""TIFF, OME-TIFF, ImageJ and slide files, through tifffile's series."""

import math
import os
import threading
from bisect import bisect_right
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from itertools import accumulate
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG

from .._core.preprocessing import find_short_axis
from .array_formats import get_stack_axes, resolve_axes
from .geospatial import open_dataset_raster, read_georeferencing
from .metadata import INCH, NO_UNIT, SpatialMetadata, StackAxis, resolve_orientation
from .raster import ImageFileError, Raster, ReadOptions, check_decoded_size, check_page
from .samples import MappedArray, Samples, select_sizes
from .sidecars import has_sidecar
from .units import PixelSize, create_pixel_size

_COLOR_MODELS: dict[int, Any] = {
    **dict.fromkeys((PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.PALETTE, PHOTOMETRIC.RGB), "direct"),
    PHOTOMETRIC.MINISWHITE: "inverted",
    PHOTOMETRIC.YCBCR: "ycbcr",
    PHOTOMETRIC.SEPARATED: "cmyk",
}
_JPEG_COMPRESSIONS = (6, 7, 33007, 34892)  # the values of the Compression tag
_STRIP_COMPRESSIONS = (5, 8, 32773, 32946, 50000)  # LZW, deflate, PackBits, Zstandard
_GDAL_TAGS = (33550, 33922, 34264, 34735, 42112, 42113, 50844)  # georeferencing, no-data, RPCs
_SLIDE_THUMBNAILS = ("label", "macro", "overview", "thumbnail")
_MAX_IN_MEMORY_BYTES = 2**26  # a larger series is read by window


def open_tiff(name: str, options: ReadOptions) -> Raster:
    """Open the full-resolution image of a TIFF file, or the page of a stack that is chosen."""
    reader = _TiffReader(name, os.path.abspath(name), options)
    raster = reader.open_page(options.first_page)
    return replace(raster, open_page=_SeriesCache(reader, raster).open_page)


class _SeriesCache:
    """Keeps the series that was opened last, so that its pages share one decoded array."""

    def __init__(self, reader: _TiffReader, raster: Raster) -> None:
        self._reader, self._raster = reader, raster

    def open_page(self, page: int) -> Raster:
        raster = self._raster
        if not raster.holds_page(page):
            raster = self._raster = self._reader.open_page(page)
        return raster


class _SeriesArray:
    """A compressed series. `read_series()` opens it on the first read, and after unpickling."""

    def __init__(self, series: Any, axes: str, read_series: Callable[[], Any]) -> None:
        page = series.keyframe
        sizes = {"y": page.tilelength or page.rowsperstrip, "x": page.tilewidth or page.imagewidth}
        self.chunks = [sizes.get(axis, 1) for axis in axes]
        self.shape, self.dtype, self._read_series = series.shape, series.dtype, read_series

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_array"}

    @cached_property
    def _array(self) -> Any:
        return self._read_series()

    def __getitem__(self, key: Any) -> Any:
        return self._array[key]


class _TiffReader:
    """The series of a TIFF file, parsed once. The file is open only during a call."""

    def __init__(self, name: str, path: str, options: ReadOptions) -> None:
        self._name, self._path, self._options = name, path, options
        self._lock = threading.Lock()
        with tifffile.TiffFile(path) as file:
            if not file.pages:
                raise ImageFileError(f"{name} is truncated or damaged: it has no page")
            self._file, self._kind = file, "generic" if _has_appended_pages(file) else None
            self._series = list(file.series(kind=self._kind))
            self._ome_pixels = _find_ome_pixels(file, self._series)
            self._has_mask = any(series.keyframe.is_mask for series in self._series)
            self._axes = _find_images(name, self._series, options)
        self._image_indices = list(self._axes)
        page_counts = (
            math.prod(select_sizes(self._series[index].shape, axes, "p"))
            for index, axes in self._axes.items()
        )
        self._page_offsets = list(accumulate(page_counts, initial=0))
        self._has_one_shape = len({self._series[index].shape for index in self._axes}) == 1

    def __reduce__(self) -> tuple[Any, ...]:
        return _TiffReader, (self._name, self._path, self._options)

    def open_page(self, page_number: int) -> Raster:
        """Open a page by its 1-based index across all series."""
        page_count = self._page_offsets[-1]
        check_page(self._name, page_count, page_number)
        position = bisect_right(self._page_offsets, page_number - 1) - 1
        series_index = self._image_indices[position]
        with self._open_series(series_index) as series:
            # The check would parse every page's header, although only one page is needed.
            is_one_of_many = self._options.page is not None and page_count > 1
            checks_first_only = is_one_of_many or series.dataoffset
            _check_complete(self._name, [series.keyframe] if checks_first_only else list(series))
            raster = self._add_metadata(self._open_samples(series_index), series_index)
        raster = replace(raster, page=page_number, page_offset=self._page_offsets[position])
        return raster.select_bands(self._options, is_alpha_declared=raster.is_premultiplied)

    @contextmanager
    def _open_series(self, series_index: int) -> Iterator[Any]:
        with self._lock, self._file:  # which closes every file of a multi-file set
            self._file.filehandle.open()
            series = self._series[series_index]
            series.keyframe.parent.filehandle.open()
            yield series

    def _open_samples(self, series_index: int) -> Raster:
        name, series = self._name, self._series[series_index]
        page = series.keyframe
        has_gdal_metadata = (
            any(code in page.tags for code in _GDAL_TAGS) or self._has_mask or has_sidecar(name)
        )
        is_first_page = series.size == page.size and page.index == 0
        if is_first_page and (has_gdal_metadata or _is_better_decoded_by_gdal(page)):
            return open_dataset_raster(name)
        read_series = partial(self._read_series, series_index)
        raster = _create_raster(name, series, read_series, self._axes[series_index])
        return replace(raster, metadata=read_georeferencing(name)) if has_gdal_metadata else raster

    def _add_metadata(self, raster: Raster, series_index: int) -> Raster:
        file, series = self._file, self._series[series_index]
        page, ome_pixels = series.keyframe, self._ome_pixels[series_index]
        container = "ome-tiff" if file.is_ome else "imagej" if file.is_imagej else None
        metadata = replace(
            _add_resolution(raster.metadata, file, series, ome_pixels),
            stack_axes=self._get_stack_axes(series_index),
            container=container,
        )
        orientation = resolve_orientation(page.tags.valueof("Orientation"), metadata)
        has_named_channels = container is not None
        return replace(
            raster,
            alpha_band=None if has_named_channels else raster.alpha_band,
            bit_depth=raster.bit_depth or _get_significant_bits(series),
            band_names=_get_channel_names(series, ome_pixels) or raster.band_names,
            is_premultiplied=EXTRASAMPLE.ASSOCALPHA in page.extrasamples,
            has_display_lut=has_named_channels or file.is_shaped,
            orientation=orientation,
            metadata=metadata.orient(orientation, raster.samples.shape),
            data_row_count=(file.fei_metadata or {}).get("Image", {}).get("ResolutionY"),
        )

    def _get_stack_axes(self, series_index: int) -> tuple[StackAxis, ...]:
        if not self._has_one_shape:
            return (StackAxis("page", self._page_offsets[-1]),)
        series, image_count = self._series[series_index], len(self._image_indices)
        steps, units = series.coord_scales, series.coord_units
        scales = {axis: (step, units.get(axis)) for axis, step in steps.items()}
        axes = get_stack_axes(series.shape, self._axes[series_index], series.axes, scales)
        return axes if image_count == 1 else (StackAxis("series", image_count), *axes)

    def _read_series(self, series_index: int) -> Any:
        """Return a series as a NumPy array if it is small, and otherwise as a Zarr array."""
        if self._series[series_index].nbytes <= _MAX_IN_MEMORY_BYTES:
            with self._open_series(series_index) as series:
                return series.asarray()
        import zarr

        # The store opens and closes its file at any time, so it cannot share `self._file`.
        with tifffile.TiffFile(self._path) as file:
            series = file.series(kind=self._kind)[series_index]
            # With one worker, it would decode in Zarr's I/O thread.
            store = series.aszarr(level=0, maxworkers=max(2, os.process_cpu_count() or 1))
            return zarr.open_array(store, mode="r")


def _is_better_decoded_by_gdal(page: Any) -> bool:
    if page.compression in _JPEG_COMPRESSIONS:  # tifffile misreads some variants of this and LERC
        return page.planarconfig == PLANARCONFIG.SEPARATE
    # A window spans thousands of strips, and Zarr's overhead for each would dominate.
    is_large_and_striped = page.nbytes > _MAX_IN_MEMORY_BYTES and not page.is_tiled
    return page.compression == COMPRESSION.LERC or (
        is_large_and_striped and page.compression in _STRIP_COMPRESSIONS
    )


def _has_appended_pages(file: Any) -> bool:
    """Return whether tifffile wrote a stack a page at a time, which makes each page a series."""
    if not file.is_shaped or len(file.series) == 1:
        return False
    return len(file.series) == len(file.pages) and len(file.series(kind="generic")) == 1


def _find_images(name: str, all_series: list[Any], options: ReadOptions) -> dict[int, str]:
    """Return the axis codes by series index, without masks and thumbnails."""
    images = {i: series for i, series in enumerate(all_series) if not series.keyframe.is_mask}
    largest = max(images.values(), key=lambda series: math.prod(_get_page_shape(series)))
    return {
        index: _resolve_series_axes(name, series, options)
        for index, series in images.items()
        if series is largest or not _is_thumbnail(series, largest)
    }


def _resolve_series_axes(name: str, series: Any, options: ReadOptions) -> str:
    # tifffile writes an (H, W, C) array of other than 3 or 4 bands as H pages of W x C pixels.
    is_channels_last = series.axes == "QYX" and find_short_axis(series.shape) == 2
    return resolve_axes(name, series.shape, "YXC" if is_channels_last else series.axes, options)


def _get_page_shape(series: Any) -> tuple[int, int]:
    return series.keyframe.imagelength, series.keyframe.imagewidth


def _is_thumbnail(series: Any, largest: Any) -> bool:
    """Return whether `series` is a pyramid level, a thumbnail or a slide's label."""
    (height, width), (full_height, full_width) = map(_get_page_shape, (series, largest))
    scale = width / full_width
    tolerance = 1 + full_height / full_width  # the height's error if both sides were rounded
    is_scaled_copy = scale < 0.6 and abs(height - scale * full_height) <= tolerance
    return series.keyframe.is_reduced or is_scaled_copy or series.name.lower() in _SLIDE_THUMBNAILS


def _check_complete(name: str, pages: list[Any]) -> None:
    """Detect missing data from the headers, before any is decoded; tifffile would fill it in."""
    for page in pages:
        if page is None:
            raise ImageFileError(
                f"{name} lacks a channel or a page: it is truncated, or its set is incomplete"
            )
        keyframe, file_size = page.keyframe, page.parent.filehandle.size
        ends = map(sum, zip(page.dataoffsets, page.databytecounts, strict=False))
        if (
            len(page.dataoffsets) < math.prod(keyframe.chunked)
            or max(ends, default=0) > file_size
            or (keyframe.is_final and page.dataoffsets[0] + keyframe.nbytes > file_size)
        ):
            raise ImageFileError(
                f"{name} is truncated: it declares {keyframe.imagewidth} x {keyframe.imagelength} "
                "pixels, but holds fewer"
            )


def _create_raster(name: str, series: Any, read_series: Callable[[], Any], axes: str) -> Raster:
    page = series.keyframe
    if page.photometric not in _COLOR_MODELS or page.dtype is None:
        kind = getattr(page.photometric, "name", page.photometric)
        raise ImageFileError(f"{name} has {kind} {page.dtype} samples: save it as RGB or grey")
    array: Any = _SeriesArray(series, axes, read_series)
    if series.dataoffset is not None and page.is_memmappable:
        path, dtype = page.parent.filehandle.path, page.dtype.newbyteorder(page.parent.byteorder)
        array = MappedArray(np.memmap(path, dtype, "r", series.dataoffset, series.shape))
    nodata = page.tags.valueof("GDAL_NODATA", "").replace(",", ".")  # in the writer's locale
    samples = Samples(array, axes, float(nodata) if nodata else None)
    check_decoded_size(f"a strip or tile of {name}", (*samples.chunks, page.samplesperpixel))

    band_count, is_jpeg = samples.shape[2], page.compression in _JPEG_COMPRESSIONS
    extra_samples = enumerate(page.extrasamples, page.samplesperpixel - len(page.extrasamples))
    alpha_band = next((i for i, kind in extra_samples if kind != EXTRASAMPLE.UNSPECIFIED), None)
    if page.photometric == PHOTOMETRIC.RGB and band_count == 4 and not page.extrasamples:
        alpha_band = 3  # OpenCV omits the tag
    palette = None
    # With several channels, a palette is only the display colour of the first.
    color_band_count = band_count if alpha_band is None else band_count - 1
    if page.photometric == PHOTOMETRIC.PALETTE and color_band_count == 1:
        # The standard specifies 16-bit entries; some writers store 8-bit ones.
        entries = page.colormap.T
        palette = (entries >> 8 if entries.max() > 255 else entries).astype(np.uint8)
    color_model = _COLOR_MODELS[page.photometric]
    is_packed = page.dtype.kind in "iu" and page.bitspersample in range(8 * page.dtype.itemsize)
    return Raster(
        name,
        samples,
        alpha_band=alpha_band,
        bit_depth=page.bitspersample if is_packed else None,
        color_model="direct" if color_model == "ycbcr" and is_jpeg else color_model,
        palette=palette,
        is_lossy=is_jpeg,
    )


def _find_ome_pixels(file: Any, all_series: list[Any]) -> list[Any]:
    """Return, for each series, the `Pixels` element of the OME-XML that describes it, or None."""
    elements = []
    if all_series[0].kind == "ome":
        elements = ElementTree.fromstring(file.ome_metadata).findall("{*}Image/{*}Pixels")
    return elements if len(elements) == len(all_series) else [None] * len(all_series)


def _get_channel_names(series: Any, ome_pixels: Any) -> tuple[str, ...]:
    if ome_pixels is not None:  # tifffile's coordinates prefer wavelengths to names
        return tuple(channel.get("Name", "") for channel in ome_pixels.findall("{*}Channel"))
    names = series.coords.get("C", ()) if "C" in series.axes else ()
    return tuple(str(name) for name in names if isinstance(name, str))


def _get_significant_bits(series: Any) -> int | None:
    """Return the depth that OME declares for a camera's values in 16-bit samples."""
    bit_depth = series.attrs.get("bitspersample") if series.kind == "ome" else None
    return bit_depth if series.dtype == np.uint16 and bit_depth in range(8, 16) else None


def _add_resolution(
    metadata: SpatialMetadata, file: Any, series: Any, ome_pixels: Any
) -> SpatialMetadata:
    tags = series.keyframe.tags
    x, y = (tags.valueof(name, (0, 0)) for name in ("XResolution", "YResolution"))
    unit = int(tags.valueof("ResolutionUnit", INCH))
    if 0 not in (*x, *y) and not (unit == NO_UNIT and x == y == (1, 1)):
        metadata = replace(metadata, resolution=(x[0] / x[1], y[0] / y[1]), resolution_unit=unit)
    if metadata.is_georeferenced:
        return metadata
    if pixel_size := _read_pixel_size(file, series, ome_pixels, metadata.resolution or (1, 1)):
        return metadata.calibrate(pixel_size)
    is_from_camera = "ExposureTime" in tags.valueof("ExifTag", {})
    return metadata if is_from_camera else metadata.calibrate_from_resolution()


def _read_pixel_size(
    file: Any, series: Any, ome_pixels: Any, resolution: tuple[float, float]
) -> PixelSize | None:
    """Return the calibration in a microscope's or an analysis program's own metadata."""
    if file.is_imagej and not file.is_ome:
        units = map((file.imagej_metadata or {}).get, ("unit", "yunit"))
        return create_pixel_size(1 / resolution[0], 1 / resolution[1], *units)
    if ome_pixels is not None and not series.mpp:  # `mpp` lacks units such as Å and inches
        width, height = (float(ome_pixels.get(f"PhysicalSize{axis}") or 0) for axis in "XY")
        x_unit, y_unit = (ome_pixels.get(f"PhysicalSize{axis}Unit", "µm") for axis in "XY")
        return create_pixel_size(width, height, x_unit, y_unit)
    if "PixelWidth" in (scan := (file.fei_metadata or {}).get("Scan", {})):
        width = scan["PixelWidth"]
        return create_pixel_size(1e6 * width, 1e6 * scan.get("PixelHeight", width), "µm")
    if len(entry := (file.sem_metadata or {}).get("ap_image_pixel_size", ())) == 3:  # Zeiss
        return create_pixel_size(entry[1], entry[1], entry[2])
    return series.mpp and create_pixel_size(series.mpp[0], series.mpp[1], "µm")
