"""The ground size of a georeferenced image's pixels, on the ellipsoid of its reference system.

A projection's own scale is used where it is true to 1%, so that UTM pixels have round sizes.
"""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from .._core.arrays import Array
from .._core.windows import Window, get_window_shape

_MAX_PROJECTION_ERROR = 0.01
# The scale is constant over a group of pixels that is at most this wide.
_MAX_GROUP_METRES, _MAX_GROUP_PIXELS = 1000, 16
_EARTH_RADIUS = 6.4e6  # metres; only sets the size of a group
_DIFFERENCE_STEP = 0.05  # of a group's side


def compute_pixel_areas(transform: Any, crs: Any, window: Window) -> Array:
    """Return the (H, W) areas in m² of the pixels of `window`; 0 for those off the globe."""
    side = _get_group_side(transform, crs)
    # Groups are aligned with the image, so a pixel's area does not depend on the window.
    rows, columns = (np.arange(span.start, span.stop) // side for span in window)
    y, x = ((np.arange(each[0], each[-1] + 1) + 0.5) * side for each in (rows, columns))
    down, across = _compute_ground_vectors(transform, crs, *np.meshgrid(x, y), side)
    areas = np.nan_to_num(np.linalg.norm(np.cross(down, across), axis=-1))
    if crs.is_projected:
        areas = _prefer_nominal(areas, abs(transform.determinant) * crs.units_factor[1] ** 2)
    if (areas == areas[0, 0]).all():
        return np.broadcast_to(areas[0, 0], get_window_shape(window))
    return areas[np.ix_(rows - rows[0], columns - columns[0])]


def compute_pixel_sides(
    transform: Any, crs: Any, shape: tuple[int, int]
) -> tuple[float, float] | None:
    """Return the central pixel's height and width in metres, or None if it is off the globe."""
    x, y = np.array([shape[1] / 2]), np.array([shape[0] / 2])
    vectors = _compute_ground_vectors(transform, crs, x, y, _get_group_side(transform, crs))
    sides = np.linalg.norm(vectors, axis=-1).ravel()
    if crs.is_projected:
        nominal = np.hypot((transform.b, transform.a), (transform.e, transform.d))
        sides = _prefer_nominal(sides, nominal * crs.units_factor[1])
    return (float(sides[0]), float(sides[1])) if (sides > 0).all() else None


def _prefer_nominal(measured: Array, nominal: Array | float) -> Array:
    return np.where(abs(measured / nominal - 1) <= _MAX_PROJECTION_ERROR, nominal, measured)


def _get_group_side(transform: Any, crs: Any) -> int:
    # The unit's factor converts to metres or, for an angle, to radians.
    metres_per_unit = crs.units_factor[1] * (1 if crs.is_projected else _EARTH_RADIUS)
    pixel_metres = math.sqrt(abs(transform.determinant)) * metres_per_unit
    return int(np.clip(_MAX_GROUP_METRES / pixel_metres, 1, _MAX_GROUP_PIXELS))


def _compute_ground_vectors(
    transform: Any, crs: Any, x: Array, y: Array, group_side: int
) -> tuple[Array, Array]:
    """Return the (..., 3) geocentric vectors of one pixel down and one across, at `x`, `y`.

    They are central differences, and NaN off the globe.
    """
    transformer, step = _create_geocentric_transformer(crs.to_wkt()), _DIFFERENCE_STEP * group_side

    def locate(x: Array, y: Array) -> Array:
        points = np.stack(transformer.transform(*(transform @ (x, y)), np.zeros(x.shape)), axis=-1)
        return np.where(np.isfinite(points), points, np.nan)

    down = locate(x, y + step) - locate(x, y - step)
    across = locate(x + step, y) - locate(x - step, y)
    return down / (2 * step), across / (2 * step)


@lru_cache(maxsize=8)
def _create_geocentric_transformer(wkt: str) -> Any:
    from pyproj import Transformer
    from pyproj.crs import CRS, GeocentricCRS

    crs: Any = CRS(wkt).to_2d()
    return Transformer.from_crs(crs, GeocentricCRS(datum=crs.geodetic_crs.datum), always_xy=True)
