"""Convert shapes between an image's pixels, its stored pixels and map coordinates."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
import shapely
from rasterio import CRS, Affine, features
from rasterio.transform import GCPTransformer, RPCTransformer

from .._core.arrays import Array
from .._core.windows import Window, get_window_shape
from .metadata import SpatialMetadata

FLIP_Y = Affine.scale(1, -1)  # QGIS draws an image without georeferencing below y = 0
_MAX_CURVED_SEGMENT = 64  # pixels; control points and RPCs bend a straight edge
_OUTSIDE_COORDINATE = 1e15  # of a point that has no position in the image's reference system

_map_coordinates = partial(shapely.transform, interleaved=False)


def get_map_crs(metadata: SpatialMetadata) -> Any:
    """Return the reference system of the image's map coordinates, or None."""
    if metadata.transform is not None:
        return metadata.crs
    if metadata.gcps:
        return metadata.gcps[1]
    return CRS.from_epsg(4326) if metadata.rpcs else None


def apply_affine(geometries: Array, transform: Affine) -> Array:
    """Return `geometries` with `transform` applied."""
    return _map_coordinates(geometries, lambda x, y: transform @ (x, y))


def rasterize_window(geometries: Array, values: Iterable[int], window: Window) -> Array:
    """Draw `geometries`, in pixel coordinates, with their `values` on int32 zeros for `window`."""
    offset = Affine.translation(window[1].start, window[0].start)
    shapes = zip(geometries, values, strict=True)
    return features.rasterize(shapes, get_window_shape(window), transform=offset, dtype=np.int32)


def convert_to_map(geometries: Array, metadata: SpatialMetadata) -> Array:
    """Convert `geometries` from the pixels of a georeferenced image to its map coordinates."""
    if metadata.transform is not None:
        return apply_affine(geometries, metadata.transform)
    with _create_transformer(metadata) as transformer:
        return _map_coordinates(
            shapely.segmentize(geometries, _MAX_CURVED_SEGMENT),
            lambda x, y: transformer.xy(y, x, offset="ul"),
        )


def convert_to_pixels(geometries: Array, crs: str | None, metadata: SpatialMetadata) -> Array:
    """Convert `geometries` from `crs`, or else from the image's own system, to its pixels."""
    if crs and (image_crs := get_map_crs(metadata)):
        from pyproj import Transformer

        reproject = Transformer.from_crs(crs, image_crs.to_wkt(), always_xy=True).transform
        geometries = _map_coordinates(geometries, lambda x, y: _replace_invalid(*reproject(x, y)))
    if metadata.transform is not None:
        return apply_affine(geometries, ~metadata.transform)
    with _create_transformer(metadata) as transformer:

        def to_pixels(x: Array, y: Array) -> tuple[Array, Array]:
            rows, columns = transformer.rowcol(x, y, op=np.positive)  # without rounding
            return _replace_invalid(columns, rows)

        return _map_coordinates(geometries, to_pixels)


def _create_transformer(metadata: SpatialMetadata) -> Any:
    return GCPTransformer(metadata.gcps[0]) if metadata.gcps else RPCTransformer(metadata.rpcs)


def _replace_invalid(x: Array, y: Array) -> tuple[Array, Array]:
    is_valid = np.isfinite(x) & np.isfinite(y)
    return np.where(is_valid, x, _OUTSIDE_COORDINATE), np.where(is_valid, y, _OUTSIDE_COORDINATE)
