"""Encode a map as TIFF, .npy or Zarr from its chunks, without holding it in memory."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from .._core.arrays import Array
from .chunks import ChunkSpool, MapLayout
from .geospatial import write_georeferencing
from .metadata import SpatialMetadata, StackAxis
from .overwriting import OutputKind, get_signature
from .units import METRES_PER_UNIT, SECONDS_PER_UNIT, UNIT_NAMES

_MAX_CLASSIC_TIFF_BYTES = 2**31
_NODATA_VALUES = {"labels": 0, "probabilities": np.nan, "anomaly": np.nan}
_IMAGEJ_UNITS = {"µm": "um", "Å": "angstrom", "in": "inch"}  # its description is ASCII
_NAMED_STACK_AXES = ("t", "z", "tz", "zt")


def write_npy(path: Path, kind: OutputKind, spool: ChunkSpool) -> None:
    """Write each row of each chunk at its offset. On a full disk, a memory map would crash."""
    layout = spool.layout
    height, width, *bands = layout.plane_shape
    pixel_bytes = math.prod(bands) * layout.dtype.itemsize
    with open(path, "wb") as file:
        header = {"descr": layout.dtype.str, "fortran_order": False, "shape": layout.shape}
        np.lib.format.write_array_header_1_0(file, header)
        data_offset = file.tell()
        for plane_index, (rows, columns), chunk in spool.iterate_chunks():
            for row, values in enumerate(chunk, plane_index * height + rows.start):
                file.seek(data_offset + (row * width + columns.start) * pixel_bytes)
                file.write(values.data)
        file.write(get_signature(kind).encode())  # NumPy ignores bytes after the array


def write_zarr(path: Path, kind: OutputKind, spool: ChunkSpool, metadata: SpatialMetadata) -> None:
    """Write a Zarr array or, for the labels of an OME-Zarr image, an OME-NGFF label image."""
    import zarr

    layout, stack_axes = spool.layout, _get_stack_axes(spool.layout, metadata)
    attributes: dict[str, Any] = {"description": get_signature(kind)}
    if kind == "labels" and metadata.container == "ome-zarr":
        attributes["ome"] = _create_ngff_metadata(stack_axes, metadata)
        zarr.create_group(path, attributes=attributes)
        path, attributes = path / "0", {}
    array = zarr.create_array(
        path,
        shape=layout.shape,
        dtype=layout.dtype,
        chunks=(1,) * len(stack_axes) + layout.chunk_shape,
        dimension_names=[*(axis.name for axis in stack_axes), *"yxc"[: len(layout.plane_shape)]],
        attributes=attributes,
    )
    plane_positions = list(np.ndindex(layout.stack_shape))
    for plane_index, window, chunk in spool.iterate_chunks():
        array[*plane_positions[plane_index], *window] = chunk


def _create_ngff_metadata(stack_axes: list[StackAxis], metadata: SpatialMetadata) -> dict[str, Any]:
    """Return the attributes of a label image of one level, in version 0.5 of OME-NGFF."""
    width, height, unit = metadata.pixel_size or (None, None, None)
    steps = [(axis.name, axis.step, axis.unit) for axis in stack_axes]
    axes, scale, translation = [], [], []
    for name, step, step_unit in [*steps, ("y", height, unit), ("x", width, unit)]:
        axes.append({"name": name, "type": "time" if name == "t" else "space"})
        if step_unit is not None:
            axes[-1]["unit"] = UNIT_NAMES[step_unit]
        scale.append(step or 1.0)
        translation.append(dict(metadata.ngff_offsets).get(name, 0) * scale[-1])
    transformations = [
        {"type": "scale", "scale": scale},
        {"type": "translation", "translation": translation},
    ]
    dataset = {"path": "0", "coordinateTransformations": transformations}
    multiscale = {"name": "labels", "axes": axes, "datasets": [dataset]}
    return {"version": "0.5", "multiscales": [multiscale], "image-label": {"source": {}}}


def write_tiff(
    path: Path,
    kind: OutputKind,
    spool: ChunkSpool,
    metadata: SpatialMetadata,
    palette: Array | None,
) -> None:
    """Write a tiled TIFF file. A stack has the ImageJ or OME metadata of its axes."""
    import tifffile

    layout = spool.layout
    has_bands = math.prod(layout.plane_shape[2:]) > 1
    is_big = math.prod(layout.shape) * layout.dtype.itemsize > _MAX_CLASSIC_TIFF_BYTES
    options: dict[str, Any] = {
        "data": spool.iterate_compressed(),
        "tile": layout.chunk_shape[:2],
        "photometric": "rgb" if kind == "overlay" else "minisblack",
    }
    if palette is not None:
        options |= {"photometric": "palette", "colormap": palette.T.astype(np.uint16) * 257}
    if metadata.resolution:
        options |= {"resolution": metadata.resolution, "resolutionunit": metadata.resolution_unit}

    stack_axes = _get_stack_axes(layout, metadata)
    names = "".join(axis.name for axis in stack_axes)
    plane_codes = "YXS" if has_bands else "YX"
    fits_imagej = kind != "probabilities" and layout.dtype != np.uint32 and not is_big
    if not stack_axes:
        options |= {"description": get_signature(kind), "metadata": None}
    elif names not in _NAMED_STACK_AXES:
        options["metadata"] = {"axes": "Q" * len(stack_axes) + plane_codes}
    elif metadata.container == "imagej" and fits_imagej:
        options |= {"data": spool.iterate_planes(), "tile": None}  # ImageJ cannot read tiles
        options |= _get_imagej_options(names.upper() + plane_codes, stack_axes, metadata)
    else:
        options |= _get_ome_options(names.upper() + plane_codes, stack_axes, metadata)
    tifffile.imwrite(
        path,
        shape=layout.stack_shape + layout.plane_shape[: len(plane_codes)],
        dtype=layout.dtype,
        planarconfig="contig" if has_bands else None,
        bigtiff=is_big,
        compression="zlib",
        software=get_signature(kind),
        **options,
    )
    if metadata.is_georeferenced:
        write_georeferencing(path, metadata, _NODATA_VALUES.get(kind))


def _get_imagej_options(
    codes: str, stack_axes: list[StackAxis], metadata: SpatialMetadata
) -> dict[str, Any]:
    fields: dict[str, Any] = {"axes": codes}
    options: dict[str, Any] = {"imagej": True, "metadata": fields}
    if size := metadata.pixel_size:
        options |= {"resolution": (1 / size.width, 1 / size.height), "resolutionunit": "none"}
        fields["unit"] = _IMAGEJ_UNITS.get(size.unit, size.unit)
    for axis in stack_axes:
        if axis.step and axis.name == "t":
            fields["finterval"] = axis.step * SECONDS_PER_UNIT[axis.unit or "s"]
        elif axis.step:
            fields["spacing"] = axis.step
            if axis.unit and size:  # in the unit of the pixel size
                fields["spacing"] *= METRES_PER_UNIT[axis.unit] / METRES_PER_UNIT[size.unit]
    return options


def _get_ome_options(
    codes: str, stack_axes: list[StackAxis], metadata: SpatialMetadata
) -> dict[str, Any]:
    fields: dict[str, Any] = {"axes": codes}
    steps = [
        ("TimeIncrement" if axis.name == "t" else "PhysicalSizeZ", axis.step, axis.unit)
        for axis in stack_axes
    ]
    if size := metadata.pixel_size:
        steps += [("PhysicalSizeX", size.width, size.unit)]
        steps += [("PhysicalSizeY", size.height, size.unit)]
    for name, step, unit in steps:
        if step and unit:
            fields |= {name: step, f"{name}Unit": unit}
    return {"ome": True, "metadata": fields}


def _get_stack_axes(layout: MapLayout, metadata: SpatialMetadata) -> list[StackAxis]:
    """Return the image's stack axes if the map has them all, and otherwise unnamed ones."""
    if tuple(axis.size for axis in metadata.stack_axes) == layout.stack_shape:
        return list(metadata.stack_axes)
    return [StackAxis(f"q{index}", size) for index, size in enumerate(layout.stack_shape)]
