"""Test images, and a driver that operates the widget as a user does."""

import numpy as np
from PIL import Image

TIMEOUT_MS = 600_000  # includes compilation
SIDE = 128


def generate_image(shape=(SIDE, SIDE), channel_count=3, seed=0):
    """Return (H, W, C) uint8 noise whose right half is rougher in the last channel."""
    noise = np.random.default_rng(seed).normal(size=(*shape, channel_count))
    noise[:, shape[1] // 2 :, -1] *= 6
    return np.uint8((128 + 6 * noise).clip(0, 255))


def generate_stack(page_count):
    """Return (N, H, W) pages. On every second one, the left half is the rougher."""
    pages = [generate_image(seed=index)[..., -1] for index in range(page_count)]
    return np.stack([page[:, ::-1] if index % 2 else page for index, page in enumerate(pages)])


def write_images(directory, images):
    directory.mkdir()
    for name, image in zip("abcdefgh", images, strict=False):
        Image.fromarray(image).save(directory / f"{name}.png")
    return directory


def compute_accuracy(labels):
    columns = np.arange(labels.shape[-1])
    return np.mean(np.asarray(labels) == 1 + (columns >= len(columns) // 2))


class Driver:
    def __init__(self, viewer, qtbot, monkeypatch):
        self.viewer, self.qtbot, self.monkeypatch = viewer, qtbot, monkeypatch
        self.open_widget()

    def open_widget(self):
        self.widget = self.viewer.window.add_plugin_dock_widget("qtexture", "Segment textures")[1]

    def reopen_widget(self):
        self.viewer.window.remove_dock_widget(self.widget)
        self.viewer.layers.clear()
        self.open_widget()

    def wait_until_idle(self):
        self.qtbot.waitUntil(lambda: not self.widget.is_busy, timeout=TIMEOUT_MS)

    def answer_file_dialogs(self, path):
        dialog = "qtpy.QtWidgets.QFileDialog"
        self.monkeypatch.setattr(f"{dialog}.getExistingDirectory", lambda *_: str(path))
        for name in "getOpenFileName", "getSaveFileName":
            self.monkeypatch.setattr(f"{dialog}.{name}", lambda *_: (str(path), ""))

    def click(self, name, path=""):
        self.answer_file_dialogs(path)
        self.wait_until_idle()
        button = getattr(self.widget, f"{name}_button")
        assert button.isEnabled()
        button.click()
        self.wait_until_idle()

    def choose(self, name, text):
        self.wait_until_idle()
        box = getattr(self.widget, f"{name}_box")
        index = [box.itemText(i).removesuffix(" ●") for i in range(box.count())].index(text)
        box.setCurrentIndex(index)
        box.activated.emit(index)
        self.wait_until_idle()

    def type_pixel_size(self, text):
        self.widget.pixel_size_edit.selectAll()
        self.qtbot.keyClicks(self.widget.pixel_size_edit, text + "\r")
        self.wait_until_idle()

    def paint(self, number, column_fraction, index=()):
        layer = self.get_layer("markers")
        height, width = layer.data.shape[-2:]
        with layer.block_history():
            for row in range(height // 4, 3 * height // 4, 4):
                layer.paint((*index, row, column_fraction * width), number)

    def paint_two_classes(self, index=()):
        if "markers" not in self.widget.workspace.current.layers:
            self.click("new_markers")
        self.paint(1, 0.2, index)
        self.paint(2, 0.8, index)
        self.wait_until_idle()

    def get_layer(self, kind):
        layer = self.widget.workspace.current.layers[kind]
        assert layer in self.viewer.layers and layer.visible
        return layer

    def get_labels(self):
        self.wait_until_idle()
        return np.asarray(self.get_layer("labels").data)

    def rename_classes(self, names):
        for row, name in enumerate(names):
            self.widget.table.item(row, 1).setText(name)
        self.wait_until_idle()

    def read_column(self, column):
        table = self.widget.table
        return [table.item(row, column).text() for row in range(table.rowCount())]

    def read_areas(self):
        return [float(text.replace(",", "")) for text in self.read_column(2)]
