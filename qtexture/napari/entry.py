"""One image of the work: its file or layer, its markers and its mask."""

import copy
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from napari.layers import Image

from .._core.arrays import Array
from .._core.validation import ParameterError
from .._core.windows import Window
from ..io.metadata import SpatialMetadata
from ..io.raster import Raster
from ..io.reading import open_stack
from ..io.units import parse_pixel_size
from ..io.work_file import PageMarkers, SavedImage
from .geometry import Channels, Geometry, list_channel_options
from .stacks import Plane, Stack, create_file_stack, create_layer_stack, find_file_geometry

_FILE_CHANNELS = "As in the file"


class Entry:
    """An image layer of the user's, or a file that has layers only while it is selected."""

    def __init__(self, viewer: Any, path: Path | None, layer: Image | None = None) -> None:
        self.path, self.is_file = path, layer is None
        # By kind: "image", "labels", "uncertainty", "mask" and "markers".
        self.layers: dict[str, Any] = {} if layer is None else {"image": layer}
        self.markers: PageMarkers = {}
        self.mask: Array | None = None
        self.settings = {"channels": "", "pixel_size": ""}  # as chosen and typed; "" is the default
        self._viewer = viewer
        self._raster: Raster | None = None
        self._stack: Stack | None = None
        self._stack_key: object = None

    @property
    def label(self) -> str:
        """The name of the file or the layer."""
        return self.path.name if self.is_file and self.path else self.layers["image"].name

    @property
    def caption(self) -> str:
        """The text in the list of images."""
        return f"{self.label} ●" if self.markers else self.label

    @property
    def name(self) -> str:
        """The name in saved work, by which the command line pairs the markers with the image."""
        return self.path.name if self.path and self._reads_file() else self.label

    def release_pixels(self) -> None:
        """Drop the cached pixels."""
        self._raster = self._stack = None

    def read_layer(self, kind: str) -> None:
        """Copy the layer of `kind` to `markers` or `mask`. Without the layer, clear them."""
        layer = self.layers.get(kind)
        if kind == "markers":
            self.markers = {} if layer is None else self.get_geometry().read_markers(layer)
        elif kind == "mask":
            mask: Any = None if layer is None else self.get_geometry().read_mask(layer)
            if self.mask is None or not np.array_equal(mask, self.mask):
                self.mask = mask  # only if it differs, as `get_stack` then discards the features

    def open_raster(self) -> Raster | None:
        """Return the image's file, or None if a layer has none that qtexture reads."""
        if self._raster is None and self.path is not None:
            try:
                self._raster = open_stack(self.path)
            except ValueError, OSError, ImportError:
                if self.is_file:
                    raise
                self.path = None
        return self._raster

    def list_geometries(self) -> dict[str, Geometry]:
        """Return the ways to interpret the image layer by description, with the default first."""
        layer, raster = self.layers["image"], self.open_raster()
        if self.is_file:
            axis = 0 if layer.axis_labels[0] == "channel" else None
            return {_FILE_CHANNELS: Geometry(self._viewer, Channels((layer,), axis))}
        options = list_channel_options(layer, self._viewer.layers)
        geometries = {name: Geometry(self._viewer, each) for name, each in options.items()}
        match = raster and find_file_geometry(raster, list(geometries.values()))
        # Only napari's own reader is known to ignore the orientation.
        if raster and match and (raster.orientation == 1 or layer.source.reader_plugin == "napari"):
            return {_FILE_CHANNELS: replace(match, orientation=raster.orientation)} | geometries
        return geometries

    def get_geometry(self) -> Geometry:
        """Return the chosen interpretation of the image layer."""
        return self.choose_geometry()[1]

    def get_stack(self) -> Stack:
        """Return the pixels. The object stays the same until they change."""
        raster = self.open_raster()
        geometry = None if self.is_file else self.get_geometry()
        pixel_size = geometry.pixel_size if geometry else None
        if text := self.settings["pixel_size"].strip():
            pixel_size = parse_pixel_size(text)
            if pixel_size is None:
                raise ParameterError("pixel size", f"must be like 0.5um or 0.5x0.6um, not {text!r}")
        key = geometry, pixel_size, self._reads_file()
        if self._stack is None or key != self._stack_key or self.mask is not self._stack.mask:
            if raster and self._reads_file():
                self._stack = create_file_stack(self.label, raster.calibrate(pixel_size), self.mask)
            else:
                assert geometry is not None
                metadata = (raster.metadata if raster else SpatialMetadata()).calibrate(pixel_size)
                self._stack = create_layer_stack(self.label, geometry, metadata, self.mask)
            self._stack_key = key
        return self._stack

    def find_view(self) -> tuple[Plane, Window]:
        """Return the plane that the viewer shows, and the part of it on the canvas."""
        geometry = self.get_geometry()
        return Plane(self.get_stack(), geometry.find_visible_page()), geometry.find_visible_window()

    def create_stack_opener(self) -> Callable[[], Stack]:
        """Return `get_stack` for another thread. It keeps no file's pixels in memory."""
        if self.is_file:
            return lambda: copy.copy(self).get_stack()
        stack = self.get_stack()
        return lambda: stack

    def get_shape(self) -> tuple[int, ...]:
        """Return (pages, H, W)."""
        if self.is_file and (raster := self.open_raster()):
            return raster.page_count, *raster.shape
        geometry = self.get_geometry()
        return int(geometry.pages.max()), *geometry.shape

    def create_record(self) -> SavedImage:
        """Return what is saved of the image."""
        shape = self.get_shape() if self.markers or self.mask is not None else None
        path = self.path if self._reads_file() else None
        return SavedImage(self.name, path, shape, self.markers, self.mask, self.settings)

    def choose_geometry(self) -> tuple[str, Geometry]:
        """Return the description and the geometry that are chosen, or else the default ones."""
        geometries = self.list_geometries()
        name = self.settings["channels"]
        return (name, geometries[name]) if name in geometries else next(iter(geometries.items()))

    def _reads_file(self) -> bool:
        return self.is_file or self.choose_geometry()[0] == _FILE_CHANNELS
