"""Locate annotations on an image, and rasterise them by window."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import shapely
from rasterio import Affine

from .._core.arrays import Array
from .._core.windows import Window, get_full_window, get_window_shape
from .annotation_formats import Annotations, read_annotations
from .atomic import PathLike
from .coordinates import FLIP_Y, apply_affine, convert_to_pixels, get_map_crs, rasterize_window
from .raster import ImageFileError, Raster, check_same_size

_LINE_RADIUS = 1.5  # pixels; lines and points have no width of their own
_LONGITUDE_LATITUDE = "OGC:CRS84"
_NO_PAGE, _EVERY_PAGE = 0, -1


class PixelShapes:
    """The features of an annotation file, as areas in the pixel coordinates of an image."""

    def __init__(self, annotations: Annotations, image: Raster) -> None:
        self._planes = [feature.plane for feature in annotations.features]
        self._program = annotations.program
        geometries = _convert_to_image(annotations, image)
        is_thin = shapely.area(geometries) == 0
        geometries[is_thin] = shapely.buffer(geometries[is_thin], _LINE_RADIUS, quad_segs=2)
        self._geometries, self._bounds = geometries, shapely.bounds(geometries)
        # Smaller features are drawn last, so that one inside another keeps its class.
        self._drawing_order = np.argsort(-shapely.area(geometries), kind="stable")

    def find_pages(self, image: Raster, default_page: int) -> Array:
        """Return each feature's page, or `_NO_PAGE` if `image` has none at its position."""
        # QuPath omits the plane of the first page.
        default_plane = (0, 0) if self._program == "qupath" else None
        planes = [plane or default_plane for plane in self._planes]
        # On a 2-D image, ImageJ's position is a channel. If all features have one plane, the image
        # is that page, exported from its stack.
        if image.page_count == 1 and (self._program == "imagej" or len(set(planes)) == 1):
            return np.ones(len(planes), int)
        pages = {plane: image.find_page(*plane) if plane else default_page for plane in set(planes)}
        return np.array([pages[plane] or _NO_PAGE for plane in planes], int)

    def overlaps(self, window: Window) -> Array:
        """Return whether each feature's bounding box overlaps `window`."""
        rows, columns = window
        starts_before_end = (self._bounds[:, :2] < (columns.stop, rows.stop)).all(axis=1)
        return starts_before_end & (self._bounds[:, 2:] > (columns.start, rows.start)).all(axis=1)

    def rasterize(self, window: Window, values: Array) -> Array | None:
        """Draw each feature with its entry of `values`, unless that is 0.

        Returns an int32 array for `window`, or None if no feature's bounding box reaches it.
        """
        is_drawn = self.overlaps(window) & (values > 0)
        indices = self._drawing_order[is_drawn[self._drawing_order]]
        if not len(indices):
            return None
        return rasterize_window(self._geometries[indices], values[indices].tolist(), window)


@dataclass(frozen=True)
class _AnnotationMask:
    """The pixels that the features on `page` cover."""

    shapes: PixelShapes
    feature_pages: Array
    page: int

    def select_page(self, image: Raster) -> _AnnotationMask:
        return replace(self, page=image.page)

    def __getitem__(self, window: Window) -> Array:
        is_on_page = np.isin(self.feature_pages, (self.page, _EVERY_PAGE))
        covered = self.shapes.rasterize(window, is_on_page.astype(int))
        return np.zeros(get_window_shape(window), bool) if covered is None else covered > 0


def open_annotation_mask(path: PathLike, image: Raster) -> Any:
    """Open an annotation file as the mask of `image`."""
    annotations = read_annotations(path)
    shapes = PixelShapes(annotations, image)
    if not shapes.overlaps(get_full_window(image.shape)).any():
        raise ImageFileError(f"{path} has no feature that lies inside {image.name}")
    feature_pages = np.full(len(annotations.features), _EVERY_PAGE)
    if any(feature.plane for feature in annotations.features):
        feature_pages = shapes.find_pages(image, default_page=_EVERY_PAGE)
    return _AnnotationMask(shapes, feature_pages, image.page)


def _convert_to_image(annotations: Annotations, image: Raster) -> Array:
    """Return the geometries in the pixel coordinates of `image`."""
    geometries = shapely.force_2d(np.array([f.geometry for f in annotations.features], object))
    points, metadata = shapely.get_coordinates(geometries), image.metadata
    if annotations.program == "labelme" or not len(points):  # LabelMe applies EXIF orientation
        check_same_size(str(annotations.path), annotations.image_shape or image.shape, image)
        return geometries
    from_stored = ~Affine(*metadata.to_stored)
    if annotations.program != "gis":
        return apply_affine(geometries, from_stored)

    crs, fits_degrees = annotations.crs, bool((abs(points) <= (180, 90)).all())
    if metadata.is_georeferenced:
        image_crs = get_map_crs(metadata)
        if not crs and fits_degrees and image_crs and image_crs.is_projected:
            crs = _LONGITUDE_LATITUDE  # RFC 7946
        try:
            return convert_to_pixels(geometries, crs, metadata)
        except RuntimeError as error:  # the base of pyproj's exceptions
            raise ImageFileError(
                f"{annotations.path} cannot be reprojected onto {image.name} ({error})"
            ) from error
    # QGIS draws a plain image below y = 0, and declares the project's reference system anyway.
    is_below_origin = np.median(points[:, 1]) < 0
    is_within_one_pixel = fits_degrees and 0 < np.ptp(points, axis=0).max() < 1
    if is_within_one_pixel or (crs and not is_below_origin):
        raise ImageFileError(
            f"{annotations.path} is in map coordinates, but {image.name} is not georeferenced"
        )
    return apply_affine(geometries, from_stored @ FLIP_Y if is_below_origin else from_stored)
