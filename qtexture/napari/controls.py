"""The widget's controls and their layout."""

# The stubs lack the Qt properties that every constructor takes as keyword arguments.
# mypy: disable-error-code="call-overload, call-arg"

from collections.abc import Sequence
from typing import Any

from qtpy.QtCore import Qt
from qtpy.QtWidgets import (
    QCheckBox,
    QComboBox,
    QDoubleSpinBox,
    QFormLayout,
    QHBoxLayout,
    QLabel,
    QLineEdit,
    QPushButton,
    QSpinBox,
    QTabWidget,
    QVBoxLayout,
    QWidget,
)

from ..methods import DEFAULT_METHOD, METHODS
from .controller import Options
from .table import ClassTable


class ChoiceBox(QComboBox):
    """A combo box of Python objects, each with a description."""

    def __init__(self, tooltip: str) -> None:
        super().__init__(toolTip=tooltip)
        self._values: list[Any] = []
        self.setSizeAdjustPolicy(self.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)

    @property
    def value(self) -> Any:
        """The selected object, or None."""
        return self._values[self.currentIndex()] if self.currentIndex() >= 0 else None

    def set_choices(self, choices: Sequence[tuple[str, Any]], selected: Any = None) -> None:
        """Replace the descriptions and objects, and select `selected` if it is one of them."""
        descriptions = [description for description, _ in choices]
        self._values = [value for _, value in choices]
        if descriptions != list(map(self.itemText, range(self.count()))):
            self.clear()
            self.addItems(descriptions)
        self.setCurrentIndex(self._values.index(selected) if selected in self._values else -1)


def _create_row(*widgets: QWidget) -> QHBoxLayout:
    row = QHBoxLayout()
    for widget in widgets:
        row.addWidget(widget, int(isinstance(widget, QComboBox)))
    return row


def _set_enabled(is_enabled: bool, *widgets: QWidget) -> None:
    for widget in widgets:
        widget.setEnabled(is_enabled)


def _create_label() -> QLabel:
    """Return a label for text that may hold users' names, which must not be read as HTML."""
    return QLabel(textFormat=Qt.TextFormat.PlainText, wordWrap=True)


class Controls(QWidget):
    """The controls, without behaviour."""

    def __init__(self) -> None:
        super().__init__()
        self.open_images_button = QPushButton("Open images…", toolTip="Add a directory of images.")
        self.open_work_button = QPushButton("Open work…", toolTip="Continue saved work.")
        self.save_work_button = QPushButton(
            "Save work…",
            toolTip="Save the markers and classes, in a form that --markers reads.",
        )
        self.image_box = ChoiceBox("The image to label. ● means that it has markers.")
        self.previous_button = QPushButton("<", toolTip="The previous image.")
        self.next_button = QPushButton(">", toolTip="The next image.")
        self.suggest_button = QPushButton(
            "Suggest", toolTip="The image least like the marked ones."
        )
        self.status_label = _create_label()
        tabs = QTabWidget()
        tabs.addTab(self._create_classes_tab(), "Classes")
        tabs.addTab(self._create_options_tab(), "Options")
        tabs.addTab(self._create_export_tab(), "Export")
        self.segment_button = QPushButton(
            "Segment", toolTip="Learn from the markers, or without markers find the classes."
        )

        layout = QVBoxLayout(self)
        file_buttons = self.open_images_button, self.open_work_button, self.save_work_button
        layout.addLayout(_create_row(*file_buttons))
        step_buttons = self.previous_button, self.next_button, self.suggest_button
        layout.addLayout(_create_row(self.image_box, *step_buttons))
        layout.addWidget(tabs, 1)
        layout.addWidget(self.segment_button)
        layout.addWidget(self.status_label)

    def get_options(self) -> Options:
        """Return the values of the options tab."""
        return Options(
            self.method_box.value,
            self.class_count_box.value() or None,
            self.detail_box.value(),
            self.scale_box.value() or None,
            self.normalize_box.isChecked(),
        )

    def enable_controls(self, has_image: bool, has_labels: bool, has_model: bool) -> None:
        """Enable the controls that apply to the chosen method and the current image."""
        method = METHODS[self.method_box.value]
        self.class_count_box.setMaximum(method.max_classes)
        _set_enabled(self.image_box.count() > 0, self.previous_button, self.next_button)
        _set_enabled(self.image_box.count() > 0, self.save_work_button)
        _set_enabled(has_image, self.segment_button, self.load_model_button)
        _set_enabled(has_image, self.mask_box, self.pixel_size_edit)
        _set_enabled(has_labels, self.labels_button, self.areas_button)
        _set_enabled(has_labels, self.objects_button, self.polygons_button)
        _set_enabled(has_model, self.save_model_button, self.suggest_button)
        _set_enabled(method.supports_models, self.detail_box, self.scale_box, self.normalize_box)
        can_paint = has_image and method.supports_models
        _set_enabled(can_paint, self.markers_box, self.new_markers_button, self.add_class_button)

    def _create_classes_tab(self) -> QWidget:
        self.markers_box = ChoiceBox("A labels layer with a few strokes on each class.")
        self.new_markers_button = QPushButton("New")
        self.table = ClassTable()
        self.add_class_button = QPushButton("Add class")
        self.auto_update_box = QCheckBox("Update while painting", checked=True)
        self.uncertainty_box = QCheckBox("Show uncertainty")
        self.warning_label, self.accuracy_label = _create_label(), _create_label()
        self.warning_label.setStyleSheet("font-weight: bold")

        tab = QWidget()
        layout = QVBoxLayout(tab)
        layout.addLayout(_create_row(QLabel("Markers"), self.markers_box, self.new_markers_button))
        layout.addWidget(self.table, 1)
        layout.addWidget(self.add_class_button)
        layout.addLayout(_create_row(self.auto_update_box, self.uncertainty_box))
        layout.addWidget(self.warning_label)
        layout.addWidget(self.accuracy_label)
        return tab

    def _create_options_tab(self) -> QWidget:
        self.channels_box = ChoiceBox("The channels that are segmented together.")
        self.pixel_size_edit = QLineEdit(toolTip="As in 0.5um or 0.5x0.6um, for this image.")
        self.mask_box = ChoiceBox("A labels layer that is nonzero where this image is segmented.")
        self.method_box = ChoiceBox("Only the first method has markers, models and tiles.")
        self.method_box.set_choices([(name, name) for name in METHODS], DEFAULT_METHOD)
        self.class_count_box = QSpinBox(specialValueText="automatic")
        self.class_count_box.setToolTip("The number of classes, if no markers are painted.")
        self.detail_box = QDoubleSpinBox(minimum=0.1, maximum=10, singleStep=0.25, value=1)
        self.detail_box.setToolTip("Above 1 gives more automatic classes, and below 1 fewer.")
        self.scale_box = QDoubleSpinBox(specialValueText="automatic", keyboardTracking=False)
        self.scale_box.setToolTip("The size of the texture's grain in pixels.")
        self.normalize_box = QCheckBox("Normalize each image's exposure")

        tab = QWidget()
        form = QFormLayout(tab)
        form.addRow("Channels", self.channels_box)
        form.addRow("Pixel size", self.pixel_size_edit)
        form.addRow("Mask", self.mask_box)
        form.addRow("Method", self.method_box)
        form.addRow("Classes", self.class_count_box)
        form.addRow("Detail", self.detail_box)
        form.addRow("Scale", self.scale_box)
        form.addRow(self.normalize_box)
        return tab

    def _create_export_tab(self) -> QWidget:
        self.labels_button = QPushButton("Labels…", toolTip="The label map, with its calibration.")
        self.areas_button = QPushButton("Areas…", toolTip="A CSV row for each class.")
        self.objects_button = QPushButton(
            "Objects…", toolTip="A CSV row for each connected component."
        )
        self.polygons_button = QPushButton("Polygons…", toolTip="Outlines for QuPath or QGIS.")
        self.min_area_box = QSpinBox(maximum=10**9, suffix=" px")
        self.min_area_box.setToolTip("Smaller components are left out of objects and polygons.")
        self.split_box = QCheckBox("Split touching objects")
        self.save_model_button = QPushButton("Save model…", toolTip="For qtexture segment --model.")
        self.load_model_button = QPushButton(
            "Load model…", toolTip="Label with a model file's classes."
        )

        tab = QWidget()
        form = QFormLayout(tab)
        form.addRow(_create_row(self.labels_button, self.areas_button))
        form.addRow(_create_row(self.objects_button, self.polygons_button))
        form.addRow("Minimum area", self.min_area_box)
        form.addRow(self.split_box)
        form.addRow(_create_row(self.save_model_button, self.load_model_button))
        return tab
