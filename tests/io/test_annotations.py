"""Annotations from QuPath, GIS programs, ImageJ and LabelMe, and where they lie on an image."""

import base64
import json
import zipfile

import imagecodecs
import numpy as np
import pyogrio
import pyproj
import pytest
import rasterio
import shapely
from numpy.testing import assert_array_equal
from PIL import Image
from rasterio.control import GroundControlPoint
from rasterio.rpc import RPC
from roifile import ROI_TYPE, ImagejRoi, roiwrite

import qtexture as qt
from qtexture.io.markers import MarkerFile, number_markers
from qtexture.io.masks import open_mask
from qtexture.io.metadata import apply_orientation
from qtexture.io.reading import open_raster
from tests.io.files import UTM_TRANSFORM, read_markers, write_gdal, write_geojson

BOXES = [shapely.box(5, 10, 20, 30), shapely.box(30, 2, 45, 12)]
EXPECTED = np.zeros((40, 50), np.uint8)
EXPECTED[10:30, 5:20], EXPECTED[2:12, 30:45] = 1, 2
WHOLE_IMAGE = shapely.box(0, 0, 50, 40)
TO_DEGREES = pyproj.Transformer.from_crs(32633, 4326, always_xy=True).transform


def transform_shapes(shapes, function):
    return shapely.transform(shapes, function, interleaved=False)


MAP_BOXES = transform_shapes(BOXES, lambda x, y: UTM_TRANSFORM @ (x, y))
DEGREE_BOXES = transform_shapes(MAP_BOXES, TO_DEGREES)


@pytest.fixture
def image(tmp_path):
    Image.fromarray(EXPECTED).save(tmp_path / "image.png")
    return open_raster(tmp_path / "image.png")


@pytest.fixture
def geotiff(tmp_path):
    write_gdal(tmp_path / "image.tif", EXPECTED)
    return open_raster(tmp_path / "image.tif")


def load_markers(path, image, class_field=None):
    """Return the numbered markers and the class names."""
    (markers,), classes = number_markers([read_markers(path, image, class_field)])
    return markers.toarray(), [each.name for each in classes]


def assert_markers(path, image, names=("a", "b"), class_field=None):
    markers, actual_names = load_markers(path, image, class_field)
    assert_array_equal(markers, EXPECTED)
    assert actual_names == list(names)


def classify(name, **properties):
    return {"objectType": "annotation", "classification": {"name": name}} | properties


def write_classes(path, shapes, crs=None):
    write_geojson(path, zip(shapes, [{"class": "a"}, {"class": "b"}], strict=True), crs)


def write_geopackage(path, shapes, crs="EPSG:32633", layer=None, **fields):
    columns = [np.array(v, object if isinstance(v[0], str) else float) for v in fields.values()]
    options = {"geometry_type": "Polygon", "crs": crs, "layer": layer}
    pyogrio.raw.write(path, shapely.to_wkb(shapes), columns, list(fields), **options)


def test_qupath_objects_that_its_trainer_skips_are_reported(tmp_path, image, caplog):
    skipped = [
        classify("Region*"),
        classify("Tissue", isLocked=True),
        classify("Nucleus", objectType="detection"),
        classify("Nucleus", objectType="cell"),
        {"objectType": "annotation"},
    ]
    features = [(BOXES[0], classify("a")), (BOXES[1], classify("Ignore*", isLocked=False))]
    features += [(WHOLE_IMAGE, properties) for properties in skipped]
    write_geojson(tmp_path / "a.geojson", [*features, (shapely.Point(99, 99), classify("far"))])
    assert_markers(tmp_path / "a.geojson", image, ["a", "Ignore*"])
    assert "1 of the class Region*, 1 locked, 2 detected by QuPath, 1 without a" in caplog.text
    assert f"1 outside {image.name}" in caplog.text
    assert open_mask(tmp_path / "a.geojson", image)[0:40, 0:50].all()


def test_class_0_shifts_the_numbers_in_every_file(tmp_path, image):
    write_geojson(tmp_path / "a.geojson", [(BOXES[0], {"class": 0}), (BOXES[1], {"class": 1})])
    assert_markers(tmp_path / "a.geojson", image, ["0", "1"])
    write_geojson(tmp_path / "b.geojson", [(BOXES[1], {"class": 1})])
    layers = [read_markers(tmp_path / name, image) for name in ("a.geojson", "b.geojson")]
    assert number_markers(layers)[0][1].max() == 2


def test_shapefile_has_its_only_field_as_the_class(tmp_path, geotiff):
    shapefile = pytest.importorskip("shapefile")
    with shapefile.Writer(tmp_path / "a") as writer:
        writer.field("id", "N")
        writer.field("Cover", "C")
        for index, (shape, name) in enumerate(zip(DEGREE_BOXES, ["grön", "äng"], strict=True)):
            writer.shape(shapely.geometry.mapping(shape))
            writer.record(index, name)
        writer.null()
        writer.record(2, "other")
    (tmp_path / "a.prj").write_text(pyproj.CRS(4326).to_wkt("WKT1_ESRI"))
    (tmp_path / "a.cpg").write_text("UTF-8")
    assert_markers(tmp_path / "a.shp", geotiff, ["grön", "äng"])
    assert_array_equal(open_mask(tmp_path / "a.shp", geotiff)[0:40, 0:50], EXPECTED > 0)


def test_class_field_picks_among_several(tmp_path, geotiff):
    path, shapes = tmp_path / "a.gpkg", [*MAP_BOXES, MAP_BOXES[0]]
    write_geopackage(path, shapes, Object_Type=["a", "b", None], code=[1, 2, np.nan])
    for class_field in None, "missing":
        with pytest.raises(ValueError, match="fields object_type, code: .*--class-field"):
            read_markers(path, geotiff, class_field)
    assert_markers(path, geotiff, class_field="Object_Type")
    assert_markers(path, geotiff, [None, None], "code")
    write_geopackage(path, MAP_BOXES, layer="roads", code=[1, 2])
    with pytest.raises(ValueError, match=r"layers \['a', 'roads'\]"):
        read_markers(path, geotiff)


def test_one_layer_serves_several_tiles(tmp_path, caplog):
    write_classes(tmp_path / "a.geojson", DEGREE_BOXES)
    markers, tile_layers = MarkerFile(tmp_path / "a.geojson"), []
    for column in 0, 25, 50:
        transform = UTM_TRANSFORM @ rasterio.Affine.translation(column, 0)
        write_gdal(tmp_path / "tile.tif", EXPECTED[:, :25], transform=transform)
        tile = open_raster(tmp_path / "tile.tif")
        assert markers.has_map_coordinates(tile)
        tile_layers += markers.read(tile, is_shared=True).values()
    assert_array_equal(np.hstack([m.toarray() for m in number_markers(tile_layers)[0]]), EXPECTED)
    assert not caplog.text


def test_map_coordinates_are_never_taken_for_pixels(tmp_path, image):
    write_classes(tmp_path / "degrees.geojson", DEGREE_BOXES)  # at 15° east and 36° north
    write_classes(tmp_path / "declared.geojson", BOXES, "EPSG:4326")
    write_gdal(tmp_path / "far.tif", EXPECTED, crs="EPSG:32601")
    for name in "degrees.geojson", "declared.geojson":
        with pytest.raises(ValueError, match="map coordinates, but .* is not georeferenced"):
            read_markers(tmp_path / name, image)
        with pytest.raises(ValueError, match="no feature that lies inside"):
            read_markers(tmp_path / name, open_raster(tmp_path / "far.tif"))


def write_control_points(path):
    corners = [(0, 0), (0, 50), (40, 0), (40, 50)]
    points = [GroundControlPoint(r, c, *(UTM_TRANSFORM @ (c, r))) for r, c in corners]
    write_gdal(path, EXPECTED, transform=None, gcps=points)
    return MAP_BOXES


def write_rpcs(path):
    """A linear model with pixels of 0.001°. RPCs count from pixel centres."""
    one, longitude, latitude = np.eye(20)[:3].tolist()
    offsets = {"line_off": -0.5, "samp_off": -0.5, "lat_off": 36, "long_off": 15, "height_off": 0}
    scales = {"line_scale": 1000, "samp_scale": 1000, "lat_scale": 1, "long_scale": 1}
    rpcs = RPC(
        line_num_coeff=[-value for value in latitude],
        samp_num_coeff=longitude,
        line_den_coeff=one,
        samp_den_coeff=one,
        height_scale=1,
        **offsets | scales,
    )
    write_gdal(path, EXPECTED, transform=None, crs=None, rpcs=rpcs)
    return transform_shapes(BOXES, lambda x, y: (15 + x / 1000, 36 - y / 1000))


@pytest.mark.parametrize("write_image", [write_control_points, write_rpcs])
def test_control_points_and_rpcs_locate_markers_and_polygons(tmp_path, write_image):
    map_boxes = write_image(tmp_path / "a.tif")
    image = open_raster(tmp_path / "a.tif")
    write_classes(tmp_path / "a.geojson", DEGREE_BOXES if image.metadata.gcps else map_boxes)
    assert_markers(tmp_path / "a.geojson", image)
    qt.write_polygons(tmp_path / "b.geojson", EXPECTED, tmp_path / "a.tif", ["a", "b"])
    layer, _, geometries, _ = pyogrio.raw.read(tmp_path / "b.geojson")
    assert pyproj.CRS(layer["crs"]) == ("EPSG:32633" if image.metadata.gcps else "OGC:CRS84")
    actual = shapely.union_all(shapely.from_wkb(geometries))
    assert actual.intersection(shapely.union_all(map_boxes)).area > 0.999 * actual.area
    assert_markers(tmp_path / "b.geojson", image)


def test_polygons_of_a_world_file_without_a_crs_read_back(tmp_path):
    Image.fromarray(EXPECTED).save(tmp_path / "a.png")
    (tmp_path / "a.pgw").write_text("0.5\n0\n0\n-0.5\n3\n30\n")
    qt.write_polygons(tmp_path / "a.geojson", EXPECTED, tmp_path / "a.png", ["a", "b"])
    assert_markers(tmp_path / "a.geojson", open_raster(tmp_path / "a.png"))


def write_labelme(path, shapes, shape=EXPECTED.shape):
    path.write_text(json.dumps({"shapes": shapes, "imageHeight": shape[0], "imageWidth": shape[1]}))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_shapes_are_in_stored_pixels_except_in_labelme(tmp_path, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(EXPECTED).save(tmp_path / "a.jpg", exif=exif)
    image, displayed = open_raster(tmp_path / "a.jpg"), apply_orientation(EXPECTED, orientation)
    write_geojson(tmp_path / "qupath.geojson", zip(BOXES, map(classify, "ab"), strict=True))
    write_classes(tmp_path / "qgis.geojson", transform_shapes(BOXES, lambda x, y: (x, -y)))
    for name in "qupath.geojson", "qgis.geojson":
        assert_array_equal(load_markers(tmp_path / name, image)[0], displayed)

    for name, y_sign in ("b.geojson", 1), ("b.gpkg", -1):
        qt.write_polygons(tmp_path / name, displayed, like=tmp_path / "a.jpg")
        actual = shapely.union_all(shapely.from_wkb(pyogrio.raw.read(tmp_path / name)[2]))
        expected = shapely.affinity.scale(shapely.union_all(BOXES), 1, y_sign, origin=(0, 0))
        assert actual.equals(expected)
        assert_array_equal(load_markers(tmp_path / name, image)[0], displayed)

    corner = {"label": "a", "shape_type": "rectangle", "points": [[0, 0], [3, 2]]}
    write_labelme(tmp_path / "a.json", [corner], displayed.shape)
    assert load_markers(tmp_path / "a.json", image)[0][:2, :3].all()


def test_labelme_shapes(tmp_path, image):
    mask = base64.b64encode(imagecodecs.png_encode(np.uint8([[1, 0], [1, 1]]))).decode()
    shapes = [
        ("polygon", [[5, 10], [20, 10], [20, 30], [5, 30]]),
        ("rectangle", [[45, 12], [30, 2]]),
        ("circle", [[35, 25], [38, 29]]),
        ("linestrip", [[5, 35.5], [10, 35.5], [20, 35.5]]),
        ("point", [[45.5, 35.5]]),
        ("mask", [[2, 3], [3, 4]]),
    ]
    write_labelme(
        tmp_path / "a.json",
        [
            {"label": name, "shape_type": shape_type, "points": points, "mask": mask}
            for name, (shape_type, points) in zip("abcdef", shapes, strict=True)
        ],
    )
    markers, names = load_markers(tmp_path / "a.json", image)
    assert names == list("abcdef")
    assert_array_equal(markers * (markers < 3), EXPECTED)
    assert np.count_nonzero(markers == 3) == pytest.approx(25 * np.pi, abs=3)
    assert markers[33:38, 12].tolist() == [0, 4, 4, 4, 0] and markers[35, 45] == 5
    assert np.argwhere(markers == 6).tolist() == [[3, 2], [4, 2], [4, 3]]
    write_labelme(tmp_path / "a.json", [], (80, 100))
    with pytest.raises(ValueError, match="a.json is 100 x 80 pixels, but"):
        read_markers(tmp_path / "a.json", image)


def create_roi(points, roi_type=ROI_TYPE.POLYGON, **attributes):
    roi = ImagejRoi.frompoints(np.array(points, int))
    roi.roitype = roi_type
    for name, value in attributes.items():
        setattr(roi, name, value)
    return roi


def test_imagej_rois(tmp_path, image):
    move_to, line_to, close = 0, 1, 4  # the commands of a composite ROI's path
    path = []
    for a, b in (2, 20), (8, 12):  # an outer and an inner square
        path += [move_to, a, a, line_to, b, a, line_to, b, b, line_to, a, b, close]
    ring = ImagejRoi(roitype=ROI_TYPE.RECT, name="a", shape_roi_size=len(path))
    ring.multi_coordinates = np.float32(path)
    rois = [
        ring,
        ImagejRoi(roitype=ROI_TYPE.OVAL, name="b", left=30, top=2, right=46, bottom=12),
        create_roi([(5, 30), (25, 30)], ROI_TYPE.POLYLINE, name="b-1", stroke_width=5),
        create_roi([(40, 20), (40, 35)], ROI_TYPE.POINT, name="type-2"),
        create_roi([(0, 0), (50, 0), (50, 40)], name="0020-0025"),
    ]
    roiwrite(tmp_path / "RoiSet.zip", rois)
    markers, names = load_markers(tmp_path / "RoiSet.zip", image)
    assert names == ["a", "b", "type-2"]
    assert np.count_nonzero(markers == 1) == 18**2 - 4**2 and markers[10, 10] == 0
    assert np.count_nonzero(markers[:14] == 2) == pytest.approx(np.pi * 8 * 5, abs=4)
    assert markers[27:34, 15].tolist() == [0, 2, 2, 2, 2, 2, 0]
    assert markers[[20, 27, 35], 40].tolist() == [3, 0, 3]


def test_unnamed_imagej_rois_are_classed_by_group(tmp_path, image):
    rois = [
        create_roi(box.exterior.coords, name=f"000{group}-0012", group=group, position=group)
        for group, box in enumerate(BOXES, 1)
    ]
    roiwrite(tmp_path / "a.zip", rois)
    assert_markers(tmp_path / "a.zip", image, [None, None])
    rois[0].tofile(tmp_path / "a.roi")
    assert_array_equal(open_mask(tmp_path / "a.roi", image)[0:40, 0:50], EXPECTED == 1)


NESTED = '{"type": "GeometryCollection", "geometries": [' * 2000 + "]}" * 2000


@pytest.mark.parametrize(
    "name, content, cause",
    [
        ("a.geojson", "[" * 200_000, "is nested too deeply"),
        ("a.geojson", NESTED, "is nested too deeply"),
        ("a.geojson", '{"type": "Point", "coordinates": [1e300, 0]}', "has a coordinate"),
        ("a.json", '{"images": [], "annotations": []}', 'neither "features" nor "shapes"'),
        ("a.shp", "<OGRVRTDataSource/>", "signature is missing"),
        ("a.zip", "text", "is not valid zipped Shapefile or ImageJ"),
        ("a.roi", "text", "is not valid ImageJ"),
    ],
    ids=range(7),
)
def test_invalid_annotations_name_the_file(tmp_path, image, name, content, cause):
    (tmp_path / name).write_text(content)
    with pytest.raises(ValueError, match=f"{name} .*{cause}"):
        read_markers(tmp_path / name, image)


def test_huge_annotations_are_refused_unread(tmp_path, image, monkeypatch):
    monkeypatch.setattr("qtexture.io.annotation_formats.MAX_ANNOTATION_BYTES", 10**6)
    (tmp_path / "a.geojson").write_bytes(bytes(2 * 10**6))
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(tmp_path / "a.geojson", "a.roi")
    for name in "a.geojson", "a.zip":
        with pytest.raises(ValueError, match=f"{name} holds 2 MB, past the limit of 1 MB"):
            read_markers(tmp_path / name, image)


def test_zipped_shapefile_equals_the_unpacked_one(tmp_path, geotiff):
    boxes = [shapely.box(500_010 + x, 3_999_950, 500_020 + x, 3_999_990) for x in (0, 30)]
    fields = [np.array(["crop", "road"], object)], ["class"]
    options = {"geometry_type": "Polygon", "crs": "EPSG:32633"}
    pyogrio.raw.write(tmp_path / "cover.shp", shapely.to_wkb(boxes), *fields, **options)
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for path in tmp_path.glob("cover.*"):
            archive.write(path, f"export/{path.name}")
        archive.writestr("__MACOSX/export/._cover.shp", "metadata")
    found, expected = (read_markers(tmp_path / name, geotiff) for name in ("a.zip", "cover.shp"))
    assert found.classes == expected.classes and len(found.classes) == 2
    assert (found.indices != expected.indices).nnz == 0

    with zipfile.ZipFile(tmp_path / "a.zip", "a") as archive:
        archive.write(tmp_path / "cover.shp", "other.shp")
    for layer in "first", "second":
        pyogrio.raw.write(
            tmp_path / "a.gpkg", shapely.to_wkb(boxes), *fields, layer=layer, **options
        )
    for name in "a.zip", "a.gpkg":
        with pytest.raises(ValueError, match=f"{name} has the layers .*: export one"):
            read_markers(tmp_path / name, geotiff)
