"""The widget: it turns events of the controls and the viewer into tasks, and shows the results."""

import html
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from napari.utils.events import disconnect_events
from napari.utils.notifications import notification_manager, show_error
from qtpy.QtCore import QEvent, QTimer
from qtpy.QtWidgets import QFileDialog, QLabel, QMessageBox

from .._core.legend import Legend
from .._core.windows import get_full_window, get_window_shape
from ..io.listing import InputFiles, list_images
from ..methods import METHODS
from ..objects import measure_objects
from . import assessment
from .classifier import Result
from .controller import Controller, Options
from .controls import Controls
from .entry import Entry
from .exports import export_labels, export_model, export_polygons, export_table
from .layers import set_visible
from .stacks import Plane
from .worker import Worker
from .workspace import Workspace

_UPDATE_DELAY_MS, _CAMERA_DELAY_MS = 30, 300
_MODEL_FILTER = "qtexture models (*.model *.npz);;All files (*)"
_LABEL_FILTER = "Labels (*.tif *.png *.npy *.zarr)"
_POLYGON_FILTER = "Polygons (*.geojson *.gpkg)"
_CSV_FILTER = "CSV (*.csv)"
_PAINT_HINT = "Paint at least two classes, or click Segment to find them without markers."
COMPILING_STATUS = "Compiling for this machine, which can take minutes. Later runs start at once."

type _Action = Callable[[], object]  # runs on Qt's thread


class SegmentationWidget(Controls):
    """Segment images and stacks with one set of classes, with or without painted markers."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__()
        # napari passes a proxy, whose layers do not compare equal to the layers in events.
        self._viewer = viewer = getattr(napari_viewer, "__wrapped__", napari_viewer)
        self._controller = Controller()
        self._result: Result | None = None
        self._accuracies: dict[int, float] = {}  # by the number of marked planes
        self._update_timer = self._create_timer(_UPDATE_DELAY_MS, self._update)
        self._camera_timer = self._create_timer(_CAMERA_DELAY_MS, self._update)
        self._controls_timer = self._create_timer(0, self._update_controls)
        self.workspace = Workspace(viewer, self._controls_timer.start, self._update_timer.start)
        self.table.show_classes(self.workspace.legend, None)

        # Validation and warnings have their own thread, so that they never delay the labels.
        self._worker, self._assessor = Worker(self), Worker(self)
        self._worker.started.connect(partial(self.status_label.setText, "Working…"))
        self._worker.compiling.connect(partial(self.status_label.setText, COMPILING_STATUS))
        self._worker.finished.connect(self._run_action)
        self._assessor.finished.connect(self._run_action)
        self._connect_controls()
        viewer.scene.camera.events.center.connect(self._on_camera_moved)
        viewer.scene.camera.events.zoom.connect(self._on_camera_moved)
        viewer.dims.events.point.connect(self._on_slider_moved)
        self._window.installEventFilter(self)
        self._controls_timer.start()
        self._update_timer.start()

    @property
    def is_busy(self) -> bool:
        """Whether an update is scheduled or running."""
        timers = self._update_timer, self._camera_timer, self._controls_timer
        return self._worker.is_busy or self._assessor.is_busy or any(map(QTimer.isActive, timers))

    @property
    def _window(self) -> Any:
        return self._viewer.window._qt_window  # napari has no public event for closing

    def _connect_controls(self) -> None:
        save = self._export
        connections: list[tuple[Any, _Action]] = [
            (self.open_images_button.clicked, self._open_images),
            (self.open_work_button.clicked, self._open_work),
            (self.save_work_button.clicked, self._save_work),
            (self.image_box.activated, partial(self._step_image, 0)),
            (self.previous_button.clicked, partial(self._step_image, -1)),
            (self.next_button.clicked, partial(self._step_image, 1)),
            (self.suggest_button.clicked, self._suggest_image),
            (self.markers_box.activated, partial(self._assign_layer, "markers")),
            (self.new_markers_button.clicked, self._add_markers_layer),
            (self.table.cellClicked, self._paint_selected_class),
            (self.table.renamed, self._update_timer.start),
            (self.table.recolored, self._recolor),
            (self.add_class_button.clicked, self._add_class),
            (self.auto_update_box.toggled, self._update),
            (self.uncertainty_box.toggled, self._update),
            (self.channels_box.activated, self._select_channels),
            (self.pixel_size_edit.editingFinished, self._set_pixel_size),
            (self.mask_box.activated, partial(self._assign_layer, "mask")),
            (self.method_box.activated, self._update_controls),
            (self.scale_box.valueChanged, self._update_timer.start),
            (self.normalize_box.toggled, self._update_timer.start),
            (self.segment_button.clicked, self._segment),
            (self.labels_button.clicked, partial(save, "labels.tif", _LABEL_FILTER, export_labels)),
            (self.areas_button.clicked, partial(save, "areas.csv", _CSV_FILTER, export_table)),
            (self.objects_button.clicked, self._export_objects),
            (self.polygons_button.clicked, self._export_polygons),
            (
                self.save_model_button.clicked,
                partial(save, "classes.model", _MODEL_FILTER, export_model),
            ),
            (self.load_model_button.clicked, self._load_model),
        ]
        for signal, action in connections:
            signal.connect(partial(self._run_action, action))

    def _create_timer(self, delay_ms: int, action: _Action) -> QTimer:
        timer = QTimer(self, singleShot=True, interval=delay_ms)  # type: ignore[call-arg]
        timer.timeout.connect(partial(self._run_action, action))
        return timer

    def _run_action(self, action: _Action, *signal_arguments: Any) -> None:
        try:
            action()
        except Exception as error:
            self._report_error(error)

    def _report_error(self, error: Exception) -> None:
        message = str(error) or type(error).__name__
        self.status_label.setText(f"Error: {message}")
        if isinstance(error, ValueError | OSError | MemoryError):
            # Qt renders a notification as HTML if it contains a tag or "&lt;".
            show_error(f"qtexture: {html.escape(message) if '<' in message else message}")
        else:
            notification_manager.receive_error(type(error), error, error.__traceback__)

    # The viewer's events

    def eventFilter(self, source: Any, event: Any) -> bool:
        """Keep the window open if the user cancels at the question about unsaved markers."""
        is_closing = event.type() == QEvent.Type.Close and source.isVisible()
        if is_closing and not self._confirm_discard():
            event.ignore()
            return True
        return False

    def changeEvent(self, event: Any) -> None:
        """Stop following the viewer when the dock is closed, which only unparents the widget."""
        if event.type() == QEvent.Type.ParentChange and self.parent() is None:
            while self._window.isVisible() and not self._confirm_discard(can_cancel=False):
                pass  # the save was cancelled or has failed, and napari cannot keep the dock
            self._window.removeEventFilter(self)
            self.workspace.disconnect()
            disconnect_events(self._viewer.scene.camera.events, self)
            disconnect_events(self._viewer.dims.events, self)
        super().changeEvent(event)

    def _on_camera_moved(self, event: Any) -> None:
        if self._result is not None and self._result.plane.stack.is_large:
            self._camera_timer.start()

    def _on_slider_moved(self, event: Any) -> None:
        self._update_timer.start()

    # The state of the controls

    def _get_entry(self) -> Entry | None:
        """Return the current entry if its image is shown."""
        entry = self.workspace.current
        return entry if entry is not None and "image" in entry.layers else None

    def _update_controls(self) -> None:
        workspace, entry = self.workspace, self._get_entry()
        choices: list[tuple[str, Any]] = [(each.caption, each) for each in workspace.entries]
        self.image_box.set_choices(choices, workspace.current)
        layers = entry.layers if entry else {}
        choices = [("none", None), *((each.name, each) for each in workspace.list_labels_layers())]
        self.markers_box.set_choices(choices, layers.get("markers"))
        self.mask_box.set_choices(choices, layers.get("mask"))
        is_painting = "markers" in layers and self.table.legend is workspace.legend
        self.table.highlight_class(layers["markers"].selected_label if is_painting else None)
        if entry is None:
            self.channels_box.set_choices([])
            self.status_label.setText(self.status_label.text() or "Open an image.")
        else:
            channels = [(name, name) for name in entry.list_geometries()]
            self.channels_box.set_choices(channels, entry.choose_geometry()[0])
            if not self.pixel_size_edit.hasFocus():
                self.pixel_size_edit.setText(entry.settings["pixel_size"])
        result = self._result if entry else None
        has_model = result is not None and result.classifier is not None
        self.enable_controls(entry is not None, result is not None, has_model)

    # Images and saved work

    def _step_image(self, offset: int) -> None:
        entries = self.workspace.entries
        self._select_image(entries[(self.image_box.currentIndex() + offset) % len(entries)])

    def _select_image(self, entry: Entry, page: int | None = None) -> None:
        self._update_timer.start()
        self.pixel_size_edit.clearFocus()
        self.warning_label.clear()
        self.workspace.select(entry)
        if page is not None:
            entry.get_geometry().show_page(page)
        self._update_controls()

    def _suggest_image(self) -> None:
        if self._result is None or (classifier := self._result.classifier) is None:
            return
        candidates = [
            (entry, entry.create_stack_opener(), entry.markers) for entry in self.workspace.entries
        ]
        self.status_label.setText("Comparing the unmarked images…")
        find_image = partial(assessment.find_max_anomaly_key, classifier, candidates)
        self._assessor.submit("suggest", find_image, lambda found: self._select_image(*found))

    def _select_channels(self) -> None:
        if entry := self._get_entry():
            self.workspace.set_channels(entry, self.channels_box.value)
            self._update()

    def _set_pixel_size(self) -> None:
        if (entry := self._get_entry()) and self.pixel_size_edit.isModified():
            entry.settings["pixel_size"] = self.pixel_size_edit.text()
            self.pixel_size_edit.setModified(False)
            self._update()

    def _open_images(self) -> None:
        if directory := QFileDialog.getExistingDirectory(self, "Open a directory of images"):
            if not (paths := list_images(Path(directory))):
                raise ValueError(f"found no images in {directory}")
            self._update_timer.start()
            self.workspace.add_files(paths)

    def _open_work(self) -> None:
        if not self._confirm_discard():
            return
        if directory := QFileDialog.getExistingDirectory(self, "Open saved work"):
            options = self.workspace.open(Path(directory))
            self.scale_box.setValue(options.get("scale") or 0)
            self.normalize_box.setChecked(bool(options.get("normalize")))
            self._accuracies = {}
            self.table.show_classes(self.workspace.legend, None)
            self._update()

    def _save_work(self) -> None:
        initial = str(self.workspace.directory.path) if self.workspace.directory else ""
        caption = "Save the work in a new or empty directory"
        if directory := QFileDialog.getExistingDirectory(self, caption, initial):
            options = self.get_options()
            saved_options = {"scale": options.scale, "normalize": options.normalize}
            self.workspace.save(Path(directory), saved_options)
            self.status_label.setText(f"Saved {directory}")

    def _confirm_discard(self, can_cancel: bool = True) -> bool:
        """Offer to save unsaved markers. Return whether they are saved, or may be discarded."""
        self._run_action(self.workspace.read_layers)
        if not self.workspace.has_unsaved_markers():
            return True
        button = QMessageBox.StandardButton
        buttons = button.Save | button.Discard | (button.Cancel if can_cancel else button.NoButton)
        question = "The markers have unsaved changes. Save them?"
        answer = QMessageBox.question(self._window, "qtexture", question, buttons, button.Save)
        if answer == button.Save:
            self._run_action(self._save_work)
        return answer == button.Discard or not self.workspace.has_unsaved_markers()

    # Painting

    def _assign_layer(self, kind: str) -> None:
        if entry := self._get_entry():
            box = self.markers_box if kind == "markers" else self.mask_box
            self.workspace.assign_layer(entry, kind, box.value)
            self._update()

    def _add_markers_layer(self) -> None:
        if entry := self._get_entry():
            self.workspace.assign_layer(entry, "markers", None)
            self._paint_class(min(self.workspace.legend.names, default=1))

    def _add_class(self) -> None:
        self._paint_class(max(self.workspace.legend.names, default=0) + 1)

    def _paint_selected_class(self) -> None:
        if self.table.legend is self.workspace.legend and self.markers_box.isEnabled():
            self._paint_class(self.table.classes[self.table.currentRow()])

    def _paint_class(self, number: int) -> None:
        if entry := self._get_entry():
            if "markers" not in entry.layers:
                self.workspace.add_markers_layer(entry)
                self._update_timer.start()
            layer = self._viewer.layers.selection.active = entry.layers["markers"]
            set_visible(layer, True)
            layer.selected_label, layer.mode = number, "paint"
            self.workspace.legend.add_classes([number])
            self.table.show_classes(self.workspace.legend, self._result)
            self._update_controls()

    def _recolor(self) -> None:
        self.workspace.update_marker_colors()
        self.table.show_classes(self.table.legend, self._result)
        self._update()

    # Tasks

    def _submit(self, key: str, classify: Callable[[Plane], None] | None = None) -> None:
        """Queue `classify`, and then the labelling of the visible plane."""
        self._controls_timer.start()
        if (entry := self._get_entry()) is None:
            return
        plane, view = entry.find_view()
        with_uncertainty = self.uncertainty_box.isChecked()
        size = plane.stack.metadata.pixel_size
        self.pixel_size_edit.setPlaceholderText(
            f"{size.width:g} × {size.height:g} {size.unit}" if size else "e.g. 0.5um"
        )

        def label_plane() -> tuple[Result | None, Exception | None]:
            try:
                if classify is not None:
                    classify(plane)
                return self._controller.compute_result(plane, view, with_uncertainty), None
            except Exception as error:  # the previous labels must be removed too
                return None, error

        self._worker.submit(key, label_plane, lambda outcome: self._show_result(entry, *outcome))

    def _collect_markers(self) -> tuple[dict[Plane, Any], Legend, Options]:
        self.workspace.read_layers()
        return self.workspace.collect_markers(), self.workspace.legend, self.get_options()

    def _update(self) -> None:
        arguments = self._collect_markers()
        if self.auto_update_box.isChecked() and METHODS[self.method_box.value].supports_models:
            self._submit("update", lambda plane: self._controller.fit_markers(*arguments))
        else:
            self._submit("update")

    def _segment(self) -> None:
        arguments = self._collect_markers()
        self._submit("segment", lambda plane: self._controller.segment(*arguments, plane))

    def _load_model(self) -> None:
        if path := QFileDialog.getOpenFileName(self, "Load model", "", _MODEL_FILTER)[0]:
            self._submit(f"load {path}", lambda plane: self._controller.load_model(path))

    def _export(
        self, file_name: str, file_filter: str, write: Callable[..., None], **options: Any
    ) -> None:
        def export() -> str:
            if (result := self._controller.compute_result(plane, view, False)) is None:
                raise ValueError(f"{plane.name} has no labels to export")
            write(path, result, **options)
            return f"Saved {path}"

        path = QFileDialog.getSaveFileName(self, "Export", file_name, file_filter)[0]
        if path and (entry := self._get_entry()):
            InputFiles(self.workspace.list_files()).check_output(path)
            plane, view = entry.find_view()
            self._worker.submit(f"export {path}", export, self.status_label.setText)

    def _export_objects(self) -> None:
        options = {"min_area": self.min_area_box.value(), "split": self.split_box.isChecked()}
        self._export("objects.csv", _CSV_FILTER, export_table, measure=measure_objects, **options)

    def _export_polygons(self) -> None:
        min_area = self.min_area_box.value()
        self._export("polygons.geojson", _POLYGON_FILTER, export_polygons, min_area=min_area)

    # Results

    def _show_result(self, entry: Entry, result: Result | None, error: Exception | None) -> None:
        if entry is not self._get_entry() or (result and result.plane.stack != entry.get_stack()):
            return  # the image has changed, and a later task labels it
        previous, self._result = self._result, result
        self.workspace.show_result(entry, result)
        if result is None:
            legend = self.workspace.legend
        elif previous and result.classifier and previous.classifier is result.classifier:
            legend = self.table.legend  # "Add class" may have switched to the markers' classes
        else:
            legend = result.legend
        self.table.show_classes(legend, result)
        self._update_controls()
        self.status_label.setText(_PAINT_HINT if result is None else _describe_result(result))
        self._assess(result)
        if error is not None:
            self._report_error(error)

    def _assess(self, result: Result | None) -> None:
        """Queue the warnings and the accuracy estimate of `result`."""
        if result is None:
            self.warning_label.clear()
            self.accuracy_label.clear()
            return

        def show_text(label: QLabel, text: str) -> None:
            if result is self._result:
                label.setText(text)

        check_image = partial(assessment.describe_warnings, result)
        validate = partial(assessment.describe_accuracy, result.classifier, self._accuracies)
        self._assessor.submit("warnings", check_image, partial(show_text, self.warning_label))
        self._assessor.submit("accuracy", validate, partial(show_text, self.accuracy_label))


def _describe_result(result: Result) -> str:
    class_count = (result.table["area"] > 0).sum()
    status = f"{result.plane.name}: {class_count} {'class' if class_count == 1 else 'classes'}."
    if result.window != get_full_window(result.plane.stack.shape):
        height, width = get_window_shape(result.window)
        status += f" The labels and areas cover {width:,} × {height:,} pixels; pan for others."
    return status
