"""The widget in a real napari viewer. napari is imported only after conftest has checked for it."""

import threading
from pathlib import Path

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import zarr
from PIL import Image

import qtexture as qt
from qtexture.cli import main
from qtexture.methods import METHODS

TIMEOUT_MS = 600_000  # includes compilation
SIDE = 128


def generate_image(shape=(SIDE, SIDE), channel_count=3):
    """Return (H, W, C) uint8 noise whose right half is rougher in the last channel."""
    noise = np.random.default_rng(0).normal(size=(*shape, channel_count))
    noise[:, shape[1] // 2 :, -1] *= 6
    return np.uint8((128 + 6 * noise).clip(0, 255))


def compute_accuracy(labels):
    columns = np.arange(labels.shape[-1])
    return np.mean(labels == 1 + (columns >= len(columns) // 2))


class Driver:
    """Operates the widget as a user does."""

    def __init__(self, viewer, qtbot, monkeypatch):
        self.viewer, self.qtbot, self.monkeypatch = viewer, qtbot, monkeypatch
        self.widget = viewer.window.add_plugin_dock_widget("qtexture", "Segment textures")[1]

    def wait_until_idle(self):
        self.qtbot.waitUntil(lambda: not self.widget.is_busy, timeout=TIMEOUT_MS)

    def click(self, name, path=None):
        for dialog in "getOpenFileName", "getSaveFileName":
            self.monkeypatch.setattr(
                f"qtpy.QtWidgets.QFileDialog.{dialog}", lambda *_: (str(path), "")
            )
        button = getattr(self.widget, f"{name}_button")
        assert button.isEnabled()
        button.click()
        self.wait_until_idle()

    def paint(self, number, column_fraction, index=()):
        layer = self.widget.markers_box.value
        height, width = layer.data.shape[-2:]
        with layer.block_history():
            for row in range(height // 4, 3 * height // 4, 4):
                layer.paint((*index, row, column_fraction * width), number)

    def paint_two_classes(self, index=()):
        self.click("new_markers")
        self.paint(1, 0.2, index)
        self.paint(2, 0.8, index)
        self.wait_until_idle()

    def get_layer(self, kind):
        (layer,) = (layer for layer in self.viewer.layers if layer.name.endswith(f" {kind}"))
        return layer

    def read_column(self, column):
        table = self.widget.table
        return [table.item(row, column).text() for row in range(table.rowCount())]


@pytest.fixture
def notifications(monkeypatch):
    """Collect napari's error notifications. A test must remove those that it expects."""
    from napari.utils.notifications import notification_manager

    messages = []

    def record_error(notification):
        if notification.severity == "error":
            messages.append(notification.message)

    monkeypatch.setattr(notification_manager, "dispatch", record_error)
    yield messages
    assert messages == []


@pytest.fixture
def driver(make_napari_viewer, qtbot, monkeypatch, notifications):
    from npe2 import PluginManager, PluginManifest

    viewer = make_napari_viewer()
    if "qtexture" not in (manager := PluginManager.instance()):
        manager.register(PluginManifest.from_file(Path(qt.__file__).with_name("napari.yaml")))
    driver = Driver(viewer, qtbot, monkeypatch)
    yield driver
    driver.wait_until_idle()


def test_a_painted_model_gives_the_same_labels_on_the_command_line(driver, tmp_path):
    image, widget = generate_image(), driver.widget
    driver.viewer.add_image(image, name="<b>scan</b>", scale=(0.5, 0.25), units="um")
    driver.paint_two_classes()
    labels = driver.get_layer("labels").data
    assert compute_accuracy(labels) > 0.95
    assert (
        driver.viewer.layers.selection.active
        is driver.viewer.layers[-1]
        is widget.markers_box.value
    )
    assert widget.status_label.textFormat().name == "PlainText"

    names = ["=1+1", "<i>rough</i>"]
    for row, name in enumerate(names):
        widget.table.item(row, 1).setText(name)
    driver.click("export", tmp_path / "areas.csv")
    table, areas = pd.read_csv(tmp_path / "areas.csv"), np.bincount(labels.ravel())[1:] / 8
    assert table["name"].tolist() == ["'=1+1", "<i>rough</i>"]
    assert table["physical_area"].tolist() == pytest.approx(areas)
    assert [float(text.replace(",", "")) for text in driver.read_column(2)] == pytest.approx(
        areas, abs=0.5
    )

    model_path, image_path, labels_path = (tmp_path / n for n in ("a.model", "a.png", "labels.png"))
    driver.click("save", model_path)
    Image.fromarray(image).save(image_path)
    assert not main(
        ["segment", str(image_path), "--model", str(model_path), "-o", str(labels_path)]
    )
    np.testing.assert_array_equal(Image.open(labels_path), labels)

    driver.viewer.layers.clear()
    driver.viewer.add_image(image[:, ::-1])
    driver.click("load", model_path)
    assert driver.read_column(1) == names
    np.testing.assert_array_equal(
        driver.get_layer("labels").data, qt.load(model_path).predict(image[:, ::-1])
    )


def test_strokes_and_undo_update_the_result_without_new_features(driver, monkeypatch):
    from qtexture import interactive

    threads, original = [], interactive.create_training_set

    def record_call(*arguments):
        threads.append(threading.current_thread())
        return original(*arguments)

    monkeypatch.setattr(interactive, "create_training_set", record_call)
    image = generate_image()
    image[:, 50:78] //= 3
    driver.viewer.add_image(image)
    driver.paint_two_classes()
    before = driver.get_layer("labels").data
    driver.click("add_class")
    driver.paint(driver.widget.markers_box.value.selected_label, 0.5)
    driver.wait_until_idle()
    assert driver.get_layer("labels").data[64, [10, 64, 120]].tolist() == [1, 3, 2]
    driver.widget.markers_box.value.undo()
    driver.wait_until_idle()
    np.testing.assert_array_equal(driver.get_layer("labels").data, before)
    assert len(threads) == 1 and threads[0] is not threading.main_thread()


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


def test_each_method_gives_the_labels_of_segment(driver):
    image = generate_image()
    driver.viewer.add_image(image)
    driver.widget.class_count_box.setValue(2)
    for name, method in METHODS.items():
        driver.widget.method_box.setCurrentText(name)
        driver.click("segment")
        np.testing.assert_array_equal(
            driver.get_layer("labels").data, qt.segment(image, name, 2), name
        )
        assert driver.widget.save_button.isEnabled() == method.supports_models


@pytest.mark.parametrize("layout", ["axis", "layers", "multiscale"])
def test_all_channels_are_used_at_full_resolution(driver, layout):
    stack = np.moveaxis(generate_image(channel_count=4), -1, 0)
    data = (
        [da.from_array(stack), da.from_array(stack[:, ::2, ::2])]
        if layout == "multiscale"
        else stack
    )
    driver.viewer.add_image(data, channel_axis=0 if layout == "layers" else None)
    driver.paint_two_classes()
    model = qt.fit(stack, markers=driver.get_layer("markers").data, channel_axis=0)
    np.testing.assert_array_equal(
        driver.get_layer("labels").data, model.predict(stack, channel_axis=0)
    )


def test_results_lie_on_their_slice_of_a_transformed_stack(driver):
    stack = np.zeros((20, SIDE, SIDE), np.uint8)
    stack[7] = generate_image()[..., -1]
    image = driver.viewer.add_image(stack, scale=(3, 2, 2), translate=(6, 40, -9), rotate=30)
    driver.viewer.dims.set_point(0, 6 + 7 * 3)
    driver.paint_two_classes(index=(7,))
    layer = driver.get_layer("labels")
    assert compute_accuracy(layer.data) > 0.95
    assert layer.data_to_world((0, 5, 90)) == pytest.approx(image.data_to_world((7, 5, 90)))


def test_only_the_visible_tiles_of_a_large_layer_are_labelled(driver, monkeypatch):
    monkeypatch.setattr("qtexture.napari.inputs.MAX_WHOLE_PIXELS", 256**2)
    monkeypatch.setattr("qtexture.napari.controller.choose_tile_size", lambda predictor: 256)
    monkeypatch.setattr("qtexture.napari.controller.CELL_SIZE", 128)
    image = generate_image((384, 768))
    driver.viewer.add_image(
        [zarr.array(level, chunks=(64, 64, 3)) for level in (image, image[::4, ::4])]
    )
    driver.paint_two_classes()
    assert driver.get_layer("markers").data.shape == (128, 256)
    assert driver.get_layer("labels").data.shape == (384, 512)
    assert not driver.widget.export_button.isEnabled()
    camera = driver.viewer.scene.camera
    for column, expected in (60, 1), (700, 2):
        camera.zoom, camera.center = 20, (190, column)
        driver.wait_until_idle()
        layer = driver.get_layer("labels")
        assert layer.data.shape == (128, 128) and np.mean(layer.data == expected) > 0.95
        assert layer.translate.tolist() == [128, column // 128 * 128]


def test_errors_become_notifications_and_the_widget_recovers(driver, notifications, tmp_path):
    layer = driver.viewer.add_image(np.zeros((3, 3)))
    driver.click("segment")
    assert "too small" in notifications.pop()
    layer.data = generate_image()[..., -1]
    (tmp_path / "<b>.model").write_text("text")
    driver.click("load", tmp_path / "<b>.model")
    assert "&lt;b&gt;.model is not a valid qtexture model" in notifications.pop()
    driver.widget.pixel_size_edit.setText("large")
    driver.click("segment")
    assert "pixel size must be like" in notifications.pop()
    driver.widget.pixel_size_edit.setText("2mm")
    driver.click("new_markers")
    driver.paint(1, 0.2)
    driver.click("segment")
    assert "only one class" in notifications.pop()
    driver.paint(2, 0.8)
    driver.wait_until_idle()
    assert sum(float(text.replace(",", "")) for text in driver.read_column(2)) == 4 * SIDE**2


def test_the_window_responds_and_reports_compilation_during_a_task(driver, monkeypatch):
    import numba

    from qtexture.napari.widget import COMPILING_STATUS

    release = threading.Event()

    def compile_and_block(*arguments):
        numba.njit(lambda: 1)()
        release.wait(60)

    monkeypatch.setattr("qtexture.napari.controller.Controller.segment", compile_and_block)
    driver.viewer.add_image(generate_image())
    driver.widget.segment_button.click()
    driver.qtbot.waitUntil(
        lambda: driver.widget.status_label.text() == COMPILING_STATUS, timeout=30_000
    )
    release.set()


def test_a_closed_widget_ignores_strokes(driver):
    driver.viewer.add_image(generate_image())
    driver.click("new_markers")
    driver.viewer.window.remove_dock_widget(driver.widget)
    driver.paint(1, 0.2)
    driver.paint(2, 0.8)
    driver.wait_until_idle()
    assert len(driver.viewer.layers) == 2


def test_the_current_model_and_its_names_apply_to_another_image(driver):
    image = generate_image()
    driver.viewer.add_image(image, name="first")
    driver.paint_two_classes()
    driver.widget.table.item(1, 1).setText("rough")
    driver.viewer.add_image(image[:, ::-1], name="second")
    driver.widget.image_box.setCurrentText("second")
    assert driver.widget.markers_box.value is None
    driver.click("apply")
    assert compute_accuracy(driver.viewer.layers["first labels"].data) > 0.95
    assert compute_accuracy(driver.viewer.layers["second labels"].data[:, ::-1]) > 0.95
    assert driver.read_column(1) == ["class 1", "rough"]
