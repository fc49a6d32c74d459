"""Write the connected components of a label map as GeoJSON polygons, for QuPath and QGIS."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import IO, Any, NamedTuple

import numpy as np
import shapely
from numpy.typing import ArrayLike
from rasterio import Affine, features

from .._core.arrays import Array
from .._core.palette import ClassColors, get_label_colors
from .._core.validation import ClassNames, check_maximum, resolve_class_names, validate_labels
from .._core.windows import Window, get_full_window
from .atomic import PathLike, atomic_write
from .metadata import SpatialMetadata
from .overwriting import check_replaceable, get_signature
from .reading import read_metadata
from .writing import get_output_format

_MAX_PENDING_VERTICES = 200_000  # a larger polygon ends at the tile seam, which bounds memory


class Regions(NamedTuple):
    """Polygons in pixel coordinates, and the label of each."""

    polygons: Array
    labels: Array

    def select(self, is_selected: Array) -> Regions:
        """Return the regions where `is_selected` is True."""
        return Regions(self.polygons[is_selected], self.labels[is_selected])


def write_polygons(
    path: PathLike,
    labels: ArrayLike,
    like: PathLike | SpatialMetadata | None = None,
    class_names: ClassNames | None = None,
    class_colors: ClassColors | None = None,
) -> None:
    """Write each connected component of a label map as a GeoJSON polygon with holes.

    The polygons follow the pixel edges, and label 0 has none. Each has the properties `class`,
    `name`, `area` in pixels, `area_m2` if `like` is calibrated, and QuPath's `classification`.

    Parameters
    ----------
    path : str or path-like
        Ends in .geojson or .json.
    labels : (H, W) array of non-negative integers
    like : str or path-like, optional
        The image that was segmented. If it has a map transform, the coordinates are in its
        reference system. Otherwise they are pixels from the top left corner.
    class_names : mapping of int to str, or sequence of str in class order, optional
    class_colors : mapping of int to (r, g, b), optional

    Examples
    --------
    >>> import json, pathlib, tempfile, qtexture as qt
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     path = pathlib.Path(directory, "regions.geojson")
    ...     qt.write_polygons(path, [[1, 1], [0, 2]], class_names=["tumour", "stroma"])
    ...     features = json.loads(path.read_text())["features"]
    >>> [(each["properties"]["name"], each["properties"]["area"]) for each in features]
    [('tumour', 2), ('stroma', 1)]
    """
    labels = validate_labels(labels)
    check_maximum("labels", int(labels.max()), 2**31 - 1)
    names = resolve_class_names(class_names, () if class_names is None else np.unique(labels))
    with open_polygon_writer(
        path, labels.shape, read_metadata(like), names, class_colors
    ) as writer:
        window = get_full_window(labels.shape)
        writer.add(window, trace_regions(labels, window))


def trace_regions(labels: Array, window: Window) -> Regions:
    """Return the 4-connected components of `labels`, the tile at `window` of a larger map."""
    offset = Affine.translation(window[1].start, window[0].start)
    shapes = features.shapes(labels.astype(np.int32), labels > 0, transform=offset)
    polygons, values = [], []
    for geometry, value in shapes:
        shell, *holes = map(np.array, geometry["coordinates"])
        polygons.append(shapely.Polygon(shell, holes))
        values.append(value)
    return Regions(np.array(polygons, object), np.array(values, np.int64))


class PolygonWriter:
    """Takes the regions of tiles in row-major order, joins them across seams, and writes them."""

    def __init__(
        self,
        file: IO[str],
        shape: tuple[int, ...],
        metadata: SpatialMetadata,
        class_names: Mapping[int, str],
        class_colors: ClassColors | None,
    ) -> None:
        self._file, self._shape, self._metadata = file, shape, metadata
        self._class_names, self._class_colors = class_names, class_colors
        self._pending: list[Regions] = []  # the regions that touch a seam
        self._separator = "\n"

    def add(self, window: Window, regions: Regions) -> None:
        """Add the regions of the tile at `window`."""
        (rows, columns), (height, width) = window, self._shape
        edges = np.array([columns.start, rows.start, columns.stop, rows.stop])
        is_seam = edges != (0, 0, width, height)
        is_on_seam = ((shapely.bounds(regions.polygons) == edges) & is_seam).any(axis=1)
        self._write(regions.select(~is_on_seam))
        self._pending.append(regions.select(is_on_seam))
        if columns.stop < width:
            return
        merged = self._merge_pending()
        is_open = (shapely.bounds(merged.polygons)[:, 3] == rows.stop) & (rows.stop < height)
        is_open &= shapely.get_num_coordinates(merged.polygons) <= _MAX_PENDING_VERTICES
        self._write(merged.select(~is_open))
        self._pending = [merged.select(is_open)]

    def _merge_pending(self) -> Regions:
        polygons, labels = map(np.concatenate, zip(*self._pending, strict=True))
        classes = np.unique(labels)
        parts, indices = shapely.get_parts(
            np.array([shapely.union_all(polygons[labels == label]) for label in classes], object),
            return_index=True,
        )
        return Regions(parts, classes[indices])

    def _write(self, regions: Regions) -> None:
        polygons, labels = regions
        if not len(labels):
            return
        areas, centroids = (
            shapely.area(polygons),
            shapely.get_coordinates(shapely.centroid(polygons)),
        )
        pixel_areas = self._metadata.compute_pixel_areas(centroids[:, 1], centroids[:, 0])
        if (transform := self._metadata.transform) is not None:
            polygons = shapely.transform(
                polygons, lambda x, y: transform @ (x, y), interleaved=False
            )
        polygons = shapely.orient_polygons(polygons)  # RFC 7946: exterior rings are anticlockwise
        colors = get_label_colors(labels, self._class_colors).tolist()
        for index, label in enumerate(labels.tolist()):
            name = self._class_names.get(label, f"class {label}")
            properties: dict[str, Any] = {"class": label, "name": name, "area": round(areas[index])}
            if pixel_areas is not None:
                properties["area_m2"] = areas[index] * pixel_areas[index]
            properties["objectType"] = "annotation"
            properties["classification"] = {"name": name, "color": colors[index]}
            self._file.write(
                f'{self._separator}{{"type": "Feature", "properties": {json.dumps(properties)}, '
                f'"geometry": {shapely.to_geojson(polygons[index])}}}'
            )
            self._separator = ",\n"


@contextmanager
def open_polygon_writer(
    path: PathLike,
    shape: tuple[int, ...],
    metadata: SpatialMetadata,
    class_names: Mapping[int, str],
    class_colors: ClassColors | None,
) -> Iterator[PolygonWriter]:
    """Yield a writer for a label map of `shape`. The file appears when the block succeeds."""
    get_output_format(path, "polygons")
    check_replaceable(path, "polygons")
    header: dict[str, Any] = {"type": "FeatureCollection", "generator": get_signature("polygons")}
    if metadata.crs:  # without this member, a reader assumes longitude and latitude
        authority = metadata.crs.to_authority(confidence_threshold=100)
        if authority == ("EPSG", "4326"):
            authority = "OGC", "CRS84"  # the same system, with longitude first
        name = "urn:ogc:def:crs:{}::{}".format(*authority) if authority else metadata.crs.to_wkt()
        header["crs"] = {"type": "name", "properties": {"name": name}}
    with atomic_write(path) as temporary, open(temporary, "w", encoding="ascii") as file:
        file.write(json.dumps(header)[:-1] + ', "features": [')
        yield PolygonWriter(file, shape, metadata, class_names, class_colors)
        file.write("\n]}\n")
