"""The pixels that the worker reads, from a file or from layers, as a stack of one or more pages."""

import hashlib
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from scipy.sparse import coo_array

from .._core.arrays import Array
from .._core.preprocessing import is_lazy
from .._core.windows import Window, get_full_window, get_probe_windows
from ..io.metadata import SpatialMetadata
from ..io.raster import Raster, check_same_size
from ..tiling.sources import ImageSource, as_source, describe_source
from .geometry import Geometry, find_page_index, get_full_resolution

MAX_WHOLE_PIXELS = 4096**2  # of a larger page, only the visible tiles are labelled
MAX_VIEW_SIDE = 3072  # and only those that touch this much of the view


@dataclass(frozen=True, eq=False)
class Stack:
    """An immutable image. Each change of its pixels, mask or pixel size makes a new `Stack`."""

    name: str
    shape: tuple[int, int]  # of a page
    metadata: SpatialMetadata
    open_page: Callable[[int], ImageSource]
    mask: Array | None  # (1, H, W) or (pages, H, W)

    @property
    def stack_shape(self) -> tuple[int, ...]:
        """The sizes of the axes along which the pages lie."""
        return tuple(axis.size for axis in self.metadata.stack_axes)

    @property
    def planes(self) -> list[Plane]:
        """All pages."""
        return [Plane(self, index + 1) for index in range(math.prod(self.stack_shape))]

    @property
    def is_large(self) -> bool:
        """Whether only the visible tiles are labelled."""
        return math.prod(self.shape) > MAX_WHOLE_PIXELS

    def limit_view(self, view: Window) -> Window:
        """Return the part to label: the whole page, or if it is large, the centre of `view`."""
        if not self.is_large:
            return get_full_window(self.shape)
        spans = []
        for span, side in zip(view, self.shape, strict=True):
            first, last = np.clip([span.start, span.stop - 1], 0, side - 1).tolist()
            margin = max(0, last - first - MAX_VIEW_SIDE) // 2
            spans.append(slice(first + margin, last - margin + 1))
        return spans[0], spans[1]


class Plane(NamedTuple):
    """One page of a stack, counted from 1. Equal planes have equal pixels."""

    stack: Stack
    page: int

    @property
    def name(self) -> str:
        """The name in messages."""
        return f"{self.stack.name}, page {self.page}" if self.stack.stack_shape else self.stack.name

    @property
    def mask(self) -> Array | None:
        """The (H, W) mask of the page."""
        masks = self.stack.mask
        return None if masks is None else masks[min(self.page, len(masks)) - 1]

    @property
    def is_masked_out(self) -> bool:
        """Whether the mask leaves no pixel of the page."""
        return self.mask is not None and not self.mask.any()

    def open_source(self) -> ImageSource:
        """Return the pixels with their mask."""
        return as_source(self.stack.open_page(self.page), self.mask)


def compute_digest(markers: coo_array) -> bytes:
    """Return a digest of the marker pixels and their classes."""
    return hashlib.sha256(np.array([*markers.coords, markers.data], np.int64)).digest()


def create_file_stack(name: str, raster: Raster, mask: Array | None) -> Stack:
    """Return the pages of a file, as the command line reads them."""

    def open_page(page: int) -> Raster:
        page_raster = raster.select_page(page)
        check_same_size(f"page {page}", page_raster.shape, raster)
        return page_raster

    return Stack(name, raster.shape, raster.metadata, open_page, mask)


def create_layer_stack(
    name: str, geometry: Geometry, metadata: SpatialMetadata, mask: Array | None
) -> Stack:
    """Return the pages of layers. Those of a lazy stack or a large lazy image stay lazy."""
    arrays = list(map(get_full_resolution, geometry.channels.layers))
    pages, channel_axis, is_rgb = geometry.pages, geometry.channels.axis, geometry.layer.rgb
    shape, pixel_size = geometry.shape, metadata.compute_pixel_sides(geometry.shape)

    def select_page(array: Any, index: tuple[int | slice, ...]) -> Any:
        is_small = pages.max() == 1 and math.prod(shape) <= MAX_WHOLE_PIXELS
        if is_small or isinstance(array, np.ndarray):
            return np.asarray(array[index] if index else array)
        return array if is_lazy(array) and not index else da.asarray(array)[index]

    def open_page(page: int) -> ImageSource:
        position = enumerate(find_page_index(pages, page))
        index = tuple(slice(None) if axis == channel_axis else value for axis, value in position)
        planes = [select_page(array, index) for array in arrays]
        values = planes[0]
        if len(planes) > 1:
            values = da.stack(planes) if any(map(is_lazy, planes)) else np.stack(planes)
        source = as_source(values) if is_rgb else as_source(values, channel_axis=0, alpha=False)
        return describe_source(source, pixel_size)

    return Stack(name, shape, replace(metadata, stack_axes=geometry.stack_axes), open_page, mask)


def find_file_geometry(raster: Raster, candidates: list[Geometry]) -> Geometry | None:
    """Return the candidate that has the pages and the channels of the file, if any has."""

    def has_same_axes(geometry: Geometry) -> bool:
        layer, (layers, axis) = geometry.layer, geometry.channels
        channel_count = len(layers) if axis is None else layer.data.shape[axis]
        return (
            layer.data.shape[layer.ndim - 2 : layer.ndim] == raster.samples.shape[:2]
            and geometry.pages.max() == raster.page_count
            and (layer.rgb or channel_count == raster.samples.shape[2])
        )

    def has_same_second_page(geometry: Geometry) -> bool:
        window = get_probe_windows(raster.shape)[0]
        values = get_full_resolution(geometry.layer)[*find_page_index(geometry.pages, 2), *window]
        return np.array_equal(values, raster.select_page(2).read_samples(window).values[..., 0])

    matches = list(filter(has_same_axes, candidates))
    if len(matches) > 1:  # as many pages as channels
        return max(matches, key=has_same_second_page)
    return next(iter(matches), None)
