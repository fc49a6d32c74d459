"""The table of classes: their colours, editable names and areas."""

import math
from typing import cast

from qtpy.QtCore import Qt, Signal
from qtpy.QtGui import QColor, QIcon, QPixmap
from qtpy.QtWidgets import QColorDialog, QHeaderView, QTableWidget, QTableWidgetItem

from .._core.legend import Legend
from .._core.palette import Color
from ..measure import add_page_columns
from .classifier import Result

_COLOR_COLUMN, _NAME_COLUMN = 0, 1


def _create_swatch(color: Color) -> QIcon:
    pixmap = QPixmap(16, 16)
    pixmap.fill(QColor(*color))
    icon = QIcon(pixmap)
    icon.addPixmap(pixmap, QIcon.Mode.Selected)  # which Qt would otherwise tint
    return icon


class ClassTable(QTableWidget):
    """One row for each class. Its items are plain text, and edits go to `legend`."""

    renamed = Signal()
    recolored = Signal()

    def __init__(self) -> None:
        super().__init__(0, 4)
        self.legend, self.classes = Legend(), list[int]()
        cast(QHeaderView, self.verticalHeader()).hide()
        self.setSelectionMode(self.SelectionMode.SingleSelection)
        self.setSelectionBehavior(self.SelectionBehavior.SelectRows)
        header = cast(QHeaderView, self.horizontalHeader())
        header.setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        header.setSectionResizeMode(_NAME_COLUMN, QHeaderView.ResizeMode.Stretch)
        self.setToolTip(
            "Click a class to paint it. Double-click its name or colour to edit it.\n"
            "A class whose name ends in * is left out of the shares."
        )
        self.itemChanged.connect(self._store_name)
        self.cellDoubleClicked.connect(self._choose_color)

    def show_classes(self, legend: Legend, result: Result | None) -> None:
        """List the classes of `legend`, with their areas if `result` has these classes."""
        areas: dict[int, tuple[str, str]] = {}
        column, unit = "area", "px"
        if result is not None and result.legend is legend:
            metadata = result.plane.stack.metadata
            if metadata.length_unit:
                column, unit = "physical_area", f"{metadata.length_unit}²"
            table = add_page_columns(result.table, metadata, result.plane.page)
            for number, area, share in table[["label", column, "share"]].itertuples(index=False):
                area_text = f"{area:,.0f}" if area >= 1000 else f"{area:.4g}"
                areas[number] = area_text, "" if math.isnan(share) else f"{share:.1%}"
        self.legend, self.classes = legend, sorted(legend.names)
        self.blockSignals(True)
        self.setHorizontalHeaderLabels(["Class", "Name", f"Area ({unit})", "Share"])
        self.setRowCount(len(self.classes))
        for row, number in enumerate(self.classes):
            texts = str(number), legend.names[number], *areas.get(number, ("", ""))
            for index, text in enumerate(texts):
                # Items are reused, so that an update does not discard a name that is being typed.
                self._get_item(row, index).setText(text)
            self._get_item(row, _COLOR_COLUMN).setIcon(_create_swatch(legend.colors[number]))
        self.blockSignals(False)

    def highlight_class(self, number: int | None) -> None:
        """Select the row of class `number`, or no row if it has none."""
        row = self.classes.index(number) if number in self.classes else -1
        if row < 0:
            self.clearSelection()
        if row != self.currentRow():
            self.setCurrentCell(row, _COLOR_COLUMN)

    def _get_item(self, row: int, column: int) -> QTableWidgetItem:
        if (item := self.item(row, column)) is not None:
            return item
        item = QTableWidgetItem()
        if column != _NAME_COLUMN:
            item.setFlags(item.flags() & ~Qt.ItemFlag.ItemIsEditable)
        if column > _NAME_COLUMN:
            item.setTextAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self.setItem(row, column, item)
        return item

    def _store_name(self, item: QTableWidgetItem) -> None:
        number = self.classes[item.row()]
        self.legend.names[number] = item.text().strip() or f"class {number}"
        self.renamed.emit()

    def _choose_color(self, row: int, column: int) -> None:
        legend, number = self.legend, self.classes[row]
        if column == _COLOR_COLUMN:
            color = QColorDialog.getColor(QColor(*legend.colors[number]), self)
            if color.isValid():
                legend.colors[number] = color.red(), color.green(), color.blue()
                self.recolored.emit()
