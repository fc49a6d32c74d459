"""Masks and markers, as paint programs, Fiji, QuPath and QGIS save them."""

import numpy as np
import pytest
import shapely
import tifffile
import zarr
from numpy.testing import assert_array_equal
from PIL import Image, ImageCms, ImageDraw, ImageFilter
from rasterio import warp
from scipy.ndimage import maximum_filter

import qtexture as qt
from qtexture.io.markers import MarkerClass, number_markers
from qtexture.io.masks import open_mask
from qtexture.io.reading import open_raster
from tests.io.files import UTM_TRANSFORM, read_markers, write_gdal, write_geojson

DISC = np.hypot(*(np.indices((80, 96)) - 40)) < 30
WHITE_DISC = DISC.astype(np.uint8) * 255
LINES = [(8, 10, 80, 25), (10, 40, 85, 44), (20, 72, 70, 56)]
TRANSPARENT = (0, 0, 0, 0)
FULL_WINDOW = np.s_[0:80, 0:96]


@pytest.fixture
def image(tmp_path):
    Image.new("RGB", (96, 80)).save(tmp_path / "image.png")
    return open_raster(tmp_path / "image.png")


@pytest.fixture(params=[(2048, 2048), (32, 50)], ids=["one window", "six windows"])
def window_shape(request, monkeypatch):
    for module in "markers", "painted":
        monkeypatch.setattr(f"qtexture.io.{module}.SCAN_WINDOW_SHAPE", request.param)


def paint_lines(mode, background, colors, width=5, is_antialiased=False):
    zoom = 4 if is_antialiased else 1
    layer = Image.new(mode, (96 * zoom, 80 * zoom), background)
    for line, color in zip(LINES, colors, strict=False):
        ImageDraw.Draw(layer).line([zoom * value for value in line], color, width * zoom)
    return layer.reduce(zoom)


def load_markers(image, *paths, declared=()):
    markers, classes = number_markers([read_markers(path, image) for path in paths], declared)
    return *(each.toarray() for each in markers), classes


@pytest.mark.parametrize(
    "name, values",
    [
        ("255.png", WHITE_DISC),
        ("ones.png", WHITE_DISC // 255),
        ("1_bit.png", DISC),
        ("1_bit.tif", DISC),
        ("red.bmp", np.dstack([WHITE_DISC, 0 * WHITE_DISC, 0 * WHITE_DISC])),
        ("opaque.png", np.dstack([WHITE_DISC] * 3 + [WHITE_DISC | 255])),
        ("white_on_transparent.png", np.dstack([WHITE_DISC | 255] * 3 + [WHITE_DISC])),
        ("black_on_transparent.png", np.dstack([0 * WHITE_DISC] * 3 + [WHITE_DISC])),
        ("lossy.jpg", WHITE_DISC),
        ("lossy_with_profile.webp", WHITE_DISC),
    ],
)
def test_mask_image_keeps_the_disc(tmp_path, image, name, values):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    Image.fromarray(values).save(tmp_path / name, icc_profile=profile)
    mask = open_mask(tmp_path / name, image)
    assert_array_equal(mask[FULL_WINDOW], DISC)
    assert_array_equal(mask[20:70, 0:50], DISC[20:70, 0:50])


def test_inverted_lookup_table_does_not_invert_a_mask(tmp_path, image):
    description = {"description": "ImageJ=1.54f", "metadata": None}
    tifffile.imwrite(tmp_path / "fiji.tif", WHITE_DISC, photometric="miniswhite", **description)
    tifffile.imwrite(tmp_path / "boolean.tif", DISC)
    layer = Image.fromarray(WHITE_DISC)
    layer.putpalette(np.arange(255, -1, -1, dtype="u1").repeat(3).tobytes())
    layer.save(tmp_path / "fiji.png")
    for name in "fiji.tif", "boolean.tif", "fiji.png":
        assert_array_equal(open_mask(tmp_path / name, image)[FULL_WINDOW], DISC, name)


@pytest.mark.parametrize("read_file", [open_mask, read_markers])
def test_size_mismatch_is_refused(tmp_path, image, read_file):
    Image.fromarray(WHITE_DISC[:, :50]).save(tmp_path / "a.png")
    with pytest.raises(ValueError, match="a.png is 50 x 80 pixels, but .* is 96 x 80"):
        read_file(tmp_path / "a.png", image)


@pytest.mark.parametrize("mode", ["L", "P", "RGB", "I;16"])
def test_numbered_markers_keep_their_numbers(tmp_path, image, window_shape, mode):
    layer = paint_lines("L", 0, [7, 2, 200])
    layer.convert(mode).save(tmp_path / "a.png")
    markers, classes = load_markers(image, tmp_path / "a.png")
    assert_array_equal(markers, np.asarray(layer))
    assert classes == [MarkerClass(2), MarkerClass(7), MarkerClass(200)]


@pytest.mark.parametrize("width, is_antialiased", [(1, False), (5, False), (5, True)])
@pytest.mark.parametrize(
    "mode, background, colors",
    [
        ("RGBA", TRANSPARENT, ["black", "lime", "red"]),
        ("RGB", "white", ["black", "gray", "red"]),
        ("RGB", "black", ["blue", "red", "white"]),
        ("L", "white", ["black", "#505050", "#a0a0a0"]),
    ],
)
def test_each_color_is_a_class(
    tmp_path, image, window_shape, mode, background, colors, width, is_antialiased
):
    paint_lines(mode, background, colors, width, is_antialiased).save(tmp_path / "a.png")
    markers, classes = load_markers(image, tmp_path / "a.png")
    assert len(classes) == 3
    expected = np.asarray(paint_lines("L", 0, [1, 2, 3], width))
    assert (markers == maximum_filter(expected, 5 if is_antialiased else 1))[markers > 0].all()
    assert (np.bincount(markers.ravel())[1:] > 25 * width).all()


def test_antialiased_gray_levels_are_not_classes(tmp_path, image):
    large = np.asarray(paint_lines("L", 0, [128, 255]).resize((192, 160), Image.Resampling.NEAREST))
    Image.fromarray(np.roll(large, (1, 1), (0, 1))).reduce(2).save(tmp_path / "a.png")
    assert len(np.unique(Image.open(tmp_path / "a.png"))) > 5
    assert [each.number for each in load_markers(image, tmp_path / "a.png")[1]] == [128, 255]


def create_specimen(kind):
    rng = np.random.default_rng(0)
    if kind == "gray":
        return rng.integers(0, 256, DISC.shape, np.uint8)
    if kind == "photograph":
        return rng.integers(40, 200, (*DISC.shape, 3), np.uint8)
    fluorescence = np.zeros((*DISC.shape, 3), np.uint8)
    fluorescence[..., 1] = WHITE_DISC
    return fluorescence


@pytest.mark.parametrize("width, is_antialiased", [(1, False), (3, True), (5, True)])
@pytest.mark.parametrize(
    "name, kind",
    [("a.png", "gray"), ("a.jpg", "photograph"), ("a.tif", "fluorescence")],
)
def test_strokes_on_a_copy_are_the_pixels_that_differ(
    tmp_path, window_shape, name, kind, width, is_antialiased
):
    Image.fromarray(create_specimen(kind)).save(tmp_path / name)
    strokes = paint_lines("RGBA", TRANSPARENT, ["blue", "red"], width, is_antialiased)
    with Image.open(tmp_path / name) as original:
        Image.alpha_composite(original.convert("RGBA"), strokes).save(tmp_path / "copy.png")
    markers, classes = load_markers(open_raster(tmp_path / name), tmp_path / "copy.png")
    assert [each.color for each in classes] == [(0, 0, 255), (255, 0, 0)]
    expected = np.asarray(paint_lines("L", 0, [1, 2], width))
    assert (markers == maximum_filter(expected, 5 if is_antialiased else 1))[markers > 0].all()
    assert (np.bincount(markers.ravel())[1:] > 25 * width).all()


def test_black_layer_is_no_copy_of_a_dark_image(tmp_path):
    dark = np.where(np.indices(DISC.shape).sum(axis=0) % 10, 0, 200).astype(np.uint8)
    Image.fromarray(dark).save(tmp_path / "dark.png")
    paint_lines("RGB", "black", ["blue", "red"]).save(tmp_path / "a.png")
    markers, _ = load_markers(open_raster(tmp_path / "dark.png"), tmp_path / "a.png")
    assert_array_equal(markers, np.asarray(paint_lines("L", 0, [1, 2])))


def test_label_map_of_many_classes_keeps_them_all(tmp_path, image):
    labels = np.arange(120, dtype=np.uint8).reshape(10, 12).repeat(8, 0).repeat(8, 1)
    labels[40, 40] = 200
    Image.fromarray(labels).save(tmp_path / "a.png")
    assert_array_equal(load_markers(image, tmp_path / "a.png")[0], labels)


def test_soft_gray_brush_is_one_class(tmp_path, image):
    stroke = paint_lines("L", 0, [255], 13).filter(ImageFilter.GaussianBlur(1.2))
    stroke.save(tmp_path / "a.png")
    assert [each.number for each in load_markers(image, tmp_path / "a.png")[1]] == [255]


def test_dense_colors_have_no_background(tmp_path, image, window_shape):
    expected = np.digitize(np.indices(DISC.shape)[1], [15, 30]) + 1
    Image.fromarray(255 * np.eye(3, dtype="u1")[::-1][expected - 1]).save(tmp_path / "a.png")
    assert_array_equal(load_markers(image, tmp_path / "a.png")[0], expected)


def test_color_has_one_number_in_every_file(tmp_path, image):
    paint_lines("RGB", "white", ["blue", "red"]).save(tmp_path / "a.png")
    paint_lines("RGBA", TRANSPARENT, ["red"]).save(tmp_path / "b.png")
    first, second, classes = load_markers(image, tmp_path / "a.png", tmp_path / "b.png")
    assert [each.color for each in classes] == [(0, 0, 255), (255, 0, 0)]
    assert set(first.ravel()) == {0, 1, 2} and set(second.ravel()) == {0, 2}


def test_declared_colors_keep_their_numbers_when_one_is_added(tmp_path, image):
    paint_lines("RGB", "white", ["red", "lime", "blue"]).save(tmp_path / "a.png")
    declared = [MarkerClass(1, "a", (255, 0, 0)), MarkerClass(2, "b", (0, 250, 0))]
    markers, _ = load_markers(image, tmp_path / "a.png", declared=declared)
    assert_array_equal(markers, np.asarray(paint_lines("L", 0, [1, 2, 3])))


@pytest.mark.parametrize(
    "name, layer, cause",
    [
        ("a.jpg", paint_lines("RGB", "white", ["red"]), "lossy"),
        ("a.png", paint_lines("RGB", "white", []), "no markers"),
        ("a.png", paint_lines("L", 0, []), "no markers"),
        ("a.png", Image.effect_noise((96, 80), 60), "no plain background"),
    ],
)
def test_unusable_markers_are_refused(tmp_path, image, name, layer, cause):
    layer.save(tmp_path / name)
    with pytest.raises(ValueError, match=cause):
        read_markers(tmp_path / name, image)


SHAPES = [
    shapely.box(10, 10, 60, 50),
    shapely.LineString([(20, 30.5), (40, 30.5)]),
    shapely.Point(80.5, 70.5),
]


def assert_shapes_drawn(markers, box_id, line_id, point_id):
    assert markers[10, 10] == markers[49, 59] == box_id and markers[9, 10] == markers[50, 59] == 0
    assert markers[28:33, 30].tolist() == [box_id, line_id, line_id, line_id, box_id]
    assert markers[70, 80] == point_id


def test_qupath_annotations_are_markers(tmp_path, image, window_shape):
    properties = [
        {"objectType": "annotation", "classification": {"name": name, "color": [red, 0, 0]}}
        for name, red in [("Tumor", 200), ("Stroma", 100), ("Tumor", 200)]
    ]
    unclassified = shapely.box(0, 0, 96, 80), {"objectType": "annotation", "name": "region"}
    write_geojson(tmp_path / "a.geojson", [*zip(SHAPES, properties, strict=True), unclassified])
    markers, classes = load_markers(image, tmp_path / "a.geojson")
    assert classes == [(1, "Stroma", (100, 0, 0)), (2, "Tumor", (200, 0, 0))]
    assert_shapes_drawn(markers, 2, 1, 2)
    declared = [MarkerClass(1, "tumor"), MarkerClass(2, "necrosis"), MarkerClass(3, "stroma")]
    assert_shapes_drawn(load_markers(image, tmp_path / "a.geojson", declared=declared)[0], 1, 3, 1)


@pytest.mark.parametrize("crs", [None, "urn:ogc:def:crs:EPSG::32633", "urn:ogc:def:crs:EPSG::3857"])
def test_qgis_annotations_are_reprojected(tmp_path, crs):
    def to_map(x, y):
        return tuple(warp.transform("EPSG:32633", crs or "OGC:CRS84", *(UTM_TRANSFORM @ (x, y))))

    write_gdal(tmp_path / "a.tif", WHITE_DISC)
    shapes = shapely.transform(SHAPES, to_map, interleaved=False)
    properties = [{"Class": number} for number in (4, 9, 2)]
    write_geojson(tmp_path / "a.geojson", zip(shapes, properties, strict=True), crs)
    image = open_raster(tmp_path / "a.tif")
    markers, _ = load_markers(image, tmp_path / "a.geojson")
    assert_shapes_drawn(markers, 4, 9, 2)
    assert_array_equal(
        open_mask(tmp_path / "a.geojson", image)[5:75, 8:90], markers[5:75, 8:90] > 0
    )


@pytest.mark.parametrize("y_sign", [1, -1], ids=["QuPath on a GeoTIFF", "QGIS on a plain image"])
def test_pixel_coordinates_are_recognized(tmp_path, image, y_sign):
    if y_sign > 0:
        write_gdal(tmp_path / "a.tif", WHITE_DISC)
        image = open_raster(tmp_path / "a.tif")
    properties = [
        {"class": c} | ({"objectType": "annotation"} if y_sign > 0 else {}) for c in "abc"
    ]
    shapes = shapely.transform(SHAPES, lambda points: points * (1, y_sign))
    write_geojson(tmp_path / "a.geojson", zip(shapes, properties, strict=True))
    assert_shapes_drawn(load_markers(image, tmp_path / "a.geojson")[0], 1, 2, 3)


def test_exported_polygons_read_back_as_markers(tmp_path):
    write_gdal(tmp_path / "a.tif", WHITE_DISC)
    labels = np.where(DISC, 7, 3)
    qt.write_polygons(tmp_path / "a.geojson", labels, tmp_path / "a.tif", ["field", "pond"])
    markers, classes = load_markers(open_raster(tmp_path / "a.tif"), tmp_path / "a.geojson")
    assert_array_equal(markers, labels)
    assert [each.name for each in classes] == ["field", "pond"]


def test_markers_of_a_huge_image_are_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr("qtexture.io.markers.MAX_PIXELS_PER_CLASS", 10_000)
    zarr.create_array(tmp_path / "a.zarr", shape=(100_000, 100_000), chunks=(512, 512), dtype="u1")
    box, point = shapely.box(90_000, 70_000, 91_000, 73_000), shapely.Point(5.5, 5.5)
    write_geojson(tmp_path / "a.geojson", [(box, {"class": 1}), (point, {"class": 2})])
    markers = read_markers(tmp_path / "a.geojson", open_raster(tmp_path / "a.zarr")).indices
    rows = markers.coords[0][markers.data == 1]
    assert 4_000 < len(rows) <= 10_000 and rows.mean() == pytest.approx(71_500, abs=60)
    assert 5 <= np.count_nonzero(markers.data == 2) <= 9


@pytest.mark.parametrize(
    "features, cause",
    [
        ([(SHAPES[0], {})], "has no classes"),
        ([(shapely.box(500, 500, 600, 600), {"class": 1})], "no feature that lies inside"),
        ([], "no feature"),
        ([(shapely.Point(np.inf, 0), {"class": 1})], "NaN or infinite"),
        (None, "not valid GeoJSON"),
    ],
)
def test_unusable_geojson_is_refused(tmp_path, image, features, cause):
    (tmp_path / "a.geojson").write_text("{")
    if features is not None:
        write_geojson(tmp_path / "a.geojson", features)
    with pytest.raises(ValueError, match=cause):
        read_markers(tmp_path / "a.geojson", image)
