"""Label files and tables: their contents, their metadata, and what they may replace."""

import csv
import errno
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rasterio
import tifffile
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from rasterio.control import GroundControlPoint
from rasterio.rpc import RPC

import qtexture as qt
from qtexture._core.palette import PALETTE
from qtexture.io.atomic import atomic_write
from qtexture.io.metadata import SpatialMetadata, apply_orientation
from qtexture.io.overwriting import is_result
from qtexture.io.reading import read_labels, read_metadata
from qtexture.io.units import parse_pixel_size
from qtexture.io.writing import write_array, write_table
from tests.io.files import UTM_TRANSFORM, write_gdal

LABELS = np.array([[1, 1, 2, 0], [2, 1, 2, 0], [2, 2, 1, 1]], np.int32)
NOISE = np.random.default_rng(0).integers(0, 256, (40, 50), np.uint8)


@pytest.mark.parametrize("suffix", [".png", ".TIF", ".npy", ".zarr"])
@pytest.mark.parametrize("max_label", [255, 256, 65535])
def test_labels_round_trip(tmp_path, suffix, max_label):
    labels = np.linspace(0, max_label, 530 * 600).astype(np.int32).reshape(530, 600)
    for _ in range(2):  # the second replaces the first
        qt.write_labels(tmp_path / f"a{suffix}", labels)
    assert_array_equal(read_labels(tmp_path / f"a{suffix}"), labels)
    assert os.listdir(tmp_path) == [f"a{suffix}"]
    assert is_result(tmp_path / f"a{suffix}", "labels")


@pytest.mark.parametrize("band_count", [1, 2, 3, 4])
@pytest.mark.parametrize(
    "suffix, load", [(".tif", tifffile.imread), (".npy", np.load), (".zarr", zarr.load)]
)
def test_probabilities_round_trip(tmp_path, suffix, load, band_count):
    expected = np.random.default_rng(0).random((20, 530, band_count), np.float32)
    write_array(tmp_path / f"a{suffix}", "probabilities", expected, SpatialMetadata())
    assert_array_equal(np.atleast_3d(load(tmp_path / f"a{suffix}")), expected)


def test_labels_beyond_16_bits_need_tiff(tmp_path):
    qt.write_labels(tmp_path / "a.tif", LABELS * 70_000)
    assert_array_equal(tifffile.imread(tmp_path / "a.tif"), LABELS * 70_000)
    with pytest.raises(ValueError, match="up to 65535.*use .tif"):
        qt.write_labels(tmp_path / "a.png", LABELS * 70_000)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_label_file_has_a_palette(tmp_path, name):
    qt.write_labels(tmp_path / name, LABELS, class_colors={2: (9, 8, 7)})
    with Image.open(tmp_path / name) as image:
        assert_array_equal(image, LABELS)
        assert_array_equal(image.convert("RGB"), np.array([*PALETTE[:2], (9, 8, 7)])[LABELS])
    assert len(np.unique(PALETTE, axis=0)) == 256


@pytest.mark.parametrize(
    "name, labels, cause",
    [
        ("a.jpg", LABELS, "lossy"),
        ("a.txt", LABELS, "cannot hold"),
        ("a.png", -LABELS, "negative"),
        ("a.png", LABELS / 2, "integers"),
        ("a.png", LABELS[None], "cannot hold a stack"),
        ("a.tif", LABELS[0], "shape"),
    ],
)
def test_invalid_labels_write_nothing(tmp_path, name, labels, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        qt.write_labels(tmp_path / name, labels)
    assert not os.listdir(tmp_path)


def test_labels_replace_only_their_own_kind_unless_forced(tmp_path):
    Image.fromarray(NOISE).save(tmp_path / "photograph.png")
    Image.fromarray(NOISE // 255).save(tmp_path / "foreign_labels.png")
    tifffile.imwrite(tmp_path / "flat.tif", np.zeros((40, 50), np.uint16))
    np.save(tmp_path / "measurements.npy", np.zeros((40, 50), int))
    zarr.save(tmp_path / "own.zarr", np.arange(5))
    write_array(tmp_path / "overlay.png", "overlay", np.zeros((9, 9, 3), "u1"), SpatialMetadata())
    for path in list(tmp_path.iterdir()):
        with pytest.raises(ValueError, match="choose another name, or pass --force"):
            qt.write_labels(path, LABELS)
        qt.write_labels(path, LABELS, force=True)
        assert_array_equal(read_labels(path), LABELS)


def test_force_replaces_neither_the_image_nor_a_plain_directory(tmp_path):
    Image.fromarray(NOISE).save(tmp_path / "a.png")
    with pytest.raises(ValueError, match="never overwritten"):
        qt.write_labels(tmp_path / "a.png", NOISE, like=tmp_path / "a.png", force=True)
    (tmp_path / "b.zarr/notes").mkdir(parents=True)
    with pytest.raises(ValueError, match="directory that holds other data"):
        qt.write_labels(tmp_path / "b.zarr", LABELS, force=True)


@pytest.mark.parametrize("edit", ["foreign", "column", "spreadsheet", "objects"])
def test_table_replaces_only_an_unedited_table(tmp_path, edit):
    path, table = tmp_path / "a.csv", qt.summarize(LABELS, NOISE[:3, :4], 1e-6, ["å", "b"])
    for _ in range(2):
        write_table(path, table)
    pd.testing.assert_frame_equal(pd.read_csv(path), table)
    if edit == "foreign":
        path.write_text("patient,age\n1,60\n")
    elif edit == "column":
        table.assign(notes="checked").to_csv(path, index=False, quoting=csv.QUOTE_NONNUMERIC)
    elif edit == "spreadsheet":
        table.to_csv(path, index=False)
    else:
        for force in True, False:
            write_table(path, qt.measure_objects(LABELS, NOISE[:3, :4], 1), force)
    with pytest.raises(ValueError, match="not an earlier result"):
        write_table(path, table)
    write_table(path, table, force=True)


def test_table_in_the_released_format_is_replaced(tmp_path):
    header = '"file","label","name","area","share","pieces","area_m2","physical_area","area_unit"'
    (tmp_path / "a.csv").write_text(f'{header},"mean_band_1"\n', "utf-8-sig", newline="")
    write_table(tmp_path / "a.csv", qt.summarize(LABELS))
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "a.csv"), qt.summarize(LABELS))


def test_replacing_a_raster_removes_its_stale_sidecars(tmp_path):
    qt.write_labels(tmp_path / "a.tif", LABELS)
    for name in "a.tif.ovr", "a.tif.aux.xml", "a.tif.msk", "a.tfw", "a.wld", "a.png.ovr":
        (tmp_path / name).write_text("stale")
    qt.write_labels(tmp_path / "a.tif", LABELS)
    assert sorted(os.listdir(tmp_path)) == ["a.png.ovr", "a.tif", "a.wld"]
    (tmp_path / "a.tfw").write_text("of a.tif")
    qt.write_labels(tmp_path / "a.tiff", LABELS)
    assert (tmp_path / "a.tfw").exists()


def test_png_of_a_georeferenced_image_has_a_world_file(tmp_path):
    write_gdal(tmp_path / "a.tif", NOISE)
    qt.write_labels(tmp_path / "labels.png", NOISE, like=tmp_path / "a.tif")
    with rasterio.open(tmp_path / "labels.png") as dataset:
        assert (dataset.transform, dataset.crs.to_epsg()) == (UTM_TRANSFORM, 32633)
    qt.write_labels(tmp_path / "labels.png", NOISE)
    assert sorted(os.listdir(tmp_path)) == ["a.tif", "labels.png"]


STACK = np.random.default_rng(0).integers(0, 4, (2, 3, 40, 530), np.uint8)


@pytest.mark.parametrize(
    "suffix, load", [(".tif", tifffile.imread), (".npy", np.load), (".zarr", zarr.load)]
)
def test_stack_round_trips(tmp_path, suffix, load):
    for _ in range(2):
        qt.write_labels(tmp_path / f"a{suffix}", STACK)
    assert_array_equal(load(tmp_path / f"a{suffix}"), STACK)


def test_imagej_stack_keeps_its_axes_and_calibration(tmp_path):
    fields = {"axes": "TZYX", "unit": "um", "spacing": 2.5, "finterval": 30}
    tifffile.imwrite(tmp_path / "a.tif", STACK, imagej=True, resolution=(4, 2), metadata=fields)
    for _ in range(2):
        qt.write_labels(tmp_path / "labels.tif", STACK, like=tmp_path / "a.tif")
    with tifffile.TiffFile(tmp_path / "labels.tif") as file:
        assert_array_equal(file.asarray(), STACK)
        assert (file.series[0].axes, file.pages[0].resolution) == ("TZYX", (4, 2))
        assert all(file.imagej_metadata[key] == fields[key] for key in fields if key != "axes")


def test_ome_stack_keeps_its_axes_and_calibration(tmp_path):
    fields = {"PhysicalSizeX": 0.3, "PhysicalSizeY": 0.4, "PhysicalSizeZ": 2, "TimeIncrement": 5}
    tifffile.imwrite(tmp_path / "a.ome.tif", STACK, metadata={"axes": "ZTYX", **fields})
    for _ in range(2):
        qt.write_labels(tmp_path / "labels.tif", STACK, like=tmp_path / "a.ome.tif")
    with tifffile.TiffFile(tmp_path / "labels.tif") as file:
        assert_array_equal(file.asarray(), STACK)
        pixels = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]["Pixels"]
        assert file.series[0].axes == "ZTYX"
    assert {key: pixels[key] for key in fields} == pytest.approx(fields)


@pytest.mark.parametrize("labels", [STACK[0, 0], STACK[0]], ids=["yx", "zyx"])
def test_zarr_labels_of_an_ome_zarr_image_are_valid_ngff(tmp_path, labels):
    ngff_zarr = pytest.importorskip("ngff_zarr")
    scale = dict([("z", 2.0), ("y", 0.5), ("x", 0.25)][-labels.ndim :])
    units = dict.fromkeys(scale, "micrometer")
    translation = {axis: 100 * step - 7 for axis, step in scale.items()}
    image = ngff_zarr.to_ngff_image(labels, list(scale), scale, translation, axes_units=units)
    ngff_zarr.to_ngff_zarr(str(tmp_path / "a.ome.zarr"), ngff_zarr.to_multiscales(image, []))
    for _ in range(2):
        qt.write_labels(tmp_path / "labels.zarr", labels, like=tmp_path / "a.ome.zarr")
    attributes = zarr.open_group(tmp_path / "labels.zarr").attrs.asdict()
    for model in "image", "label":
        ngff_zarr.validate(attributes, "0.5", model)
    (result,) = ngff_zarr.from_ngff_zarr(str(tmp_path / "labels.zarr")).images
    assert (result.scale, result.translation, result.axes_units) == (scale, translation, units)
    assert_array_equal(result.data, labels)


@pytest.mark.parametrize("addition", ["notes.txt", "c/0/notes.txt", "attribute"])
def test_zarr_result_with_additions_is_not_replaced(tmp_path, addition):
    path = tmp_path / "a.zarr"
    qt.write_labels(path, LABELS)
    if addition == "attribute":
        zarr.open_array(path).attrs["reviewed"] = True
    else:
        (path / addition).write_text("mine")
    with pytest.raises(ValueError, match="holds other data"):
        qt.write_labels(path, LABELS + 1)
    assert_array_equal(zarr.load(path), LABELS)


def test_interrupted_write_keeps_the_old_file(tmp_path):
    (tmp_path / "a").write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_write(tmp_path / "a") as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert os.listdir(tmp_path) == ["a"] and (tmp_path / "a").read_text() == "old"


def test_failed_rename_restores_the_old_store(tmp_path, monkeypatch):
    qt.write_labels(tmp_path / "a.zarr", LABELS)
    rename = Path.rename

    def fail_for_new_store(source, target):
        if source.suffix == ".partial":
            raise OSError(errno.EIO, "Input/output error")
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", fail_for_new_store)
    with pytest.raises(OSError, match="Input/output error"):
        qt.write_labels(tmp_path / "a.zarr", LABELS + 1)
    assert os.listdir(tmp_path) == ["a.zarr"]
    assert_array_equal(zarr.load(tmp_path / "a.zarr"), LABELS)


def test_full_disk_at_flush_names_the_output_and_keeps_the_old_file(tmp_path, monkeypatch):
    def fail_to_flush(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    qt.write_labels(tmp_path / "a.png", LABELS)
    monkeypatch.setattr(os, "fsync", fail_to_flush)
    with pytest.raises(OSError, match="No space left.*a.png"):
        qt.write_labels(tmp_path / "a.png", LABELS + 1)
    assert_array_equal(read_labels(tmp_path / "a.png"), LABELS)


def test_output_has_default_permissions(tmp_path):
    (tmp_path / "plain").write_text("")
    qt.write_labels(tmp_path / "a.png", LABELS)
    assert (tmp_path / "a.png").stat().st_mode == (tmp_path / "plain").stat().st_mode


@pytest.mark.parametrize("is_point", [False, True])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_oriented_labels_keep_their_map_positions(tmp_path, orientation, is_point):
    raster_type = 2 if is_point else 1
    # GeoTIFF's key directory: its header, a projected model, the raster type, and UTM zone 33N.
    keys = (1, 1, 0, 3, 1024, 0, 1, 1, 1025, 0, 1, raster_type, 3072, 0, 1, 32633)
    tags = [
        (274, "H", 1, orientation, True),
        (33550, "d", 3, (2, 3, 0), True),
        (33922, "d", 6, (0, 0, 0, 500, 9000, 0), True),
        (34735, "H", len(keys), keys, True),
    ]
    stored = np.arange(12, dtype=np.uint8).reshape(3, 4)
    image, path = tmp_path / "image.tif", tmp_path / "labels.tif"
    tifffile.imwrite(image, stored, resolution=(100, 200), resolutionunit=3, extratags=tags)
    labels = apply_orientation(stored, orientation)
    qt.write_labels(path, labels, like=image)
    assert is_result(path, "labels")
    with tifffile.TiffFile(path) as file:
        assert file.pages[0].resolution == ((200, 100) if orientation > 4 else (100, 200))
    offset = 0 if is_point else 0.5
    with rasterio.open(path) as dataset:
        assert (dataset.crs.to_epsg(), dataset.nodata) == (32633, 0)
        for (row, column), value in np.ndenumerate(labels.astype(int)):
            expected = 500 + 2 * (value % 4 + offset), 9000 - 3 * (value // 4 + offset)
            assert_allclose(dataset.xy(row, column), expected)


@pytest.mark.parametrize("name", ["a.jp2", "a.png", "a.tif"])
def test_transform_is_inherited_from_jpeg_2000_and_world_files(tmp_path, name):
    if name == "a.jp2":
        write_gdal(tmp_path / name, NOISE, driver="JP2OpenJPEG")
    else:
        Image.fromarray(NOISE).save(tmp_path / name)
        world_file = tmp_path / {"a.png": "a.pgw", "a.tif": "a.tfw"}[name]
        world_file.write_text("2\n0\n0\n-3\n500001\n3999998.5\n")
    qt.write_labels(tmp_path / "labels.tif", NOISE, like=tmp_path / name)
    with rasterio.open(tmp_path / "labels.tif") as dataset:
        assert dataset.transform == UTM_TRANSFORM


def test_control_points_and_rpcs_are_inherited(tmp_path):
    gcps = [GroundControlPoint(y, x, 500 + x, 900 - y) for y, x in [(0, 0), (0, 9), (9, 0)]]
    polynomial = [1.0] + [0.0] * 19
    rpcs = RPC(0, 1, 45, 1, polynomial, polynomial, 0, 1, 15, 1, polynomial, polynomial, 0, 1)
    write_gdal(tmp_path / "a.tif", NOISE, transform=None, gcps=gcps, rpcs=rpcs)
    qt.write_labels(tmp_path / "labels.tif", NOISE, like=tmp_path / "a.tif")
    with rasterio.open(tmp_path / "labels.tif") as dataset:
        assert [point.x for point in dataset.gcps[0]] == [500, 509, 500]
        assert dataset.gcps[1].to_epsg() == 32633 and dataset.rpcs.lat_off == 45


def test_rotated_photograph_keeps_its_dpi(tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    Image.new("RGB", (3, 4)).save(tmp_path / "a.jpg", dpi=(300, 600), exif=exif)
    for name in "labels.tif", "labels.png":
        qt.write_labels(tmp_path / name, LABELS, like=tmp_path / "a.jpg")
        with Image.open(tmp_path / name) as image:
            assert image.info["dpi"] == pytest.approx((600, 300), abs=0.1)


APERIO = "Aperio Image Library v12\n50x40 (16x16) RGB|AppMag = 20|MPP = 0.5"
FEI = "[Scan]\r\nPixelWidth=2e-07\r\nPixelHeight=3e-07\r\n"


@pytest.mark.parametrize(
    "options, expected_micrometres",
    [
        ({"imagej": True, "resolution": (4, 2), "metadata": {"unit": "micron"}}, (0.25, 0.5)),
        ({"imagej": True, "resolution": (4, 4), "metadata": {"unit": "\\u00B5m"}}, (0.25, 0.25)),
        ({"imagej": True, "resolution": (2, 2), "metadata": {"unit": "mm"}}, (500, 500)),
        ({"ome": True, "metadata": {"PhysicalSizeX": 0.3, "PhysicalSizeY": 0.4}}, (0.3, 0.4)),
        ({"description": APERIO, "metadata": None, "tile": (16, 16)}, (0.5, 0.5)),
        ({"extratags": [(34682, "s", 0, FEI, True)]}, (0.2, 0.3)),
        ({"resolution": (1270, 1270)}, (20, 20)),
        ({"resolution": (72, 72)}, None),
        ({"resolution": (37.8, 37.8), "resolutionunit": "centimeter"}, None),
        ({"imagej": True}, None),
    ],
)
def test_pixel_size_is_read_and_inherited(tmp_path, options, expected_micrometres):
    tifffile.imwrite(tmp_path / "a.tif", NOISE, **options)
    qt.write_labels(tmp_path / "labels.tif", NOISE, like=tmp_path / "a.tif")
    for name in "a.tif", "labels.tif":
        size = read_metadata(tmp_path / name).pixel_size
        micrometres = None if size is None else tuple(1e6 * side for side in size.metres)
        assert micrometres == pytest.approx(expected_micrometres)


def test_camera_dpi_is_not_a_calibration(tmp_path):
    exif = Image.Exif()
    exif.get_ifd(0x8769)[0x829A] = 0.01  # the exposure time
    Image.fromarray(NOISE).save(tmp_path / "camera.jpg", dpi=(300, 300), exif=exif)
    Image.fromarray(NOISE).save(tmp_path / "scan.jpg", dpi=(300, 300))
    assert read_metadata(tmp_path / "camera.jpg").pixel_size is None
    assert read_metadata(tmp_path / "scan.jpg").pixel_size.width == pytest.approx(25.4 / 300)


def test_parse_pixel_size():
    assert parse_pixel_size("0.5um") == parse_pixel_size(".5 microns") == (0.5, 0.5, "µm")
    assert parse_pixel_size("2x3e1mm") == (2, 30, "mm")
    assert not any(map(parse_pixel_size, ["0.5", "0m", "-1m", "3 parsecs", "um"]))


def test_table_keeps_integers_missing_values_and_ten_digits(tmp_path):
    columns = {"area": [2**60, 1], "share": [0.1 + 0.2, np.nan], "touches_border": [True, False]}
    write_table(tmp_path / "a.csv", pd.DataFrame(columns).assign(name=pd.Categorical(["=a", None])))
    with open(tmp_path / "a.csv") as file:
        rows = list(csv.reader(file))
    assert rows[1:] == [[str(2**60), "0.3", "True", "'=a"], ["1", "", "False", ""]]


def test_table_keeps_text_as_text_and_small_numbers_nonzero(tmp_path):
    names = ["=1+1.png", "-a.png", "@b.png", "+c.png", 'd;"e",f.png', "grön.png"]
    write_table(tmp_path / "a.csv", pd.DataFrame({"file": names, "area": -1, "area_m2": 2.5e-13}))
    with open(tmp_path / "a.csv", encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert [row["file"] for row in rows] == [f"'{name}" for name in names[:4]] + names[4:]
    assert {(row["area"], row["area_m2"]) for row in rows} == {("-1", "2.5e-13")}
