"""One image in a real napari viewer. napari is imported only after conftest has checked for it."""

import json
import threading

import numpy as np
import pandas as pd
import pytest
import skimage.data
from PIL import Image

import qtexture as qt
from qtexture.cli import main
from qtexture.methods import METHODS
from qtexture.session import FitSession

from .driver import SIDE, compute_accuracy, generate_image


def test_a_painted_model_gives_the_same_labels_on_the_command_line(driver, tmp_path):
    image, widget = generate_image(), driver.widget
    driver.viewer.add_image(image, name="<b>scan</b>", scale=(0.5, 0.25), units="um")
    driver.paint_two_classes()
    labels = driver.get_labels()
    assert compute_accuracy(labels) > 0.95
    layers = driver.viewer.layers
    assert layers.selection.active is layers[-1] is widget.markers_box.value
    assert layers[-1].mode == "paint"
    for label in widget.status_label, widget.warning_label, widget.accuracy_label:
        assert label.textFormat().name == "PlainText"

    names = ["=1+1", "<i>rough</i>"]
    driver.rename_classes(names)
    driver.click("areas", tmp_path / "areas.csv")
    table, areas = pd.read_csv(tmp_path / "areas.csv"), np.bincount(labels.ravel())[1:] / 8
    assert table["name"].tolist() == ["'=1+1", "<i>rough</i>"]
    assert table["physical_area"].tolist() == pytest.approx(areas)
    assert driver.read_areas() == pytest.approx(areas, abs=0.5)

    model_path, image_path, labels_path = (tmp_path / n for n in ("a.model", "a.png", "labels.png"))
    driver.click("save_model", model_path)
    Image.fromarray(image).save(image_path)
    arguments = [str(image_path), "--model", str(model_path), "-o", str(labels_path)]
    assert not main(["segment", *arguments])
    np.testing.assert_array_equal(Image.open(labels_path), labels)

    layers.clear()
    driver.viewer.add_image(image[:, ::-1])
    driver.click("load_model", model_path)
    assert driver.read_column(1) == names
    np.testing.assert_array_equal(driver.get_labels(), qt.load(model_path).predict(image[:, ::-1]))


@pytest.mark.parametrize("name", ["astronaut", "immunohistochemistry"])
def test_labels_equal_those_of_segment_and_the_command_line(driver, tmp_path, name):
    image = getattr(skimage.data, name)()[100:400, 60:330]
    rows, columns = np.indices(image.shape[:2])
    mask = np.hypot(rows - 160, columns - 140) < 120
    Image.fromarray(image).save(tmp_path / "image.png")
    Image.fromarray(mask).save(tmp_path / "mask.png")

    def check_routes(options, **arguments):
        expected = qt.segment(image, **arguments)
        np.testing.assert_array_equal(driver.get_labels(), expected)
        output = tmp_path / "labels.png"
        assert not main(["segment", *map(str, [tmp_path / "image.png", "-o", output, *options])])
        np.testing.assert_array_equal(Image.open(output), expected)

    driver.viewer.open(tmp_path / "image.png", plugin="napari")
    driver.click("segment")
    check_routes([])
    driver.widget.class_count_box.setValue(12)
    driver.click("segment")
    check_routes(["--classes", 12], n_classes=12)
    driver.viewer.add_labels(mask.astype(np.uint8), name="disc")
    driver.choose("mask", "disc")
    driver.widget.scale_box.setValue(3)
    driver.click("segment")
    options = ["--mask", tmp_path / "mask.png", "--scale", 3]
    check_routes([*options, "--classes", 12], mask=mask, scale=3, n_classes=12)
    driver.paint_two_classes()
    driver.widget.uncertainty_box.setChecked(True)
    markers = driver.get_layer("markers").data
    Image.fromarray(markers).save(tmp_path / "markers.png")
    options += ["--markers", tmp_path / "markers.png"]
    check_routes(options, mask=mask, scale=3, markers=markers)


def test_strokes_and_undo_update_the_result_without_reading_the_image_again(driver, monkeypatch):
    threads, set_image = [], FitSession.set_image

    def record_call(*arguments):
        threads.append(threading.current_thread())
        return set_image(*arguments)

    monkeypatch.setattr(FitSession, "set_image", record_call)
    image = generate_image()
    image[:, 50:78] //= 3
    driver.viewer.add_image(image)
    driver.paint_two_classes()
    before = driver.get_labels()
    driver.click("add_class")
    driver.paint(driver.get_layer("markers").selected_label, 0.5)
    assert driver.get_labels()[64, [10, 64, 120]].tolist() == [1, 3, 2]
    driver.get_layer("markers").undo()
    np.testing.assert_array_equal(driver.get_labels(), before)
    assert len(threads) == 1 and threads[0] is not threading.main_thread()


def test_the_highlighted_class_is_the_painted_class(driver):
    table = driver.widget.table

    def get_highlighted_classes():
        driver.wait_until_idle()
        return [table.classes[index.row()] for index in table.selectionModel().selectedRows()]

    driver.viewer.add_image(generate_image())
    driver.paint_two_classes()
    layer = driver.get_layer("markers")
    table.setCurrentCell(1, 1)
    table.cellClicked.emit(1, 1)
    assert get_highlighted_classes() == [layer.selected_label] == [2]
    driver.click("add_class")
    assert get_highlighted_classes() == [layer.selected_label] == [3]
    for number, expected in (1, [1]), (7, []), (1, [1]):
        layer.selected_label = number  # in napari's own controls
        assert get_highlighted_classes() == expected


def test_uncertainty_is_highest_at_the_boundary(driver):
    driver.viewer.add_image(generate_image())
    driver.paint_two_classes()
    driver.widget.uncertainty_box.setChecked(True)
    driver.wait_until_idle()
    assert abs(driver.get_layer("uncertainty").data.mean(axis=0).argmax() - SIDE / 2) < 8
    assert driver.widget.image_box.count() == 1
    driver.widget.uncertainty_box.setChecked(False)
    driver.wait_until_idle()
    assert len(driver.viewer.layers) == 3


def test_uncertainty_of_many_classes_is_computed_in_tiles(driver, monkeypatch):
    from qtexture.napari.classifier import Classifier

    windows, reduce_tile = set(), Classifier._reduce_tile

    def record_window(classifier, tile):
        if "probabilities" in tile.maps:
            windows.add(tile.window)
        return reduce_tile(classifier, tile)

    monkeypatch.setattr(Classifier, "_reduce_tile", record_window)
    monkeypatch.setattr("qtexture.tiling.tiles._MAX_TILE_PROBABILITIES", 2 * 256**2)
    driver.viewer.add_image(generate_image((SIDE, 1024)))
    driver.paint_two_classes()
    driver.widget.uncertainty_box.setChecked(True)
    assert compute_accuracy(driver.get_labels()) > 0.95
    assert len(windows) == 2 and driver.get_layer("uncertainty").data.shape == (SIDE, 1024)


def test_each_method_gives_the_labels_of_segment(driver):
    image = generate_image()
    driver.viewer.add_image(image)
    driver.widget.class_count_box.setValue(2)
    for name, method in METHODS.items():
        driver.choose("method", name)
        driver.click("segment")
        np.testing.assert_array_equal(driver.get_labels(), qt.segment(image, name, 2), name)
        assert driver.widget.save_model_button.isEnabled() == method.supports_models


def test_an_ignored_class_is_left_out_of_the_shares(driver, tmp_path):
    driver.viewer.add_image(generate_image())
    driver.paint_two_classes()
    driver.rename_classes(["Ignore*", "tissue"])
    assert driver.read_column(3) == ["", "100.0%"]
    driver.click("areas", tmp_path / "areas.csv")
    np.testing.assert_array_equal(pd.read_csv(tmp_path / "areas.csv")["share"], [np.nan, 1])


def test_objects_and_polygons_follow_the_minimum_area_and_the_splitting(driver, tmp_path):
    rows, columns = np.indices((192, 192))
    discs = (50, 50, 24), (50, 92, 24), (140, 60, 26), (140, 140, 11)  # the first two touch
    is_disc = np.any([np.hypot(rows - y, columns - x) < radius for y, x, radius in discs], axis=0)
    noise = np.random.default_rng(0).integers(0, 20, is_disc.shape)
    driver.viewer.add_image(np.uint8(40 + 150 * is_disc + noise), scale=(2, 2), units="nm")
    driver.widget.class_count_box.setValue(2)
    driver.click("segment")
    disc_class = driver.get_labels()[50, 50]
    for min_area, split, expected in (0, False, 3), (600, False, 2), (600, True, 3):
        driver.widget.min_area_box.setValue(min_area)
        driver.widget.split_box.setChecked(split)
        driver.click("objects", tmp_path / "objects.csv")
        table = pd.read_csv(tmp_path / "objects.csv")
        assert (table["label"] == disc_class).sum() == expected
        assert table["physical_area"].tolist() == pytest.approx(4 * table["area"])
    driver.click("polygons", tmp_path / "polygons.geojson")
    features = json.loads((tmp_path / "polygons.geojson").read_text())["features"]
    assert [each["properties"]["class"] for each in features].count(disc_class) == 2


def test_errors_become_notifications_and_the_widget_recovers(driver, notifications, tmp_path):
    layer = driver.viewer.add_image(np.zeros((3, 3)))
    driver.click("segment")
    assert "too small" in notifications.pop()
    layer.data = generate_image()[..., -1]
    (tmp_path / "<b>.model").write_text("text")
    driver.click("load_model", tmp_path / "<b>.model")
    assert "&lt;b&gt;.model" in notifications.pop()
    driver.type_pixel_size("large")
    assert "pixel size must be like" in notifications.pop()
    driver.type_pixel_size("2mm")
    driver.click("new_markers")
    driver.paint(1, 0.2)
    driver.click("segment")
    assert "only one class" in notifications.pop()
    driver.paint(2, 0.8)
    driver.wait_until_idle()
    assert sum(driver.read_areas()) == 4 * SIDE**2


def test_the_window_responds_and_reports_compilation_during_a_task(driver, monkeypatch):
    import numba

    from qtexture.napari.widget import COMPILING_STATUS

    release = threading.Event()

    def compile_and_block(*arguments):
        numba.njit(lambda: 1)()
        release.wait(60)

    monkeypatch.setattr("qtexture.napari.controller.Controller.segment", compile_and_block)
    driver.viewer.add_image(generate_image())
    driver.wait_until_idle()
    driver.widget.segment_button.click()
    status_label = driver.widget.status_label
    driver.qtbot.waitUntil(lambda: status_label.text() == COMPILING_STATUS, timeout=30_000)
    release.set()


def test_a_closed_widget_ignores_strokes(driver):
    driver.viewer.add_image(generate_image())
    driver.click("new_markers")
    driver.viewer.window.remove_dock_widget(driver.widget)
    driver.paint_two_classes()
    assert len(driver.viewer.layers) == 2
