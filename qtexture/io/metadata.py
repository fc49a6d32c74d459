"""The spatial metadata of an image: orientation, resolution, pixel size and georeferencing."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .._core.arrays import Array
from .._core.windows import Window, get_window_shape
from . import ellipsoid
from .units import METRES_PER_UNIT, SECONDS_PER_UNIT, PixelSize, normalize_unit

# For each EXIF orientation: whether to transpose, then reverse the rows, then the columns.
_ORIENTATIONS = {
    1: (False, False, False),
    2: (False, False, True),
    3: (False, True, True),
    4: (False, True, False),
    5: (True, False, False),
    6: (True, False, True),
    7: (True, True, True),
    8: (True, True, False),
}
NO_UNIT, INCH, CENTIMETRE = 1, 2, 3  # the values of TIFF's ResolutionUnit
_SCREEN_DPI = (72, 96)
_MAX_NOMINAL_DPI = 200  # software writes 72 to 200 dpi without measuring anything
_MAX_PRINT_DPI = 2540  # 10 µm; a finer resolution is a microscope's


class StackAxis(NamedTuple):
    """An axis along which the pages of a stack lie."""

    name: str  # "z", "t", or any other name if the file does not declare one of these
    size: int
    step: float | None = None  # the distance or the interval between pages
    unit: str | None = None  # of `step`: a key of METRES_PER_UNIT or SECONDS_PER_UNIT


def create_stack_axis(name: object, size: int, step: float | None, unit_name: object) -> StackAxis:
    """Return a `StackAxis`, which is calibrated if `step` is positive and its unit suits it."""
    name, unit = str(name).lower(), normalize_unit(unit_name)
    name = "t" if name == "time" else name
    is_known = unit in (SECONDS_PER_UNIT if name == "t" else METRES_PER_UNIT)
    if is_known and step is not None and step > 0:
        return StackAxis(name, size, float(step), unit)
    return StackAxis(name, size)


@dataclass(frozen=True)
class SpatialMetadata:
    """The metadata that an image's results inherit."""

    resolution: tuple[float, float] | None = None  # pixels per `resolution_unit`: x, y
    resolution_unit: int = INCH
    pixel_size: PixelSize | None = None  # a calibration; it overrides the georeferencing's scale
    transform: Any = None  # affine.Affine, from (column, row) to map coordinates
    crs: Any = None  # rasterio.crs.CRS
    gcps: Any = None  # (ground control points, their CRS)
    rpcs: Any = None  # rational polynomial coefficients
    stack_axes: tuple[StackAxis, ...] = ()  # outermost first; the pages are in C order
    container: str | None = None  # "ome-tiff", "ome-zarr" or "imagej"
    ngff_offsets: tuple[tuple[str, float], ...] = ()  # OME-Zarr's translation in pixels, by axis
    is_print_size: bool = False  # `pixel_size` is from a dpi, which may not have been measured
    to_stored: tuple[int, ...] = (1, 0, 0, 0, 1, 0)  # the affine map that undoes EXIF orientation

    @property
    def is_georeferenced(self) -> bool:
        """Whether a transform, control points or polynomial coefficients locate the image."""
        return any(item is not None for item in (self.transform, self.gcps, self.rpcs))

    @property
    def length_unit(self) -> str | None:
        """The unit in which sizes are reported, or None if the image is not calibrated."""
        if self.pixel_size:
            return self.pixel_size.unit
        has_scale = self.crs and (self.crs.is_projected or self.crs.is_geographic)
        return "m" if has_scale and self.transform else None

    def get_position(self, page: int) -> dict[str, int]:
        """Return the index from 0 along each stack axis of `page`, which counts from 1."""
        indices = np.unravel_index(page - 1, [axis.size for axis in self.stack_axes] or 1)
        return {axis.name: int(i) for axis, i in zip(self.stack_axes, indices, strict=False)}

    def get_plane(self, page: int) -> dict[str, int]:
        """Return the `z` and `t` of `page`. Without such axes, the pages count as time."""
        if {axis.name for axis in self.stack_axes}.isdisjoint("zt"):
            return {"z": 0, "t": page - 1}
        return {name: self.get_position(page).get(name, 0) for name in "zt"}

    def calibrate(self, pixel_size: PixelSize | None) -> SpatialMetadata:
        """Return the metadata with `pixel_size`, unless that is None, and its resolution."""
        if pixel_size is None:
            return self
        width, height = pixel_size.metres
        return replace(
            self,
            pixel_size=pixel_size,
            resolution=(0.01 / width, 0.01 / height),
            resolution_unit=CENTIMETRE,
            is_print_size=False,
        )

    def calibrate_from_resolution(self) -> SpatialMetadata:
        """Return the metadata with the pixel size of its resolution, unless that is nominal."""
        if self.resolution is None or self.resolution_unit not in (INCH, CENTIMETRE):
            return self
        dpi = np.multiply(self.resolution, 2.54 if self.resolution_unit == CENTIMETRE else 1)
        if round(dpi[0]) in _SCREEN_DPI or (
            self.resolution_unit == INCH and round(dpi[0]) <= _MAX_NOMINAL_DPI
        ):
            return self
        is_print_size = bool(dpi[0] <= _MAX_PRINT_DPI)
        unit, units_per_inch = ("mm", 25.4) if is_print_size else ("µm", 25400)
        width, height = (units_per_inch / dpi).tolist()
        return replace(self, pixel_size=PixelSize(width, height, unit), is_print_size=is_print_size)

    def orient(self, orientation: int, stored_shape: tuple[int, ...]) -> SpatialMetadata:
        """Return the metadata of the image after `apply_orientation`."""
        transpose, reverse_rows, reverse_columns = _ORIENTATIONS[orientation]
        resolution, size, transform = self.resolution, self.pixel_size, self.transform
        if transpose:
            resolution = resolution and (resolution[1], resolution[0])
            size = size and PixelSize(size.height, size.width, size.unit)
        height, width = reversed(stored_shape[:2]) if transpose else stored_shape[:2]
        # The affine coefficients of x and y before the reversals.
        x = (-1, 0, width) if reverse_columns else (1, 0, 0)
        y = (0, -1, height) if reverse_rows else (0, 1, 0)
        to_stored = (*y, *x) if transpose else (*x, *y)
        if transform is not None:
            from rasterio import Affine

            transform = transform @ Affine(*to_stored)
        return replace(
            self, resolution=resolution, pixel_size=size, transform=transform, to_stored=to_stored
        )

    def downsample(self, step: int) -> SpatialMetadata:
        """Return the metadata of `image[::step, ::step]`, without control points or RPCs."""
        if step == 1:
            return self
        return SpatialMetadata(
            self.resolution and (self.resolution[0] / step, self.resolution[1] / step),
            self.resolution_unit,
            transform=self.transform and self.transform @ self.transform.scale(step),
            crs=self.crs,
        )

    def compute_pixel_sides(self, shape: tuple[int, int]) -> tuple[float, float] | None:
        """Return the height and width in metres of the central pixel, if they were measured."""
        if self.length_unit is None or self.is_print_size:
            return None
        if self.pixel_size:
            return self.pixel_size.metres[::-1]
        return ellipsoid.compute_pixel_sides(self.transform, self.crs, shape)

    def compute_area_map(self, window: Window) -> Array | None:
        """Return the (H, W) areas in m² of the pixels of `window`, or None if not calibrated."""
        if self.length_unit is None:
            return None
        if self.pixel_size:
            return np.broadcast_to(np.prod(self.pixel_size.metres), get_window_shape(window))
        return ellipsoid.compute_pixel_areas(self.transform, self.crs, window)


def resolve_orientation(value: Any, metadata: SpatialMetadata) -> int:
    """Return the EXIF orientation to apply, from 1 to 8. Viewers treat any other `value` as 1."""
    refers_to_stored_pixels = metadata.gcps or metadata.rpcs
    return int(value) if value in _ORIENTATIONS and not refers_to_stored_pixels else 1


def apply_orientation(stored: Array, orientation: int) -> Array:
    """Return a view of the `stored` image as a viewer displays it."""
    transpose, reverse_rows, reverse_columns = _ORIENTATIONS[orientation]
    image = stored.swapaxes(0, 1) if transpose else stored
    return image[:: -1 if reverse_rows else 1, :: -1 if reverse_columns else 1]


def get_stored_window(window: Window, shape: tuple[int, int], orientation: int) -> Window:
    """Return the stored position of `window` of the displayed image, whose size is `shape`."""
    transpose, *reversals = _ORIENTATIONS[orientation]
    rows, columns = (
        slice(size - span.stop, size - span.start) if is_reversed else span
        for span, size, is_reversed in zip(window, shape, reversals, strict=True)
    )
    return (columns, rows) if transpose else (rows, columns)
