"""Parse annotation files: GeoJSON, LabelMe, Shapefile, GeoPackage and ImageJ ROIs."""

import base64
import io
import json
import os
import re
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import compress
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import shapely

from .atomic import PathLike
from .raster import ImageFileError

MAX_ANNOTATION_BYTES = 200 * 10**6
_MAX_COORDINATE = 1e9  # the Earth's circumference is 1.3e8 feet
_GIS_SIGNATURES = {".shp": b"\0\0\x27\x0a", ".gpkg": b"SQLite format 3\0"}
_QUPATH_DETECTION_TYPES = ("detection", "cell", "tile", "tmaCore", "tma_core")
_QUPATH_DETECTION_IDS = ("PathDetectionObject", "PathCellObject", "PathTileObject")  # version 0.2
_AUTOMATIC_ROI_NAME = re.compile(r"\d{4,}(-\d+)+")  # the slice, row and column


class Feature(NamedTuple):
    """A shape and what its file states about it."""

    geometry: Any
    fields: dict[str, Any]  # those that have a value, by lower-case name
    plane: tuple[int, int] | None = None  # z and t, from 0
    skip_reason: str | None = None  # why its program would not train on it


class Annotations(NamedTuple):
    """The features of a file, in its own coordinates. `program` determines what those are."""

    features: list[Feature]
    program: Literal["gis", "qupath", "imagej", "labelme"]
    crs: str | None = None
    image_shape: tuple[int, int] | None = None  # if the file records it
    path: PathLike = ""

    def select(self, is_selected: Sequence[bool]) -> Annotations:
        """Return the annotations with only the selected features."""
        return self._replace(features=list(compress(self.features, is_selected)))


def read_annotations(path: PathLike) -> Annotations:
    """Parse the file in the format that its extension names."""
    suffix = Path(path).suffix.lower()
    _check_size(path, os.path.getsize(path))
    if suffix in _GIS_SIGNATURES:
        format_name, read_file = "Shapefile or GeoPackage", _read_gis_layer
    elif suffix == ".zip":
        format_name, read_file = "zipped Shapefile or ImageJ ROI data", _read_archive
    elif suffix == ".roi":
        format_name, read_file = "ImageJ ROI data", _read_imagej_rois
    else:
        format_name, read_file = "GeoJSON or LabelMe JSON", _read_json
    try:
        annotations = read_file(Path(path))
    except ImageFileError, ImportError, MemoryError, PermissionError:
        raise
    except RecursionError:
        raise ImageFileError(f"{path} is nested too deeply to be {format_name}") from None
    except Exception as error:  # each library has its own exceptions
        raise ImageFileError(f"{path} is not valid {format_name} ({error})") from error
    coordinates = shapely.get_coordinates([feature.geometry for feature in annotations.features])
    if not (abs(coordinates) <= _MAX_COORDINATE).all():
        raise ImageFileError(
            f"{path} has a coordinate that is NaN or infinite, or beyond {_MAX_COORDINATE:.0e}"
        )
    return annotations._replace(path=path)


def _check_size(path: PathLike, byte_count: int) -> None:
    if byte_count > MAX_ANNOTATION_BYTES:
        raise ImageFileError(
            f"{path} holds {byte_count // 10**6} MB, past the limit of "
            f"{MAX_ANNOTATION_BYTES // 10**6} MB for annotations: export only those that you drew"
        )


def _create_feature(geometry: Any, fields: dict[str, Any], plane: Any = None) -> Feature:
    fields = {
        key.lower(): value
        for key, value in fields.items()
        if value not in (None, "")
        and not (isinstance(value, float | np.floating) and np.isnan(value))
    }
    return Feature(shapely.Point() if geometry is None else geometry, fields, plane)


def _read_json(path: Path) -> Annotations:
    document = json.loads(path.read_bytes())
    if isinstance(document, list):  # QuPath's export without "as FeatureCollection"
        document = {"features": document}
    if "shapes" in document:
        return _parse_labelme(document)
    if "features" not in document and "type" not in document:
        raise ValueError('it has neither "features" nor "shapes"')
    features = list(map(_parse_geojson_feature, document.get("features", [document])))
    crs = (document.get("crs") or {}).get("properties", {}).get("name")
    has_qupath_fields = any(
        _get_object_type(fields) in ("annotation", *_QUPATH_DETECTION_TYPES)
        or isinstance(fields.get("classification"), dict)
        for fields in (feature.fields for feature in features)
    )
    # qtexture's own polygons have QuPath's fields too, and name their generator.
    is_from_qupath = has_qupath_fields and not crs and "generator" not in document
    return Annotations(features, "qupath" if is_from_qupath else "gis", crs)


def _parse_geojson_feature(item: dict[str, Any]) -> Feature:
    geometry, fields = item.get("geometry", item), dict(item.get("properties") or {})
    if not geometry:
        return _create_feature(None, fields)
    plane = geometry.get("plane")
    plane = (int(plane.get("z", 0)), int(plane.get("t", 0))) if plane else None
    feature = _create_feature(shapely.geometry.shape(geometry), fields, plane)
    # QuPath's own classifier learns only from unlocked annotations.
    object_type = _get_object_type(feature.fields)
    if object_type in _QUPATH_DETECTION_TYPES or item.get("id") in _QUPATH_DETECTION_IDS:
        return feature._replace(skip_reason="detected by QuPath")
    return feature._replace(skip_reason="locked") if fields.get("isLocked") else feature


def _get_object_type(fields: dict[str, Any]) -> Any:
    return fields.get("objecttype", fields.get("object_type"))


def _parse_labelme(document: dict[str, Any]) -> Annotations:
    features = [
        _create_feature(_create_labelme_geometry(shape), {"label": shape.get("label")})
        for shape in document["shapes"]
    ]
    height, width = document.get("imageHeight"), document.get("imageWidth")
    image_shape = (int(height), int(width)) if height and width else None
    return Annotations(features, "labelme", image_shape=image_shape)


def _create_labelme_geometry(shape: dict[str, Any]) -> Any:
    points = np.array(shape["points"], float).reshape(-1, 2)
    match shape.get("shape_type") or "polygon":
        case "polygon" | "oriented_rectangle":
            return _create_polygon(points)
        case "rectangle":
            return shapely.box(*points.min(axis=0), *points.max(axis=0))
        case "circle":  # the centre and a point on the circumference
            return shapely.Point(points[0]).buffer(np.hypot(*(points[1] - points[0])))
        case "line" | "linestrip":
            return _create_line(points)
        case "point" | "points":
            return shapely.MultiPoint(points)
        case "mask":  # a PNG, whose top left corner is the first point
            from PIL import Image
            from rasterio import Affine, features

            with Image.open(io.BytesIO(base64.b64decode(shape["mask"])), formats=["PNG"]) as image:
                mask = np.asarray(image.convert("L"))
            offset = Affine.translation(*np.floor(points[0]))
            outlines = features.shapes(mask, mask > 0, transform=offset)
            return shapely.MultiPolygon([shapely.geometry.shape(each) for each, _ in outlines])
        case shape_type:
            raise ValueError(f"unknown shape_type {shape_type!r}")


def _create_polygon(points: Any) -> Any:
    return shapely.Polygon(points) if len(points) > 2 else _create_line(points)


def _create_line(points: Any) -> Any:
    return shapely.LineString(points) if len(points) > 1 else shapely.MultiPoint(points)


def _read_gis_layer(path: Path) -> Annotations:
    import pyogrio

    # GDAL picks a driver by content, and those of its virtual formats follow URLs.
    with open(path, "rb") as file:
        if not file.read(16).startswith(_GIS_SIGNATURES[path.suffix.lower()]):
            raise ValueError("its signature is missing")
    names = [name for name, geometry_type in pyogrio.list_layers(path.absolute()) if geometry_type]
    _check_one_layer(path, names)
    layer, _, geometries, columns = pyogrio.raw.read(path.absolute(), layer=names[0], force_2d=True)
    rows = zip(shapely.from_wkb(geometries, on_invalid="fix"), *columns, strict=True)
    features = [
        _create_feature(geometry, dict(zip(layer["fields"], values, strict=True)))
        for geometry, *values in rows
    ]
    return Annotations(features, "gis", layer["crs"])


def _read_archive(path: Path) -> Annotations:
    with zipfile.ZipFile(path) as archive, tempfile.TemporaryDirectory() as directory:
        _check_size(path, sum(member.file_size for member in archive.infolist()))
        # macOS adds a hidden file of metadata for each member.
        members = [name for name in archive.namelist() if not Path(name).name.startswith(".")]
        layers = [name for name in members if name.lower().endswith(".shp")]
        if not layers:
            return _read_imagej_rois(path)
        _check_one_layer(path, layers)
        for name in members:
            if Path(name).with_suffix("") == Path(layers[0]).with_suffix(""):
                Path(directory, f"layer{Path(name).suffix.lower()}").write_bytes(archive.read(name))
        return _read_gis_layer(Path(directory, "layer.shp"))


def _check_one_layer(path: Path, names: list[str]) -> None:
    if len(names) != 1:
        raise ImageFileError(f"{path} has the layers {names}: export one to a file of its own")


def _read_imagej_rois(path: Path) -> Annotations:
    import roifile

    content = roifile.roiread(path)
    rois = content if isinstance(content, list) else [content]
    if not rois:
        raise ValueError("it holds no .shp or .roi file")
    names, features = {roi.name for roi in rois}, []
    for roi in rois:
        # The ROI Manager appends -1, -2 and so on to a name that is taken.
        base_name = re.sub(r"-\d+$", "", roi.name)
        name = base_name if base_name in names else roi.name
        fields = {
            "name": None if _AUTOMATIC_ROI_NAME.fullmatch(roi.name) else name,
            "group": roi.group or None,
        }
        features += [_create_feature(shape, fields, plane) for shape, plane in _split_roi(roi)]
    return Annotations(features, "imagej")


def _split_roi(roi: Any) -> Iterator[tuple[Any, tuple[int, int] | None]]:
    """Yield the shapes of `roi` with their planes. ImageJ counts from 1, and 0 is no position."""
    plane = (roi.position - 1, 0) if roi.position > 0 else None
    if roi.z_position or roi.t_position:
        plane = max(roi.z_position - 1, 0), max(roi.t_position - 1, 0)
    paths = roi.coordinates(multi=True)
    if roi.subtype.name in ("TEXT", "IMAGE") or not paths:
        yield None, plane
    elif roi.composite:  # filled by the even-odd rule
        rings = shapely.make_valid(list(map(_create_polygon, paths)), method="structure")
        yield reduce(shapely.symmetric_difference, rings), plane
    elif roi.roitype.name == "POINT":  # points and lines count from pixel centres
        positions = [0] * len(paths[0]) if roi.counter_positions is None else roi.counter_positions
        for point, position in zip(paths[0] + 0.5, positions, strict=True):
            yield shapely.Point(point), (int(position) - 1, 0) if position else plane
    elif roi.roitype.name in ("LINE", "POLYLINE", "FREELINE", "ANGLE"):
        line, width = _create_line(paths[0] + 0.5), roi.float_stroke_width or roi.stroke_width
        yield line.buffer(width / 2, cap_style="flat") if width > 3 else line, plane
    else:
        yield _create_polygon(paths[0]), plane
