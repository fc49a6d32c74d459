"""The widget: it turns events of the controls and the viewer into tasks, and shows the results."""

import html
from collections.abc import Callable
from functools import partial
from typing import Any

from napari.layers import Image, Labels
from napari.utils.events import disconnect_events
from napari.utils.notifications import notification_manager, show_error
from qtpy.QtCore import QEvent, QTimer
from qtpy.QtWidgets import QFileDialog

from .._core.validation import ParameterError
from .._core.windows import get_full_window, get_window_shape
from ..io.units import PixelSize, parse_pixel_size
from ..io.writing import write_table
from ..methods import METHODS
from . import inputs, outputs
from .controller import Controller, Legend, Options, Result
from .controls import Controls
from .inputs import MarkerSlice, Plane
from .table import create_report
from .worker import Worker

_PAINT_DELAY_MS, _CAMERA_DELAY_MS = 50, 300
_MODEL_FILTER = "qtexture models (*.model *.npz);;All files (*)"
_PAINT_HINT = "Paint at least two classes. Click a class in the table to paint it."
COMPILING_STATUS = "Compiling for this machine, which can take minutes. Later runs start at once."


class SegmentationWidget(Controls):
    """Segment an image layer, with or without painted markers."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__()
        # napari passes a proxy, whose layers do not compare equal to the layers in events.
        self._viewer = viewer = getattr(napari_viewer, "__wrapped__", napari_viewer)
        self._controller, self._result_layers = Controller(), outputs.ResultLayers(viewer)
        self._result: Result | None = None
        self._legends: dict[Any, Legend] = {}  # by markers layer
        self._revision = 0
        self._submitted_plane: Plane | None = None
        self._worker = Worker(self)
        self._worker.started.connect(partial(self.status_label.setText, "Working…"))
        self._worker.compiling.connect(partial(self.status_label.setText, COMPILING_STATUS))
        self._worker.returned.connect(self._show_outcome)
        self._worker.errored.connect(self._report_error)
        self._paint_timer = self._create_timer(_PAINT_DELAY_MS, self._update_from_markers)
        self._camera_timer = self._create_timer(_CAMERA_DELAY_MS, self._refresh_result)

        for signal, action in [
            (self.image_box.currentIndexChanged, self._select_image),
            (self.markers_box.currentIndexChanged, self._select_markers),
            (self.method_box.currentIndexChanged, self._update_controls),
            (self.auto_update_box.toggled, self._update_from_markers),
            (self.channels_box.currentIndexChanged, self._update_from_markers),
            (self.uncertainty_box.toggled, self._refresh_result),
            (self.pixel_size_edit.editingFinished, self._refresh_result),
            (self.table.cellClicked, self._paint_selected_class),
            (self.new_markers_button.clicked, self._add_markers_layer),
            (self.add_class_button.clicked, self._add_class),
            (self.segment_button.clicked, self._segment),
            (self.apply_button.clicked, self._apply_model),
            (self.load_button.clicked, self._load_model),
            (self.save_button.clicked, self._save_model),
            (self.export_button.clicked, self._export_table),
        ]:
            signal.connect(partial(self._run_action, action))
        viewer.layers.events.inserted.connect(self._on_layer_inserted)
        viewer.layers.events.removed.connect(self._on_layer_removed)
        viewer.scene.camera.events.center.connect(self._on_camera_moved)
        viewer.scene.camera.events.zoom.connect(self._on_camera_moved)
        for layer in viewer.layers:
            self._connect_layer(layer)
        self._list_layers()

    @property
    def is_busy(self) -> bool:
        """Whether an update is scheduled or running."""
        return self._worker.is_busy or self._paint_timer.isActive() or self._camera_timer.isActive()

    def _create_timer(self, delay_ms: int, action: Callable[[], None]) -> QTimer:
        timer = QTimer(self)
        timer.setSingleShot(True)
        timer.setInterval(delay_ms)
        timer.timeout.connect(partial(self._run_action, action))
        return timer

    def _run_action(self, action: Callable[[], None], *signal_arguments: Any) -> None:
        try:
            action()
        except Exception as error:
            self._report_error(error)

    def _report_error(self, error: Exception) -> None:
        message = str(error) or type(error).__name__
        self.status_label.setText(f"Error: {message}")
        if isinstance(error, ValueError | OSError | MemoryError):
            # Qt renders a notification as HTML if it contains a tag or "&lt;".
            show_error(
                html.escape(f"qtexture: {message}") if "<" in message else f"qtexture: {message}"
            )
        else:
            notification_manager.receive_error(type(error), error, error.__traceback__)

    # The viewer's events

    def changeEvent(self, event: Any) -> None:
        """Stop following the viewer when the dock is closed, which only unparents the widget."""
        if event.type() == QEvent.Type.ParentChange and self.parent() is None:
            for source in self._viewer.layers, self._viewer.scene.camera, *self._viewer.layers:
                disconnect_events(source.events, self)
        super().changeEvent(event)

    def _connect_layer(self, layer: Any) -> None:
        if layer in self._result_layers:
            return
        layer.events.name.connect(self._list_layers)
        if isinstance(layer, Labels):
            layer.events.paint.connect(self._on_labels_changed)
            layer.events.set_data.connect(self._on_labels_changed)  # undo, redo and new slices
        elif isinstance(layer, Image):
            layer.events.data.connect(self._on_image_changed)

    def _on_layer_inserted(self, event: Any) -> None:
        if event.value not in self._result_layers:
            self._connect_layer(event.value)
            self._list_layers(is_new_image=isinstance(event.value, Image))

    def _on_layer_removed(self, event: Any) -> None:
        self._result_layers.discard(event.value)
        self._legends.pop(event.value, None)
        self._list_layers()

    def _on_labels_changed(self, event: Any) -> None:
        if event.source is self.markers_box.value:
            self._paint_timer.start()

    def _on_image_changed(self, event: Any) -> None:
        self._revision += 1
        self._list_layers()

    def _on_camera_moved(self, event: Any) -> None:
        if self._result is not None and self._result.classification.plane.is_large:
            self._camera_timer.start()

    # The state of the controls

    def _get_layers(self, kind: Any) -> dict[str, Any]:
        return {
            layer.name: layer
            for layer in self._viewer.layers
            if isinstance(layer, kind) and layer not in self._result_layers
        }

    def _list_layers(self, event: Any = None, *, is_new_image: bool = False) -> None:
        image, images = self.image_box.value, self._get_layers(Image)
        self.image_box.set_choices(images, image)
        self.markers_box.set_choices(
            {"none": None} | self._get_layers(Labels), self.markers_box.value
        )
        if self.image_box.value is not image:
            self._select_image()
        else:
            # A new layer may be a further channel of an image that has not been segmented yet.
            self._list_channels(
                None if is_new_image and not self._result else self.channels_box.value
            )

    def _list_channels(self, selected: inputs.Channels | None) -> None:
        image, images = self.image_box.value, list(self._get_layers(Image).values())
        options = {} if image is None else inputs.list_channel_options(image, images)
        self.channels_box.set_choices(options, selected)
        self._update_controls()

    def _select_image(self) -> None:
        # The markers and the pixel size describe the previous image.
        self.markers_box.setCurrentIndex(0)
        self.pixel_size_edit.clear()
        self._list_channels(None)
        self.status_label.setText("Click Segment, or click New to paint markers.")

    def _select_markers(self) -> None:
        self._update_controls()
        if self.markers_box.value is not None:
            self._show_table(self._get_marker_legend())
            self._paint_timer.start()

    def _update_controls(self) -> None:
        image, method, result = self.image_box.value, METHODS[self.method_box.value], self._result
        has_image, has_markers = image is not None, self.markers_box.value is not None
        has_model = result is not None and result.classification.create_model is not None
        for control, is_enabled in [
            (self.segment_button, has_image),
            (self.load_button, has_image),
            (self.apply_button, has_image and has_model),
            (self.save_button, has_model),
            (self.export_button, result is not None and not result.classification.plane.is_large),
            (self.new_markers_button, has_image and method.supports_models),
            (self.add_class_button, has_markers and method.supports_models),
            (self.markers_box, method.supports_models),
            (self.detail_box, method.supports_models),
            (self.auto_update_box, method.supports_models),
            (self.uncertainty_box, method.supports_models or has_model),
        ]:
            control.setEnabled(is_enabled)
        self.class_count_box.setMaximum(method.max_classes)
        size = inputs.get_pixel_size(image) if has_image else None
        self.pixel_size_edit.setPlaceholderText(
            f"{size.width:g} × {size.height:g} {size.unit}" if size else "unknown; type e.g. 0.5um"
        )
        if not has_image:
            self.status_label.setText("Open an image.")

    def _get_plane(self) -> Plane:
        return Plane.select(self.channels_box.value, self._viewer.dims.point, self._revision)

    def _get_markers(self, plane: Plane) -> MarkerSlice | None:
        layer = self.markers_box.value
        return None if layer is None else MarkerSlice.select(layer, plane, self._viewer.dims.point)

    def _get_marker_legend(self) -> Legend:
        layer = self.markers_box.value
        if layer is None:
            return Legend()
        colors = {number: outputs.get_marker_color(layer, number) for number in (1, 2)}
        return self._legends.setdefault(layer, Legend(colors=colors))

    def _get_pixel_size(self, plane: Plane) -> PixelSize | None:
        text = self.pixel_size_edit.text().strip()
        if not text or self.image_box.value not in plane.channels.layers:
            return inputs.get_pixel_size(plane.layer)
        if (size := parse_pixel_size(text)) is None:
            raise ParameterError("pixel size", f"must be like 0.5um or 0.5x0.6um, not {text!r}")
        return size

    # Painting

    def _add_markers_layer(self) -> None:
        layer = self._viewer.add_layer(outputs.create_markers_layer(self._get_plane()))
        self.markers_box.set_choices({"none": None} | self._get_layers(Labels), layer)
        self._select_markers()
        self._paint_class(1)

    def _add_class(self) -> None:
        legend = self._get_marker_legend()
        number = max([*legend.names, *legend.colors]) + 1
        self._paint_class(number)
        legend.colors[number] = outputs.get_marker_color(self.markers_box.value, number)
        self._show_table(legend)

    def _paint_selected_class(self) -> None:
        if self.markers_box.value is not None:
            self._paint_class(self.table.classes[self.table.currentRow()])

    def _paint_class(self, number: int) -> None:
        layer = self._viewer.layers.selection.active = self.markers_box.value
        layer.selected_label, layer.mode = number, "paint"

    # Tasks

    def _submit(self, key: str, plane: Plane, classify: Callable[[], str | None]) -> None:
        """Queue `classify`. It returns a status, or None to show the current classification."""
        controller, self._submitted_plane = self._controller, plane
        arguments = (
            inputs.get_visible_window(self._viewer, plane.layer),
            self.uncertainty_box.isChecked(),
            self._get_pixel_size(plane),
        )
        self._worker.submit(key, lambda: classify() or controller.compute_result(plane, *arguments))

    def _segment(self) -> None:
        plane = self._get_plane()
        options = Options(
            self.method_box.value, self.class_count_box.value() or None, self.detail_box.value()
        )
        arguments = plane, options, self._get_markers(plane), self._get_marker_legend()
        self._submit("segment", plane, partial(self._controller.segment, *arguments))

    def _update_from_markers(self) -> None:
        is_active = self.auto_update_box.isEnabled() and self.auto_update_box.isChecked()
        if not is_active or self.image_box.value is None:
            return
        plane = self._get_plane()
        if (markers := self._get_markers(plane)) is not None:
            fit = partial(self._controller.fit_markers, plane, markers, self._get_marker_legend())
            self._submit("markers", plane, lambda: _PAINT_HINT if fit() < 2 else None)

    def _refresh_result(self) -> None:
        plane = self._result.classification.plane if self._result else None
        if (plane := self._submitted_plane if self._worker.is_busy else plane) is not None:
            self._submit("refresh", plane, lambda: None)

    def _apply_model(self, path: str | None = None) -> None:
        plane = self._get_plane()
        self._submit(f"apply {path}", plane, partial(self._controller.apply_model, plane, path))

    def _load_model(self) -> None:
        if path := QFileDialog.getOpenFileName(self, "Load model", "", _MODEL_FILTER)[0]:
            self._apply_model(path)

    def _save_model(self) -> None:
        if path := QFileDialog.getSaveFileName(self, "Save model", "classes.model", _MODEL_FILTER)[
            0
        ]:
            save = partial(self._controller.save_model, path)
            self._worker.submit(f"save {path}", lambda: save() or f"Saved {path}")

    def _export_table(self) -> None:
        path = QFileDialog.getSaveFileName(self, "Export table", "areas.csv", "CSV (*.csv)")[0]
        if path and self._result is not None:
            write_table(path, create_report(self._result))
            self.status_label.setText(f"Saved {path}")

    # Results

    def _show_outcome(self, outcome: Result | str | None) -> None:
        if isinstance(outcome, Result):
            self._run_action(partial(self._show_result, outcome))
        else:
            self.status_label.setText(outcome or "")

    def _show_result(self, result: Result) -> None:
        plane, classes, legend, *_ = result.classification
        if plane.layer not in list(self._viewer.layers):
            self.status_label.setText("The image layer was removed.")
            return
        self._result = result
        for layer, marker_legend in self._legends.items():
            if marker_legend is legend:
                legend.colors |= {k: outputs.get_marker_color(layer, k) for k in classes}
        colormap = outputs.create_colormap(classes, legend.colors)
        layers, window, maps = self._result_layers, result.window, result.maps
        layers.show(plane, "labels", window, maps["labels"], colormap=colormap)
        if "uncertainty" in maps:
            layers.show(plane, "uncertainty", window, maps["uncertainty"])
        else:
            layers.remove(plane, "uncertainty")
        self._show_table(legend)
        self._update_controls()
        status = f"{plane.layer.name}: {len(classes)} class{'es' * (len(classes) != 1)}."
        if window != get_full_window(plane.shape):
            height, width = get_window_shape(window)
            status += f" The labels and areas cover {width:,} × {height:,} pixels; pan for others."
        self.status_label.setText(status)

    def _show_table(self, legend: Legend) -> None:
        result = self._result
        self.table.show_classes(
            legend, result if result and result.classification.legend is legend else None
        )
