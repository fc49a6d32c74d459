"""Write the connected components of a label map as polygons, for QuPath and QGIS."""

import json
import tempfile
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from itertools import chain, repeat
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely
from numpy.typing import ArrayLike
from rasterio import Affine, features

from .._core.arrays import Array
from .._core.legend import complete_class_names
from .._core.palette import ClassColors, get_label_colors
from .._core.validation import ClassNames, check_maximum, resolve_class_names, validate_labels
from .._core.windows import Window, get_full_window
from .atomic import PathLike, atomic_write
from .coordinates import FLIP_Y, apply_affine, convert_to_map, get_map_crs, rasterize_window
from .listing import InputFiles
from .metadata import SpatialMetadata
from .overwriting import check_replaceable, get_signature
from .reading import read_metadata
from .writing import get_output_format

_MAX_PENDING_VERTICES = 200_000  # a larger polygon ends at the tile seam, which bounds memory


type _Columns = dict[str, Array]
type _WriteBatch = Callable[[Array, _Columns, dict[str, int] | None], None]  # and QuPath's plane


class Regions(NamedTuple):
    """Polygons in pixel coordinates, and the label of each."""

    polygons: Array
    labels: Array


class _MeasuredRegions(NamedTuple):
    polygons: Array
    labels: Array
    areas: Array  # in m², or 0 if the image is not calibrated

    def select(self, is_selected: Array) -> _MeasuredRegions:
        return _MeasuredRegions(*(field[is_selected] for field in self))


def write_polygons(
    path: PathLike,
    labels: ArrayLike,
    like: PathLike | SpatialMetadata | None = None,
    class_names: ClassNames | None = None,
    class_colors: ClassColors | None = None,
    *,
    min_area: float = 0,
    force: bool = False,
) -> None:
    """Write each connected component of a label map as a polygon with holes.

    The polygons follow the pixel edges, and label 0 has none. Each has the properties `class`,
    `name`, `area` in pixels, `area_m2` if `like` is calibrated and, in GeoJSON, QuPath's
    `classification`.

    Parameters
    ----------
    path : str or path-like
        Ends in .geojson, .json or .gpkg.
    labels : (H, W) array of non-negative integers
    like : str or path-like, optional
        The image that was segmented. If it is georeferenced, the coordinates are in its reference
        system. Otherwise they are its stored pixels, from the top left corner: y is positive in
        GeoJSON, as QuPath expects, and negative in a GeoPackage, as QGIS does.
    class_names : mapping of int to str, or sequence of str in class order, optional
    class_colors : mapping of int to (r, g, b), optional
    min_area : float, default 0
        Components of fewer pixels are omitted.
    force : bool, default False
        Whether to replace a file that is not an earlier result.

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
    if not isinstance(like, SpatialMetadata):
        InputFiles([like]).check_output(path)
    with open_polygon_writer(
        path, labels.shape, read_metadata(like), names, class_colors, force, min_area
    ) as writer:
        window = get_full_window(labels.shape)
        writer.add(window, trace_regions(labels, window))


def trace_regions(labels: Array, window: Window) -> Regions:
    """Return the 4-connected components of `labels`, the tile at `window` of a larger map."""
    offset = Affine.translation(window[1].start, window[0].start)
    shapes = features.shapes(labels.astype(np.int32), labels > 0, transform=offset)
    rings, ring_offsets, polygon_offsets, values = [np.empty((0, 2))], [0], [0], []
    for geometry, value in shapes:
        for ring in geometry["coordinates"]:  # the shell, and then the holes
            rings.append(np.array(ring))
            ring_offsets.append(ring_offsets[-1] + len(ring))
        polygon_offsets.append(len(ring_offsets) - 1)
        values.append(value)
    polygons = shapely.from_ragged_array(
        shapely.GeometryType.POLYGON,
        np.concatenate(rings),
        (np.array(ring_offsets), np.array(polygon_offsets)),
    )
    return Regions(polygons, np.array(values, np.int64))


class PolygonWriter:
    """Takes the regions of tiles in row-major order, joins them across seams, and writes them."""

    def __init__(
        self,
        write_batch: _WriteBatch,
        shape: tuple[int, ...],
        metadata: SpatialMetadata,
        class_names: Mapping[int, str],
        min_area: float,
    ) -> None:
        self._write_batch, self._shape, self._metadata = write_batch, shape, metadata
        self._class_names, self._min_area = class_names, min_area
        self._pending: list[_MeasuredRegions] = []  # the regions that touch a seam
        self._page: int | None = None
        self._plane: dict[str, int] | None = None

    def set_page(self, page: int, plane: dict[str, int]) -> None:
        """Start `page` of a stack, which is at `plane`; see `Raster.plane`."""
        self._page, self._plane = page, plane

    def add(self, window: Window, regions: Regions) -> None:
        """Add the regions of the tile at `window`."""
        (rows, columns), (height, width) = window, self._shape
        measured = _MeasuredRegions(*regions, self._measure_areas(window, regions.polygons))
        edges = np.array([columns.start, rows.start, columns.stop, rows.stop])
        is_seam = edges != (0, 0, width, height)
        is_on_seam = ((shapely.bounds(regions.polygons) == edges) & is_seam).any(axis=1)
        self._write(measured.select(~is_on_seam))
        self._pending.append(measured.select(is_on_seam))
        if columns.stop < width:
            return
        # The row of tiles is complete. A polygon that reaches the next row stays pending.
        merged = self._merge_pending()
        is_open = (shapely.bounds(merged.polygons)[:, 3] == rows.stop) & (rows.stop < height)
        is_open &= shapely.get_num_coordinates(merged.polygons) <= _MAX_PENDING_VERTICES
        self._write(merged.select(~is_open))
        self._pending = [merged.select(is_open)]

    def _measure_areas(self, window: Window, polygons: Array) -> Array:
        """Sum the pixel areas under each polygon, as the table does."""
        area_map = self._metadata.compute_area_map(window)
        if area_map is None or not len(polygons):
            return np.zeros(len(polygons))
        if area_map.min() == area_map.max():
            return shapely.area(polygons) * area_map[0, 0]
        numbers = rasterize_window(polygons, range(1, len(polygons) + 1), window)
        return np.bincount(numbers.ravel(), area_map.ravel())[1:]

    def _merge_pending(self) -> _MeasuredRegions:
        polygons, labels, areas = map(np.concatenate, zip(*self._pending, strict=True))
        classes = np.unique(labels)
        parts, indices = shapely.get_parts(
            np.array([shapely.union_all(polygons[labels == label]) for label in classes], object),
            return_index=True,
        )
        # Each of the pending polygons lies in one part.
        points = shapely.STRtree(shapely.point_on_surface(polygons))
        part_indices, polygon_indices = points.query(parts, predicate="contains")
        part_areas = np.bincount(part_indices, areas[polygon_indices], len(parts))
        return _MeasuredRegions(parts, classes[indices], part_areas)

    def _write(self, regions: _MeasuredRegions) -> None:
        polygons, labels, areas = regions.select(shapely.area(regions.polygons) >= self._min_area)
        class_names = complete_class_names(self._class_names, np.unique(labels))
        names = [class_names[label] for label in labels.tolist()]
        columns = {"class": labels, "name": np.array(names, object)}
        columns["area"] = shapely.area(polygons).round().astype(np.int64)
        if self._metadata.length_unit:
            columns["area_m2"] = areas.astype(float)
        if self._page is not None:
            columns["page"] = np.full(len(labels), self._page)
        if self._metadata.is_georeferenced:
            polygons = convert_to_map(polygons, self._metadata)
        else:  # QuPath and QGIS ignore EXIF orientation
            polygons = apply_affine(polygons, Affine(*self._metadata.to_stored))
        self._write_batch(polygons, columns, self._plane)


@contextmanager
def open_polygon_writer(
    path: PathLike,
    shape: tuple[int, ...],
    metadata: SpatialMetadata,
    class_names: Mapping[int, str],
    class_colors: ClassColors | None,
    force: bool = False,
    min_area: float = 0,
) -> Iterator[PolygonWriter]:
    """Yield a writer for a label map of `shape`. The file appears if the caller succeeds."""
    is_geojson = get_output_format(path, "polygons") == "geojson"
    check_replaceable(path, "polygons", force)
    open_file = (
        partial(_open_geojson, class_colors=class_colors) if is_geojson else _open_geopackage
    )
    with atomic_write(path) as temporary, open_file(temporary, metadata) as write_batch:
        yield PolygonWriter(write_batch, shape, metadata, class_names, min_area)


@contextmanager
def _open_geojson(
    path: Path, metadata: SpatialMetadata, class_colors: ClassColors | None
) -> Iterator[_WriteBatch]:
    header: dict[str, Any] = {"type": "FeatureCollection", "generator": get_signature("polygons")}
    if crs := get_map_crs(metadata):  # without this member, a reader assumes longitude and latitude
        authority = crs.to_authority(confidence_threshold=100)
        if authority == ("EPSG", "4326"):
            authority = "OGC", "CRS84"  # the same system, with longitude first
        name = "urn:ogc:def:crs:{}::{}".format(*authority) if authority else crs.to_wkt()
        header["crs"] = {"type": "name", "properties": {"name": name}}
    separators = chain(["\n"], repeat(",\n"))

    def write_batch(polygons: Array, columns: _Columns, plane: dict[str, int] | None) -> None:
        # RFC 7946: exterior rings are anticlockwise.
        geometries = shapely.to_geojson(shapely.orient_polygons(polygons))
        colors = get_label_colors(columns["class"], class_colors).tolist()
        rows = zip(*(column.tolist() for column in columns.values()), strict=True)
        for geometry, color, row in zip(geometries, colors, rows, strict=True):
            properties = dict(zip(columns, row, strict=True))
            properties["objectType"] = "annotation"
            properties["classification"] = {"name": properties["name"], "color": color}
            if plane:  # the channel -1 is all channels
                geometry = _append_member(geometry, "plane", json.dumps({"c": -1} | plane))
            feature = json.dumps({"type": "Feature", "properties": properties})
            file.write(next(separators) + _append_member(feature, "geometry", geometry))

    with open(path, "w", encoding="ascii") as file:
        file.write(json.dumps(header).removesuffix("}") + ', "features": [')
        yield write_batch
        file.write("\n]}\n")


def _append_member(json_object: str, name: str, json_value: str) -> str:
    """Add a member to a serialized object, without parsing either text again."""
    return json_object.removesuffix("}") + f', "{name}": {json_value}' + "}"


@contextmanager
def _open_geopackage(path: Path, metadata: SpatialMetadata) -> Iterator[_WriteBatch]:
    import pyogrio

    crs = get_map_crs(metadata)

    def write_batch(polygons: Array, columns: _Columns, plane: dict[str, int] | None) -> None:
        if not metadata.is_georeferenced:
            polygons = apply_affine(polygons, FLIP_Y)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "'crs' was not provided")
            pyogrio.raw.write(
                package,
                shapely.to_wkb(polygons),
                list(columns.values()),
                list(columns),
                geometry_type="Polygon",
                crs=crs.to_wkt() if crs else None,
                append=package.exists(),
                layer_options={"DESCRIPTION": get_signature("polygons")},
            )

    # GDAL needs the extension, which `path` lacks.
    with tempfile.TemporaryDirectory(prefix=".", dir=path.parent) as directory:
        package = Path(directory, "polygons.gpkg")
        yield write_batch
        package.rename(path)
