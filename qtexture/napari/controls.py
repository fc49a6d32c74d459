"""The widget's controls and their layout."""

from collections.abc import Mapping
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
    QVBoxLayout,
    QWidget,
)

from ..methods import METHODS
from .table import ClassTable


class ChoiceBox(QComboBox):
    """A combo box of Python objects, each with a description."""

    def __init__(self, tooltip: str) -> None:
        super().__init__()
        self._values: list[Any] = []
        self.setToolTip(tooltip)
        self.setSizeAdjustPolicy(self.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)

    @property
    def value(self) -> Any:
        """The selected object, or None if there are no choices."""
        return self._values[self.currentIndex()] if self._values else None

    def set_choices(self, choices: Mapping[str, Any], selected: Any = None) -> None:
        """Replace the choices without a signal. Select `selected` if it is one, else the first."""
        self.blockSignals(True)
        self._values = list(choices.values())
        self.clear()
        self.addItems(list(choices))
        self.setCurrentIndex(self._values.index(selected) if selected in self._values else 0)
        self.blockSignals(False)


def _create_row(*widgets: QWidget) -> QHBoxLayout:
    row = QHBoxLayout()
    for widget in widgets:
        row.addWidget(widget, int(isinstance(widget, QComboBox)))
    return row


class Controls(QWidget):
    """The controls, without behaviour."""

    def __init__(self) -> None:
        super().__init__()
        self.image_box = ChoiceBox("The layer to segment.")
        self.channels_box = ChoiceBox("The channels that are segmented together.")
        self.method_box = ChoiceBox("Only the first method has markers, models and tiles.")
        self.method_box.set_choices({name: name for name in METHODS})
        self.markers_box = ChoiceBox("A labels layer with a few strokes on each class.")
        self.new_markers_button = QPushButton("New")
        self.class_count_box = QSpinBox()
        self.class_count_box.setSpecialValueText("automatic")
        self.class_count_box.setToolTip("The number of classes, if no markers are painted.")
        self.detail_box = QDoubleSpinBox()
        self.detail_box.setRange(0.1, 10)
        self.detail_box.setSingleStep(0.25)
        self.detail_box.setValue(1)
        self.detail_box.setToolTip("Above 1 gives more automatic classes, and below 1 fewer.")
        self.pixel_size_edit = QLineEdit()
        self.pixel_size_edit.setToolTip("As in 0.5um or 0.5x0.6um. It overrides the layer's scale.")
        self.auto_update_box = QCheckBox("Update while painting")
        self.auto_update_box.setChecked(True)
        self.uncertainty_box = QCheckBox("Show uncertainty")
        self.segment_button = QPushButton("Segment")
        self.status_label = QLabel()
        self.status_label.setTextFormat(Qt.TextFormat.PlainText)
        self.status_label.setWordWrap(True)
        self.status_label.setMinimumHeight(3 * self.fontMetrics().lineSpacing())
        self.table = ClassTable()
        self.add_class_button = QPushButton("Add class")
        self.export_button = QPushButton("Export table…")
        self.save_button = QPushButton("Save model…")
        self.load_button = QPushButton("Load model…")
        self.apply_button = QPushButton("Apply model")
        self.apply_button.setToolTip("Label the selected image with the current classes.")

        form = QFormLayout()
        form.addRow("Image", self.image_box)
        form.addRow("Channels", self.channels_box)
        form.addRow("Pixel size", self.pixel_size_edit)
        form.addRow("Method", self.method_box)
        form.addRow("Markers", _create_row(self.markers_box, self.new_markers_button))
        form.addRow("Classes", self.class_count_box)
        form.addRow("Detail", self.detail_box)
        layout = QVBoxLayout(self)
        layout.addLayout(form)
        layout.addLayout(_create_row(self.auto_update_box, self.uncertainty_box))
        layout.addWidget(self.segment_button)
        layout.addWidget(self.status_label)
        layout.addWidget(self.table, 1)
        layout.addLayout(_create_row(self.add_class_button, self.export_button))
        layout.addLayout(_create_row(self.save_button, self.load_button, self.apply_button))
