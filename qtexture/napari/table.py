"""The table of classes: their colours, editable names and areas."""

from typing import cast

import numpy as np
import pandas as pd
from qtpy.QtCore import Qt
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QHeaderView, QTableWidget, QTableWidgetItem

from .._core.palette import get_label_colors
from ..io.units import METRES_PER_UNIT
from .controller import Legend, Result

NAME_COLUMN = 1


def create_report(result: Result) -> pd.DataFrame:
    """Return the table of `result` with the current names, and the areas in its pixels' unit."""
    names, table = result.classification.legend.names, result.table.copy()
    table["name"] = [names.get(number, f"class {number}") for number in table["label"]]
    if result.pixel_size is not None:
        unit = result.pixel_size.unit
        table["physical_area"] = table["area_m2"] / METRES_PER_UNIT[unit] ** 2
        table["area_unit"] = f"{unit}²"
    return table


class ClassTable(QTableWidget):
    """One row for each class. Its cells are plain text, and edits go to `legend`."""

    def __init__(self) -> None:
        super().__init__(0, 4)
        self.legend, self.classes = Legend(), list[int]()
        cast(QHeaderView, self.verticalHeader()).hide()
        self.setSelectionMode(self.SelectionMode.SingleSelection)
        header = cast(QHeaderView, self.horizontalHeader())
        header.setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        header.setSectionResizeMode(NAME_COLUMN, QHeaderView.ResizeMode.Stretch)
        self.setToolTip("Click a class to paint it. Double-click its name to edit it.")
        self.itemChanged.connect(self._store_name)
        self.show_classes(self.legend, None)

    def show_classes(self, legend: Legend, result: Result | None) -> None:
        """List the classes of `legend` and `result`, with the areas of `result`."""
        areas: dict[int, tuple[str, str]] = {}
        column, unit = "area", "px"
        if result is not None:
            if result.pixel_size is not None:
                column, unit = "physical_area", f"{result.pixel_size.unit}²"
            rows = create_report(result)[["label", column, "share"]].itertuples(index=False)
            for number, area, share in rows:
                areas[number] = f"{area:,.0f}" if area >= 1000 else f"{area:.4g}", f"{share:.1%}"
        self.legend, self.classes = legend, sorted({*legend.names, *legend.colors, *areas})
        colors = get_label_colors(np.array(self.classes, int), legend.colors).tolist()
        self.blockSignals(True)
        self.setHorizontalHeaderLabels(["Class", "Name", f"Area ({unit})", "Share"])
        self.setRowCount(len(self.classes))
        for row, number in enumerate(self.classes):
            name = legend.names.get(number, f"class {number}")
            for index, text in enumerate((str(number), name, *areas.get(number, ("", "")))):
                # Items are reused, so that an update does not discard a name that is being typed.
                self._get_item(row, index).setText(text)
            self._get_item(row, 0).setData(Qt.ItemDataRole.DecorationRole, QColor(*colors[row]))
        self.blockSignals(False)

    def _get_item(self, row: int, column: int) -> QTableWidgetItem:
        if (item := self.item(row, column)) is not None:
            return item
        item = QTableWidgetItem()
        if column != NAME_COLUMN:
            item.setFlags(item.flags() & ~Qt.ItemFlag.ItemIsEditable)
        if column > NAME_COLUMN:
            item.setTextAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self.setItem(row, column, item)
        return item

    def _store_name(self, item: QTableWidgetItem) -> None:
        number = self.classes[item.row()]
        self.legend.names[number] = item.text().strip() or f"class {number}"
