"""N-dimensional arrays as images: their axes, and the .npy, MRC, Zarr and OME-Zarr formats."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._core.arrays import Array
from .._core.preprocessing import MAX_COLOR_CHANNELS, find_short_axis
from .metadata import SpatialMetadata, StackAxis, create_stack_axis
from .raster import ImageFileError, Raster, ReadOptions, check_decoded_size
from .samples import MappedArray, Samples
from .units import create_pixel_size

type AxisScales = Mapping[str, tuple[float, Any]]  # the step and the unit, by axis name

CHANNEL_AXIS_HINT = ", or name the axis of the bands with --channel-axis (channel_axis in Python)"
_AXIS_CODES = {
    **dict.fromkeys(("y", "lat", "latitude", "row", "height"), "y"),
    **dict.fromkeys(("x", "lon", "longitude", "column", "width"), "x"),
    **dict.fromkeys(("c", "s", "channel", "band", "rgb", "wavelength"), "c"),
}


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
    axes = _get_axis_codes(axis_names)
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

    short_axis = find_short_axis(shape[-3:])
    if short_axis == 2:
        return "yxc".rjust(ndim, "p")
    if short_axis is None and options.page is None:
        raise ImageFileError(
            f"{name} has the ambiguous shape {tuple(shape)}: "
            f"pick a page of a stack with --page{CHANNEL_AXIS_HINT}"
        )
    has_bands = short_axis == 0 and (shape[-3] <= MAX_COLOR_CHANNELS or options.bands is not None)
    return ("cyx" if has_bands else "yx").rjust(ndim, "p")


def _get_axis_codes(axis_names: Sequence[Any] | None) -> str:
    return "".join(_AXIS_CODES.get(str(name).lower(), "p") for name in axis_names or ())


def open_npy(name: str, options: ReadOptions) -> Raster:
    """Open a .npy file as a memory map."""
    return open_array_raster(name, MappedArray(np.load(name, "r")), None, options)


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
        return open_array_raster(name, MappedArray(data), axis_names, options, scales)


def open_zarr(name: str, options: ReadOptions) -> Raster:
    """Open a Zarr array, a group of one array, or the largest level of an OME-Zarr image."""
    import zarr

    node: Any = zarr.open(os.path.abspath(name), mode="r")
    if isinstance(node, zarr.Group):
        attributes: Any = node.attrs.get("ome", node.attrs)
        if "bioformats2raw.layout" in attributes and "plate" not in attributes:
            series_count = sum(key.isdecimal() for key in node.group_keys())
            if series_count > 1:
                raise ImageFileError(f"{name} holds {series_count} images: name one, as {name}/0")
            return _open_ome_zarr(name, node["0"], options)
        if "multiscales" in attributes:
            return _open_ome_zarr(name, node, options)
        # xarray stores each coordinate as a 1-D array beside the image.
        keys = [key for key, array in node.arrays() if array.ndim > 1]
        if len(keys) != 1:
            raise ImageFileError(f"{name} holds {sorted(node)}: name one, as in {name}/NAME")
        node = node[keys[0]]
    names = getattr(node.metadata, "dimension_names", None) or node.attrs.get("_ARRAY_DIMENSIONS")
    return open_array_raster(name, node, names, options)


def _open_ome_zarr(name: str, group: Any, options: ReadOptions) -> Raster:
    attributes = group.attrs.get("ome", group.attrs)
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
        group[level["path"]],
        ["c" if axis.get("type") == "channel" else axis["name"] for axis in axes],
        options._replace(alpha=bool(options.alpha)),  # a channel is alpha only on request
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
    array: Any,
    axis_names: Sequence[Any] | None,
    options: ReadOptions,
    scales: AxisScales | None = None,
) -> Raster:
    """Open the `array` of a `Samples`. Its axes may have names and `scales`."""
    scales = scales or {}
    axes = resolve_axes(name, array.shape, axis_names, options)
    samples = Samples(array, axes)
    check_decoded_size(f"a chunk of {name}", (*samples.chunks, 1))
    (width, x_unit), (height, y_unit) = (scales.get(axis, (0, None)) for axis in "xy")
    metadata = SpatialMetadata(stack_axes=get_stack_axes(array.shape, axes, axis_names, scales))
    raster = Raster(
        name,
        samples,
        alpha_band=samples.alpha_candidate,
        metadata=metadata.calibrate(create_pixel_size(width, height, x_unit, y_unit)),
        bands_may_be_pages=axes == "cyx" and "c" not in _get_axis_codes(axis_names),
    )
    return raster.select_page(options.first_page).select_bands(options)
