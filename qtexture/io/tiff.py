"""TIFF, OME-TIFF, ImageJ and slide files, through tifffile's series."""

import math
import os
from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG

from .array_formats import (
    ArraySamples,
    get_stack_axes,
    is_short_axis,
    map_array,
    resolve_axes,
    select_sizes,
)
from .geospatial import has_sidecar, open_dataset_raster, read_georeferencing
from .metadata import INCH, NO_UNIT, SpatialMetadata, StackAxis, resolve_orientation
from .raster import ImageFileError, Raster, ReadOptions, check_decoded_size, get_page_index
from .units import PixelSize, create_pixel_size

_COLOR_MODELS: dict[int, Any] = {
    **dict.fromkeys((PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.PALETTE, PHOTOMETRIC.RGB), "direct"),
    PHOTOMETRIC.MINISWHITE: "inverted",
    PHOTOMETRIC.YCBCR: "ycbcr",
    PHOTOMETRIC.SEPARATED: "cmyk",
}
_JPEG_COMPRESSIONS = (6, 7, 33007, 34892)
_STRIP_COMPRESSIONS = (5, 8, 32773, 32946, 50000)  # LZW, deflate, PackBits, Zstandard
_GDAL_TAGS = (33550, 33922, 34264, 34735, 42112, 42113, 50844)  # georeferencing, no-data, RPCs
_SLIDE_THUMBNAILS = ("label", "macro", "overview", "thumbnail")
_MAX_IN_MEMORY_BYTES = 2**26  # a larger series is read by window


def open_tiff(name: str, options: ReadOptions) -> Raster:
    """Open the full-resolution image of a TIFF file, or the page of a stack that is chosen."""
    with tifffile.TiffFile(name) as file:
        if not file.pages:
            raise ImageFileError(f"{name} is truncated or damaged: it has no page")
        kind = "generic" if _has_appended_pages(file) else None
        all_series = file.series(kind=kind)
        series_index, axes, page_index, stack_axes = _choose_image(name, all_series, options)
        series = all_series[series_index]
        page = series.keyframe
        is_one_of_many = stack_axes and options.page is not None
        _check_complete(name, [page] if is_one_of_many or series.dataoffset else list(series))
        has_gdal_metadata = (
            any(code in page.tags for code in _GDAL_TAGS)
            or any(each.keyframe.is_mask for each in all_series)
            or has_sidecar(name)
        )
        is_first_page = series.size == page.size and page.index == 0
        if is_first_page and (has_gdal_metadata or _is_better_decoded_by_gdal(page)):
            raster = open_dataset_raster(name)
        else:
            open_series = partial(_open_series, os.path.abspath(name), kind, series_index)
            raster = _create_raster(name, series, open_series, axes, page_index)
            if has_gdal_metadata:
                raster = replace(raster, metadata=read_georeferencing(name))

        ome_pixels = _find_ome_pixels(file, series, series_index)
        metadata = _add_resolution(raster.metadata, file, series, ome_pixels)
        container = "ome-tiff" if file.is_ome else "imagej" if file.is_imagej else None
        metadata = replace(metadata, stack_axes=stack_axes, container=container)
        orientation = resolve_orientation(page.tags.valueof("Orientation"), metadata)
        has_named_channels = file.is_ome or file.is_imagej
        is_premultiplied = EXTRASAMPLE.ASSOCALPHA in page.extrasamples
        return replace(
            raster,
            alpha_band=None if has_named_channels else raster.alpha_band,
            bit_depth=raster.bit_depth or _get_significant_bits(series),
            band_names=_get_channel_names(series, ome_pixels) or raster.band_names,
            is_premultiplied=is_premultiplied,
            has_display_lut=has_named_channels or file.is_shaped,
            orientation=orientation,
            metadata=metadata.orient(orientation, raster.samples.shape),
            data_row_count=(file.fei_metadata or {}).get("Image", {}).get("ResolutionY"),
        ).select_bands(options, is_alpha_declared=is_premultiplied)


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


def _choose_image(
    name: str, all_series: Any, options: ReadOptions
) -> tuple[int, str, int, tuple[StackAxis, ...]]:
    """Return the series' index and axis codes, the page's index in it, and the stack's axes."""
    images = {i: series for i, series in enumerate(all_series) if not series.keyframe.is_mask}
    largest = max(images.values(), key=lambda series: math.prod(_get_page_shape(series)))
    axes = {
        index: _resolve_series_axes(name, series, options)
        for index, series in images.items()
        if series is largest or not _is_thumbnail(series, largest)
    }
    counts = [math.prod(select_sizes(images[i].shape, codes, "p")) for i, codes in axes.items()]
    page_index = get_page_index(name, sum(counts), options.page)
    position = int(np.searchsorted(np.cumsum(counts), page_index, side="right"))
    index = list(axes)[position]
    series = images[index]
    steps, units = series.coord_scales, series.coord_units
    scales = {axis: (step, units.get(axis)) for axis, step in steps.items()}
    stack_axes = get_stack_axes(series.shape, axes[index], series.axes, scales)
    if len({images[i].shape for i in axes}) > 1:
        stack_axes = (StackAxis("page", sum(counts)),)
    elif len(axes) > 1:
        stack_axes = (StackAxis("series", len(axes)), *stack_axes)
    return index, axes[index], page_index - sum(counts[:position]), stack_axes


def _resolve_series_axes(name: str, series: Any, options: ReadOptions) -> str:
    # tifffile writes an (H, W, C) array of other than 3 or 4 bands as H pages of W x C pixels.
    shape = series.shape
    is_channels_last = series.axes == "QYX" and shape[2] < shape[0] and is_short_axis(*shape[::-1])
    return resolve_axes(name, shape, "YXC" if is_channels_last else series.axes, options)


def _get_page_shape(series: Any) -> tuple[int, int]:
    return series.keyframe.imagelength, series.keyframe.imagewidth


def _is_thumbnail(series: Any, largest: Any) -> bool:
    """Return whether `series` is a pyramid level, a thumbnail or a slide's label."""
    (height, width), (full_height, full_width) = map(_get_page_shape, (series, largest))
    scale, tolerance = width / full_width, 1 + full_height / full_width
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


def _create_raster(name: str, series: Any, open_series: Any, axes: str, page_index: int) -> Raster:
    page = series.keyframe
    if page.photometric not in _COLOR_MODELS or page.dtype is None:
        kind = getattr(page.photometric, "name", page.photometric)
        raise ImageFileError(f"{name} has {kind} {page.dtype} samples: save it as RGB or grey")
    if series.dataoffset is not None and page.is_memmappable:
        path, dtype = page.parent.filehandle.path, page.dtype.newbyteorder(page.parent.byteorder)
        open_array = partial(map_array, path, dtype, series.dataoffset, series.shape)
        chunk_sizes = {}
    else:
        open_array = open_series
        height, width = page.tilelength or page.rowsperstrip, page.tilewidth or page.imagewidth
        chunk_sizes = {"y": height, "x": width}
    chunks = [chunk_sizes.get(axis, 1) for axis in axes]
    layout = SimpleNamespace(shape=series.shape, dtype=series.dtype, chunks=chunks)
    samples = ArraySamples(open_array, layout, axes, page_index)
    check_decoded_size(f"a strip or tile of {name}", (*samples.chunks, page.samplesperpixel))

    band_count, is_jpeg = samples.shape[2], page.compression in _JPEG_COMPRESSIONS
    extra_samples = enumerate(page.extrasamples, page.samplesperpixel - len(page.extrasamples))
    alpha_band = next((i for i, kind in extra_samples if kind != EXTRASAMPLE.UNSPECIFIED), None)
    if page.photometric == PHOTOMETRIC.RGB and band_count == 4 and not page.extrasamples:
        alpha_band = 3  # OpenCV omits the tag
    palette = None
    # With several channels, a palette is only the display colour of the first.
    if page.photometric == PHOTOMETRIC.PALETTE and band_count - (alpha_band is not None) == 1:
        # The standard specifies 16-bit entries; some writers store 8-bit ones.
        palette = (page.colormap.T >> (8 if page.colormap.max() > 255 else 0)).astype(np.uint8)
    color_model = _COLOR_MODELS[page.photometric]
    is_packed = page.dtype.kind in "iu" and page.bitspersample in range(8 * page.dtype.itemsize)
    return Raster(
        name,
        samples,
        alpha_band=alpha_band,
        bit_depth=page.bitspersample if is_packed else None,
        color_model="direct" if color_model == "ycbcr" and is_jpeg else color_model,
        nodata=float(page.tags["GDAL_NODATA"].value) if "GDAL_NODATA" in page.tags else None,
        palette=palette,
        is_lossy=is_jpeg,
    )


def _open_series(path: str, kind: str | None, series_index: int) -> Any:
    """Return a series as a NumPy array if it is small, and otherwise as a Zarr array."""
    with tifffile.TiffFile(path) as file:
        series = file.series(kind=kind)[series_index]
        if series.nbytes <= _MAX_IN_MEMORY_BYTES:
            return series.asarray()
        import zarr

        # The store reopens the file to read. With one worker, it would decode in Zarr's I/O thread.
        store = series.aszarr(level=0, maxworkers=max(2, os.process_cpu_count() or 1))
        return zarr.open_array(store, mode="r")


def _find_ome_pixels(file: Any, series: Any, series_index: int) -> Any:
    """Return the `Pixels` element of the OME-XML that describes `series`, or None."""
    if series.kind != "ome":
        return None
    elements = ElementTree.fromstring(file.ome_metadata).findall("{*}Image/{*}Pixels")
    return elements[series_index] if len(elements) == len(file.series) else None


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
