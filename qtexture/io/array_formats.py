"""N-dimensional arrays as images: their axes, and the .npy, Zarr and OME-Zarr formats."""

import math
import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from .._core.preprocessing import MIN_SIDE, MaskedImage
from .._core.validation import require_large_extra
from .._core.windows import Window
from .metadata import SpatialMetadata
from .raster import ImageFileError, Raster, ReadOptions, check_decoded_size, get_page_index
from .units import create_pixel_size

CHANNEL_AXIS_HINT = ", or name the axis of the bands with --channel-axis (channel_axis in Python)"
_AXIS_CODES = {
    **dict.fromkeys(("y", "lat", "latitude", "row", "height"), "y"),
    **dict.fromkeys(("x", "lon", "longitude", "column", "width"), "x"),
    **dict.fromkeys(("c", "s", "channel", "band", "rgb", "wavelength"), "c"),
}


class ArraySamples:
    """The `Samples` of one image in the array that `open_array()` returns.

    `axes` has a code for each axis: y, x, c for bands, and p for pages. The array is opened again
    after unpickling, and a memory map for every read, so that its pages do not stay resident.
    """

    def __init__(
        self, open_array: Callable[[], Any], array: Any, axes: str, page_index: int = 0
    ) -> None:
        """`array` supplies only the shape, the dtype and any chunk shape."""
        self.open_array, self.axes, self.dtype = open_array, axes, np.dtype(array.dtype)
        self._array: Any = None
        height, width, band_count = (math.prod(select_sizes(array.shape, axes, a)) for a in "yxc")
        self.shape = height, width, band_count
        chunks = getattr(array, "chunks", (1,) * len(axes))
        self.chunks = chunks[axes.index("y")], chunks[axes.index("x")]
        self.page = np.unravel_index(page_index, select_sizes(array.shape, axes, "p") or 1)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_array": None}

    def read(self, window: Window, bands: Sequence[int]) -> MaskedImage:
        array = self.open_array() if self._array is None else self._array
        is_mapped = isinstance(array, np.memmap)
        self._array = None if is_mapped else array
        spans, page = {"y": window[0], "x": window[1], "c": slice(None)}, map(int, self.page)
        values = array[tuple(spans.get(axis) or next(page) for axis in self.axes)]
        kept_axes = self.axes.replace("p", "")
        values = np.moveaxis(values, [kept_axes.index("y"), kept_axes.index("x")], [0, 1])
        values = values.reshape(*values.shape[:2], -1)
        if list(bands) != list(range(self.shape[2])):
            values = values[..., list(bands)]
        native_dtype = self.dtype.newbyteorder("=")
        return MaskedImage(np.array(values, native_dtype, copy=is_mapped or None), None)


def select_sizes(shape: Sequence[int], axes: str, code: str) -> list[int]:
    """Return the sizes of the axes that have `code`."""
    return [size for size, axis in zip(shape, axes, strict=True) if axis == code]


def resolve_axes(
    name: str, shape: Sequence[int], axis_names: Sequence[Any] | None, options: ReadOptions
) -> str:
    """Return a code (y, x, c or p) for each axis: from its name, `options`, or else `shape`."""
    ndim = len(shape)
    if ndim < 2 or 0 in shape:
        raise ImageFileError(f"{name} holds an array of shape {tuple(shape)}, which is no image")
    axes = "".join(_AXIS_CODES.get(str(axis).lower(), "p") for axis in axis_names or ())
    is_named = axes.count("y") == axes.count("x") == 1
    if is_named and ("c" in axes or options.channel_axis is None):
        return axes
    if ndim == 2:
        return "yx"
    if options.channel_axis is not None:
        if options.channel_axis not in range(-ndim, ndim):
            raise ImageFileError(f"{name} has {ndim} axes, and no axis {options.channel_axis}")
        others, index = "yx".rjust(ndim - 1, "p"), options.channel_axis % ndim
        return others[:index] + "c" + others[index:]

    first, middle, last = shape[-3:]
    if last <= 4 or (last < first and is_short_axis(last, first, middle)):
        return "yxc".rjust(ndim, "p")
    is_first_short = is_short_axis(first, middle, last)
    if not is_first_short and options.page is None:
        raise ImageFileError(
            f"{name} has the ambiguous shape {tuple(shape)}: "
            f"pick a page of a stack with --page{CHANNEL_AXIS_HINT}"
        )
    has_bands = is_first_short and (first <= 4 or options.bands is not None)
    return ("cyx" if has_bands else "yx").rjust(ndim, "p")


def is_short_axis(size: int, *other_sizes: int) -> bool:
    """Return whether an axis is too short, beside the other two, to be a spatial axis."""
    return size < MIN_SIDE or 2 * size <= min(other_sizes)


def open_npy(name: str, options: ReadOptions) -> Raster:
    """Open a .npy file as a memory map."""
    return _open_array(name, partial(np.load, os.path.abspath(name), "r"), None, options)


def open_zarr(name: str, options: ReadOptions) -> Raster:
    """Open a Zarr array, a group of one array, or the largest level of an OME-Zarr image."""
    import zarr

    path = os.path.abspath(name)
    node: Any = zarr.open(path, mode="r")
    if isinstance(node, zarr.Group):
        attributes: Any = node.attrs.get("ome", node.attrs)
        if "bioformats2raw.layout" in attributes and "plate" not in attributes:
            series_count = sum(key.isdecimal() for key in node.group_keys())
            if series_count > 1:
                raise ImageFileError(f"{name} holds {series_count} images: name one, as {name}/0")
            return _open_ome_zarr(name, os.path.join(path, "0"), options)
        if "multiscales" in attributes:
            return _open_ome_zarr(name, path, options)
        # xarray stores each coordinate as a 1-D array beside the image.
        keys = [key for key, array in node.arrays() if array.ndim > 1]
        if len(keys) != 1:
            raise ImageFileError(f"{name} holds {sorted(node)}: name one, as in {name}/NAME")
        path, node = os.path.join(path, keys[0]), node[keys[0]]
    names = getattr(node.metadata, "dimension_names", None) or node.attrs.get("_ARRAY_DIMENSIONS")
    return _open_array(name, partial(zarr.open_array, path, mode="r"), names, options)


def _open_ome_zarr(name: str, path: str, options: ReadOptions) -> Raster:
    require_large_extra(f"{name} is an OME-Zarr store, which", ["ngff_zarr"])
    import ngff_zarr
    import zarr

    pyramid: Any = ngff_zarr.from_ngff_zarr(path)
    image, units = pyramid.images[0], pyramid.images[0].axes_units or {}
    # The level is read with Zarr: ngff-zarr's Dask array cannot be pickled for a cluster.
    level_path = os.path.join(path, pyramid.metadata.datasets[0].path)
    pixel_size = create_pixel_size(image.scale.get("x", 0), image.scale.get("y", 0), units.get("x"))
    return _open_array(
        name,
        partial(zarr.open_array, level_path, mode="r"),
        image.dims,
        options._replace(alpha=bool(options.alpha)),
        SpatialMetadata().calibrate(pixel_size),
    )


def _open_array(
    name: str,
    open_array: Callable[[], Any],
    axis_names: Sequence[Any] | None,
    options: ReadOptions,
    metadata: SpatialMetadata | None = None,
) -> Raster:
    array = open_array()
    axes = resolve_axes(name, array.shape, axis_names, options)
    page_count = math.prod(select_sizes(array.shape, axes, "p"))
    page_index = get_page_index(name, page_count, options.page, CHANNEL_AXIS_HINT)
    samples = ArraySamples(open_array, array, axes, page_index)
    check_decoded_size(f"a chunk of {name}", (*samples.chunks, 1))
    alpha_band = {2: 1, 4: 3}.get(samples.shape[2])
    raster = Raster(name, samples, alpha_band=alpha_band, metadata=metadata or SpatialMetadata())
    return raster.select_bands(options)
