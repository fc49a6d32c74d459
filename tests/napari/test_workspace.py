"""Many images with one set of classes: stepping, validation, and saved work."""

import threading

import numpy as np
import pytest
from PIL import Image

import qtexture as qt
from qtexture.cli import main
from qtexture.io.overwriting import is_result
from qtexture.validation import ACCURACY_CAVEAT

from .driver import TIMEOUT_MS, compute_accuracy, generate_image, write_images


@pytest.fixture
def images():
    return [generate_image(seed=0), generate_image((112, 150), seed=1), generate_image(seed=2)]


@pytest.fixture
def directory(driver, images, tmp_path):
    driver.click("open_images", write_images(tmp_path / "images", images))
    return tmp_path / "images"


def answer_question(monkeypatch, *answers):
    """Give `answers` to the next message boxes. Return the list of the unused ones."""
    from qtpy.QtWidgets import QMessageBox

    remaining = [getattr(QMessageBox.StandardButton, answer) for answer in answers]
    monkeypatch.setattr(QMessageBox, "question", lambda *_: remaining.pop(0))
    return remaining


def test_one_set_of_classes_spans_the_images_of_a_directory(driver, directory, images):
    driver.paint(1, 0.2)
    first_markers = driver.get_layer("markers").data
    driver.click("next")
    driver.paint(2, 0.8)
    second_markers = driver.get_layer("markers").data.copy()
    model = qt.fit(images[:2], markers=[first_markers, second_markers])
    for image in images[1], images[2], images[0]:
        np.testing.assert_array_equal(driver.get_labels(), model.predict(image))
        assert len(driver.viewer.layers) == 3
        driver.click("next")
    driver.click("previous")
    layer = driver.viewer.layers.selection.active
    assert layer is driver.get_layer("markers") and layer.mode == "paint"
    np.testing.assert_array_equal(driver.get_layer("markers").data, first_markers)
    box = driver.widget.image_box
    assert list(map(box.itemText, range(3))) == ["a.png ●", "b.png ●", "c.png"]


def test_undo_never_applies_to_another_image(driver, directory):
    driver.paint_two_classes()
    driver.get_layer("markers").undo()
    driver.click("next")
    driver.get_layer("markers").redo()
    assert not driver.get_layer("markers").data.any()


def test_strokes_on_a_second_layer_keep_the_classes_and_the_first_strokes(driver):
    image = generate_image()
    first = driver.viewer.add_image(image, name="first")
    driver.paint_two_classes()
    driver.rename_classes(["smooth", "rough"])
    second = image[:, ::-1].copy()
    second[:, 50:78] //= 3
    driver.viewer.add_image(second, name="second")
    driver.choose("image", "second")
    assert not first.visible
    driver.click("add_class")
    driver.paint(3, 0.5)
    assert driver.get_labels()[64, [10, 64, 120]].tolist() == [2, 3, 1]
    assert driver.read_column(1) == ["smooth", "rough", "class 3"]
    driver.choose("image", "first")
    assert compute_accuracy(driver.get_labels()) > 0.95


def test_saved_work_gives_the_same_model_when_reopened_and_on_the_command_line(
    driver, directory, images, tmp_path, monkeypatch
):
    from qtpy.QtGui import QColor

    driver.choose("image", "c.png")  # marked in another order than the command line's
    driver.paint_two_classes()
    driver.choose("image", "a.png")
    driver.paint_two_classes()
    driver.rename_classes(["=smooth", "<i>rough</i>"])
    monkeypatch.setattr("qtpy.QtWidgets.QColorDialog.getColor", lambda *_: QColor(9, 8, 7))
    driver.widget.table.cellDoubleClicked.emit(0, 0)
    driver.widget.normalize_box.setChecked(True)
    markers, labels = driver.get_layer("markers").data, driver.get_labels()
    driver.click("save_model", tmp_path / "widget.model")
    driver.click("save_work", tmp_path / "work")

    options = ["--markers", tmp_path / "work", "--normalize", "-o", tmp_path / "command.model"]
    assert not main(["fit", *map(str, [directory, *options])])
    expected, model = qt.load(tmp_path / "widget.model"), qt.load(tmp_path / "command.model")
    assert model.class_names == expected.class_names == {1: "=smooth", 2: "<i>rough</i>"}
    assert model.class_colors == expected.class_colors and model.class_colors[1] == (9, 8, 7)
    np.testing.assert_array_equal(model.predict_proba(images[1]), expected.predict_proba(images[1]))

    driver.reopen_widget()
    driver.click("open_work", tmp_path / "work")
    assert driver.widget.image_box.count() == 3 and driver.widget.normalize_box.isChecked()
    assert driver.read_column(1) == ["=smooth", "<i>rough</i>"]
    np.testing.assert_array_equal(driver.get_layer("markers").data, markers)
    np.testing.assert_array_equal(driver.get_labels(), labels)
    for kind in "markers", "labels":
        assert driver.get_layer(kind).get_color(1)[:3] * 255 == pytest.approx([9, 8, 7], abs=0.01)
    assert not driver.widget.workspace.has_unsaved_markers()


def test_work_on_an_array_reopens_with_its_mask_and_pixel_size(driver, notifications, tmp_path):
    image = generate_image()
    driver.viewer.add_image(image, name="a/b")
    driver.viewer.add_labels(np.tri(128, k=60, dtype=np.uint8), name="triangle")
    driver.choose("mask", "triangle")
    driver.type_pixel_size("2mm")
    driver.paint_two_classes()
    labels, areas = driver.get_labels(), driver.read_areas()
    work, image_path = tmp_path / "work", tmp_path / "a_b.png"
    driver.click("save_work", work)
    Image.fromarray(image).save(image_path)
    options = ["--markers", work, "--mask", work / "masks", "-o", tmp_path / "labels.png"]
    assert not main(["segment", *map(str, [image_path, *options])])
    np.testing.assert_array_equal(Image.open(tmp_path / "labels.png"), labels)

    driver.reopen_widget()
    driver.click("open_work", work)
    assert "a/b is missing" in notifications.pop()
    driver.viewer.add_image(image, name="a/b")
    driver.click("open_work", work)
    np.testing.assert_array_equal(driver.get_labels(), labels)
    assert (labels == 0).any() and driver.read_areas() == areas


def test_saving_and_exporting_never_replace_an_input(driver, directory, notifications):
    before = {path: path.read_bytes() for path in directory.iterdir()}
    driver.paint_two_classes()
    driver.click("save_work", directory)
    assert "holds other files" in notifications.pop()
    driver.click("labels", directory / "b.png")
    assert "b.png is an input" in notifications.pop()
    assert {path: path.read_bytes() for path in directory.iterdir()} == before
    assert driver.widget.workspace.has_unsaved_markers()


def test_export_replaces_a_confirmed_file_but_no_saved_markers(
    driver, directory, tmp_path, notifications
):
    driver.paint_two_classes()
    for name in "labels.png", "areas.csv", "objects.csv", "polygons.json", "save_model.model":
        (path := tmp_path / name).write_text("the dialog has asked")
        driver.click(path.stem, path)
        assert is_result(path)
    driver.click("save_work", tmp_path / "work")
    driver.click("labels", tmp_path / "work/a.png.tif")
    assert "a.png.tif is an input" in notifications.pop()


def test_closing_with_unsaved_strokes_asks_first(driver, directory, tmp_path, monkeypatch):
    window = driver.viewer.window._qt_window
    driver.paint_two_classes()
    driver.click("next")  # the strokes are in no layer
    window.show()
    remaining = answer_question(monkeypatch, "Cancel", "Save", "Save")
    driver.answer_file_dialogs("")  # cancels the first Save
    assert not window.close() and not window.close() and window.isVisible()
    driver.answer_file_dialogs(tmp_path / "work")
    driver.viewer.window.remove_dock_widget(driver.widget)
    assert remaining == [] and (tmp_path / "work/a.png.tif").is_file()
    window.hide()


def test_deleting_all_layers_keeps_the_strokes_of_a_file(driver, directory):
    driver.paint_two_classes()
    markers = driver.get_layer("markers").data
    driver.viewer.layers.clear()
    driver.choose("image", "a.png")
    np.testing.assert_array_equal(driver.get_layer("markers").data, markers)
    driver.viewer.layers.remove(driver.get_layer("markers"))
    driver.wait_until_idle()
    assert [layer.name for layer in driver.viewer.layers] == ["a.png"]


def test_a_damaged_image_is_reported_and_can_be_skipped(driver, directory, notifications):
    (directory / "b.png").write_text("text")
    driver.paint_two_classes()
    driver.click("next")
    assert "b.png" in notifications.pop()
    driver.click("next")
    assert compute_accuracy(driver.get_labels()) > 0.9


def test_the_estimate_names_the_weakest_class_and_the_worst_image(driver, directory, images):
    markers = []
    for index in range(3):
        driver.paint(1, 0.2)
        driver.paint(2, 0.8)
        if index == 1:
            driver.paint(1, 0.6)  # contradicts the other strokes
        markers.append(driver.get_layer("markers").data)
        driver.click("next")
    driver.rename_classes(["smooth", "rough"])
    expected = qt.cross_validate(images, markers)
    text = driver.widget.accuracy_label.text()
    assert f"left-out images {expected.accuracy:.1%}" in text and expected.accuracy < 0.95
    assert "weakest class smooth" in text and "worst image b.png" in text
    assert ACCURACY_CAVEAT in text and f"{expected.accuracy:.0%} (3)" in text


def test_a_running_validation_does_not_delay_the_labels(driver, directory, monkeypatch):
    started, release = threading.Event(), threading.Event()

    def block_validation(result):
        started.set()
        release.wait(TIMEOUT_MS / 1000)

    monkeypatch.setattr("qtexture.napari.classifier.validate_fit", block_validation)
    driver.paint(1, 0.2)
    driver.paint(2, 0.8)
    try:
        driver.qtbot.waitUntil(started.is_set, timeout=TIMEOUT_MS)
        driver.paint(3, 0.4)
        driver.qtbot.waitUntil(lambda: 3 in driver.get_layer("labels").data, timeout=60_000)
    finally:
        release.set()


def test_an_unfamiliar_image_is_suggested_and_has_a_warning(driver, directory, images):
    Image.fromarray(images[2] // np.uint8([1, 4, 2])).save(directory / "c.png")
    driver.paint_two_classes()
    driver.click("next")
    assert driver.widget.warning_label.text() == ""
    driver.click("previous")
    driver.click("suggest")
    assert driver.widget.image_box.currentText() == "c.png"
    assert "unlike the training images" in driver.widget.warning_label.text()


def test_a_conversion_of_the_pixel_size_is_shown(driver, directory):
    driver.type_pixel_size("1um")
    driver.paint_two_classes()
    driver.click("next")
    driver.type_pixel_size("2um")
    assert "pixel" in driver.widget.warning_label.text()
