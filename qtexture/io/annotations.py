"""Read GeoJSON annotations from QuPath or QGIS, and rasterise them by window."""

import json
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from rasterio import Affine, features, warp

from .._core.arrays import Array
from .._core.windows import Window, get_window_shape
from .atomic import PathLike
from .raster import ImageFileError, Raster

_LINE_RADIUS = 1.5  # pixels; lines and points have no width of their own
_LONGITUDE_LATITUDE = "OGC:CRS84"


class Annotations:
    """The features of a GeoJSON file, as areas in the pixel coordinates of `image`."""

    def __init__(self, path: PathLike, image: Raster) -> None:
        geometries, self.properties, crs = _parse_features(path)
        frame = shapely.box(0, 0, image.shape[1], image.shape[0])
        candidates = _iterate_pixel_geometries(geometries, crs, image)
        if crs is None and any("objectType" in each for each in self.properties):
            candidates = chain([geometries], candidates)  # QuPath ignores georeferencing
        for candidate in candidates:
            if shapely.intersects(frame, candidate).any():
                break
        else:
            raise ImageFileError(f"{path} has no feature that lies inside {image.name}")
        is_thin = shapely.get_dimensions(candidate) < 2
        candidate[is_thin] = shapely.buffer(candidate[is_thin], _LINE_RADIUS, quad_segs=2)
        self.geometries, self._bounds = candidate, shapely.bounds(candidate)
        # Smaller features are drawn last, so that one inside another keeps its class.
        self._drawing_order = np.argsort(-shapely.area(candidate), kind="stable")

    def rasterize(self, window: Window, values: Array) -> Array | None:
        """Draw each feature with its entry of `values`, unless that is 0.

        Returns an int32 array for `window`, or None if no feature's bounding box reaches it.
        """
        rows, columns = window
        is_drawn = (self._bounds[:, :2] <= (columns.stop, rows.stop)).all(axis=1) & (values > 0)
        is_drawn &= (self._bounds[:, 2:] >= (columns.start, rows.start)).all(axis=1)
        indices = self._drawing_order[is_drawn[self._drawing_order]]
        if not len(indices):
            return None
        return features.rasterize(
            zip(self.geometries[indices], values[indices].tolist(), strict=True),
            get_window_shape(window),
            transform=Affine.translation(columns.start, rows.start),
            dtype=np.int32,
        )

    def __getitem__(self, window: Window) -> Array:
        """Return the mask of the pixels of `window` that any feature covers."""
        covered = self.rasterize(window, np.ones(len(self.geometries), int))
        return np.zeros(get_window_shape(window), bool) if covered is None else covered > 0


def _parse_features(path: PathLike) -> tuple[Array, list[dict[str, Any]], str | None]:
    """Return the non-empty geometries, their properties, and the name of any declared CRS."""
    try:
        document = json.loads(Path(path).read_bytes())
        if isinstance(document, list):  # QuPath's export without "as FeatureCollection"
            document = {"features": document}
        items = [
            item if "geometry" in item else {"geometry": item}
            for item in document.get("features", [document])
        ]
        items = [item for item in items if item["geometry"]]
        geometries = np.array([shapely.geometry.shape(item["geometry"]) for item in items], object)
        crs = (document.get("crs") or {}).get("properties", {}).get("name")
        properties = [dict(item.get("properties") or {}) for item in items]
    except (
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        shapely.errors.ShapelyError,
    ) as error:
        raise ImageFileError(f"{path} is not valid GeoJSON ({error})") from error
    if not np.isfinite(shapely.get_coordinates(geometries)).all():
        raise ImageFileError(f"{path} has a coordinate that is NaN or infinite")
    indices = np.flatnonzero(~shapely.is_empty(geometries))
    return shapely.force_2d(geometries[indices]), [properties[i] for i in indices], crs


def _iterate_pixel_geometries(geometries: Array, crs: str | None, image: Raster) -> Iterator[Array]:
    """Yield `geometries` in pixels, for each coordinate system that the file may be in."""
    convert = partial(shapely.transform, interleaved=False)
    transform, image_crs = image.metadata.transform, image.metadata.crs
    if transform is not None:

        def to_pixels(x: Array, y: Array) -> Any:
            return ~transform @ (np.asarray(x), np.asarray(y))

        # GDAL would download a CRS that is given as a URL.
        if image_crs and not str(crs).lower().startswith(("http", "/vsi")):
            reproject = partial(warp.transform, crs or _LONGITUDE_LATITUDE, image_crs)
            reprojected = None
            with suppress(Exception):  # GDAL's private error types: no valid longitude or latitude
                reprojected = convert(geometries, lambda x, y: to_pixels(*reproject(x, y)))
            if reprojected is not None:
                yield reprojected
        if not (crs and image_crs):
            yield convert(geometries, to_pixels)
    if crs is None:
        yield geometries
    if transform is None:
        yield convert(geometries, lambda x, y: (x, -y))  # QGIS draws a plain image below y = 0
