"""N-dimensional arrays as images: their axes, and the .npy, MRC, Zarr and OME-Zarr formats."""

import copy
import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .._core.arrays import Array
from .._core.preprocessing import MIN_SIDE, MaskedImage
from .._core.windows import Window
from .metadata import SpatialMetadata, StackAxis, create_stack_axis
from .raster import ImageFileError, Raster, ReadOptions, check_decoded_size, get_page_index
from .units import create_pixel_size

type AxisScales = Mapping[str, tuple[float, Any]]  # the step and the unit, by axis name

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
        self._cache: dict[str, Any] = {}  # the opened array, which all pages share
        height, width, band_count = (math.prod(select_sizes(array.shape, axes, a)) for a in "yxc")
        self.shape = height, width, band_count
        chunks = getattr(array, "chunks", (1,) * len(axes))
        self.chunks = chunks[axes.index("y")], chunks[axes.index("x")]
        self.page_index, self._stack_shape = page_index, select_sizes(array.shape, axes, "p")

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_cache": {}}

    def shift_page(self, offset: int) -> ArraySamples | None:
        samples = copy.copy(self)
        samples.page_index, samples._cache = self.page_index + offset, self._cache
        return samples if 0 <= samples.page_index < math.prod(self._stack_shape) else None

    def read(self, window: Window, bands: Sequence[int]) -> MaskedImage:
        array = self._cache["array"] if self._cache else self.open_array()
        is_mapped = isinstance(array, np.memmap)
        if not is_mapped:
            self._cache["array"] = array
        spans = {"y": window[0], "x": window[1], "c": slice(None)}
        position = iter(np.unravel_index(self.page_index, self._stack_shape or 1))
        key = tuple(int(next(position)) if axis == "p" else spans[axis] for axis in self.axes)
        values = array[key]
        kept_axes = self.axes.replace("p", "")
        values = np.moveaxis(values, [kept_axes.index("y"), kept_axes.index("x")], [0, 1])
        values = values.reshape(*values.shape[:2], -1)
        if list(bands) != list(range(self.shape[2])):
            values = values[..., list(bands)]
        native_dtype = self.dtype.newbyteorder("=")
        values = np.array(values, native_dtype) if is_mapped else np.asarray(values, native_dtype)
        return MaskedImage(values, None)


def map_array(path: str, dtype: np.dtype[Any], offset: int, shape: tuple[int, ...]) -> Any:
    """Return a read-only memory map of the array at `offset` in a file."""
    return np.memmap(path, dtype, "r", offset, shape)


def select_sizes(shape: Sequence[int], axes: str, code: str) -> list[int]:
    """Return the sizes of the axes that have `code`."""
    return [size for size, axis in zip(shape, axes, strict=True) if axis == code]


def get_stack_axes(
    shape: Sequence[int], axes: str, axis_names: Sequence[Any] | None, scales: AxisScales
) -> tuple[StackAxis, ...]:
    """Return the axes with the code p that have more than one page."""
    names = axis_names or [f"axis {index}" for index in range(len(shape))]
    return tuple(
        create_stack_axis(name, size, *scales.get(name, (None, None)))
        for name, size, code in zip(names, shape, axes, strict=True)
        if code == "p" and size > 1
    )


def resolve_axes(
    name: str, shape: Sequence[int], axis_names: Sequence[Any] | None, options: ReadOptions
) -> str:
    """Return a code (y, x, c or p) for each axis: from its name, `options`, or else `shape`.

    Without names, the axes of the image are the last ones, and all before them hold pages.
    """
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
    return open_array_raster(name, partial(np.load, os.path.abspath(name), "r"), None, options)


def open_mrc(name: str, options: ReadOptions) -> Raster:
    """Open an MRC image, volume or image stack as a memory map."""
    import mrcfile

    with mrcfile.mmap(name, permissive=True) as file:
        data, angstroms = file.data, file.voxel_size
        if data is None:
            raise ImageFileError(f"{name} is truncated, or its MRC header is invalid")
        # `str` gives the shortest decimal of the float32.
        scales = {axis: (float(str(angstroms[axis])) / 10, "nm") for axis in "xyz"}
        axis_names = "tyx" if file.is_image_stack() else "tzyx"[-data.ndim :]
        open_array = partial(map_array, data.filename, data.dtype, data.offset, data.shape)
    return open_array_raster(name, open_array, axis_names, options, scales)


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
    return open_array_raster(name, partial(zarr.open_array, path, mode="r"), names, options)


def _open_ome_zarr(name: str, path: str, options: ReadOptions) -> Raster:
    import zarr

    attributes: Any = zarr.open_group(path, mode="r").attrs
    attributes = attributes.get("ome", attributes)
    multiscale = attributes["multiscales"][0]
    level = multiscale["datasets"][0]
    # The multiscale's own transformations apply after those of the level.
    transformations = level.get("coordinateTransformations") or []
    additional = multiscale.get("coordinateTransformations") or []
    axes = multiscale.get("axes", "tczyx")
    if "coordinateSystems" in multiscale:  # from version 0.6, each leads to a named system
        additional = [each for each in additional if each["type"] in ("scale", "sequence")][:1]
        output = (transformations + additional)[-1]["output"]
        systems = {each["name"]: each["axes"] for each in multiscale["coordinateSystems"]}
        axes = systems[output["name"]]
    axes = [{"name": axis} if isinstance(axis, str) else axis for axis in axes]
    names = [axis["name"] for axis in axes]
    identity = np.ones(len(axes)), np.zeros(len(axes))
    steps, origin = _compose_transformations(transformations + additional, *identity)
    offsets = np.divide(origin, steps, out=np.zeros(len(axes)), where=steps != 0)
    raster = open_array_raster(
        name,
        partial(zarr.open_array, os.path.join(path, level["path"]), mode="r"),
        ["c" if axis.get("type") == "channel" else axis["name"] for axis in axes],
        options._replace(alpha=bool(options.alpha)),
        {axis["name"]: (step, axis.get("unit")) for axis, step in zip(axes, steps, strict=True)},
    )
    channels = (attributes.get("omero") or {}).get("channels", ())
    return replace(
        raster,
        band_names=tuple(str(each.get("label") or "") for each in channels),
        metadata=replace(
            raster.metadata,
            container="ome-zarr",
            ngff_offsets=tuple(zip(names, offsets.tolist(), strict=True)),
        ),
    )


def _compose_transformations(
    transformations: list[dict[str, Any]], steps: Array, origin: Array
) -> tuple[Array, Array]:
    """Return the `steps` and the `origin` of the axes after OME-Zarr's `transformations`."""
    for each in transformations:
        steps, origin = _compose_transformations(each.get("transformations", []), steps, origin)
        scale = each.get("scale", 1)
        steps, origin = steps * scale, origin * scale + each.get("translation", 0)
    return steps, origin


def open_array_raster(
    name: str,
    open_array: Callable[[], Any],
    axis_names: Sequence[Any] | None,
    options: ReadOptions,
    scales: AxisScales | None = None,
) -> Raster:
    """Open the array that `open_array()` returns, whose axes may have names and `scales`."""
    array, scales = open_array(), scales or {}
    axes = resolve_axes(name, array.shape, axis_names, options)
    stack_axes = get_stack_axes(array.shape, axes, axis_names, scales)
    page_index = get_page_index(name, math.prod(axis.size for axis in stack_axes), options.page)
    samples = ArraySamples(open_array, array, axes, page_index)
    check_decoded_size(f"a chunk of {name}", (*samples.chunks, 1))
    (width, x_unit), (height, y_unit) = (scales.get(axis, (0, None)) for axis in "xy")
    pixel_size = create_pixel_size(width, height, x_unit, y_unit)
    metadata = SpatialMetadata(stack_axes=stack_axes).calibrate(pixel_size)
    alpha_band = {2: 1, 4: 3}.get(samples.shape[2])
    return Raster(name, samples, alpha_band=alpha_band, metadata=metadata).select_bands(options)
