"""Channels, stacks, calibrations and large layers: results have the right size and position."""

import json

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import tifffile
import zarr
from PIL import Image
from rasterio import Affine

import qtexture as qt
from qtexture.cli import main
from tests.io.files import write_gdal

from .driver import SIDE, compute_accuracy, generate_image, generate_stack


@pytest.mark.parametrize("layout", ["axis", "layers", "multiscale"])
def test_all_channels_are_used_at_full_resolution(driver, layout):
    stack = np.moveaxis(generate_image(channel_count=4), -1, 0)
    levels = [da.from_array(stack), da.from_array(stack[:, ::2, ::2])]
    data = levels if layout == "multiscale" else stack
    driver.viewer.add_image(data, channel_axis=0 if layout == "layers" else None)
    driver.paint_two_classes()
    expected = qt.segment(stack, markers=driver.get_layer("markers").data, channel_axis=0)
    np.testing.assert_array_equal(driver.get_labels(), expected)


def test_a_transformed_stack_is_labelled_whole_from_strokes_on_any_pages(driver):
    stack = generate_stack(20)
    image = driver.viewer.add_image(stack, scale=(3, 2, 2), translate=(6, 40, -9), rotate=30)
    driver.click("new_markers")
    driver.paint(1, 0.2, index=(4,))
    driver.paint(2, 0.2, index=(7,))
    driver.viewer.dims.set_point(0, 6 + 9 * 3)
    expected = qt.segment(stack, markers=driver.get_layer("markers").data, stack_axis=0)
    np.testing.assert_array_equal(driver.get_labels(), expected)
    assert compute_accuracy(expected[::2]) > 0.9
    assert "page 10" in driver.widget.status_label.text()
    assert driver.read_areas() == np.bincount(expected[9].ravel())[1:].tolist()
    layer = driver.get_layer("labels")
    assert layer.data_to_world((7, 5, 90)) == pytest.approx(image.data_to_world((7, 5, 90)))


def test_a_markers_layer_without_the_stack_axis_is_refused(driver, notifications):
    driver.viewer.add_image(generate_stack(20))
    driver.viewer.add_labels(np.eye(SIDE, dtype=np.uint8), name="flat")
    driver.choose("markers", "flat")
    assert "fewer axes than the stack" in notifications.pop()
    assert driver.widget.markers_box.currentText() == "none"


def test_a_lazy_stack_without_markers_has_one_set_of_classes(driver):
    stack = generate_stack(3)
    driver.viewer.add_image(zarr.array(stack), axis_labels=("z", "y", "x"))
    driver.widget.class_count_box.setValue(2)
    driver.click("segment")
    np.testing.assert_array_equal(driver.get_labels(), qt.segment(stack, n_classes=2, stack_axis=0))


@pytest.mark.parametrize("opener", ["napari", "widget"])
def test_an_imagej_z_stack_is_a_calibrated_stack(driver, tmp_path, opener):
    path, metadata = tmp_path / "stack.tif", {"axes": "ZYX", "unit": "um", "spacing": 3}
    tifffile.imwrite(path, generate_stack(3), imagej=True, resolution=(2, 2), metadata=metadata)
    if opener == "napari":
        driver.viewer.open(path, plugin="napari")
    else:
        driver.click("open_images", tmp_path)
    driver.paint_two_classes(index=(2,))
    labels = driver.get_labels()
    assert compute_accuracy(labels[0]) > 0.9 and compute_accuracy(labels[1, :, ::-1]) > 0.9
    assert sum(driver.read_areas()) == pytest.approx(SIDE**2 / 4, abs=1)

    driver.click("areas", tmp_path / "areas.csv")
    table = pd.read_csv(tmp_path / "areas.csv")
    assert table["page"].tolist() == [1, 1, 2, 2, 3, 3]
    assert table["area"].tolist() == [(page == k).sum() for page in labels for k in (1, 2)]
    driver.click("polygons", tmp_path / "polygons.geojson")
    features = json.loads((tmp_path / "polygons.geojson").read_text())["features"]
    assert {each["geometry"]["plane"]["z"] for each in features} == {0, 1, 2}
    driver.click("labels", tmp_path / "labels.tif")
    with tifffile.TiffFile(tmp_path / "labels.tif") as file:
        assert (file.series[0].axes, file.imagej_metadata["spacing"]) == ("ZYX", 3)
        np.testing.assert_array_equal(file.asarray(), labels)

    driver.click("save_work", tmp_path / "work")
    output = tmp_path / "command.tif"
    assert not main(["segment", str(path), "--markers", str(tmp_path / "work"), "-o", str(output)])
    np.testing.assert_array_equal(tifffile.imread(output), labels)


@pytest.mark.parametrize("axes", ["ZCYX", "CZYX"])
def test_the_file_decides_between_pages_and_as_many_channels(driver, tmp_path, axes):
    data = np.stack([generate_stack(2) // 8, generate_stack(2)], axis=axes.index("C"))
    options = {"photometric": "minisblack", "metadata": {"axes": axes}}
    tifffile.imwrite(tmp_path / "a.ome.tif", data, **options)
    driver.viewer.open(tmp_path / "a.ome.tif", plugin="napari")
    driver.paint_two_classes(index=(0, 0) if axes == "ZCYX" else (0,))
    labels = driver.get_labels()
    second_page = labels[1, 1] if axes == "ZCYX" else labels[1]
    assert compute_accuracy(second_page[:, ::-1]) > 0.9


def test_a_calibration_in_the_affine_gives_the_areas(driver):
    affine = np.array([[0, 2, 5], [3, 1, -7], [0, 0, 1]])  # transposed and sheared
    image = driver.viewer.add_image(generate_image(), scale=(0.5, 1), affine=affine, units="um")
    driver.paint_two_classes()
    assert compute_accuracy(driver.get_labels()) > 0.95
    assert sum(driver.read_areas()) == pytest.approx(3 * SIDE**2, abs=1)
    expected = image.data_to_world((5, 90))
    assert driver.get_layer("labels").data_to_world((5, 90)) == pytest.approx(expected)


def test_markers_follow_an_image_that_is_calibrated_after_painting(driver):
    image = driver.viewer.add_image(generate_image())
    driver.paint_two_classes()
    before = driver.get_labels()
    image.scale = 3, 3
    np.testing.assert_array_equal(driver.get_labels(), before)
    assert driver.get_layer("markers").scale.tolist() == [3, 3]


def test_layers_in_different_units_are_matched_in_the_world(driver):
    stack = generate_stack(20)
    driver.viewer.add_image(stack, scale=(0.002, 0.001, 0.001), units="mm")
    markers = np.zeros(stack.shape, np.uint8)
    markers[6, 30:90, 20:30], markers[6, 30:90, 100:110] = 1, 2
    driver.viewer.add_labels(markers, name="strokes", scale=(2, 1, 1), units="um")
    driver.viewer.dims.set_point(0, 6)  # in µm, the smallest unit
    driver.choose("markers", "strokes")
    assert "page 4" in driver.widget.status_label.text()
    expected = qt.segment(stack, markers=markers, stack_axis=0)
    np.testing.assert_array_equal(driver.get_labels(), expected)


def test_markers_on_a_rotated_photograph_are_where_the_command_line_expects(driver, tmp_path):
    path, exif = tmp_path / "a.jpg", Image.Exif()
    exif[0x0112] = 6  # Orientation: rotate clockwise to display
    Image.fromarray(generate_image((96, 160))).save(path, exif=exif, quality=100, subsampling=0)
    driver.viewer.open(path, plugin="napari")
    markers = np.zeros((96, 160), np.uint8)
    markers[20:70, 20:30], markers[20:70, 120:130] = 1, 2
    driver.viewer.add_labels(markers, name="strokes")
    driver.choose("markers", "strokes")
    labels = driver.get_labels()
    assert compute_accuracy(np.rot90(labels)) > 0.9
    assert driver.get_layer("labels").data_to_world((0, 0)) == pytest.approx((95, 0))
    driver.click("save_work", tmp_path / "work")
    output = tmp_path / "labels.png"
    assert not main(["segment", str(path), "--markers", str(tmp_path / "work"), "-o", str(output)])
    np.testing.assert_array_equal(Image.open(output), labels)


@pytest.mark.parametrize("is_transposed", [False, True])
def test_only_the_visible_tiles_of_a_large_layer_are_labelled(
    driver, monkeypatch, tmp_path, is_transposed
):
    monkeypatch.setattr("qtexture.napari.stacks.MAX_WHOLE_PIXELS", 512**2)
    monkeypatch.setattr("qtexture.napari.stacks.MAX_VIEW_SIDE", 400)
    monkeypatch.setattr("qtexture.tiling.tiles._MAX_UNTILED_HALOS", 1)
    monkeypatch.setattr("qtexture.tiling.tiles.choose_tile_size", lambda predictor: 512)
    image = generate_image((600, 1536))
    levels = [zarr.array(level, chunks=(256, 256, 3)) for level in (image, image[::4, ::4])]
    driver.viewer.add_image(levels)
    if is_transposed:
        driver.viewer.dims.transpose()
    driver.paint_two_classes()
    assert driver.get_layer("markers").data.shape == (300, 768)
    driver.click("labels", tmp_path / "labels.tif")
    whole = tifffile.imread(tmp_path / "labels.tif")
    assert whole.shape == image.shape[:2] and compute_accuracy(whole) > 0.95
    camera = driver.viewer.scene.camera
    for column, left in (60, 0), (1400, 1024):
        camera.zoom, camera.center = 20, (column, 190) if is_transposed else (190, column)
        np.testing.assert_array_equal(driver.get_labels(), whole[:512, left : left + 512])
        assert driver.get_layer("labels").translate.tolist() == [0, left]


def test_areas_of_the_visible_tiles_are_those_of_their_latitude(driver, monkeypatch, tmp_path):
    monkeypatch.setattr("qtexture.napari.stacks.MAX_WHOLE_PIXELS", 512**2)
    monkeypatch.setattr("qtexture.napari.stacks.MAX_VIEW_SIDE", 400)
    monkeypatch.setattr("qtexture.tiling.tiles._MAX_UNTILED_HALOS", 1)
    monkeypatch.setattr("qtexture.tiling.tiles.choose_tile_size", lambda predictor: 512)
    path, transform = tmp_path / "a.tif", Affine(0.05, 0, 0, 0, -0.05, 80)
    write_gdal(path, generate_image((1536, 256)), crs="EPSG:4326", transform=transform)
    driver.click("open_images", tmp_path)
    driver.paint_two_classes()
    camera = driver.viewer.scene.camera
    camera.zoom, camera.center = 20, (1400, 100)
    assert driver.get_labels().shape == (512, 256)
    is_visible = np.zeros((1536, 256), bool)
    is_visible[1024:] = True
    expected = qt.summarize(is_visible, like=path)["area_m2"].sum()
    assert sum(driver.read_areas()) == pytest.approx(expected)
