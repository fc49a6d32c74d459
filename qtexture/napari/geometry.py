"""The axes and coordinates of an image layer: its channels, pages, pixel size and position."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from napari.layers import Image
from scipy import ndimage
from scipy.sparse import coo_array

from .._core.arrays import Array
from .._core.preprocessing import MIN_SIDE, validate_markers
from .._core.validation import ParameterError
from .._core.windows import Window
from ..io.metadata import StackAxis, create_stack_axis, get_stored_window
from ..io.raster import check_decoded_size
from ..io.units import PixelSize, create_pixel_size
from ..io.work_file import PageMarkers

RESULT_KEY = "qtexture_result"  # in the metadata of an image layer that shows a result
_MAX_DEFAULT_CHANNELS = 16  # a longer axis without a label is a stack by default
_MAX_MARKER_POINTS = 2**20  # limits the upsampling of a coarse markers layer


class Channels(NamedTuple):
    """Where the channels of an image are: in several `layers`, or along `axis` of one."""

    layers: tuple[Any, ...]
    axis: int | None = None


def is_input_image(layer: Any) -> bool:
    """Return whether `layer` is an image, other than an uncertainty map."""
    return isinstance(layer, Image) and RESULT_KEY not in layer.metadata


def list_channel_options(layer: Any, all_layers: Sequence[Any]) -> dict[str, Channels]:
    """Return the possible channels of `layer` by description, with the default first."""
    if layer.rgb:
        return {"RGB": Channels((layer,))}
    defaults: dict[str, Channels] = {}
    others: dict[str, Channels] = {}
    for axis, size in enumerate(layer.data.shape[:-2]):
        name = layer.axis_labels[axis].lower()
        could_be_channels = layer.ndim == 3 and name not in ("z", "t", "time")
        is_short = size <= _MAX_DEFAULT_CHANNELS
        is_default = name in ("c", "channel", "channels") or (could_be_channels and is_short)
        if size > 1:
            description = f"{size} along axis {axis}"
            (defaults if is_default else others)[description] = Channels((layer,), axis)
    siblings = tuple(
        other
        for other in filter(is_input_image, all_layers)
        if not other.rgb and other.data.shape == layer.data.shape
    )
    if len(siblings) > 1:
        # napari splits a multi-channel image into layers that blend additively with the first.
        is_split = all(other.blending == "additive" for other in siblings[1:])
        (defaults if is_split else others)[f"{len(siblings)} layers"] = Channels(siblings)
    return defaults | {"One channel": Channels((layer,))} | others


def find_page_index(pages: Array, page: int) -> tuple[int, ...]:
    """Return the first index at which `pages` has the value `page`."""
    return tuple(map(int, np.unravel_index(np.argmax(pages == page), pages.shape)))


def get_full_resolution(layer: Any) -> Any:
    """Return the array of `layer`, or the first level of a multiscale one."""
    return layer.data[0] if layer.multiscale else layer.data


@dataclass(frozen=True)
class Geometry:
    """An image in the viewer. Its axes are the leading axes of its layer, then rows and columns.

    Rows and columns are those that qtexture reads, with the EXIF `orientation` applied. napari's
    own reader shows the stored pixels. All matrices act on homogeneous column vectors.
    """

    viewer: Any
    channels: Channels
    orientation: int = 1

    @property
    def layer(self) -> Any:
        """The layer whose position and scale the results inherit."""
        return self.channels.layers[0]

    @property
    def shape(self) -> tuple[int, int]:
        """The height and width of a page."""
        sizes, ndim = self.layer.data.shape, self.layer.ndim
        height, width = sizes[ndim - 2 : ndim]
        if ndim > 2 and width < MIN_SIDE <= sizes[0]:
            raise ParameterError(
                "image",
                f"has the shape {sizes}, and its last two axes must be rows and columns: "
                "add it with channel_axis=-1",
            )
        return (width, height) if self.orientation > 4 else (height, width)

    @property
    def pages(self) -> Array:
        """The page, counted from 1, at each index of the leading axes. Channels share a page."""
        shape = self.layer.data.shape[: self.layer.ndim - 2]
        sizes = [1 if axis == self.channels.axis else size for axis, size in enumerate(shape)]
        return np.broadcast_to(np.arange(1, math.prod(sizes) + 1).reshape(sizes), shape)

    @property
    def stack_axes(self) -> tuple[StackAxis, ...]:
        """The leading axes that hold several pages, with their calibration."""
        layer, steps = self.layer, np.linalg.norm(self.compute_matrix()[:-1, :-1], axis=0)
        return tuple(
            create_stack_axis(layer.axis_labels[axis], size, steps[axis], layer.units[axis])
            for axis, size in enumerate(self.pages.shape)
            if size > 1 and axis != self.channels.axis
        )

    @property
    def pixel_size(self) -> PixelSize | None:
        """The pixel size from all transforms of the layer, or None if its units are not lengths."""
        row_unit, column_unit = self.layer.units[-2:]
        if not row_unit.is_compatible_with(column_unit):
            return None
        steps = np.diag([(1 * row_unit).m_as(column_unit), 1]) @ self.compute_matrix()[-3:-1, -3:-1]
        width = math.hypot(*steps[:, 1])
        height = abs(np.linalg.det(steps)) / width  # keeps the area of a sheared pixel
        return create_pixel_size(width, height, column_unit)

    def compute_matrix(self) -> Array:
        """Return the transform from the image's coordinates to the world, in the layer's units."""

        def locate_pixel(row: int, column: int) -> list[int]:
            window = slice(row, row + 1), slice(column, column + 1)
            return [span.start for span in get_stored_window(window, self.shape, self.orientation)]

        to_stored = _create_matrix(locate_pixel(0, 0), [locate_pixel(1, 0), locate_pixel(0, 1)])
        return _get_layer_matrix(self.layer) @ _pad_matrix(to_stored, self.layer.ndim)

    def find_visible_page(self) -> int:
        """Return the page at the viewer's sliders."""
        return self._find_page(self._compute_from_world() @ (*self.viewer.dims.point, 1), clip=True)

    def show_page(self, page: int) -> None:
        """Move the viewer's sliders to `page`."""
        index, ndim = find_page_index(self.pages, page), self.viewer.dims.ndim
        point = np.linalg.solve(self._compute_from_world(), _pad_point((*index, 0, 0), ndim))
        for axis in range(ndim - self.layer.ndim, ndim - 2):
            self.viewer.dims.set_point(axis, point[axis])

    def find_visible_window(self) -> Window:
        """Return the rows and columns that the canvas spans. They may exceed `shape`."""
        dims, camera = self.viewer.dims, self.viewer.scene.camera
        half_size = np.divide(self.viewer.canvas.size, 2 * camera.zoom)
        corners = np.tile(np.array([*dims.point, 1], float), (4, 1))
        signs = np.array([(-1, -1), (-1, 1), (1, -1), (1, 1)])
        corners[:, dims.displayed[-2:]] = camera.center[-2:] + half_size * signs
        rows, columns = (self._compute_from_world() @ corners.T)[-3:-1]
        return (
            slice(math.floor(rows.min()), math.floor(rows.max()) + 1),
            slice(math.floor(columns.min()), math.floor(columns.max()) + 1),
        )

    def read_markers(self, layer: Any) -> PageMarkers:
        """Return the labels of `layer`, of any resolution, in the pixels of each marked page."""
        markers = {}
        for page, (values, matrix) in self._read_planes(layer).items():
            if page is None:
                raise ParameterError("markers", "has fewer axes than the stack: click New")
            if (page_markers := _transform_markers(values, matrix, self.shape)).nnz:
                markers[page] = page_markers
        return markers

    def read_mask(self, layer: Any) -> Array:
        """Return where `layer` is nonzero: (pages, H, W), or (1, H, W) if it serves every page."""
        check_decoded_size("an image with a mask layer", (*self.shape, 1))
        planes = self._read_planes(layer)
        mask = np.zeros((1 if None in planes else self.pages.max(), *self.shape), bool)
        for page, (values, matrix) in planes.items():
            if values.shape != self.shape or not np.allclose(matrix, np.eye(3)):
                inverse = np.linalg.inv(matrix)
                values = ndimage.affine_transform(
                    values, inverse, output_shape=self.shape, order=0, mode="grid-constant"
                )
            mask[0 if page is None else page - 1] = values != 0
        return mask

    def _read_planes(self, layer: Any) -> dict[int | None, tuple[Array, Array]]:
        """Return each nonzero plane of `layer`, and the transform from its pixels to the page's.

        The key is the page, or None if the layer lacks an axis of the stack. A label counts on
        whichever channel it was painted.
        """
        array, ndim = get_full_resolution(layer), self.viewer.dims.ndim
        check_decoded_size(f"the layer {layer.name}", (*array.shape[-2:], 1))
        to_world = self._convert_units(layer) @ _pad_matrix(_get_layer_matrix(layer), ndim)
        matrix = self._compute_from_world() @ to_world
        missing_axes = set(range(self.layer.ndim - layer.ndim)) - {self.channels.axis}
        spans_pages = any(self.pages.shape[axis] > 1 for axis in missing_axes)
        planes: dict[int | None, tuple[Array, Array]] = {}
        for index in np.ndindex(array.shape[:-2]):
            if not (values := np.asarray(array[index])).any():
                continue
            origin = matrix @ _pad_point((*index, 0, 0), ndim)
            page = None if spans_pages else self._find_page(origin, clip=False)
            if page in planes:
                values = np.maximum(values, planes[page][0])
            if page != 0:
                planes[page] = values, np.column_stack([matrix[-3:, -3:-1], origin[-3:]])
        return planes

    def _find_page(self, position: Array, clip: bool) -> int:
        """Return the page at `position`. Outside the stack it is the nearest if `clip`, or 0."""
        pages = self.pages
        index = np.round(position[-3 - pages.ndim : -3]).astype(int)
        nearest = index.clip(0, np.array(pages.shape, int) - 1)
        outside_axes = set(np.flatnonzero(index != nearest)) - {self.channels.axis}
        return int(pages[*nearest]) if clip or not outside_axes else 0

    def _compute_from_world(self) -> Array:
        matrix = _pad_matrix(self.compute_matrix(), self.viewer.dims.ndim)
        return np.linalg.inv(self._convert_units(self.layer) @ matrix)

    def _convert_units(self, layer: Any) -> Array:
        """Return the transform from the units of `layer` to the viewer's."""
        # If the layers' units are incompatible, the viewer has none, and converts nothing.
        world_units = (self.viewer.layers.units or layer.units)[-layer.ndim :]
        pairs = zip(layer.units, world_units, strict=True)
        factors = [(1 * unit).m_as(world_unit) for unit, world_unit in pairs]
        return _pad_matrix(np.diag([*factors, 1]), self.viewer.dims.ndim)


def _get_layer_matrix(layer: Any) -> Array:
    origin = layer.data_to_world(np.zeros(layer.ndim))
    return _create_matrix(origin, [layer.data_to_world(point) for point in np.eye(layer.ndim)])


def _create_matrix(origin: Sequence[float], unit_points: Sequence[Sequence[float]]) -> Array:
    """Return the affine transform that maps 0 to `origin`, and axis k to `unit_points[k]`."""
    matrix = np.eye(len(origin) + 1)
    matrix[:-1, :-1] = np.subtract(unit_points, origin).T
    matrix[:-1, -1] = origin
    return matrix


def _pad_matrix(matrix: Array, ndim: int) -> Array:
    """Prepend unchanged axes to a transform, until it has `ndim` axes."""
    padded = np.eye(ndim + 1)
    padded[-len(matrix) :, -len(matrix) :] = matrix
    return padded


def _pad_point(point: Sequence[int], ndim: int) -> list[int]:
    """Return the homogeneous coordinates of `point`, after zeros for the axes that it lacks."""
    return [0] * (ndim - len(point)) + [*point, 1]


def _transform_markers(values: Array, matrix: Array, shape: tuple[int, int]) -> coo_array:
    """Move the nonzero `values` by `matrix`. A coarse pixel marks each pixel that it covers."""
    # Several times faster than `np.argwhere(values)`.
    points = np.column_stack(np.divmod(np.flatnonzero(values != 0), values.shape[1]))
    max_factor = math.sqrt(_MAX_MARKER_POINTS / len(points))
    factor = max(1, int(min(np.abs(matrix[:2, :2]).max().round(), max_factor)))
    # The offsets of factor × factor evenly spaced points from the centre of a pixel.
    subpixels = (np.argwhere(np.ones((factor, factor))) + 0.5) / factor - 0.5
    positions = (points[:, None] + subpixels).reshape(-1, 2) @ matrix[:2, :2].T + matrix[:2, 2]
    positions = np.floor(positions + 0.5).astype(np.int64)
    is_inside = ((positions >= 0) & (positions < shape)).all(axis=1)
    numbers = values[*points.T].repeat(len(subpixels))
    # Where several pixels of a finer layer fall on one of the image, this keeps the first.
    return validate_markers(coo_array((numbers[is_inside], positions[is_inside].T), shape), shape)
