"""GeoJSON polygons, as GDAL's own reader sees them."""

import json

import numpy as np
import pytest
import rasterio
import shapely
from numpy.testing import assert_array_equal
from rasterio.features import rasterize
from skimage.measure import label as label_components

import qtexture as qt
from qtexture._core.windows import iterate_windows
from qtexture.io.metadata import SpatialMetadata
from qtexture.io.polygons import open_polygon_writer, trace_regions
from tests.io.files import UTM_TRANSFORM, write_gdal

pyogrio = pytest.importorskip("pyogrio")

# Noise has holes, and holes that touch each other or the exterior at a corner.
LABELS = np.random.default_rng(0).choice([0, 1, 1, 1, 1, 5], (50, 61))


def read_polygons(path, transform=None):
    """Check that the polygons are valid and reproduce `LABELS`; return the fields and the CRS."""
    metadata, _, geometries, values = pyogrio.raw.read(path)
    polygons = shapely.from_wkb(geometries)
    fields = dict(zip(metadata["fields"], values, strict=True))
    assert shapely.is_valid(polygons).all()
    shapes = zip(polygons, fields["class"], strict=True)
    transform = transform or rasterio.Affine.identity()
    assert_array_equal(rasterize(shapes, LABELS.shape, transform=transform), LABELS)
    assert fields["area"].sum() == np.count_nonzero(LABELS)
    return fields, metadata["crs"]


def test_polygons_have_qupath_properties(tmp_path):
    path = tmp_path / "a.geojson"
    qt.write_polygons(path, LABELS, class_names=['a "b"', "grön"], class_colors={5: (1, 2, 3)})
    fields, _ = read_polygons(path)
    assert len(fields["class"]) == qt.summarize(LABELS)["pieces"].sum()
    assert set(fields["name"]) == {'a "b"', "grön"}
    properties = [each["properties"] for each in json.loads(path.read_text())["features"]]
    sample = next(each for each in properties if each["class"] == 5)
    assert sample["objectType"] == "annotation"
    assert sample["classification"] == {"name": "grön", "color": [1, 2, 3]}


@pytest.mark.parametrize(
    "crs, transform",
    [
        ("EPSG:32633", UTM_TRANSFORM),
        ("EPSG:4326", rasterio.Affine(1e-4, 0, 55, 0, -1e-4, 25)),
        ("+proj=laea +lat_0=10 +lon_0=20 +ellps=GRS80", UTM_TRANSFORM),
    ],
)
def test_polygons_are_in_the_image_crs(tmp_path, crs, transform):
    write_gdal(tmp_path / "a.tif", LABELS.astype("u1"), crs=crs, transform=transform)
    qt.write_polygons(tmp_path / "a.geojson", LABELS, like=tmp_path / "a.tif")
    fields, actual_crs = read_polygons(tmp_path / "a.geojson", transform)
    assert (
        rasterio.CRS.from_user_input(actual_crs).to_dict()
        == rasterio.CRS.from_user_input(crs).to_dict()
    )
    expected_area = qt.summarize(LABELS, like=tmp_path / "a.tif")["area_m2"].sum()
    assert fields["area_m2"].sum() == pytest.approx(expected_area)


@pytest.mark.parametrize("max_vertices", [10**6, 50])
def test_tiles_are_joined_up_to_the_vertex_limit(tmp_path, monkeypatch, max_vertices):
    monkeypatch.setattr("qtexture.io.polygons._MAX_PENDING_VERTICES", max_vertices)
    path = tmp_path / "a.geojson"
    with open_polygon_writer(path, LABELS.shape, SpatialMetadata(), {}, None) as writer:
        for window in iterate_windows(LABELS.shape, (7, 12)):
            writer.add(window, trace_regions(LABELS[window], window))
    extra_count = len(read_polygons(path)[0]["class"]) - qt.summarize(LABELS)["pieces"].sum()
    assert extra_count > 0 if max_vertices == 50 else extra_count == 0


def test_blank_labels_give_no_features(tmp_path):
    qt.write_polygons(tmp_path / "a.geojson", 0 * LABELS)
    assert json.loads((tmp_path / "a.geojson").read_text())["features"] == []


def test_annotations_are_not_replaced(tmp_path):
    (tmp_path / "a.geojson").write_text('{"type": "FeatureCollection", "features": []}')
    with pytest.raises(ValueError, match="not an earlier result"):
        qt.write_polygons(tmp_path / "a.geojson", LABELS)


def write_in_tiles(path, metadata, **options):
    with open_polygon_writer(path, LABELS.shape, metadata, {}, None, **options) as writer:
        for window in iterate_windows(LABELS.shape, (20, 25)):
            writer.add(window, trace_regions(LABELS[window], window))


@pytest.mark.parametrize("name", ["a.geojson", "a.gpkg"])
def test_area_is_the_sum_of_the_pixel_areas_under_each_polygon(tmp_path, name):
    transform = rasterio.Affine(1, 0, 0, 0, -1, 89)
    metadata = SpatialMetadata(transform=transform, crs=rasterio.CRS.from_epsg(4326))
    write_in_tiles(tmp_path / name, metadata)
    fields, crs = read_polygons(tmp_path / name, transform)
    components = label_components(LABELS, connectivity=1).ravel()
    expected = np.bincount(components, metadata.compute_area_map(np.s_[0:50, 0:61]).ravel())[1:]
    assert np.sort(fields["area_m2"]) == pytest.approx(np.sort(expected))
    assert rasterio.CRS.from_user_input(crs).is_geographic
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_min_area_applies_after_tiles_are_joined(tmp_path):
    write_in_tiles(tmp_path / "a.geojson", SpatialMetadata(), min_area=4)
    features = json.loads((tmp_path / "a.geojson").read_text())["features"]
    areas = np.bincount(label_components(LABELS, connectivity=1).ravel())[1:]
    assert sorted(each["properties"]["area"] for each in features) == sorted(areas[areas >= 4])


def test_geopackage_of_a_plain_image_lies_where_qgis_draws_it(tmp_path):
    for labels in 0 * LABELS, LABELS:  # the second replaces the first
        qt.write_polygons(tmp_path / "a.gpkg", labels)
    read_polygons(tmp_path / "a.gpkg", rasterio.Affine.scale(1, -1))
