"""The images of the work and their one set of classes, kept in step with the viewer's layers."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any
from weakref import WeakSet

import numpy as np
from napari.layers import Labels
from napari.utils.events import disconnect_events

from .._core.legend import Legend, list_classes
from ..io.work_file import SavedImage, Work, WorkDirectory
from . import layers
from .classifier import Result
from .entry import Entry
from .geometry import is_input_image
from .stacks import Plane, compute_digest

_TRANSFORM_EVENTS = "scale", "translate", "rotate", "shear", "affine", "units"


class Workspace:
    """Calls `on_layers_changed` when layers come or go, and `on_edited` when one is edited."""

    def __init__(
        self, viewer: Any, on_layers_changed: Callable[[], None], on_edited: Callable[[], None]
    ) -> None:
        self.entries: list[Entry] = []
        self.current: Entry | None = None
        self.legend = Legend.create([1, 2])
        self.directory: WorkDirectory | None = None  # where the work was opened or last saved
        self._viewer = viewer
        self._on_layers_changed, self._on_edited = on_layers_changed, on_edited
        self._created_layers: WeakSet[Any] = WeakSet()
        self._edited_layers: WeakSet[Any] = WeakSet()
        self._unassigned: list[tuple[Entry, str]] = []  # the entry and kind of each removed layer
        self._saved_state: object = None
        viewer.layers.events.inserted.connect(self._on_layer_inserted)
        viewer.layers.events.removed.connect(self._on_layer_removed)
        for layer in viewer.layers:
            self._register_layer(layer)

    def disconnect(self) -> None:
        """Stop following the viewer."""
        for source in self._viewer.layers, *self._viewer.layers:
            disconnect_events(source.events, self)

    # The viewer's events

    def _register_layer(self, layer: Any) -> None:
        layer.events.name.connect(self._notify_layers_changed)
        if isinstance(layer, Labels):
            layer.events.paint.connect(self._on_layer_edited)
            layer.events.set_data.connect(self._on_layer_edited)  # the only event of undo and redo
            layer.events.selected_label.connect(self._notify_layers_changed)
        elif is_input_image(layer) and layer not in self._created_layers:
            layer.events.data.connect(self._on_pixels_replaced)
            for name in _TRANSFORM_EVENTS:
                layer.events[name].connect(self._on_layer_edited)
            path = layer.source.path and Path(layer.source.path).absolute()
            self.entries.append(Entry(self._viewer, path, layer))
            if self.current is None:
                self.current = self.entries[-1]
                self._on_edited()

    def _on_layer_inserted(self, event: Any) -> None:
        self._register_layer(event.value)
        self._on_layers_changed()

    def _on_layer_removed(self, event: Any) -> None:
        disconnect_events(event.value.events, self)
        for entry in list(self.entries):
            for kind in [kind for kind, layer in entry.layers.items() if layer is event.value]:
                del entry.layers[kind]
                self._unassigned.append((entry, kind))
                if kind == "image" and not entry.is_file:
                    self.entries.remove(entry)
                if kind == "image" and entry is self.current:
                    self.current = next((each for each in self.entries if not each.is_file), None)
                self._on_edited()
        self._on_layers_changed()

    def _notify_layers_changed(self, event: Any) -> None:
        self._on_layers_changed()

    def _on_layer_edited(self, event: Any) -> None:
        for entry in self.entries:
            if event.source in [entry.layers.get(kind) for kind in ("image", "markers", "mask")]:
                self._edited_layers.add(event.source)
                self._on_edited()

    def _on_pixels_replaced(self, event: Any) -> None:
        for entry in self.entries:
            if not entry.is_file and event.source in entry.get_geometry().channels.layers:
                entry.path = None
                entry.release_pixels()
        self._on_layer_edited(event)

    # Images

    def add_files(self, paths: Iterable[Path]) -> None:
        """Add the files that are not listed yet, and select the first of them."""
        listed = {entry.path for entry in self.entries}
        added = [Entry(self._viewer, path) for path in paths if path not in listed]
        self.entries += added
        if added:
            self.select(added[0])

    def select(self, entry: Entry) -> None:
        """Show `entry` alone. The layers of a file exist only while it is selected."""
        self.read_layers()
        # An unreadable entry becomes current too, so that the user can step past it.
        previous, self.current = self.current, entry
        try:
            if entry.is_file and "image" not in entry.layers:
                self._show_file(entry, previous)
        finally:
            for other in self.entries:
                if other is not entry:
                    self._hide_entry(other)
        geometry = entry.get_geometry()
        if entry.mask is not None and "mask" not in entry.layers:
            self._insert_layer(entry, "mask", layers.create_mask_layer(geometry, entry.mask))
        if (entry.is_file or entry.markers) and "markers" not in entry.layers:
            self.add_markers_layer(entry)
        for layer in *geometry.channels.layers, *entry.layers.values():
            layers.set_visible(layer, True)
        self._viewer.reset_view()

    def _show_file(self, entry: Entry, previous: Entry | None) -> None:
        """Take over the layers of the `previous` file if they fit, as napari adds layers slowly."""
        raster = entry.open_raster()
        assert raster is not None
        image = layers.create_image_layer(entry.label, raster)
        reusable = previous.layers if previous is not None and previous.is_file else {}
        if "image" not in reusable or not layers.replace_image(reusable["image"], image):
            self._insert_layer(entry, "image", image, index=0)
            return
        entry.layers["image"] = reusable.pop("image")
        for kind in {"labels", "uncertainty", "markers"} - entry.layers.keys():
            if reusable.get(kind) in self._created_layers:
                layer = entry.layers[kind] = reusable.pop(kind)
                layer.name = f"{entry.label} {kind}"
                if kind == "markers":
                    layers.replace_markers(layer, entry.get_geometry(), entry.markers)
                else:
                    layer.data = np.zeros((1,) * layer.ndim, layer.dtype)  # until its result

    def _hide_entry(self, entry: Entry) -> None:
        if entry.is_file:
            self._remove_created_layers(entry)
            if not entry.markers:
                entry.release_pixels()
        for layer in entry.layers.values():
            layers.set_visible(layer, False)

    def _insert_layer(self, entry: Entry, kind: str, layer: Any, index: int | None = None) -> None:
        entry.layers[kind] = layer
        self._created_layers.add(layer)
        self._viewer.layers.insert(len(self._viewer.layers) if index is None else index, layer)

    def _remove_created_layers(self, entry: Entry) -> None:
        removed = [kind for kind, layer in entry.layers.items() if layer in self._created_layers]
        if removed:
            with self._viewer.layers.batched_update():  # collects garbage once, not for each layer
                for kind in removed:
                    self._viewer.layers.remove(entry.layers.pop(kind))

    # Markers and masks

    def list_labels_layers(self) -> list[Labels]:
        """Return the layers that can be the current image's markers or mask."""
        excluded = [entry.layers.get("labels") for entry in self.entries]
        excluded += [
            each.layers.get("markers") for each in self.entries if each is not self.current
        ]
        labels_layers = [layer for layer in self._viewer.layers if isinstance(layer, Labels)]
        return [layer for layer in labels_layers if layer not in excluded]

    def add_markers_layer(self, entry: Entry) -> None:
        """Add a layer that shows the markers of `entry`, ready for painting."""
        entry.settings["channels"], geometry = entry.choose_geometry()
        layer = layers.create_markers_layer(geometry, entry.markers)
        layer.colormap = layers.create_colormap(self.legend.colors)
        self._insert_layer(entry, "markers", layer)
        layer.mode = "paint"

    def assign_layer(self, entry: Entry, kind: str, layer: Labels | None) -> None:
        """Make `layer` the "markers" or the "mask" of `entry`."""
        entry.layers.pop(kind, None)
        if layer is None:
            entry.read_layer(kind)
        else:
            entry.layers[kind] = layer
            self._edited_layers.add(layer)
            self.update_marker_colors()

    def set_channels(self, entry: Entry, description: str) -> None:
        """Choose one of `entry.list_geometries()`, which may move its markers to other pages."""
        entry.settings["channels"] = description
        self._edited_layers.update(entry.layers.values())

    def update_marker_colors(self) -> None:
        """Give every markers layer the colours of the classes."""
        for entry in self.entries:
            if (layer := entry.layers.get("markers")) is not None:
                layer.colormap = layers.create_colormap(self.legend.colors)

    def read_layers(self) -> None:
        """Copy the markers and masks of the edited layers to their entries."""
        # Removing a markers or mask layer clears its data, unless the image layer is gone too.
        for entry, kind in self._unassigned:
            if "image" in entry.layers and kind not in entry.layers:
                entry.read_layer(kind)
        self._unassigned.clear()
        for entry in self.entries:
            for kind in {"markers", "mask"} & entry.layers.keys():
                image, layer = entry.layers.get("image"), entry.layers[kind]
                if image is not None and not self._edited_layers.isdisjoint([image, layer]):
                    self._read_layer(entry, kind)
        self._edited_layers.clear()

    def _read_layer(self, entry: Entry, kind: str) -> None:
        layer, geometry = entry.layers[kind], entry.get_geometry()
        if kind == "markers" and layer in self._created_layers:
            layers.align_markers_layer(layer, geometry)
        try:
            entry.read_layer(kind)
        except ValueError:
            self.assign_layer(entry, kind, None)  # or every update and save would fail on it
            self._on_edited()
            raise
        self.legend.add_classes(list_classes(entry.markers.values()))

    def collect_markers(self) -> dict[Plane, Any]:
        """Return the markers of each marked plane, in the command line's order."""
        marked = sorted((each for each in self.entries if each.markers), key=lambda each: each.name)
        return {
            Plane(entry.get_stack(), page): markers
            for entry in marked
            for page, markers in sorted(entry.markers.items())
        }

    # Results

    def show_result(self, entry: Entry, result: Result | None) -> None:
        """Show the maps of `result` over the image of `entry`, and remove any other."""
        viewer_layers, geometry = self._viewer.layers, entry.get_geometry()
        pages = layers.get_overlay_pages(geometry)
        for kind in "labels", "uncertainty":
            layer, values = entry.layers.get(kind), result.maps.get(kind) if result else None
            if layer is not None and (values is None or layer.ndim != pages.ndim + 2):
                viewer_layers.remove(entry.layers.pop(kind))
            if result is None or values is None:
                continue
            read_page = partial(result.compute_map, kind, result.window)
            data = layers.create_lazy_stack(pages, read_page, values)
            origin = result.window[0].start, result.window[1].start
            layer = layers.update_result_layer(entry.layers.get(kind), kind, geometry, data, origin)
            if kind == "labels" and layer.metadata.get("colors") != result.legend.colors:
                layer.metadata["colors"] = dict(result.legend.colors)
                layer.colormap = layers.create_colormap(result.legend.colors)
            if kind not in entry.layers:
                # Directly above the image and its labels, and so below its markers.
                below = [*geometry.channels.layers, entry.layers.get("labels", geometry.layer)]
                selection = list(viewer_layers.selection)
                self._insert_layer(entry, kind, layer, 1 + max(map(viewer_layers.index, below)))
                viewer_layers.selection = selection

    # Saved work

    def list_files(self) -> list[Path | str | None]:
        """Return the paths of the images, the layers and the saved work; None for an array."""
        paths: list[Path | str | None] = [entry.path for entry in self.entries]
        paths += [layer.source.path for layer in self._viewer.layers]
        return [*paths, *(self.directory.list_files() if self.directory else ())]

    def has_unsaved_markers(self) -> bool:
        """Return whether there are markers, and they or their classes differ from the saved."""
        is_marked = any(entry.markers for entry in self.entries)
        return is_marked and self._compute_state() != self._saved_state

    def save(self, path: Path, options: dict[str, Any]) -> None:
        """Write the work to the directory `path`."""
        self.read_layers()
        directory = WorkDirectory(path)
        if self.directory is not None and self.directory.path == directory.path:
            directory = self.directory
        # An unmarked layer is listed only if its file can be opened again, and then only once.
        images = [
            entry.create_record()
            for entry in self.entries
            if entry.markers
            or entry.is_file
            or (entry.path and entry.get_geometry().layer is entry.layers["image"])
        ]
        directory.write(Work(images, self.legend, options))
        self.directory, self._saved_state = directory, self._compute_state()

    def open(self, path: Path) -> dict[str, Any]:
        """Replace the work with that in the directory `path`, and return its options."""
        directory = WorkDirectory(path)
        work = directory.read()
        listed = {entry.name: entry for entry in self.entries}
        pairs = [
            (self._find_entry(each, listed.pop(each.name, None)), each) for each in work.images
        ]
        self.current = None
        for entry in self.entries:
            self._remove_created_layers(entry)
            entry.layers = {} if entry.is_file else {"image": entry.layers["image"]}
            entry.markers, entry.mask = {}, None
        opened = []
        for found, saved in pairs:
            if found is not None:
                found.markers, found.mask = saved.markers, saved.mask
                opened.append(found)
        unlisted = [each for each in self.entries if not each.is_file and each not in opened]
        self.entries = opened + unlisted
        self.legend = work.legend
        for entry in opened:  # another program may have painted further classes
            self.legend.add_classes(list_classes(entry.markers.values()))
        self.directory, self._saved_state = directory, self._compute_state()
        if self.entries:
            self.select(next((each for each in opened if each.markers), self.entries[0]))
        return work.options

    def _find_entry(self, saved: SavedImage, open_entry: Entry | None) -> Entry | None:
        """Return the entry of a saved image: its file, or else `open_entry`, which has its name."""
        entry = open_entry
        if saved.path is not None and saved.path.exists():
            if not (open_entry and open_entry.path and open_entry.path.samefile(saved.path)):
                entry = Entry(self._viewer, saved.path)
        elif entry is None and saved.markers:
            raise ValueError(f"{saved.path or saved.name} is missing: open that image first")
        if entry is not None:
            entry.settings |= saved.settings
            if saved.shape and (shape := entry.get_shape()) != saved.shape:
                raise ValueError(
                    f"{saved.name} has {shape} pages, rows and columns; expected {saved.shape}"
                )
        return entry

    def _compute_state(self) -> object:
        digests = {
            entry: {page: compute_digest(markers) for page, markers in entry.markers.items()}
            for entry in self.entries
            if entry.markers
        }
        return digests, dict(self.legend.names), dict(self.legend.colors)
